package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/lab"
)

func TestDirHoldsOneLabAndAnEnvFileForTheShell(t *testing.T) {
	dir, err := claimDir(t.TempDir())
	require.NoError(t, err)
	_, err = claimDir(dir.path)
	require.ErrorContains(t, err, "another lab is running")

	require.NoError(t, dir.writeEnv([]lab.Variable{{Name: "ODD", Value: "it's $HOME"}}, []string{"/a b"}))
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && printf %s "$ODD"`, dir.envFile()).Output()
	require.NoError(t, err)
	require.Equal(t, "it's $HOME", string(out))

	dir.release()
	require.NoFileExists(t, dir.envFile())
}

func TestSomeoneElsesEnvFileIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "env")
	require.NoError(t, os.WriteFile(path, []byte("export MINE=1\n"), 0o600))
	_, err := claimDir(filepath.Dir(path))
	require.ErrorContains(t, err, "the lab did not write it")
	require.FileExists(t, path)
}
