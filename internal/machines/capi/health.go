package capi

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	skipRebootAnnotation = "decom.dev/skip-reboot"
	// replacementCondition is False on an InfraMachine whose provider wants it replaced.
	replacementCondition = "DeleteMachineSucceeded"
	requestKind          = "MachineRemediation"
	crdRecheck           = 30 * time.Second
)

func describeHealth(machine *clusterv1.Machine) teardown.MachineHealth {
	conditions := machine.Status.Conditions
	health := teardown.MachineHealth{
		CheckFailed: meta.IsStatusConditionFalse(conditions, clusterv1.MachineHealthCheckSucceededCondition),
		OwnerAsked:  meta.IsStatusConditionFalse(conditions, clusterv1.MachineOwnerRemediatedCondition),
	}
	if verdict := meta.FindStatusCondition(conditions, clusterv1.MachineHealthCheckSucceededCondition); health.CheckFailed {
		health.Verdict = teardown.Condition{Type: verdict.Type, Reason: teardown.Clip(verdict.Reason, 100), Message: teardown.Clip(teardown.OneLine(verdict.Message), 300)}
	}
	if machine.Status.NodeInfo != nil {
		health.BootID = machine.Status.NodeInfo.BootID
	}
	if metav1.HasAnnotation(machine.ObjectMeta, clusterv1.RemediateMachineAnnotation) {
		health.ReplacementAsked = "annotation " + clusterv1.RemediateMachineAnnotation
	}
	if metav1.HasAnnotation(machine.ObjectMeta, skipRebootAnnotation) {
		health.RebootForbidden = "annotation " + skipRebootAnnotation
	}
	if owner := metav1.GetControllerOf(machine); owner != nil && owner.Kind != "Cluster" {
		health.Owner = owner.Kind + " " + owner.Name
	}
	if answer := meta.FindStatusCondition(conditions, clusterv1.MachineOwnerRemediatedCondition); health.OwnerAsked &&
		answer.Reason != clusterv1.MachineOwnerRemediatedWaitingForRemediationReason {
		health.OwnerSays = strings.TrimSuffix(answer.Reason+": "+answer.Message, ": ")
		health.OwnerRefuses = answer.Reason != clusterv1.MachineSetMachineRemediationMachineDeletingReason
	}
	return health
}

// requestCRD remembers whether decom's CRDs are installed, which is optional. Asking costs a round of discovery.
type requestCRD struct {
	mu        sync.Mutex
	installed bool
	checked   time.Time
}

func (a *API) servesRequests(m teardown.Machine) (bool, error) {
	crd := &a.requestCRD
	crd.mu.Lock()
	defer crd.mu.Unlock()
	if crd.installed || !m.Health.CheckFailed && m.Record.Open != teardown.Remediation && time.Since(crd.checked) < crdRecheck {
		return crd.installed, nil
	}
	_, err := a.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: requestKind})
	if err != nil && !meta.IsNoMatchError(err) {
		return false, kube.Failed("looking up kind "+requestKind, err)
	}
	crd.installed, crd.checked = err == nil, time.Now()
	return crd.installed, nil
}

// request returns the Machine's standing remediation request, or nil. One that an earlier Machine of the same
// name left behind does not count.
func (a *API) request(ctx context.Context, reader client.Reader, m teardown.Machine) (*v1alpha1.MachineRemediation, error) {
	if served, err := a.servesRequests(m); !served {
		return nil, err
	}
	var request v1alpha1.MachineRemediation
	if err := reader.Get(ctx, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Name}, &request); err != nil {
		return nil, kube.Failed("reading "+requestKind+" "+m.Target.String(), client.IgnoreNotFound(err))
	}
	owned := slices.ContainsFunc(request.OwnerReferences, func(o metav1.OwnerReference) bool { return string(o.UID) == m.Target.UID })
	if !owned || request.DeletionTimestamp != nil {
		return nil, nil
	}
	return &request, nil
}

func (a *API) readRequest(ctx context.Context, reader client.Reader, m *teardown.Machine) error {
	if m.Deleting() && !m.Health.CheckFailed {
		// Such a Machine hardly ever has a request, and being without one allows less.
		if request, err := a.request(kube.Lately(ctx), reader, *m); request == nil {
			return err
		}
	}
	request, err := a.request(ctx, reader, *m)
	if request == nil {
		return err
	}
	// The API server fills in the defaults.
	spec := request.Spec
	m.Health.Request, m.Health.Policy = string(request.UID), teardown.Policy{
		MaxReboots:        int(ptr.Deref(spec.MaxReboots, 0)),
		RebootTimeout:     ptr.Deref(spec.RebootTimeout, metav1.Duration{}).Duration,
		Cooldown:          ptr.Deref(spec.Cooldown, metav1.Duration{}).Duration,
		DeleteOwnerless:   spec.DeleteOwnerless,
		ForceDrainWhenOff: spec.ForceDrainWhenOff,
		RequireApproval:   spec.RequireApproval,
	}
	m.Health.Requested = request.CreationTimestamp.Time
	return nil
}

// readProviderVerdict looks at conditions only. failureReason is deprecated, and never cleared.
func (a *API) readProviderVerdict(ctx context.Context, m *teardown.Machine) error {
	if m.Health.Request == "" || m.Infra.Gone || m.Deleting() || len(m.Unreadable) > 0 {
		return nil
	}
	kind, err := a.servedKind(m.Infra.Ref)
	if err != nil {
		return err
	}
	type condition struct{ Type, Status string }
	infra, _, err := kube.Get[struct {
		Status struct {
			Conditions []condition `json:"conditions"`
		} `json:"status"`
	}](ctx, a.Client, m.Infra.Ref, kind.Version)
	if slices.Contains(infra.Status.Conditions, condition{replacementCondition, string(metav1.ConditionFalse)}) {
		m.Health.ReplacementAsked = "condition " + replacementCondition + " of " + m.Infra.Ref.String()
	}
	return err
}
