package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	schedulepb "go.temporal.io/api/schedule/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const capiVersion = "cluster.x-k8s.io/v1beta2"

var servedKinds = map[string][]string{
	"v1": {"Namespace", "ConfigMap"}, "coordination.k8s.io/v1": {"Lease"},
	capiVersion: {"Machine", "Cluster", "MachineDrainRule", "MachineHealthCheck"},
}

// fakeKubernetes serves discovery and reads. It accepts and records each write, but stores none.
type fakeKubernetes struct {
	objects []unstructured.Unstructured
	// namespaced refuses a list of all namespaces' Machines.
	namespaced bool

	mu     sync.Mutex
	writes []string
}

// serveKubernetes isolates the test, and gives it a management cluster whose context has the namespace default.
func serveKubernetes(t *testing.T, k *fakeKubernetes, objects ...string) {
	isolate(t)
	for _, name := range []string{"default", "kube-system", "decom-system", "prod", "staging"} {
		objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, uid: uid-%[1]s}}`, name))
	}
	k.objects = make([]unstructured.Unstructured, len(objects))
	for i, text := range objects {
		require.NoError(t, yaml.Unmarshal([]byte(text), &k.objects[i].Object))
	}
	server := httptest.NewServer(k)
	t.Cleanup(server.Close)
	require.NoError(t, os.WriteFile(os.Getenv("KUBECONFIG"), fmt.Appendf(nil,
		`{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"k"}}],"clusters":[{"name":"k","cluster":{"server":%q}}]}`, server.URL), 0o600))
}

func (k *fakeKubernetes) written() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.writes)
}

func (k *fakeKubernetes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := k.answer(r)
	w.Header().Set("Content-Type", "application/json")
	if failure, failed := reply.(metav1.Status); failed {
		failure.TypeMeta, failure.Status = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, metav1.StatusFailure
		w.WriteHeader(int(failure.Code))
		reply = failure
	}
	_ = json.NewEncoder(w).Encode(reply)
}

var resourcePath = regexp.MustCompile(`^/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))??(?:/([^/]+))?(?:/([^/]+))?$`)

func (k *fakeKubernetes) answer(r *http.Request) any {
	parts := resourcePath.FindStringSubmatch(r.URL.Path)
	if r.URL.Path == "/api" {
		return metav1.APIVersions{Versions: []string{"v1"}}
	}
	if parts == nil {
		var groups metav1.APIGroupList
		for groupVersion := range servedKinds {
			if group, version, ok := strings.Cut(groupVersion, "/"); ok {
				groups.Groups = append(groups.Groups, metav1.APIGroup{Name: group, Versions: []metav1.GroupVersionForDiscovery{{GroupVersion: groupVersion, Version: version}}})
			}
		}
		return groups
	}
	groupVersion, namespace, resource, name := parts[1]+parts[2], parts[3], parts[4], parts[5]
	served, kind := metav1.APIResourceList{GroupVersion: groupVersion}, ""
	for _, each := range servedKinds[groupVersion] {
		plural := strings.ToLower(each) + "s"
		served.APIResources = append(served.APIResources, metav1.APIResource{Name: plural, Kind: each, Namespaced: each != "Namespace"})
		if plural == resource {
			kind = each
		}
	}
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	var found []map[string]any
	for _, object := range k.objects {
		if object.GetKind() == kind && (namespace == "" || object.GetNamespace() == namespace) && (name == "" || object.GetName() == name) &&
			selector.Matches(labels.Set(object.GetLabels())) {
			found = append(found, object.Object)
		}
	}
	switch {
	case resource == "":
		return served
	case r.Method != http.MethodGet:
		k.mu.Lock()
		defer k.mu.Unlock()
		k.writes = append(k.writes, r.Method+" "+r.URL.Path)
		return metav1.TypeMeta{APIVersion: groupVersion, Kind: kind}
	case k.namespaced && kind == "Machine" && namespace == "":
		return metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden}
	case name == "":
		return map[string]any{"apiVersion": groupVersion, "kind": kind + "List", "items": found}
	case len(found) == 0:
		return metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound}
	}
	return found[0]
}

func machineObject(namespace, name, node, providerID string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: Machine, metadata: {namespace: %s, name: %s, uid: uid-%[3]s},
  spec: {clusterName: demo, providerID: %q}, status: {nodeRef: {name: %q}}}`, capiVersion, namespace, name, providerID, node)
}

