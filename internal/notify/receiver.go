// Package notify delivers notifications to the receivers that Secrets describe.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// The keys of a receiver's Secret. Only the first is required.
const (
	urlKey     = "url"
	formatKey  = "format"
	eventsKey  = "events"
	signingKey = "signing-key"
	tokenKey   = "token"
)

// Format is how a receiver wants its messages.
type Format string

// The formats.
const (
	JSON  Format = "json"
	Slack Format = "slack"
)

// Receiver is where notifications go.
type Receiver struct {
	webhook.Endpoint
	Format Format
	Events []teardown.Event
}

// Read reads a receiver's Secret afresh.
func Read(ctx context.Context, reader client.Reader, namespace, name string) (r Receiver, _ error) {
	secret, err := kube.GetSecret(ctx, reader, kube.SecretRef(namespace, name), "create it with the key url, or take it out of notifySecrets")
	if err != nil {
		return r, err
	}
	address, err := secret.Required(urlKey)
	if err != nil {
		return r, err
	}
	if r.Endpoint, err = webhook.NewEndpoint(address); err != nil {
		return r, secret.Invalid(urlKey, err.Error(), "store the receiver's whole URL")
	}
	if r.Format = Format(strings.ToLower(cmp.Or(secret.Optional(formatKey), string(JSON)))); r.Format != JSON && r.Format != Slack {
		return r, secret.Invalid(formatKey, "is not a format", "write json or slack")
	}
	if r.Events, err = eventsIn(secret); err != nil {
		return r, err
	}
	if secret.Has(signingKey) {
		err = r.SignWith(secret, signingKey)
	}
	if err == nil && secret.Has(tokenKey) {
		err = r.AuthoriseWith(secret, tokenKey)
	}
	return r, err
}

func eventsIn(secret kube.Secret) (events []teardown.Event, _ error) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(secret.Optional(eventsKey)), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if !slices.Contains(teardown.Events(), teardown.Event(word)) {
			return nil, secret.Invalid(eventsKey, "has a word that is no event", fmt.Sprintf("list some of %v, with commas between them", teardown.Events()))
		}
		events = append(events, teardown.Event(word))
	}
	if len(events) == 0 {
		return teardown.Events(), nil
	}
	return events, nil
}

// Wants reports whether the receiver has asked for an event. One that wants every run's end also wants those with leftovers.
func (r Receiver) Wants(event teardown.Event) bool {
	return slices.Contains(r.Events, event) || event == teardown.EventLeftOver && slices.Contains(r.Events, teardown.EventFinished)
}

// Deliver returns nil once the receiver has taken the notification.
func (r Receiver) Deliver(ctx context.Context, notification teardown.Notification) error {
	body, err := json.Marshal(notification)
	if r.Format == Slack {
		body, err = json.Marshal(forSlack(notification))
	}
	if err == nil {
		_, err = r.Post(ctx, notification.ID, body)
	}
	return err
}
