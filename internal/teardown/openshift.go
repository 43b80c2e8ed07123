package teardown

import (
	"fmt"
	"slices"
)

// OpenShiftState is the state of OpenShift's Machine API, which waits at decom's hooks and does the steps itself.
type OpenShiftState struct {
	// LetGo means that the controller's finalizer is off the deleting Machine, so the controller does nothing more.
	LetGo bool
	// OperatorHook is the name of the etcd operator's hook, for as long as that hook is among Holds.OthersDrain.
	OperatorHook string
	// Operator is read only for a control-plane Machine, and for a Machine that is gone.
	Operator EtcdOperator
}

// Unordered reports whether decom's hooks have lost control over when the VM is terminated.
func (m Machine) Unordered() bool { return m.Escaped() || m.OpenShift.LetGo }

// NoOpenShiftDrain says why the native controller does not drain, or returns "". It then ignores every pre-drain
// hook, the etcd operator's too.
func (m Machine) NoOpenShiftDrain() string {
	switch {
	case m.Gone:
		return "the Machine is gone"
	case m.Drain.SkipPods:
		return "the Machine's annotation excludes it from draining"
	case m.NodeName == "":
		return "the Machine never got a Node"
	case m.OpenShift.LetGo && !m.Holds.Drained:
		return "the Machine API has let go of the Machine"
	}
	return ""
}

// AwaitDrained returns nil once the native controller has nothing left to do before termination. The controller reports
// a failing drain only in its events, so a drain that is overdue counts as blocked.
func (m Machine) AwaitDrained(overdue bool) error {
	switch {
	case m.Holds.Drained || m.NoOpenShiftDrain() != "":
		return nil
	case m.OpenShift.Operator.NoRunningMachine && slices.Equal(m.Holds.OthersDrain, []string{m.OpenShift.OperatorHook}):
		return Block(ReasonEtcdOperator, "the etcd operator keeps its preDrain hook "+m.OpenShift.OperatorHook+", since "+noRunningMachine,
			"create a control-plane Machine, or let the ControlPlaneMachineSet do so")
	case len(m.Holds.OthersDrain) > 0:
		return foreignLifecycleHooks("preDrain", m.Holds.OthersDrain)
	case overdue:
		return Block(ReasonEviction, "the Machine API has not finished draining Node "+m.NodeName,
			fmt.Sprintf("`oc describe machine -n %s %s` shows why; give the disruption budget room, "+
				"or delete the Pods that do not stop, which overrides their budgets and can lose unwritten data",
				m.Target.Namespace, m.Target.Name))
	}
	return Wait("the Machine API to drain Node %s", m.NodeName)
}

// AwaitRelease returns nil once nothing keeps the native controller from terminating the VM.
func (m Machine) AwaitRelease(drainOverdue bool) error {
	if err := m.AwaitDrained(drainOverdue); err != nil || len(m.Holds.OthersTerminate) == 0 {
		return err
	}
	return foreignLifecycleHooks("preTerminate", m.Holds.OthersTerminate)
}

func foreignLifecycleHooks(stage string, hooks []string) error {
	return Block(ReasonForeignHook, "another party holds the Machine with "+stage+" hook "+Some(hooks),
		"let the hook's owner finish, or remove it from spec.lifecycleHooks if that owner is gone")
}
