package drain

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

const concurrentEvictions = 32

// The API server gives these facts only as text.
const (
	severalBudgetsMessage = "more than one PodDisruptionBudget"
	otherUIDMessage       = "UID in "
)

var budgetInCause = regexp.MustCompile(`budget (\S+)`)

// Evictions is what became of the requests for some Pods. A Pod in neither list may or may not have been evicted.
type Evictions struct {
	// Accepted also has the Pods that had gone by the time their eviction arrived.
	Accepted []*corev1.Pod
	Refused  []*corev1.Pod
	// Forced are those of the accepted that were deleted against their budgets.
	Forced []*corev1.Pod
}

// Evict starts to evict each Pod. Its error names those that were not evicted, by cause. It is a Waiting if all of
// them are in terminating namespaces.
func (n Node) Evict(ctx context.Context, pods []*corev1.Pod) (Evictions, error) {
	failures, forced := make([]error, len(pods)), make([]bool, len(pods))
	var requests errgroup.Group
	requests.SetLimit(concurrentEvictions)
	for i, pod := range pods {
		requests.Go(func() error {
			forced[i], failures[i] = n.evict(ctx, pod)
			return nil
		})
	}
	_ = requests.Wait()

	var evictions Evictions
	var failed obstacles
	needsPerson := false
	budgets := &budgetLists{cluster: n.Cluster, byNamespace: map[string]budgetList{}}
	for i, pod := range pods {
		err := failures[i]
		if forced[i] {
			evictions.Forced = append(evictions.Forced, pod)
		}
		if err == nil {
			evictions.Accepted = append(evictions.Accepted, pod)
			continue
		}
		if hadNoEffect(err) {
			evictions.Refused = append(evictions.Refused, pod)
		}
		failed.add(diagnose(ctx, budgets, pod, err), pod)
		needsPerson = needsPerson || !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	}
	switch {
	case len(failed) == 0:
		return evictions, nil
	case needsPerson:
		return evictions, failed.cannotEvict()
	}
	reason, what, fix := failed.describe()
	return evictions, &teardown.Waiting{For: "the deletion of " + what, Reason: reason, Fix: fix + orTimeout}
}

func (n Node) evict(ctx context.Context, pod *corev1.Pod) (forced bool, _ error) {
	// The UID keeps a late eviction from hitting a StatefulSet's next Pod of the same name.
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if n.Unreachable() {
		options.GracePeriodSeconds = ptr.To[int64](unreachableGrace)
	}
	// The typed client would sit out a budget's Retry-After, ten times over.
	err := n.Cluster.Policy.RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}).
		MaxRetries(0).Do(ctx).Error()
	if n.Force && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		err = n.Cluster.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
		forced = err == nil
	}
	gone := apierrors.IsNotFound(err) || apierrors.IsConflict(err) && strings.Contains(err.Error(), otherUIDMessage)
	if gone && workload.Diagnose(err).Cause != workload.Admission {
		return false, nil
	}
	return forced, err
}

// hadNoEffect reports whether a failure proves that the request did not evict the Pod. A conflict may come from a
// deletion that is under way.
func hadNoEffect(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op == "dial"
	}
	cause := workload.Diagnose(err).Cause
	return cause == workload.Admission || strings.Contains(err.Error(), severalBudgetsMessage) ||
		cause != workload.Unavailable && !apierrors.IsConflict(err)
}

// diagnose words a cause without the Pod's name, so that Pods with the same cause form one group.
func diagnose(ctx context.Context, budgets *budgetLists, pod *corev1.Pod, err error) obstacle {
	if transport, ok := errors.AsType[*url.Error](err); ok {
		err = transport.Err
	}
	failure := workload.Diagnose(err)
	message := teardown.Clip(strings.TrimPrefix(failure.Message, fmt.Sprintf("pods %q is forbidden: ", pod.Name)), 300)
	found := obstacle{reason: teardown.ReasonEviction, cause: message, fix: failure.Fix}
	switch budget, says := refusingBudget(err); {
	case failure.Cause == workload.Admission:
	case budget != "":
		found.cause, found.fix = fmt.Sprintf("PodDisruptionBudget %s/%s: %s", pod.Namespace, budget, teardown.Clip(says, 300)), budgetFix
		if apierrors.IsForbidden(err) || strings.Contains(says, "still being processed") {
			found.fix = "check that kube-controller-manager runs, and keeps the budget's status up to date"
		}
	case strings.Contains(message, severalBudgetsMessage):
		return severalBudgets(budgets.covering(ctx, pod))
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		found.cause = "namespace " + pod.Namespace + " is terminating, and takes no eviction"
		found.fix = "let kube-controller-manager delete the Pods of a terminating namespace; the namespace's conditions say what holds it up"
	case apierrors.IsConflict(err):
		found.fix = "the eviction is tried again; if this lasts, find out what keeps changing the Pod or its budget"
	case failure.Cause == workload.Unavailable || failure.Cause == workload.Unauthenticated:
		found.reason = teardown.ReasonWorkloadAPI
	}
	return found
}

// refusingBudget returns the name of the budget that refused an eviction, or "", and what the API server says of it.
func refusingBudget(err error) (name, says string) {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		if match := budgetInCause.FindStringSubmatch(cause.Message); match != nil {
			return match[1], cause.Message
		}
	}
	// A budget whose status is out of bounds answers 403, with itself as the subject.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(err) {
		if subject := status.Status().Details; subject != nil && subject.Kind == "poddisruptionbudget" {
			return subject.Name, status.Error()
		}
	}
	return "", ""
}

// budgetLists lists each namespace's budgets at most once.
type budgetLists struct {
	cluster     *workload.Cluster
	byNamespace map[string]budgetList
}

type budgetList struct {
	*policyv1.PodDisruptionBudgetList
	err error
}

// covering names the budgets of a Pod that has several, which the API server does not.
func (b *budgetLists) covering(ctx context.Context, pod *corev1.Pod) string {
	list, listed := b.byNamespace[pod.Namespace]
	if !listed {
		list.PodDisruptionBudgetList, list.err = b.cluster.Policy.PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
		b.byNamespace[pod.Namespace] = list
	}
	if list.err != nil {
		return "several in namespace " + pod.Namespace + ", which could not be listed"
	}
	if names := covering(list.Items, pod); len(names) > 1 {
		return teardown.Some(names)
	}
	return "several in namespace " + pod.Namespace
}
