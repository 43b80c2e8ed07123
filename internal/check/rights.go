package check

import (
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

const (
	concurrentReviews = 16
	objectsShown      = 12
)

// right is one verb on one kind of object.
type right = authorizationv1.ResourceAttributes

// reviewer asks an API server whether an account has a right. The question is a POST, but nothing is stored.
type reviewer func(context.Context, right) (bool, error)

func reviewSelf(client authorizationv1client.AuthorizationV1Interface) reviewer {
	return func(ctx context.Context, wanted right) (bool, error) {
		review, err := client.SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &wanted}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
}

// lacking returns the rights that the review does not allow.
func lacking(ctx context.Context, rights []right, review reviewer) ([]right, error) {
	allowed := make([]bool, len(rights))
	reviews, ctx := errgroup.WithContext(ctx)
	reviews.SetLimit(concurrentReviews)
	for i, wanted := range rights {
		reviews.Go(func() (err error) {
			allowed[i], err = review(ctx, wanted)
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	var missing []right
	for i, wanted := range rights {
		if !allowed[i] {
			missing = append(missing, wanted)
		}
	}
	return missing, nil
}

// describeRights names objects as `kubectl auth can-i` does, each with its verbs.
func describeRights(rights []right) string {
	verbs := map[string][]string{}
	for _, r := range rights {
		object := r.Resource
		for _, part := range [][2]string{{".", r.Group}, {"/", r.Subresource}, {" named ", r.Name}, {" in namespace ", r.Namespace}} {
			if part[1] != "" {
				object += part[0] + part[1]
			}
		}
		if !slices.Contains(verbs[object], r.Verb) {
			verbs[object] = append(verbs[object], r.Verb)
		}
	}
	var phrases []string
	for _, object := range slices.Sorted(maps.Keys(verbs)) {
		if len(phrases) == objectsShown {
			phrases = append(phrases, "and more")
			break
		}
		phrases = append(phrases, strings.Join(verbs[object], ", ")+" "+object)
	}
	return strings.Join(phrases, "; ")
}
