package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
)

var (
	runs      = flag.Uint64("runs", 1500, "how many seeds to play")
	firstSeed = flag.Uint64("first-seed", 1, "the first of the seeds")
	seed      = flag.Uint64("seed", 0, "play only this seed, and print its transcript")
)

// transcriptsShown keeps a fault that many seeds meet from burying the totals.
const transcriptsShown = 3

// totals sums the results of all cores.
type totals struct {
	mu                                                 sync.Mutex
	seeds, runs, blocked, plans, stock, failed, broken int
	faults                                             map[string]int
	maintenances                                       map[v1alpha1.MaintenancePhase]int
}

func (sum *totals) add(t *testing.T, seed uint64, result Result) {
	sum.mu.Lock()
	defer sum.mu.Unlock()
	sum.seeds++
	sum.runs += result.Runs
	sum.blocked += result.Blocked
	if result.Planned {
		sum.plans++
	}
	if result.Stock {
		sum.stock++
	}
	for kind, n := range result.Faults {
		sum.faults[kind] += n
	}
	for phase, n := range result.Maintenances {
		sum.maintenances[phase] += n
	}
	if len(result.Violations) == 0 {
		return
	}
	sum.failed++
	sum.broken += len(result.Violations)
	t.Errorf("seed %d: %s", seed, strings.Join(result.Violations, "; "))
	if sum.failed <= transcriptsShown {
		t.Logf("play it again with -seed %d:\n%s", seed, result.Transcript())
	}
}

func playSeed(t *testing.T, play func(uint64) Result, seed uint64) (result Result) {
	synctest.Test(t, func(*testing.T) { result = play(seed) })
	return result
}

// playSeeds plays so many seeds on all cores, or the one that -seed names.
func playSeeds(t *testing.T, play func(uint64) Result, count uint64) {
	if *seed != 0 {
		result := playSeed(t, play, *seed)
		fmt.Print(result.Transcript())
		assert.Empty(t, result.Violations)
		return
	}
	sum, began := &totals{faults: map[string]int{}, maintenances: map[v1alpha1.MaintenancePhase]int{}}, time.Now()
	var taken atomic.Uint64
	var cores sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		cores.Go(func() {
			t.Run("core", func(core *testing.T) {
				for n := taken.Add(1); n <= count; n = taken.Add(1) {
					seed := *firstSeed + n - 1
					sum.add(t, seed, playSeed(core, play, seed))
				}
			})
		})
	}
	cores.Wait()
	require.EqualValues(t, count, sum.seeds)
	fmt.Printf("%d simulated runs from seed %d in %s: %d violations in %d of them\n", sum.seeds, *firstSeed, time.Since(began).Round(time.Millisecond), sum.broken, sum.failed)
	fmt.Printf("  %d workflow runs, %d of them still blocked at the end; %d plans compared with their runs, and %d worlds with stock's\n",
		sum.runs, sum.blocked, sum.plans, sum.stock)
	fmt.Printf("  Maintenances by their last phase: %v\n", sum.maintenances)
	for _, kind := range slices.Sorted(maps.Keys(sum.faults)) {
		fmt.Printf("  %-24s %d\n", kind, sum.faults[kind])
	}
}

func TestSimulation(t *testing.T) { playSeeds(t, Play, *runs) }

// Each of these seeds needs a late attempt at one exact call, which a scenario cannot arrange.
func TestRareRaces(t *testing.T) {
	for race, seed := range map[string]uint64{
		"a late attempt leaves an authority after the deletion was served":            30860,
		"a late attempt reads a newer authority in the middle of its pass":            58490,
		"a late pass taints a Node, and cannot find out that its Maintenance is gone": 54167,
	} {
		assert.Empty(t, playSeed(t, Play, seed).Violations, race)
	}
}

func TestDecomIsNeverWorseThanStock(t *testing.T) { playSeeds(t, PlayAgainstStock, *runs/2) }

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(50) {
		assert.Equal(t, playSeed(t, Play, seed).Transcript(), playSeed(t, Play, seed).Transcript(), "seed %d", seed)
	}
}
