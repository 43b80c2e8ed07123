//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
)

const (
	aJob         = "template: {spec: {containers: [{name: main, image: wipe, command: [wipe, --all]}]}}"
	theExample   = "workflow: {type: RemoveFromInventory, taskQueue: inventory}"
	inventoryDir = "/inventory"
	uiAddress    = "https://temporal.example"
)

// teamCluster is a cluster whose team has steps and receivers of its own.
type teamCluster struct {
	*cluster
	team              *teamServer
	key, token, slack string
	service           *proc.Process
}

func TestATeamsOwnStepsReceiptsAndNotifications(t *testing.T) {
	parallel(t)
	together(t, subtests{"under enforce": testTeamCluster, "a control plane that is only observed": testObservedControlPlane})
}

func testTeamCluster(t *testing.T) {
	c := &teamCluster{
		cluster: newCluster(t, lab.ClusterSpec{Name: "team", Workers: 2, Owners: true, Mode: lab.Enforce}), team: startTeamServer(t),
		key: shared.NewSecret(), token: shared.NewSecret(), slack: "/slack/" + shared.NewSecret(),
	}
	require.NoError(t, c.StartControllers())
	createSecret(t, "team-audit", "url", c.team.URL+"/audit", "signing-key", c.key, "token", c.token)
	createSecret(t, "team-slack", "url", c.team.URL+c.slack, "format", "slack", "events", "blocked, needs-approval, left-over")
	startExampleWorker(t, c.team.URL+inventoryDir)
	c.startService(t)
	c.awaitHeld(t)

	inOrder(t, "check shows the retention, the steps and the receivers", c.testCheck)
	// The service that is started again must outlive the subtest that kills the first.
	inOrder(t, "each kind at each point, across a SIGKILL", func(sub *testing.T) { c.testEveryKind(sub, func() { c.startService(t) }) })
	cases := subtests{
		"a Job that fails is run again only on request, and a skip stops it": c.testFailingJob,
		"a workflow that fails is run again on request":                      c.testFailingWorkflow,
		"a skip cancels a workflow that no worker takes":                     c.testUnservedWorkflow,
		"a machine that no step selects has no activity or marker for them":  c.testUnselectedMachine,
		"owners' deletions have their causes":                                c.testCauses,
		"a receipt is found, exported, logged and sent":                      c.testReceipt,
		"a request for approval is told":                                     c.testApprovalIsTold,
	}
	for name, conduct := range c.badConducts() {
		cases["a call that "+name+" blocks, and is skipped"] = func(t *testing.T) { c.testBlockingCall(t, name, conduct) }
		cases["a call that "+name+" is gone past"] = func(t *testing.T) { c.testContinuingCall(t, name, conduct) }
	}
	together(t, cases)
	require.Empty(t, c.team.requestsTo("/elsewhere"), "a redirect was followed")
	inOrder(t, "a receiver that is down delays no run, and gets its messages later", func(sub *testing.T) { c.testReceiverDown(sub, func() { c.startService(t) }) })
}

func (c *teamCluster) startService(t *testing.T) {
	c.service = c.start(t, "run", "--notify-secrets", "team-audit,team-slack", "--notify-after", "1s", "--ui-address", uiAddress, "--log-format", "json")
}

func (c *teamCluster) httpStep(path string) string {
	return fmt.Sprintf("http: {url: %q, signingKeySecretRef: {name: team-audit, key: signing-key}, tokenSecretRef: {name: team-audit, key: token}}", c.team.URL+path)
}

func (c *teamCluster) testCheck(t *testing.T) {
	awaitPoller(t, management, c.Namespace)
	selecting := inNamespace(c.Namespace) + ", when: AfterDrain, "
	createCustomStep(t, management, "sound", selecting+c.httpStep("/checked"))
	createCustomStep(t, management, "unserved", selecting+"workflow: {type: Evacuate, taskQueue: nobody}")
	createCustomStep(t, management, "misspelt", selecting+"job: {template: {spec: {containers: [{name: main, imag: wipe}]}}}")
	found := c.runCheck(t, lab.Operator, 1, "--service-accounts", "--notify-secrets", "team-audit,team-slack,missing")
	found.require(t, check.Retention, check.Passed, "Temporal keeps a closed run for 1d")
	found.require(t, check.CustomSteps, check.Passed, "sound calls 127.0.0.1")
	found.require(t, check.CustomSteps, check.Warning, `needs a worker on task queue "nobody"`)
	found.require(t, check.CustomSteps, check.Failed, `unknown field "spec.containers[0].imag"`)
	found.require(t, check.Notifications, check.Passed, "team-slack sends blocked, needs-approval, left-over to 127.0.0.1")
	found.require(t, check.Notifications, check.Failed, "decom-system/missing does not exist")
	require.Equal(t, 2, check.Count(found, check.Failed))
	require.Empty(t, c.team.requestsTo("/checked"))
}

