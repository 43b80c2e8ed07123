package chaos

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// baseline is the side effects of a scenario's clean runs, in the order of their coming.
type baseline struct {
	// all came in some clean run, and steady in every one.
	all, steady []point
}

func newBaseline(runs [][]point) (b baseline) {
	seen := map[string]int{}
	for _, p := range slices.Concat(runs...) {
		if seen[p.name]++; seen[p.name] == 1 {
			b.all = append(b.all, p)
		}
	}
	slices.SortStableFunc(b.all, func(a, b point) int { return cmp.Compare(a.offset, b.offset) })
	b.steady = where(b.all, func(p point) bool { return seen[p.name] == len(runs) })
	return b
}

func where[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

func (p point) on(to api) bool { return strings.HasPrefix(p.name, string(to)+":") }

// samples is how often a full run tries a fault that is not aimed at every side effect. Control planes cost more.
func (s *scenario) samples() int {
	if s.controlPlane {
		return 1
	}
	return 3
}

func everyEffect(_ *scenario, b baseline) ([]point, int) { return b.all, len(b.all) }

func someEffects(s *scenario, b baseline) ([]point, int) { return b.steady, s.samples() }

func cloudEffects(_ *scenario, b baseline) ([]point, int) {
	points := where(b.steady, func(p point) bool { return p.on(cloudAPI) })
	return points, len(points)
}

func effectsToFreeze(s *scenario, b baseline) ([]point, int) {
	// The workers' scenarios make the same kinds of write to the management API.
	points := where(b.steady, func(p point) bool { return !s.controlPlane || !p.on(managementAPI) })
	return points, len(points)
}

func requestAndSome(s *scenario, b baseline) ([]point, int) {
	return append([]point{{name: atRequest}}, b.steady...), s.samples()
}

// effectsOn aims a cut at the calls that it breaks. A run that only reads from an API meets the cut at its start.
func effectsOn(to api) func(*scenario, baseline) ([]point, int) {
	return func(s *scenario, b baseline) ([]point, int) {
		if points := where(b.steady, func(p point) bool { return p.on(to) }); len(points) > 0 {
			return points, s.samples()
		}
		return b.steady[:min(1, len(b.steady))], 1
	}
}

// effectsOnAMachine ends with the last change to the cloud. Soon after a destroy the Machine is gone.
func effectsOnAMachine(s *scenario, b baseline) ([]point, int) {
	return untilTheCloudIsDone(b.steady), s.samples()
}

func untilTheCloudIsDone(points []point) []point {
	for len(points) > 0 && !points[len(points)-1].on(cloudAPI) {
		points = points[:len(points)-1]
	}
	return points
}

func repeats(s *scenario, _ baseline) (points []point, tried int) {
	for n := range s.samples() + 1 {
		points = append(points, point{name: strconv.Itoa(n + 1)})
	}
	return points, len(points)
}

// plan returns the aims for one scenario. A pattern that names a point selects it whatever the seed.
func plan(s *scenario, b baseline, options Options) (aims []aim) {
	if options.Quick {
		b.all = untilTheCloudIsDone(b.steady)
	}
	if s.slow {
		b.all = where(b.all, func(p point) bool { return p.on(cloudAPI) || strings.Contains(p.name, "-cloudstackmachines") })
	}
	for _, f := range allFaults() {
		if (options.Quick || s.slow) && f.family != "kill" || options.Quick && f.slowJob {
			continue
		}
		points, tried := f.points(s, b)
		points = slices.Clone(points)
		// Each point draws a lot of its own, so one that comes and goes does not change the others' luck.
		lot := func(p point) uint64 {
			if p.name == atRequest {
				return 0
			}
			return dice(options.Seed, aim{scenario: s, fault: f, point: p}.name()).Uint64()
		}
		slices.SortFunc(points, func(a, b point) int { return cmp.Compare(lot(a), lot(b)) })
		for i, p := range points {
			a := aim{scenario: s, fault: f, point: p}
			if i < tried && options.Only.selects(a.name()) || options.Only.names(a.name()) {
				aims = append(aims, a)
			}
		}
	}
	return aims
}

// Patterns select runs by SCENARIO[/FAULT[/POINT]]. Each part may have wildcards. No pattern selects everything.
type Patterns []string

func (p Patterns) selects(name string) bool {
	parts := strings.Split(name, "/")
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool {
		for i, wanted := range strings.Split(pattern, "/") {
			if i == len(parts) {
				break
			}
			if matches, _ := path.Match(wanted, parts[i]); !matches {
				return false
			}
		}
		return true
	})
}

// names reports whether a pattern with a point selects the run.
func (p Patterns) names(name string) bool {
	precise := Patterns(where(p, func(pattern string) bool { return strings.Count(pattern, "/") == 2 }))
	return len(precise) > 0 && precise.selects(name)
}

// Validate refuses a pattern that can select nothing. Points are known only after a clean run.
func (p Patterns) Validate() error {
	var scenarios, faults, known []string
	for _, s := range allScenarios() {
		scenarios = append(scenarios, s.name)
	}
	for _, f := range append(allFaults(), noFault) {
		faults = append(faults, f.name)
		for _, s := range scenarios {
			known = append(known, s+"/"+f.name)
		}
	}
	for _, b := range allBreakages() {
		known = append(known, b.name())
	}
	for _, pattern := range p {
		if strings.Count(pattern, "/") > 2 || !slices.ContainsFunc(known, Patterns{pattern}.selects) {
			return fmt.Errorf("--only %q selects nothing. Fix: write SCENARIO[/FAULT[/POINT]], or %s[/NAME]. The scenarios are %s; the faults are %s",
				pattern, broken, strings.Join(scenarios, ", "), strings.Join(faults, ", "))
		}
	}
	return nil
}
