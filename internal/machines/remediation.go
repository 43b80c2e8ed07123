package machines

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// Remediator is what a remediation needs beyond API. Each change returns teardown.ErrChanged if the Machine is
// no longer the one that was read.
type Remediator interface {
	// AskOwner asks the Machine's owner to replace it; Retract takes that back.
	AskOwner(ctx context.Context, m teardown.Machine, why string) error
	Retract(ctx context.Context, m teardown.Machine) error
	// DropVerdict removes a health check's verdict that the Machine has failed. One that still thinks so gives it again.
	DropVerdict(ctx context.Context, m teardown.Machine) error
	// DeleteOwnerless deletes a Machine, unless it has an owner.
	DeleteOwnerless(ctx context.Context, m teardown.Machine) error
	// SetStatus shows a remediation's state on its request, if that still exists.
	SetStatus(ctx context.Context, m teardown.Machine, status RemediationStatus) error
}

// Phase sums up a remediation.
type Phase string

// Only Cured is a success.
const (
	Waiting    Phase = "Waiting"
	Rebooting  Phase = "Rebooting"
	Cured      Phase = "Cured"
	HandedOver Phase = "HandedOver"
	NoOwner    Phase = "NoOwner"
)

// RemediationStatus is the state of a remediation.
type RemediationStatus struct {
	Phase   Phase
	Message string
	Reboots int
}
