package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzFile(f *testing.F) {
	for _, file := range []string{
		"", everyKey, "a: &a [*a]", "taskQueue: &q q\nnamespace: *q\n", "<<: {taskQueue: q}", "? [a]\n: b", "taskQueue: |\n  a\n  b\n", "---\n---\na: b\n---\n",
		"taskQueue: !env Q", "sweepInterval: 9999999h", "taskQueue: \"\\e[2J\"", "\xff\xfea\x00", "logLevel: info+3", strings.Repeat("[", 64<<10),
	} {
		f.Add(file)
	}
	path := filepath.Join(f.TempDir(), "decom.yaml")
	read := func(t *testing.T, file string) (Settings, error) {
		require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
		return Load(path, func(string) string { return "" }, nil)
	}
	f.Fuzz(func(t *testing.T, file string) {
		settings, err := read(t, file)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				require.Contains(t, line, path)
				require.Contains(t, line, "Fix: ")
				require.Less(t, len(line), len(path)+1000)
				require.False(t, strings.ContainsFunc(line, unicode.IsControl), line)
			}
		} else {
			require.NotEmpty(t, settings.TaskQueue)
			require.NotEmpty(t, settings.SystemNamespace)
			require.True(t, settings.SweepInterval > 0 && settings.ProviderGrace > 0 && settings.ConcurrentReboots > 0 && settings.FailOpenAfter >= 0, "%+v", settings)
		}
		if windows := "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n"); utf8.ValidString(file) && !strings.ContainsAny(file, "\r\uFEFF") {
			again, windowsErr := read(t, windows)
			require.Equal(t, err == nil, windowsErr == nil, "%v\n%v", err, windowsErr)
			require.Equal(t, settings, again)
		}
	})
}
