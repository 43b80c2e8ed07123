package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

const requestInterval = 50 * time.Millisecond

// Deletion deletes a control-plane Machine under steady API requests, and kills decom's worker in mid-drain.
func Deletion(ctx context.Context, env *Environment) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	victim, err := env.Cluster.Leader(ctx)
	if err != nil {
		return err
	}
	for _, m := range env.Cluster.Machines() {
		if _, err := m.AddPods(ctx, lab.PodSpec{Count: 3}); err != nil {
			return err
		}
	}
	// This Pod holds the drain open until decom's worker is dead, however slow the computer is.
	slow, err := victim.AddPods(ctx, lab.PodSpec{App: "slow", StopAfter: time.Hour})
	if err != nil {
		return err
	}
	target, err := env.target(ctx, victim)
	if err != nil {
		return err
	}
	nics := len(victim.VM().NICs)

	env.printf("Keeping one connection to %s through the load balancer, with requests and a watch, as a controller does\n", victim.Name)
	longLived, err := env.Cluster.StartLongLivedClient(ctx, victim)
	if err != nil {
		return err
	}
	env.printf("Sending an API request through the load balancer every %s, each on a new connection\n\n", requestInterval)
	traffic := env.Cluster.StartTraffic(requestInterval)
	defer traffic.Stop()
	env.began = time.Now()
	env.logf("$ kubectl delete machine %s    # it is etcd's leader", victim.Name)
	if err := victim.Delete(ctx); err != nil {
		return err
	}

	steps := env.watch(target)
	if err := steps.until(ctx, "the drain to be under way", func(runs.Run) bool {
		return len(env.Cluster.Journal.Of(victim.VMName, journal.PodGone)) > 0
	}); err != nil {
		return err
	}
	env.logf("$ kill -9 %d    # the worker, in mid-drain", env.worker.PID())
	env.worker.Kill()
	killedDuring := steps.run.Current()
	if env.worker, err = env.Lab.StartDecom("worker"); err != nil {
		return err
	}
	env.logf("$ decom worker    # another; Temporal hands it the step once the first has missed its heartbeats")
	if err := env.Cluster.LetStop(ctx, slow...); err != nil {
		return err
	}
	if err := steps.untilClosed(ctx); err != nil {
		return err
	}
	if err := victim.AwaitGone(ctx); err != nil {
		return err
	}

	env.printf("\nRead back from the cloud, etcd, Kubernetes and Temporal:\n")
	env.check(killedDuring != nil && killedDuring.Step == teardown.Drain && steps.run.State == runs.Done,
		"the run whose worker was killed is %s (run %s)", steps.run.State, steps.run.RunID)
	if err := env.checkGone(ctx, victim, nics); err != nil {
		return err
	}
	env.checkOrder(victim)
	env.checkRequests("new connections", traffic.Stop(), 0)
	count, err := longLived.Stop(ctx)
	if err != nil {
		return err
	}
	// An API server turns away a request that comes in the instant before its GOAWAY, however it is stopped.
	env.checkRequests("the long-lived connection", count.TrafficCount, min(count.TurnedAway, 1))
	// These times depend on the computer, so the demo shows them and the benchmark judges them.
	env.check(count.Writes > 0, "its watch kept up with %d writes; longest delay of an event: %.1fs; longest stall of a request: %.1fs",
		count.Writes, count.LongestWatchDelay.Seconds(), count.LongestStall.Seconds())
	return env.verdict()
}

func (env *Environment) checkRequests(on string, count lab.TrafficCount, excused int) {
	env.check(count.Sent > 0 && count.Failed <= excused, "failed API requests on %s: %d of %d", on, count.Failed, count.Sent)
	for _, failure := range count.Errors[:min(len(count.Errors), 3)] {
		env.printf("        %v\n", failure)
	}
}

func (env *Environment) target(ctx context.Context, m *lab.Machine) (teardown.Target, error) {
	object, err := m.Get(ctx)
	if err != nil {
		return teardown.Target{}, err
	}
	return teardown.Target{Namespace: object.Namespace, Name: object.Name, UID: string(object.UID), Cluster: env.Cluster.Name}, nil
}

func (env *Environment) checkGone(ctx context.Context, victim *lab.Machine, nicsBefore int) error {
	vm := victim.VM()
	env.check(vm.State == cloudstack.Expunged, "VM: %s", strings.ToLower(string(vm.State)))
	env.check(nicsBefore > 0 && len(vm.NICs) == 0, "NICs: %d left of %d", len(vm.NICs), nicsBefore)
	backends := env.Cluster.RuleMembers()
	env.check(len(backends) == 2 && !slices.Contains(backends, victim.VMName), "load balancer: %s", strings.Join(backends, ", "))
	members, err := env.Cluster.MemberNames(ctx)
	if err != nil {
		return fmt.Errorf("listing etcd's members: %w", err)
	}
	env.check(len(members) == 2 && !slices.Contains(members, victim.MemberName()), "etcd members: %s", strings.Join(members, ", "))
	_, err = victim.Get(ctx)
	env.check(apierrors.IsNotFound(err), "Machine %s is gone", victim.Name)
	return nil
}

func (env *Environment) checkOrder(victim *lab.Machine) {
	order := []journal.Kind{journal.LeftRule, journal.PodDeletionBegan, journal.APIServerExited, journal.MemberRemoved, journal.VMDestroyed}
	var happened []journal.Kind
	var words []string
	for _, entry := range env.Cluster.Journal.Of(victim.VMName, order...) {
		if !slices.Contains(happened, entry.Kind) {
			happened = append(happened, entry.Kind)
			words = append(words, string(entry.Kind))
		}
	}
	env.check(slices.Equal(happened, order), "order: %s", strings.Join(words, ", then "))
}
