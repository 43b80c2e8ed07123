package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/lab/chaos/check"
)

const (
	// broken takes the place of the scenario in the name of a broken build's run.
	broken = "broken"
	module = "github.com/decom/decom"
)

// breakage is a bug that is put into a build of decom on purpose, for the checker to find.
type breakage struct {
	bug string
	// file is relative to the checkout. Each old text must be in it exactly once.
	file  string
	swaps []swap
	run   testCase
	// rule is the checker's rule that the run must break.
	rule check.Rule
}

type swap struct{ old, new string }

func (b breakage) name() string { return broken + "/" + b.bug }

func allBreakages() []breakage {
	return []breakage{{
		bug: "member-stays", file: "internal/steps/clusterapi/etcd.go", rule: check.Quorum,
		swaps: []swap{{"case !member.Listed:\n\t\treturn step.Decision{}", "case true:\n\t\treturn step.Decision{}"}},
		run:   testCase{scenario: controlPlaneDeletion, fault: noFault},
	}, {
		// Only a crash at the right moment shows this one.
		bug: "reboot-recorded-late", file: "internal/step/action_restart.go", rule: check.Reboots,
		swaps: []swap{
			{"err := w.edit(ctx, machines.Edit{}, sentNow);", "err := ctx.Err();"},
			{"err := session.Restart(sending, op, next.Way)", "err := session.Restart(sending, op, next.Way)\n_ = w.edit(ctx, machines.Edit{}, sentNow)"},
		},
		run: testCase{scenario: replacement, fault: killAfter, point: point{name: "cloud:rebootVirtualMachine"}},
	}, {
		bug: "disk-forgotten", file: "internal/cloud/cloudstack/inspect.go", rule: check.Leaks,
		swaps: []swap{{"seen.Disks = []string{own}", "seen.Disks = nil"}},
		run:   testCase{scenario: workerDeletion, fault: noFault},
	}}
}

func (b breakage) source(checkout string) (string, error) {
	original, err := os.ReadFile(filepath.Join(checkout, b.file))
	if err != nil {
		return "", err
	}
	text := string(original)
	for _, s := range b.swaps {
		if count := strings.Count(text, s.old); count != 1 {
			return "", fmt.Errorf("%s no longer applies: %s has %q %d times. Fix: adapt it in lab/chaos/broken.go", b.name(), b.file, s.old, count)
		}
		text = strings.Replace(text, s.old, s.new, 1)
	}
	return text, nil
}

// build compiles decom with the bug, and leaves the checkout as it is.
func (b breakage) build(ctx context.Context, checkout, dir string) (binary string, _ error) {
	text, err := b.source(checkout)
	if err != nil {
		return "", err
	}
	binary = filepath.Join(dir, b.bug)
	source, overlayFile := binary+".go", binary+".json"
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{filepath.Join(checkout, b.file): source}})
	mkdirErr := os.MkdirAll(dir, 0o700)
	sourceErr := os.WriteFile(source, []byte(text), 0o600)
	overlayErr := os.WriteFile(overlayFile, overlay, 0o600)
	if err := errors.Join(err, mkdirErr, sourceErr, overlayErr); err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-overlay", overlayFile, "-ldflags=-s", "-o", binary, ".")
	build.Dir, build.Env = checkout, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", b.name(), err, output)
	}
	return binary, nil
}

func findCheckout(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("the broken builds need Go and decom's source: %w. Fix: run this in the checkout", err)
	}
	return strings.TrimSpace(string(output)), nil
}

type brokenBuild struct {
	breakage
	binary string
}

func (c *campaign) buildBroken(ctx context.Context) (builds []brokenBuild, _ error) {
	dir := c.lab.NewWorkspace(broken).DataDir
	for _, b := range allBreakages() {
		if c.Quick || !c.Only.selects(b.name()) {
			continue
		}
		checkout, err := findCheckout(ctx)
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		c.logf("Building %s", b.name())
		c.mu.Unlock()
		binary, err := b.build(ctx, checkout, dir)
		if err != nil {
			return nil, err
		}
		builds = append(builds, brokenBuild{b, binary})
	}
	return builds, nil
}

// tryBroken runs each broken build in a cluster of its own, because the bug may damage the cluster.
func (c *campaign) tryBroken(ctx context.Context, builds []brokenBuild) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, build := range builds {
		s := build.run.scenario
		slot := &shardSlot{spec: shardSpec{controlPlanes: s.controlPlane, width: 1, owners: s.owned, build: build.binary}}
		group.Go(func() error {
			runErr := c.tryBuild(ctx, slot, build.breakage)
			closeErr := c.closeShard(ctx, slot)
			return errors.Join(runErr, closeErr)
		})
	}
	return group.Wait()
}

func (c *campaign) tryBuild(ctx context.Context, slot *shardSlot, b breakage) error {
	r, err := c.newRound(ctx, []batch{{slot, []testCase{b.run}}})
	if err != nil {
		return err
	}
	results, err := r.execute(ctx)
	if err != nil {
		return err
	}
	found := Broken{Name: b.name(), Rule: b.rule, Violations: results[0].Violations}
	found.Caught = slices.ContainsFunc(found.Violations, func(v check.Violation) bool { return v.Rule == b.rule })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report.Broken = append(c.report.Broken, found)
	c.logf("%s", found)
	return nil
}
