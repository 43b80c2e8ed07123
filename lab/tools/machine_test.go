package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The fakes log each call, write their output, and only then fail if asked to,
// as an interrupted program would.
const (
	fakeGo = `#!/bin/sh
[ -s go.mod ] && [ -s go.sum ] || { echo "no module here" >&2; exit 1; }
echo "go CGO_ENABLED=$CGO_ENABLED $*" >>"$FAKE_LOG"
if [ "$1" = mod ]; then echo '{"Dir": "/modules/cluster-api"}'; fi
while [ $# -gt 0 ]; do
	if [ "$1" = -o ]; then printf built >"$2"; fi
	shift
done
[ -z "$FAKE_FAILURE" ] || { echo "$FAKE_FAILURE" >&2; exit 1; }
`
	fakeMicromamba = `#!/bin/sh
echo "micromamba $*" >>"$FAKE_LOG"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin"
for name in temporal kube-apiserver kube-controller-manager; do printf fetched >"$2/bin/$name"; done
[ -z "$FAKE_FAILURE" ] || { echo "$FAKE_FAILURE" >&2; exit 1; }
`
)

// machine is an empty cache and a PATH with a fake go, under a path with a space.
type machine struct {
	t               *testing.T
	path, root, log string
}

func newMachine(t *testing.T) machine {
	dir := filepath.Join(t.TempDir(), "a home")
	m := machine{t: t, path: filepath.Join(dir, "path"), root: filepath.Join(dir, "cache"), log: filepath.Join(dir, "log")}
	require.NoError(t, os.MkdirAll(m.path, 0o755))
	require.NoError(t, os.WriteFile(m.log, nil, 0o644))
	mkdir, err := exec.LookPath("mkdir")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(mkdir, filepath.Join(m.path, "mkdir")))
	m.install("go", fakeGo)

	t.Setenv("PATH", m.path)
	t.Setenv("CGO_ENABLED", "1")
	t.Setenv("FAKE_LOG", m.log)
	t.Setenv("FAKE_FAILURE", "")
	t.Setenv(dirVariable, m.root)
	t.Setenv(fromSourceVariable, "")
	return m
}

func (m machine) install(name, script string) {
	require.NoError(m.t, os.WriteFile(filepath.Join(m.path, name), []byte(script), 0o755))
}

func (m machine) calls() []string {
	return strings.FieldsFunc(m.read(m.log), func(r rune) bool { return r == '\n' })
}

func (m machine) read(path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(m.t, err)
	return string(content)
}

func (m machine) ensure(names ...Name) (binDir, progress string) {
	m.t.Helper()
	var printed strings.Builder
	binDir, err := Ensure(m.t.Context(), &printed, names...)
	require.NoError(m.t, err)
	return binDir, printed.String()
}

// onWrite is a progress writer that lets a test act when a line is printed.
type onWrite func(line string)

func (f onWrite) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}
