package steptest

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// StepKind is how a CustomStep does its work.
type StepKind string

// The kinds.
const (
	ByHTTP      StepKind = "http"
	ByJob       StepKind = "job"
	ByJobOnNode StepKind = "job on the Node"
	ByWorkflow  StepKind = "workflow"
)

// Conduct is what the team's own program does.
type Conduct string

const (
	// Succeeds is the zero Conduct.
	Succeeds Conduct = ""
	// Lingers answers 202, or keeps running.
	Lingers Conduct = "lingers"
	// Fails answers 400, or ends in failure.
	Fails Conduct = "fails"
	// IsAway answers no request. A Job or a workflow keeps running.
	IsAway Conduct = "is away"
)

// CustomStep is that object, together with the program behind it. It selects every machine.
type CustomStep struct {
	Name      string
	When      teardown.Point
	Kind      StepKind
	OnFailure v1alpha1.FailurePolicy
	Conduct   Conduct
	Deleted   bool
	// Requests are those of each call, Job and workflow.
	Requests []teardown.CustomRequest
}

// AddCustomStep creates the object.
func (w *World) AddCustomStep(step CustomStep) *CustomStep {
	w.CustomSteps = append(w.CustomSteps, &step)
	slices.SortFunc(w.CustomSteps, func(a, b *CustomStep) int { return cmp.Compare(a.Name, b.Name) })
	w.Event(strings.TrimSpace("CustomStep " + step.Name + " is " + string(step.Kind) + " at " + string(step.When) + " " + string(step.Conduct)))
	return &step
}

func (w *World) customStep(name string) *CustomStep {
	return w.CustomSteps[slices.IndexFunc(w.CustomSteps, func(step *CustomStep) bool { return step.Name == name })]
}

func (c *CustomStep) object() v1alpha1.CustomStep {
	spec := v1alpha1.CustomStepSpec{When: string(c.When), Timeout: &metav1.Duration{Duration: 10 * time.Minute}, OnFailure: cmp.Or(c.OnFailure, v1alpha1.Block)}
	switch c.Kind {
	case ByHTTP:
		spec.HTTP = &v1alpha1.HTTPStep{URL: c.Name}
	case ByWorkflow:
		spec.Workflow = &v1alpha1.WorkflowStep{Type: c.Name, TaskQueue: "team"}
	default:
		spec.Job = &v1alpha1.JobStep{
			Namespace: "ops", OnNode: c.Kind == ByJobOnNode, Template: runtime.RawExtension{Raw: []byte(`{"spec":{"containers":[{"name":"main"}]}}`)},
		}
	}
	return v1alpha1.CustomStep{ObjectMeta: metav1.ObjectMeta{Name: c.Name}, Spec: spec}
}

// catalogue is the management cluster's CustomSteps. Like the real one, it makes no request while there are none.
type catalogue struct{ w *World }

func (c catalogue) List(ctx context.Context) (all []v1alpha1.CustomStep, _ error) {
	if len(c.w.CustomSteps) == 0 {
		return nil, nil
	}
	if err := c.w.call(ctx, ReadCustomSteps); err != nil {
		return nil, err
	}
	for _, step := range c.w.CustomSteps {
		if !step.Deleted {
			all = append(all, step.object())
		}
	}
	return all, nil
}

func (c catalogue) Get(ctx context.Context, name string) (*v1alpha1.CustomStep, error) {
	if err := c.w.call(ctx, ReadCustomSteps); err != nil || c.w.customStep(name).Deleted {
		return nil, err
	}
	return new(c.w.customStep(name).object()), nil
}

func (catalogue) NamespaceLabels(context.Context, string) (map[string]string, error) { return nil, nil }

func (c catalogue) Endpoint(_ context.Context, step v1alpha1.HTTPStep) (custom.Poster, error) {
	return receiver{c.w, c.w.customStep(step.URL)}, nil
}

// receiver is the server of an HTTP step.
type receiver struct {
	w    *World
	step *CustomStep
}

func (r receiver) Host() string { return r.step.Name + ".example" }

