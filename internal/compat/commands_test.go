package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cli"
	"github.com/decom/decom/internal/config"
)

var (
	commandList = regexp.MustCompile(`(?m)^.*Commands:\n(?:  .*\n)+`)
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+) `)
	// A flag's own text may say "(default: …)", which is only a description.
	flagLine = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\w+))?  .*?(?: \(default ([^()]*)\))?$`)
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	today := facts{}
	today.addCommand(t, nil)
	assertKept(t, "commands.txt", today)
}

// addCommand reads the help of a command, and of those below it.
func (f facts) addCommand(t *testing.T, words []string) {
	var stdout, stderr strings.Builder
	require.Zero(t, cli.Main(slices.Concat(words, []string{"--help"}), &stdout, &stderr), "%v: %s", words, &stderr)
	_, help, found := strings.Cut(stdout.String(), "Usage:\n")
	require.True(t, found, "%v has no usage", words)

	command := strings.Join(slices.Concat([]string{"decom"}, words), " ")
	f.add(command, "command")
	for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
		shorthand, name, kind, preset := flag[1], flag[2], flag[3], flag[4]
		f.add(command+" "+name, cmp.Or(kind, "bool"), "default "+cmp.Or(preset, "none"))
		if shorthand != "" {
			f.add(command+" "+name, shorthand)
		}
	}
	for _, below := range commandLine.FindAllStringSubmatch(strings.Join(commandList.FindAllString(help, -1), ""), -1) {
		f.addCommand(t, slices.Concat(words, below[1:]))
	}
}

func TestReleasedConfigurationKeysAndVariablesRemain(t *testing.T) {
	today := facts{}
	for _, key := range config.Keys() {
		today.add(key, "key")
	}
	_, err := config.Load("", func(variable string) string {
		today.add(variable, "variable")
		return ""
	}, nil)
	require.NoError(t, err)
	assertKept(t, "configuration.txt", today)
}
