package lab

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/decom/decom/lab/server"
	"github.com/decom/decom/lab/tools"
)

// Variable is one entry of an environment.
type Variable struct{ Name, Value string }

// Environment points kubectl, temporal, etcdctl, cs, the SDKs of AWS and Hetzner, and decom at the lab and this cluster.
func (c *Cluster) Environment() []Variable {
	var endpoints []string
	for _, m := range c.etcdHosts() {
		endpoints = append(endpoints, m.EtcdURL())
	}
	return slices.Concat([]Variable{
		{"KUBECONFIG", c.lab.Management.Kubeconfig},
		{"WORKLOAD_KUBECONFIG", c.Endpoint.Kubeconfig},
		{"TEMPORAL_ADDRESS", c.lab.Temporal.Address()},
	}, EtcdctlVariables(c.Trust, endpoints), c.lab.endpoints, c.cloudFixture.credentials())
}

// EtcdctlVariables point etcdctl at some members.
func EtcdctlVariables(trust *server.Trust, endpoints []string) []Variable {
	return []Variable{
		{"ETCDCTL_ENDPOINTS", strings.Join(endpoints, ",")},
		{"ETCDCTL_CACERT", trust.EtcdCA.CertFile},
		{"ETCDCTL_CERT", trust.EtcdClient.CertFile},
		{"ETCDCTL_KEY", trust.EtcdClient.KeyFile},
	}
}

// ClientPath provides kubectl and etcdctl, and returns the directories to put in front of PATH.
func (l *Lab) ClientPath(ctx context.Context, progress io.Writer) ([]string, error) {
	binDir, err := tools.Ensure(ctx, progress, tools.Kubectl, tools.Etcdctl)
	if err != nil {
		return nil, err
	}
	path := []string{binDir}
	if l.decom != "" {
		path = append(path, filepath.Dir(l.decom))
	}
	// Debian installs the cs client under another name.
	if debian := lookPath("cloudstack"); debian != "" && lookPath("cs") == "" {
		links := filepath.Join(l.dataDir, "bin")
		if err := os.MkdirAll(links, 0o700); err != nil {
			return nil, err
		}
		if err := os.Symlink(debian, filepath.Join(links, "cs")); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		path = append(path, links)
	}
	return path, nil
}

func lookPath(program string) string {
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	return ""
}
