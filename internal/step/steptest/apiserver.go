package steptest

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// HelperFate is what a Node does to the Pod that is to stop its API server.
type HelperFate int

const (
	// HelperRuns at once, and is seen to work.
	HelperRuns HelperFate = iota
	// HelperRefused is turned away by admission.
	HelperRefused
	// HelperNeverStarts for want of its image.
	HelperNeverStarts
	// HelperStartsLate gets its image after a minute.
	HelperStartsLate
	// HelperFindsNothing ends at once, since the API server advertises another address.
	HelperFindsNothing
	// HelperUnseen works, but the kubelet talks only to its own API server, and then forwards no port.
	HelperUnseen
)

const (
	lateStart = time.Minute
	apiPort   = 6443
)

// helperPod is the Pod of a helper. It is bound to a Node's name, so it meets whichever machine has that name when it starts.
type helperPod struct {
	apiserver.Helper
	// machine is the one whose run created it.
	machine *Machine
	created time.Time
	// holdsDown is the VM whose API server it keeps stopped.
	holdsDown *VM
	ended     bool
}

// Helpers counts the helpers' Pods that exist.
func (w *World) Helpers() int { return len(w.helpers) }

func (w *World) helper(pod teardown.ObjectRef) *helperPod {
	if i := slices.IndexFunc(w.helpers, func(h *helperPod) bool { return h.Pod == pod }); i >= 0 {
		return w.helpers[i]
	}
	return nil
}

// runHelpers starts and ends the helpers as their kubelets and their own orders would.
func (w *World) runHelpers() {
	for _, h := range slices.Clone(w.helpers) {
		n := w.node(h.Node.Name)
		switch {
		case n == nil && h.machine.raced && h.machine.run.Closed:
			// Only a late attempt's Pod is left to the garbage collector, so that the judge sees any other.
			w.dropHelper(GarbageCollector, h)
		case h.holdsDown != nil && (!h.holdsDown.running() || time.Now().After(h.Order.Deadline)):
			w.endHelper(h)
		case h.ended || h.holdsDown != nil || n == nil || !n.ready():
		case n.machine.VM.Helper == HelperNeverStarts, n.machine.VM.Helper == HelperStartsLate && time.Since(h.created) < lateStart:
		default:
			w.startHelper(h, n)
		}
	}
}

func (w *World) startHelper(h *helperPod, n *Node) {
	m := n.machine
	advertised := slices.ContainsFunc(h.Order.Addresses, net.ParseIP(m.Address).Equal) && h.Order.Port == apiPort && m.VM.Helper != HelperFindsNothing
	if !advertised || m.VM.APIServerStopped || time.Now().After(h.Order.StartBy) || h.Order.BootID != n.object().Status.NodeInfo.BootID {
		h.ended = true
		w.change(Kubelet, "runs the helper on %s, which does nothing", n.Name)
		return
	}
	if m != h.machine {
		w.violate("the helper of %s stops the API server of %s", h.machine.Name, m.Name)
	}
	h.holdsDown, m.VM.APIServerStopped = m.VM, true
	w.change(Kubelet, "runs the helper on %s, which stops the API server", n.Name)
	w.After(time.Until(h.Order.Deadline)+time.Second, func() {})
}

func (w *World) endHelper(h *helperPod) {
	vm := h.holdsDown
	h.holdsDown, h.ended = nil, true
	if vm != nil {
		if vm.APIServerStopped = false; vm.running() {
			w.change(Kubelet, "starts the API server of %s again", vm.machine.Name)
		}
	}
}

func (w *World) dropHelper(who Actor, h *helperPod) {
	w.helpers = slices.DeleteFunc(w.helpers, func(other *helperPod) bool { return other == h })
	w.change(who, "deletes the helper's Pod on %s", h.Node.Name)
	w.endHelper(h)
}

// nodeAPIServer is the API server on the Node that has a name.
type nodeAPIServer struct {
	w        *World
	nodeName string
}

func (c workloadCluster) APIServer(nodeName string) remote.APIServer {
	return nodeAPIServer{c.w, nodeName}
}

func (s nodeAPIServer) Describe(ctx context.Context) (*apiserver.Server, error) {
	if err := s.w.callWorkload(ctx, ReadPod); err != nil || s.w.node(s.nodeName) == nil || s.w.config.Kind == K3s {
		return nil, err
	}
	return &apiserver.Server{Port: apiPort}, nil
}

func (s nodeAPIServer) Accepts(ctx context.Context, _ apiserver.Server) (bool, error) {
	if err := s.w.callWorkload(ctx, ProbeAPIServer); err != nil {
		return false, err
	}
	n := s.w.node(s.nodeName)
	if n == nil || !n.machine.VM.running() || n.machine.VM.APIServerStopped && n.machine.VM.Helper == HelperUnseen {
		return false, teardown.Block(teardown.ReasonWorkloadAPI, "the kubelet forwards no port", "repair it")
	}
	return !n.machine.VM.APIServerStopped && !n.machine.VM.APIServerDown, nil
}

func (s nodeAPIServer) HelperStatus(ctx context.Context, pod teardown.ObjectRef) (apiserver.HelperStatus, error) {
	err := s.w.callWorkload(ctx, ReadPod)
	switch h := s.w.helper(pod); {
	case err != nil || h == nil:
		return apiserver.HelperStatus{}, err
	case h.ended:
		return apiserver.HelperStatus{Exists: true, Ended: true, Says: "is Failed"}, nil
	}
	// The kubelet of a helper that works has no API server to tell.
	return apiserver.HelperStatus{Exists: true, Says: "is Pending"}, nil
}

func (s nodeAPIServer) StartHelper(ctx context.Context, helper apiserver.Helper) error {
	w := s.w
	w.writes++
	if err := w.callWorkload(ctx, CreateHelper); err != nil || w.helper(helper.Pod) != nil {
		return err
	}
	m := w.current.run.Machine
	w.judgeHelper(m, helper)
	if m.VM.Helper == HelperRefused {
		return &apiserver.RefusedError{Failure: workload.Failure{Cause: workload.Rejected, Message: "violates PodSecurity"}}
	}
	w.helpers = append(w.helpers, &helperPod{Helper: helper, machine: m, created: time.Now()})
	w.change(decom, "creates a helper's Pod on %s", s.nodeName)
	if m.VM.Helper == HelperStartsLate {
		w.After(lateStart, func() {})
	}
	return w.reply(CreateHelper)
}

func (s nodeAPIServer) DeleteHelper(ctx context.Context, pod teardown.ObjectRef) error {
	w := s.w
	w.writes++
	if err := w.callWorkload(ctx, DeleteHelper); err != nil {
		return err
	}
	if h := w.helper(pod); h != nil {
		w.judgeOwn(h.machine, "deletes the helper")
		w.dropHelper(decom, h)
	}
	return w.reply(DeleteHelper)
}
