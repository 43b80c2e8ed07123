package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// session is what both kinds of cloud.Session are built on.
type session struct {
	*shared
	instance teardown.Instance
	detail   detail
	secret   kube.Secret
	token    string
	project  *quota.Account
	api      *hcloud.Client
	// balancer is the latest reading, which spares a change that follows it a request.
	balancer *hcloud.LoadBalancer
}

// Close implements cloud.Session. Connections belong to the Provider.
func (*session) Close() {}

// DeleteDisks implements cloud.Session. A server's own disk is part of it, and volumes are somebody's data.
func (*session) DeleteDisks(context.Context, *cloud.Operation) ([]string, error) { return nil, nil }

func (s *session) clusterLabel() string { return "caph-cluster-" + s.detail.Cluster }

// owner stands for the project, which the API never names. A token belongs to one project for life.
func (s *session) owner() string { return "token " + fingerprint(s.token) }

func (s *session) seenWithThisToken() bool {
	return s.instance.Observed.Endpoint == s.options.Endpoint && s.instance.Observed.Owner == s.owner()
}

// seesNeighbour reports whether the token sees another server of the cluster. It asks by ID, since labels
// repeat across projects.
func (s *session) seesNeighbour(ctx context.Context) (bool, error) {
	for _, providerID := range s.instance.Neighbours {
		if id := parseProviderID(cloudKind, providerID); id != 0 {
			server, _, err := s.api.Server.GetByID(ctx, id)
			if err != nil || server != nil && server.Labels[s.clusterLabel()] == "owned" {
				return err == nil, s.explain("reading server "+decimal(id), err)
			}
		}
	}
	return false, nil
}

// request sends one change to the cloud.
type request func(context.Context) (*hcloud.Action, *hcloud.Response, error)

// submit sends a change once. It returns nil if its action has already succeeded.
func (s *session) submit(ctx context.Context, op *cloud.Operation, doing string, send request) error {
	prepaid, err := s.project.Prepay(ctx)
	if err != nil {
		return err
	}
	if err := op.Confirm(ctx); err != nil {
		return err
	}
	s.balancer = nil
	action, _, err := send(prepaid)
	if err != nil {
		return &sendError{s.explain(doing, err), err}
	}
	return s.follow(op, doing, action)
}

// sendError is a worded failure that still tells what the SDK said.
type sendError struct{ worded, cause error }

func (e *sendError) Error() string   { return e.worded.Error() }
func (e *sendError) Unwrap() []error { return []error{e.worded, e.cause} }

// resume looks once at the action under way, and returns nil when it is over.
func (s *session) resume(ctx context.Context, op *cloud.Operation, doing string) error {
	var actions []*hcloud.Action
	if id, err := strconv.ParseInt(op.Job, 10, 64); err == nil {
		actions, _, err = s.api.Action.List(ctx, hcloud.ActionListOpts{ID: []int64{id}})
		if err != nil && !hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
			return s.explain("reading action "+op.Job, err)
		}
	}
	if len(actions) == 0 {
		op.Job = ""
		return nil
	}
	return s.follow(op, doing, actions[0])
}

func (s *session) follow(op *cloud.Operation, doing string, action *hcloud.Action) error {
	op.Job = ""
	switch {
	case action == nil || action.ID == 0:
		return s.explain(doing, errStrangeReply)
	case action.Status == hcloud.ActionStatusSuccess:
		return nil
	case action.Status == hcloud.ActionStatusError:
		return teardown.Block(teardown.ReasonCloudRefused,
			fmt.Sprintf("Hetzner Cloud, %s: action %d failed: %s (%s)", doing, action.ID, s.quote(action.ErrorMessage), s.quote(action.ErrorCode)),
			"look at that action in the Hetzner Console")
	}
	op.Job = decimal(action.ID)
	return teardown.Wait("Hetzner Cloud to finish %s", doing)
}

var errStrangeReply = errors.New("the reply is not about what was asked")

// turnedAway reports an answer that comes before any work. A server fault or a lost reply may come after it.
func turnedAway(err error) bool {
	var failure hcloud.Error
	return errors.As(err, &failure) && failure.Response() != nil && failure.Response().StatusCode < http.StatusInternalServerError &&
		failure.Code != hcloud.ErrorCodeTimeout
}

// quote makes text from a reply fit for a message.
func (s *session) quote(text string) string {
	return teardown.Clip(strings.ReplaceAll(text, s.token, "[token]"), 300)
}

// explain turns a failed call into a blocker.
func (s *session) explain(doing string, err error) error {
	var blocker *teardown.Blocker
	switch {
	case err == nil:
		return nil
	case errors.As(err, &blocker):
		return blocker
	case hcloud.IsError(err, hcloud.ErrorCodeLocked, hcloud.ErrorCodeConflict):
		return teardown.Wait("another action to end before %s", doing)
	}
	// The SDK's text has a correlation ID, which would make each attempt's blocker a new one.
	text := s.quote(hcloud.StabilizeError(err).Error())
	what := fmt.Sprintf("Hetzner Cloud at %s, %s: %s", s.options.Endpoint, doing, text)
	switch {
	case hcloud.IsError(err, hcloud.ErrorCodeUnauthorized, hcloud.ErrorCodeForbidden, "token_readonly"):
		return teardown.Block(teardown.ReasonCloudDenied, what,
			fmt.Sprintf("put a Read & Write token of the cluster's project in key %q of %s", s.detail.Keys.Token, s.secret.Ref))
	case hcloud.IsError(err, hcloud.ErrorCodeRateLimitExceeded):
		return teardown.Block(teardown.ReasonCloudUnavailable, what, "wait, or find what else uses up the project's API limit")
	case turnedAway(err):
		return teardown.Block(teardown.ReasonCloudRefused, what, "remove that obstacle in the Hetzner Console")
	}
	return teardown.Block(teardown.ReasonCloudUnavailable, what, "check Hetzner's status page, and the worker's route to that address")
}

func (s *session) wrongProject(what string) error {
	return teardown.Block(teardown.ReasonIdentity,
		fmt.Sprintf("the token in %s does not see %s, and nothing shows that it is of the cluster's project", s.secret.Ref, what),
		"put a token of the right project there; if it is right, run `decom release` for the Machine")
}
