package cloudtest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// CheckRemains asks what the VM's end would leave, ends the VM as a run does, and requires that the two agree.
// It returns the adapter's answer.
func CheckRemains(t *testing.T, f Fixture, instance teardown.Instance) cloud.Remains {
	t.Helper()
	ctx, changes, session := t.Context(), f.Changes(), Connect(t, f, instance)
	var err error
	_, instance.Observed, err = session.Inspect(ctx)
	require.NoError(t, err)
	remains, err := session.Remains(ctx)
	require.NoError(t, err)
	require.Equal(t, changes, f.Changes(), "reading changed something")

	settle := func(pass func(cloud.Session, *cloud.Operation) error) {
		op := Allowed()
		require.NoError(t, Settle(ctx, func() error { return pass(Connect(t, f, instance), op) }))
	}
	var power teardown.Power
	var disks, nics []string
	settle(func(s cloud.Session, op *cloud.Operation) (err error) { power, err = s.Destroy(ctx, op); return err })
	outlived := f.Truth().NICs
	settle(func(s cloud.Session, op *cloud.Operation) (err error) {
		disks, err = s.DeleteDisks(ctx, op)
		return err
	})
	settle(func(s cloud.Session, op *cloud.Operation) (err error) { nics, err = s.DeleteNICs(ctx, op); return err })
	truth := f.Truth()
	deleted := slices.DeleteFunc(outlived, func(id string) bool { return slices.Contains(truth.NICs, id) })

	assert.Equal(t, power == teardown.PowerDestroyed, remains.Unexpunged, "the VM is %s", power)
	assert.Equal(t, truth.Exists, remains.Unexpunged, "whether the VM exists")
	assert.ElementsMatch(t, disks, remains.Disks, "disks")
	assert.ElementsMatch(t, nics, remains.KeptNICs, "kept NICs")
	assert.ElementsMatch(t, deleted, remains.DeletedNICs, "deleted NICs")
	assert.Subset(t, remains.Disks, truth.OwnDisks, "a disk remains that was not announced")
	assert.Subset(t, remains.KeptNICs, truth.NICs, "a NIC remains that was not announced")
	return remains
}

func remainsComeTrue(t *testing.T, tr trial) { CheckRemains(t, tr, tr.instance) }
