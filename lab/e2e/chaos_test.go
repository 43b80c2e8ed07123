//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/lab/chaos"
)

func TestAWorkerKilledAtEachSideEffect(t *testing.T) {
	parallel(t)
	report, err := chaos.Run(t.Context(), shared, chaos.Options{Seed: 1, Quick: true, Progress: t.Output()})
	t.Log(report)
	require.NoError(t, err)
	require.NoError(t, report.Err())

	var faulted []string
	for _, run := range report.Runs {
		if run.Faulted {
			faulted = append(faulted, run.Name)
		}
	}
	// A proxy that decom's calls no longer pass would find no kill points, and so no violation.
	for _, effect := range []string{"management:patch-cloudstackmachines:paused", "workload:post-pods.eviction", "cloud:destroyVirtualMachine"} {
		require.Contains(t, faulted, "worker-deletion/kill-before/"+effect)
		require.Contains(t, faulted, "worker-deletion/kill-after/"+effect)
	}
}
