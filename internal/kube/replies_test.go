package kube

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// numbering answers each request with its number.
type numbering struct{ requests, status int }

func (n *numbering) RoundTrip(*http.Request) (*http.Response, error) {
	n.requests++
	return &http.Response{StatusCode: n.status, Body: io.NopCloser(strings.NewReader(strconv.Itoa(n.requests)))}, nil
}

func TestAReplyIsReusedOnlyWhereAskedForAndOnlyForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, replies, plain := &numbering{status: http.StatusOK}, &Replies{MaxAge: time.Second}, t.Context()
		ask := func(ctx context.Context, method, path string) string {
			reply, err := reusing{server}.RoundTrip(httptest.NewRequestWithContext(ctx, method, path, nil))
			require.NoError(t, err)
			defer reply.Body.Close()
			text, err := io.ReadAll(reply.Body)
			require.NoError(t, err)
			return string(text)
		}
		get := func(ctx context.Context) string { return ask(ctx, http.MethodGet, "/m") }
		keep, reuse := replies.Keep(plain), replies.Reuse(plain)

		assert.Equal(t, []string{"1", "2", "2"}, []string{get(keep), get(keep), get(reuse)})
		assert.Equal(t, []string{"3", "4", "5", "2"}, []string{get(plain), get(Lately(plain)), get(replies.Offer(plain)), get(Lately(replies.Offer(plain)))})
		assert.Equal(t, "6", ask(reuse, http.MethodGet, "/m?labelSelector=a"))

		ask(reuse, http.MethodPatch, "/m")
		assert.Equal(t, []string{"8", "8"}, []string{get(reuse), get(reuse)}, "a write drops the answer")

		time.Sleep(time.Second)
		server.status = http.StatusServiceUnavailable
		assert.Equal(t, []string{"9", "10"}, []string{get(reuse), get(reuse)}, "neither an old answer nor a failure is reused")
	})
}
