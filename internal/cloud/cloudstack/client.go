package cloudstack

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/decom/decom/internal/bounded"
	"github.com/decom/decom/internal/teardown"
)

const (
	requestTimeout = 20 * time.Second
	signatureLife  = 10 * time.Minute
	largestReply   = bounded.MiB(16)
)

// caller is all that the adapter needs of a CloudStack client, so that another can replace this file.
type caller interface {
	// call sends one command and returns the value inside the reply's envelope. Its errors are *apiError,
	// and hold no credential.
	call(ctx context.Context, command string, params url.Values) (json.RawMessage, error)
	// hide takes the credentials out of a text that came from the server.
	hide(text string) string
	close()
}

type credentials struct {
	endpoint, key, secret string
	skipVerify            bool
}

type httpCaller struct {
	credentials
	client *http.Client
}

func newCaller(c credentials) caller {
	return &httpCaller{credentials: c, client: &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: c.skipVerify}},
		// A redirect would carry a signed request to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (h *httpCaller) close() { h.client.CloseIdleConnections() }

func (h *httpCaller) call(ctx context.Context, command string, params url.Values) (json.RawMessage, error) {
	form := url.Values{
		"command": {command}, "apiKey": {h.key}, "response": {"json"},
		"signatureversion": {"3"}, "expires": {time.Now().Add(signatureLife).UTC().Format(time.RFC3339)},
	}
	maps.Copy(form, params)
	signature := sign(form, h.secret)
	form.Set("signature", signature)

	value, failure := h.post(ctx, form)
	if failure != nil {
		failure.command, failure.Text = command, h.hide(strings.ReplaceAll(failure.Text, signature, "[hidden]"))
		return nil, failure
	}
	return value, nil
}

// hide is needed because servers and proxies quote requests in their errors, also in the lower case that is signed.
func (h *httpCaller) hide(text string) string {
	patterns := []string{`signature["']?\s*[=:]\s*["'\[]?[\w%+/=]+`}
	for _, secret := range []string{h.key, h.secret} {
		patterns = append(patterns, regexp.QuoteMeta(secret), regexp.QuoteMeta(url.QueryEscape(secret)))
	}
	secrets, err := regexp.Compile("(?i)" + strings.Join(patterns, "|"))
	if err != nil {
		return "[hidden]"
	}
	return secrets.ReplaceAllString(text, "[hidden]")
}

// post sends everything as a form, which keeps the key out of URLs, and so out of logs and errors.
func (h *httpCaller) post(ctx context.Context, form url.Values) (json.RawMessage, *apiError) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, &apiError{Text: err.Error()}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := h.client.Do(request)
	if err != nil {
		return nil, &apiError{Text: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	body, err := bounded.Body(response, largestReply)
	if err != nil {
		return nil, &apiError{Text: err.Error()}
	}
	return openEnvelope(response.StatusCode, body)
}

// openEnvelope is strict, since a proxy's empty object must not pass for an empty list.
func openEnvelope(status int, body []byte) (json.RawMessage, *apiError) {
	var envelope map[string]json.RawMessage
	if json.Unmarshal(body, &envelope) == nil && len(envelope) == 1 {
		for key, value := range envelope {
			var failure apiError
			switch {
			case !strings.HasSuffix(key, "response") || !strings.HasPrefix(string(value), "{") || json.Unmarshal(value, &failure) != nil:
			case failure.Code != 0:
				return nil, &failure
			case status == http.StatusOK:
				return value, nil
			}
		}
	}
	return nil, &apiError{Text: fmt.Sprintf("HTTP %d with %s that are not CloudStack's JSON", status, teardown.Count(len(body), "byte"))}
}
