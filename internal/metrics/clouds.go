package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Clouds registers the metrics of cloud calls, and returns the providers with each call measured. A call is one
// method of an adapter, which may make several requests.
func Clouds(registry prometheus.Registerer, providers []cloud.Provider) []cloud.Provider {
	with := promauto.With(registry)
	calls := with.NewCounterVec(counter("decom_cloud_calls_total", "Operations of a cloud's adapter, by how they ended."), []string{"provider", "operation", "result"})
	durations := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "decom_cloud_call_duration_seconds", Help: "Time that an operation of a cloud's adapter took.",
		Buckets: []float64{0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30},
	}, []string{"provider"})

	var measured []cloud.Provider
	for _, provider := range providers {
		kind := provider.Traits().Kind
		m := cloudMeter{calls: calls.MustCurryWith(prometheus.Labels{"provider": kind}), durations: durations.WithLabelValues(kind)}
		for _, operation := range []string{"connect", "seek", "inspect", "pools", "detach", "attach", "restarts", "restart", "remains", "destroy", "delete-disks", "delete-nics"} {
			for _, result := range []string{"ok", "waiting", "unavailable", "denied", "refused", "error"} {
				m.calls.WithLabelValues(operation, result)
			}
		}
		if followed, ok := provider.(cloud.Followed); ok {
			measured = append(measured, measuredFollowed{followed, m})
		} else {
			measured = append(measured, measuredProvider{provider, m})
		}
	}
	return measured
}

type cloudMeter struct {
	calls     *prometheus.CounterVec
	durations prometheus.Observer
}

// measure is deferred at the start of a call.
func (m cloudMeter) measure(ctx context.Context, operation string, began time.Time, err *error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	m.calls.WithLabelValues(operation, resultOf(*err)).Inc()
	m.durations.Observe(time.Since(began).Seconds())
}

// resultOf counts it as waiting when decom itself held the call back, which says nothing about the cloud.
func resultOf(err error) string {
	var waiting *teardown.Waiting
	var stop *teardown.Stop
	var blocker *teardown.Blocker
	switch {
	case err == nil:
		return "ok"
	case errors.As(err, &waiting), errors.As(err, &stop), errors.Is(err, teardown.ErrChanged):
		return "waiting"
	case !errors.As(err, &blocker):
		return "error"
	}
	switch blocker.Reason {
	case teardown.ReasonCloudUnavailable:
		return "unavailable"
	case teardown.ReasonCloudDenied:
		return "denied"
	case teardown.ReasonCloudRefused:
		return "refused"
	case teardown.ReasonPaused:
		return "waiting"
	default:
		return "error"
	}
}

type measuredProvider struct {
	cloud.Provider
	meter cloudMeter
}

func (p measuredProvider) Connect(ctx context.Context, instance teardown.Instance) (_ cloud.Session, err error) {
	defer p.meter.measure(ctx, "connect", time.Now(), &err)
	session, err := p.Provider.Connect(ctx, instance)
	if err != nil {
		return nil, err
	}
	if seeker, ok := session.(cloud.Seeker); ok {
		return measuredSeeker{measuredSession{session, p.meter}, seeker}, nil
	}
	return measuredSession{session, p.meter}, nil
}

// measuredFollowed and measuredSeeker keep the optional interfaces that steps look for.
type measuredFollowed struct {
	cloud.Followed
	meter cloudMeter
}

func (p measuredFollowed) Connect(ctx context.Context, instance teardown.Instance) (cloud.Session, error) {
	return measuredProvider{p.Followed, p.meter}.Connect(ctx, instance)
}

type measuredSeeker struct {
	measuredSession
	seeker cloud.Seeker
}

func (s measuredSeeker) Seek(ctx context.Context) (_ string, err error) {
	defer s.meter.measure(ctx, "seek", time.Now(), &err)
	return s.seeker.Seek(ctx)
}

type measuredSession struct {
	cloud.Session
	meter cloudMeter
}

func (s measuredSession) Inspect(ctx context.Context) (_ teardown.Power, _ teardown.ObservedState, err error) {
	defer s.meter.measure(ctx, "inspect", time.Now(), &err)
	return s.Session.Inspect(ctx)
}

func (s measuredSession) Pools(ctx context.Context) (_ []teardown.Pool, err error) {
	defer s.meter.measure(ctx, "pools", time.Now(), &err)
	return s.Session.Pools(ctx)
}

func (s measuredSession) Detach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) (err error) {
	defer s.meter.measure(ctx, "detach", time.Now(), &err)
	return s.Session.Detach(ctx, op, pools)
}

func (s measuredSession) Attach(ctx context.Context, op *cloud.Operation, pools []teardown.Pool) (err error) {
	defer s.meter.measure(ctx, "attach", time.Now(), &err)
	return s.Session.Attach(ctx, op, pools)
}

func (s measuredSession) Restarts(ctx context.Context) (_ teardown.Restarts, err error) {
	defer s.meter.measure(ctx, "restarts", time.Now(), &err)
	return s.Session.Restarts(ctx)
}

func (s measuredSession) Restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) (err error) {
	defer s.meter.measure(ctx, "restart", time.Now(), &err)
	return s.Session.Restart(ctx, op, way)
}

func (s measuredSession) Remains(ctx context.Context) (_ cloud.Remains, err error) {
	defer s.meter.measure(ctx, "remains", time.Now(), &err)
	return s.Session.Remains(ctx)
}

func (s measuredSession) Destroy(ctx context.Context, op *cloud.Operation) (_ teardown.Power, err error) {
	defer s.meter.measure(ctx, "destroy", time.Now(), &err)
	return s.Session.Destroy(ctx, op)
}

func (s measuredSession) DeleteDisks(ctx context.Context, op *cloud.Operation) (_ []string, err error) {
	defer s.meter.measure(ctx, "delete-disks", time.Now(), &err)
	return s.Session.DeleteDisks(ctx, op)
}

func (s measuredSession) DeleteNICs(ctx context.Context, op *cloud.Operation) (_ []string, err error) {
	defer s.meter.measure(ctx, "delete-nics", time.Now(), &err)
	return s.Session.DeleteNICs(ctx, op)
}
