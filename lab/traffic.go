package lab

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/decom/decom/lab/server"
)

const requestTimeout = 10 * time.Second

// Traffic is a steady stream of API requests through a cluster's balancer.
type Traffic struct {
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	count TrafficCount
}

// TrafficCount covers the requests that have ended.
type TrafficCount struct {
	Sent, Failed int
	// Errors holds the time and cause of each failure.
	Errors []error
}

// StartTraffic sends a request every interval, each on a new connection and none retried.
// Each is a read that needs etcd, so a backend whose member has left fails it.
func (c *Cluster) StartTraffic(interval time.Duration) *Traffic {
	return c.stream(interval, func(client *http.Client) error { return server.Get(c.ctx, client, c.readURL()) })
}

// readURL is a read through the balancer that needs etcd.
func (c *Cluster) readURL() string { return c.Balancer.URL() + "/api/v1/namespaces/default" }

func (c *Cluster) stream(interval time.Duration, send func(*http.Client) error) *Traffic {
	// Requests use the cluster's context, not this one, so that Stop lets the requests under way finish.
	ctx, stop := context.WithCancel(c.ctx)
	t := &Traffic{stop: stop}
	client := c.Trust.HTTPClient(false)
	client.Timeout = requestTimeout
	t.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			sent := time.Now()
			t.running.Go(func() { t.record(sent, send(client)) })
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
		}
	})
	return t
}

// Count returns the numbers so far.
func (t *Traffic) Count() TrafficCount {
	t.mu.Lock()
	defer t.mu.Unlock()
	count := t.count
	count.Errors = slices.Clone(count.Errors)
	return count
}

// Stop ends the stream, waits for the requests under way, and returns the final numbers.
func (t *Traffic) Stop() TrafficCount {
	t.stop()
	t.running.Wait()
	return t.Count()
}

func (t *Traffic) record(sent time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count.Sent++
	if err != nil {
		t.count.Failed++
		t.count.Errors = append(t.count.Errors, fmt.Errorf("sent at %s: %w", sent.Format("15:04:05.000"), err))
	}
}
