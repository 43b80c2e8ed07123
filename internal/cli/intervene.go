package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

func interventionCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newIntervention(g, teardown.ActionApprove, "Approved the remediation of Machine %[1]s", &cobra.Command{
			Use:   "approve MACHINE",
			Short: "Let a remediation that waits for approval go on",
			Long: `Let a remediation whose policy has requireApproval go on. The approval covers the Machine's standing
request: its reboots, and its replacement if they do not help. A later request needs another.`,
			Example: `  decom approve -n prod prod-worker-7
  decom approve prod-worker-7 --reason "the console shows a kernel hang"`,
		}),
		newIntervention(g, teardown.ActionRetry, "Machine %[1]s attempts %[2]s now", &cobra.Command{
			Use:   "retry MACHINE",
			Short: "Attempt a machine's current step now",
			Long: `Attempt a machine's current step now. A blocked step keeps trying by itself, but after a while
only every 10 seconds to 2 minutes.`,
			Example: `  decom retry -n prod prod-cp-1
  decom retry prod-cp-1 --reason "rotated the cloud key"`,
		}),
		newIntervention(g, teardown.ActionSkip, "Skipped %[2]s of Machine %[1]s", &cobra.Command{
			Use:   "skip MACHINE STEP --reason WHY",
			Short: "Go on without a machine's current step, if that is safe",
			Long: `Go on without the step that a machine is at. What the step would have removed is reported as left over.

  detach-lb    the machine stays in its load balancers, if another backend serves
  reboot       an unhealthy machine goes to its owner without a further reboot
  drain        the remaining Pods end with the VM, whatever their budgets say
  destroy-vm   the VM is left to its provider, which will still destroy it
  delete-nics  the network interfaces are left
  prune-etcd   a dead etcd member is left to the sweep
  restore      the provider puts the machine back in its load balancers
  custom/NAME  a step of your own is left undone; its Job is deleted, and its workflow cancelled

No skip lifts the quorum guard, drops the last backend or costs a PersistentVolume. A worker checks
that against the cluster, and a refusal says what to do instead.`,
			Example: `  decom skip -n prod prod-worker-7 drain --reason "the budget's app is retired"
  decom skip prod-cp-1 delete-nics --reason "removed by hand" -o json`,
		}),
		newIntervention(g, teardown.ActionPause, "Paused the run of Machine %[1]s", &cobra.Command{
			Use:   "pause MACHINE",
			Short: "Stop acting on a machine until it is resumed",
			Long: `Stop acting on a machine until "decom resume". The command returns once the step has stopped.
decom's holds stay, and the run lets other machines have its turn.

A pause calls nothing back: an evicted Pod still ends, and a cloud finishes what it was asked.`,
			Example: `  decom pause -n prod prod-cp-1 --reason "wait for the backup"`,
		}),
		newIntervention(g, teardown.ActionResume, "Resumed the run of Machine %[1]s", &cobra.Command{
			Use:     "resume MACHINE",
			Short:   "Go on with a paused machine",
			Long:    `Go on with a machine after "decom pause". A control plane first waits for its turn again.`,
			Example: `  decom resume -n prod prod-cp-1`,
		}),
	}
}

type interventionCommand struct {
	*globals
	action teardown.Action
	// success is a format for the Machine and the step.
	success string
	reason  string
	output  *outputFormat
}

// interventionResult is what -o json prints. Its JSON form must stay compatible.
type interventionResult struct {
	Machine    teardown.Target `json:"machine"`
	WorkflowID string          `json:"workflowID"`
	RunID      string          `json:"runID"`
	teardown.Intervention
}

func newIntervention(g *globals, action teardown.Action, success string, command *cobra.Command) *cobra.Command {
	c := &interventionCommand{globals: g, action: action, success: success, output: addOutputFlag(command)}
	command.Flags().StringVar(&c.reason, "reason", "", "why, for the run's history")
	command.RunE = c.run
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if action == teardown.ActionSkip && len(args) == 1 {
			return stepNames(func(step teardown.Step) bool { return teardown.NeverSkipped(step, teardown.Target{}) == nil }), cobra.ShellCompDirectiveNoFileComp
		}
		return completeMachines(g)(command, args, typed)
	}
	return g.pointing(withRuns, command)
}

func stepNames(wanted func(teardown.Step) bool) []string {
	var names []string
	for _, step := range slices.Concat(teardown.Steps(), teardown.RemediationSteps(), teardown.StepsOf(teardown.Replacement)) {
		if wanted(step) && !slices.Contains(names, string(step)) {
			names = append(names, string(step))
		}
	}
	return names
}

// parse checks all that needs no server.
func (c *interventionCommand) parse(args []string) (name string, request teardown.Intervention, err error) {
	request = teardown.Intervention{Action: c.action, Who: localUser(), Why: c.reason}
	steps := stepNames(func(teardown.Step) bool { return true })
	switch skip := c.action == teardown.ActionSkip; {
	case !skip && len(args) != 1:
		return "", request, usagef("%s needs the name of one Machine", c.action)
	case skip && len(args) != 2:
		return "", request, usagef("skip needs the name of a Machine, and of the step that it is at")
	case skip && !slices.Contains(steps, args[1]) && !teardown.Step(args[1]).IsCustom():
		return "", request, usagef("%q is not a step; the steps are %v, and custom/NAME for the CustomStep of that name", args[1], steps)
	case skip:
		request.Step = teardown.Step(args[1])
	}
	if err := request.Validate(); err != nil {
		return "", request, usageError{err}
	}
	name, err = machineName(args[0])
	return name, request, cmp.Or(err, c.output.validate())
}

func (c *interventionCommand) run(command *cobra.Command, args []string) error {
	name, request, err := c.parse(args)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
	defer cancel()
	temporal, err := c.connectTemporal(ctx, command.ErrOrStderr())
	if err != nil {
		return err
	}
	defer temporal.Close()
	run, err := c.latestRun(ctx, temporal, name)
	if err != nil {
		return err
	}
	request.Who = teardown.Clip(cmp.Or(c.kubernetesUser(ctx), request.Who), 250)
	result := interventionResult{Machine: run.Machine, WorkflowID: run.WorkflowID, RunID: run.RunID}
	result.Intervention, err = runs.Intervene(ctx, temporal, run, request)
	if err != nil {
		err = fmt.Errorf("%s of Machine %s: %w", c.action, run.Machine, err)
	}
	switch out := command.OutOrStdout(); {
	case c.output.isJSON() && (err == nil || result.Refused != ""):
		return errors.Join(err, writeJSON(out, result))
	case err == nil:
		_, err = fmt.Fprintln(out, printable(fmt.Sprintf(c.success+", as %[3]s.", run.Machine, result.Step, result.Who)))
	}
	return err
}

// kubernetesUser returns the caller's name in the management cluster. It returns "" on an error, since the cluster may
// be the very thing that is broken.
func (g *globals) kubernetesUser(ctx context.Context) string {
	management, _, err := g.kubernetes.Load()
	if err != nil {
		return ""
	}
	management.Timeout = temporalTimeout
	api, err := authentication.NewForConfig(management)
	if err != nil {
		return ""
	}
	review, err := api.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// localUser has a prefix, so that nobody takes it for a name that Kubernetes knows.
func localUser() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return "os:" + current.Username
	}
	return "os:" + strconv.Itoa(os.Getuid())
}
