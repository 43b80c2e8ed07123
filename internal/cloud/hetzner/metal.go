package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// metalSession implements cloud.Session for a dedicated server. Its next machine gets the same number and
// addresses, so only the host's consumerRef says whose it is, and that is never cached.
type metalSession struct{ *session }

// claim is one reading of the machine and its host.
type claim struct {
	ref                     teardown.ObjectRef
	host                    host
	hostFound, machineFound bool
	deleting                bool
	// named means that the host's consumerRef names this machine, and no later one of its name.
	named bool
}

func (c claim) held() bool { return c.named && c.machineFound }

// addresses returns the host's IP targets of a family, or of both.
func (c claim) addresses(family string) (targets []target) {
	for _, t := range []target{ipTarget(c.host.Spec.Status.IPv4), ipTarget(c.host.Spec.Status.IPv6)} {
		if t.ip.Is4() && family != "ipv6" || t.ip.Is6() && family != "ipv4" {
			targets = append(targets, t)
		}
	}
	return targets
}

// obstacle says why the host is not to be reset, or "".
func (c claim) obstacle() string {
	switch status := c.host.Spec.Status; {
	case !c.hostFound:
		return "it has no host"
	case !c.held():
		return "it has no host: " + c.ref.String() + " is not claimed by it"
	case status.ErrorType == "fatal error" || status.ErrorType == "permanent error":
		return c.ref.String() + " has a " + status.ErrorType
	case status.State != "provisioned":
		return fmt.Sprintf("%s is not provisioned, but %q", c.ref, teardown.Clip(status.State, 80))
	case c.host.Spec.Maintenance:
		return c.ref.String() + " is in maintenance mode"
	}
	return ""
}

func (s *metalSession) readClaim(ctx context.Context) (c claim, err error) {
	own, byName := s.detail.Infra, s.detail.Infra
	byName.UID = ""
	infra, nameInUse, err := kube.Get[infraMachine](ctx, s.management, byName, version)
	if err != nil {
		return c, err
	}
	c.machineFound = nameInUse && (own.UID == "" || own.UID == string(infra.Metadata.UID))
	c.deleting = c.machineFound && infra.Metadata.DeletionTimestamp != nil
	// The annotation may go before the machine does.
	if c.ref = hostRef(own.Namespace, cmp.Or(s.detail.Host, s.instance.Observed.Owner)); c.ref.Name == "" {
		return c, nil
	}
	if c.host, c.hostFound, err = kube.Get[host](ctx, s.management, c.ref, version); err != nil {
		return c, err
	}
	if c.named = c.hostFound && c.host.names(own) && (c.machineFound || !nameInUse); c.named && c.host.Spec.ServerID != s.detail.Number {
		return c, teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("%s is server %d, but the provider ID of %s names server %d", c.ref, c.host.Spec.ServerID, own, s.detail.Number),
			"make both name this machine's server")
	}
	return c, nil
}

func (s *metalSession) notHeld(c claim) error {
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("no host's spec.consumerRef names %s (its host was %q), so server %d may be another machine's", s.detail.Infra, c.ref.Name, s.detail.Number),
		"correct the machine's annotation "+hostAnnotation+", or run `decom release` for the Machine")
}

// Inspect implements cloud.Session. It asks only Kubernetes: Robot knows nothing of provisioning, and for most
// servers nothing of power, so a host never counts as off.
func (s *metalSession) Inspect(ctx context.Context) (teardown.Power, teardown.ObservedState, error) {
	c, err := s.readClaim(ctx)
	observed, power := s.instance.Observed, teardown.PowerUnknown
	if c.held() {
		observed = teardown.ObservedState{Endpoint: hostKind, Owner: c.ref.Name}
	}
	switch {
	case err != nil:
		return "", s.instance.Observed, err
	case !c.machineFound && c.ref.Name == "":
		power = teardown.PowerUnlisted
	case !c.machineFound && !c.named:
		power = teardown.PowerGone
	case c.deleting:
		power = teardown.PowerEnding
	case !c.named && c.host.Spec.Consumer.Name != "":
		return "", observed, s.notHeld(c)
	case c.held() && c.host.Spec.Status.State == "provisioned":
		power = teardown.PowerOn
	}
	return power, observed, nil
}

// Pools implements cloud.Session. The targets of a host that the machine does not hold are not the machine's.
func (s *metalSession) Pools(ctx context.Context) ([]teardown.Pool, error) {
	c, err := s.readClaim(ctx)
	if err != nil {
		return nil, err
	}
	if !c.held() {
		return s.pools(ctx, nil)
	}
	return s.pools(ctx, c.addresses(""))
}

// whileHeld makes a change to the load balancer, and checks the claim again as the last thing before each request.
func (s *metalSession) whileHeld(ctx context.Context, op *cloud.Operation, change func(claim, *cloud.Operation) error) error {
	c, err := s.readClaim(ctx)
	if err != nil {
		return err
	}
	if !c.held() && op.Job == "" {
		return s.notHeld(c)
	}
	guarded := &cloud.Operation{Job: op.Job, Confirm: func(ctx context.Context) error {
		if err := op.Confirm(ctx); err != nil {
			return err
		}
		now, err := s.readClaim(ctx)
		if err == nil && !now.held() {
			return s.notHeld(now)
		}
		return err
	}}
	err = change(c, guarded)
	op.Job = guarded.Job
	return err
}

