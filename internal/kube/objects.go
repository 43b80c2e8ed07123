package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// sourceAddress has a port that differs for each connection, and would make a message churn.
var sourceAddress = regexp.MustCompile(`\S+:\d+->`)

// Message returns the text of a request's error, which stays the same for as long as the fault does.
func Message(err error) string { return sourceAddress.ReplaceAllString(err.Error(), "") }

// Failed words an error from the management API. A conflict becomes teardown.ErrChanged.
func Failed(action string, err error) error {
	fix := "check the management cluster's API server, its CRDs and its webhooks"
	switch refusal := Refused(err); {
	case err == nil:
		return nil
	case refusal != nil:
		fix = refusal.Fix
	case apierrors.IsConflict(err):
		return teardown.ErrChanged
	case apierrors.IsForbidden(err):
		fix = "grant decom's account that permission in the management cluster"
	case apierrors.IsInvalid(err):
		fix = "correct the field that the message names, since the API server takes no other change to the object until then"
	}
	return teardown.Block(teardown.ReasonManagementAPI, action+": "+Message(err), fix)
}

// Get reads a provider's object into a struct of ours. found is false only on a NotFound, or when ref has a
// UID and the object has another.
func Get[Object any](ctx context.Context, reader client.Reader, ref teardown.ObjectRef, version string) (object Object, found bool, err error) {
	raw := &unstructured.Unstructured{}
	raw.SetGroupVersionKind(schema.GroupVersionKind{Group: ref.Group, Version: version, Kind: ref.Kind})
	if err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, raw); err != nil {
		return object, false, Failed("reading "+ref.String(), client.IgnoreNotFound(err))
	}
	if ref.UID != "" && ref.UID != string(raw.GetUID()) {
		return object, false, nil
	}
	object, err = Decode[Object](raw)
	return object, err == nil, err
}

// Decode fills a struct of ours from a provider's object.
func Decode[Object any](raw *unstructured.Unstructured) (object Object, err error) {
	text, err := raw.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	if err != nil {
		return object, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("%s %s/%s cannot be read: %v", raw.GetKind(), raw.GetNamespace(), raw.GetName(), err), "correct that field")
	}
	return object, nil
}

// Secret is a Secret whose faults are worded without its contents.
type Secret struct {
	Ref  teardown.ObjectRef
	data map[string][]byte
}

// SecretRef names a Secret.
func SecretRef(namespace, name string) teardown.ObjectRef {
	return teardown.ObjectRef{Kind: "Secret", Namespace: namespace, Name: name}
}

// GetSecret reads a Secret. ifMissing is the fix to offer when there is none.
func GetSecret(ctx context.Context, reader client.Reader, ref teardown.ObjectRef, ifMissing string) (Secret, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &secret)
	if apierrors.IsNotFound(err) {
		return Secret{}, teardown.Block(teardown.ReasonBadInput, ref.String()+" does not exist", ifMissing)
	}
	return Secret{Ref: ref, data: secret.Data}, Failed("reading "+ref.String(), err)
}

// Optional returns a value without the white space and byte-order mark that pasting adds.
func (s Secret) Optional(key string) string {
	return strings.TrimSpace(strings.TrimPrefix(string(s.data[key]), "\uFEFF"))
}

// Has reports whether the Secret has a key, even with an empty value.
func (s Secret) Has(key string) bool {
	_, has := s.data[key]
	return has
}

// Required is Optional for a value that may not be empty.
func (s Secret) Required(key string) (string, error) {
	value := s.Optional(key)
	if value == "" {
		return "", teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("%s has no value for key %q", s.Ref, key), "add that key to the Secret")
	}
	return value, nil
}

// Invalid is the blocker for a value that cannot be used.
func (s Secret) Invalid(key, fault, fix string) error {
	return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("key %q of %s %s", key, s.Ref, fault), fix)
}