// heldStep lets a step end that is under way, and checks what the team's program has seen.
type heldStep func(*testing.T)

func (c *teamCluster) testEveryKind(t *testing.T, restart func()) {
	var held sync.Map
	begin := subtests{"changed": func(*testing.T) { held.Store("changed", c.holdChangedSteps(t)) }}
	for kind, hold := range map[string]func(*testing.T, machine, teardown.Point) heldStep{"http": c.holdCall, "job": c.holdJob, "workflow": c.holdWorkflow} {
		for _, point := range []teardown.Point{teardown.BeforeDrain, teardown.AfterDrain, teardown.AfterDestroy} {
			name := kind + "-" + strings.ToLower(string(point))
			begin[name] = func(*testing.T) {
				m := c.add(t, lab.MachineSpec{Name: name})
				m.addPods(t, lab.PodSpec{App: name})
				patch(t, m.Object(), `{"metadata":{"annotations":{"decom.dev/reason":%q}}}`, hostileText)
				held.Store(name, hold(t, m, point))
				m.requireAt(t, point)
			}
		}
	}
	together(t, begin)
	c.service.Kill()
	restart()
	end := subtests{}
	for name, step := range held.Range {
		end[name.(string)] = step.(heldStep)
	}
	require.Len(t, end, len(begin))
	together(t, end)
}

// requireAt judges by Kubernetes and the cloud that a machine is held at a point.
func (m machine) requireAt(t *testing.T, point teardown.Point) {
	t.Helper()
	if point == teardown.AfterDestroy {
		require.Equal(t, cloudstack.Expunged, m.VM().State)
		return
	}
	require.True(t, m.cluster.nodes(t)[m.NodeName].Spec.Unschedulable)
	require.Equal(t, point == teardown.AfterDrain, len(m.events(journal.PodGone)) > 0)
	never(t, "it goes past "+string(point), func() bool {
		return m.VM().State != cloudstack.Running || point == teardown.BeforeDrain && len(m.events(journal.PodDeletionBegan)) > 0
	})
}

func (m machine) requireDescribed(t *testing.T, request teardown.CustomRequest, point teardown.Point) {
	t.Helper()
	require.Equal(t, 1, request.Version)
	require.Equal(t, point, request.When)
	require.Equal(t, m.target, request.Machine.Target)
	require.Equal(t, []string{"worker", m.NodeName, m.VMID}, []string{request.Machine.Role, request.Machine.Node, request.Machine.VMID})
	require.NotEmpty(t, request.Machine.Addresses)
	require.NotEmpty(t, request.Machine.ClusterUID)
	require.Equal(t, teardown.ByDirectDeletion, request.Cause.Kind)
	require.Equal(t, teardown.OneLine(hostileText), request.Cause.Reason)
}

func (c *teamCluster) holdCall(t *testing.T, m machine, point teardown.Point) heldStep {
	path := "/" + m.Name
	mend := c.team.handle(path, answering(http.StatusAccepted))
	step, _ := m.addStep(t, "", "when: %s, %s", point, c.httpStep(path))
	requireOutcome(t, runs.Run{Report: m.plan(t, 0).Report}, step, teardown.Done, "call 127.0.0.1")
	require.Empty(t, c.team.requestsTo(path), "the plan has called")
	m.delete(t)
	m.awaitCustomStep(t, step, "answers 202")
	return func(t *testing.T) {
		mend()
		run := m.awaitRemoved(t)
		requireOutcome(t, run, step, teardown.Done, "answered 200")
		calls := c.team.requestsTo(path)
		require.Greater(t, len(calls), 1)
		for _, call := range calls {
			call.requireSigned(t, c.key)
			require.Equal(t, "Bearer "+c.token, call.header.Get("Authorization"))
			require.Equal(t, decode[teardown.CustomRequest](t, call.body).IdempotencyKey, call.header.Get("Idempotency-Key"))
			require.Equal(t, calls[0].body, call.body)
		}
		m.requireDescribed(t, decode[teardown.CustomRequest](t, calls[0].body), point)
		if point == teardown.AfterDrain {
			recordHistory(t, "custom-call", run)
		}
	}
}

