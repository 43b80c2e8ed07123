package cloudstack

import (
	"context"
	"net/url"
	"strconv"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

const (
	destroyVM = "destroyVirtualMachine"
	// expungeVM is never sent, but the role must allow it for a destroy that expunges. listCapabilities does not show that.
	expungeVM = "expungeVirtualMachine"
)

// Destroy implements cloud.Session. A VM that is no longer listed gets the request too, since only the answer
// to it tells an expunged VM from a hidden one.
func (s *session) Destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	power, err := s.destroy(ctx, op)
	return power, s.explain(err)
}

func (s *session) destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	// Asking to expunge without the right fails the whole job, and leaves the VM running.
	expunge, err := s.mayExpunge(ctx)
	if err != nil {
		return "", err
	}
	if op.Job != "" {
		err = s.resume(ctx, op, destroyVM)
	} else {
		err = s.submitDestroy(ctx, op, expunge)
	}
	if isExpunged(err) {
		return teardown.PowerGone, nil
	}
	if err != nil {
		return "", err
	}
	vm, err := s.findVM(ctx, s.projectID, s.instance.ID)
	switch {
	case err != nil:
		return "", err
	case !expunge:
		return teardown.PowerDestroyed, nil
	case vm != nil:
		return "", teardown.Wait("CloudStack to stop listing VM %s, which is %s", vm.ID, teardown.Clip(s.api.hide(vm.State), 40))
	}
	return teardown.PowerGone, nil
}

func (s *session) submitDestroy(ctx context.Context, op *cloud.Operation, expunge bool) error {
	if expunge {
		if err := s.leaveCKS(ctx, op); err != nil {
			return err
		}
	}
	params := url.Values{"id": {s.instance.ID}, "expunge": {strconv.FormatBool(expunge)}}
	if observed := s.instance.Observed; len(observed.Disks) > 0 {
		// A disk that is not attached would fail the job.
		attached, err := s.attachedDisks(ctx)
		if err != nil {
			return err
		}
		if observed.WasAttached(attached.own) {
			params.Set("volumeids", attached.own)
		}
	}
	return s.submit(ctx, op, destroyVM, params)
}

// mayExpunge also learns whether the account has a request limit, which the same reply tells.
func (s *session) mayExpunge(ctx context.Context) (bool, error) {
	reply, err := ask[struct {
		Capability struct {
			MayExpunge *bool `json:"allowuserexpungerecovervm"`
			// Limit is there only if the API throttles.
			Limit *int `json:"apilimitmax"`
		} `json:"capability"`
	}](ctx, s.api, "listCapabilities", url.Values{})
	switch {
	case notInRole(err):
		// The provider's documented role lacks this command, and the provider then asks to expunge.
		return true, nil
	case err != nil:
		return false, err
	case reply.Capability.MayExpunge == nil:
		// A no would turn an unlisted VM into a destroyed one, which waives guards.
		return false, &apiError{command: "listCapabilities", Text: "the reply does not say whether these keys may expunge"}
	}
	s.account.SetUnmetered(reply.Capability.Limit == nil)
	return *reply.Capability.MayExpunge, nil
}
