package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/notify"
	"github.com/decom/decom/internal/teardown"
)

// Extensions are what a team has added: its CustomSteps, and the receivers of its notifications. No check calls an
// address, since the other side would take that for a machine's removal.
type Extensions struct {
	Client client.Client
	APIs   []teardown.MachineAPI
	// Served, if set, is the only namespace whose CustomSteps count.
	Served string
	// Namespace is decom's own, and Receivers name Secrets in it.
	Namespace string
	Receivers []string
	// Polled, if set, reports whether a worker polls a task queue for workflows.
	Polled func(ctx context.Context, queue string) (bool, error)
}

// Check returns one finding for each.
func (e Extensions) Check(ctx context.Context) (findings []Finding) {
	catalogue := &custom.Catalogue{Client: e.Client, Namespace: e.Namespace}
	steps, err := catalogue.List(ctx)
	if err != nil {
		findings = append(findings, Finding{Check: CustomSteps, Result: Failed, Detail: teardown.Cause(err), Fix: "install this version's roles"})
	}
	var labels custom.Labels
	if e.Served != "" && len(steps) > 0 {
		// The check of the management cluster reports a Namespace that cannot be read.
		labels.Namespace, _ = catalogue.NamespaceLabels(ctx, e.Served)
	}
	for i, object := range steps {
		if e.Served == "" || custom.Selects(v1alpha1.CustomStepSpec{NamespaceSelector: object.Spec.NamespaceSelector}, labels) {
			findings = append(findings, e.step(ctx, catalogue, &steps[i]))
		}
	}
	for _, name := range e.Receivers {
		findings = append(findings, e.receiver(ctx, name))
	}
	return findings
}

func (e Extensions) step(ctx context.Context, catalogue *custom.Catalogue, object *v1alpha1.CustomStep) Finding {
	spec, name := object.Spec, "CustomStep "+object.Name
	warn := func(detail, fix string) Finding {
		return Finding{Check: CustomSteps, Result: Warning, Detail: name + " " + detail, Fix: fix}
	}
	if err := custom.Validate(object); err != nil {
		return Fail(CustomSteps, err)
	}
	var does string
	switch {
	case spec.HTTP != nil:
		endpoint, err := catalogue.Endpoint(ctx, *spec.HTTP)
		if err != nil {
			finding := Fail(CustomSteps, err)
			finding.Detail = name + ": " + finding.Detail
			return finding
		}
		does = "calls " + endpoint.Host() + unsigned(spec.HTTP.SigningKeySecretRef != nil)
	case spec.Job != nil:
		does = "runs a Job in namespace " + spec.Job.Namespace + " of the workload cluster"
	case spec.Workflow != nil:
		does = "runs workflow " + spec.Workflow.Type
		if e.Polled == nil {
			break
		}
		if polled, err := e.Polled(ctx, spec.Workflow.TaskQueue); err == nil && !polled {
			return warn(fmt.Sprintf("needs a worker on task queue %q, and none polls that", spec.Workflow.TaskQueue), "start your worker, in decom's Temporal namespace")
		}
	}
	for _, api := range e.APIs {
		if why := api.CannotRun(teardown.Point(spec.When), spec.Job != nil); why != "" {
			return warn("is not run on "+string(api)+": "+why, "select other machines with it, or use http or workflow at AfterDestroy there")
		}
	}
	return Pass(CustomSteps, fmt.Sprintf("%s %s, at %s", name, does, spec.When))
}

func (e Extensions) receiver(ctx context.Context, name string) Finding {
	receiver, err := notify.Read(ctx, e.Client, e.Namespace, name)
	if err != nil {
		return Fail(Notifications, err)
	}
	var events []string
	for _, event := range slices.DeleteFunc(teardown.Events(), func(event teardown.Event) bool { return !receiver.Wants(event) }) {
		events = append(events, string(event))
	}
	return Pass(Notifications, fmt.Sprintf("%s sends %s to %s as %s%s", name, strings.Join(events, ", "), receiver.Host(), receiver.Format,
		unsigned(receiver.Signs() || receiver.Format == notify.Slack)))
}

func unsigned(signed bool) string {
	if signed {
		return ""
	}
	return " without a signature"
}
