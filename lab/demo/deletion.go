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

// Deletion deletes a control-plane Machine under steady API requests, and kills the worker in mid-drain.
func Deletion(ctx context.Context, s *Stage) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	victim, err := s.Cluster.Leader(ctx)
	if err != nil {
		return err
	}
	for _, m := range s.Cluster.Machines() {
		if _, err := m.AddPods(ctx, lab.PodSpec{Count: 3}); err != nil {
			return err
		}
	}
	// This Pod holds the drain open until the worker is dead, however slow the machine is.
	slow, err := victim.AddPods(ctx, lab.PodSpec{App: "slow", StopAfter: time.Hour})
	if err != nil {
		return err
	}
	target, err := s.target(ctx, victim)
	if err != nil {
		return err
	}
	nics := len(victim.VM().NICs)

	s.printf("Sending an API request through the load balancer every %s, each on a new connection\n\n", requestInterval)
	traffic := s.Cluster.StartTraffic(requestInterval)
	defer traffic.Stop()
	s.began = time.Now()
	s.say("$ kubectl delete machine %s    # it is etcd's leader", victim.Name)
	if err := victim.Delete(ctx); err != nil {
		return err
	}

	steps := s.follow(target)
	if err := steps.until(ctx, "the drain to be under way", func(runs.Run) bool {
		return len(s.Cluster.Journal.Of(victim.VMName, journal.PodGone)) > 0
	}); err != nil {
		return err
	}
	s.say("$ kill -9 %d    # the worker, in mid-drain", s.worker.PID())
	s.worker.Kill()
	killedDuring := steps.run.Current()
	if s.worker, err = s.Lab.StartDecom("worker"); err != nil {
		return err
	}
	s.say("$ decom worker    # another; Temporal hands it the step once the first has missed its heartbeats")
	if err := s.Cluster.LetStop(ctx, slow...); err != nil {
		return err
	}
	if err := steps.untilClosed(ctx); err != nil {
		return err
	}
	if err := victim.AwaitGone(ctx); err != nil {
		return err
	}

	s.printf("\nRead back from the cloud, etcd, Kubernetes and Temporal:\n")
	s.check(killedDuring != nil && killedDuring.Step == teardown.Drain && steps.run.State == runs.Done,
		"the run whose worker was killed is %s (run %s)", steps.run.State, steps.run.RunID)
	if err := s.checkGone(ctx, victim, nics); err != nil {
		return err
	}
	s.checkOrder(victim)
	count := traffic.Stop()
	s.check(count.Sent > 0 && count.Failed == 0, "failed API requests on new connections: %d of %d", count.Failed, count.Sent)
	for _, failure := range count.Errors[:min(len(count.Errors), 3)] {
		s.printf("        %v\n", failure)
	}
	return s.verdict()
}

func (s *Stage) target(ctx context.Context, m *lab.Machine) (teardown.Target, error) {
	object, err := m.Get(ctx)
	if err != nil {
		return teardown.Target{}, err
	}
	return teardown.Target{Namespace: object.Namespace, Name: object.Name, UID: string(object.UID), Cluster: s.Cluster.Name}, nil
}

func (s *Stage) checkGone(ctx context.Context, victim *lab.Machine, nicsBefore int) error {
	vm := victim.VM()
	s.check(vm.State == cloudstack.Expunged, "VM: %s", strings.ToLower(string(vm.State)))
	s.check(nicsBefore > 0 && len(vm.NICs) == 0, "NICs: %d left of %d", len(vm.NICs), nicsBefore)
	backends := s.Cluster.RuleMembers()
	s.check(len(backends) == 2 && !slices.Contains(backends, victim.VMName), "load balancer: %s", strings.Join(backends, ", "))
	members, err := s.Cluster.MemberNames(ctx)
	if err != nil {
		return fmt.Errorf("listing etcd's members: %w", err)
	}
	s.check(len(members) == 2 && !slices.Contains(members, victim.VMName), "etcd members: %s", strings.Join(members, ", "))
	_, err = victim.Get(ctx)
	s.check(apierrors.IsNotFound(err), "Machine %s is gone", victim.Name)
	return nil
}

func (s *Stage) checkOrder(victim *lab.Machine) {
	order := []journal.Kind{journal.LeftRule, journal.PodDeletionBegan, journal.MemberRemoved, journal.VMDestroyed}
	var happened []journal.Kind
	var words []string
	for _, entry := range s.Cluster.Journal.Of(victim.VMName, order...) {
		if !slices.Contains(happened, entry.Kind) {
			happened, words = append(happened, entry.Kind), append(words, string(entry.Kind))
		}
	}
	s.check(slices.Equal(happened, order), "order: %s", strings.Join(words, ", then "))
}
