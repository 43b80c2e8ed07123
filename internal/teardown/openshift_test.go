package teardown_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/teardown"
)

// masterDeletion is the deletion of master 0 of three healthy ones, held by decom and by the etcd operator.
type masterDeletion struct{ teardown.OpenShiftRemoval }

func newMasterDeletion() *masterDeletion {
	s := &masterDeletion{}
	s.Machine = teardown.Machine{
		Target: teardown.Target{Namespace: "machines", Name: "master-0", API: teardown.OpenShift}, Mode: teardown.ModeEnforce,
		ControlPlane: true, NodeName: "node-0", DeletedAt: time.Unix(1, 0),
		Holds:     teardown.Holds{Drain: true, Terminate: true, Finalizer: true, OthersDrain: []string{"Quorum"}},
		OpenShift: teardown.OpenShiftState{OperatorHook: "Quorum", Operator: teardown.EtcdOperator{Present: true, Size: 3}},
	}
	for range 3 {
		s.addVoter()
	}
	s.Machine.Peers = s.Machine.Peers[1:]
	s.Member, s.Listed, s.Node = s.Membership.Members[0], true, teardown.ControlPlaneNode{Name: "node-0", Ready: true}
	return s
}

func (s *masterDeletion) addVoter() {
	n := len(s.Membership.Members)
	address := fmt.Sprintf("192.0.2.%d", n)
	s.Membership.Members = append(s.Membership.Members, operatedMember(fmt.Sprint(n), address))
	s.Machine.Peers = append(s.Machine.Peers, teardown.Peer{Name: fmt.Sprint("master-", n), Addresses: []string{address}})
	s.operator().Endpoints = append(s.operator().Endpoints, netip.MustParseAddr(address))
}

func (s *masterDeletion) operator() *teardown.EtcdOperator { return &s.Machine.OpenShift.Operator }
func (s *masterDeletion) deletePeer()                      { s.Machine.Peers[0].DeletedAt = time.Unix(2, 0) }
func (s *masterDeletion) failPeer()                        { s.Membership.Members[1].Health = teardown.Unreachable }
func (s *masterDeletion) rollOut()                         { s.operator().RollingOut = true }

func (s *masterDeletion) fail() {
	s.Member.Health = teardown.Unreachable
	s.Membership.Members[0] = s.Member
}

func (s *masterDeletion) leave() {
	s.Member, s.Listed, s.Membership.Members = teardown.Member{}, false, s.Membership.Members[1:]
}

// describeWait is "go", or a wait or a blocker with its reason.
func describeWait(err error) string {
	var blocker *teardown.Blocker
	switch {
	case err == nil:
		return "go"
	case errors.As(err, &blocker):
		return string(blocker.Reason) + ": " + blocker.What
	}
	return err.Error()
}