// fakeTemporal has runs, which it lists in the order given, and Schedules.
type fakeTemporal struct {
	workflowservice.UnimplementedWorkflowServiceServer
	runs []*workflowpb.WorkflowExecutionInfo

	mu        sync.Mutex
	schedules []string
}

// serveTemporal must follow isolate or serveKubernetes.
func serveTemporal(t *testing.T, all ...runs.Run) *fakeTemporal {
	temporal := &fakeTemporal{}
	for _, run := range all {
		memo, err := converter.GetDefaultDataConverter().ToPayload(run.Report)
		require.NoError(t, err)
		info := &workflowpb.WorkflowExecutionInfo{
			Execution: &common.WorkflowExecution{WorkflowId: run.WorkflowID, RunId: run.RunID}, Status: enums.WORKFLOW_EXECUTION_STATUS_RUNNING,
			SearchAttributes: &common.SearchAttributes{},
			StartTime:        timestamppb.New(run.Started), Memo: &common.Memo{Fields: map[string]*common.Payload{teardown.ReportMemo: memo}},
		}
		if !run.Open() {
			info.Status, info.CloseTime = enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, timestamppb.New(run.Finished)
		}
		temporal.runs = append(temporal.runs, info)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, healthy := grpc.NewServer(), health.NewServer()
	healthy.SetServingStatus("temporal.api.workflowservice.v1.WorkflowService", grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, healthy)
	workflowservice.RegisterWorkflowServiceServer(server, temporal)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	t.Setenv("TEMPORAL_ADDRESS", listener.Addr().String())
	return temporal
}

func (*fakeTemporal) GetSystemInfo(context.Context, *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{}, nil
}

func (*fakeTemporal) DescribeNamespace(context.Context, *workflowservice.DescribeNamespaceRequest) (*workflowservice.DescribeNamespaceResponse, error) {
	return &workflowservice.DescribeNamespaceResponse{}, nil
}

func (f *fakeTemporal) ListWorkflowExecutions(_ context.Context, r *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	query, page := r.GetQuery(), &workflowservice.ListWorkflowExecutionsResponse{}
	for _, info := range f.runs {
		wanted := !strings.Contains(query, "ExecutionStatus") || strings.Contains(query, "!=") == (info.GetCloseTime() != nil)
		if wanted && strings.HasPrefix(info.GetExecution().GetWorkflowId(), strings.Split(query, "'")[1]) {
			page.Executions = append(page.Executions, info)
		}
	}
	return page, nil
}

func (f *fakeTemporal) DescribeWorkflowExecution(_ context.Context, r *workflowservice.DescribeWorkflowExecutionRequest) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	for _, info := range f.runs {
		if info.GetExecution().GetWorkflowId() == r.GetExecution().GetWorkflowId() {
			return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: info, ExecutionConfig: &workflowpb.WorkflowExecutionConfig{}}, nil
		}
	}
	return nil, status.Error(codes.NotFound, "no such workflow")
}

// setSchedules replaces the Schedules, and returns those that there were.
func (f *fakeTemporal) setSchedules(ids ...string) (were []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	were, f.schedules = f.schedules, ids
	return were
}

func (f *fakeTemporal) DescribeSchedule(_ context.Context, r *workflowservice.DescribeScheduleRequest) (*workflowservice.DescribeScheduleResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.schedules, r.GetScheduleId()) {
		return nil, status.Error(codes.NotFound, "no such Schedule")
	}
	action := &schedulepb.ScheduleAction{Action: &schedulepb.ScheduleAction_StartWorkflow{StartWorkflow: &workflowpb.NewWorkflowExecutionInfo{}}}
	return &workflowservice.DescribeScheduleResponse{Schedule: &schedulepb.Schedule{Action: action}, Info: &schedulepb.ScheduleInfo{}}, nil
}

func (f *fakeTemporal) DeleteSchedule(_ context.Context, r *workflowservice.DeleteScheduleRequest) (*workflowservice.DeleteScheduleResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.schedules = slices.DeleteFunc(f.schedules, func(id string) bool { return id == r.GetScheduleId() })
	return &workflowservice.DeleteScheduleResponse{}, nil
}

// succeeds runs a command line that must end with 0, and returns its stdout.
func succeeds(t *testing.T, line string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	assert.Zero(t, Main(strings.Fields(line), &stdout, &stderr), "%s: %s", line, &stderr)
	return stdout.String()
}
