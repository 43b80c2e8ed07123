package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/decom/decom/internal/cloud"
)

// Audit implements cloud.Auditor.
func (s *session) Audit(ctx context.Context) (cloud.Audit, error) {
	audit := cloud.Audit{Unproven: cloud.Flaw{
		What: "only a change would show whether the token may write",
		Fix:  fmt.Sprintf("see in the Hetzner Console that the token in key %q of %s is Read & Write", s.detail.Keys.Token, s.secret.Ref),
	}}
	balancer, err := s.readBalancer(ctx)
	if balancer != nil && slices.ContainsFunc(balancer.Services, func(service hcloud.LoadBalancerService) bool {
		return service.ListenPort == cmp.Or(s.detail.Port, service.ListenPort) && service.HealthCheck.Protocol == hcloud.LoadBalancerServiceProtocolTCP
	}) {
		audit.TCPOnly = []cloud.Flaw{cloud.TCPOnly(decimal(balancer.ID), "give its API service an HTTP health check of /readyz, with TLS")}
	}
	return audit, err
}
