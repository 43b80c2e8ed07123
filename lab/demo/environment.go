// Package demo shows decom at work in the lab, and then checks the result without asking decom.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/proc"
)

// timeout bounds a demo once its lab is up.
const timeout = 5 * time.Minute

// Environment is a lab with the Cluster demo, and decom's starter and worker beside it.
type Environment struct {
	Lab     *lab.Lab
	Cluster *lab.Cluster
	// Links are the addresses of the runs shown so far, in the Temporal UI.
	Links []string

	out      io.Writer
	temporal client.Client
	worker   *proc.Process
	// began is the time from which the printed times count.
	began  time.Time
	failed int
}

// Start starts a cluster in the lab, and returns once decom holds all its Machines.
func Start(ctx context.Context, l *lab.Lab, spec lab.ClusterSpec, out io.Writer) (env *Environment, err error) {
	env = &Environment{Lab: l, out: out}
	env.printf("Starting Cluster %s: %s, with real etcd and API servers, and %s\n",
		spec.Name, teardown.Count(spec.ControlPlanes, "control plane"), teardown.Count(spec.Workers, "worker"))
	if env.Cluster, err = l.NewCluster(ctx, spec); err != nil {
		return nil, err
	}
	env.printf("Starting `decom starter` and `decom worker`\n")
	starter, err := l.StartDecom("starter")
	if err != nil {
		return nil, err
	}
	if env.worker, err = l.StartDecom("worker"); err != nil {
		return nil, err
	}
	if err := starter.Await(ctx, env.Cluster.CheckHeld); err != nil {
		return nil, err
	}
	env.temporal, err = l.Temporal.Dial(ctx)
	return env, err
}

// Close ends the connection to Temporal. The caller stops the lab.
func (env *Environment) Close() { env.temporal.Close() }

func (env *Environment) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(env.out, format, args...)
}

// logf prints a line of the timeline.
func (env *Environment) logf(format string, args ...any) {
	env.printf("%6.1fs  %s\n", time.Since(env.began).Seconds(), fmt.Sprintf(format, args...))
}

// check prints one finding, and remembers a failed one.
func (env *Environment) check(ok bool, format string, args ...any) {
	mark := "ok  "
	if !ok {
		mark = "FAIL"
		env.failed++
	}
	env.printf("  %s  %s\n", mark, fmt.Sprintf(format, args...))
}

func (env *Environment) verdict() error {
	if env.failed > 0 {
		return errors.New("not every check passed")
	}
	env.printf("\nEvery check passed.\n")
	return nil
}
