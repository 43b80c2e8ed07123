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

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/capi"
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
	APIs map[teardown.MachineAPI]machines.API
	// Fleets is nil without Cluster API.
	Fleets     machines.Fleets
	Management client.Client
	Switch     stop.Switch
	// Namespace, if set, is the only one whose Machines are handed back.
	Namespace string
}

// Removal is what an uninstall did, or would do. Each list is sorted.
type Removal struct {
	// Machines are those that had marks, as they were first seen.
	Machines []teardown.Machine
	// Leases, Cordons and Pauses name what was removed. The pauses are those that had outlived their Machines.
	Leases, Cordons, Pauses []string
	// NodeMarks are the labels and taints that were removed from Nodes without a cordon going with them.
	NodeMarks []string
	// Helpers are the Pods that were to stop an API server.
	Helpers []string
	// Maintenances are those that were cancelled.
	Maintenances []string
	// Notes are what a person should look at, though no mark of this installation's is known to remain.
	Notes []string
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

func hasMarks(m teardown.Machine) bool { return m.Held() || m.Marked || m.Revision != "" || m.Set.Left }

// uninstall is the state of one call of Uninstall or Preview.
type uninstall struct {
	Installation
	dryRun bool
	// identity is shared by all requests, so that it is read once.
	identity *installation.Installation
	// rivals are the claims of other installations, whose clusters are left alone.
	rivals  []installation.Claim
	helpers helperPods

	mu sync.Mutex
	// met has every Machine that had marks, as it was first seen. failed has those that still do.
	met    map[teardown.Target]teardown.Machine
	failed map[teardown.Target]error
	result Removal
}

func (i Installation) begin(dryRun bool) *uninstall {
	return &uninstall{
		Installation: i, dryRun: dryRun, identity: installation.New(i.Management, i.Switch.Namespace),
		met: map[teardown.Target]teardown.Machine{}, failed: map[teardown.Target]error{}, helpers: helperPods{},
	}
}

// Uninstall removes all of decom's marks, and nobody else's. It goes on after a fault, returns all of them, and
// may be repeated. It sets the stop switch first, which keeps a live starter and its runs from marking again.
func (i Installation) Uninstall(ctx context.Context, by string) (Removal, error) {
	return i.begin(false).run(ctx, by)
}

// Preview returns what Uninstall would, as far as reading can show it. It sends no write.
func (i Installation) Preview(ctx context.Context) (Removal, error) {
	return i.begin(true).run(ctx, "")
}

// Marked returns the Machines that an uninstall would clear, from every machine API that answers.
func (i Installation) Marked(ctx context.Context) ([]teardown.Machine, error) {
	u := i.begin(true)
	if err := u.findRivals(ctx); err != nil {
		return nil, err
	}
	return u.marked(ctx)
}

func (u *uninstall) marked(ctx context.Context) ([]teardown.Machine, error) {
	all, err := u.all(ctx)
	return slices.DeleteFunc(all, func(m teardown.Machine) bool { return !hasMarks(m) || u.isRivals(m.Target) }), err
}

func (u *uninstall) run(ctx context.Context, by string) (Removal, error) {
	switchErr := u.setSwitch(ctx, by)
	// Without the claims, any mark could be another installation's.
	if err := u.findRivals(ctx); err != nil {
		return u.result, errors.Join(switchErr, err)
	}
	cancelErr := u.cancelMaintenances(ctx)
	listErr := u.clearMachines(ctx)
	faults := []error{switchErr, cancelErr, listErr, u.dropAuthorities(ctx), u.liftOrphanedPauses(ctx), u.freeLeases(ctx)}
	u.deleteHelpers(ctx)
	u.liftCordons(ctx)
	if listErr == nil {
		faults = append(faults, u.dropClaims(ctx))
	}
	u.noteHealthChecks(ctx)
	for target, m := range u.met {
		if err := u.failed[target]; err != nil {
			faults = append(faults, fmt.Errorf("marks remain on Machine %s: %w", target, err))
			continue
		}
		u.result.Machines = append(u.result.Machines, m)
		u.result.Notes = append(u.result.Notes, unfinished(m)...)
	}
	slices.SortFunc(u.result.Machines, func(a, b teardown.Machine) int { return strings.Compare(a.Target.String(), b.Target.String()) })
	for _, list := range [][]string{u.result.Leases, u.result.Cordons, u.result.NodeMarks, u.result.Helpers, u.result.Maintenances, u.result.Pauses, u.result.Notes} {
		slices.Sort(list)
	}
	faults = slices.DeleteFunc(faults, func(err error) bool { return err == nil })
	slices.SortFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return u.result, errors.Join(faults...)
}

func (u *uninstall) findRivals(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, u.rivals, err = u.identity.Claims(ctx, u.Namespace); err != nil {
		return fmt.Errorf("cannot tell which clusters another installation serves, so every mark stays: %w", err)
	}
	for _, rival := range u.rivals {
		u.note("The %s, so its Machines, pauses and Leases are left alone. To hand them back, %s.", rival, rival.Fix())
	}
	return nil
}

// isRivals reports whether another installation has claimed the target's cluster. It ignores the machine API, which a
// Lease does not name.
func (u *uninstall) isRivals(target teardown.Target) bool {
	return slices.ContainsFunc(u.rivals, func(rival installation.Claim) bool {
		return rival.Cluster.Namespace == target.Namespace && rival.Cluster.Cluster == target.Cluster
	})
}

// remove carries out one removal, unless this is a dry run, and adds its name to a list of the result.
func (u *uninstall) remove(list *[]string, name string, removal func() error) error {
	if !u.dryRun {
		if err := removal(); err != nil {
			return err
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	*list = append(*list, name)
	return nil
}

func (u *uninstall) note(format string, args ...any) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.result.Notes = append(u.result.Notes, fmt.Sprintf(format, args...))
}

func (u *uninstall) setSwitch(ctx context.Context, by string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	const noNamespace = "There is no namespace %s for the stop switch, so a decom that still runs will place its holds again."
	if u.dryRun {
		exists, err := u.identity.HasNamespace(ctx)
		if err == nil && !exists {
			u.note(noNamespace, u.Switch.Namespace)
		}
		return err
	}
	err := u.Switch.SetUninstalled(ctx, by, u.Namespace)
	if stop.NoNamespace(err) {
		u.note(noNamespace, u.Switch.Namespace)
		return nil
	}
	return err
}

// clearMachines makes passes until a later one finds nothing new.
func (u *uninstall) clearMachines(ctx context.Context) error {
	for pass := 1; ; pass++ {
		marked, listErr := u.marked(ctx)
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
		if err := group.Wait(); err != nil || pass == passes || u.dryRun {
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

// clear takes every mark off one Machine. The holds go even if the pause or the label cannot be put right, but the record then
// stays, so that the next uninstall finds the Machine.
func (u *uninstall) clear(ctx context.Context, m teardown.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for api, target := u.APIs[m.Target.API], m.Target; ; {
		if m.Moving {
			return errMoving
		}
		undoErr := u.rejoin(ctx, m)
		if u.dryRun {
			return undoErr
		}
		// A run writes its record before it pauses.
		if m.Revision != "" || m.Marked {
			undoErr = errors.Join(undoErr, api.Unpause(ctx, m.Infra.Ref))
		}
		err := undoErr
		if !errors.Is(err, teardown.ErrChanged) {
			edit := letGo()
			edit.Forget = undoErr == nil
			err = api.Edit(ctx, &m, edit)
		}
		if !errors.Is(err, teardown.ErrChanged) {
			return errors.Join(undoErr, err)
		}
		if m, err = api.Find(ctx, target.Namespace, target.Name); err != nil || m.Gone || m.Target != target {
			return err
		}
	}
}

func (u *uninstall) liftOrphanedPauses(ctx context.Context) (faults error) {
	for _, api := range u.APIs {
		listing, cancel := context.WithTimeout(ctx, callTimeout)
		orphans, err := machines.OrphanedPauses(listing, api, u.Namespace)
		cancel()
		faults = errors.Join(faults, err)
		for _, infra := range orphans {
			if u.isRivals(infra.Owner) {
				continue
			}
			err := u.remove(&u.result.Pauses, infra.Ref.String(), func() error {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				return unpause(ctx, api, infra.Ref)
			})
			if err == nil {
				u.note("%s has no Machine, and loses decom's pause: %s.", infra.Ref, Cost(infra))
			}
			faults = errors.Join(faults, err)
		}
	}
	return faults
}

// noteHealthChecks names the MachineHealthChecks whose requests nobody will answer. They are the user's, so decom does
// not edit them.
func (u *uninstall) noteHealthChecks(ctx context.Context) {
	if u.APIs[teardown.ClusterAPI] == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	checks, err := capi.HealthChecks(ctx, u.Management, u.Namespace)
	if err != nil {
		u.note("A MachineHealthCheck that names decom's template repairs nothing without decom, and none could be looked for: %s.", teardown.Cause(err))
	}
	for _, check := range checks {
		if !u.isRivals(check.Cluster) {
			u.note("%s names decom's template, so it repairs nothing without decom. Fix: %s.", check, check.Fix())
		}
	}
}
