package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/teardown"
)

// answer refuses an eviction with a Status.
func answer(code int, message string, causes ...metav1.StatusCause) func(http.ResponseWriter, string) bool {
	return func(w http.ResponseWriter, _ string) bool {
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
			Status: metav1.StatusFailure, Code: int32(code), Message: message, Details: &metav1.StatusDetails{Causes: causes}})
		return true
	}
}

func hangUp(http.ResponseWriter, string) bool { panic(http.ErrAbortHandler) }

var (
	noRoom = answer(429, "Cannot evict pod as it would violate the pod's disruption budget.", metav1.StatusCause{
		Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget ledger needs 2 healthy pods and has 2 currently"})
	namespaceEnds = answer(403, "unable to create new content in namespace shop because it is being terminated",
		metav1.StatusCause{Type: corev1.NamespaceTerminatingCause})
)

func TestAFailedEvictionNamesItsCauseAndAFixThatFits(t *testing.T) {
	const denied = `admission webhook "guard.example.com" denied the request: no`
	for name, c := range map[string]struct {
		refuse    func(http.ResponseWriter, string) bool
		what, fix string
		unknown   bool
	}{
		"a budget": {refuse: noRoom, what: "shop/ledger: The disruption budget ledger needs", fix: "give the budget room"},
		"two budgets": {refuse: answer(500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."),
			what: "it has shop/x, shop/y", fix: "selectors"},
		"a webhook":          {refuse: answer(400, denied), what: denied, fix: "admission webhook guard.example.com"},
		"a webhook with 429": {refuse: answer(429, denied), what: denied, fix: "admission webhook guard.example.com"},
		"a webhook with 404": {refuse: answer(404, denied), what: denied, fix: "admission webhook guard.example.com"},
		"a webhook that is down": {refuse: answer(500, `Internal error occurred: failed calling webhook "guard.example.com": no endpoints`),
			what: "no endpoints", fix: "restore the server of admission webhook guard.example.com"},
		"a policy": {refuse: answer(422, `pods "db" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'all' denied request: no`),
			what: "(ValidatingAdmissionPolicy 'keep'", fix: "ValidatingAdmissionPolicy keep"},
		"RBAC": {refuse: answer(403, `pods "db" is forbidden: User "ops" cannot create resource "pods/eviction" in API group "" in the namespace "shop"`),
			what: "pods/eviction", fix: "to user ops"},
		"throttling": {refuse: func(w http.ResponseWriter, _ string) bool {
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
			return true
		}, what: "too many requests", fix: "throttling"},
		"a timeout":           {refuse: answer(504, "Timeout: request did not complete"), what: "Timeout", fix: "restore the workload", unknown: true},
		"a broken connection": {refuse: hangUp, what: "EOF", fix: "restore the workload", unknown: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.refuse = c.refuse
			for _, name := range []string{"x", "y"} {
				f.budgets = append(f.budgets, policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
					Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}})
			}
			evictions, err := f.Evict(t.Context(), []*corev1.Pod{pod("db")})
			blocker := teardown.AsBlocker(err)
			require.NotNil(t, blocker)
			assert.Contains(t, blocker.What, "cannot evict Pod shop/db (")
			assert.Contains(t, blocker.What, c.what)
			assert.Contains(t, blocker.Fix, c.fix)
			assert.Contains(t, blocker.Fix, "regardless of their budgets")
			assert.Empty(t, evictions.Accepted)
			if c.unknown {
				assert.Equal(t, teardown.ReasonWorkloadAPI, blocker.Reason)
				assert.Empty(t, evictions.Refused)
			} else {
				assert.Equal(t, teardown.ReasonEviction, blocker.Reason)
				assert.Len(t, evictions.Refused, 1)
			}
		})
	}
}

