package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	temporalclient "go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

const (
	// crdCheck is how often the starter looks for the CRD, whose installation is optional.
	crdCheck = 30 * time.Second
	// lookGap merges a burst of changes into one look.
	lookGap = 500 * time.Millisecond
)

// maintenances keeps a workflow open for each Maintenance that is not settled.
type maintenances struct {
	*starter
	management client.WithWatch
}

// signalled is what the starter last told a Maintenance's workflow of. A deletion changes the generation too.
type signalled struct {
	ref        teardown.MaintenanceRef
	generation int64
}

// gone is the generation of an object that has been removed.
const gone = -1

// follow looks at every change, and at intervals for as long as some workflow must be open.
func (m *maintenances) follow(ctx context.Context) {
	if wait.PollUntilContextCancel(ctx, crdCheck, true, func(context.Context) (bool, error) {
		_, err := m.management.RESTMapper().RESTMapping(schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: "Maintenance"})
		return err == nil, nil
	}) != nil {
		return
	}
	changes := make(chan struct{}, 1)
	go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
		return m.management.Watch(ctx, &v1alpha1.MaintenanceList{}, client.InNamespace(m.Namespace), kube.FromServerCache())
	}, func() {
		select {
		case changes <- struct{}{}:
		default:
		}
	})
	told, lastFault := map[types.UID]signalled{}, ""
	for ctx.Err() == nil {
		err := m.look(ctx, told)
		again := m.SweepInterval
		if len(told) > 0 || err != nil {
			again = openRunCheck
		}
		if fault := fmt.Sprint(err); fault != lastFault && ctx.Err() == nil {
			if lastFault = fault; err != nil {
				m.Logger.Warn("A Maintenance cannot be served yet", "error", fault)
			}
		}
		select {
		case <-ctx.Done():
		case <-changes:
			time.Sleep(lookGap)
		case <-time.After(again):
		}
	}
}

func (m *maintenances) look(ctx context.Context, told map[types.UID]signalled) error {
	listing, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	all, faults := assignment.List(listing, m.management, m.Namespace)
	if faults != nil {
		return faults
	}
	listed := map[types.UID]bool{}
	for _, object := range all {
		if listed[object.UID] = true; object.Settled() {
			delete(told, object.UID)
			continue
		}
		now := signalled{generation: object.Generation, ref: teardown.MaintenanceRef{
			Namespace: object.Namespace, Name: object.Name, UID: string(object.UID), Cluster: object.Spec.ClusterName, Installation: m.id,
		}}
		sent, err := m.ensureWorkflow(ctx, now.ref, told[object.UID] != now)
		if faults = errors.Join(faults, err); sent {
			told[object.UID] = now
		} else if _, known := told[object.UID]; !known {
			told[object.UID] = signalled{ref: now.ref}
		}
	}
	for uid, last := range told {
		if listed[uid] {
			continue
		}
		// A Maintenance that is gone may have lost its finalizer by force, and has marks until its workflow has completed.
		if m.completed(ctx, last.ref) || m.uninstalled(ctx, last.ref.Namespace) {
			delete(told, uid)
		} else if sent, _ := m.ensureWorkflow(ctx, last.ref, last.generation != gone); sent {
			told[uid] = signalled{last.ref, gone}
		}
	}
	return faults
}

func (m *maintenances) completed(ctx context.Context, ref teardown.MaintenanceRef) bool {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	description, err := m.Temporal.DescribeWorkflow(ctx, ref.WorkflowID(), "")
	return err == nil && description.Status == enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
}

// ensureWorkflow starts or signals the workflow if it is not open, or if its object has changed, and reports whether it did.
func (m *maintenances) ensureWorkflow(ctx context.Context, ref teardown.MaintenanceRef, changed bool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	open, err := runs.IsOpen(ctx, m.Temporal, ref.WorkflowID())
	if err != nil {
		return false, cannotServe(ref, err)
	}
	if open && !changed || m.uninstalled(ctx, ref.Namespace) {
		return false, nil
	}
	if rival, err := m.installation.Rival(ctx, teardown.Target{Namespace: ref.Namespace, Cluster: ref.Cluster}, m.id.Temporal); rival != nil || err != nil {
		return false, err
	}
	if _, err := m.Temporal.SignalWithStartWorkflow(ctx, ref.WorkflowID(), workflows.MaintenanceChangedSignal, nil, temporalclient.StartWorkflowOptions{
		TaskQueue: m.queue(ctx), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE, WorkflowTaskTimeout: teardown.WorkflowTaskTimeout,
		StaticSummary: teardown.Markdown(fmt.Sprintf("Maintenance `%s`", teardown.Clip(ref.String(), 150))),
		StaticDetails: teardown.Markdown(fmt.Sprintf("`kubectl get maintenance -n %s %s -o yaml` shows each machine.", ref.Namespace, ref.Name)),
	}, workflows.MaintainName, ref); err != nil {
		return false, cannotServe(ref, err)
	}
	return true, nil
}

func cannotServe(ref teardown.MaintenanceRef, err error) error {
	return fmt.Errorf("cannot start the workflow of Maintenance %s in Temporal: %w. Fix: restore Temporal", ref, err)
}
