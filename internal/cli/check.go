package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/deploy"
	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/teardown"
)

// preflight is one `decom check`.
type preflight struct {
	*globals
	cluster         string
	serviceAccounts bool
	timeout         time.Duration
}

func newCheck(g *globals) *cobra.Command {
	p := &preflight{globals: g}
	command := &cobra.Command{
		Use:   "check",
		Short: "Check Temporal, RBAC, and each cluster's API, etcd and cloud; changes nothing",
		Long: `Check all that a run depends on: Temporal, its retention, workers and search attributes, RBAC, the
stop switch, CustomSteps, receivers of notifications, and for each opted-in cluster its API server, its
etcd and its cloud's credentials. It also looks for pauses that outlived their Machines, clusters that
another installation serves, and health checks that repair nothing.
Each failure comes with its fix, and makes the exit code 1.

It changes nothing, so a right that only its use would show is reported as unproven.
Clusters and clouds are reached from where this command runs, which may not be where the workers do.`,
		Example: `  decom check                          # could this account run decom?
  decom check --service-accounts       # can the installed decom run?
  decom check -n prod --cluster prod   # before opting a cluster in`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(command)
	addSettingFlags(command, config.ForWorker|config.ForQueue|config.ForNotify)
	flags := command.Flags()
	// Of the starter's settings, only this one bears on a check.
	starter := pflag.NewFlagSet("starter", pflag.ContinueOnError)
	config.AddFlags(starter, config.ForStarter)
	flags.AddFlag(starter.Lookup("fail-open-after"))
	flags.StringVar(&p.cluster, "cluster", "", "check only the cluster of this name, whether or not it has opted in")
	flags.BoolVar(&p.serviceAccounts, "service-accounts", false, "review the rights of the installation's service accounts, instead of the caller's")
	flags.DurationVar(&p.timeout, "timeout", 30*time.Second, "how long to wait for each system")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if p.timeout <= 0 {
			return usagef("--timeout must be longer than zero")
		}
		if err := output.validate(); err != nil {
			return err
		}
		out, all := command.OutOrStdout(), []check.Finding{}
		var err error
		p.run(command.Context(), command.ErrOrStderr(), func(findings []check.Finding) {
			all = append(all, findings...)
			if err == nil && !output.isJSON() {
				err = writeFindings(out, findings)
			}
		})
		if output.isJSON() {
			slices.SortStableFunc(all, func(a, b check.Finding) int { return cmp.Compare(a.Cluster, b.Cluster) })
			err = writeJSON(out, all)
		} else if err == nil {
			err = writeTally(out, all)
		}
		if failed := check.Count(all, check.Failed); failed > 0 {
			return fmt.Errorf("%s failed", teardown.Count(failed, "check"))
		}
		return err
	}
	return command
}

// run checks everything at once. It shows the installation first, and then each cluster as soon as it is done.
func (p *preflight) run(ctx context.Context, stderr io.Writer, show func([]check.Finding)) {
	logger := newCommandLogger(stderr)
	connect := sync.OnceValues(func() (checkedCluster, error) { return p.connectChecked(ctx, logger) })
	var temporal []check.Finding
	var beside sync.WaitGroup
	beside.Go(func() { temporal = p.checkTemporal(ctx, logger, connect) })
	management, clusters := p.checkManagement(ctx, logger, connect)
	beside.Wait()
	show(slices.Concat(temporal, management))
	if clusters != nil {
		for findings := range clusters {
			show(findings)
		}
	}
}

// checkedCluster is the management cluster, with the steps that a check borrows from a worker.
type checkedCluster struct {
	managementCluster
	steps     *activities.Activities
	clientset kubernetes.Interface
	id        teardown.Installation
	// idErr is why the installation's ID is unknown.
	idErr error
}

func (p *preflight) connectChecked(ctx context.Context, logger *slog.Logger) (checkedCluster, error) {
	management, _, err := p.kubernetes.Load()
	if err != nil {
		return checkedCluster{}, err
	}
	management.Timeout = p.timeout
	steps, api, err := p.previewSteps(ctx, management, logger)
	if err != nil {
		return checkedCluster{}, err
	}
	cluster := checkedCluster{managementCluster: p.managementOf(management.Host, api, steps.Management), steps: steps}
	cluster.id, cluster.idErr = cluster.installation.ID(ctx)
	cluster.clientset, err = kubernetes.NewForConfig(management)
	return cluster, err
}

