package compat

import (
	"go/ast"
	"go/types"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/cloud/aws"
	"github.com/decom/decom/internal/cloud/hetzner"
	"github.com/decom/decom/internal/cloud/stackit"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

// registry keeps the signature of each workflow and activity under its registered name.
type registry struct {
	worker.Registry
	signatures map[string]reflect.Type
}

func (r registry) RegisterWorkflowWithOptions(function any, options workflow.RegisterOptions) {
	r.signatures["workflow "+options.Name] = reflect.TypeOf(function)
}

func (r registry) RegisterActivityWithOptions(function any, options activity.RegisterOptions) {
	r.signatures["activity "+options.Name] = reflect.TypeOf(function)
}

func TestReleasedWorkflowsAndActivitiesKeepTheirNamesAndPayloads(t *testing.T) {
	product, today := productSource(t), facts{}
	registered := registry{signatures: map[string]reflect.Type{}}
	workflows.Register(registered)
	new(activities.Activities).Register(registered)

	// All steps have the same payloads, so those are listed for one of them.
	const listed = "activity finish"
	for name, signature := range registered.signatures {
		if name != listed && signature == registered.signatures[listed] {
			today.add(name, "as "+listed)
			continue
		}
		// The first parameter is the context, and the last result is the error.
		require.LessOrEqual(t, signature.NumIn(), 2, name)
		today.add(name, "registered")
		if signature.NumIn() == 2 {
			today.addShape(name+" input $", product.typeOf(signature.In(1)))
		}
		if signature.NumOut() == 2 {
			today.addShape(name+" result $", product.typeOf(signature.Out(0)))
		}
	}
	assertKept(t, "payloads.txt", today)
}

func TestReleasedDocumentsKeepTheirJSON(t *testing.T) {
	product, today := productSource(t), facts{}
	for name, document := range map[string]reflect.Type{
		"heartbeat":                           reflect.TypeFor[teardown.Progress](),
		"signal " + teardown.BlockerSignal:    reflect.TypeFor[teardown.BlockerUpdate](),
		"update":                              reflect.TypeFor[teardown.Intervention](),
		"memo " + teardown.ReportMemo:         reflect.TypeFor[teardown.Report](),
		"annotation decom.dev/record":         reflect.TypeFor[teardown.Record](),
		"output of status, list and history":  reflect.TypeFor[runs.Run](),
		"output of plan":                      reflect.TypeFor[teardown.Plan](),
		"output of plan for a set":            reflect.TypeFor[maintenance.SetPlan](),
		"v1alpha1 Maintenance":                reflect.TypeFor[v1alpha1.Maintenance](),
		"receipt":                             reflect.TypeFor[teardown.Receipt](),
		"notification":                        reflect.TypeFor[teardown.Notification](),
		"request to a custom step":            reflect.TypeFor[teardown.CustomRequest](),
		"memo " + teardown.AftermathMemo:      reflect.TypeFor[teardown.Aftermath](),
		"v1alpha1 CustomStep":                 reflect.TypeFor[v1alpha1.CustomStep](),
		"output of check":                     reflect.TypeFor[check.Finding](),
		"v1alpha1 MachineRemediation":         reflect.TypeFor[v1alpha1.MachineRemediation](),
		"v1alpha1 MachineRemediationTemplate": reflect.TypeFor[v1alpha1.MachineRemediationTemplate](),
	} {
		today.addShape(name+" $", product.typeOf(document))
	}
	// The other documents have unexported types, which are found by how they are used.
	for _, written := range argumentsOf(product[module+"/internal/cli"], "writeJSON") {
		if named, ok := written.(*types.Named); ok && !named.Obj().Exported() {
			today.addShape("output of an intervention $", named)
		}
	}
	for cloud, adapter := range map[string]reflect.Type{
		"aws": reflect.TypeFor[aws.Provider](), "hetzner": reflect.TypeFor[hetzner.Provider](), "stackit": reflect.TypeFor[stackit.Provider](),
	} {
		for _, detail := range argumentsOf(product[adapter.PkgPath()], "Marshal") {
			today.addShape("detail of "+cloud+" $", detail)
		}
	}
	assertKept(t, "documents.txt", today)
}

// argumentsOf returns the type of the last argument in each of a package's calls to functions of this name.
func argumentsOf(pkg *packages.Package, function string) []types.Type {
	var arguments []types.Type
	for expression := range pkg.TypesInfo.Types {
		if call, ok := expression.(*ast.CallExpr); ok {
			if callee := typeutil.StaticCallee(pkg.TypesInfo, call); callee != nil && callee.Name() == function {
				arguments = append(arguments, pkg.TypesInfo.TypeOf(call.Args[len(call.Args)-1]))
			}
		}
	}
	return arguments
}
