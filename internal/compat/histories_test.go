package compat

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A replay proves that open runs survive an upgrade only while its history is the one that the release wrote.
func TestReleasedHistoriesStayByteForByte(t *testing.T) {
	paths, err := filepath.Glob(moduleRoot + "/workflows/testdata/*.json*")
	require.NoError(t, err)
	today := facts{}
	for _, path := range paths {
		history, err := os.ReadFile(path)
		require.NoError(t, err)
		today.add(filepath.Base(path), fmt.Sprintf("sha256:%x", sha256.Sum256(history)))
	}
	assertKept(t, "histories.txt", today)
}
