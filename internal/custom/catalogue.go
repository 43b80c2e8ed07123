// Package custom reads CustomSteps, and makes the requests and Jobs that they ask for. internal/steps decides when.
package custom

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

const (
	// watchLife bounds how long a watch that has died unnoticed can hide a new CustomStep.
	watchLife = 5 * time.Minute
	// crdRecheck spares a management cluster without the CRD a round of discovery in each run.
	crdRecheck = 10 * time.Second
)

// ErrForbidden means that decom has the roles of a release that knew no CustomSteps.
var ErrForbidden = errors.New("decom may not list CustomSteps")

// Catalogue reads CustomSteps, and the Secrets that they name.
type Catalogue struct {
	// Client is uncached. With one that can watch, a cluster that has no CustomStep is not asked in every run.
	Client client.Client
	// Namespace is decom's own, which has the Secrets.
	Namespace string

	mu sync.Mutex
	// none lasts for as long as there is known to be no CustomStep.
	none context.Context
}

// List returns all CustomSteps in the order of their names. While a watch shows that there are none, it makes no request.
func (c *Catalogue) List(ctx context.Context) ([]v1alpha1.CustomStep, error) {
	if c.knownEmpty() {
		return nil, nil
	}
	var list v1alpha1.CustomStepList
	switch err := c.Client.List(ctx, &list); {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		none, end := context.WithCancel(context.Background())
		time.AfterFunc(crdRecheck, end)
		c.noteEmpty(none)
	case apierrors.IsForbidden(err):
		return nil, ErrForbidden
	case err != nil:
		return nil, kube.Failed("listing CustomSteps", err)
	case len(list.Items) == 0:
		if watching, can := c.Client.(client.WithWatch); can {
			go c.watchForFirst(watching, list.ResourceVersion)
		}
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.CustomStep) int { return cmp.Compare(a.Name, b.Name) })
	return list.Items, nil
}

func (c *Catalogue) knownEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.none != nil && c.none.Err() == nil
}

// noteEmpty returns false if that is known already.
func (c *Catalogue) noteEmpty(while context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.none != nil && c.none.Err() == nil {
		return false
	}
	c.none = while
	return true
}

// watchForFirst goes on from an empty list, until anything happens to the watch.
func (c *Catalogue) watchForFirst(watching client.WithWatch, resourceVersion string) {
	ctx, cancel := context.WithTimeout(context.Background(), watchLife)
	defer cancel()
	watcher, err := watching.Watch(ctx, &v1alpha1.CustomStepList{}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: resourceVersion}})
	if err != nil {
		return
	}
	defer watcher.Stop()
	if c.noteEmpty(ctx) {
		select {
		case <-watcher.ResultChan():
		case <-ctx.Done():
		}
	}
}

// Get returns the CustomStep of this name, or nil if there is none.
func (c *Catalogue) Get(ctx context.Context, name string) (*v1alpha1.CustomStep, error) {
	var object v1alpha1.CustomStep
	switch err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &object); {
	case meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, kube.Failed("reading CustomStep "+name, client.IgnoreNotFound(err))
	}
	return &object, nil
}

// NamespaceLabels returns the labels of a Namespace. One that is gone still has the label with its name.
func (c *Catalogue) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace := corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelMetadataName: name}}}
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	return namespace.Labels, kube.Failed("reading Namespace "+name, client.IgnoreNotFound(err))
}

// Poster is the address of an HTTP step, with its credentials.
type Poster interface {
	Host() string
	Post(ctx context.Context, id string, body []byte) (webhook.Answer, error)
}

// Endpoint reads the step's Secrets afresh.
func (c *Catalogue) Endpoint(ctx context.Context, step v1alpha1.HTTPStep) (Poster, error) {
	endpoint, err := webhook.NewEndpoint(step.URL)
	if err != nil {
		return nil, teardown.Block(teardown.ReasonBadInput, "spec.http.url "+err.Error(), "correct it")
	}
	if err := c.withSecret(ctx, step.SigningKeySecretRef, endpoint.SignWith); err != nil {
		return nil, err
	}
	err = c.withSecret(ctx, step.TokenSecretRef, endpoint.AuthoriseWith)
	return endpoint, err
}

func (c *Catalogue) withSecret(ctx context.Context, ref *v1alpha1.SecretKeyRef, use func(kube.Secret, string) error) error {
	if ref == nil {
		return nil
	}
	secret, err := kube.GetSecret(ctx, c.Client, kube.SecretRef(c.Namespace, ref.Name), "create it; a CustomStep's Secrets are in decom's own namespace")
	if err != nil {
		return err
	}
	return use(secret, ref.Key)
}
