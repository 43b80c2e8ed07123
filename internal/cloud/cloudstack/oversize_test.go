package cloudstack

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/teardown"
)

func TestAnOversizedReplyIsRefused(t *testing.T) {
	boundedtest.Refuses(t, 16, "application/json", `{"listresponse":{}}`, func(t *testing.T, url string) error {
		f := newFixture(t, "")
		f.setKey("api-url", url)
		_, err := f.inspect()
		f.assertBlocked(err, teardown.ReasonCloudUnavailable, "listVirtualMachines")
		return err
	})
}

func TestAnEndlessListIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		count    func(page int32) int32
		padding  int
		requests int32
		mentions string
	}{
		"by its first count":    {func(int32) int32 { return 101 }, 0, 1, "limit of 100 pages"},
		"whose count runs away": {func(page int32) int32 { return page + 1 }, 0, 100, "limit of 100 pages"},
		"whose pages add up":    {func(int32) int32 { return 100 }, 9 << 20, 2, "the list is larger than decom's limit of 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "")
			var requests atomic.Int32
			f.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprintf(w, `{"listresponse":{"count":%d,"virtualmachine":[{"id":"other"%s}]}}`, c.count(requests.Add(1)), strings.Repeat(" ", c.padding))
			}))
			_, err := f.inspect()
			f.assertBlocked(err, teardown.ReasonCloudUnavailable, c.mentions)
			assert.Equal(t, c.requests, requests.Load())
		})
	}
}
