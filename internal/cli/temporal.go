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
)

const (
	temporalPatience = 5 * time.Second
	temporalReminder = 15 * time.Second
)

// temporalConnection is a client that connects on first use, and knows how to word its faults.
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
	ctx, cancel := context.WithTimeout(ctx, temporalPatience)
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

// await returns once Temporal can be used, or ctx ends. Meanwhile it says what is wrong.
func (t temporalConnection) await(ctx context.Context, logger *slog.Logger) {
	var reported time.Time
	for err := t.check(ctx); err != nil && ctx.Err() == nil; err = t.check(ctx) {
		if time.Since(reported) > temporalReminder {
			logger.Error("Waiting for Temporal", "error", err.Error())
			reported = time.Now()
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
