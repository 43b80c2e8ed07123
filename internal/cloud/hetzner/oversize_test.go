package hetzner

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// sessionAt is with another server of the test, for both APIs.
func (f *fixture) sessionAt(url string) cloud.Session {
	f.options.Endpoint, f.options.RobotEndpoint = url, url
	f.options.Dial = (&dialer{allowed: []string{strings.TrimPrefix(url, "http://")}}).dial
	f.useBudget(f.options.Budget)
	return f.unobserved()
}

func TestAnOversizedReplyIsRefused(t *testing.T) {
	boundedtest.Refuses(t, 1, "application/json", `{"error":{"code":"not_found"}}`, func(t *testing.T, url string) error {
		f := newFixture(t, cloudKind)
		_, _, err := f.sessionAt(url).Inspect(t.Context())
		f.assertBlocked(err, teardown.ReasonCloudUnavailable, "reading server 123")
		return err
	})
}

func TestAnOversizedReplyOfRobotIsRefused(t *testing.T) {
	boundedtest.Refuses(t, 1, "application/json", `{"reset":{"server_number":123,"type":["hw"]}}`, func(t *testing.T, url string) error {
		f := newFixture(t, metalKind)
		_, err := f.sessionAt(url).Restarts(t.Context())
		f.assertBlocked(err, teardown.ReasonCloudUnavailable, "GET /reset/123")
		return err
	})
}

func TestAnOversizedRefusalOfALoginIsNotTriedAgain(t *testing.T) {
	var logins atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		logins.Add(1)
		http.Error(w, strings.Repeat(" ", 2<<20), http.StatusUnauthorized)
	}))
	defer server.Close()
	f := newFixture(t, metalKind)
	session := f.sessionAt(server.URL)
	for range 3 {
		_, err := session.Restarts(t.Context())
		f.assertBlocked(err, teardown.ReasonCloudDenied, "will not try it again")
	}
	assert.EqualValues(t, 1, logins.Load())
}
