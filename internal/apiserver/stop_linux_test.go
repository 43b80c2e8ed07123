package apiserver_test

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/apiserver"
)

const standIn = "DECOM_TEST_STAND_IN"

// TestMain lets the test binary stand in for an API server that outlasts SIGTERM, as one with watches does. It reports
// each SIGTERM, and echoes lines to show that it lives.
func TestMain(m *testing.M) {
	if os.Getenv(standIn) == "" {
		os.Exit(m.Run())
	}
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	go func() {
		for range terms {
			fmt.Println("SIGTERM")
		}
	}()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(lines.Text())
	}
}

// machine is a procfs that shows only the processes that the test has started.
type machine struct {
	t    *testing.T
	root string
}

func newMachine(t *testing.T) machine {
	m := machine{t, t.TempDir()}
	dir := filepath.Join(m.root, "sys/kernel/random")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "boot_id"), []byte("boot-1\n"), 0o600))
	return m
}

type process struct {
	*exec.Cmd
	in  *bufio.Writer
	out *bufio.Scanner
}

func (m machine) start(args ...string) process {
	self, err := os.Executable()
	require.NoError(m.t, err)
	cmd := exec.CommandContext(m.t.Context(), self)
	cmd.Args, cmd.Env = args, []string{standIn + "=1"}
	in, err := cmd.StdinPipe()
	require.NoError(m.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(m.t, err)
	require.NoError(m.t, cmd.Start())
	m.t.Cleanup(func() { _ = cmd.Wait() })
	p := process{cmd, bufio.NewWriter(in), bufio.NewScanner(out)}
	require.True(m.t, p.untouched())
	pid := strconv.Itoa(cmd.Process.Pid)
	require.NoError(m.t, os.Symlink(filepath.Join("/proc", pid), filepath.Join(m.root, pid)))
	return p
}

// untouched reports whether the process lives, and has had no SIGTERM.
func (p process) untouched() bool {
	_, _ = p.in.WriteString("alive\n")
	return p.in.Flush() == nil && p.out.Scan() && p.out.Text() == "alive"
}

// end waits for the process to be killed, and returns what it has said until then.
func (p process) end(t *testing.T) (said []string) {
	for p.out.Scan() {
		said = append(said, p.out.Text())
	}
	require.EqualError(t, p.Wait(), "signal: killed")
	return said
}

func (m machine) stop(ctx context.Context, order apiserver.Order) error {
	return apiserver.Stop(ctx, order, m.root, slog.New(slog.DiscardHandler))
}

func order() apiserver.Order {
	return apiserver.Order{
		Addresses: []net.IP{net.ParseIP("192.0.2.7"), net.ParseIP("2001:db8::7")}, Port: 6443, BootID: "boot-1",
		StartBy: time.Now().Add(time.Hour), Deadline: time.Now().Add(time.Hour), Grace: time.Hour,
	}
}

var ownServer = []string{"kube-apiserver", "--advertise-address=192.0.2.7", "--secure-port=6443"}

func TestOnlyTheMachinesOwnAPIServerIsSignalled(t *testing.T) {
	m := newMachine(t)
	var others []process
	for _, args := range [][]string{
		{"kube-apiserver", "--advertise-address=192.0.2.70"},
		{"kube-apiserver", "--advertise-address=192.0.2.7", "--secure-port=31443"},
		{"kube-apiserver", "--advertise-address=192.0.2.7", "--advertise-address=192.0.2.8"},
		{"kube-apiserver", "--bind-address=192.0.2.7"},
		{"kube-apiserver-proxy", "--advertise-address=192.0.2.7"},
		{"grep", "kube-apiserver", "--advertise-address=192.0.2.7"},
	} {
		others = append(others, m.start(args...))
	}
	require.ErrorContains(t, m.stop(t.Context(), order()), "did nothing, since no kube-apiserver advertises")

	own := m.start("/usr/local/bin/kube-apiserver", "--advertise-address", "2001:db8:0::7")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopped := make(chan error, 1)
	go func() { stopped <- m.stop(ctx, order()) }()
	require.True(t, own.out.Scan())
	assert.Equal(t, "SIGTERM", own.out.Text())
	assert.Empty(t, m.start(ownServer...).end(t), "a restart has no clients, and is killed at once")
	assert.True(t, own.untouched(), "the grace has not passed")
	cancel()
	require.NoError(t, <-stopped)
	for _, other := range others {
		assert.True(t, other.untouched(), other.Args)
	}
}

func TestTheAPIServerIsKilledAfterTheGrace(t *testing.T) {
	m, order := newMachine(t), order()
	own := m.start(ownServer...)
	order.Grace = 0
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- m.stop(ctx, order) }()
	own.end(t)
	cancel()
	require.NoError(t, <-stopped)
}

func TestTheHelperEndsAtItsDeadline(t *testing.T) {
	m, order := newMachine(t), order()
	m.start(ownServer...)
	order.Deadline = time.Now().Add(2 * time.Second)
	require.NoError(t, m.stop(t.Context(), order))
	assert.False(t, time.Now().Before(order.Deadline))
}

func TestALateHelperDoesNothing(t *testing.T) {
	m := newMachine(t)
	own := m.start(ownServer...)
	for why, change := range map[string]func(*apiserver.Order){
		"has boot ID boot-1 and not boot-0": func(o *apiserver.Order) { o.BootID = "boot-0" },
		"has boot ID boot-1 and not ":       func(o *apiserver.Order) { o.BootID = "" },
		"started too late, at":              func(o *apiserver.Order) { o.StartBy = time.Now().Add(-time.Second) },
		"started too late":                  func(o *apiserver.Order) { o.Deadline = time.Now().Add(-time.Second) },
	} {
		late := order()
		change(&late)
		require.ErrorContains(t, m.stop(t.Context(), late), why)
		assert.True(t, own.untouched(), why)
	}
}
