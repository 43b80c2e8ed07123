package activities

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// reboot cannot help a machine that has been asked to go.
func reboot(_ context.Context, a *attempt) (teardown.Outcome, error) {
	if a.input.Trigger == teardown.InfraDeletion {
		return teardown.Skip(a.inventory.Infra.String() + " is already deleting"), nil
	}
	return teardown.Skip("the Machine is already deleting"), nil
}