func (c *teamCluster) holdJob(t *testing.T, m machine, point teardown.Point) heldStep {
	onNode := point != teardown.AfterDestroy
	step, object := m.addStep(t, "", "when: %s, job: {onNode: %t, %s}", point, onNode, aJob)
	if !onNode {
		// Every other Node is about to go too.
		patch(t, object, `{"spec":{"job":{"template":{"spec":{"nodeName":%q}}}}}`, c.ControlPlane(1).NodeName)
	}
	m.delete(t)
	m.awaitCustomStep(t, step, "to complete")
	pod, job := c.awaitJobPod(t, step), c.jobsOf(t, step)[0]
	require.Equal(t, onNode, pod.Spec.NodeName == m.NodeName)
	require.Equal(t, []string{"wipe", "--all"}, pod.Spec.Containers[0].Command)
	for _, variable := range pod.Spec.Containers[0].Env {
		require.Empty(t, variable.Value, "the kubelet would expand %s", variable.Name)
	}
	require.Contains(t, pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "DECOM_REQUEST", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.annotations['decom.dev/request']"},
	}})
	m.requireDescribed(t, decode[teardown.CustomRequest](t, []byte(pod.Annotations["decom.dev/request"])), point)
	return func(t *testing.T) {
		// A retry is answered only by a worker, so the new one has seen the Job when it ends.
		m.retryWhenServed(t)
		m.awaitStep(t, step, "to complete")
		jobs := c.jobsOf(t, step)
		require.Len(t, jobs, 1)
		require.Equal(t, job.UID, jobs[0].UID)
		require.Equal(t, pod.UID, c.awaitJobPod(t, step).UID)
		c.endPod(t, pod, 0)
		requireOutcome(t, m.awaitRemoved(t), step, teardown.Done, job.Name+" is complete")
	}
}

func (m machine) retryWhenServed(t *testing.T) {
	t.Helper()
	eventually(t, "a worker takes a retry", func() error {
		result := decom(t, "retry", "-n", m.target.Namespace, m.Name)
		return expect(result.ExitCode == 0, "%s", result.Stderr)
	})
}

func (m machine) childOf(step teardown.Step) runs.Run {
	return runs.Run{WorkflowID: fmt.Sprintf("custom-step:%s:%s:%s:%s", m.target.Namespace, m.Name, m.target.UID, strings.TrimPrefix(string(step), "custom/"))}
}

func (c *teamCluster) holdWorkflow(t *testing.T, m machine, point teardown.Point) heldStep {
	entry := inventoryDir + "/" + m.target.UID
	mend := c.team.handle(entry, answering(http.StatusServiceUnavailable))
	step, _ := m.addStep(t, "", "when: %s, %s", point, theExample)
	m.delete(t)
	m.awaitCustomStep(t, step, "on task queue inventory")
	c.team.awaitRequest(t, entry)
	if point == teardown.BeforeDrain {
		m.recordOpen(t, "custom-step")
	}
	return func(t *testing.T) {
		mend()
		run := m.awaitRemoved(t)
		requireOutcome(t, run, step, teardown.Done, "RemoveFromInventory has completed")
		require.Equal(t, 1, eventsOf(t, run, enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED))
		child, err := readHistory(t.Context(), temporal, m.childOf(step).WorkflowID, "")
		require.NoError(t, err)
		m.requireDescribed(t, decode[teardown.CustomRequest](t, child.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()[0].GetData()), point)
		if point == teardown.AfterDestroy {
			recordHistory(t, "custom-workflow", run)
		}
	}
}

func eventsOf(t *testing.T, run runs.Run, kind enums.EventType) (n int) {
	t.Helper()
	history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	for _, event := range history.GetEvents() {
		if event.GetEventType() == kind {
			n++
		}
	}
	return n
}

