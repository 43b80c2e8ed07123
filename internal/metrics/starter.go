package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decom/decom/internal/teardown"
)

// Starter has the starter's metrics.
type Starter struct {
	// FailedOpen counts the Machines that were released because Temporal was away.
	FailedOpen prometheus.Counter
	leader     prometheus.Gauge

	mu    sync.Mutex
	holds map[teardown.Target]hold
}

// hold is a deletion that waits for decom.
type hold struct{ since, seen time.Time }

// NewStarter registers the starter's metrics.
func NewStarter(registry prometheus.Registerer) *Starter {
	with := promauto.With(registry)
	s := &Starter{
		FailedOpen: with.NewCounter(counter("decom_fail_open_releases_total", "Deleting worker machines that were released because Temporal was away.")),
		leader:     with.NewGauge(gauge("decom_leader", "Whether this starter is the one at work.")),
		holds:      map[teardown.Target]hold{},
	}
	with.NewGaugeFunc(gauge("decom_held_deletions", "Deleting Machines that decom holds."), func() float64 {
		count, _ := s.held()
		return float64(count)
	})
	with.NewGaugeFunc(gauge("decom_oldest_hold_seconds", "Time since the oldest deletion that decom holds began, or 0."), func() float64 {
		_, oldest := s.held()
		return oldest.Seconds()
	})
	return s
}

// Lead notes whether this starter is at work. One that stands by knows of no holds.
func (s *Starter) Lead(leading bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.holds)
	s.leader.Set(oneIf(leading))
}

// Saw notes a reading of a Machine.
func (s *Starter) Saw(m teardown.Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Deleting() && m.Held() {
		s.holds[m.Target] = hold{since: m.DeletedAt, seen: time.Now()}
	} else {
		delete(s.holds, m.Target)
	}
}

// Unseen returns the held deletions of which no reading has come for a while. They may be gone.
func (s *Starter) Unseen(while time.Duration) []teardown.Target {
	s.mu.Lock()
	defer s.mu.Unlock()
	var targets []teardown.Target
	for target, hold := range s.holds {
		if time.Since(hold.seen) >= while {
			targets = append(targets, target)
		}
	}
	return targets
}

func (s *Starter) held() (count int, oldest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, hold := range s.holds {
		oldest = max(oldest, time.Since(hold.since))
	}
	return len(s.holds), oldest
}
