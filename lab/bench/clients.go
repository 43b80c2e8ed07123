package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/lab"
)

const (
	requestsPerSecond = 50
	stallTarget       = time.Second
	watchDelayTarget  = 10 * time.Second
)

// impact is what clients saw while control planes were removed.
type impact struct {
	// fresh are the requests on new connections, and kept those of all long-lived clients.
	fresh, kept       lab.TrafficCount
	stall, watchDelay time.Duration
}

func (i impact) String() string {
	text := fmt.Sprintf("%d of %d requests failed on new connections and %d of %d on old ones; the longest stall was %.2f s, and the longest delay of an event %.2f s",
		i.fresh.Failed, i.fresh.Sent, i.kept.Failed, i.kept.Sent, i.stall.Seconds(), i.watchDelay.Seconds())
	if failures := slices.Concat(i.kept.Errors, i.fresh.Errors); len(failures) > 0 {
		text += fmt.Sprintf("; one failure: %v", failures[0])
	}
	return text
}

// underClients does some work under requests on new connections, and with a long-lived client on each of the machines.
func (env *environment) underClients(ctx context.Context, machines []*lab.Machine, work func() error) (seen impact, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clients := make([]*lab.LongLivedClient, len(machines))
	for i, m := range machines {
		if clients[i], err = env.cluster.StartLongLivedClient(ctx, m); err != nil {
			return seen, err
		}
	}
	traffic := env.cluster.StartTraffic(time.Second / requestsPerSecond)
	err = work()
	if seen.fresh = traffic.Stop(); err != nil {
		return seen, err
	}
	for _, client := range clients {
		count, err := client.Stop(ctx)
		if err != nil {
			return seen, err
		}
		if count.Writes == 0 {
			return seen, errors.New("no write succeeded, so the watch had nothing to show")
		}
		seen.kept.Sent += count.Sent
		seen.kept.Failed += count.Failed
		seen.kept.Errors = append(seen.kept.Errors, count.Errors...)
		seen.stall, seen.watchDelay = max(seen.stall, count.LongestStall), max(seen.watchDelay, count.LongestWatchDelay)
	}
	return seen, nil
}

// impacts are each side's runs.
type impacts map[side][]impact

func (all impacts) samples(value func(impact) float64) samples {
	values := samples{}
	for who, runs := range all {
		for _, run := range runs {
			values.add(who, value(run))
		}
	}
	return values
}

// addImpacts adds the clients' figures, whose targets are for the worst run of decom with the stop. connectedTo ends the
// name of the stall.
func (t *trial) addImpacts(all impacts, connectedTo string) {
	none := func(measure string, value func(impact) float64) {
		values := all.samples(value)
		t.figure(measure, Count, values).setVerdict("0 in every run with the stop", slices.Max(values[decomWithStop]) == 0)
	}
	under := func(measure string, target time.Duration, value func(impact) float64) {
		values := all.samples(value)
		t.figure(measure, Seconds, values).
			setVerdict(fmt.Sprintf("under %.0f s in every run with the stop", target.Seconds()), slices.Max(values[decomWithStop]) < target.Seconds())
	}
	none(fmt.Sprintf("Failed requests on new connections, at %d a second", requestsPerSecond), func(i impact) float64 { return float64(i.fresh.Failed) })
	t.figure("Requests sent", Count, all.samples(func(i impact) float64 { return float64(i.fresh.Sent) }))
	none("Failed requests on old connections", func(i impact) float64 { return float64(i.kept.Failed) })
	t.figure("Requests sent on old connections", Count, all.samples(func(i impact) float64 { return float64(i.kept.Sent) }))
	under("Longest stall of a client that was connected to "+connectedTo, stallTarget, func(i impact) float64 { return i.stall.Seconds() })
	under("Longest delay of a watch's event", watchDelayTarget, func(i impact) float64 { return i.watchDelay.Seconds() })
}
