package hetzner

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const machineLabel = "machine.caph-name"

// serverSession implements cloud.Session for a cloud server.
type serverSession struct {
	*session
	// server is the latest reading, which spares a change that follows it a request.
	server *hcloud.Server
}

func (s *serverSession) name() string { return "server " + s.instance.ID }

func (s *serverSession) targets() []target { return []target{{server: s.detail.Number}} }

// ownServer returns nil when the token does not see the server, and an error for one that is not this machine's.
func (s *serverSession) ownServer(ctx context.Context) (*hcloud.Server, error) {
	if s.server != nil {
		return s.server, nil
	}
	server, _, err := s.api.Server.GetByID(ctx, s.detail.Number)
	if server != nil && server.ID != s.detail.Number {
		err = errStrangeReply
	}
	if err != nil || server == nil {
		return nil, s.explain("reading "+s.name(), err)
	}
	if server.Labels[s.clusterLabel()] != "owned" || server.Labels[machineLabel] != s.detail.Infra.Name {
		return nil, teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("%s (%q) lacks the labels %s=owned and %s=%s", s.name(), s.quote(server.Name), s.clusterLabel(), machineLabel, s.detail.Infra.Name),
			"correct spec.providerID of "+s.detail.Infra.String()+", or restore the labels if the server is this machine's")
	}
	s.server = server
	return server, nil
}

// judgeUnlisted says what not_found means, which a token of another project gets for everything.
func (s *serverSession) judgeUnlisted(ctx context.Context) (teardown.Power, error) {
	if s.seenWithThisToken() {
		return teardown.PowerGone, nil
	}
	balancer, err := s.findBalancer(ctx)
	proven := balancer != nil && balancer.Labels[s.clusterLabel()] == "owned"
	if err == nil && !proven {
		proven, err = s.seesNeighbour(ctx)
	}
	if proven {
		return teardown.PowerGone, nil
	}
	return teardown.PowerUnlisted, err
}

// Inspect implements cloud.Session.
func (s *serverSession) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	s.server = nil
	server, err := s.ownServer(ctx)
	if err != nil {
		return "", s.instance.Observed, err
	}
	if server == nil {
		power, err := s.judgeUnlisted(ctx)
		return power, s.instance.Observed, err
	}
	observed := teardown.ObservedState{Endpoint: s.options.Endpoint, Owner: s.owner()}
	for _, id := range []int64{server.PublicNet.IPv4.ID, server.PublicNet.IPv6.ID} {
		if id != 0 {
			observed.NICs = append(observed.NICs, decimal(id))
		}
	}
	if server.Status == hcloud.ServerStatusDeleting && s.seenWithThisToken() {
		// Its addresses may already have been unassigned.
		observed = s.instance.Observed
	}
	s.instance.Observed = observed
	return cmp.Or(map[hcloud.ServerStatus]teardown.Power{
		hcloud.ServerStatusRunning: teardown.PowerOn, hcloud.ServerStatusOff: teardown.PowerOff, hcloud.ServerStatusDeleting: teardown.PowerEnding,
	}[server.Status], teardown.PowerUnknown), observed, nil
}

// Pools implements cloud.Session.
func (s *serverSession) Pools(ctx context.Context) ([]teardown.Pool, error) {
	return s.pools(ctx, s.targets())
}

// Detach implements cloud.Session.
func (s *serverSession) Detach(ctx context.Context, op *cloud.Operation, _ []teardown.Pool) error {
	if op.Job == "" {
		if _, err := s.ownServer(ctx); err != nil {
			return err
		}
	}
	return s.detach(ctx, op, s.targets())
}

// Attach implements cloud.Session. It uses the private address where the provider does.
func (s *serverSession) Attach(ctx context.Context, op *cloud.Operation, _ []teardown.Pool) error {
	server, err := s.ownServer(ctx)
	if server == nil {
		return cmp.Or(err, s.unlisted())
	}
	return s.attach(ctx, op, s.targets(), len(server.PrivateNet) > 0)
}

func (s *serverSession) unlisted() error {
	return teardown.Block(teardown.ReasonCloudRefused, "Hetzner Cloud does not list "+s.name(), "check the token in "+s.secret.Ref.String()+", or delete the Machine")
}