// Detach implements cloud.Session. It removes both addresses, whichever family the cluster asks for today.
func (s *metalSession) Detach(ctx context.Context, op *cloud.Operation, _ []teardown.Pool) error {
	return s.whileHeld(ctx, op, func(c claim, op *cloud.Operation) error { return s.detach(ctx, op, c.addresses("")) })
}

// Attach implements cloud.Session.
func (s *metalSession) Attach(ctx context.Context, op *cloud.Operation, _ []teardown.Pool) error {
	return s.whileHeld(ctx, op, func(c claim, op *cloud.Operation) error {
		return s.attach(ctx, op, c.addresses(s.detail.Family), false)
	})
}

// Restarts implements cloud.Session.
func (s *metalSession) Restarts(ctx context.Context) (teardown.Restarts, error) {
	c, err := s.readClaim(ctx)
	if err != nil || c.obstacle() != "" {
		return teardown.Restarts{Obstacle: c.obstacle()}, err
	}
	if err := s.yieldToRival(ctx, "HetznerBareMetalRemediation"); err != nil {
		return teardown.Restarts{}, err
	}
	robot, err := s.connectRobot(ctx)
	if err != nil {
		return teardown.Restarts{}, err
	}
	offered, err := robot.resetTypes(ctx)
	if err != nil || !slices.Contains(offered, hardwareReset) {
		return teardown.Restarts{Obstacle: "Robot offers no hardware reset for server " + decimal(s.detail.Number)}, err
	}
	return teardown.Restarts{Ways: []teardown.Restart{teardown.Hard}}, nil
}

// Restart implements cloud.Session. Robot has no job to follow.
func (s *metalSession) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	if op.Job != "" {
		op.Job = ""
		return nil
	}
	refuse := func(why string) error {
		return teardown.Block(teardown.ReasonCloudRefused, "decom does not reset "+s.detail.Infra.String()+": "+why, "repair the host, or delete the Machine")
	}
	switch offer, err := s.Restarts(ctx); {
	case err != nil:
		return err
	case !slices.Contains(offer.Ways, way):
		return refuse(cmp.Or(offer.Obstacle, "a dedicated server has only a hardware reset"))
	}
	robot, err := s.connectRobot(ctx)
	if err != nil {
		return err
	}
	address, err := robot.mainAddress(ctx)
	if err != nil {
		return err
	}
	resettable := func(ctx context.Context) error {
		c, err := s.readClaim(ctx)
		switch known := ipTarget(c.host.Spec.Status.IPv4); {
		case err != nil:
			return err
		case c.obstacle() != "":
			return refuse(c.obstacle())
		case known.ip.IsValid() && known != ipTarget(address):
			return teardown.Block(teardown.ReasonIdentity,
				fmt.Sprintf("Robot has server %d at %q, but %s is at %s", s.detail.Number, teardown.Clip(address, 80), c.ref, known), "correct the host's spec.serverID")
		}
		return nil
	}
	if err := resettable(ctx); err != nil {
		return err
	}
	err = robot.reset(ctx, func(ctx context.Context) error {
		if err := op.Confirm(ctx); err != nil {
			return err
		}
		err := resettable(ctx)
		op.Refused = err != nil
		return err
	})
	op.Refused = op.Refused || robotTurnedAway(err)
	return err
}

// Destroy implements cloud.Session. It never acts, and only vouches for the provider's work.
func (s *metalSession) Destroy(ctx context.Context, _ *cloud.Operation) (teardown.Power, error) {
	if power, _, err := s.Inspect(ctx); err != nil || power == teardown.PowerGone {
		return power, err
	}
	return "", teardown.Block(teardown.ReasonCloudRefused, "only the provider deprovisions dedicated server "+decimal(s.detail.Number),
		"see that the provider runs, and that "+s.detail.Infra.String()+" is deleted and not paused")
}

// Remains implements cloud.Session. While the machine holds its host, its targets are still to be detached.
func (s *metalSession) Remains(ctx context.Context) (cloud.Remains, error) {
	c, err := s.readClaim(ctx)
	if err != nil || c.held() {
		return cloud.Remains{}, err
	}
	kept, err := s.remainingTargets(ctx, c)
	return cloud.Remains{KeptNICs: kept}, err
}

// DeleteNICs implements cloud.Session. A host keeps its NICs, but may also still run its API server, so this
// reports the IP targets of one that nobody has claimed.
func (s *metalSession) DeleteNICs(ctx context.Context, _ *cloud.Operation) ([]string, error) {
	c, err := s.readClaim(ctx)
	if err != nil {
		return nil, err
	}
	return s.remainingTargets(ctx, c)
}

func (s *metalSession) remainingTargets(ctx context.Context, c claim) (remaining []string, _ error) {
	if !c.hostFound || !c.named && c.host.Spec.Consumer.Name != "" {
		return nil, nil
	}
	balancer, err := s.readBalancer(ctx)
	var blocker *teardown.Blocker
	if errors.As(err, &blocker) && blocker.Reason == teardown.ReasonIdentity {
		// It may have gone with its cluster, and then nothing will ever prove the token right.
		return []string{"any target in " + s.balancerName() + ", which the token does not see"}, nil
	}
	for _, t := range c.addresses("") {
		if balancer != nil && s.lists(balancer, t) {
			remaining = append(remaining, fmt.Sprintf("target %s of %s", t, s.balancerName()))
		}
	}
	return remaining, err
}
