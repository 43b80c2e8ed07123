package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// target is a server or an IP, in a form that can be compared.
type target struct {
	server int64
	ip     netip.Addr
}

func (t target) String() string {
	if t.server != 0 {
		return "server " + decimal(t.server)
	}
	return t.ip.String()
}

// ipTarget returns the zero target for text that is no address.
func ipTarget(text string) target {
	ip, _ := netip.ParseAddr(text)
	return target{ip: ip.Unmap()}
}

// member is a target that a load balancer lists.
type member struct {
	target
	healthy bool
	// selector is set for a server that is there by its labels.
	selector string
}

func (s *session) members(targets []hcloud.LoadBalancerTarget, selector string) (members []member) {
	for _, t := range targets {
		m := member{selector: selector, healthy: slices.ContainsFunc(t.HealthStatus, func(h hcloud.LoadBalancerTargetHealthStatus) bool {
			return h.Status == hcloud.LoadBalancerTargetHealthStatusStatusHealthy && h.ListenPort == cmp.Or(s.detail.Port, h.ListenPort)
		})}
		switch {
		case t.LabelSelector != nil:
			members = append(members, s.members(t.Targets, t.LabelSelector.Selector)...)
		case t.Server != nil && t.Server.Server != nil:
			m.server = t.Server.Server.ID
		case t.IP != nil:
			m.target = ipTarget(t.IP.IP)
		}
		if m.target != (target{}) {
			members = append(members, m)
		}
	}
	return members
}

func (s *session) balancerName() string { return "load balancer " + decimal(s.detail.Balancer) }

// findBalancer returns nil when the token does not see it.
func (s *session) findBalancer(ctx context.Context) (*hcloud.LoadBalancer, error) {
	if s.balancer != nil || s.detail.Balancer == 0 {
		return s.balancer, nil
	}
	balancer, _, err := s.api.LoadBalancer.GetByID(ctx, s.detail.Balancer)
	if balancer != nil && balancer.ID != s.detail.Balancer {
		balancer, err = nil, errStrangeReply
	}
	s.balancer = balancer
	return balancer, s.explain("reading "+s.balancerName(), err)
}

// readBalancer returns nil only when the machine has none, or it is proven gone.
func (s *session) readBalancer(ctx context.Context) (*hcloud.LoadBalancer, error) {
	if len(s.instance.Balancers) == 0 {
		return nil, nil
	}
	balancer, err := s.findBalancer(ctx)
	if err != nil || balancer != nil || s.seenWithThisToken() {
		return balancer, err
	}
	if proven, err := s.seesNeighbour(ctx); err != nil || proven {
		return nil, err
	}
	return nil, s.wrongProject(s.balancerName())
}

// pools always reads afresh. Targets in own are the machine's.
func (s *session) pools(ctx context.Context, own []target) ([]teardown.Pool, error) {
	s.balancer = nil
	balancer, err := s.readBalancer(ctx)
	if balancer == nil {
		return nil, err
	}
	members := s.members(balancer.Targets, "")
	hosts, err := s.hostsByAddress(ctx, members)
	if err != nil {
		return nil, err
	}
	pool := teardown.Pool{ID: decimal(balancer.ID), DrainsFor: s.options.DrainsFor}
	for _, m := range members {
		backend := teardown.Backend{InstanceID: decimal(m.server)}
		if m.server == 0 {
			backend = teardown.Backend{InstanceID: hosts[m.target], Address: m.ip.String()}
		}
		counted := func(b teardown.Backend) bool { return b.InstanceID != "" && b.InstanceID == backend.InstanceID }
		if slices.Contains(own, m.target) {
			pool.Attached = true
		} else if m.healthy && !slices.ContainsFunc(pool.Others, counted) {
			pool.Others = append(pool.Others, backend)
		}
	}
	return []teardown.Pool{pool}, nil
}

