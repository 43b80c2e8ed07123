// Package marks reads and writes what decom keeps in the metadata of any machine API's Machine.
package marks

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// decom's keys. Users store them, so they never change.
const (
	ModeLabel        = "decom.dev/mode"
	RecordAnnotation = "decom.dev/record"
	StatusAnnotation = "decom.dev/status"
	Finalizer        = "decom.dev/teardown"
)

// Annotate applies the part of an edit that concerns the record and the status.
func Annotate(edit machines.Edit, machine metav1.Object) error {
	annotations := machine.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	if edit.Record != nil {
		text, err := edit.Record.EncodeOver(annotations[RecordAnnotation])
		if err != nil {
			return err
		}
		annotations[RecordAnnotation] = text
	}
	if edit.Forget {
		delete(annotations, RecordAnnotation)
	}
	if edit.Status != "" {
		annotations[StatusAnnotation] = edit.Status
	}
	if edit.Unmark {
		delete(annotations, StatusAnnotation)
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	machine.SetAnnotations(annotations)
	return nil
}

// Finalize places or releases decom's finalizer. Kubernetes takes no new one on an object that is deleting.
func Finalize(edit machines.Edit, machine metav1.Object) {
	finalizers := machine.GetFinalizers()
	switch at := slices.Index(finalizers, Finalizer); {
	case edit.ReleaseFinalizer && at >= 0:
		machine.SetFinalizers(slices.Delete(finalizers, at, at+1))
	case edit.Hold && !edit.ReleaseFinalizer && at < 0 && machine.GetDeletionTimestamp() == nil:
		machine.SetFinalizers(append(finalizers, Finalizer))
	}
}

// Describe fills in all that Annotate and Finalize can change. m.Target must be set.
func Describe(machine metav1.Object, m *teardown.Machine) {
	annotations := machine.GetAnnotations()
	m.Holds.Finalizer = slices.Contains(machine.GetFinalizers(), Finalizer)
	m.Status, m.Marked = annotations[StatusAnnotation]
	m.Revision = annotations[RecordAnnotation]
	var err error
	m.BadRecord = nil
	if m.Record, err = teardown.ParseRecord(m.Revision, m.Target.UID); err != nil {
		m.BadRecord = teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("annotation %s of Machine %s %v", RecordAnnotation, m.Target, err),
			"use the decom that wrote it, or remove the annotation")
	}
}

// Overtaken reports whether an edit that was decided on one reading must be refused on a later one.
func Overtaken(was, now teardown.Machine) bool {
	return now.Target != was.Target || now.Revision != was.Revision || now.Deleting() != was.Deleting() ||
		now.Moving || now.Paused != "" && was.Paused == ""
}
