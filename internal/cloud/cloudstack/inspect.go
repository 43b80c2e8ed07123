package cloudstack

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

type virtualMachine struct {
	ID         string `json:"id"`
	State      string `json:"state"`
	ProjectID  string `json:"projectid"`
	Account    string `json:"account"`
	OfferingID string `json:"serviceofferingid"`
	DomainID   string `json:"domainid"`
	NICs       []nic  `json:"nic"`
}

type nic struct {
	ID string `json:"id"`
	IP string `json:"ipaddress"`
}

func nicIDs(nics []nic) []string {
	var all []string
	for _, n := range nics {
		all = append(all, n.ID)
	}
	return all
}

func (vm virtualMachine) identified() bool { return isID(vm.ID) }

func (vm virtualMachine) owner() string { return cmp.Or(vm.ProjectID, vm.DomainID+"/"+vm.Account) }

func (vm virtualMachine) power() teardown.Power {
	switch vm.State {
	case "Running", "Migrating":
		return teardown.PowerOn
	case "Stopped", "Shutdown", "Shutdowned":
		return teardown.PowerOff
	case "Destroyed", "Expunging":
		return teardown.PowerDestroyed
	}
	return teardown.PowerUnknown
}

// Inspect implements cloud.Session.
func (s *session) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	power, err := s.inspect(ctx)
	return power, s.instance.Observed, s.explain(err)
}

func (s *session) inspect(ctx context.Context) (teardown.Power, error) {
	vm, err := s.findVM(ctx, s.projectID, s.instance.ID)
	switch {
	case isUnknownID(err) && s.instance.Observed.Endpoint == s.endpoint && s.scopeProven(ctx):
		return teardown.PowerGone, nil
	case isUnknownID(err):
		return "", teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("CloudStack at %s does not know VM %s, so it may be the wrong cloud", s.endpoint, s.instance.ID),
			"correct api-url in "+s.instance.Scope.Credentials.String()+"; if the VM is long gone, use `decom release`")
	case err != nil:
		return "", err
	case vm == nil:
		return s.judgeUnlisted(ctx)
	}
	disks, err := s.attachedDisks(ctx)
	if err != nil {
		return "", err
	}
	s.instance.Observed = s.observe(vm, disks)
	return vm.power(), nil
}

func (s *session) findVM(ctx context.Context, projectID, id string) (*virtualMachine, error) {
	vms, err := list[virtualMachine](ctx, s.api, "listVirtualMachines", "virtualmachine", inProject(projectID, url.Values{"id": {id}}))
	if i := slices.IndexFunc(vms, func(vm virtualMachine) bool { return vm.ID == id }); i >= 0 {
		return &vms[i], nil
	}
	return nil, err
}

// judgeUnlisted reads an empty list, which also means wrong project, wrong keys, or destroyed and hidden.
func (s *session) judgeUnlisted(ctx context.Context) (teardown.Power, error) {
	for _, projectID := range []string{everyProject, ""} {
		if projectID == s.projectID {
			continue
		}
		vm, err := s.findVM(ctx, projectID, s.instance.ID)
		if err != nil {
			return "", err
		}
		if vm != nil {
			return "", teardown.Block(teardown.ReasonIdentity,
				fmt.Sprintf("VM %s exists, but not in the project that its CloudStackFailureDomain names (%q)", vm.ID, s.instance.Scope.Project),
				"correct that object's spec.project")
		}
	}
	if !s.scopeProven(ctx) {
		return teardown.PowerUnlisted, nil
	}
	if nics, err := s.listNICs(ctx); err != nil || len(nics) > 0 {
		return teardown.PowerDestroyed, err
	}
	// The provider destroys with these keys too, so without the right nobody has expunged it yet.
	if expunges, err := s.mayExpunge(ctx); err != nil || !expunges {
		return teardown.PowerDestroyed, err
	}
	return teardown.PowerAbsent, nil
}

// scopeProven reports whether these keys show another VM of the cluster that has the owner that this one was
// seen to have. Failure domains may each have an account of their own, so any other VM proves nothing.
func (s *session) scopeProven(ctx context.Context) bool {
	return slices.ContainsFunc(s.instance.Neighbours, func(id string) bool {
		vm, _ := s.findVM(ctx, s.projectID, id)
		return vm != nil && vm.owner() == s.instance.Observed.Owner
	})
}

// listNICs returns the NICs that a VM still holds. The command fails for an expunged VM, and is missing
// from the provider's documented role, so its silence proves nothing.
func (s *session) listNICs(ctx context.Context) ([]string, error) {
	nics, err := list[named](ctx, s.api, "listNics", "nic", url.Values{"virtualmachineid": {s.instance.ID}})
	if hasCode(err, codeInternal) || hasCode(err, codeBadParameter) || notInRole(err) {
		return nil, nil
	}
	return ids(nics), err
}

// observe adds to the state that was last observed, since a destroy that fails halfway leaves the disks detached.
func (s *session) observe(vm *virtualMachine, attached attachment) teardown.ObservedState {
	last := s.instance.Observed
	seen := teardown.ObservedState{
		Endpoint: s.endpoint, Owner: vm.owner(), NICs: union(last.NICs, nicIDs(vm.NICs)), Disks: last.Disks, Witnessed: last.Witnessed,
	}
	if seen.RootDisk = cmp.Or(attached.root.ID, last.RootDisk); seen.RootDisk != "" {
		seen.DisksWithVM = []string{seen.RootDisk}
	}
	if own := attached.own; own != "" {
		if len(seen.Disks) == 0 {
			seen.Disks = []string{own}
		}
		seen = seen.Witnessing(own)
	}
	for _, disk := range attached.data {
		if !slices.Contains(seen.Disks, disk.ID) {
			seen.KeptDisks = append(seen.KeptDisks, disk.ID)
		}
	}
	if vm.power() != teardown.PowerOn {
		seen.KeptDisks = union(last.KeptDisks, seen.KeptDisks)
	}
	return seen
}

func ids(objects []named) []string {
	var all []string
	for _, object := range objects {
		all = append(all, object.ID)
	}
	return all
}

func union(some, others []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(some, others))))
}
