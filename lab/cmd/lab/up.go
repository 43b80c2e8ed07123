package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/server"
)

// Each control plane is a real etcd and kube-apiserver, so a mistyped number could exhaust the computer's memory.
const (
	maxControlPlanes = 9
	maxWorkers       = 1000
)

const (
	cloudNames      = "cloudstack, aws, hetzner or hetzner-bare-metal"
	machineAPINames = "capi, gardener or openshift"
)

type upOptions struct {
	dir, cloud, machines   string
	controlPlanes, workers int
	noDecom, owners        bool
	temporal               server.TemporalKind
}

func newUpCommand() *cobra.Command {
	var options upOptions
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Run a lab with the Cluster demo until interrupted",
		Long: "Up starts a lab with the Cluster demo in the namespace default, and decom beside it.\n" +
			"When all is ready it writes DIR/env, to be sourced. An interrupt stops all that it started.",
		Example: "  bin/lab up --dir /tmp/lab\n  . /tmp/lab/env && kubectl delete machine demo-cp-1   # in another shell",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := up(cmd.Context(), options, cmd.ErrOrStderr())
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("interrupted before the lab was ready")
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.dir, "dir", "", "directory for the env file, logs and data; created if missing (required)")
	flags.StringVar(&options.machines, "machines", "capi", "the machine API: "+machineAPINames)
	flags.StringVar(&options.cloud, "cloud", string(lab.CloudStack), "the simulated cloud under Cluster API: "+cloudNames)
	flags.IntVar(&options.controlPlanes, "control-planes", 3, "number of control-plane Machines")
	flags.IntVar(&options.workers, "workers", 2, "number of worker Machines")
	flags.BoolVar(&options.owners, "owners", false, "let a KubeadmControlPlane and a MachineDeployment own the Machines, and add health checks")
	flags.BoolVar(&options.noDecom, "no-decom", false, "do not start decom")
	addTemporalFlag(cmd, &options.temporal)
	return cmd
}

func (o upOptions) validate() error {
	switch {
	case o.dir == "":
		return errors.New("--dir is required, as in: lab up --dir /tmp/lab")
	case machineAPIs()[o.machines] == nil:
		return fmt.Errorf("--machines must be %s, not %q", machineAPINames, o.machines)
	case o.machines != "capi" && (o.owners || o.cloud != string(lab.CloudStack)):
		return fmt.Errorf("--machines %s brings its own cloud and owners; leave out --cloud and --owners", o.machines)
	case !slices.Contains([]lab.Provider{lab.CloudStack, lab.AWS, lab.Hetzner, lab.HetznerBareMetal}, lab.Provider(o.cloud)):
		return fmt.Errorf("--cloud must be %s, not %q", cloudNames, o.cloud)
	case o.controlPlanes < 1 || o.controlPlanes > maxControlPlanes:
		return fmt.Errorf("--control-planes must be from 1 to %d, not %d", maxControlPlanes, o.controlPlanes)
	case o.workers < 0 || o.workers > maxWorkers:
		return fmt.Errorf("--workers must be from 0 to %d, not %d", maxWorkers, o.workers)
	}
	return nil
}

func up(ctx context.Context, options upOptions, progress io.Writer) error {
	if err := options.validate(); err != nil {
		return err
	}
	decom, err := findDecom()
	if err != nil && !options.noDecom {
		return fmt.Errorf("%w, or pass --no-decom", err)
	}
	dir, err := claimDir(options.dir)
	if err != nil {
		return err
	}
	defer dir.release()

	began := time.Now()
	fmt.Fprintln(progress, "Starting Temporal, the management cluster and the simulated cloud")
	l, err := lab.Start(ctx, lab.Options{Dir: dir.path, Decom: decom, Progress: progress, Temporal: options.temporal})
	if err != nil {
		return err
	}
	defer l.Stop()
	path, err := l.ClientPath(ctx, progress)
	if err != nil {
		return err
	}
	demo, err := machineAPIs()[options.machines](ctx, l, options, progress)
	if err != nil {
		return err
	}
	if !options.noDecom {
		if err := startDecom(ctx, demo, progress); err != nil {
			return err
		}
	}
	if err := dir.writeEnv(demo.environment, path); err != nil {
		return err
	}
	fmt.Fprintf(progress, "Ready in %s. Interrupt to stop.\n  Environment  . %s\n  Temporal UI  %s\n  Logs         %s\n",
		time.Since(began).Round(time.Second), dir.envFile(), cmp.Or(l.Temporal.UI(), "none on PostgreSQL; use `temporal workflow list`"), l.LogDir)
	<-ctx.Done()
	fmt.Fprintln(progress, "Stopping")
	return nil
}

// demoCluster is the lab's one cluster, whichever machine API it has.
type demoCluster struct {
	environment []lab.Variable
	decom       lab.Decom
	checkHeld   func(context.Context) error
}

type clusterStarter func(ctx context.Context, l *lab.Lab, options upOptions, progress io.Writer) (demoCluster, error)

func machineAPIs() map[string]clusterStarter {
	return map[string]clusterStarter{"capi": upClusterAPI, "gardener": upGardener, "openshift": upOpenShift}
}

func upClusterAPI(ctx context.Context, l *lab.Lab, options upOptions, progress io.Writer) (demoCluster, error) {
	fmt.Fprintf(progress, "Starting Cluster demo (control planes: %d, workers: %d)\n", options.controlPlanes, options.workers)
	cluster, err := l.NewCluster(ctx, lab.ClusterSpec{
		Name: "demo", ControlPlanes: options.controlPlanes, Workers: options.workers, Mode: lab.Enforce, Owners: options.owners,
		Provider: lab.Provider(options.cloud), NodesNamedAfterVMs: true,
	})
	if err != nil {
		return demoCluster{}, err
	}
	if err := cluster.StartControllers(); err != nil {
		return demoCluster{}, err
	}
	cluster.WatchHangAnnotations()
	if options.owners {
		if err := addHealthChecks(ctx, cluster); err != nil {
			return demoCluster{}, err
		}
	}
	return demoCluster{environment: cluster.Environment(), decom: l.DecomWith(), checkHeld: cluster.CheckHeld}, nil
}

// addHealthChecks has decom remediate every Machine, with a timeout that is short enough to watch.
func addHealthChecks(ctx context.Context, cluster *lab.Cluster) error {
	policy := &v1alpha1.Policy{RebootTimeout: &metav1.Duration{Duration: time.Minute}}
	group, ctx := errgroup.WithContext(ctx)
	for _, role := range []lab.Role{lab.ControlPlaneRole, lab.WorkerRole} {
		group.Go(func() error {
			_, err := cluster.AddHealthCheck(ctx, lab.HealthCheckSpec{Role: role, Policy: policy})
			return err
		})
	}
	return group.Wait()
}

// startDecom returns once decom holds every Machine: a deletion before that would get past it.
func startDecom(ctx context.Context, demo demoCluster, progress io.Writer) error {
	decom, err := demo.decom.Start("run")
	if err != nil {
		return err
	}
	if err := decom.Await(ctx, demo.checkHeld); err != nil {
		return err
	}
	fmt.Fprintf(progress, "decom runs as process %d, and logs to %s\n", decom.PID(), decom.LogPath())
	go func() {
		<-decom.Done()
		if ctx.Err() == nil {
			fmt.Fprintln(progress, "decom has exited. The lab stays up; `decom run` starts it again.")
		}
	}()
	return nil
}
