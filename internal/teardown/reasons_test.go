package teardown_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/teardown"
)

func TestReasonsListsEveryConstant(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	constant := regexp.MustCompile(`Reason\w+\s+Reason = "(\w+)"`)
	var declared []teardown.Reason
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range constant.FindAllSubmatch(source, -1) {
			declared = append(declared, teardown.Reason(match[1]))
		}
	}
	require.ElementsMatch(t, declared, teardown.Reasons())
}