// Restarts implements cloud.Session.
func (s *serverSession) Restarts(ctx context.Context) (teardown.Restarts, error) {
	infra, found, err := kube.Get[infraMachine](ctx, s.management, s.detail.Infra, version)
	switch boot := infra.Status.BootState; {
	case err != nil:
		return teardown.Restarts{}, err
	case !found:
		return teardown.Restarts{Obstacle: s.detail.Infra.String() + " is gone"}, nil
	case boot != "" && boot != "OperatingSystemRunning":
		// Older providers record no boot state.
		return teardown.Restarts{Obstacle: s.detail.Infra.String() + " is in boot state " + teardown.Clip(boot, 80)}, nil
	}
	if err := s.yieldToRival(ctx, "HCloudRemediation"); err != nil {
		return teardown.Restarts{}, err
	}
	return teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}}, nil
}

// Restart implements cloud.Session.
func (s *serverSession) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	doing := "restarting " + s.name()
	if op.Job != "" {
		return s.resume(ctx, op, doing)
	}
	server, err := s.ownServer(ctx)
	if server == nil {
		return cmp.Or(err, s.unlisted())
	}
	send := s.api.Server.Reboot
	switch way {
	case teardown.Hard:
		send = s.api.Server.Reset
	case teardown.Start:
		send = s.api.Server.Poweron
	case teardown.Soft:
	}
	s.server = nil
	err = s.submit(ctx, op, doing, func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) { return send(ctx, server) })
	op.Refused = turnedAway(err)
	if hcloud.IsError(err, hcloud.ErrorCodeLocked, hcloud.ErrorCodeConflict) {
		// A wait would say that the restart is under way.
		return s.locked()
	}
	return err
}

func (s *serverSession) locked() error {
	return teardown.Block(teardown.ReasonCloudRefused, s.name()+" is locked", "wait for its running action to end, or ask Hetzner's support")
}

// Destroy implements cloud.Session. Only a reading proves the server gone, never an action.
func (s *serverSession) Destroy(ctx context.Context, op *cloud.Operation) (teardown.Power, error) {
	doing := "deleting " + s.name()
	server, err := s.ownServer(ctx)
	s.server = nil
	switch {
	case err != nil:
		return "", err
	case server == nil:
		if power, err := s.judgeUnlisted(ctx); power != teardown.PowerGone {
			return "", cmp.Or(err, s.wrongProject(s.name()))
		}
		op.Job = ""
		return teardown.PowerGone, nil
	case server.Status == hcloud.ServerStatusDeleting:
	case op.Job != "":
		err = s.resume(ctx, op, doing)
	case server.Protection.Delete:
		err = teardown.Block(teardown.ReasonCloudRefused, s.name()+" is protected against deletion",
			"if it is to go, run `hcloud server disable-protection "+s.instance.ID+" delete rebuild`")
	case server.Locked:
		err = s.locked()
	default:
		err = s.submit(ctx, op, doing, func(ctx context.Context) (*hcloud.Action, *hcloud.Response, error) {
			result, reply, err := s.api.Server.DeleteWithResult(ctx, server)
			if err != nil {
				return nil, reply, err
			}
			return result.Action, reply, nil
		})
		if hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
			err = nil
		}
	}
	return "", cmp.Or(err, teardown.Wait("%s to be gone", s.name()))
}

// Remains implements cloud.Session.
func (s *serverSession) Remains(ctx context.Context) (cloud.Remains, error) {
	server, err := s.ownServer(ctx)
	if err != nil {
		return cloud.Remains{}, err
	}
	kept, err := s.remainingIPs(ctx, server != nil)
	return cloud.Remains{KeptNICs: kept}, err
}

// DeleteNICs implements cloud.Session. It only checks: a primary IP that outlives its server was meant to.
func (s *serverSession) DeleteNICs(ctx context.Context, _ *cloud.Operation) ([]string, error) {
	power, observed, err := s.Inspect(ctx)
	if err != nil || power != teardown.PowerGone {
		return observed.NICs, err
	}
	return s.remainingIPs(ctx, false)
}

// remainingIPs returns the recorded primary IPs that have outlived the server, or that will if it still exists.
func (s *serverSession) remainingIPs(ctx context.Context, serverExists bool) (remaining []string, _ error) {
	for _, recorded := range s.instance.Observed.NICs {
		id, err := strconv.ParseInt(recorded, 10, 64)
		if err != nil {
			remaining = append(remaining, recorded)
			continue
		}
		ip, _, err := s.api.PrimaryIP.GetByID(ctx, id)
		switch {
		case err != nil:
			return nil, s.explain("reading primary IP "+recorded, err)
		case ip == nil:
		case ip.AssigneeID != 0 && ip.AssigneeID != s.detail.Number:
			// One that another server has taken is in use, and not left over.
		case serverExists && ip.AutoDelete && ip.AssigneeID == s.detail.Number:
			// Hetzner deletes it with the server.
		default:
			remaining = append(remaining, recorded)
		}
	}
	return remaining, nil
}