func (p *preflight) checkTemporal(ctx context.Context, logger *slog.Logger, connect func() (checkedCluster, error)) []check.Finding {
	options, err := p.temporal.Load(logger)
	if err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	temporal, err := newTemporal(options)
	if err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	defer temporal.Close()
	probe, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	if err := temporal.check(probe); err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	// The wait for the management cluster does not count against Temporal's time.
	cluster, err := connect()
	ctx, cancel = context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var workers check.Finding
	if err == nil && cluster.idErr == nil {
		workers = check.OwnPollers(ctx, temporal.Client, cluster.id, p.settings.TaskQueue)
	} else {
		workers = check.Pollers(ctx, temporal.Client, p.settings.TaskQueue)
	}
	return slices.Concat([]check.Finding{
		check.Pass(check.Temporal, fmt.Sprintf("%s answers, and has namespace %q", options.HostPort, options.Namespace)),
		check.KeptFor(ctx, temporal.Client, options.Namespace),
		workers,
		check.Attributes(ctx, temporal.Client, options.Namespace),
	}, check.Undelivered(ctx, temporal.Client))
}

// checkManagement also starts the clusters' checks, unless the management cluster cannot be used.
func (p *preflight) checkManagement(ctx context.Context, logger *slog.Logger, connect func() (checkedCluster, error)) ([]check.Finding, <-chan []check.Finding) {
	cluster, err := connect()
	if err == nil {
		err = cluster.requireNamespace(ctx, p.namespace)
	}
	if err != nil {
		return []check.Finding{check.Fail(check.Management, err)}, nil
	}
	state, err := cluster.stopSwitch.Read(ctx)
	stopSwitch := check.Pass(check.StopSwitch, "off: there is no "+cluster.stopSwitch.String())
	if err = cmp.Or(err, state.Blocker()); err != nil {
		stopSwitch = check.Fail(check.StopSwitch, err)
	}
	// The check of Temporal reports settings that cannot be read, and a claim is then judged without them.
	temporal, _ := p.temporal.Load(logger)
	clusters := check.Clusters{
		Steps: cluster.steps, Installation: cluster.installation, Temporal: temporal.Namespace, Switch: state,
		FailsOpen: p.settings.FailOpenAfter > 0, Namespace: p.namespace, Name: p.cluster, Timeout: p.timeout,
	}.Start(ctx)
	management := []check.Finding{check.Pass(check.Management, cluster.host+" answers, and has a machine API")}
	if cluster.idErr != nil {
		management[0] = check.Fail(check.Management, cluster.idErr)
	}
	for _, leftOut := range cluster.apis.LeftOut() {
		management = append(management, check.Finding{
			Check: check.Management, Result: check.Warning, Detail: leftOut.What(), Fix: "if decom is to serve them, " + leftOut.Fix,
		})
	}
	accounts := check.Accounts{
		Client: cluster.clientset, APIs: cluster.apis.APIs(), Namespace: p.namespace, ServiceAccounts: p.serviceAccounts,
		SystemNamespace: p.settings.SystemNamespace,
	}
	return slices.Concat(
		management,
		accounts.Check(ctx, deploy.Starter, deploy.Worker),
		[]check.Finding{stopSwitch, check.OwnNamespace(ctx, cluster.installation, p.settings.SystemNamespace)},
		p.checkExtensions(ctx, cluster, logger),
		check.Orphans{API: cluster.apis, Installation: cluster.installation, Namespace: p.namespace, Cluster: p.cluster}.Check(ctx),
	), clusters
}

// checkExtensions does without Temporal if it must, which has a finding of its own.
func (p *preflight) checkExtensions(ctx context.Context, cluster checkedCluster, logger *slog.Logger) []check.Finding {
	extensions := check.Extensions{
		Client: cluster.client, APIs: cluster.apis.APIs(),
		Served: p.namespace, Namespace: p.settings.SystemNamespace, Receivers: p.settings.NotifySecrets,
	}
	extensions.Polled = func(ctx context.Context, queue string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
		defer cancel()
		temporal, err := p.connectTemporalWith(ctx, logger)
		if err != nil {
			return false, err
		}
		defer temporal.Close()
		return check.RunsWorkflows(ctx, temporal.Client, queue)
	}
	return extensions.Check(ctx)
}

// writeFindings writes the findings of the installation, or of one cluster.
func writeFindings(out io.Writer, findings []check.Finding) error {
	heading := "Installation"
	if cluster := findings[0].Cluster; cluster != "" {
		heading = "Cluster " + cluster
	}
	rows := [][]string{{heading}}
	for _, finding := range findings {
		rows = append(rows, []string{"", string(finding.Result), string(finding.Check), finding.Detail})
		if finding.Fix != "" {
			rows = append(rows, []string{"", "", "", "Fix: " + finding.Fix})
		}
	}
	return table(out, append(rows, nil))
}

func writeTally(out io.Writer, all []check.Finding) error {
	rows := [][]string{{fmt.Sprintf("%d ok, %d unproven, %s, %d failed.", check.Count(all, check.Passed), check.Count(all, check.Unproven),
		teardown.Count(check.Count(all, check.Warning), "warning"), check.Count(all, check.Failed))}}
	if check.Count(all, check.Failed) == 0 && !slices.ContainsFunc(all, func(f check.Finding) bool { return f.Check == check.Mode }) {
		rows = append(rows, []string{"No cluster has opted in. To check one before it does, name it with --cluster."})
	}
	return table(out, rows)
}
