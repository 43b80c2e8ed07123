package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/discovery"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/balancer"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/tools"
)

// Hardware is the machine that everything shares: the lab, Temporal, Cluster API and decom.
type Hardware struct {
	CPU       string  `json:"cpu"`
	Cores     int     `json:"cores"`
	MemoryGiB float64 `json:"memoryGiB"`
	Platform  string  `json:"platform"`
}

func (h Hardware) String() string {
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s", h.Cores, h.CPU, h.MemoryGiB, h.Platform)
}

func describeHardware() Hardware {
	cpu, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		cpu = "model unknown"
	}
	memory, _ := procMebibytes("/proc/meminfo", "MemTotal") // Zero then says that it is unknown.
	return Hardware{CPU: cpu, Cores: runtime.GOMAXPROCS(0), MemoryGiB: memory / 1024, Platform: runtime.GOOS + "/" + runtime.GOARCH}
}

// Setting is a property of the lab on which figures depend.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func describeSettings(ctx context.Context, l *lab.Lab, temporal client.Client, options Options) ([]Setting, error) {
	server, err := discovery.NewDiscoveryClientForConfig(l.Management.Config)
	if err != nil {
		return nil, err
	}
	kubernetes, kubernetesErr := server.ServerVersion()
	system, temporalErr := temporal.WorkflowService().GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{})
	capiDir, capiErr := tools.ClusterAPIDir(ctx)
	_, capiVersion, _ := strings.Cut(filepath.Base(capiDir), "@")
	temporalServer := "development server " + system.GetServerVersion() + " on one SQLite file in WAL mode, with the production server's defaults, so no eager activities"
	var databaseErr error
	if database := l.Temporal.Database; database != nil {
		var version string
		version, databaseErr = database.Version(ctx)
		temporalServer = "server " + system.GetServerVersion() + " in one process with its defaults, on PostgreSQL " + version
	}
	if err := errors.Join(kubernetesErr, temporalErr, capiErr, databaseErr); err != nil {
		return nil, fmt.Errorf("read the servers' versions: %w", err)
	}
	return []Setting{
		{"Health check", "the balancer " + balancer.HealthCheck()},
		{"Cloud", "simulated CloudStack and provider, with no delay and no request limit; a destroy takes the VM out of the balancer"},
		{"Destroy", fmt.Sprintf("in control-plane and rollout it takes %s, in which the VM still runs, and then leaves the VM's connections open and silent; "+
			"elsewhere it takes no time and closes them", destroyTime)},
		{"Long-lived clients", "one on each control plane that is to go; each " + lab.LongLivedSettings()},
		{"The stop", "the lab's kubelet runs the helper at once, with no image to pull, and goes on working while its own API server is down"},
		{"Cluster API", capiVersion + " with its default flags and its webhooks; the lab wakes a busy KubeadmControlPlane every 2s"},
		{"Kubernetes", kubernetes.GitVersion + ", with GOGC=" + os.Getenv("GOGC") + ", on etcd without fsync; simulated kubelets"},
		{"Temporal", temporalServer},
		{"decom", "one starter and one worker, with default settings"},
		{"Runs", fmt.Sprintf("%d a side, but the rollout and the rows with many Machines once; stock's runs of drain and waves begin %s apart, so that their 20s waits overlap",
			options.Runs, stagger(options.Pods))},
	}, nil
}

// peakMemory is the most that a live process has had resident, the pages of its binary included.
func peakMemory(process *proc.Process) (float64, error) {
	peak, err := procMebibytes(fmt.Sprintf("/proc/%d/status", process.PID()), "VmHWM")
	if err != nil {
		return 0, fmt.Errorf("the process that logs to %s is gone: %w", process.LogPath(), err)
	}
	return peak, nil
}

func procMebibytes(path, key string) (float64, error) {
	text, err := procField(path, key)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(text, " kB"), 64)
	return kibibytes / 1024, err
}

func procField(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no field %q", path, key)
}
