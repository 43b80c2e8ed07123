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
	"k8s.io/client-go/kubernetes"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/stop"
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
		Long: `Check all that a run depends on: Temporal, its workers and search attributes, RBAC, the stop switch,
and for each opted-in cluster its API server, its etcd and its cloud's credentials. Each failure
comes with its fix, and makes the exit code 1.

It changes nothing, so a right that only its use would show is reported as unproven.
Clusters and clouds are reached from where this command runs, which may not be where the workers do.`,
		Example: `  decom check                          # could this account run decom?
  decom check --service-accounts       # can the installed decom run?
  decom check -n prod --cluster prod   # before opting a cluster in`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(command)
	addSettingFlags(command, config.ForWorker|config.ForQueue)
	flags := command.Flags()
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
	var temporal []check.Finding
	var beside sync.WaitGroup
	beside.Go(func() { temporal = p.checkTemporal(ctx, logger) })
	management, clusters := p.checkManagement(ctx, logger)
	beside.Wait()
	show(slices.Concat(temporal, management))
	if clusters != nil {
		for findings := range clusters {
			show(findings)
		}
	}
}

func (p *preflight) checkTemporal(ctx context.Context, logger *slog.Logger) []check.Finding {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	options, err := p.temporal.Load(logger)
	if err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	temporal, err := newTemporal(options)
	if err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	defer temporal.Close()
	if err := temporal.check(ctx); err != nil {
		return []check.Finding{check.Fail(check.Temporal, err)}
	}
	return []check.Finding{
		check.Pass(check.Temporal, fmt.Sprintf("%s answers, and has namespace %q", options.HostPort, options.Namespace)),
		check.Pollers(ctx, temporal.Client, p.settings.TaskQueue),
		check.Attributes(ctx, temporal.Client, options.Namespace),
	}
}

// checkManagement also starts the clusters' checks, unless the management cluster cannot be used.
func (p *preflight) checkManagement(ctx context.Context, logger *slog.Logger) ([]check.Finding, <-chan []check.Finding) {
	management, _, err := p.kubernetes.Load()
	if err != nil {
		return []check.Finding{check.Fail(check.Management, err)}, nil
	}
	management.Timeout = p.timeout
	steps, api, err := p.previewSteps(ctx, management, logger)
	if err != nil {
		return []check.Finding{check.Fail(check.Management, err)}, nil
	}
	clientset, err := kubernetes.NewForConfig(management)
	if err != nil {
		return []check.Finding{check.Fail(check.Management, err)}, nil
	}
	clusters := check.Clusters{Steps: steps, Namespace: p.namespace, Name: p.cluster, Timeout: p.timeout}.Start(ctx)
	accounts := check.Accounts{
		Client: clientset, APIs: api.APIs(), Namespace: p.namespace, ServiceAccounts: p.serviceAccounts,
		SystemNamespace: p.settings.SystemNamespace,
	}
	findings := append([]check.Finding{check.Pass(check.Management, management.Host+" answers, and has a machine API")},
		accounts.Check(ctx, deploy.Starter, deploy.Worker)...)
	stopSwitch := stop.Switch{Client: steps.Management, Namespace: p.settings.SystemNamespace}
	state, err := stopSwitch.Read(ctx)
	if err = cmp.Or(err, state.Blocker()); err != nil {
		return append(findings, check.Fail(check.StopSwitch, err)), clusters
	}
	return append(findings, check.Pass(check.StopSwitch, "off: there is no "+stopSwitch.String())), clusters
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
	if check.Count(all, check.Failed) == 0 && !slices.ContainsFunc(all, func(f check.Finding) bool { return f.Cluster != "" }) {
		rows = append(rows, []string{"No cluster has opted in. To check one before it does, name it with --cluster."})
	}
	return table(out, rows)
}
