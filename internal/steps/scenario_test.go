package steps_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// scenario is a story that is played in a world of its own. Its name is also that of its transcript.
type scenario struct {
	name  string
	world steptest.Config
	play  func(s *stage)
}

// stage is a scenario's world, with its assertions. cp and worker are the first Machine of each role.
type stage struct {
	*steptest.World
	t                    *testing.T
	cp, cp2, cp3, worker *steptest.Machine
}

func cluster(provider steptest.Provider) steptest.Config {
	return steptest.Config{Provider: provider, ControlPlanes: 3, Workers: 2}
}

var (
	paused    = cluster(steptest.PauseToRemove)
	awsLike   = cluster(steptest.ProviderFirst)
	kubeadm   = steptest.Config{ControlPlanes: 3, Workers: 2, Kubeadm: true}
	single    = steptest.Config{ControlPlanes: 1, Workers: 1}
	five      = steptest.Config{ControlPlanes: 5, Workers: 1}
	openShift = steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1, Replaces: true}
	gardener  = steptest.Config{API: teardown.Gardener, Workers: 2}
)

// play checks each scenario three times over: by its own assertions, by the judge, and against its transcript.
func play(t *testing.T, scenarios []scenario) {
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newStage(t, sc.world)
				defer s.Close()
				defer func() {
					if t.Failed() {
						t.Log("\n" + s.Transcript())
					}
				}()
				sc.play(s)
				s.Run()
				require.Empty(t, s.Judge())
				path := filepath.Join("testdata", strings.NewReplacer(" ", "-", "'", "", ",", "").Replace(strings.ToLower(sc.name))+".txt")
				if *update && !t.Failed() {
					require.NoError(t, os.WriteFile(path, []byte(s.Transcript()), 0o644))
				}
				want, err := os.ReadFile(path)
				require.NoError(t, err)
				assert.Equal(t, string(want), s.Transcript(), "if this is meant, run the test with -update")
			})
		})
	}
}

func newStage(t *testing.T, config steptest.Config) *stage {
	s := &stage{World: steptest.New(config), t: t}
	s.worker = s.Machine("worker-1")
	if config.ControlPlanes > 0 {
		s.cp = s.Machine("cp-1")
	}
	if config.ControlPlanes >= 3 {
		s.cp2, s.cp3 = s.Machine("cp-2"), s.Machine("cp-3")
	}
	return s
}

func (s *stage) until(text string) {
	s.t.Helper()
	require.True(s.t, s.Until(text), "no line says %q", text)
}

func (s *stage) untilCall(call steptest.Call) {
	s.t.Helper()
	require.True(s.t, s.UntilCall(call), "no step calls %s", call)
}

// do makes a change that the world has no event for.
func (s *stage) do(text string, change func()) {
	change()
	s.Event(text)
}

func (s *stage) intervene(m *steptest.Machine, action teardown.Action) {
	s.t.Helper()
	require.True(s.t, s.Intervene(m, action), "the workflow does not admit the %s", action)
}

// pod puts a Pod on the Machine's Node.
func (s *stage) pod(m *steptest.Machine, name string) *steptest.Pod {
	pod := &steptest.Pod{Name: name}
	m.Node.Pods = append(m.Node.Pods, pod)
	return pod
}

func (s *stage) disk(m *steptest.Machine, disk steptest.Disk) *steptest.Disk {
	m.VM.Disks = append(m.VM.Disks, &disk)
	return &disk
}

// block deletes the Machine under a Pod whose budget allows nothing. It returns a function that gives the budget room.
func (s *stage) block(m *steptest.Machine) (unblock func()) {
	s.t.Helper()
	pod := s.pod(m, "db-"+m.Name)
	pod.Protected = true
	s.Delete(m)
	s.blocked(m, teardown.Drain, teardown.ReasonEviction)
	return func() { s.do("the budget of "+pod.Name+" gets room", func() { pod.Protected = false }) }
}

// blocked runs the world to rest, and expects the Machine's run to be blocked.
func (s *stage) blocked(m *steptest.Machine, step teardown.Step, reason teardown.Reason) {
	s.t.Helper()
	s.Run()
	s.blockedNow(m, step, reason)
}

func (s *stage) blockedNow(m *steptest.Machine, step teardown.Step, reason teardown.Reason) {
	s.t.Helper()
	at, blocker := s.RunOf(m).At()
	require.Equal(s.t, step, at)
	require.NotNil(s.t, blocker)
	require.Equal(s.t, reason, blocker.Reason, blocker.What)
}

// ended runs the world to rest, and expects a step of the Machine's latest run to have ended in this state.
func (s *stage) ended(m *steptest.Machine, step teardown.Step, state teardown.State, leftovers ...string) {
	s.t.Helper()
	s.Run()
	outcome := s.RunOf(m).Outcome(step)
	assert.Equal(s.t, state, outcome.State, "%s: %s", step, outcome.Summary)
	assert.ElementsMatch(s.t, leftovers, outcome.Leftovers)
}

// removed runs the world to rest, and expects nothing to be left of the Machines.
func (s *stage) removed(all ...*steptest.Machine) {
	s.t.Helper()
	s.Run()
	for _, m := range all {
		assert.True(s.t, m.Gone && s.RunOf(m).Closed, "Machine %s or its run remains", m.Name)
		assert.False(s.t, m.VM.Exists(), "%s remains", m.VM.ID)
		assert.True(s.t, m.Member == nil || m.Member.Removed, "the member of %s remains", m.Name)
	}
}

// intact runs the world to rest, and expects the machine to be in service, with no run open.
func (s *stage) intact(m *steptest.Machine) {
	s.t.Helper()
	s.Run()
	assert.True(s.t, m.DeletedAt.IsZero(), "Machine %s is deleted", m.Name)
	assert.True(s.t, s.RunOf(m) == nil || s.RunOf(m).Closed, "the run of %s is open", m.Name)
	assert.Equal(s.t, teardown.PowerOn, m.VM.Power)
	assert.False(s.t, m.Node.Cordoned || m.Infra.PausedByDecom, "%s is cordoned or paused", m.Name)
	if m.ControlPlane {
		assert.False(s.t, m.Member.Removed)
		assert.NotEmpty(s.t, m.VM.In)
	}
}

func (s *stage) stopped(m *steptest.Machine, why string) {
	s.t.Helper()
	s.Run()
	assert.Contains(s.t, s.RunOf(m).Stopped, why)
}

// refused sends a request, and expects the step to turn it down.
func (s *stage) refused(m *steptest.Machine, action teardown.Action, why string) {
	s.t.Helper()
	s.intervene(m, action)
	s.until("refuses")
	assert.Contains(s.t, s.RunOf(m).Refused, why)
}

// saw expects lines with these texts, in this order. For each text, the first such line counts.
func (s *stage) saw(texts ...string) {
	s.t.Helper()
	lines, last := s.Lines(), -1
	for _, text := range texts {
		at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) })
		assert.Greater(s.t, at, last, "%q is missing, or comes too early", text)
		last = at
	}
}

// times expects so many lines with this text.
func (s *stage) times(want int, text string) {
	s.t.Helper()
	assert.Len(s.t, slices.DeleteFunc(s.Lines(), func(line string) bool { return !strings.Contains(line, text) }), want, text)
}

func (s *stage) never(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		s.times(0, text)
	}
}
