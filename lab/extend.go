package lab

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/decom/decom/lab/aws"
	"github.com/decom/decom/lab/server"
)

// The packages for OpenShift and Gardener build on the methods in this file.

// Context lasts until Stop.
func (l *Lab) Context() context.Context { return l.ctx }

// Logger writes to LogDir/lab.log.
func (l *Lab) Logger() *slog.Logger { return l.log }

// OnStop has Stop call step, before it ends anything that was started earlier.
func (l *Lab) OnStop(step func()) { l.cleanups.add(step) }

// NextAddress returns a loopback address that no other host of the lab has.
func (l *Lab) NextAddress() netip.Addr { return l.addresses.next() }

// NewWorkspace names a host's logs and its data directory, which Stop deletes.
func (l *Lab) NewWorkspace(name string) server.Workspace {
	name = l.unique(name)
	return l.workspace(name, filepath.Join(l.dataDir, name))
}

// NewTrust creates authorities below dir, and adds all their keys to the Secrets.
func (l *Lab) NewTrust(dir string) (*server.Trust, error) { return server.NewTrust(dir, l.keepKey) }

// KeepSecret adds a value to the Secrets.
func (l *Lab) KeepSecret(value string) { l.keepSecret(value, value) }

// KeepKey adds a private key to the Secrets.
func (l *Lab) KeepKey(keyPEM []byte) { l.keepKey(keyPEM) }

// Serve returns the URL at which a simulator answers until the lab stops.
func (l *Lab) Serve(ctx context.Context, simulator http.Handler) (string, error) {
	return l.serve(ctx, simulator)
}

// Environment points kubectl, temporal and decom at an API server, and the clouds' SDKs at the simulators.
// The key keeps AWS's SDK from looking for one elsewhere.
func (l *Lab) Environment(s *APIServer, key aws.Key) []Variable {
	return slices.Concat([]Variable{{"KUBECONFIG", s.Kubeconfig}, {"TEMPORAL_ADDRESS", l.Temporal.Address()}}, l.endpoints, awsVariables(key))
}

// Trust returns the server's authorities.
func (s *APIServer) Trust() *server.Trust { return s.trust }

// StartControllers runs the named controllers of kube-controller-manager until the server stops.
func (s *APIServer) StartControllers(names ...string) error {
	manager, err := server.StartControllerManager(s.workspace, s.Kubeconfig, names...)
	if err == nil {
		s.cleanups.add(manager.Kill)
	}
	return err
}
