package aws

import (
	"context"
	"slices"
	"strings"

	"github.com/decom/decom/internal/cloud"
)

// Audit implements cloud.Auditor. It does without EC2's dry runs: each is the very request that ends a live
// instance, with one more parameter for a proxy or an emulator to ignore.
func (s *session) Audit(ctx context.Context) (cloud.Audit, error) {
	audit := cloud.Audit{Unproven: cloud.Flaw{
		What: "only their use would show the rights to deregister, register, reboot and terminate an instance, and to delete an interface",
		Fix:  "compare the policy of " + s.link.identity.String() + " with the one in deploy/clouds, as with `aws iam simulate-principal-policy`",
	}}
	pools, err := s.latestPools(ctx)
	if err != nil {
		return audit, err
	}
	for _, p := range pools {
		if protocol, _, _ := strings.Cut(strings.ToUpper(p.healthCheck), ":"); slices.Contains([]string{"TCP", "SSL", "TLS"}, protocol) {
			audit.TCPOnly = append(audit.TCPOnly, cloud.TCPOnly(p.ID,
				"check /readyz over HTTPS; on Cluster API, set healthCheckProtocol: HTTPS on the AWSCluster's load balancer"))
		}
	}
	_, err = s.describeNICs(ctx, filter("tag:"+instanceTag, s.instance.ID))
	return audit, err
}
