package cloudstack

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
)

type ruleReply struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	State       string `json:"state"`
	PublicIPID  string `json:"publicipid"`
	NetworkID   string `json:"networkid"`
	PublicPort  string `json:"publicport"`
	PrivatePort string `json:"privateport"`
	ownerReply
}

func (c *Cloud) listRules(req *request) (json.RawMessage, *Error) {
	_, idErr := c.rules.resolve(req, "id")
	member, vmErr := c.vms.resolve(req, "virtualmachineid")
	inScope, scopeErr := c.scope(req)
	if err := cmp.Or(idErr, vmErr, scopeErr); err != nil {
		return nil, err
	}
	var found []ruleReply
	for _, r := range c.rules.rows {
		if r.Deleted || !inScope(r.Owner) || !req.allows("id", r.ID) || !req.allowsName(r.Name) ||
			!req.allows("publicipid", r.PublicIPID) || !req.allows("networkid", r.NetworkID) ||
			member != nil && !r.has(member) {
			continue
		}
		port := strconv.Itoa(r.Port)
		found = append(found, ruleReply{
			ID: r.ID, Name: r.Name, State: "Active", PublicIPID: r.PublicIPID, NetworkID: r.NetworkID,
			PublicPort: port, PrivatePort: port, ownerReply: c.describeOwner(r.Owner),
		})
	}
	return paged(c, req, "loadbalancerrule", found)
}

// listRuleInstances ignores paging, and omits members in a bad state although they are still members.
func (c *Cloud) listRuleInstances(req *request) (json.RawMessage, *Error) {
	rule, err := c.targetRule(req)
	if err != nil {
		return nil, err
	}
	if rule.Deleted {
		return nil, internal("Internal error executing command")
	}
	applied := req.allows("applied", "true")
	var found []vmReply
	for _, vm := range c.vms.rows {
		if rule.has(vm) == applied && (applied || rule.admits(vm)) && !vm.in(Destroyed, Expunging, Expunged, Errored, Unknown) {
			found = append(found, c.describeVM(vm))
		}
	}
	if !req.flag("lbvmips") {
		return listing("loadbalancerruleinstance", len(found), found), nil
	}
	type addressedReply struct {
		VM  vmReply  `json:"loadbalancerruleinstance"`
		IPs []string `json:"lbvmipaddresses"`
	}
	var addressed []addressedReply
	for _, vm := range found {
		addressed = append(addressed, addressedReply{VM: vm, IPs: []string{vm.NICs[0].IP}})
	}
	return listing("lbrulevmidip", len(addressed), addressed), nil
}

func (c *Cloud) targetRule(req *request) (*Rule, *Error) {
	rule, err := c.rules.require(req, "id")
	if err == nil && !rule.Deleted && !c.mayTouch(req.caller, rule.Owner) {
		return nil, notPermitted(req.caller, rule.ID)
	}
	return rule, err
}

// membershipJob queues a change behind the others on the rule's network.
func (c *Cloud) membershipJob(req *request, change func(*Rule, *VM) *Error) (json.RawMessage, *Error) {
	rule, ruleErr := c.targetRule(req)
	vms, vmErr := c.vms.resolveList(req, "virtualmachineids")
	if err := cmp.Or(ruleErr, vmErr); err != nil {
		return nil, err
	}
	return c.submit(req, "network "+rule.NetworkID, "", func() (json.RawMessage, *Error) {
		c.waitJobDuration()
		if rule.Deleted {
			return nil, invalid("Unable to find load balancer rule " + rule.ID)
		}
		if len(vms) == 0 {
			return nil, invalid("No virtual machine was given")
		}
		for _, vm := range vms {
			if err := change(rule, vm); err != nil {
				return nil, err
			}
		}
		return success(), nil
	}), nil
}

func (c *Cloud) assignToRule(req *request) (json.RawMessage, *Error) {
	return c.membershipJob(req, func(rule *Rule, vm *VM) *Error {
		switch {
		case rule.has(vm):
			return invalid("VM " + vm.ID + " is already mapped to the load balancer")
		case vm.in(Destroyed, Expunging, Expunged):
			return invalid("Invalid instance id " + vm.ID)
		case !rule.admits(vm):
			return invalid("VM " + vm.ID + " does not share the rule's owner and network")
		}
		c.attach(rule, vm)
		return nil
	})
}

func (c *Cloud) removeFromRule(req *request) (json.RawMessage, *Error) {
	return c.membershipJob(req, func(rule *Rule, vm *VM) *Error {
		c.detach(rule, vm)
		return nil
	})
}

func (r *Rule) has(vm *VM) bool { return slices.Contains(r.Members, vm.ID) }

func (r *Rule) admits(vm *VM) bool {
	return vm.Owner == r.Owner && slices.ContainsFunc(vm.NICs, func(nic NIC) bool { return nic.NetworkID == r.NetworkID })
}

func (c *Cloud) attach(rule *Rule, vm *VM) {
	if !rule.has(vm) {
		rule.Members = append(rule.Members, vm.ID)
		c.emit(VMAttached, vm)
	}
}

func (c *Cloud) detach(rule *Rule, vm *VM) {
	if i := slices.Index(rule.Members, vm.ID); i >= 0 {
		rule.Members = slices.Delete(rule.Members, i, i+1)
		c.emit(VMDetached, vm)
	}
}
