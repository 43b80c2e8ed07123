package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/outage"
)

const (
	temporalTimeout  = 5 * time.Second
	temporalReminder = 15 * time.Second
)

// temporalConnection is a client that connects on first use, and turns its errors into messages with a fix.
type temporalConnection struct {
	client.Client
	options client.Options
}

func newTemporal(options client.Options) (temporalConnection, error) {
	c, err := client.NewLazyClient(options)
	if err != nil {
		return temporalConnection{}, fmt.Errorf("cannot use Temporal at %s: %w. Fix: set --temporal-address or TEMPORAL_ADDRESS to its host:port", options.HostPort, err)
	}
	return temporalConnection{Client: c, options: options}, nil
}

// check returns nil if Temporal answers, accepts the credentials and has the namespace.
func (t temporalConnection) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	_, err := t.CheckHealth(ctx, nil)
	if err == nil {
		_, err = t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.options.Namespace})
	}
	var noNamespace *serviceerror.NamespaceNotFound
	var denied *serviceerror.PermissionDenied
	switch {
	case err == nil:
		return nil
	case errors.As(err, &noNamespace):
		return fmt.Errorf("there is no namespace %q in Temporal at %s. Fix: create it, or set --temporal-namespace or TEMPORAL_NAMESPACE",
			t.options.Namespace, t.options.HostPort)
	case errors.As(err, &denied):
		return fmt.Errorf("access to Temporal at %s is denied: %w. Fix: check TEMPORAL_API_KEY or the TEMPORAL_TLS_* variables", t.options.HostPort, err)
	}
	return fmt.Errorf("cannot reach Temporal at %s: %w. Fix: set --temporal-address or TEMPORAL_ADDRESS, check its TLS settings, "+
		"or use `decom run --local-temporal`", t.options.HostPort, err)
}

// monitor times Temporal's outages until ctx ends, and says what is wrong while one lasts.
func (t temporalConnection) monitor(ctx context.Context, clock *outage.Clock, logger *slog.Logger) {
	var reported time.Time
	clock.Watch(ctx, func(ctx context.Context) error {
		err := t.check(ctx)
		if err == nil {
			err = outage.Probe(ctx, t.Client)
		}
		switch {
		case err == nil && !reported.IsZero():
			logger.Info("Temporal answers again")
			reported = time.Time{}
		case err != nil && ctx.Err() == nil && time.Since(reported) > temporalReminder:
			logger.Error("Waiting for Temporal", "error", err.Error())
			reported = time.Now()
		}
		return err
	})
}
