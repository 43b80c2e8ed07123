package bench

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func validOptions() Options {
	return Options{Crowd: 1, Runs: 5, Pods: 30, Burst: []int{50, 500}, Idle: []int{1000}, Quiet: time.Second, Timeout: time.Minute, Progress: io.Discard}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	require.NoError(t, validOptions().Validate())
	for flag, invalidate := range map[string]func(*Options){
		"--only":     func(o *Options) { o.Only = []string{"drain", "dain"} },
		"--runs":     func(o *Options) { o.Runs = 0 },
		"--pods":     func(o *Options) { o.Pods = 2 },
		"--burst":    func(o *Options) { o.Burst = []int{500, 50} },
		"--crowd":    func(o *Options) { o.Crowd = 0 },
		"--idle":     func(o *Options) { o.Idle = []int{10, 10} },
		"--patience": func(o *Options) { o.Timeout = 0 },
	} {
		options := validOptions()
		invalidate(&options)
		assert.ErrorContains(t, options.Validate(), flag)
	}
}

func TestSpeedIsJudgedByMedians(t *testing.T) {
	for verdict, decomRuns := range map[Verdict][]float64{Met: {30, 4, 3, 3, 4}, Missed: {1, 4, 4.2, 9}} {
		trial := &trial{}
		trial.compareSpeed(samples{stock: {24, 90, 24}, decom: decomRuns}, 6)
		assert.Equal(t, verdict, trial.Figures[0].Verdict)
	}
}

func TestClientsAreJudgedByTheWorstRunWithTheStop(t *testing.T) {
	trial, calm := &trial{}, impact{stall: time.Second / 5}
	trial.addImpacts(impacts{decom: {{watchDelay: time.Minute}}, decomWithStop: {calm, {stall: time.Second}, calm}}, "it")
	var text strings.Builder
	require.NoError(t, Report{Rows: []Row{trial.Row}}.WriteText(&text))
	assert.Regexp(t, `connected to it +- +0.00 s +0.20 s \(0.20 to 1.00\) +under 1 s .* missed`, text.String())
	assert.Regexp(t, `watch's event +- +60.00 s +0.00 s .* met`, text.String())
}

func TestARowThatFailsKeepsItsFiguresAndCleansUp(t *testing.T) {
	cleanedUp := false
	row := (&trial{Options: validOptions(), Row: Row{Name: "burst"}}).run(t.Context(), func(_ context.Context, t *trial) error {
		t.addCleanup(func() { cleanedUp = true })
		t.figure("Until 50 are gone", Seconds, samples{decom: {7, 9, 8}}).setVerdict("5 s", false)
		return errors.New("3 of 500 remain")
	})
	assert.True(t, cleanedUp)
	report := Report{Rows: []Row{{Name: "empty"}, row}}
	assert.Equal(t, []string{"burst"}, report.Failed())
	var text strings.Builder
	require.NoError(t, report.WriteText(&text))
	assert.Contains(t, text.String(), "FAILED: 3 of 500 remain")
	assert.Regexp(t, `Until 50 are gone +- +8.00 s \(7.00 to 9.00\) +5 s +missed`, text.String())
}

func TestOnlyDecomsCallsAreCounted(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.audit.jsonl"), []byte(
		`{"verb":"patch","user":{"username":"system:serviceaccount:decom-system:decom-starter"}}
{"verb":"list","userAgent":"decom","user":{"username":"audited-admin"}}
{"verb":"create","userAgent":"capi-core","user":{"username":"audited-admin"}}
{"verb":"delete","user":{"userna`), 0o600))
	var writes []bool
	require.NoError(t, readAudit(dir, time.Time{}, func(call apiCall) { writes = append(writes, call.writes()) }))
	assert.Equal(t, []bool{true, false}, writes)
}
