package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/lab"
)

// deletionBatch is how many Machines are deleted together. With thousands at once on two cores, the API server's watch cache
// falls minutes behind, and Cluster API then retries its conflicting status patches too fast for it to catch up.
const deletionBatch = 50

// blockade is worker machines with one Pod each, which one PodDisruptionBudget keeps from being drained.
type blockade struct {
	*environment
	workers []*lab.Machine
	budget  *policyv1.PodDisruptionBudget
	began   time.Time
}

func (env *environment) newBlockade(ctx context.Context, app string, size int) (_ *blockade, err error) {
	b := &blockade{environment: env}
	if b.workers, err = env.addWorkers(ctx, size, lab.PodSpec{App: app}); err != nil {
		return nil, err
	}
	b.budget, err = env.cluster.AddBudget(ctx, app, math.MaxInt32)
	return b, err
}

// delete deletes the Machines, once decom holds them. Each batch waits until all but the one before it are blocked.
func (b *blockade) delete(ctx context.Context) error {
	if err := b.tracker.awaitStable(ctx, true); err != nil {
		return err
	}
	b.began = time.Now()
	deleted := 0
	for batch := range slices.Chunk(b.workers, deletionBatch) {
		if err := b.awaitSomeBlocked(ctx, deleted-deletionBatch); err != nil {
			return err
		}
		if err := each(ctx, len(batch), func(ctx context.Context, i int) error { return batch[i].Delete(ctx) }); err != nil {
			return err
		}
		deleted += len(batch)
	}
	return nil
}

// awaitBlocked waits until every Machine shows the budget as what blocks it.
func (b *blockade) awaitBlocked(ctx context.Context) error {
	return b.awaitSomeBlocked(ctx, len(b.workers))
}

func (b *blockade) awaitSomeBlocked(ctx context.Context, want int) error {
	return until(ctx, "the drains to be blocked", func() error {
		blocked := 0
		for _, object := range b.tracker.store.List() {
			if strings.Contains(object.(*metav1.PartialObjectMetadata).Annotations[marks.StatusAnnotation], "PodDisruptionBudget default/"+b.budget.Name+":") {
				blocked++
			}
		}
		if blocked < want {
			return fmt.Errorf("%d of %d are", blocked, want)
		}
		return nil
	})
}

// lift deletes the budget, and fails if a VM has ended in spite of it.
func (b *blockade) lift(ctx context.Context) error {
	for _, m := range b.workers {
		if vm := m.VM(); vm.DestroyedBy != "" {
			return fmt.Errorf("the VM of %s was destroyed under a Pod that its budget protects", m.Name)
		}
	}
	return b.cluster.Workload.Client.Delete(ctx, b.budget)
}

// liftAndFinish returns the time from the budget's end until the last Machine is really gone.
func (b *blockade) liftAndFinish(ctx context.Context) (took span, err error) {
	took.from = time.Now()
	if err := b.lift(ctx); err != nil {
		return took, err
	}
	if took.to, err = b.tracker.awaitGone(ctx, names(b.workers)...); err != nil {
		return took, err
	}
	return took, b.checkRemoved(ctx, decom, b.workers...)
}
