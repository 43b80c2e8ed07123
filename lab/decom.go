package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

var errNoDecom = errors.New("the lab was started without Options.Decom")

// Decom runs the decom binary against a lab.
type Decom struct {
	lab *Lab
	env []string
}

// Result is how a one-shot command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// StartDecom starts a long-running command, such as run, starter or worker. Lab.Stop kills it at the latest.
// Its log is LogDir/decom-N.log.
func (l *Lab) StartDecom(args ...string) (*proc.Process, error) { return l.DecomWith().Start(args...) }

// RunDecom runs a command to its end. A non-zero exit is a Result, not an error.
func (l *Lab) RunDecom(ctx context.Context, args ...string) (Result, error) {
	return l.DecomWith().Run(ctx, args...)
}

// DecomWith adds NAME=VALUE pairs to decom's environment, which otherwise holds only KUBECONFIG, TEMPORAL_ADDRESS
// and what keeps the clouds' SDKs on the simulators. A pair may override any.
func (l *Lab) DecomWith(env ...string) Decom {
	base := []string{"KUBECONFIG=" + l.Management.Kubeconfig, "TEMPORAL_ADDRESS=" + l.Temporal.Address()}
	for _, variable := range slices.Concat(l.endpoints, awsVariables(l.ownKey)) {
		base = append(base, variable.Name+"="+variable.Value)
	}
	return Decom{lab: l, env: append(base, env...)}
}

// Start is StartDecom with this environment.
func (d Decom) Start(args ...string) (*proc.Process, error) {
	l := d.lab
	if l.decom == "" {
		return nil, errNoDecom
	}
	process, err := proc.Start(proc.Spec{Path: l.decom, Args: args, Env: d.env, Log: filepath.Join(l.LogDir, l.unique("decom")+".log")})
	if err == nil {
		l.cleanups.add(process.Kill)
	}
	return process, err
}

// Run is RunDecom with this environment.
func (d Decom) Run(ctx context.Context, args ...string) (Result, error) {
	if d.lab.decom == "" {
		return Result{}, errNoDecom
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, d.lab.decom, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = d.env, &stdout, &stderr
	err := proc.Run(cmd)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		err = ctx.Err()
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}, err
}

// AwaitHeld waits until CheckHeld passes.
func (c *Cluster) AwaitHeld(ctx context.Context) error {
	return proc.Await(ctx, "decom's holds", c.CheckHeld)
}

// CheckHeld fails if a live Machine of the cluster lacks a pre-terminate hook of decom's.
func (c *Cluster) CheckHeld(ctx context.Context) error {
	var machines clusterv1.MachineList
	err := c.lab.Management.Client.List(ctx, &machines, client.InNamespace(c.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: c.Name})
	if err != nil {
		return err
	}
	for _, machine := range machines.Items {
		held := slices.ContainsFunc(slices.Collect(maps.Keys(machine.Annotations)), func(key string) bool {
			return strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix) && strings.Contains(key, "decom")
		})
		if !held && machine.DeletionTimestamp == nil {
			return fmt.Errorf("decom does not hold Machine %s", machine.Name)
		}
	}
	return nil
}
