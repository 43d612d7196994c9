package rules

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// Kind is something that the controller can be asked to do to a partition.
type Kind string

// The kinds. They are sent in PreviewChanges requests, so never respell them.
const (
	ElectPreferred Kind = "elect-preferred"
	ElectUnclean   Kind = "elect-unclean"
	Reassign       Kind = "reassign"
	Cancel         Kind = "cancel"
)

// Change is one entry in the document of a PreviewChanges request.
type Change struct {
	Kind      Kind            `json:"kind"`
	Topic     string          `json:"topic"`
	Partition int32           `json:"partition"`
	Target    []meta.BrokerID `json:"target,omitempty"`
}

// Forecast is what would come of a Change.
type Forecast struct {
	ErrorCode   int16           `json:"error_code,omitempty"`
	Reason      string          `json:"reason,omitempty"` // as a command words it
	Leader      meta.BrokerID   `json:"leader"`           // after an election
	Unavailable []meta.BrokerID `json:"unavailable,omitempty"`
}

// Refused is the forecast for a change that err would stop. With a nil error it is only the leader.
func Refused(leader meta.BrokerID, err error) Forecast {
	if err == nil {
		return Forecast{Leader: leader}
	}
	return Forecast{ErrorCode: meta.ErrorCode(err), Reason: Brief(err), Leader: leader}
}

// Preview applies the rules for a change, and changes nothing.
func (p Partition) Preview(change Change) Forecast {
	var err error
	target := change.Target
	switch change.Kind {
	case ElectPreferred:
		return Refused(p.ElectPreferred())
	case ElectUnclean:
		return Refused(p.ElectUnclean())
	case Reassign:
		err = p.CheckTarget(target)
	case Cancel:
		target = p.Origin()
		err = p.CheckCancel(target)
	default:
		err = meta.Refuse(kerr.InvalidRequest, "A change of kind %q is unknown.", change.Kind)
	}
	if err == nil {
		_, err = p.Reassign(target)
	}
	forecast := Refused(p.Leader, err)
	forecast.Unavailable = p.Unavailable(target)
	return forecast
}

// refusalError adds to one of Kafka's errors.
type refusalError struct {
	error
	kind  error
	brief string
}

func (r *refusalError) Unwrap() error        { return r.error }
func (r *refusalError) Is(target error) bool { return target == r.kind }

// briefly gives a refusal a second wording. A response's message is a whole sentence, and a command puts the reason after the partition's name.
func briefly(err error, format string, args ...any) error {
	return &refusalError{error: err, brief: fmt.Sprintf(format, args...)}
}

// Brief words an error of this package as a command does.
func Brief(err error) string {
	if refused, ok := errors.AsType[*refusalError](err); ok && refused.brief != "" {
		return refused.brief
	}
	return err.Error()
}
