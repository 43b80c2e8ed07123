package teardown

import "time"

// Action is what an operator can ask of a run. Its value is also the name of the Temporal update.
type Action string

// Intervention is one operator's request, as the run's history keeps it.
type Intervention struct {
	Action Action `json:"action"`
	// Step is the step that it concerns, if any.
	Step Step      `json:"step,omitempty"`
	Who  string    `json:"who"`
	Why  string    `json:"why,omitempty"`
	At   time.Time `json:"at,omitzero"`
}
