package cloudtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Feature is something that a cloud or its adapter may lack.
type Feature string

// Without DiskDeletion, an adapter reports the disks that outlive their VM.
const (
	Balancers    Feature = "load balancers"
	Restarts     Feature = "restarts"
	DiskDeletion Feature = "disk deletion"
	Pages        Feature = "paged lists"
)

func offersNoRestart(t *testing.T, tr trial) {
	session := Connect(t, tr, tr.instance)
	offered, err := session.Restarts(t.Context())
	require.NoError(t, err)
	assert.Empty(t, offered.Ways)
	assert.NotEmpty(t, offered.Obstacle)
	op := Allowed()
	tr.blocked(t, session.Restart(t.Context(), op, ""))
	assert.True(t, op.Refused)
	assert.Zero(t, tr.Changes())
}

func disksAreOnlyReported(t *testing.T, tr trial) {
	remaining, err := Connect(t, tr, tr.instance).DeleteDisks(t.Context(), Allowed())
	require.NoError(t, err)
	assert.NotEmpty(t, remaining)
	assert.ElementsMatch(t, tr.Truth().OwnDisks, remaining)
	assert.Zero(t, tr.Changes())
}
