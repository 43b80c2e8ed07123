package runs

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"

	"github.com/decom/decom/internal/teardown"
)

// lockedNamespace lacks some search attributes, and lets nobody add them.
type lockedNamespace struct {
	client.Client
	lacks []string
	down  error
	// starts has the number of attributes of each attempt to start a run.
	starts []int
}

func (n *lockedNamespace) CountWorkflow(_ context.Context, request *workflowservice.CountWorkflowExecutionsRequest) (*workflowservice.CountWorkflowExecutionsResponse, error) {
	if slices.ContainsFunc(n.lacks, func(name string) bool { return strings.Contains(request.GetQuery(), name) }) {
		return nil, serviceerror.NewInvalidArgument("invalid search attribute")
	}
	return nil, n.down
}

func (n *lockedNamespace) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, _ any, _ ...any) (client.WorkflowRun, error) {
	if n.starts = append(n.starts, options.TypedSearchAttributes.Size()); len(n.lacks) > 0 && options.TypedSearchAttributes.Size() > 0 {
		return nil, serviceerror.NewInvalidArgument("no mapping defined")
	}
	return nil, n.down
}

func (*lockedNamespace) OperatorService() operatorservice.OperatorServiceClient { return noOperator{} }

type noOperator struct {
	operatorservice.OperatorServiceClient
}

func (noOperator) AddSearchAttributes(context.Context, *operatorservice.AddSearchAttributesRequest, ...grpc.CallOption) (*operatorservice.AddSearchAttributesResponse, error) {
	return nil, serviceerror.NewPermissionDenied("not an operator", "")
}

func TestARefusedRegistrationSaysWhatToAdd(t *testing.T) {
	var log strings.Builder
	RegisterAttributes(t.Context(), &lockedNamespace{lacks: []string{"DecomRole", "DecomBlocked"}}, "ops", slog.New(slog.NewTextHandler(&log, nil)))
	require.Contains(t, log.String(), "`temporal operator search-attribute create --namespace ops --name DecomRole --type Keyword --name DecomBlocked --type Bool`")

	log.Reset()
	RegisterAttributes(t.Context(), &lockedNamespace{}, "ops", slog.New(slog.NewTextHandler(&log, nil)))
	require.Empty(t, log.String(), "nothing is asked of a namespace that has them")
}

func TestOnlyARefusalDropsTheAttributes(t *testing.T) {
	for _, test := range []struct {
		namespace *lockedNamespace
		starts    []int
	}{
		{&lockedNamespace{}, []int{5}},
		{&lockedNamespace{lacks: []string{"DecomStep"}}, []int{5, 0}},
		{&lockedNamespace{down: errors.New("away")}, []int{5}},
	} {
		_, err := Start(t.Context(), test.namespace, teardown.Machine{}, client.StartWorkflowOptions{}, "Decommission", teardown.Request{})
		require.Equal(t, test.namespace.down, err)
		require.Equal(t, test.starts, test.namespace.starts)
		missing, err := MissingAttributes(t.Context(), test.namespace)
		require.Equal(t, test.namespace.down, err)
		require.Equal(t, test.namespace.lacks, missing)
	}
}
