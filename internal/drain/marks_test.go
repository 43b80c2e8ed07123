package drain

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// patch sends a change, and reads the Node again.
func (f *fixture) patch(t *testing.T, changed *corev1.Node) {
	require.NoError(t, f.Patch(t.Context(), changed))
	var err error
	f.Object, err = f.Cluster.Node(t.Context(), "node")
	require.NoError(t, err)
}

func TestOnlyDecomsMarksAreLifted(t *testing.T) {
	for theirs := range RunMarks + 1 {
		f := newFixture(t)
		before := f.Object.DeepCopy()
		before.Spec.Unschedulable, before.Spec.Taints = theirs.Has(Cordon), []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		if theirs.Has(Exclusion) {
			before.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ""}
		}
		if theirs.Has(OutOfService) {
			before.Spec.Taints = append(before.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute})
		}
		f.patch(t, before)

		f.patch(t, RunMarks.PutOn(f.Object, "uid"))
		assert.Zero(t, RunMarks.MissingFrom(f.Object))
		assert.Equal(t, RunMarks&^theirs, MarksByOwner(f.Object)["uid"])
		at, excluded := ExcludedAt(f.Object, "uid")
		assert.Equal(t, !theirs.Has(Exclusion), excluded)
		assert.Equal(t, excluded, !at.IsZero() && !at.After(time.Now()))
		assert.Equal(t, f.Object, RunMarks.LiftedFrom(f.Object, "another"))

		f.patch(t, RunMarks.LiftedFrom(f.Object, "uid"))
		assert.Equal(t, before.Spec, f.Object.Spec)
		assert.Equal(t, theirs.Has(Exclusion), len(f.Object.Labels) > 0)
		assert.Empty(t, f.Object.Annotations)
	}
}

func TestTheCordonOfAnEarlierReleaseIsLiftedWithoutAnothersLabel(t *testing.T) {
	node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
	node.Annotations, node.Labels = map[string]string{"decom.dev/cordoned-for": "uid"}, map[string]string{corev1.LabelNodeExcludeBalancers: ""}
	lifted := RunMarks.LiftedFrom(node, "uid")
	assert.False(t, lifted.Spec.Unschedulable)
	assert.Empty(t, lifted.Annotations)
	assert.Equal(t, node.Labels, lifted.Labels)
}

func TestANodeThatHasChangedIsNotMarked(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Patch(t.Context(), Cordon.PutOn(f.Object, "another")))
	assert.ErrorIs(t, f.Patch(t.Context(), RunMarks.PutOn(f.Object, "uid")), teardown.ErrChanged)
}

// failingPatches answers every patch with an error.
type failingPatches struct {
	client.Client
	err error
}

func (f failingPatches) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return f.err
}

func TestARefusalIsToldFromAnOutage(t *testing.T) {
	for err, refused := range map[error]bool{
		apierrors.NewBadRequest(`admission webhook "labels.example.com" denied the request`): true,
		apierrors.NewForbidden(corev1.Resource("nodes"), "node", errors.New("not allowed")):  true,
		apierrors.NewServiceUnavailable("shutting down"):                                     false,
	} {
		f := newFixture(t)
		f.Cluster.Client = failingPatches{err: err}
		failure := f.Patch(t.Context(), Exclusion.PutOn(f.Object, "uid"))
		assert.True(t, teardown.HasReason(failure, teardown.ReasonWorkloadAPI), failure)
		assert.Equal(t, refused, errors.As(failure, new(*Refusal)), failure)
	}
}
