// Package webhook posts JSON to an address that an administrator has named. No error of it has a credential, more of
// the address than its host, or anything of the answer but its status.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/decom/decom/internal/bounded"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	// Timeout bounds one request with its answer.
	Timeout      = 20 * time.Second
	largestReply = bounded.MiB(1)
	// longestRetryAfter keeps an answer from putting the next request off for ever.
	longestRetryAfter = 5 * time.Minute
)

// Endpoint is an address with its credentials.
type Endpoint struct {
	address *url.URL
	signer  *standardwebhooks.Webhook
	token   string
}

// NewEndpoint words its error as what is wrong with the address, which it does not repeat.
func NewEndpoint(address string) (Endpoint, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" {
		return Endpoint{}, errors.New("is not a URL that begins with https:// or http://")
	}
	return Endpoint{address: parsed}, nil
}

// Host is all of the address that may be shown. Its path or query is often a credential.
func (e Endpoint) Host() string { return e.address.Host }

// Signs reports whether requests are signed.
func (e Endpoint) Signs() bool { return e.signer != nil }

// SignWith takes the signing key from a Secret: whsec_ and base64, as Standard Webhooks writes one, or any other text as
// its own bytes.
func (e *Endpoint) SignWith(secret kube.Secret, key string) error {
	text, err := secret.Required(key)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(text, "whsec_") {
		e.signer, err = standardwebhooks.NewWebhookRaw([]byte(text))
		return err
	}
	if e.signer, err = standardwebhooks.NewWebhook(text); err != nil {
		return secret.Invalid(key, "begins with whsec_, but does not go on in base64", "store the whole key")
	}
	return nil
}

// AuthoriseWith takes a bearer token from a Secret.
func (e *Endpoint) AuthoriseWith(secret kube.Secret, key string) (err error) {
	if e.token, err = secret.Required(key); strings.ContainsFunc(e.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return secret.Invalid(key, "has a space, a line break or a character that is not ASCII", "store only the token, without the word Bearer")
	}
	return err
}

// Answer is a receiver's word that it has taken a request.
type Answer struct {
	Status int
	// RetryAfter is how long it asks to be left alone, or 0.
	RetryAfter time.Duration
}

// Failure is any other end of a request.
type Failure struct {
	What, Fix string
	// Passing means that the same request may well succeed later.
	Passing    bool
	RetryAfter time.Duration
}

func (f *Failure) Error() string { return f.What + ". Fix: " + f.Fix }

// Post sends a body. id is the same for every repetition of the request, and is made by decom, so that no header has text
// from a cluster. The error is a *Failure.
func (e Endpoint) Post(ctx context.Context, id string, body []byte) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request, err := e.request(ctx, id, body)
	if err != nil {
		return Answer{}, &Failure{What: "no request can be made for " + e.Host(), Fix: "correct the URL"}
	}
	// A transport of its own keeps no connection, and unlike a client it follows no redirect, which would take the
	// credentials to an address that nobody has named.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 64 << 10}
	reply, err := bounded.Transport{Next: transport, Limit: largestReply}.RoundTrip(request)
	if err != nil {
		return Answer{}, e.explain(ctx, err)
	}
	defer reply.Body.Close()
	return e.judge(reply)
}

func (e Endpoint) request(ctx context.Context, id string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now, header := time.Now(), request.Header
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", kube.FieldManager)
	header.Set("Idempotency-Key", id)
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if password, set := e.address.User.Password(); set {
		request.SetBasicAuth(e.address.User.Username(), password)
	}
	if e.token != "" {
		header.Set("Authorization", "Bearer "+e.token)
	}
	if e.signer != nil {
		signature, err := e.signer.Sign(id, now, body)
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
		return request, err
	}
	return request, nil
}

// explain quotes only the errors of this side's own network and TLS. Any other may repeat what the receiver has sent.
func (e Endpoint) explain(ctx context.Context, err error) *Failure {
	failure := &Failure{What: e.Host() + " gave no valid answer", Fix: "check that the receiver runs, and that decom's workers can reach it", Passing: true}
	network, isNetwork := errors.AsType[*net.OpError](err)
	certificate, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.As(err, new(*bounded.TooLargeError)):
		return &Failure{What: fmt.Sprintf("%s answered with more than %d MiB", e.Host(), largestReply), Fix: "have it answer with a short body, or with none"}
	case ctx.Err() != nil:
		failure.What = e.Host() + " did not answer in time"
	case isCertificate:
		failure.What = e.Host() + " has a certificate that decom does not trust: " + teardown.Clip(teardown.OneLine(certificate.Err.Error()), 200)
		failure.Fix = "correct the certificate, or give the workers its authority in SSL_CERT_DIR"
	case isNetwork:
		failure.What = e.Host() + " cannot be reached: " + kube.Message(network.Err)
	}
	return failure
}

func (e Endpoint) judge(reply *http.Response) (Answer, error) {
	seconds, _ := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 32)
	status, retryAfter := reply.StatusCode, min(time.Duration(seconds)*time.Second, longestRetryAfter)
	failure := &Failure{What: strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.Host(), status, http.StatusText(status))), Fix: "read the receiver's log", RetryAfter: retryAfter}
	switch {
	case status/100 == 2:
		return Answer{Status: status, RetryAfter: retryAfter}, nil
	case status/100 == 3:
		failure.Fix = "name the final URL, since decom follows no redirect"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		failure.Fix = "check that both sides have the same signing key and token"
	case status/100 == 5 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		failure.Passing = true
	}
	return Answer{}, failure
}
