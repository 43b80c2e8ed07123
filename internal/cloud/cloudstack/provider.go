// Package cloudstack adapts Apache CloudStack, as cluster-api-provider-cloudstack uses it.
package cloudstack

import (
	"context"
	"encoding/json"
	"net/url"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	group   = "infrastructure.cluster.x-k8s.io"
	version = "v1beta3"
)

// Provider implements cloud.Provider.
type Provider struct {
	management client.Reader
	accounts   *quota.Accounts
}

// New returns the adapter. The reader must not cache.
func New(management client.Reader) Provider {
	// Where CloudStack limits an account at all, it allows 25 requests a second by default.
	budget := quota.Budget{PerSecond: 10, UnmeteredPerSecond: 50, Burst: 100, FirstBackoff: 250 * time.Millisecond, LongestBackoff: 8 * time.Second}
	return Provider{management: management, accounts: quota.New(budget)}
}

// Traits implements cloud.Provider. The controller puts a detached VM back, re-creates a destroyed one, and
// destroys every attached disk, PersistentVolumes included.
func (Provider) Traits() cloud.Traits {
	return cloud.Traits{Group: group, Kind: "CloudStackMachine", PauseToRemove: true}
}

// Connect implements cloud.Provider.
func (p Provider) Connect(ctx context.Context, instance teardown.Instance) (cloud.Session, error) {
	var where placement
	if len(instance.Detail) > 0 && json.Unmarshal(instance.Detail, &where) != nil {
		return nil, teardown.Block(teardown.ReasonBadInput, "the run's record of VM "+instance.ID+" cannot be read", "use `decom release`")
	}
	secret, err := kube.GetSecret(ctx, p.management, instance.Scope.Credentials,
		"create it with api-url, api-key and secret-key, or correct spec.acsEndpoint of the CloudStackFailureDomain")
	if err != nil {
		return nil, err
	}
	keys := credentials{skipVerify: secret.Optional("verify-ssl") == "false"}
	for _, field := range []struct {
		key   string
		value *string
	}{{"api-url", &keys.endpoint}, {"api-key", &keys.key}, {"secret-key", &keys.secret}} {
		if *field.value, err = secret.Required(field.key); err != nil {
			return nil, err
		}
	}
	// The address is shown in messages, so it may hold nothing else.
	address, err := url.Parse(keys.endpoint)
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || address.Host == "" || address.User != nil || address.RawQuery != "" {
		return nil, secret.Invalid("api-url", "is not a plain HTTP or HTTPS address", "write it like https://cloud.example/client/api")
	}
	account := p.accounts.For(keys.endpoint, keys.key)
	s := &session{api: paced{newCaller(keys), account}, account: account, endpoint: keys.endpoint, instance: instance, placement: where}
	if account.LimitIsInQuestion() {
		// Among hundreds of deletions, the first destroy would learn this late. The budget stays low without an answer.
		_, _ = s.mayExpunge(ctx)
	}
	if err := s.findProject(ctx); err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}
