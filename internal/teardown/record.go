package teardown

import (
	"encoding/json"
	"fmt"
	"time"
)

const recordVersion = 1

// Record is what must outlast Temporal's retention or database. It is stored on the Machine.
type Record struct {
	Version int `json:"version"`
	// UID is the Machine that the record is about. A copy made by a move has another.
	UID string `json:"uid"`
	// Open is the trigger of the run whose marks may be on the Machine.
	Open   Trigger   `json:"open,omitempty"`
	Served []Trigger `json:"served,omitempty"`
	// Released is when an operator told decom to leave this Machine alone.
	Released  time.Time `json:"released,omitzero"`
	Inventory Inventory `json:"inventory,omitzero"`
	// DrainStarted and VolumesStarted are the clocks of the Machine's timeouts.
	DrainStarted   time.Time `json:"drainStarted,omitzero"`
	VolumesStarted time.Time `json:"volumesStarted,omitzero"`
	// Remediation is the remediation under way; LastReboot outlasts it.
	Remediation RemediationState `json:"treatment,omitzero"`
	LastReboot  time.Time        `json:"lastReboot,omitzero"`
	// Approved is the UID of the remediation request that an operator approved.
	Approved string `json:"approved,omitempty"`
	// Paused is set from an operator's pause until the run has its turn back.
	Paused bool `json:"paused,omitempty"`
	// Job is a cloud job under way, to be resumed and not sent again.
	Job Job `json:"job,omitzero"`
}

// Job is an asynchronous cloud operation.
type Job struct {
	Step Step   `json:"step"`
	ID   string `json:"id"`
}

// ParseRecord reads the record of the Machine with this UID. Empty text is an empty record.
// Of a record that was copied from another Machine, only an operator's release and the last reboot still hold.
func ParseRecord(text, uid string) (Record, error) {
	empty := Record{Version: recordVersion, UID: uid}
	if text == "" {
		return empty, nil
	}
	var record Record
	err := json.Unmarshal([]byte(text), &record)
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

// Equal reports whether two records are stored as the same text. An empty list and none are, for example.
func (r Record) Equal(other Record) bool {
	text, err := r.Encode()
	otherText, otherErr := other.Encode()
	return err == nil && otherErr == nil && text == otherText
}
