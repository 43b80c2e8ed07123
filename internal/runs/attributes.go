package runs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"
	"google.golang.org/grpc/codes"

	"github.com/decom/decom/internal/teardown"
)

const attributesInterval = 10 * time.Second

var attributeNames = []string{
	teardown.ClusterAttribute, teardown.MachineAttribute, teardown.RoleAttribute, teardown.StepAttribute, teardown.BlockedAttribute,
}

func attributeType(name string) enums.IndexedValueType {
	if name == teardown.BlockedAttribute {
		return enums.INDEXED_VALUE_TYPE_BOOL
	}
	return enums.INDEXED_VALUE_TYPE_KEYWORD
}

// Attributes returns the search attributes of a Machine's run that has not begun. They name every one, since a run later sets
// only those that Temporal has accepted at its start.
func Attributes(machine teardown.Target, role string) sdk.SearchAttributes {
	return sdk.NewSearchAttributes(
		sdk.NewSearchAttributeKeyKeyword(teardown.ClusterAttribute).ValueSet(machine.Cluster),
		sdk.NewSearchAttributeKeyKeyword(teardown.MachineAttribute).ValueSet(machine.Name),
		sdk.NewSearchAttributeKeyKeyword(teardown.RoleAttribute).ValueSet(role),
		sdk.NewSearchAttributeKeyKeyword(teardown.StepAttribute).ValueSet(teardown.NoStep),
		sdk.NewSearchAttributeKeyBool(teardown.BlockedAttribute).ValueSet(false),
	)
}

// Start starts a Machine's workflow with decom's search attributes, or without if Temporal does not know them all.
func Start[Input any](ctx context.Context, c client.Client, m teardown.Machine, options client.StartWorkflowOptions, workflow string, input Input) (client.WorkflowRun, error) {
	searchable := options
	searchable.TypedSearchAttributes = Attributes(m.Target, m.Role())
	run, err := c.ExecuteWorkflow(ctx, searchable, workflow, input)
	if isInvalid(err) {
		return c.ExecuteWorkflow(ctx, options, workflow, input)
	}
	return run, err
}

func isInvalid(err error) bool {
	var invalid *serviceerror.InvalidArgument
	return errors.As(err, &invalid)
}

// hasAttributes tests for the attributes with a list query, which needs no more rights than listing runs.
func hasAttributes(ctx context.Context, c client.Client, names ...string) (bool, error) {
	terms := []string{"WorkflowId = 'none'"}
	for _, name := range names {
		terms = append(terms, name+" IS NOT NULL")
	}
	ctx, cancel := context.WithTimeout(ctx, attributesInterval)
	defer cancel()
	_, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: strings.Join(terms, " AND ")})
	if isInvalid(err) {
		return false, nil
	}
	return err == nil, err
}

// MissingAttributes returns those of decom's search attributes that the client's namespace lacks.
func MissingAttributes(ctx context.Context, c client.Client) ([]string, error) {
	if all, err := hasAttributes(ctx, c, attributeNames...); all || err != nil {
		return nil, err
	}
	var missing []string
	for _, name := range attributeNames {
		has, err := hasAttributes(ctx, c, name)
		if err != nil {
			return nil, err
		}
		if !has {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// AttributesFix returns the advice that tells an administrator how to add search attributes.
func AttributesFix(namespace string, missing []string) string {
	command := "temporal operator search-attribute create --namespace " + namespace
	for _, name := range missing {
		command += fmt.Sprintf(" --name %s --type %s", name, attributeType(name))
	}
	return "run `" + command + "`, or add them in Temporal Cloud's settings of the namespace"
}

// RegisterAttributes adds the search attributes that the namespace lacks. It waits for a Temporal that is away, and
// gives up on one that refuses.
func RegisterAttributes(ctx context.Context, c client.Client, namespace string, logger *slog.Logger) {
	for {
		missing, err := MissingAttributes(ctx, c)
		if len(missing) > 0 {
			err = addAttributes(ctx, c, namespace, missing)
		}
		switch serviceerror.ToStatus(err).Code() {
		case codes.OK:
			return
		case codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented, codes.InvalidArgument, codes.FailedPrecondition:
			if len(missing) == 0 {
				missing = attributeNames
			}
			logger.Warn("Runs go without search attributes, since Temporal does not let decom add them. Fix: "+AttributesFix(namespace, missing),
				"error", err.Error())
			return
		default:
			logger.Debug("Could not add the search attributes yet", "error", err.Error())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(attributesInterval):
		}
	}
}

func addAttributes(ctx context.Context, c client.Client, namespace string, names []string) error {
	request := &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: map[string]enums.IndexedValueType{}}
	for _, name := range names {
		request.SearchAttributes[name] = attributeType(name)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := c.OperatorService().AddSearchAttributes(ctx, request)
	return err
}

// WatchAttributes returns a function that reports whether Temporal still had decom's search attributes some seconds
// ago. The function returns true unless Temporal has said that they are missing.
func WatchAttributes(ctx context.Context, c client.Client) func() bool {
	var lost atomic.Bool
	go func() {
		for ticks := time.Tick(attributesInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if has, err := hasAttributes(ctx, c, attributeNames...); err == nil {
				lost.Store(!has)
			}
		}
	}()
	return func() bool { return !lost.Load() }
}
