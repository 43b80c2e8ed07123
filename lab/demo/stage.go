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

// patience bounds a demo once its lab is up.
const patience = 5 * time.Minute

// Stage is a lab with the Cluster demo, and decom's starter and worker beside it.
type Stage struct {
	Lab     *lab.Lab
	Cluster *lab.Cluster
	// Links are the addresses of the runs shown so far, in the Temporal UI.
	Links []string

	out      io.Writer
	temporal client.Client
	worker   *proc.Process
	// began is the zero of the times that are shown.
	began  time.Time
	failed int
}

// Set starts a cluster in the lab, and returns once decom holds all its Machines.
func Set(ctx context.Context, l *lab.Lab, spec lab.ClusterSpec, out io.Writer) (s *Stage, err error) {
	s = &Stage{Lab: l, out: out}
	s.printf("Starting Cluster %s: %s, with real etcd and API servers, and %s\n",
		spec.Name, teardown.Count(spec.ControlPlanes, "control plane"), teardown.Count(spec.Workers, "worker"))
	if s.Cluster, err = l.NewCluster(ctx, spec); err != nil {
		return nil, err
	}
	s.printf("Starting `decom starter` and `decom worker`\n")
	starter, err := l.StartDecom("starter")
	if err != nil {
		return nil, err
	}
	if s.worker, err = l.StartDecom("worker"); err != nil {
		return nil, err
	}
	if err := starter.Await(ctx, s.Cluster.CheckHeld); err != nil {
		return nil, err
	}
	s.temporal, err = l.Temporal.Dial(ctx)
	return s, err
}

// Close ends the stage's connections. The lab is the caller's.
func (s *Stage) Close() { s.temporal.Close() }

func (s *Stage) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format, args...) }

// say prints a line of the timeline.
func (s *Stage) say(format string, args ...any) {
	s.printf("%6.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

// check prints one finding, and remembers a failed one.
func (s *Stage) check(ok bool, format string, args ...any) {
	mark := "ok  "
	if !ok {
		mark = "FAIL"
		s.failed++
	}
	s.printf("  %s  %s\n", mark, fmt.Sprintf(format, args...))
}

func (s *Stage) verdict() error {
	if s.failed > 0 {
		return errors.New("not every check passed")
	}
	s.printf("\nEvery check passed.\n")
	return nil
}
