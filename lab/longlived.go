package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// requestPause passes between the end of a long-lived client's request and the next one.
const requestPause = 50 * time.Millisecond

// LongLivedClient is a client as a controller or a kubelet is: client-go's transport, with its default health checks, on one
// HTTP/2 connection through the balancer. It keeps a watch open, and sends one request after another, none of them retried.
type LongLivedClient struct {
	end     context.CancelFunc
	running sync.WaitGroup
	watch   *watchedCounter

	requests Traffic
	mu       sync.Mutex
	answered time.Time
	stall    time.Duration
}

// LongLivedCount is what a LongLivedClient saw.
type LongLivedCount struct {
	// TrafficCount has its requests. One that times out has failed.
	TrafficCount
	// TurnedAway counts those of the failed requests that an API server asked it to send again as it shut down.
	TurnedAway int
	// LongestStall is the longest time between two answers.
	LongestStall time.Duration
	// Writes is the number of acknowledged writes to the object that it watched.
	Writes int
	// LongestWatchDelay is the longest time from a write's acknowledgement until the client knew of it.
	LongestWatchDelay time.Duration
}

// LongLivedSettings describes what a LongLivedClient's figures depend on.
func LongLivedSettings() string {
	return fmt.Sprintf("has client-go's default health checks on one HTTP/2 connection, pauses %s between reads that time out after %s, "+
		"and runs an informer on an object that is written every %s", requestPause, requestTimeout, counterInterval)
}

// StartLongLivedClient returns once the client's connection leads to a control plane, and its watch is open. It connects
// again, to any backend, only when its transport decides to. It runs until Stop, or until ctx ends.
func (c *Cluster) StartLongLivedClient(ctx context.Context, m *Machine) (_ *LongLivedClient, err error) {
	config := rest.CopyConfig(c.Endpoint.Config)
	// With a dialer of its own it shares no connection with the lab's other clients.
	config.Dial = new(net.Dialer).DialContext
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	api, err := kubernetes.NewForConfigAndClient(config, connection)
	if err != nil {
		return nil, err
	}
	l := &LongLivedClient{}
	ctx, l.end = context.WithCancel(ctx)
	c.cleanups.add(l.end)
	context.AfterFunc(ctx, func() { utilnet.CloseIdleConnectionsFor(connection.Transport) })
	defer func() {
		if err != nil {
			l.end()
		}
	}()
	if err := proc.Await(ctx, "a connection to "+m.Name, func(ctx context.Context) error {
		utilnet.CloseIdleConnectionsFor(connection.Transport)
		return m.answers(ctx, connection)
	}); err != nil {
		return nil, err
	}
	if l.watch, err = c.watchCounter(ctx, api); err != nil {
		return nil, err
	}
	if err := m.answers(ctx, connection); err != nil {
		return nil, fmt.Errorf("the connection to %s did not last: %w", m.Name, err)
	}
	l.answered = time.Now()
	l.running.Go(func() {
		l.send(ctx, &http.Client{Transport: connection.Transport, Timeout: requestTimeout}, c.readURL())
	})
	return l, nil
}

// answers fails unless the machine answers a request through the balancer. It knows the backend by its certificate.
func (m *Machine) answers(ctx context.Context, client *http.Client) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, m.cluster.readURL(), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if backend := response.TLS.PeerCertificates[0]; !slices.ContainsFunc(backend.IPAddresses, net.IP(m.IP.AsSlice()).Equal) {
		return fmt.Errorf("the balancer chose %s", backend.Subject.CommonName)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

func (l *LongLivedClient) send(ctx context.Context, client *http.Client, url string) {
	for {
		sent := time.Now()
		err := server.Get(ctx, client, url)
		if ctx.Err() != nil {
			return
		}
		l.requests.record(sent, err)
		if err == nil {
			l.mu.Lock()
			l.stall, l.answered = max(l.stall, time.Since(l.answered)), time.Now()
			l.mu.Unlock()
		}
		time.Sleep(requestPause)
	}
}

// Stop waits for one more answer and for the last write's event, so that a stall or a delay that is under way counts in
// full. If either does not come, it returns an error, and counts the time until then.
func (l *LongLivedClient) Stop(ctx context.Context) (count LongLivedCount, _ error) {
	asked := time.Now()
	l.watch.stopWriting()
	err := proc.Await(ctx, "the long-lived client", func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.answered.Before(asked) {
			return errors.New("its requests get no answer")
		}
		return l.watch.checkCaughtUp()
	})
	l.mu.Lock()
	count.LongestStall = max(l.stall, time.Since(l.answered))
	l.mu.Unlock()
	count.Writes, count.LongestWatchDelay = l.watch.result()
	l.end()
	l.running.Wait()
	count.TrafficCount = l.requests.Count()
	for _, failure := range count.Errors {
		if errors.Is(failure, server.ErrRetryLater) {
			count.TurnedAway++
		}
	}
	return count, err
}
