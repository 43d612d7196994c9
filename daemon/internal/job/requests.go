package job

import (
	"fmt"
	"slices"

	"klamm/daemon/internal/meta"
)

// Query is the document of a DescribeJobs request.
type Query struct {
	ID   ID   `json:"id,omitempty"` // zero for all
	Plan bool `json:"plan,omitempty"`
}

// Listing answers a Query, and an Order with the one job that it was for.
type Listing struct {
	Controller meta.BrokerID `json:"controller"` // meta.NoBroker if there is none
	Driven     bool          `json:"driven"`     // the controller is Klamm's
	Jobs       []Job         `json:"jobs"`       // oldest first
}

// Order is the document of an AlterJobs request. It stores a job if it has a Plan, and otherwise
// changes one. Either way it means the same if it arrives twice.
type Order struct {
	ID ID `json:"id"`

	Plan       Plan   `json:"plan,omitempty"`
	PlanName   string `json:"plan_name,omitempty"`
	RollbackOf ID     `json:"rollback_of,omitempty"`

	// What is nil stays as it is.
	BytesPerSecond    *int64     `json:"throttle,omitempty"`
	MovesPerBrokerMax *int       `json:"max_moves_per_broker,omitempty"`
	Elect             *bool      `json:"elect,omitempty"`
	PreserveThrottles *bool      `json:"preserve_throttles,omitempty"`
	Paused            *bool      `json:"paused,omitempty"`
	Withdraw          MoveStates `json:"withdraw,omitempty"` // as in a Spec, and added to those

	LogDirBytesPerSecond *int64 `json:"log_dir_throttle,omitempty"`
}

// Apply returns the next revision of the Spec of a job with that many moves.
func (o Order) Apply(spec Spec, moves int) (Spec, error) {
	spec.Revision++
	replace(&spec.BytesPerSecond, o.BytesPerSecond)
	replace(&spec.MovesPerBrokerMax, o.MovesPerBrokerMax)
	replace(&spec.Elect, o.Elect)
	replace(&spec.PreserveThrottles, o.PreserveThrottles)
	replace(&spec.Paused, o.Paused)
	if spec.NamesLogDirs {
		replace(&spec.LogDirBytesPerSecond, o.LogDirBytesPerSecond)
	}
	if spec.BytesPerSecond < 0 || spec.LogDirBytesPerSecond < 0 || spec.MovesPerBrokerMax < 0 {
		return spec, fmt.Errorf("the limits of job %v cannot be negative", o.ID)
	}
	if len(o.Withdraw) == 0 {
		return spec, nil
	}
	if len(o.Withdraw) != moves {
		return spec, fmt.Errorf("job %v has %d moves, not %d", o.ID, moves, len(o.Withdraw))
	}
	withdrawn := slices.Clone(o.Withdraw)
	for i := range withdrawn {
		if spec.Withdraws(i) {
			withdrawn[i] = Cancelled
		}
	}
	spec.Withdrawn = withdrawn
	return spec, nil
}

func replace[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}
