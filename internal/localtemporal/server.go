// Package localtemporal runs Temporal's development server for people who have no Temporal cluster.
package localtemporal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/teardown"
)

const (
	loopback     = "127.0.0.1"
	uiPortOffset = 1000
	startTimeout = time.Minute
	stopTimeout  = 10 * time.Second
)

// Server is a running Temporal.
type Server struct {
	// UI is the address of its web interface.
	UI string
	// Database is the path of the server's database. The log is beside it.
	Database string

	process *exec.Cmd
	exited  chan struct{}
}

// Start runs the temporal on PATH at the address in options, and returns when it listens.
func Start(ctx context.Context, options client.Options, database string) (*Server, error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, errors.New("--local-temporal needs the program temporal on PATH. Fix: install the Temporal CLI, or use --temporal-address")
	}
	port, err := freePort(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &Server{UI: "http://" + address(port+uiPortOffset), exited: make(chan struct{})}
	if s.Database, err = prepareDatabase(database); err != nil {
		return nil, fmt.Errorf("cannot keep Temporal's database: %w. Fix: choose another file with --local-temporal-db", err)
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot keep Temporal's log: %w. Fix: choose another place with --local-temporal-db", err)
	}
	defer func() { _ = log.Close() }()

	// The server outlives ctx, so that the worker can shut down cleanly first.
	s.process = exec.CommandContext(context.WithoutCancel(ctx), program, "server", "start-dev",
		"--ip", loopback, "--port", strconv.Itoa(port), "--ui-port", strconv.Itoa(port+uiPortOffset),
		"--db-filename", s.Database, "--namespace", options.Namespace,
		"--sqlite-pragma", "journal_mode=WAL", "--dynamic-config-value", "system.enableActivityEagerExecution=true")
	s.process.Env = append(os.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=1")
	s.process.Stdout, s.process.Stderr, s.process.SysProcAttr = log, log, childAttributes()
	if err := s.process.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	go func() {
		_ = s.process.Wait()
		close(s.exited)
	}()
	if err := s.awaitListening(ctx, port); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Wait returns an error if the server exits before ctx ends.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.exited:
		return s.exitError()
	}
}

// Stop ends the server.
func (s *Server) Stop() {
	_ = s.process.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		_ = s.process.Process.Kill()
		<-s.exited
	}
}

func (s *Server) logPath() string { return s.Database + ".log" }

func (s *Server) exitError() error {
	lines := strings.Split(strings.TrimSpace(endOf(s.logPath())), "\n")
	return fmt.Errorf("the local Temporal has exited: %s. Fix: see %s", teardown.Clip(lines[len(lines)-1], 300), s.logPath())
}

// endOf returns the last 64 KiB of a log, or what can be read of them.
func endOf(path string) string {
	const size = 64 << 10
	log, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer log.Close()
	// This fails for a shorter log, which is then read from its start.
	_, _ = log.Seek(-size, io.SeekEnd)
	end, _ := io.ReadAll(io.LimitReader(log, size))
	return string(end)
}

func (s *Server) awaitListening(ctx context.Context, port int) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", address(port)); err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return s.exitError()
		case <-ctx.Done():
			return fmt.Errorf("the local Temporal did not start: %w. Fix: see %s", ctx.Err(), s.logPath())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// freePort refuses any address but loopback, since the server has no authentication.
func freePort(ctx context.Context, options client.Options) (int, error) {
	host, portText, _ := net.SplitHostPort(options.HostPort)
	port, err := strconv.Atoi(portText)
	if ip, _ := netip.ParseAddr(host); err != nil || host != "localhost" && ip != netip.MustParseAddr(loopback) {
		return 0, fmt.Errorf("--local-temporal cannot serve %s. Fix: unset TEMPORAL_ADDRESS, or give --temporal-address %s:PORT", options.HostPort, loopback)
	}
	if options.ConnectionOptions.TLS != nil || options.Credentials != nil {
		return 0, errors.New("--local-temporal has no TLS or API key. Fix: unset TEMPORAL_API_KEY and TEMPORAL_TLS*, or choose another profile")
	}
	for _, needed := range []int{port, port + uiPortOffset} {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address(needed))
		if err != nil {
			return 0, fmt.Errorf("--local-temporal cannot use port %d: %w. Fix: drop the flag to use the Temporal that runs there, or give --temporal-address %s:PORT",
				needed, err, loopback)
		}
		_ = listener.Close()
	}
	return port, nil
}

func prepareDatabase(path string) (string, error) {
	if path == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if state == "" {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", err
			}
			state = filepath.Join(home, ".local", "state")
		}
		path = filepath.Join(state, "decom", "temporal.db")
	}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	return path, err
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
