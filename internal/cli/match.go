package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// candidate is a Machine that a slip could have meant.
type candidate struct {
	target teardown.Target
	// gone is set for one that is known only from its run.
	gone bool
	// aliases are the other names that identify it.
	aliases []alias
}

type alias struct{ name, relation string }

func (c candidate) String() string {
	if c.gone {
		return "the run of Machine " + c.target.String()
	}
	return "Machine " + c.target.String()
}

func candidateOf(m teardown.Machine) candidate {
	_, id, _ := strings.Cut(m.ProviderID, "://")
	return candidate{target: m.Target, aliases: []alias{
		{m.NodeName, "is the Node of"},
		{m.ProviderID, "is the provider ID of"},
		{strings.TrimLeft(id, "/"), "is the VM of"},
		{path.Base("/" + id), "is the VM of"},
		{m.Record.Inventory.Instance.ID, "is the VM of"},
		{m.Infra.Ref.Name, "is the " + m.Infra.Ref.Kind + " of"},
	}}
}

// candidatesOf takes any word with a digit in a run's summaries for an ID, since the report of an older decom has no
// field for the VM or the Node. That is good enough for a hint.
func candidatesOf(recent []runs.Run) []candidate {
	known := make([]candidate, len(recent))
	for i, run := range recent {
		known[i] = candidate{target: run.Machine, gone: true}
		for _, step := range run.Steps {
			for _, word := range append(strings.Fields(step.Summary), step.Leftovers...) {
				if word = strings.Trim(word, ",;:()"); len(word) > 3 && strings.ContainsAny(word, "0123456789") {
					known[i].aliases = append(known[i].aliases, alias{word, "is named in"})
				}
			}
		}
	}
	return known
}

// pointer is a Machine that was probably meant, and why.
type pointer struct {
	target teardown.Target
	reason string
}

// match returns the best explanations of an argument that names no Machine in the namespace. An exact match of any kind
// outranks a near miss, a Machine outranks a run, and a near miss in the namespace outranks one elsewhere.
func match(arg, namespace string, known []candidate) []pointer {
	typed := arg
	if kind, rest, found := strings.Cut(arg, "/"); found && (isKind(kind, "machine") || isKind(kind, "node")) {
		typed = rest
	}
	var live, gone, here, elsewhere []candidate
	seen := map[string]bool{}
	for _, c := range known {
		// The command has just failed for this very Machine, so only another spelling makes it worth naming.
		if name, _ := machineName(arg); seen[c.target.String()] || c.target.Namespace == namespace && c.target.Name == name {
			continue
		}
		seen[c.target.String()] = true
		if c.gone {
			gone = append(gone, c)
		} else {
			live = append(live, c)
		}
		if c.target.Namespace == namespace {
			here = append(here, c)
		} else {
			elsewhere = append(elsewhere, c)
		}
	}
	for _, search := range []func() []pointer{
		func() []pointer { return exactly(typed, live) }, func() []pointer { return exactly(typed, gone) },
		func() []pointer { return nearly(typed, here) }, func() []pointer { return nearly(typed, elsewhere) },
	} {
		if found := search(); len(found) > 0 {
			slices.SortFunc(found, func(a, b pointer) int { return cmp.Compare(a.target.String(), b.target.String()) })
			return found
		}
	}
	return nil
}

func exactly(typed string, known []candidate) (found []pointer) {
	for _, c := range known {
		at := slices.IndexFunc(c.aliases, func(a alias) bool {
			// A run's report has the VM's ID, which ends a provider ID.
			return a.name != "" && a.name != "/" && (strings.EqualFold(a.name, typed) || c.gone && strings.Contains(typed, "://") && a.name == path.Base(typed))
		})
		switch {
		case strings.EqualFold(typed, c.target.Name), typed == c.target.String():
			found = append(found, pointer{c.target, "there is " + c.String()})
		case at >= 0:
			found = append(found, pointer{c.target, fmt.Sprintf("%s %s %s", typed, c.aliases[at].relation, c)})
		}
	}
	return found
}

func nearly(typed string, known []candidate) (found []pointer) {
	names := make([]string, len(known))
	for i, c := range known {
		names[i] = c.target.Name
	}
	near := nearest(typed, names)
	for _, c := range known {
		if slices.Contains(near, c.target.Name) {
			found = append(found, pointer{c.target, c.String() + " has a similar name"})
		}
	}
	return found
}

// nearest returns the only name that starts with what was typed, or else those that are the fewest edits from it. A
// short word may be off by less, since two edits turn it into anything.
func nearest(typed string, names []string) []string {
	hasPrefix := func(name string) bool { return strings.HasPrefix(name, strings.ToLower(typed)) }
	// cobra measures the edit distance only between a word and the names of commands. It always suggests those that
	// start with the word.
	var speller cobra.Command
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		speller.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	if completions := speller.SuggestionsFor(typed); typed != "" && len(completions) == 1 {
		return completions
	}
	for edits := 1; edits <= min(2, (len(typed)-1)/2); edits++ {
		speller.SuggestionsMinimumDistance = edits
		near := slices.DeleteFunc(speller.SuggestionsFor(typed), func(name string) bool { return hasPrefix(name) && len(name)-len(typed) > edits })
		if len(near) > 0 {
			return near
		}
	}
	return nil
}
