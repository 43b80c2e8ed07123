package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

const (
	atOnce = 16
	// callTimeout keeps one Machine, or one machine API, from holding up the rest.
	callTimeout = 30 * time.Second
	passes      = 4
	// settleTime lets a write land that passed the stop switch just before it was set.
	settleTime = time.Second
)

// Installation is a decom that is to be removed.
type Installation struct {
	// APIs has each machine API by itself, so that one that fails does not hide the others.
	APIs       map[teardown.MachineAPI]machines.API
	Management client.Client
	Switch     stop.Switch
	// Namespace, if set, is the only one whose Machines are handed back.
	Namespace string
}

// Removal is what an uninstall did.
type Removal struct {
	Machines, Leases, Cordons int
	// Notes are what a person should look at, though no mark is known to remain.
	Notes []string
}

// Marked returns the Machines that have any mark of decom's, from every machine API that answers.
func (i Installation) Marked(ctx context.Context) ([]teardown.Machine, error) {
	all, err := i.all(ctx)
	return slices.DeleteFunc(all, func(m teardown.Machine) bool { return !hasMarks(m) }), err
}

func (i Installation) all(ctx context.Context) (all []teardown.Machine, faults error) {
	for _, name := range slices.Sorted(maps.Keys(i.APIs)) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		found, err := i.APIs[name].All(ctx, i.Namespace)
		cancel()
		all, faults = append(all, found...), errors.Join(faults, err)
	}
	return all, faults
}

func hasMarks(m teardown.Machine) bool { return m.Held() || m.Marked || m.Revision != "" }

// uninstall is the state of one call of Uninstall.
type uninstall struct {
	Installation
	mu sync.Mutex
	// met has every Machine that had marks, as it was first seen. failed has those that still do.
	met    map[teardown.Target]teardown.Machine
	failed map[teardown.Target]error
	result Removal
}

// Uninstall removes all of decom's marks, and nobody else's. It goes on after a fault, returns all of them, and
// may be repeated. It sets the stop switch first, which keeps a live starter and its runs from marking again.
func (i Installation) Uninstall(ctx context.Context, by string) (Removal, error) {
	u := &uninstall{Installation: i, met: map[teardown.Target]teardown.Machine{}, failed: map[teardown.Target]error{}}
	faults := []error{u.setSwitch(ctx, by), u.clearMachines(ctx), u.freeLeases(ctx)}
	u.liftCordons(ctx)
	for target, m := range u.met {
		if err := u.failed[target]; err != nil {
			faults = append(faults, fmt.Errorf("marks remain on Machine %s: %w", target, err))
			continue
		}
		u.result.Machines++
		if note := unfinished(m); note != "" {
			u.note("Machine %s %s", target, note)
		}
	}
	slices.Sort(u.result.Notes)
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	slices.SortFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return u.result, errors.Join(faults...)
}

func (u *uninstall) note(format string, args ...any) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.result.Notes = append(u.result.Notes, fmt.Sprintf(format, args...))
}

// unfinished says what a Machine's run leaves undone.
func unfinished(m teardown.Machine) string {
	switch {
	case !m.Deleting() && m.Record.Remediation.Detached:
		return "was taken out of its load balancer for a reboot. Check that its provider puts it back."
	case m.Record.Open != "" && m.Record.Open != teardown.Remediation && m.Record.Inventory.Instance.ID != "":
		return fmt.Sprintf("was being removed. Check that its VM %s goes, with its NICs and disks.", m.Record.Inventory.Instance.ID)
	}
	return ""
}

func (u *uninstall) setSwitch(ctx context.Context, by string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := u.Switch.SetUninstalled(ctx, by, u.Namespace)
	if stop.NoNamespace(err) {
		u.note("There is no namespace %s for the stop switch, so a decom that still runs will place its holds again.", u.Switch.Namespace)
		return nil
	}
	return err
}

// clearMachines makes passes until a later one finds nothing new.
func (u *uninstall) clearMachines(ctx context.Context) error {
	for pass := 1; ; pass++ {
		marked, listErr := u.Marked(ctx)
		marked = slices.DeleteFunc(marked, func(m teardown.Machine) bool { return u.failed[m.Target] != nil })
		if len(marked) == 0 && pass > 1 {
			return listErr
		}
		var group errgroup.Group
		group.SetLimit(atOnce)
		for _, m := range marked {
			group.Go(func() error {
				err := errComesBack
				if pass < passes {
					err = u.clear(ctx, m)
				}
				u.mu.Lock()
				defer u.mu.Unlock()
				if _, seen := u.met[m.Target]; !seen {
					u.met[m.Target] = m
				}
				u.failed[m.Target] = err
				return nil
			})
		}
		if err := group.Wait(); err != nil || pass == passes {
			return listErr
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(settleTime):
		}
	}
}

var (
	errComesBack = errors.New("a running decom keeps marking it. Fix: give that decom's own namespace with --system-namespace, or shut it down first")
	errMoving    = errors.New("it is being moved. Fix: uninstall in the target cluster")
)

// clear takes every mark off one Machine. The holds go even if the pause cannot be lifted, but the record then
// stays, so that the next uninstall finds the Machine.
func (u *uninstall) clear(ctx context.Context, m teardown.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for api, target := u.APIs[m.Target.API], m.Target; ; {
		if m.Moving {
			return errMoving
		}
		var pauseErr error
		// A run writes its record before it pauses.
		if m.Revision != "" || m.Marked {
			pauseErr = api.Unpause(ctx, m.Infra.Ref)
		}
		err := pauseErr
		if !errors.Is(err, teardown.ErrChanged) {
			edit := letGo()
			edit.Forget = pauseErr == nil
			err = api.Edit(ctx, &m, edit)
		}
		if !errors.Is(err, teardown.ErrChanged) {
			return errors.Join(pauseErr, err)
		}
		if m, err = api.Find(ctx, target.Namespace, target.Name); err != nil || m.Gone || m.Target != target {
			return err
		}
	}
}

func (u *uninstall) freeLeases(ctx context.Context) (err error) {
	// Gardener's Machines have no control plane and no reboots, so decom has no right to Leases there.
	if len(u.APIs) == 1 && u.APIs[teardown.Gardener] != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	u.result.Leases, err = slot.FreeAll(ctx, u.Management, u.Namespace)
	return err
}
