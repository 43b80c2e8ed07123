package cloudstack

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Pools implements cloud.Session.
func (s *session) Pools(ctx context.Context) ([]teardown.Pool, error) {
	var pools []teardown.Pool
	for _, balancer := range s.instance.Balancers {
		pool, exists, err := s.pool(ctx, balancer.ID)
		if err != nil {
			return nil, s.explain(err)
		}
		if exists {
			pools = append(pools, pool)
		}
	}
	return pools, nil
}

func (s *session) pool(ctx context.Context, ruleID string) (pool teardown.Pool, exists bool, err error) {
	members, err := list[virtualMachine](ctx, s.api, "listLoadBalancerRuleInstances", "loadbalancerruleinstance", url.Values{"id": {ruleID}})
	if hasCode(err, codeInternal) || hasCode(err, codeBadParameter) {
		return pool, false, s.ruleGone(ctx, ruleID, err)
	}
	if err != nil {
		return pool, false, err
	}
	pool.ID = ruleID
	for _, vm := range members {
		switch {
		case vm.ID == s.instance.ID:
			pool.Attached = true
		case vm.power() == teardown.PowerOn:
			backend := teardown.Backend{InstanceID: vm.ID}
			if len(vm.NICs) > 0 {
				backend.Address = vm.NICs[0].IP
			}
			pool.Others = append(pool.Others, backend)
		}
	}
	if !pool.Attached {
		pool.Attached, err = s.hiddenMember(ctx, ruleID)
	}
	return pool, true, err
}

// hiddenMember finds a VM that the member list omits because its state is Error or Unknown.
func (s *session) hiddenMember(ctx context.Context, ruleID string) (bool, error) {
	vm, err := s.findVM(ctx, s.projectID, s.instance.ID)
	if isUnknownID(err) {
		return false, nil
	}
	if vm == nil || vm.power() != teardown.PowerUnknown {
		return false, err
	}
	return s.hasRule(ctx, url.Values{"id": {ruleID}, "virtualmachineid": {s.instance.ID}})
}

// ruleGone returns nil if the member list failed because the rule was deleted. That is the same code as any
// server fault, so it takes a list of rules, from a proven scope, that lacks it.
func (s *session) ruleGone(ctx context.Context, ruleID string, failure error) error {
	listed, err := s.hasRule(ctx, url.Values{"id": {ruleID}})
	switch {
	case listed:
		return failure
	case err != nil && !isUnknownID(err):
		return err
	}
	if vm, _ := s.findVM(ctx, s.projectID, s.instance.ID); vm != nil || s.scopeProven(ctx) {
		return nil
	}
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("the keys in %s see neither load-balancer rule %s nor any VM of this cluster", s.instance.Scope.Credentials, ruleID),
		"correct those keys, or spec.project of the CloudStackFailureDomain")
}

func (s *session) hasRule(ctx context.Context, filter url.Values) (bool, error) {
	rules, err := list[named](ctx, s.api, "listLoadBalancerRules", "loadbalancerrule", s.scoped(filter))
	return slices.Contains(ids(rules), filter.Get("id")), err
}

// Detach implements cloud.Session. The rule itself is never changed or deleted.
func (s *session) Detach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) error {
	return s.changeMembership(ctx, op, "removeFromLoadBalancerRule", pools, false)
}

// Attach implements cloud.Session.
func (s *session) Attach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) error {
	err := s.changeMembership(ctx, op, "assignToLoadBalancerRule", pools, true)
	// Assigning a member fails, and somebody else may have been quicker.
	if now, readErr := s.Pools(ctx); err != nil && op.Job == "" && readErr == nil &&
		!slices.ContainsFunc(now, func(pool teardown.Pool) bool { return !pool.Attached }) {
		return nil
	}
	return err
}

func (s *session) changeMembership(ctx context.Context, op *cloud.Operation, command string, pools []teardown.Pool, attached bool) error {
	if op.Job != "" {
		return s.explain(s.resume(ctx, op, command))
	}
	for _, pool := range pools {
		if pool.Attached == attached {
			continue
		}
		if err := s.submit(ctx, op, command, url.Values{"id": {pool.ID}, "virtualmachineids": {s.instance.ID}}); err != nil {
			return s.explain(err)
		}
	}
	return nil
}
