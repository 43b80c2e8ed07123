package bench

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/server"
)

// useOwnTemporal gives the row a server of its own, in place of the lab's. It must come before decom is started.
func (t *trial) useOwnTemporal(ctx context.Context, kind server.TemporalKind, settings ...string) (err error) {
	if t.server, err = t.lab.NewTemporal(ctx, kind, settings...); err != nil {
		return err
	}
	t.addCleanup(t.server.Close)
	if err := t.server.Start(ctx); err != nil {
		return err
	}
	if t.temporal, err = t.server.Dial(ctx); err == nil {
		t.addCleanup(t.temporal.Close)
	}
	return err
}

// decom runs decom against the lab's management cluster and the row's Temporal.
func (t *trial) decom() lab.Decom { return t.onOwnTemporal(t.lab.DecomWith()) }

func (t *trial) onOwnTemporal(d lab.Decom) lab.Decom {
	return d.With("TEMPORAL_ADDRESS=" + t.server.Address())
}

// counts are what Temporal's server has counted since it began.
type counts struct {
	// actions are the units in which Temporal Cloud bills, and retries are those of them that are activities' attempts.
	actions, retries float64
	// throttled are the requests that it has turned away for a limit.
	throttled float64
	// timeouts are the attempts that it has given up for want of a heartbeat.
	timeouts float64
}

func (c counts) since(earlier counts) counts {
	return counts{c.actions - earlier.actions, c.retries - earlier.retries, c.throttled - earlier.throttled, c.timeouts - earlier.timeouts}
}

func (t *trial) count(ctx context.Context) (counts, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.server.Metrics(), nil)
	if err != nil {
		return counts{}, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return counts{}, fmt.Errorf("read Temporal's metrics: %w", err)
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil {
		return counts{}, fmt.Errorf("read Temporal's metrics: %w", err)
	}
	sum := func(name, label, value string) (total float64) {
		for _, series := range families[name].GetMetric() {
			if slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == label && l.GetValue() == value }) {
				total += series.GetCounter().GetValue()
			}
		}
		return total
	}
	return counts{
		actions: sum("action", "namespace", "default"), retries: sum("action", "action_type", "activity_retry"),
		throttled: sum("service_errors_resource_exhausted", "namespace", "default"), timeouts: sum("heartbeat_timeout", "namespace", "default"),
	}, nil
}
