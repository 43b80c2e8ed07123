package webhook

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const secret = "hunter2"

func post(ctx context.Context, t *testing.T, server *httptest.Server) (Answer, error) {
	endpoint, err := NewEndpoint(server.URL + "/" + secret + "?token=" + secret)
	require.NoError(t, err)
	endpoint.token = secret
	return endpoint.Post(ctx, "id", []byte("{}"))
}

func TestEachFailureIsToldApartAndQuotesNoSecret(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, secret, code) }
	}
	for phrase, c := range map[string]struct {
		handler http.HandlerFunc
		passing bool
	}{
		"answered 400": {status(http.StatusBadRequest), false},
		"same signing": {status(http.StatusUnauthorized), false},
		"answered 429": {status(http.StatusTooManyRequests), true},
		"answered 503": {status(http.StatusServiceUnavailable), true},
		"no redirect":  {http.RedirectHandler("/"+secret, http.StatusPermanentRedirect).ServeHTTP, false},
		"more than 1 MiB": {func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, strings.Repeat(secret, 1<<20))
		}, false},
		"no valid answer": {func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				_, _ = io.WriteString(conn, secret+" is not HTTP\r\n\r\n")
				conn.Close()
			}
		}, true},
	} {
		calls := make(chan struct{}, 10)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls <- struct{}{}
			_, _ = io.Copy(io.Discard, r.Body)
			c.handler(w, r)
		}))
		_, err := post(t.Context(), t, server)
		server.Close()
		var failure *Failure
		require.ErrorAs(t, err, &failure, phrase)
		assert.ErrorContains(t, err, phrase)
		assert.NotContains(t, err.Error(), secret)
		assert.Equal(t, c.passing, failure.Passing, phrase)
		assert.Len(t, calls, 1, phrase)
	}
}

func TestAReceiverThatCannotBeAskedIsNamedByItsHost(t *testing.T) {
	hangs, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		giveUp()
		<-r.Context().Done()
	}))
	defer silent.Close()

	for phrase, server := range map[string]*httptest.Server{"cannot be reached": closed, "does not trust": untrusted, "did not answer": silent} {
		ctx := t.Context()
		if server == silent {
			ctx = hangs
		}
		_, err := post(ctx, t, server)
		require.ErrorContains(t, err, phrase)
		assert.ErrorContains(t, err, server.Listener.Addr().String())
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestRetryAfterIsObeyedWithinBounds(t *testing.T) {
	for header, want := range map[string]time.Duration{"": 0, "soon": 0, "-5": 0, "30": 30 * time.Second, "99999999999999": longestRetryAfter} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusAccepted)
		}))
		answer, err := post(t.Context(), t, server)
		server.Close()
		require.NoError(t, err)
		assert.Equal(t, Answer{Status: http.StatusAccepted, RetryAfter: want}, answer, header)
	}
}
