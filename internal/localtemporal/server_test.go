package localtemporal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnExitIsExplainedByTheEndOfALogOfAnySize(t *testing.T) {
	for _, earlier := range []int{0, 1 << 20} {
		s := &Server{Database: filepath.Join(t.TempDir(), "temporal.db")}
		require.NoError(t, os.WriteFile(s.logPath(), []byte(strings.Repeat("\n", earlier)+"started\nthe disk is full\n"), 0o600))
		assert.ErrorContains(t, s.exitError(), "exited: the disk is full. Fix")
		assert.LessOrEqual(t, len(endOf(s.logPath())), 64<<10)
	}
}
