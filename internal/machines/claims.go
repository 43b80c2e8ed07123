package machines

import "github.com/decom/decom/internal/teardown"

// Claimant returns the first of the Machines, other than self, that has this instance, or nil.
func Claimant(all []teardown.Machine, instanceID string, self teardown.Target) *teardown.Target {
	for _, m := range all {
		if m.Target.UID != self.UID && m.AsPeer().Is(teardown.Backend{InstanceID: instanceID}) {
			return &m.Target
		}
	}
	return nil
}