// holdChangedSteps changes, deletes and adds a CustomStep in mid-run. The SIGKILL then makes a new worker replay the run.
func (c *teamCluster) holdChangedSteps(t *testing.T) heldStep {
	m := c.add(t, lab.MachineSpec{Name: "changed"})
	c.team.handle("/wrong", answering(http.StatusAccepted))
	first, changed := m.addStep(t, "-first", "when: BeforeDrain, %s", c.httpStep("/wrong"))
	second, deleted := m.addStep(t, "-second", "when: AfterDrain, %s", c.httpStep("/deleted"))
	m.delete(t)
	m.awaitCustomStep(t, first, "answers 202")
	require.NoError(t, management.Delete(t.Context(), deleted))
	added, _ := m.addStep(t, "-added", "when: AfterDestroy, %s", c.httpStep("/added"))
	return func(t *testing.T) {
		patch(t, changed, `{"spec":{"when":"AfterDestroy","http":{"url":%q}}}`, c.team.URL+"/corrected")
		run := m.awaitRemoved(t)
		requireOutcome(t, run, first, teardown.Done, "answered 200")
		requireOutcome(t, run, second, teardown.Skipped, "has been deleted")
		require.Nil(t, run.Outcome(added))
		require.Equal(t, teardown.BeforeDrain, decode[teardown.CustomRequest](t, c.team.awaitRequest(t, "/corrected").body).When)
		require.Empty(t, append(c.team.requestsTo("/deleted"), c.team.requestsTo("/added")...))
		recordHistory(t, "custom-changed", run)
	}
}

// badConduct is an answer, with what decom says of it.
type badConduct struct {
	handler http.HandlerFunc
	phrase  string
}

func (c *teamCluster) badConducts() map[string]badConduct {
	return map[string]badConduct{
		// The audit looks for the token in all that decom shows.
		"fails": {func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Header.Get("Authorization"), http.StatusInternalServerError)
		}, "answered 500"},
		"hangs":     {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, "did not answer in time"},
		"redirects": {http.RedirectHandler(c.team.URL+"/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, "answered 307"},
		"floods": {func(w http.ResponseWriter, _ *http.Request) {
			for chunk, err := bytes.Repeat([]byte("x"), 1<<16), error(nil); err == nil; {
				_, err = w.Write(chunk)
			}
		}, "more than 1 MiB"},
	}
}

func (c *teamCluster) testBlockingCall(t *testing.T, name string, conduct badConduct) {
	m := c.add(t, lab.MachineSpec{Name: name + "-blocks"})
	c.team.handle("/"+m.Name, conduct.handler)
	step, _ := m.addStep(t, "", "when: AfterDrain, timeout: 2s, %s", c.httpStep("/"+m.Name))
	patch(t, m.Object(), `{"metadata":{"annotations":{"kubernetes.io/change-cause":%q}}}`, hostileText)
	m.delete(t)
	m.awaitRun(t, "has listed its step", func(run runs.Run) bool { return run.Outcome(step) != nil })
	m.awaitBlocked(t, step, teardown.ReasonCustomStep, conduct.phrase)
	c.requireToldOfBlocker(t, m, step)
	require.Equal(t, cloudstack.Running, m.VM().State)

	m.intervene(t, "skip", string(step), "--reason", "done by hand")
	run := m.awaitRemoved(t)
	requireOutcome(t, run, step, teardown.Skipped, "done by hand")
	require.Equal(t, teardown.ActionSkip, c.awaitNotification(t, m, teardown.EventFinished).Receipt.Interventions[0].Action)
	require.Len(t, c.notificationIDs(t, m, teardown.EventBlocked), 1)
}

func (c *teamCluster) testContinuingCall(t *testing.T, name string, conduct badConduct) {
	m := c.add(t, lab.MachineSpec{Name: name + "-continues"})
	c.team.handle("/"+m.Name, conduct.handler)
	step, _ := m.addStep(t, "", "when: BeforeDrain, timeout: 2s, onFailure: Continue, %s", c.httpStep("/"+m.Name))
	m.delete(t)
	run := m.awaitClosed(t)
	m.requireGone(t)
	require.Equal(t, runs.LeftOver, run.State)
	requireOutcome(t, run, step, teardown.LeftOver, conduct.phrase)
	require.Equal(t, []string{string(step)}, c.awaitNotification(t, m, teardown.EventLeftOver).Receipt.Leftovers)
}

