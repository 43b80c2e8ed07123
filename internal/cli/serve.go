package cli

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/localtemporal"
	"github.com/decom/decom/internal/machines/installed"
	"github.com/decom/decom/starter"
	"github.com/decom/decom/worker"
)

// service is a long-running decom process.
type service struct {
	*globals
	starter, worker bool

	taskQueue                   string
	logLevel                    string
	detachSettle, providerGrace time.Duration
	sweepInterval               time.Duration
	concurrentReboots           int
	awsSecretNamespace          string
	hetznerDrainTime            time.Duration
	localTemporal               bool
	localDatabase               string
}

func newStarter(g *globals) *cobra.Command {
	return (&service{globals: g, starter: true}).command(&cobra.Command{
		Use:     "starter",
		Short:   "Hold the Machines of opted-in Clusters, and start a run for each that is deleted",
		Example: "  TEMPORAL_ADDRESS=temporal.example:7233 decom starter",
	})
}

func newWorker(g *globals) *cobra.Command {
	return (&service{globals: g, worker: true}).command(&cobra.Command{
		Use:     "worker",
		Short:   "Carry out runs; start as many workers as you like",
		Example: "  TEMPORAL_ADDRESS=temporal.example:7233 decom worker",
	})
}

func newRun(g *globals) *cobra.Command {
	s := &service{globals: g, starter: true, worker: true}
	command := s.command(&cobra.Command{
		Use:   "run",
		Short: "Run the starter and a worker in one process",
		Example: `  TEMPORAL_ADDRESS=temporal.example:7233 decom run
  decom run --local-temporal`,
	})
	command.Flags().BoolVar(&s.localTemporal, "local-temporal", false, "also start the temporal on PATH, with its UI, on this machine's loopback address")
	command.Flags().StringVar(&s.localDatabase, "local-temporal-db", "", "database file of that Temporal (default: decom/temporal.db in the user's state directory)")
	return command
}

func (s *service) command(command *cobra.Command) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error { return s.serve(command) }
	flags := command.Flags()
	flags.StringVar(&s.taskQueue, "task-queue", config.DefaultTaskQueue, "Temporal task queue that the starter and its workers share")
	flags.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	if s.starter {
		flags.DurationVar(&s.sweepInterval, "sweep-interval", config.DefaultSweepInterval, "time between scheduled sweeps for dead etcd members")
	}
	if s.worker {
		flags.DurationVar(&s.detachSettle, "detach-settle", config.DefaultDetachSettle, "how long a machine must stay out of its load balancers before the drain begins")
		flags.IntVar(&s.concurrentReboots, "max-concurrent-reboots", config.DefaultConcurrentReboots, "how many machines of one cluster may be rebooting at once")
		flags.DurationVar(&s.providerGrace, "provider-grace", config.DefaultProviderGrace, "how long a provider gets to destroy a VM before decom does")
		flags.StringVar(&s.awsSecretNamespace, "aws-secret-namespace", config.DefaultAWSSecretNamespace, "the AWS provider's namespace, which holds the Secrets of static identities")
		flags.DurationVar(&s.hetznerDrainTime, "hetzner-drain-time", config.DefaultHetznerDrainTime, "how long old connections get after a machine has left a Hetzner load balancer")
	}
	return command
}

func (s *service) validate() (level slog.Level, err error) {
	switch {
	case level.UnmarshalText([]byte(s.logLevel)) != nil:
		return level, usagef("--log-level %q is not debug, info, warn or error", s.logLevel)
	case s.taskQueue == "":
		return level, usagef("--task-queue may not be empty")
	case s.worker && (s.detachSettle <= 0 || s.providerGrace <= 0):
		return level, usagef("--detach-settle and --provider-grace must be longer than zero")
	case s.worker && s.hetznerDrainTime <= 0:
		return level, usagef("--hetzner-drain-time must be longer than zero")
	case s.worker && len(validation.IsDNS1123Label(s.awsSecretNamespace)) > 0:
		return level, usagef("--aws-secret-namespace %q is not the name of a namespace", s.awsSecretNamespace)
	case s.starter && s.sweepInterval < time.Second:
		return level, usagef("--sweep-interval must be at least 1s")
	case s.worker && (s.concurrentReboots < 1 || s.concurrentReboots > 100):
		return level, usagef("--max-concurrent-reboots must be from 1 to 100; for no reboots, set maxReboots: 0 in the policy")
	case s.localDatabase != "" && !s.localTemporal:
		return level, usagef("--local-temporal-db needs --local-temporal")
	}
	return level, nil
}

func (s *service) serve(command *cobra.Command) error {
	level, err := s.validate()
	if err != nil {
		return err
	}
	logger := newLogger(command.ErrOrStderr(), level)
	management, _, err := s.kubernetes.Load()
	if err != nil {
		return err
	}
	options, err := s.temporal.Load(logger)
	if err != nil {
		return err
	}
	// Faults that no wait can mend come first.
	if _, _, err := installed.Connect(command.Context(), management); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(command.Context())
	if s.localTemporal {
		server, err := localtemporal.Start(ctx, options, s.localDatabase)
		if err != nil {
			return err
		}
		defer server.Stop()
		group.Go(func() error { return server.Wait(ctx) })
		logger.Info("Local Temporal is running", "address", options.HostPort, "ui", server.UI, "database", server.Database)
	}
	temporal, err := newTemporal(options)
	if err != nil {
		return err
	}
	defer temporal.Close()

	if s.starter {
		// Holds are placed even while Temporal is away: a deletion then waits, and is not done unsafely.
		group.Go(func() error {
			return starter.Run(ctx, starter.Options{
				Management: management, Temporal: temporal.Client, TaskQueue: s.taskQueue, Namespace: s.namespace, Logger: logger,
				SweepInterval: s.sweepInterval, TemporalNamespace: temporal.options.Namespace,
			})
		})
	}
	group.Go(func() error {
		if temporal.await(ctx, logger); !s.worker || ctx.Err() != nil {
			return ctx.Err()
		}
		return worker.Run(ctx, worker.Options{
			Management: management, Temporal: temporal.Client, TaskQueue: s.taskQueue, Namespace: s.namespace, Logger: logger,
			DetachSettle: s.detachSettle, ProviderGrace: s.providerGrace, ConcurrentReboots: s.concurrentReboots,
			AWSSecretNamespace: s.awsSecretNamespace, HetznerDrainTime: s.hetznerDrainTime,
		})
	})
	if err := group.Wait(); command.Context().Err() == nil {
		return err
	}
	return nil
}
