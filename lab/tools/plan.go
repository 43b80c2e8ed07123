package tools

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// plan splits the missing programs by where they will come from.
type plan struct {
	fetch, build []program
	// avoidable are the builds that installing micromamba would replace.
	avoidable []program
}

func newPlan(missing []program, haveMicromamba, fromSource bool) plan {
	var work plan
	for _, p := range missing {
		switch {
		case p.conda == "" || fromSource:
			work.build = append(work.build, p)
		case haveMicromamba:
			work.fetch = append(work.fetch, p)
		default:
			work.build = append(work.build, p)
			work.avoidable = append(work.avoidable, p)
		}
	}
	return work
}

func (p plan) announce(w io.Writer, root string) {
	fmt.Fprintf(w, "Setting up programs in %s (first use only).\n", root)
	if len(p.fetch) > 0 {
		fmt.Fprintf(w, "Fetching from conda-forge, usually in under a minute: %s.\n", list(p.fetch))
	}
	if len(p.build) > 0 {
		fmt.Fprintf(w, "Building from source, in about %s on two cores: %s.\n", estimate(p.build), list(p.build))
	}
	if len(p.avoidable) > 0 {
		fmt.Fprintf(w, "To save about %s, put micromamba on PATH and run this again; conda-forge has these ready-made: %s.\n",
			estimate(p.avoidable), list(p.avoidable))
	}
}

func list(programs []program) string {
	names := make([]string, len(programs))
	for i, p := range programs {
		names[i] = string(p.name)
	}
	return strings.Join(names, ", ")
}

func estimate(programs []program) string {
	var total time.Duration
	for _, p := range programs {
		total += p.buildTime
	}
	if total < time.Minute {
		return fmt.Sprintf("%.0f s", total.Seconds())
	}
	return fmt.Sprintf("%.0f min", total.Round(time.Minute).Minutes())
}
