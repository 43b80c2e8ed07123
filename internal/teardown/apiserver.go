package teardown

import (
	"strconv"
	"time"
)

// StopAPIServerAnnotation is set to true on a Cluster to have each departing control plane's API server stopped gracefully.
const StopAPIServerAnnotation = "decom.dev/stop-apiserver"

const (
	// longestShutdownDelay keeps the API server's own setting from delaying a removal without bound.
	longestShutdownDelay = 2 * time.Minute
	// StopGrace is how long an API server that has stopped accepting gets to finish its requests. It would wait for its
	// watches for a whole minute, so it is killed after this time, and they reconnect too.
	StopGrace = 3 * time.Second
	// helperStart is how long the helper's Pod gets to start, which includes pulling its image. A later one does nothing.
	helperStart = 25 * time.Second
	// stopMargin lets a helper that starts at the last moment be seen to work.
	stopMargin = 5 * time.Second
	// helperLife is how long the helper keeps the API server down. It covers the member's removal by its owner, or with
	// an external etcd the end of the VM.
	helperLife = 2 * time.Minute
)

// StopsAPIServer reports whether the Cluster asks for this Machine's API server to be stopped before it would die.
func (m Machine) StopsAPIServer() bool {
	return m.Cluster.StopsAPIServers() && m.ControlPlane && m.ClusterEnding() == ""
}

// StopsAPIServers reports whether the Cluster has opted in by StopAPIServerAnnotation.
func (c Cluster) StopsAPIServers() bool {
	on, _ := strconv.ParseBool(c.StopAPIServer)
	return on
}

// APIServerStop is how far a run has come in stopping its machine's API server. It is stored before a helper's Pod is
// created, so that any later pass can find and delete that.
type APIServerStop struct {
	// Tries counts the helpers, whose Pods are all in Namespace.
	Tries     int    `json:"tries,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Began is when the latest helper was asked for, and ShutdownDelay is how long the API server ignores SIGTERM by its
	// own setting.
	Began         time.Time     `json:"began,omitzero"`
	ShutdownDelay time.Duration `json:"shutdownDelay,omitempty"`
	// Seen is when the API server was first seen to refuse connections under that helper.
	Seen time.Time `json:"seen,omitzero"`
	// GaveUp says why the run goes on without having seen that.
	GaveUp string `json:"gaveUp,omitempty"`
}

// StartBy is the time after which the latest helper does nothing if it has not started.
func (s APIServerStop) StartBy() time.Time { return s.Began.Add(helperStart) }

// SeenBy is the time after which the run no longer waits for the API server to stop.
func (s APIServerStop) SeenBy() time.Time { return s.StartBy().Add(s.delay() + stopMargin) }

// Deadline is when the latest helper lets the kubelet bring the API server back.
func (s APIServerStop) Deadline() time.Time { return s.Began.Add(s.delay() + helperLife) }

// KillAfter is the time between the helper's SIGTERM and its SIGKILL.
func (s APIServerStop) KillAfter() time.Duration { return s.delay() + StopGrace }

func (s APIServerStop) delay() time.Duration {
	return min(max(s.ShutdownDelay, 0), longestShutdownDelay)
}

// Lapsed reports whether the latest helper is past its deadline. So is one from the future, which no run has begun.
func (s APIServerStop) Lapsed(now time.Time) bool {
	return now.After(s.Deadline()) || s.Began.After(now.Add(helperStart))
}

// Pods names the Pod of each try, the latest last. The names come from the Machine's UID, so that no record can aim a
// deletion at another Pod.
func (s APIServerStop) Pods(machine Target) []ObjectRef {
	var pods []ObjectRef
	for try := range min(s.Tries, MostStopTries) {
		pods = append(pods, ObjectRef{Kind: "Pod", Namespace: s.Namespace, Name: "decom-stop-apiserver-" + machine.UID + "-" + strconv.Itoa(try+1)})
	}
	return pods
}

// MostStopTries allows one more helper after a run was away for so long that the first has lapsed.
const MostStopTries = 2
