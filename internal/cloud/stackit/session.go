package stackit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stackitcloud/stackit-sdk-go/core/oapierror"
	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	checkRoute = "check STACKIT's status page, and the worker's route to that address"
	noRestart  = "decom does not restart STACKIT's servers"
)

var errStrangeReply = errors.New("the reply is not the API's")

// session implements cloud.Seeker.
type session struct {
	api                      iaas.DefaultAPI
	account                  *quota.Account
	secret                   kube.Secret
	endpoint, token, project string
	detail                   detail
	// id is empty for a Machine that has no provider ID, until Seek has found its server.
	id       string
	observed teardown.ObservedState
	// listed is the list in which Seek found nothing.
	listed *iaas.ServerListResponse
	// removed is set once this session has seen the proof.
	removed bool
}

// Close implements cloud.Session. Connections belong to the Provider.
func (*session) Close() {}

// Pools implements cloud.Session. A shoot's Machines are in no API load balancer.
func (*session) Pools(context.Context) ([]teardown.Pool, error) { return nil, nil }

// Detach implements cloud.Session.
func (*session) Detach(context.Context, *cloud.Operation, []teardown.Pool) error { return nil }

// Attach implements cloud.Session.
func (*session) Attach(context.Context, *cloud.Operation, []teardown.Pool) error { return nil }

// Restarts implements cloud.Session. The machine controller replaces unhealthy machines without asking anybody.
func (*session) Restarts(context.Context) (teardown.Restarts, error) {
	return teardown.Restarts{Obstacle: noRestart}, nil
}

// Restart implements cloud.Session.
func (*session) Restart(_ context.Context, op *cloud.Operation, _ teardown.Restart) error {
	op.Refused = true
	return teardown.Block(teardown.ReasonCloudRefused, noRestart, "delete the Machine")
}

// confirmed returns the context for one change, which nothing delays after its confirmation.
func (s *session) confirmed(ctx context.Context, op *cloud.Operation) (context.Context, error) {
	prepaid, err := s.account.Prepay(ctx)
	if err != nil {
		return ctx, err
	}
	return prepaid, op.Confirm(ctx)
}

// whole turns the nil that the SDK makes of an empty reply into an error.
func whole[Reply any](reply *Reply, err error) (*Reply, error) {
	if err == nil && reply == nil {
		err = errStrangeReply
	}
	return reply, err
}

// intact refuses a list that the SDK accepts although it is null, or has an item with no ID, which could be the
// very one that is sought.
func intact[Item any](items []Item, id func(*Item) string) error {
	if items == nil || slices.ContainsFunc(items, func(item Item) bool { return id(&item) == "" }) {
		return errStrangeReply
	}
	return nil
}

// refusal returns the status of a failed call, and its message if the API itself sent it, and not a proxy.
func refusal(err error) (status int, message string, own bool) {
	var reply *oapierror.GenericOpenAPIError
	if !errors.As(err, &reply) {
		return 0, "", false
	}
	var body struct {
		Code int    `json:"code"`
		Msg  string `json:"msg"`
	}
	own = json.Unmarshal(reply.Body, &body) == nil && body.Code == reply.StatusCode
	return reply.StatusCode, body.Msg, own
}

func answered(err error, status int) bool {
	got, _, own := refusal(err)
	return own && got == status
}

// withoutReply words a call that got no usable answer. It leaves out the local port, which would make each
// attempt's blocker a new one.
func withoutReply(err error) string {
	var network *net.OpError
	var request *url.Error
	switch {
	case errors.As(err, &network):
		return network.Err.Error()
	case errors.As(err, &request):
		return teardown.Clip(request.Err.Error(), 200)
	}
	return errStrangeReply.Error()
}

// explain turns a failed call into a blocker. Of a reply it quotes only the message, since a server's description
// holds its user data.
func (s *session) explain(doing string, err error) error {
	var blocker *teardown.Blocker
	switch {
	case err == nil:
		return nil
	case errors.As(err, &blocker):
		return blocker
	}
	what := fmt.Sprintf("STACKIT at %s, %s in %s: ", s.endpoint, doing, s.scope())
	status, message, own := refusal(err)
	if status < http.StatusMultipleChoices {
		return teardown.Block(teardown.ReasonCloudUnavailable, what+withoutReply(err), checkRoute)
	}
	if what += fmt.Sprintf("status %d", status); own {
		what += ": " + teardown.Clip(strings.ReplaceAll(message, s.token, "[token]"), 300)
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return teardown.Block(teardown.ReasonCloudDenied, what, fmt.Sprintf("let the service account of %s do that in this project", s.secret.Ref))
	case status == http.StatusTooManyRequests:
		return teardown.Block(teardown.ReasonCloudUnavailable, what, "wait, or find what else uses up the project's API limit")
	case own && status == http.StatusNotFound:
		return teardown.Block(teardown.ReasonIdentity, what, s.checkScope())
	case own && status < http.StatusInternalServerError:
		return teardown.Block(teardown.ReasonCloudRefused, what, "remove that obstacle in the STACKIT Portal")
	}
	return teardown.Block(teardown.ReasonCloudUnavailable, what, checkRoute)
}

func (s *session) scope() string { return "project " + s.project + ", region " + s.detail.Region }

func (s *session) checkScope() string {
	return fmt.Sprintf("check the project in the provider ID or in key %q of the Secret, and the region and network of MachineClass %s; if they are right, %s",
		projectKey, s.detail.Class, s.releaseHint())
}

func (s *session) releaseHint() string {
	return teardown.ReleaseHint(teardown.Target{Namespace: s.detail.Namespace, Name: s.detail.Machine})
}
