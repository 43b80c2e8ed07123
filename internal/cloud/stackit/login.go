package stackit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/stackitcloud/stackit-sdk-go/core/clients"
	"github.com/stackitcloud/stackit-sdk-go/core/oapierror"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// logIn trades the Secret's key for a token. It sets up the SDK's key flow itself, because the SDK's own set-up
// prefers a private key from the environment or the home directory to the one that it is given.
func logIn(ctx context.Context, transport http.RoundTripper, endpoint string, secret kube.Secret) (string, error) {
	const fix = "store the service account's key there, as the JSON that STACKIT issued, with its private key"
	// The parsers' own messages can quote the key.
	var key clients.ServiceAccountKeyResponse
	if json.Unmarshal([]byte(secret.Optional(keyKey)), &key) != nil || key.Credentials == nil || key.Credentials.PrivateKey == nil {
		return "", secret.Invalid(keyKey, "is not a service account's key", fix)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var flow clients.KeyFlow
	if flow.Init(&clients.KeyFlowConfig{
		ServiceAccountKey: &key, PrivateKey: *key.Credentials.PrivateKey, TokenUrl: endpoint,
		HTTPTransport: transport, AuthHTTPClient: httpClient(within{ctx, transport}),
	}) != nil {
		return "", secret.Invalid(keyKey, "has no RSA private key that can be read", fix)
	}
	token, err := flow.GetAccessToken()
	if err == nil && token == "" {
		err = errStrangeReply
	}
	if err != nil {
		return "", explainLogin(endpoint, secret, err)
	}
	return token, nil
}

// explainLogin quotes no reply, which might repeat the signed request.
func explainLogin(endpoint string, secret kube.Secret, err error) error {
	var blocker *teardown.Blocker
	var reply *oapierror.GenericOpenAPIError
	what := "STACKIT's token service at " + endpoint
	switch {
	case errors.As(err, &blocker):
		return blocker
	case !errors.As(err, &reply):
		return teardown.Block(teardown.ReasonCloudUnavailable, what+": "+withoutReply(err), checkRoute)
	case reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return teardown.Block(teardown.ReasonCloudDenied, fmt.Sprintf("%s refuses the key with status %d", what, reply.StatusCode),
			fmt.Sprintf("put a valid key in key %q of %s", keyKey, secret.Ref))
	}
	return teardown.Block(teardown.ReasonCloudUnavailable, fmt.Sprintf("%s answers with status %d", what, reply.StatusCode), checkRoute)
}

// within gives the token request the context that the SDK leaves out.
type within struct {
	ctx  context.Context
	next http.RoundTripper
}

func (w within) RoundTrip(request *http.Request) (*http.Response, error) {
	return w.next.RoundTrip(request.WithContext(w.ctx))
}
