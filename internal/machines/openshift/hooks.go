package openshift

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/decom/decom/internal/machines"
)

// decom's lifecycle hook, in both lists. Users store it, so it never changes.
const (
	hookName  = "decom.dev/teardown"
	hookOwner = "decom"
)

type hook struct {
	Name string `json:"name"`
}

func splitHooks(hooks []hook) (ours bool, others []string) {
	for _, h := range hooks {
		if h.Name == hookName {
			ours = true
		} else {
			others = append(others, h.Name)
		}
	}
	return ours, others
}

// applyHooks changes only decom's entries, and leaves the others as they are, with any field that it does not know.
func applyHooks(edit machines.Edit, machine *unstructured.Unstructured) error {
	// The webhook against late hooks fails open, and one that slips past it would promise an order that it cannot keep.
	hold := edit.Hold && machine.GetDeletionTimestamp() == nil
	for stage, release := range map[string]bool{"preDrain": edit.ReleaseDrain, "preTerminate": edit.ReleaseTerminate} {
		path := []string{"spec", "lifecycleHooks", stage}
		hooks, _, err := unstructured.NestedSlice(machine.Object, path...)
		if err != nil {
			return err
		}
		switch at := slices.IndexFunc(hooks, isOurs); {
		case release && at >= 0 && len(hooks) == 1:
			unstructured.RemoveNestedField(machine.Object, path...)
		case release && at >= 0:
			err = unstructured.SetNestedSlice(machine.Object, slices.Delete(hooks, at, at+1), path...)
		case hold && !release && at < 0:
			err = unstructured.SetNestedSlice(machine.Object, append(hooks, map[string]any{"name": hookName, "owner": hookOwner}), path...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isOurs(entry any) bool {
	fields, _ := entry.(map[string]any)
	return fields["name"] == hookName
}
