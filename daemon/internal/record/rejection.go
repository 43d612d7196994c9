package record

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/meta"
)

// NamedMax is how many bad records one answer names, since a small compressed batch can hold millions.
// A client takes the others for good, sends them again, and hears of them then.
const NamedMax = 10_000

const noKeyReason = "the record has no key, which a compacted topic requires"

// RejectionError refuses a sound batch for some of its records, so that the producer can send the others again (KIP-467).
type RejectionError struct {
	Records []BadRecord // the first NamedMax of them

	count int
	code  *kerr.Error
}

// BadRecord is a record that its topic does not take.
type BadRecord struct {
	Index  int32 // within the batch
	Reason string
}

func (r *RejectionError) Error() string {
	return fmt.Sprintf("the batch is refused for %d of its records; the first is at index %d: %s", r.count, r.Records[0].Index, r.Records[0].Reason)
}

// Unwrap returns the code: INVALID_TIMESTAMP if any record has one, and otherwise INVALID_RECORD.
func (r *RejectionError) Unwrap() error { return r.code }

// with adds a record. It starts from nil, so that a good batch allocates nothing.
func (r *RejectionError) with(index int32, reason func() string) *RejectionError {
	if r == nil {
		r = &RejectionError{code: kerr.InvalidRecord}
	}
	if r.count++; r.count <= NamedMax {
		r.Records = append(r.Records, BadRecord{index, reason()})
	}
	return r
}

func (r *RejectionError) withoutKey(index int32) *RejectionError {
	return r.with(index, func() string { return noKeyReason })
}

func (r *RejectionError) outsideTime(index int32, timestamp, earliest, latest meta.Timestamp) *RejectionError {
	r = r.with(index, func() string {
		return fmt.Sprintf("the record has the timestamp %d, outside [%d, %d]; check the producer's clock, "+
			"or raise message.timestamp.before.max.ms or message.timestamp.after.max.ms", timestamp, earliest, latest)
	})
	r.code = kerr.InvalidTimestamp
	return r
}
