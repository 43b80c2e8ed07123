package cloudstack

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Restarts implements cloud.Session.
func (s *session) Restarts(ctx context.Context) (teardown.Restarts, error) {
	vm, err := s.findVM(ctx, s.projectID, s.instance.ID)
	switch {
	case err != nil:
		return teardown.Restarts{}, s.explain(err)
	case vm == nil:
		return teardown.Restarts{Obstacle: "there is no VM: the cloud does not list " + s.instance.ID}, nil
	case vm.State == "Error":
		return teardown.Restarts{Obstacle: "the VM is in state Error, which no reboot ends"}, nil
	}
	type offering struct {
		named
		Volatile bool `json:"isvolatile"`
	}
	var offerings []offering
	if vm.OfferingID != "" {
		offerings, err = list[offering](ctx, s.api, "listServiceOfferings", "serviceoffering", url.Values{"id": {vm.OfferingID}, "listall": {"true"}})
	}
	switch i := slices.IndexFunc(offerings, func(o offering) bool { return o.ID == vm.OfferingID }); {
	case err != nil && !isUnknownID(err):
		return teardown.Restarts{}, s.explain(err)
	case i < 0:
		return teardown.Restarts{Obstacle: "its service offering is not listed, so a reboot might wipe its disk"}, nil
	case offerings[i].Volatile:
		return teardown.Restarts{Obstacle: "its service offering is volatile, so a reboot would wipe its disk"}, nil
	}
	return teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}}, nil
}

// Restart implements cloud.Session.
func (s *session) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	command, params := "rebootVirtualMachine", url.Values{"id": {s.instance.ID}}
	switch way {
	case teardown.Start:
		command = "startVirtualMachine"
	case teardown.Hard:
		params.Set("forced", "true")
	case teardown.Soft:
	}
	if op.Job != "" {
		return s.explain(s.resume(ctx, op, command))
	}
	err := s.submit(ctx, op, command, params)
	// These codes come before any work. A server fault, a failed job or a lost reply may come after it.
	var failure *apiError
	op.Refused = errors.As(err, &failure) && failure.command == command && !failure.fromJob &&
		slices.Contains([]int{codeUnauthenticated, codeThrottled, codeBadParameter, codeNotInRole, codeNotPermitted}, failure.Code)
	return s.explain(err)
}
