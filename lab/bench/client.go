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
	clientInterval = 50 * time.Millisecond
	clientTimeout  = 10 * time.Second
)

// longLivedClient is a long-lived client, as a controller or a kubelet is: client-go's transport on one HTTP/2 connection.
// It sends one request after another, and connects again when its connection breaks.
type longLivedClient struct {
	stop context.CancelFunc

	mu       sync.Mutex
	answered time.Time
	longest  time.Duration
}

// startLongLivedClient returns once the client's connection through the balancer leads to the machine. A detach does not end
// that connection.
func startLongLivedClient(ctx context.Context, cluster *lab.Cluster, m *lab.Machine) (*longLivedClient, error) {
	config := restclient.CopyConfig(cluster.Endpoint.Config)
	// With a dialer of its own it shares no connection with the lab's other clients.
	config.Dial, config.Timeout = new(net.Dialer).DialContext, clientTimeout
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
	c := &longLivedClient{answered: time.Now()}
	ctx, c.stop = context.WithCancel(ctx)
	go func() {
		defer utilnet.CloseIdleConnectionsFor(client.Transport)
		for sleep(ctx, clientInterval) == nil {
			if server.Get(ctx, client, url) == nil {
				c.record()
			}
		}
	}()
	return c, nil
}

// reaches fails unless the machine answers a request. It identifies the backend by its certificate.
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

func (c *longLivedClient) record() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.longest = max(c.longest, time.Since(c.answered))
	c.answered = time.Now()
}

// longestStall is the longest time between two answers. It waits for one more answer, so that a stall under way counts.
func (c *longLivedClient) longestStall(ctx context.Context) (longest time.Duration, _ error) {
	asked := time.Now()
	err := until(ctx, "the long-lived client", func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		longest = c.longest
		if c.answered.Before(asked) {
			return errors.New("it is stalled")
		}
		return nil
	})
	return longest, err
}
