package stackit

import (
	"testing"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/teardown"
)

func TestAnOversizedReplyIsRefused(t *testing.T) {
	for service, divert := range map[string]func(*Options, string){
		"reading server": func(o *Options, url string) { o.Endpoint = url },
		"token service":  func(o *Options, url string) { o.TokenEndpoint = url },
	} {
		t.Run(service, func(t *testing.T) {
			f := newFixture(t)
			boundedtest.Refuses(t, 16, "application/json", `{"code":404}`, func(t *testing.T, url string) error {
				f.t = t
				divert(&f.provider.options, url)
				_, err := f.inspect()
				f.blocked(err, teardown.ReasonCloudUnavailable, service)
				return err
			})
		})
	}
}