func (c *teamCluster) testFailingJob(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "job-fails"})
	step, _ := m.addStep(t, "", "when: AfterDrain, job: {onNode: true, backoffLimit: 0, %s}", aJob)
	m.delete(t)
	c.endPod(t, c.awaitJobPod(t, step), 1)
	m.awaitBlocked(t, step, teardown.ReasonCustomStep, "has failed", "backoff limit")
	failed := c.jobsOf(t, step)[0]
	never(t, "the Job is created again", func() bool { return c.jobsOf(t, step)[0].UID != failed.UID })

	m.intervene(t, "retry")
	again := c.awaitJobPod(t, step)
	require.NotEqual(t, failed.UID, again.OwnerReferences[0].UID)
	// The Job goes with its Node in any case, so the Machine is kept until the skip has been seen to delete it.
	letGo := m.annotate(t, foreignTerminateHook)
	m.intervene(t, "skip", string(step), "--reason", "it takes too long")
	require.Empty(t, c.jobsOf(t, step))
	letGo()
	m.awaitRemoved(t)
}

func (c *teamCluster) testFailingWorkflow(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "workflow-fails"})
	mend := c.team.handle(inventoryDir+"/"+m.target.UID, answering(http.StatusConflict))
	step, _ := m.addStep(t, "", "when: AfterDestroy, %s", theExample)
	m.delete(t)
	m.awaitRun(t, "has listed its step", func(run runs.Run) bool { return run.Outcome(step) != nil })
	m.awaitBlocked(t, step, teardown.ReasonCustomStep, "the inventory refuses with 409")
	mend()
	m.intervene(t, "retry")
	run := m.awaitRemoved(t)
	require.Equal(t, 2, eventsOf(t, run, enums.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED))
	recordHistory(t, "custom-workflow-retried", run)
}

func (c *teamCluster) testUnservedWorkflow(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "workflow-hangs"})
	step, _ := m.addStep(t, "", "when: BeforeDrain, timeout: 2s, workflow: {type: Evacuate, taskQueue: nobody}")
	m.delete(t)
	m.awaitRun(t, "has listed its step", func(run runs.Run) bool { return run.Outcome(step) != nil })
	m.awaitBlocked(t, step, teardown.ReasonStalled, "timeout of 2s", "check that a worker polls")
	m.intervene(t, "skip", string(step), "--reason", "there is no Ceph here")
	run := m.awaitRemoved(t)
	require.Positive(t, eventsOf(t, m.childOf(step), enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED))
	recordHistory(t, "custom-workflow-skipped", run)
}

func (c *teamCluster) testUnselectedMachine(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "unselected"})
	m.delete(t)
	run := m.awaitRemoved(t)
	require.Len(t, run.Steps, len(teardown.Steps()))
	require.Zero(t, activitiesOf(t, run, teardown.Custom))
	// The one marker is that of the steps which need no activity, and the other that of the search attributes.
	require.LessOrEqual(t, eventsOf(t, run, enums.EVENT_TYPE_MARKER_RECORDED), 2)
}

func TestAnInvalidCustomStepIsRefusedWithItsField(t *testing.T) {
	try := func(spec string) error {
		return tryManifest(t, "{apiVersion: decom.dev/v1alpha1, kind: CustomStep, metadata: {name: s}, spec: {"+spec+"}}")
	}
	const call = "http: {url: 'https://cmdb.example/hook?a=b'}"
	require.NoError(t, try("when: AfterDestroy, "+call))
	for spec, phrase := range map[string]string{
		call:                   "spec.when",
		"when: Later, " + call: "spec.when",
		"when: AfterDrain":     "exactly one",
		"when: AfterDrain, " + call + ", " + theExample:                    "exactly one",
		"when: AfterDrain, http: {url: cmdb.example}":                      "https://",
		"when: AfterDrain, http: {url: 'https://me:secret@cmdb.example/'}": "tokenSecretRef",
		"when: AfterDrain, timeout: 0s, " + call:                           "spec.timeout",
		"when: AfterDrain, timeout: 1d, " + call:                           "spec.timeout",
		"when: AfterDrain, onFailure: Ignore, " + call:                     "spec.onFailure",
		"when: AfterDestroy, job: {onNode: true, " + aJob + "}":            "the Node is gone",
		"when: AfterDrain, job: {}":                                        "spec.job.template",
		"when: AfterDrain, workflow: {type: A, taskQueue: /_sys/a}":        "spec.workflow.taskQueue",
	} {
		err := try(spec)
		require.True(t, apierrors.IsInvalid(err), "%s: %v", spec, err)
		require.ErrorContains(t, err, phrase, spec)
	}
}

func TestTheManualsCustomStepsAreAccepted(t *testing.T) {
	manifests := manualsYAML(t, "custom-steps.md")
	require.Len(t, manifests, 3)
	for _, manifest := range manifests {
		require.NoError(t, tryManifest(t, manifest), manifest)
	}
}
