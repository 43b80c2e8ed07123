package teardown

import (
	"encoding/json"
	"fmt"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
)

const recordVersion = 1

// Record is what must outlast Temporal's retention or database. It is stored on the Machine, and while a run is open
// also in its Authority.
type Record struct {
	Version int `json:"version"`
	// UID is the Machine that the record is about. A copy made by a move has another.
	UID string `json:"uid"`
	// Open is the trigger of the run whose marks may be on the Machine.
	Open   Trigger   `json:"open,omitempty"`
	Served []Trigger `json:"served,omitempty"`
	// VMGone is the provider ID of a VM that a run saw gone while the Machine stayed. A later run that cannot
	// look in the cloud then lists no VM, and deletes the Node as Cluster API would.
	VMGone string `json:"vmGone,omitempty"`
	// Released is when an operator told decom to leave this Machine alone.
	Released  time.Time `json:"released,omitzero"`
	Inventory Inventory `json:"inventory,omitzero"`
	// DrainStarted and VolumesStarted are the times from which the Machine's drain and volume timeouts count.
	DrainStarted   time.Time `json:"drainStarted,omitzero"`
	VolumesStarted time.Time `json:"volumesStarted,omitzero"`
	// Remediation is the state of the remediation under way. LastReboot is kept after it ends, for the cool-down.
	Remediation RemediationState `json:"treatment,omitzero"`
	LastReboot  time.Time        `json:"lastReboot,omitzero"`
	// Maintenance is the state of the planned run under way.
	Maintenance MaintenanceState `json:"maintenance,omitzero"`
	// Approved is the UID of the remediation request that an operator approved.
	Approved string `json:"approved,omitempty"`
	// Paused is set from an operator's pause until the run has its turn back.
	Paused bool `json:"paused,omitempty"`
	// Job is a cloud job under way, to be resumed and not sent again.
	Job Job `json:"job,omitzero"`
}

// Reopens returns the trigger of a run that would remove the marks of the open one, or "". Any run can do that for a
// trigger that this decom does not know.
func (r Record) Reopens() Trigger {
	if r.Open != "" && !r.Open.Known() {
		return Deletion
	}
	return r.Open
}

// Job is an asynchronous cloud operation.
type Job struct {
	Step Step   `json:"step"`
	ID   string `json:"id"`
}

// NewRecord returns the empty record of the Machine with this UID.
func NewRecord(uid string) Record { return Record{Version: recordVersion, UID: uid} }

// ParseRecord reads the record of the Machine with this UID. Empty text is an empty record.
// Of a record that was copied from another Machine, only an operator's release and the last reboot still hold.
func ParseRecord(text, uid string) (Record, error) {
	empty := NewRecord(uid)
	if text == "" {
		return empty, nil
	}
	var record Record
	// Keys are case-sensitive, so that each field has one key and any other is unknown.
	err := k8sjson.Unmarshal([]byte(text), &record)
	if err == nil {
		// Go reads some times that it refuses to write, and such a record could never be changed.
		_, err = record.Encode()
	}
	if err != nil {
		return empty, fmt.Errorf("is not a record of decom's (%s)", Clip(err.Error(), 120))
	}
	if record.Version != recordVersion {
		return empty, fmt.Errorf("has format version %d, and this decom reads version %d", record.Version, recordVersion)
	}
	if record.UID != uid {
		empty.Released, empty.LastReboot = record.Released, record.LastReboot
		return empty, nil
	}
	return record, nil
}

// Encode returns the text that ParseRecord reads.
func (r Record) Encode() (string, error) {
	text, err := json.Marshal(r)
	return string(text), err
}

// EncodeOver is Encode for a record that replaces a stored one. It keeps the fields that this decom does not know, so
// that a rollback loses nothing that a later decom wrote.
func (r Record) EncodeOver(stored string) (string, error) {
	text, err := r.Encode()
	var before Record
	if replaces := k8sjson.Unmarshal([]byte(stored), &before) == nil && before.Version == r.Version && before.UID == r.UID; err != nil || !replaces {
		return text, err
	}
	known, err := before.Encode()
	if err != nil || known == stored {
		return text, nil //nolint:nilerr // A stored record that cannot be written again is replaced whole.
	}
	change, err := jsonpatch.CreateMergePatch([]byte(known), []byte(text))
	if err != nil {
		return "", err
	}
	merged, err := jsonpatch.MergePatch([]byte(stored), change)
	return string(merged), err
}

// Shown returns the record as it is put on the Machine. What the run has witnessed stays out, since it could not be
// told from a forgery there.
func (r Record) Shown() Record {
	r.Inventory.Instance.Observed.Witnessed = nil
	return r
}

// Equal reports whether two records are stored as the same text. An empty list and none are, for example.
func (r Record) Equal(other Record) bool {
	text, err := r.Encode()
	otherText, otherErr := other.Encode()
	return err == nil && otherErr == nil && text == otherText
}
