// Package boundedtest serves the replies that no client should accept.
package boundedtest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Refuses shows that a client refuses each kind of oversized reply, and names its limit. ask calls the server
// at a loopback URL. Each body is start followed by blank lines, so that a client which cuts it off sees no fault.
func Refuses(t *testing.T, limitMiB int, contentType, start string, ask func(t *testing.T, url string) error) {
	// No reply ever ends, but a client without a limit meets its timeout before the machine runs out of memory.
	send := func(out io.Writer) {
		_, err := io.WriteString(out, start)
		for sent, blank := 0, bytes.Repeat([]byte("\n"), 1<<20); err == nil && sent < 2*limitMiB; sent++ {
			_, err = out.Write(blank)
		}
	}
	for name, answer := range map[string]func(http.ResponseWriter){
		"an endless success": func(w http.ResponseWriter) { send(w) },
		"an endless 404": func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusNotFound)
			send(w)
		},
		"a declared terabyte": func(w http.ResponseWriter) { w.Header().Set("Content-Length", strconv.FormatInt(1<<40, 10)) },
		"a small reply that inflates": func(w http.ResponseWriter) {
			w.Header().Set("Content-Encoding", "gzip")
			compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			send(compressed)
			_ = compressed.Flush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Content-Type", contentType)
				answer(w)
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}))
			defer server.Close()
			defer server.CloseClientConnections()
			began := time.Now()
			err := ask(t, server.URL)
			t.Logf("after %s: %v", time.Since(began).Round(time.Millisecond), err)
			require.ErrorContains(t, err, fmt.Sprintf("larger than decom's limit of %d MiB", limitMiB))
		})
	}
}

// Canned answers requests without a network, which is fast enough for fuzzing.
type Canned func(*http.Request) (status int, contentType, body string)

// RoundTrip implements http.RoundTripper.
func (c Canned) RoundTrip(request *http.Request) (*http.Response, error) {
	status, contentType, body := c(request)
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {contentType}}, Request: request,
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewBufferString(body)),
	}, nil
}

// Status keeps a final HTTP status as it is, and turns any other number into one.
func Status(number uint16) int { return 200 + int(number-200)%400 }