func (r receiver) Post(_ context.Context, key string, body []byte) (webhook.Answer, error) {
	w, away := r.w, &webhook.Failure{What: r.Host() + " did not answer in time", Fix: "mend it", Passing: true}
	w.writes++
	var request teardown.CustomRequest
	if err := json.Unmarshal([]byte(w.shown(string(body))), &request); err != nil || key != request.IdempotencyKey {
		w.violate("%s gets a request that it cannot use: %s", r.step.Name, body)
	}
	if w.point(Point{Call: CallStep}) != nil || r.step.Conduct == IsAway {
		return webhook.Answer{}, away
	}
	if w.judgeCustomWork(r.step, request) {
		w.change(decom, "calls %s for %s", r.step.Name, request.Machine.Name)
	}
	switch {
	case w.reply(CallStep) != nil:
		return webhook.Answer{}, away
	case r.step.Conduct == Lingers:
		return webhook.Answer{Status: http.StatusAccepted}, nil
	case r.step.Conduct == Fails:
		return webhook.Answer{}, &webhook.Failure{What: r.Host() + " answered 400 Bad Request", Fix: "mend it"}
	}
	return webhook.Answer{Status: http.StatusOK}, nil
}

// job is a step's Job.
type job struct {
	custom.JobState
	ref     teardown.ObjectRef
	step    *CustomStep
	machine *Machine
}

type jobs struct{ w *World }

func (c workloadCluster) Jobs() remote.Jobs { return jobs{c.w} }

func (j jobs) find(ref teardown.ObjectRef) int {
	return slices.IndexFunc(j.w.jobs, func(job *job) bool { return job.ref.SameName(ref) })
}

func (j jobs) Read(ctx context.Context, ref teardown.ObjectRef) (custom.JobState, error) {
	if err := j.w.callWorkload(ctx, ReadJob); err != nil || j.find(ref) < 0 {
		return custom.JobState{}, err
	}
	return j.w.jobs[j.find(ref)].JobState, nil
}

func (j jobs) Create(ctx context.Context, order custom.JobOrder) error {
	w, step := j.w, j.w.customStep(order.Request.Step)
	w.writes++
	if err := w.callWorkload(ctx, CreateJob); err != nil || j.find(order.Ref) >= 0 {
		return err
	}
	m := w.current.run.Machine
	if first := w.judgeCustomWork(step, order.Request); !first && order.Try == "" && !m.raced {
		w.violate("the Job of %s is created twice for %s", step.Name, m.Name)
	}
	w.jobs = append(w.jobs, &job{JobState: custom.JobState{UID: w.serial("job"), Try: order.Try, ActivePods: 1}, ref: order.Ref, step: step, machine: m})
	w.change(decom, "creates the Job of %s for %s", step.Name, m.Name)
	return w.reply(CreateJob)
}

func (j jobs) Delete(ctx context.Context, ref teardown.ObjectRef) error {
	w := j.w
	w.writes++
	if err := w.callWorkload(ctx, DeleteJob); err != nil || j.find(ref) < 0 {
		return err
	}
	at := j.find(ref)
	if w.jobs[at].UID != ref.UID {
		return teardown.ErrChanged
	}
	w.change(decom, "deletes the Job of %s for %s", w.jobs[at].step.Name, w.jobs[at].machine.Name)
	w.jobs = slices.Delete(w.jobs, at, at+1)
	return w.reply(DeleteJob)
}

// runCustomWork lets each Job and each child workflow end as its program's conduct says.
func (w *World) runCustomWork() {
	ends := func(step *CustomStep, m *Machine) (ended bool, failure string) {
		switch step.Conduct {
		case Succeeds:
			w.change(team, "completes %s for %s", step.Name, m.Name)
			return true, ""
		case Fails:
			w.change(team, "fails at %s for %s", step.Name, m.Name)
			return true, "it is broken"
		default:
			return false, ""
		}
	}
	for _, job := range w.jobs {
		if job.Runs() && w.acts(team) {
			ended, failure := ends(job.step, job.machine)
			job.Complete, job.Failure = ended && failure == "", failure
		}
	}
	for _, r := range w.Runs {
		for _, t := range r.tasks {
			if child := t.child; child != nil && !child.Ended && w.acts(team) && w.acts(Temporal) {
				if child.Ended, child.Failure = ends(w.customStep(child.Type), r.Machine); child.Ended && t.order == nil {
					t.dropAttempt()
					r.schedule(t)
				}
			}
		}
	}
}

func (w *World) startChild(r *Run, t *task, child teardown.Child) {
	t.child = &teardown.ChildState{Type: child.Type, TaskQueue: child.TaskQueue}
	step := w.customStep(child.Type)
	step.Requests = append(step.Requests, child.Input)
	w.change(decom, "starts workflow %s for %s", child.Type, r.Machine.Name)
}
