package compat

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pin = flag.Bool("pin", false, "add today's facts to the lists of what is released")

// fact is one promise, such as that a JSON path has a kind, or that it can have a value.
type fact struct{ subject, value string }

// facts is a set. In a file, the facts of one subject share a line: "subject => value | value".
type facts map[fact]bool

func (f facts) add(subject string, values ...string) {
	for _, value := range values {
		f[fact{subject, value}] = true
	}
}

func parseFacts(text string) (facts, error) {
	parsed := facts{}
	for line := range strings.Lines(text) {
		subject, values, found := strings.Cut(strings.TrimSuffix(line, "\n"), " => ")
		if !found {
			return nil, fmt.Errorf("line %q has no values", line)
		}
		parsed.add(subject, strings.Split(values, " | ")...)
	}
	return parsed, nil
}

func (f facts) String() string {
	values := map[string][]string{}
	for one := range f {
		values[one.subject] = append(values[one.subject], one.value)
	}
	var text strings.Builder
	for _, subject := range slices.Sorted(maps.Keys(values)) {
		slices.Sort(values[subject])
		fmt.Fprintf(&text, "%s => %s\n", subject, strings.Join(values[subject], " | "))
	}
	return text.String()
}

func (f facts) without(others facts) facts {
	rest := maps.Clone(f)
	maps.DeleteFunc(rest, func(one fact, _ bool) bool { return others[one] })
	return rest
}

// assertKept fails if today's facts lack one of those in a list under testdata.
func assertKept(t *testing.T, list string, today facts) {
	t.Helper()
	path := filepath.Join("testdata", list)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	released, err := parseFacts(string(text))
	require.NoError(t, err, path)
	if *pin {
		maps.Copy(released, today)
		require.NoError(t, os.WriteFile(path, []byte(released.String()), 0o600))
	}
	require.NotEmpty(t, released, path)
	if lost := released.without(today); len(lost) > 0 {
		t.Errorf("These were released, and are gone or changed. Restore them, and leave %s as it is:\n%s", path, lost)
	}
}

func TestOnlyARemovedFactCountsAsLost(t *testing.T) {
	released, err := parseFacts("$.state => done | skipped\n$.step => string\n")
	require.NoError(t, err)
	today, err := parseFacts("$.actor => string\n$.state => done | left-over\n$.step => string\n")
	require.NoError(t, err)
	assert.Equal(t, "$.state => skipped\n", released.without(today).String())
}
