package metrics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/teardown"
)

// steps measures the steps that a worker runs, by their progress and results.
type steps struct {
	interceptor.WorkerInterceptorBase
	names     []teardown.Step
	durations *prometheus.HistogramVec
	leftovers *prometheus.CounterVec

	runningDesc, parkedDesc, blockedDesc, oldestDesc, breakerDesc *prometheus.Desc

	mu sync.Mutex
	// running has each step's blocker, or nil.
	running map[*stepActivity]*teardown.Blocker
	// parked has the steps that this worker parked last. Any worker may make their next pass, and nothing tells this one,
	// so each counts until that pass must have begun. lateness is how late Temporal last brought one back.
	parked   map[stepKey]parkedStep
	lateness time.Duration
	pruned   time.Time
}

const (
	// usualLateness covers Temporal's timers, and the start of a pass.
	usualLateness   = 2 * time.Second
	longestLateness = 5 * time.Minute
)

type stepKey struct{ workflowID, step string }

type parkedStep struct {
	blocker *teardown.Blocker
	due     time.Time
	attempt int32
}

// Steps registers the metrics of steps, and returns the interceptor that feeds them.
func Steps(registry prometheus.Registerer) interceptor.WorkerInterceptor {
	with, byReason := promauto.With(registry), []string{"reason"}
	s := &steps{
		names: teardown.Activities(),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "decom_step_duration_seconds", Help: "Time from when a step was scheduled until it ended, waits and retries included. An intervention starts it anew.",
			Buckets: []float64{0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600},
		}, []string{"step", "state"}),
		leftovers:   with.NewCounterVec(counter("decom_leftovers_total", "Resources that a step had to leave behind."), []string{"step"}),
		runningDesc: prometheus.NewDesc("decom_steps_running", "Steps under way on this worker, blocked and parked ones included.", nil, nil),
		parkedDesc:  prometheus.NewDesc("decom_steps_parked", "Steps that this worker has parked until their next pass.", nil, nil),
		blockedDesc: prometheus.NewDesc("decom_steps_blocked", "Steps that are blocked on this worker, parked ones included.", byReason, nil),
		oldestDesc:  prometheus.NewDesc("decom_oldest_blocked_seconds", "How long the step that was blocked first has been blocked, or 0.", byReason, nil),
		breakerDesc: prometheus.NewDesc("decom_breaker_open", "Whether a remediation is held back because too many machines are unhealthy or rebooting.", nil, nil),
		running:     map[*stepActivity]*teardown.Blocker{},
		parked:      map[stepKey]parkedStep{},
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
	blockers, parked := s.underWay()
	blocked := tally(blockers)
	emit(s.runningDesc, float64(len(blockers)))
	emit(s.parkedDesc, float64(parked))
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

// underWay returns each step's blocker or nil, and how many of the steps are parked.
func (s *steps) underWay() (blockers []*teardown.Blocker, parked int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	blockers = slices.Collect(maps.Values(s.running))
	for _, p := range s.parked {
		if time.Since(p.due) < usualLateness+s.lateness*5/4 {
			blockers, parked = append(blockers, p.blocker), parked+1
		}
	}
	return blockers, parked
}

func tally(blockers []*teardown.Blocker) map[teardown.Reason]blockedTally {
	blocked := map[teardown.Reason]blockedTally{}
	for _, reason := range teardown.Reasons() {
		blocked[reason] = blockedTally{}
	}
	for _, blocker := range blockers {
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
	return blocked
}

func (s *steps) began(a *stepActivity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Attempts that other workers have made in between are no lateness.
	if parked, here := s.parked[a.key]; here && a.attempt == parked.attempt+1 {
		s.lateness = min(max(time.Since(parked.due), 0), longestLateness)
	}
	delete(s.parked, a.key)
	s.running[a] = nil
}

func (s *steps) ended(a *stepActivity, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() == teardown.Parked {
		s.parked[a.key] = parkedStep{blocker: s.running[a], due: time.Now().Add(failure.NextRetryDelay()), attempt: a.attempt}
	}
	delete(s.running, a)
	if time.Since(s.pruned) > longestLateness {
		maps.DeleteFunc(s.parked, func(_ stepKey, p parkedStep) bool { return time.Since(p.due) > longestLateness })
		s.pruned = time.Now()
	}
}

// InterceptActivity implements interceptor.WorkerInterceptor.
func (s *steps) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &stepActivity{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, steps: s}
}

// stepActivity is one attempt of Temporal's at an activity.
type stepActivity struct {
	interceptor.ActivityInboundInterceptorBase
	steps   *steps
	key     stepKey
	attempt int32
}

type activityKey struct{}

func (a *stepActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	s, info := a.steps, activity.GetInfo(ctx)
	step := info.ActivityType.Name
	if !slices.Contains(s.names, teardown.Step(step)) {
		return a.Next.ExecuteActivity(ctx, in)
	}
	a.key, a.attempt = stepKey{workflowID: info.WorkflowExecution.ID, step: step}, info.Attempt
	s.began(a)
	returned, err := a.Next.ExecuteActivity(context.WithValue(ctx, activityKey{}, a), in)
	s.ended(a, err)

	// A result with no state only answers an operator, and the step goes on.
	if result, ok := returned.(teardown.StepResult); ok && err == nil && result.Outcome.State != "" {
		// The server's clock may be ahead.
		took := max(time.Since(info.ScheduledTime), 0)
		s.durations.WithLabelValues(step, string(result.Outcome.State)).Observe(took.Seconds())
		if result.Outcome.State == teardown.LeftOver {
			s.leftovers.WithLabelValues(step).Add(float64(max(len(result.Outcome.Leftovers), 1)))
		}
		for _, outcome := range result.Ahead {
			s.durations.WithLabelValues(string(outcome.Step), string(outcome.State)).Observe(0)
		}
	}
	return returned, err
}

// Show tells the metrics how far the step of an activity's context has come.
func Show(ctx context.Context, progress teardown.Progress) {
	if a, measured := ctx.Value(activityKey{}).(*stepActivity); measured {
		a.steps.mu.Lock()
		defer a.steps.mu.Unlock()
		// The last progress can follow the step's end.
		if _, running := a.steps.running[a]; running {
			a.steps.running[a] = progress.Blocker
		}
	}
}
