package steptest

import (
	"context"
	"strings"

	"github.com/decom/decom/internal/teardown"
)

// Call names a call from a step to the world, or one of the four systems that take them.
type Call string

// The systems.
const (
	ManagementAPI Call = "management"
	WorkloadAPI   Call = "workload"
	EtcdAPI       Call = "etcd"
	CloudAPI      Call = "cloud"
)

// The calls, each under the name of its system.
const (
	ReadMachine      Call = "management.ReadMachine"
	ListMachines     Call = "management.ListMachines"
	EditMachine      Call = "management.EditMachine"
	PauseInfra       Call = "management.PauseInfra"
	UnpauseInfra     Call = "management.UnpauseInfra"
	RecordEvent      Call = "management.RecordEvent"
	AskOwner         Call = "management.AskOwner"
	Retract          Call = "management.Retract"
	DropVerdict      Call = "management.DropVerdict"
	DeleteOwnerless  Call = "management.DeleteOwnerless"
	SetStatus        Call = "management.SetStatus"
	LeaveSet         Call = "management.LeaveSet"
	RejoinSet        Call = "management.RejoinSet"
	KeepInSet        Call = "management.KeepInSet"
	DeleteReplaced   Call = "management.DeleteReplaced"
	ReadMaintenance  Call = "management.ReadMaintenance"
	WriteMaintenance Call = "management.WriteMaintenance"
	ReadLease        Call = "management.ReadLease"
	WriteLease       Call = "management.WriteLease"
	ReadAuthority    Call = "management.ReadAuthority"
	WriteAuthority   Call = "management.WriteAuthority"
	ReadCustomSteps  Call = "management.ReadCustomSteps"
	Locate           Call = "management.Locate"
	Dial             Call = "workload.Dial"
	ReadNode         Call = "workload.ReadNode"
	ListNodes        Call = "workload.ListNodes"
	ListPods         Call = "workload.ListPods"
	ProbeAPIServer   Call = "workload.ProbeAPIServer"
	ReadPod          Call = "workload.ReadPod"
	CreateHelper     Call = "workload.CreateHelper"
	DeleteHelper     Call = "workload.DeleteHelper"
	PatchNode        Call = "workload.PatchNode"
	DeleteNode       Call = "workload.DeleteNode"
	Evict            Call = "workload.Evict"
	ReadJob          Call = "workload.ReadJob"
	CreateJob        Call = "workload.CreateJob"
	DeleteJob        Call = "workload.DeleteJob"
	CallStep         Call = "team.CallStep"
	ListMembers      Call = "etcd.ListMembers"
	ListConnections  Call = "etcd.ListConnections"
	MoveLeader       Call = "etcd.MoveLeader"
	RemoveMember     Call = "etcd.RemoveMember"
	Connect          Call = "cloud.Connect"
	Inspect          Call = "cloud.Inspect"
	ReadPools        Call = "cloud.ReadPools"
	ReadRestarts     Call = "cloud.ReadRestarts"
	Detach           Call = "cloud.Detach"
	Attach           Call = "cloud.Attach"
	Restart          Call = "cloud.Restart"
	Destroy          Call = "cloud.Destroy"
	DeleteDisks      Call = "cloud.DeleteDisks"
	DeleteNICs       Call = "cloud.DeleteNICs"
)

// System returns the system that takes the call.
func (c Call) System() Call {
	system, _, _ := strings.Cut(string(c), ".")
	return Call(system)
}

// unavailable is the reason that a step gives when the call's system does not answer.
func (c Call) unavailable() teardown.Reason {
	switch c.System() {
	case WorkloadAPI:
		return teardown.ReasonWorkloadAPI
	case EtcdAPI:
		return teardown.ReasonEtcdUnreachable
	case CloudAPI:
		return teardown.ReasonCloudUnavailable
	default:
		return teardown.ReasonManagementAPI
	}
}

// Point is a moment in a pass: before a call has its effect, or between that and its reply.
type Point struct {
	Call  Call
	After bool
	// Late means that Temporal has given up on the attempt.
	Late bool
}

// Fault is what happens to a pass at a Point.
type Fault string

const (
	// NoFault lets the pass go on.
	NoFault Fault = ""
	// Delay suspends the pass for a round, in which everything else goes on.
	Delay Fault = "delay"
	// Crash kills the worker. The next attempt starts from the last heartbeat.
	Crash Fault = "crash"
	// Duplicate starts another attempt, while this one goes on to the end of its pass.
	Duplicate Fault = "duplicate"
	// LostReply gives the caller an error, also if the call has had its effect.
	LostReply Fault = "lost reply"
	// Terminate ends the run in Temporal, with no finish.
	Terminate Fault = "terminated run"
)

// reach begins a call, and fails if its system is down.
func (w *World) reach(ctx context.Context, call Call) error {
	if err := w.point(Point{Call: call}); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return teardown.Block(call.unavailable(), string(call)+": "+err.Error(), "try again")
	}
	return w.refusal(call.System())
}

func (w *World) refusal(call Call) error {
	if reason, broken := w.broken[call]; broken {
		return teardown.Block(reason, string(call)+" fails", "mend it")
	}
	return nil
}

func (w *World) call(ctx context.Context, call Call) error {
	if err := w.reach(ctx, call); err != nil {
		return err
	}
	return w.refusal(call)
}

func (w *World) write(ctx context.Context, call Call) error {
	w.writes++
	return w.call(ctx, call)
}

// reply ends a call that has had its effect.
func (w *World) reply(call Call) error { return w.point(Point{Call: call, After: true}) }

// point is where a pass can be suspended, crashed or lied to.
func (w *World) point(p Point) error {
	a := w.current
	if a == nil || a.yield == nil {
		return nil
	}
	if !p.After && p.Call == w.goal.call {
		w.goal.reached = true
	}
	fault := NoFault
	if w.Disturb != nil {
		p.Late = a.zombie
		fault = w.Disturb(p)
	}
	if fault == LostReply || p.After && p.Call == w.goal.loseReply {
		w.goal.loseReply = ""
		w.note(scenario, "the reply to %s is lost", string(p.Call))
		return teardown.Block(p.Call.unavailable(), string(p.Call)+" got no reply", "try again")
	}
	if fault != NoFault || w.goal.reached {
		a.fault = fault
		a.suspend()
	}
	return nil
}
