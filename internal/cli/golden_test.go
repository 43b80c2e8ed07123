package cli

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// matchGoldenFiles compares what each function writes with the file of its name in testdata.
func matchGoldenFiles(t *testing.T, writers map[string]func(io.Writer) error) {
	for name, write := range writers {
		t.Run(name, func(t *testing.T) {
			var got strings.Builder
			require.NoError(t, write(&got))
			path := filepath.Join("testdata", name)
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, string(want), got.String(), "if this is meant, run the test with -update")
		})
	}
}
