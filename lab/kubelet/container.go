package kubelet

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decom/decom/lab/proc"
)

// entrypoint is the only program in decom's image.
const entrypoint = "/decom"

var (
	errNoImage          = errors.New("there is no such image")
	errDeadlineExceeded = errors.New("the Pod was active for longer than its deadline")
)

// Runtime lets a kubelet really run the Pods whose command is decom.
type Runtime struct {
	// Decom is the binary that stands for decom's image. Without it, that image cannot be pulled.
	Decom string
	// HostProcfs stands for /proc in a Pod with hostPID, and PodProcfs in any other.
	HostProcfs, PodProcfs string
	// LogPrefix begins the path of each Pod's log.
	LogPrefix string
}

func (r *Runtime) runs(pod *corev1.Pod) bool {
	command := pod.Spec.Containers[0].Command
	return r != nil && len(command) > 0 && command[0] == entrypoint
}

func (r *Runtime) start(pod *corev1.Pod) (*proc.Process, error) {
	spec, procfs := pod.Spec.Containers[0], r.PodProcfs
	if r.Decom == "" || imageName(spec.Image) != "decom" {
		return nil, errNoImage
	}
	if pod.Spec.HostPID {
		procfs = r.HostProcfs
	}
	return proc.Start(proc.Spec{
		Path: r.Decom, Args: slices.Concat(spec.Command[1:], spec.Args), Env: []string{"HOST_PROC=" + procfs},
		Log: r.LogPrefix + pod.Name + "." + string(pod.UID) + ".log",
	})
}

// imageName returns the last path element of an image's repository.
func imageName(reference string) string {
	reference, _, _ = strings.Cut(reference, "@")
	name, _, _ := strings.Cut(path.Base(reference), ":")
	return name
}

// container is the one attempt to run a Pod's command. It goes on whether or not its kubelet reaches the API.
type container struct {
	pod     types.UID
	kubelet *Kubelet
	started time.Time
	// process is nil if startErr is not.
	process  *proc.Process
	startErr error
	kill     context.CancelFunc

	// done is closed once the fields below it are set.
	done     chan struct{}
	finished time.Time
	expired  bool
}

// startContainer runs a Pod's command until it ends, the Pod's deadline passes or the kubelet is killed.
func (k *Kubelet) startContainer(pod *corev1.Pod) *container {
	ctx, kill := context.WithCancelCause(k.on)
	c := &container{pod: pod.UID, kubelet: k, started: time.Now(), kill: func() { kill(nil) }, done: make(chan struct{})}
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		time.AfterFunc(time.Duration(*seconds)*time.Second, func() { kill(errDeadlineExceeded) })
	}
	c.process, c.startErr = k.host.Runtime.start(pod)
	name := key(pod)
	go func() {
		defer c.kill()
		switch {
		case c.startErr == nil:
			_ = c.process.Wait(ctx) // The Pod's status has the exit code.
		case errors.Is(c.startErr, errNoImage):
			<-ctx.Done()
		}
		c.finished, c.expired = time.Now(), errors.Is(context.Cause(ctx), errDeadlineExceeded)
		close(c.done)
		k.fleet.queue.Add(name)
	}()
	return c
}

func (c *container) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// containerOf starts a Pod's container, unless some boot of its Node has done so.
func (f *Fleet) containerOf(pod *corev1.Pod, kubelet *Kubelet) *container {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.containers[key(pod)] == nil {
		f.containers[key(pod)] = kubelet.startContainer(pod)
	}
	return f.containers[key(pod)]
}

// reap kills the container of a Pod that was deleted, once its kubelet can learn of that. pod is the one that has the key
// now, or nil.
func (f *Fleet) reap(ctx context.Context, key string, pod *corev1.Pod) error {
	f.mu.Lock()
	c := f.containers[key]
	f.mu.Unlock()
	if c == nil || pod != nil && pod.UID == c.pod && pod.DeletionTimestamp == nil {
		return nil
	}
	if !c.ended() && (!c.kubelet.working() || !c.kubelet.reachesAPI(ctx)) {
		return errNoAPI
	}
	c.kill()
	<-c.done
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.containers, key)
	return nil
}
