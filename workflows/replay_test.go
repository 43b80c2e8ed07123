package workflows_test

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"

	"github.com/decom/decom/workflows"
)

// A failure here means that runs which are open during an upgrade would be stranded. Guard the change with
// workflow.GetVersion, and keep the old histories. This records new ones, to be added under new names:
//
//	DECOM_RECORD_HISTORIES=/tmp/histories go test -tags e2e ./lab/e2e
func TestRecordedHistoriesReplay(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "testdata has no history")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			replayer := worker.NewWorkflowReplayer()
			workflows.Register(replayer)
			require.NoError(t, replayer.ReplayWorkflowHistoryFromJSONFile(slog.New(slog.DiscardHandler), path))
		})
	}
}
