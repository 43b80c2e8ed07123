package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	restclient "k8s.io/client-go/rest"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/server"
)

const (
	residentPause   = 50 * time.Millisecond
	residentTimeout = 10 * time.Second
)

// resident is a long-lived client, as a controller or a kubelet is: client-go's transport on one HTTP/2 connection.
// It sends one request after another, and connects again when its connection breaks.
type resident struct {
	stop context.CancelFunc

	mu       sync.Mutex
	answered time.Time
	longest  time.Duration
}

// startResident returns once its connection through the balancer ends at a machine, which no detach can move it off.
func startResident(ctx context.Context, cluster *lab.Cluster, m *lab.Machine) (*resident, error) {
	config := restclient.CopyConfig(cluster.Endpoint.Config)
	// With a dialer of its own it shares no connection with the lab's other clients.
	config.Dial, config.Timeout = new(net.Dialer).DialContext, residentTimeout
	client, err := restclient.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	url := cluster.Balancer.URL() + "/api/v1/namespaces/default"
	if err := until(ctx, "a connection to "+m.Name, func() error {
		utilnet.CloseIdleConnectionsFor(client.Transport)
		return reaches(ctx, client, url, m)
	}); err != nil {
		return nil, err
	}
	r := &resident{answered: time.Now()}
	ctx, r.stop = context.WithCancel(ctx)
	go func() {
		defer utilnet.CloseIdleConnectionsFor(client.Transport)
		for rest(ctx, residentPause) == nil {
			if server.Get(ctx, client, url) == nil {
				r.note()
			}
		}
	}()
	return r, nil
}

// reaches tells the backend by its certificate.
func reaches(ctx context.Context, client *http.Client, url string, m *lab.Machine) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	backend := response.TLS.PeerCertificates[0]
	if !slices.ContainsFunc(backend.IPAddresses, net.IP(m.IP.AsSlice()).Equal) {
		return fmt.Errorf("the balancer chose %s", backend.Subject.CommonName)
	}
	return nil
}

func (r *resident) note() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.longest, r.answered = max(r.longest, time.Since(r.answered)), time.Now()
}

// longestStall is the longest time between two answers. It waits for one more, so that a stall under way counts.
func (r *resident) longestStall(ctx context.Context) (longest time.Duration, _ error) {
	asked := time.Now()
	err := until(ctx, "the long-lived client", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if longest = r.longest; r.answered.Before(asked) {
			return errors.New("it is stalled")
		}
		return nil
	})
	return longest, err
}
