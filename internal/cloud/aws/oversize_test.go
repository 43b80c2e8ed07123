package aws

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
)

// divert sends the requests of one service to another server of the test.
func (f *fixture) divert(service, url string) {
	f.t.Setenv("AWS_ENDPOINT_URL_"+service, url)
	diverted := &dialer{own: strings.TrimPrefix(url, "http://")}
	f.shared = New(f.management, Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == diverted.own {
			return diverted.dial(ctx, network, address)
		}
		return f.dialer.dial(ctx, network, address)
	}})
	f.shared.quotas = cloudtest.Unlimited()
}

// read goes through each service in turn, and returns the first fault.
func (f *fixture) read(instance teardown.Instance) error {
	session, err := f.Provider().Connect(f.t.Context(), instance)
	if err == nil {
		_, _, err = session.Inspect(f.t.Context())
	}
	if err == nil {
		_, err = session.Pools(f.t.Context())
	}
	return err
}

func TestAnOversizedReplyIsRefused(t *testing.T) {
	for service, balancer := range map[string]string{"STS": "nlb", "EC2": "nlb", "ELASTIC_LOAD_BALANCING": "classic", "ELASTIC_LOAD_BALANCING_V2": "nlb"} {
		t.Run(service, func(t *testing.T) {
			boundedtest.Refuses(t, 16, "text/xml", "<DescribeInstancesResponse/>", func(t *testing.T, url string) error {
				f := newFixture(t, balancer)
				instance := f.observe()
				f.divert(service, url)
				err := f.read(instance)
				f.assertBlocked(err, teardown.ReasonCloudUnavailable, home.Region)
				return err
			})
		})
	}
}

func TestAnOversizedReplyWithDecomsOwnCredentialsIsRefused(t *testing.T) {
	boundedtest.Refuses(t, 16, "application/json", "{}", func(t *testing.T, url string) error {
		f := newFixture(t, "nlb")
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
		f.divert("STS", url)
		_, err := f.shared.logIn(t.Context(), []identity{{ref: identityRef(reference{})}}, home.Region)
		return err
	})
}

func TestAnEndlessListIsRefused(t *testing.T) {
	for service, page := range map[string]string{
		"EC2":                       "<%[1]sResponse><nextToken>more</nextToken></%[1]sResponse>",
		"ELASTIC_LOAD_BALANCING_V2": "<%[1]sResponse><%[1]sResult><NextMarker>more</NextMarker></%[1]sResult></%[1]sResponse>",
	} {
		t.Run(service, func(t *testing.T) {
			f := newFixture(t, "nlb")
			instance := f.observe()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				w.Header().Set("Content-Type", "text/xml")
				_, _ = fmt.Fprintf(w, page, r.FormValue("Action"))
			}))
			defer server.Close()
			f.divert(service, server.URL)
			f.assertBlocked(f.read(instance), teardown.ReasonCloudUnavailable, "limit of 100 pages")
			assert.EqualValues(t, 100, requests.Load())
		})
	}
}
