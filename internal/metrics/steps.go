package metrics

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/decom/decom/internal/teardown"
)

// steps measures the steps that a worker runs, by their heartbeats and results.
type steps struct {
	interceptor.WorkerInterceptorBase
	names     []teardown.Step
	durations *prometheus.HistogramVec
	leftovers *prometheus.CounterVec

	runningDesc, blockedDesc, oldestDesc, breakerDesc *prometheus.Desc

	mu sync.Mutex
	// running has each step's blocker, or nil.
	running map[*stepActivity]*teardown.Blocker
}

// Steps registers the metrics of steps, and returns the interceptor that feeds them.
func Steps(registry prometheus.Registerer) interceptor.WorkerInterceptor {
	with, byReason := promauto.With(registry), []string{"reason"}
	s := &steps{
		names: slices.Concat(teardown.Steps(), teardown.RemediationSteps(), []teardown.Step{teardown.Finish}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "decom_step_duration_seconds", Help: "Time from when a step was scheduled until it ended, waits and retries included. An intervention starts it anew.",
			Buckets: []float64{0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600},
		}, []string{"step", "state"}),
		leftovers:   with.NewCounterVec(counter("decom_leftovers_total", "Resources that a step had to leave behind."), []string{"step"}),
		runningDesc: prometheus.NewDesc("decom_steps_running", "Steps under way on this worker, blocked ones included.", nil, nil),
		blockedDesc: prometheus.NewDesc("decom_steps_blocked", "Steps that are blocked on this worker.", byReason, nil),
		oldestDesc:  prometheus.NewDesc("decom_oldest_blocked_seconds", "How long the step that was blocked first has been blocked, or 0.", byReason, nil),
		breakerDesc: prometheus.NewDesc("decom_breaker_open", "Whether a remediation is held back because too many machines are unhealthy or rebooting.", nil, nil),
		running:     map[*stepActivity]*teardown.Blocker{},
	}
	// A counter's first increase shows only if its zero was scraped.
	for _, step := range s.names {
		s.durations.WithLabelValues(string(step), string(teardown.Done))
		s.leftovers.WithLabelValues(string(step))
	}
	if registry != nil {
		registry.MustRegister(s)
	}
	return s
}

// Describe implements prometheus.Collector.
func (s *steps) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(s, out) }

// Collect implements prometheus.Collector.
func (s *steps) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	running, blocked := s.tally()
	emit(s.runningDesc, float64(running))
	emit(s.breakerDesc, oneIf(blocked[teardown.ReasonStorm].count > 0))
	for reason, tally := range blocked {
		emit(s.blockedDesc, float64(tally.count), string(reason))
		emit(s.oldestDesc, tally.oldest.Seconds(), string(reason))
	}
}

type blockedTally struct {
	count  int
	oldest time.Duration
}

func (s *steps) tally() (running int, blocked map[teardown.Reason]blockedTally) {
	blocked = map[teardown.Reason]blockedTally{}
	for _, reason := range teardown.Reasons() {
		blocked[reason] = blockedTally{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, blocker := range s.running {
		if blocker == nil {
			continue
		}
		reason := blocker.Reason
		// A resumed heartbeat may come from another version.
		if _, known := blocked[reason]; !known {
			reason = teardown.ReasonUnexpected
		}
		tally := blocked[reason]
		if tally.count++; !blocker.Since.IsZero() {
			tally.oldest = max(tally.oldest, time.Since(blocker.Since))
		}
		blocked[reason] = tally
	}
	return len(s.running), blocked
}

func (s *steps) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// InterceptActivity implements interceptor.WorkerInterceptor.
func (s *steps) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &stepActivity{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, steps: s}
}

// stepActivity is one attempt of Temporal's at an activity.
type stepActivity struct {
	interceptor.ActivityInboundInterceptorBase
	steps *steps
}

func (a *stepActivity) Init(next interceptor.ActivityOutboundInterceptor) error {
	return a.Next.Init(&heartbeats{ActivityOutboundInterceptorBase: interceptor.ActivityOutboundInterceptorBase{Next: next}, of: a})
}

func (a *stepActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	s, info := a.steps, activity.GetInfo(ctx)
	step := info.ActivityType.Name
	if !slices.Contains(s.names, teardown.Step(step)) {
		return a.Next.ExecuteActivity(ctx, in)
	}
	s.update(func() { s.running[a] = nil })
	defer s.update(func() { delete(s.running, a) })

	returned, err := a.Next.ExecuteActivity(ctx, in)
	// A result with no state only answers an operator, and the step goes on.
	if result, ok := returned.(teardown.StepResult); ok && err == nil && result.Outcome.State != "" {
		// The server's clock may be ahead.
		took := max(time.Since(info.ScheduledTime), 0)
		s.durations.WithLabelValues(step, string(result.Outcome.State)).Observe(took.Seconds())
		if result.Outcome.State == teardown.LeftOver {
			s.leftovers.WithLabelValues(step).Add(float64(max(len(result.Outcome.Leftovers), 1)))
		}
	}
	return returned, err
}

type heartbeats struct {
	interceptor.ActivityOutboundInterceptorBase
	of *stepActivity
}

func (h *heartbeats) RecordHeartbeat(ctx context.Context, details ...any) {
	for _, detail := range details {
		if progress, ok := detail.(teardown.Progress); ok {
			h.of.blockedBy(progress.Blocker)
		}
	}
	h.Next.RecordHeartbeat(ctx, details...)
}

func (a *stepActivity) blockedBy(blocker *teardown.Blocker) {
	a.steps.update(func() {
		// A last heartbeat can follow the step's end.
		if _, running := a.steps.running[a]; running {
			a.steps.running[a] = blocker
		}
	})
}
