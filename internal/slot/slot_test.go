package slot

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/teardown"
)

func target(name string) teardown.Target {
	return teardown.Target{Namespace: "prod", Name: name, UID: "uid-" + name, Cluster: "demo"}
}

func open(context.Context, string) (bool, error)   { return true, nil }
func closed(context.Context, string) (bool, error) { return false, nil }

func TestTheSlotHasOneHolderUntilThatFreesIt(t *testing.T) {
	ctx, c := t.Context(), fake.NewClientBuilder().Build()
	require.NoError(t, Take(ctx, c, target("a"), open))
	require.NoError(t, Take(ctx, c, target("a"), open))
	require.NoError(t, Free(ctx, c, target("b")))
	assert.ErrorContains(t, Take(ctx, c, target("b"), open), target("a").WorkflowID())

	elsewhere := target("c")
	elsewhere.Cluster = "other"
	assert.NoError(t, Take(ctx, c, elsewhere, open))

	require.NoError(t, Free(ctx, c, target("a")))
	require.NoError(t, Free(ctx, c, target("a")))
	assert.NoError(t, Take(ctx, c, target("b"), open))
}

func TestOnlyARunKnownToBeClosedLosesTheSlot(t *testing.T) {
	ctx, c := t.Context(), fake.NewClientBuilder().Build()
	require.NoError(t, Take(ctx, c, target("a"), open))
	unknown := func(context.Context, string) (bool, error) { return false, errors.New("no answer") }
	assert.ErrorContains(t, Take(ctx, c, target("b"), unknown), "cannot tell")

	require.NoError(t, Take(ctx, c, target("b"), closed))
	assert.ErrorContains(t, Take(ctx, c, target("a"), open), target("b").WorkflowID())
}

func TestPeekAnswersAsTakeWouldAndTakesNothing(t *testing.T) {
	ctx, c := t.Context(), fake.NewClientBuilder().Build()
	holder, err := Peek(ctx, c, target("b"), open)
	require.NoError(t, err)
	assert.Empty(t, holder)

	require.NoError(t, Take(ctx, c, target("a"), open))
	_, err = Peek(ctx, c, target("b"), open)
	require.Error(t, err)
	assert.Equal(t, Take(ctx, c, target("b"), open), err)
	for range 2 {
		holder, err = Peek(ctx, c, target("b"), closed)
		require.NoError(t, err)
		assert.Equal(t, target("a").WorkflowID(), holder)
	}
}

// overtaken is a client on which run "rival" takes the slot right after each read.
func overtaken(t *testing.T, c client.WithWatch) client.Client {
	return interceptor.NewClient(c, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			err := c.Get(ctx, key, object)
			require.NoError(t, Take(ctx, c, target("rival"), closed))
			return err
		},
	})
}

func TestTheLoserOfARaceLeavesTheWinnerAlone(t *testing.T) {
	for name, lose := range map[string]func(context.Context, client.WithWatch) error{
		"for a free slot": func(ctx context.Context, c client.WithWatch) error {
			return Take(ctx, overtaken(t, c), target("a"), open)
		},
		"for a closed run's slot": func(ctx context.Context, c client.WithWatch) error {
			require.NoError(t, Take(ctx, c, target("old"), open))
			return Take(ctx, overtaken(t, c), target("a"), closed)
		},
		"to free it": func(ctx context.Context, c client.WithWatch) error {
			require.NoError(t, Take(ctx, c, target("a"), open))
			return Free(ctx, overtaken(t, c), target("a"))
		},
	} {
		c := fake.NewClientBuilder().Build()
		assert.ErrorIs(t, lose(t.Context(), c), teardown.ErrChanged, name)
		assert.ErrorContains(t, Take(t.Context(), c, target("b"), open), target("rival").WorkflowID(), name)
	}
}
