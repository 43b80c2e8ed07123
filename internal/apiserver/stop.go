package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/decom/decom/internal/workload"
)

// scanInterval is far shorter than an API server takes to start, so a restart is stopped before it has a client.
const scanInterval = 100 * time.Millisecond

// Stop carries out the order on the machine whose procfs is mounted at procRoot. It sends the API server SIGTERM, kills it
// after the grace, and kills each restart until the deadline, since that would rejoin the kubernetes Service.
func Stop(ctx context.Context, order Order, procRoot string, log *slog.Logger) error {
	bootID, err := os.ReadFile(filepath.Join(procRoot, "sys/kernel/random/boot_id"))
	if err != nil {
		return err
	}
	switch own, now := strings.TrimSpace(string(bootID)), time.Now(); {
	case own != order.BootID:
		return fmt.Errorf("did nothing, since this machine has boot ID %s and not %s", own, order.BootID)
	case now.After(order.StartBy) || now.After(order.Deadline):
		return fmt.Errorf("did nothing, since it started too late, at %s by this machine's clock", now.UTC().Format(time.RFC3339))
	}
	machine, err := procfs.NewFS(procRoot)
	if err != nil {
		return err
	}
	first, err := order.signal(machine, syscall.SIGTERM, nil)
	if err != nil {
		return err
	}
	if len(first) == 0 {
		return fmt.Errorf("did nothing, since no %s advertises %v and serves on port %d", program, order.Addresses, order.Port)
	}
	log.Info("Sent the API server SIGTERM", "pids", first)

	for graceEnds := time.Now().Add(order.Grace); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(scanInterval):
		}
		if time.Now().After(order.Deadline) {
			log.Info("The deadline has passed, so the kubelet may start the API server again")
			return nil
		}
		if time.Now().After(graceEnds) {
			first = nil
		}
		killed, err := order.signal(machine, syscall.SIGKILL, first)
		if err != nil {
			return err
		}
		if len(killed) > 0 {
			log.Info("Killed the API server", "pids", killed)
		}
	}
}

// signal signals each process that the order names, except the spared ones, and returns their IDs.
func (o Order) signal(machine procfs.FS, signal syscall.Signal, spared []int) (signalled []int, _ error) {
	all, err := machine.AllProcs()
	if err != nil {
		return nil, err
	}
	for _, candidate := range all {
		if slices.Contains(spared, candidate.PID) || !o.names(candidate) {
			continue
		}
		// The handle stays with one process even if its ID is given to another, so a second look after taking it is final.
		process, err := os.FindProcess(candidate.PID)
		if err != nil {
			return signalled, err
		}
		if err = os.ErrProcessDone; o.names(candidate) {
			err = process.Signal(signal)
		}
		_ = process.Release() // It fails only on Windows.
		if err == nil {
			signalled = append(signalled, candidate.PID)
		} else if !errors.Is(err, os.ErrProcessDone) {
			return signalled, fmt.Errorf("cannot signal %s, process %d: %w", program, candidate.PID, err)
		}
	}
	return signalled, nil
}

// names reports whether a process is the API server that the order is about.
func (o Order) names(process procfs.Proc) bool {
	args, err := process.CmdLine()
	if err != nil || len(args) == 0 || path.Base(args[0]) != program {
		return false
	}
	port := cmp.Or(flagValue(args, "secure-port"), strconv.Itoa(workload.DefaultSecurePort))
	return port == strconv.Itoa(o.Port) && slices.ContainsFunc(o.Addresses, net.ParseIP(flagValue(args, "advertise-address")).Equal)
}
