package capi

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/teardown"
)

func TestAVMIsClaimedByAnyOtherMachineThatHasIt(t *testing.T) {
	f := newFixture(t)
	claimant := func(id string, self teardown.Target) *teardown.Target {
		other, err := f.Claimant(t.Context(), id, self)
		require.NoError(t, err)
		return other
	}
	assert.Nil(t, claimant("1", target))
	assert.Nil(t, claimant("2", teardown.Target{UID: "another"}))
	assert.Equal(t, &target, claimant("1", teardown.Target{Namespace: "elsewhere", UID: "another"}))
	f.delete(f.machine)
	assert.Equal(t, &target, claimant("1", teardown.Target{UID: "another"}), "a deleting Machine has its VM too")
}

// slowLists returns an adapter whose lists read at once, but answer only with the next value sent on replies.
func (f *fixture) slowLists() (api *API, lists *atomic.Int32, replies chan<- error) {
	lists, answers := &atomic.Int32{}, make(chan error)
	return New(nil, interceptor.NewClient(f.Client, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			lists.Add(1)
			err := c.List(ctx, list, options...)
			select {
			case answer := <-answers:
				return errors.Join(err, answer)
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	})), lists, answers
}

func TestConcurrentClaimantsShareAListThatBeganAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		api, lists, replies := f.slowLists()
		var calls sync.WaitGroup
		ask := func(claimed bool) {
			calls.Go(func() {
				other, err := api.Claimant(t.Context(), "2", target)
				assert.NoError(t, err)
				assert.Equal(t, claimed, other != nil)
			})
		}
		ask(false)
		synctest.Wait()
		f.change(f.peer, `{spec: {providerID: "cloud:///2"}}`)
		for range 500 {
			ask(true)
		}
		synctest.Wait()
		assert.EqualValues(t, 1, lists.Load())
		replies <- nil
		replies <- nil
		calls.Wait()
		assert.EqualValues(t, 2, lists.Load())
	})
}

func TestAClaimantThatGivesUpOrAListThatFailsAffectsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, _, replies := newFixture(t).slowLists()
		ask := func(ctx context.Context) <-chan error {
			result := make(chan error, 1)
			go func() {
				_, err := api.Claimant(ctx, "2", target)
				result <- err
			}()
			synctest.Wait()
			return result
		}
		impatient, giveUp := context.WithCancel(t.Context())
		first, second, third := ask(t.Context()), ask(impatient), ask(t.Context())
		giveUp()
		assert.ErrorContains(t, <-second, context.Canceled.Error())
		replies <- errors.New("etcd is away")
		assert.ErrorContains(t, <-first, "etcd is away")
		replies <- nil
		assert.NoError(t, <-third)

		assert.ErrorContains(t, <-ask(t.Context()), context.DeadlineExceeded.Error(), "a list that hangs must end")
	})
}
