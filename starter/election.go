package starter

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// The times are those of Kubernetes' own controllers.
const (
	leaderLease   = "decom-starter"
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	electionRetry = 2 * time.Second
)

// whileLeading runs work whenever this starter has the Lease, until ctx ends. Two active starters are wasteful but
// safe, so a starter that loses the Lease stands by again and need not exit.
func (s *starter) whileLeading(ctx context.Context, work func(context.Context) error) error {
	config := rest.CopyConfig(s.Management)
	// One request that hangs must not cost the Lease.
	config.Timeout = renewDeadline / 2
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("setting up the leader election: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("setting up the leader election: %w", err)
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: s.SystemNamespace, Name: leaderLease}, Client: leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + uuid.NewString()},
	}
	for ctx.Err() == nil {
		s.Logger.Info("Starter is standing by until it has the Lease", "lease", lock.Describe(), "identity", lock.Identity())
		if err := serveTerm(ctx, lock, work); err != nil {
			return err
		}
	}
	return nil
}

// serveTerm waits for the Lease, works until it is lost or ctx ends, and only then gives it up.
func serveTerm(ctx context.Context, lock resourcelock.Interface, work func(context.Context) error) error {
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: electionRetry, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return fmt.Errorf("setting up the leader election: %w", err)
	}
	election, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() {
		defer close(resigned)
		elector.Run(election)
	}()
	defer func() {
		resign()
		<-resigned
	}()

	select {
	case <-ctx.Done():
	case term := <-won:
		term, end := context.WithCancel(term)
		defer end()
		defer context.AfterFunc(ctx, end)()
		if err := work(term); term.Err() == nil {
			return err
		}
	}
	return nil
}