// hostsByAddress returns how the provider ID of each address's host ends. A Machine may not list both of its
// host's addresses, and the other would then pass for a further backend.
func (s *session) hostsByAddress(ctx context.Context, members []member) (map[target]string, error) {
	if !slices.ContainsFunc(members, func(m member) bool { return m.ip.IsValid() }) {
		return nil, nil
	}
	all, err := s.list(ctx, hostKind)
	ids := map[target]string{}
	for _, raw := range all {
		h, unreadable := kube.Decode[host](&raw)
		if unreadable != nil {
			continue
		}
		id := instanceID(metalKind, h.Spec.ServerID)
		if slices.Contains(s.instance.Neighbours, "hrobot://"+decimal(h.Spec.ServerID)) {
			id = decimal(h.Spec.ServerID)
		}
		ids[ipTarget(h.Spec.Status.IPv4)], ids[ipTarget(h.Spec.Status.IPv6)] = id, id
	}
	return ids, err
}

// ownBalancer returns the load balancer for a change, or nil if there is none to change.
func (s *session) ownBalancer(ctx context.Context, op *cloud.Operation) (*hcloud.LoadBalancer, error) {
	if op.Job != "" {
		// What is left to do is decided, and guarded, on a fresh reading.
		s.balancer = nil
		return nil, cmp.Or(s.resume(ctx, op, "changing the targets of "+s.balancerName()), teardown.ErrChanged)
	}
	balancer, err := s.readBalancer(ctx)
	if balancer != nil && balancer.Labels[s.clusterLabel()] != "owned" {
		return nil, teardown.Block(teardown.ReasonIdentity, fmt.Sprintf("%s lacks the label %s=owned", s.balancerName(), s.clusterLabel()),
			"restore the label if it is this cluster's, or correct the HetznerCluster's status")
	}
	return balancer, err
}

func (s *session) detach(ctx context.Context, op *cloud.Operation, own []target) error {
	balancer, err := s.ownBalancer(ctx, op)
	if balancer == nil {
		return err
	}
	members := slices.DeleteFunc(s.members(balancer.Targets, ""), func(m member) bool { return !slices.Contains(own, m.target) })
	if i := slices.IndexFunc(members, func(m member) bool { return m.selector != "" }); i >= 0 {
		return teardown.Block(teardown.ReasonCloudRefused,
			fmt.Sprintf("%s is in %s through the label_selector target %q, which cannot drop one server", members[i].target, s.balancerName(), members[i].selector),
			"remove that target, or take a label that it selects, other than the provider's own, off the server")
	}
	for _, m := range members {
		err := s.submit(ctx, op, fmt.Sprintf("removing %s from %s", m.target, s.balancerName()), func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
			if m.server != 0 {
				return s.api.LoadBalancer.RemoveServerTarget(ctx, balancer, &hcloud.Server{ID: m.server})
			}
			return s.api.LoadBalancer.RemoveIPTarget(ctx, balancer, m.ip.AsSlice())
		})
		if hcloud.IsError(err, "load_balancer_target_not_found", hcloud.ErrorCodeInvalidInput) {
			// Either may mean that the provider was faster. Only the load balancer can say.
			if now, readErr := s.readBalancer(ctx); readErr == nil && (now == nil || !s.lists(now, m.target)) {
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) lists(balancer *hcloud.LoadBalancer, t target) bool {
	return slices.ContainsFunc(s.members(balancer.Targets, ""), func(m member) bool { return m.target == t })
}

func (s *session) attach(ctx context.Context, op *cloud.Operation, own []target, usePrivateIP bool) error {
	balancer, err := s.ownBalancer(ctx, op)
	if balancer == nil {
		return err
	}
	for _, t := range own {
		if s.lists(balancer, t) {
			continue
		}
		err := s.submit(ctx, op, fmt.Sprintf("adding %s to %s", t, s.balancerName()), func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
			if t.server != 0 {
				return s.api.LoadBalancer.AddServerTarget(ctx, balancer,
					hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: t.server}, UsePrivateIP: &usePrivateIP})
			}
			return s.api.LoadBalancer.AddIPTarget(ctx, balancer, hcloud.LoadBalancerAddIPTargetOpts{IP: t.ip.AsSlice()})
		})
		if err != nil && !hcloud.IsError(err, hcloud.ErrorCodeTargetAlreadyDefined) {
			return err
		}
	}
	return nil
}