func TestMixedCausesAreGroupedAndHideNoStuckPod(t *testing.T) {
	f := newFixture(t, pod("db-0"), pod("db-1"), pod("web-0"), pod("web-1"), pod("old", terminating(-overdueAfter, 0, "example.com/backup")))
	f.refuse = func(w http.ResponseWriter, pod string) bool {
		if pod[:2] == "db" {
			return noRoom(w, pod)
		}
		return hangUp(w, pod)
	}
	_, err := f.pass(t)
	blocker := teardown.AsBlocker(err)
	assert.Equal(t, teardown.ReasonEviction, blocker.Reason)
	assert.Equal(t, "cannot evict Pod shop/db-0, Pod shop/db-1 (PodDisruptionBudget shop/ledger: The disruption budget ledger needs 2 healthy pods "+
		"and has 2 currently); Pod shop/web-0, Pod shop/web-1 (EOF); "+
		"still terminating after the grace period: Pod shop/old (kept by finalizer example.com/backup)", blocker.What)
	assert.Regexp(t, "finalizer.*give the budget room.*restore the workload", blocker.Fix)
}

func TestAPodOfATerminatingNamespaceIsAwaitedAndNotCounted(t *testing.T) {
	f := newFixture(t, pod("web"))
	f.refuse = namespaceEnds
	accepted, err := f.evictWave(t)
	assert.Zero(t, accepted)
	require.ErrorAs(t, err, new(*teardown.Waiting))
	assert.ErrorContains(t, err, "namespace shop is terminating")
}

func TestEachOfManyPodsCountsOnce(t *testing.T) {
	var pods []client.Object
	for i := range 250 {
		pods = append(pods, pod(fmt.Sprintf("web-%03d", i)))
	}
	f := newFixture(t, pods...)
	firstPass := true
	f.refuse = func(w http.ResponseWriter, name string) bool {
		if !firstPass || name > "web-004" {
			return false
		}
		if name == "web-000" {
			// This request has no effect, and the others meet a deletion or lose their reply.
			return hangUp(w, name)
		}
		assert.NoError(t, f.Cluster.Client.Delete(t.Context(), pod(name)))
		switch name {
		case "web-001":
			return answer(404, "not found")(w, name)
		case "web-002":
			return answer(409, "Precondition failed: UID in precondition: a, UID in object meta: b")(w, name)
		case "web-003":
			return answer(409, "the object has been modified")(w, name)
		}
		return hangUp(w, name)
	}
	var tally Tally
	for _, want := range []struct{ evicted, unanswered int }{{247, 3}, {250, 0}, {250, 0}} {
		wave, err := f.NextWave(t.Context())
		require.NoError(t, err)
		tally = tally.Seeing(wave).Asking(wave.Evict)
		heartbeat, err := json.Marshal(tally)
		require.NoError(t, err)
		assert.Less(t, len(heartbeat), 3000)
		evictions, _ := f.Evict(t.Context(), wave.Evict)
		tally, firstPass = tally.Answered(evictions), false
		assert.Equal(t, want.evicted, tally.Evicted)
		assert.Len(t, tally.Unanswered, want.unanswered)
	}
}

func TestAFailedReadBlamesTheClusterThatFailed(t *testing.T) {
	failing := func(c client.Client) client.Client {
		return interceptor.NewClient(c.(client.WithWatch), interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return errors.New("no answer")
			},
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				switch list.(type) {
				case *corev1.PodList, *corev1.NamespaceList:
					return c.List(ctx, list, options...)
				}
				return errors.New("no answer")
			},
		})
	}
	f := newFixture(t, pod("agent", func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
	}))
	working := f.Management
	f.Management = failing(working)
	_, err := f.NextWave(t.Context())
	assert.True(t, teardown.HasReason(err, teardown.ReasonManagementAPI), err)
	f.Management, f.Cluster.Client = working, failing(working)
	_, err = f.NextWave(t.Context())
	assert.True(t, teardown.HasReason(err, teardown.ReasonWorkloadAPI), err)
}
