package openshift

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Resource is the part of one of OpenShift's objects that the lab uses. A write leaves all other fields alone.
type Resource[Spec, Status any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status"`
}

func (r *Resource[Spec, Status]) encode() (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r)
	return &unstructured.Unstructured{Object: fields}, err
}

func (r *Resource[Spec, Status]) decode(raw *unstructured.Unstructured) error {
	*r = Resource[Spec, Status]{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, r)
}

// send makes a call with the resource, and replaces the resource with the server's answer.
func (r *Resource[Spec, Status]) send(verb string, call func(*unstructured.Unstructured) error) error {
	raw, err := r.encode()
	if err != nil {
		return err
	}
	if err := call(raw); err != nil {
		return fmt.Errorf("%s %s %s: %w", verb, r.Kind, r.Name, err)
	}
	return r.decode(raw)
}

func (r *Resource[Spec, Status]) get(ctx context.Context, api client.Client) error {
	return r.send("get", func(raw *unstructured.Unstructured) error { return api.Get(ctx, client.ObjectKeyFromObject(raw), raw) })
}

func (r *Resource[Spec, Status]) create(ctx context.Context, api client.Client) error {
	return r.send("create", func(raw *unstructured.Unstructured) error { return api.Create(ctx, raw) })
}

// edit writes what change does to the metadata and the spec. It fails if the object has changed since it was read.
func (r *Resource[Spec, Status]) edit(ctx context.Context, api client.Client, change func()) error {
	return r.patch(change, func(raw client.Object, patch client.Patch) error { return api.Patch(ctx, raw, patch) })
}

// editStatus is edit for the status.
func (r *Resource[Spec, Status]) editStatus(ctx context.Context, api client.Client, change func()) error {
	return r.patch(change, func(raw client.Object, patch client.Patch) error { return api.Status().Patch(ctx, raw, patch) })
}

func (r *Resource[Spec, Status]) patch(change func(), write func(client.Object, client.Patch) error) error {
	before, err := r.encode()
	if err != nil {
		return err
	}
	change()
	return r.send("patch", func(after *unstructured.Unstructured) error {
		if reflect.DeepEqual(before, after) {
			return nil
		}
		return write(after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}