func TestAnOpenShiftMasterLeavesItsBalancersLateAndNamesWhatTheOperatorWaitsFor(t *testing.T) {
	type changes = []func(*masterDeletion)
	replace, deletePeer, failPeer := (*masterDeletion).addVoter, (*masterDeletion).deletePeer, (*masterDeletion).failPeer
	fail, leave, rollOut := (*masterDeletion).fail, (*masterDeletion).leave, (*masterDeletion).rollOut
	loseNode := func(s *masterDeletion) { s.Node = teardown.ControlPlaneNode{} }
	stopVM := func(s *masterDeletion) { s.VM = teardown.PowerOff }
	escape := func(s *masterDeletion) { s.Machine.Holds = teardown.Holds{} }
	exclude := func(s *masterDeletion) { s.Machine.Drain.SkipPods = true }
	const noReplacement, removal = "^EtcdOperator: .*until a replacement votes", "^waiting for the etcd operator to remove member 0$"
	for name, c := range map[string]struct {
		arrange      changes
		detach, slot bool
		left         string
	}{
		"no replacement":       {nil, false, false, noReplacement},
		"a replacement votes":  {changes{replace}, true, false, removal},
		"its revision rolls":   {changes{replace, rollOut}, true, false, "^EtcdOperator: .*revision"},
		"the endpoints lag":    {changes{replace, func(s *masterDeletion) { s.operator().Endpoints = s.operator().Endpoints[:3] }}, true, false, "^EtcdOperator: .*etcd-endpoints"},
		"a replacement learns": {changes{replace, func(s *masterDeletion) { s.Membership.Members[3].Learner = true }}, false, false, noReplacement + ".*not voting yet: master-3"},
		"another is unhealthy": {changes{replace, failPeer}, false, false, "^Quorum: .* 1 is not healthy"},
		"the member has left":  {changes{replace, leave}, true, true, "^go$"},
		"the size is unknown":  {changes{replace, func(s *masterDeletion) { s.operator().Size = 0 }}, false, false, "^EtcdOperator: .*how many"},
		"the hook is off":      {changes{func(s *masterDeletion) { s.Machine.OpenShift.OperatorHook = "" }}, false, false, "^EtcdOperator: .*hook"},
		"no Machine runs":      {changes{func(s *masterDeletion) { s.operator().NoRunningMachine = true }}, false, false, "^EtcdOperator: .*Running"},
		"a learner":            {changes{func(s *masterDeletion) { s.Member.Learner = true }}, false, false, removal},

		"the member is down":            {changes{fail}, true, false, removal},
		"it sits out an election":       {changes{func(s *masterDeletion) { s.Member.Health = teardown.Unhealthy }}, false, false, removal},
		"it restarts in a rollout":      {changes{fail, rollOut}, false, false, "^EtcdOperator: .*revision"},
		"its VM is off in a rollout":    {changes{fail, rollOut, stopVM}, true, false, "^EtcdOperator: .*revision"},
		"a tombstone in a rollout":      {changes{fail, rollOut, loseNode}, true, false, "^waiting for the sweep"},
		"a tombstone, swept":            {changes{leave, loseNode}, true, false, "^go$"},
		"a stopped VM, its member left": {changes{leave, stopVM}, true, false, "^go$"},

		"two together":                   {changes{deletePeer}, false, false, noReplacement + ".*also being deleted: master-1"},
		"two together, one replacement":  {changes{deletePeer, replace}, false, false, removal},
		"two together, two replacements": {changes{deletePeer, replace, replace}, false, false, removal},
		"two together, the other down":   {changes{deletePeer, failPeer}, false, false, "^Slot: an unhealthy member goes first"},
		"two together, picked first":     {changes{deletePeer, replace, leave}, true, true, "^go$"},
		"the other is served":            {changes{deletePeer, replace, func(s *masterDeletion) { s.Machine.Peers[0].Served = true }}, true, false, removal},

		"excluded from draining":        {changes{exclude}, false, false, noReplacement},
		"held only by the operator":     {changes{escape}, false, false, noReplacement},
		"held by nobody":                {changes{escape, exclude}, true, false, noReplacement},
		"not held, its member has left": {changes{escape, leave}, true, false, "^go$"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newMasterDeletion()
			for _, change := range c.arrange {
				change(s)
			}
			assert.Equal(t, c.detach, s.MayDetach() == nil, "detach")
			assert.Equal(t, c.slot, s.NeedsSlot(), "slot")
			assert.Regexp(t, c.left, describeWait(s.Left()))
		})
	}
}

func TestAnOpenShiftDrainGivesWayToACordonedNode(t *testing.T) {
	s := newMasterDeletion()
	assert.NoError(t, s.DrainTurn())
	s.Cordoned = []string{"node-2"}
	assert.Regexp(t, "^Slot: .*node-2 is cordoned", describeWait(s.DrainTurn()))
	s.Node.Cordoned = true
	assert.NoError(t, s.DrainTurn())
}

func TestAnOpenShiftTerminationNamesWhatHoldsIt(t *testing.T) {
	m := newMasterDeletion().Machine
	m.Holds.OthersTerminate = []string{"Backup"}
	assert.Regexp(t, "^ForeignHook: .*preDrain hook Quorum", describeWait(m.AwaitRelease(false)))
	excluded := m
	excluded.Drain.SkipPods = true
	assert.NoError(t, excluded.AwaitDrained(true))
	m.Holds.OthersDrain = nil
	assert.Regexp(t, "^Eviction: .*draining Node node-0", describeWait(m.AwaitRelease(true)))
	assert.Equal(t, "waiting for the Machine API to drain Node node-0", describeWait(m.AwaitRelease(false)))
	m.Holds.Drained = true
	assert.Regexp(t, "^ForeignHook: .*preTerminate hook Backup", describeWait(m.AwaitRelease(false)))
	m.Holds.OthersTerminate = nil
	assert.NoError(t, m.AwaitRelease(false))
}
