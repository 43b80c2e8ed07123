package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/metrics"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

var errAway = errors.New("connection refused")

var ownID = teardown.Installation{Cluster: "management-uid", Namespace: "system", Temporal: "default"}

// fixture is a starter among fakes, on the clock of testing/synctest.
type fixture struct {
	*starter
	t          *testing.T
	api        *fakeMachines
	temporal   *fakeTemporal
	management *fakeManagement
	registry   *prometheus.Registry
	log        *logBuffer
}

// withStarter runs a test in which the machine API has this one Machine.
func withStarter(t *testing.T, m teardown.Machine, test func(t *testing.T, f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, api: &fakeMachines{live: m}, temporal: newFakeTemporal(), management: newFakeManagement(),
			registry: prometheus.NewRegistry(), log: &logBuffer{},
		}
		f.starter = &starter{
			Options:  Options{Temporal: f.temporal, TaskQueue: "queue", SweepInterval: time.Minute, Logger: slog.New(slog.NewTextHandler(f.log, nil))},
			machines: f.api, remedies: f.api, metrics: metrics.NewStarter(f.registry), stopSwitch: stop.Switch{Client: f.management, Namespace: "system"},
			installation: installation.New(f.management.Client, "system"), id: ownID,
		}
		f.claims, f.orphans = newClaims(f.starter), newOrphans(f.starter)
		test(t, f)
	})
}

// see hands the starter a cached reading that it must handle without fault, and returns when it wants the next.
func (f *fixture) see(cached teardown.Machine) time.Duration {
	f.t.Helper()
	again, err := f.handle(f.t.Context(), cached)
	require.NoError(f.t, err)
	return again
}

func (f *fixture) metric(name string) float64 {
	f.t.Helper()
	families, err := f.registry.Gather()
	require.NoError(f.t, err)
	for _, family := range families {
		if family.GetName() == name {
			series := family.GetMetric()[0]
			return series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	require.FailNow(f.t, "there is no metric "+name)
	return 0
}

// advance moves the clock, and lets the starter's goroutines do what is due.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type change = func(*teardown.Machine)

// machine returns a live worker machine of a cluster in mode enforce, with some changes.
func machine(changes ...change) teardown.Machine {
	m := teardown.Machine{Target: teardown.Target{Namespace: "prod", Name: "md-1", UID: "uid-1", Cluster: "demo"}, Mode: teardown.ModeEnforce}
	m.Infra.Ref = teardown.ObjectRef{Kind: "AWSMachine", Namespace: "prod", Name: "md-1"}
	for _, change := range changes {
		change(&m)
	}
	return m
}

var longAgo = time.Date(1999, time.January, 1, 0, 0, 0, 0, time.UTC)

func held(m *teardown.Machine)         { m.Holds.Drain, m.Holds.Terminate = true, true }
func deleting(m *teardown.Machine)     { m.DeletedAt = longAgo }
func unhealthy(m *teardown.Machine)    { m.Health.Request = "request-1" }
func controlPlane(m *teardown.Machine) { m.ControlPlane = true }
func optedOut(m *teardown.Machine)     { m.Mode = teardown.ModeOff }
func observed(m *teardown.Machine)     { m.Mode = teardown.ModeObserve }
func recorded(m *teardown.Machine)     { m.Revision = "a record" }
func marked(m *teardown.Machine)       { m.Marked, m.Infra.PausedByDecom = true, true }
func released(m *teardown.Machine)     { m.Record.Released = longAgo }
func paused(m *teardown.Machine)       { m.Paused = "Cluster prod/demo" }
func moving(m *teardown.Machine)       { m.Moving = true }
func begun(m *teardown.Machine)        { m.Record.Open = teardown.Deletion }
func served(m *teardown.Machine)       { m.Record.Served = []teardown.Trigger{teardown.Deletion} }

// fakeMachines is a machine API with one Machine. A call of any method that it does not define panics.
type fakeMachines struct {
	machines.Source
	machines.Remediator
	live teardown.Machine
	// orphan is an InfraMachine whose Machine is gone.
	orphan teardown.Infra
	// reads counts the uncached readings.
	reads                        int
	readErr, editErr, unpauseErr error
}

func (f *fakeMachines) Read(_ context.Context, target teardown.Target) (teardown.Machine, error) {
	f.reads++
	switch {
	case f.readErr != nil:
		return teardown.Machine{}, f.readErr
	case target != f.live.Target:
		return teardown.Machine{Target: target, Gone: true}, nil
	}
	return f.live, nil
}

func (f *fakeMachines) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	if namespace == f.live.Target.Namespace && name == f.live.Target.Name {
		return f.Read(ctx, f.live.Target)
	}
	return f.Read(ctx, teardown.Target{Namespace: namespace, Name: name})
}

func (f *fakeMachines) Edit(_ context.Context, m *teardown.Machine, edit machines.Edit) error {
	if f.editErr != nil {
		return f.editErr
	}
	live := &f.live
	if edit.Record != nil {
		live.Record = *edit.Record
	}
	if edit.Forget {
		live.Record, live.Revision = teardown.Record{}, ""
	}
	live.Marked = live.Marked && !edit.Unmark
	live.Holds.Drain = (live.Holds.Drain || edit.Hold) && !edit.ReleaseDrain
	live.Holds.Terminate = (live.Holds.Terminate || edit.Hold) && !edit.ReleaseTerminate
	live.Holds.Finalizer = live.Holds.Finalizer && !edit.ReleaseFinalizer
	*m = *live
	return nil
}

func (f *fakeMachines) Unpause(_ context.Context, infra teardown.ObjectRef) error {
	if f.unpauseErr != nil {
		return f.unpauseErr
	}
	if infra == f.orphan.Ref {
		f.orphan.PausedByDecom = false
		return nil
	}
	if infra != f.live.Infra.Ref {
		return fmt.Errorf("%s is not the Machine's", infra)
	}
	f.live.Infra.PausedByDecom = false
	return nil
}

func (f *fakeMachines) All(context.Context, string) ([]teardown.Machine, error) {
	return []teardown.Machine{f.live}, nil
}

func (f *fakeMachines) Paused(context.Context, string) ([]teardown.Infra, error) {
	return slices.DeleteFunc([]teardown.Infra{f.live.Infra, f.orphan}, func(infra teardown.Infra) bool { return !infra.PausedByDecom }), nil
}

func (f *fakeMachines) AskOwner(context.Context, teardown.Machine, string) error {
	f.live.Health.OwnerAsked = true
	return nil
}

// Follow reports the Machine once.
func (f *fakeMachines) Follow(ctx context.Context, _ string, handle machines.Handler) error {
	if _, err := handle(ctx, f.live); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// fakeManagement has the stop switch and the Leases.
type fakeManagement struct {
	client.Client
	getErr error
}

func newFakeManagement() *fakeManagement {
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: types.UID(ownID.Cluster)}}
	return &fakeManagement{Client: fake.NewClientBuilder().WithObjects(system).Build()}
}

func (f *fakeManagement) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if f.getErr != nil {
		return f.getErr
	}
	return f.Client.Get(ctx, key, object, options...)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
