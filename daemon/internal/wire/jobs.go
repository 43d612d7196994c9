package wire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Klamm's own requests. Their keys are far above any that Kafka will reach.
const (
	DescribeJobs kmsg.Key = 32000
	AlterJobs    kmsg.Key = 32001
)

// newRequest returns an empty request of Kafka's or of Klamm's, or nil if the key is unknown.
func newRequest(key kmsg.Key) kmsg.Request {
	if key == DescribeJobs || key == AlterJobs {
		return &JobsRequest{envelope: envelope{key: key}}
	}
	return key.Request()
}

// envelope is what the requests about jobs and their responses have in common.
type envelope struct {
	key     kmsg.Key
	version int16
}

func (e *envelope) Key() int16               { return int16(e.key) }
func (*envelope) MaxVersion() int16          { return 0 }
func (e *envelope) SetVersion(version int16) { e.version = version }
func (e *envelope) GetVersion() int16        { return e.version }
func (*envelope) IsFlexible() bool           { return false }

// JobsRequest is a DescribeJobs or an AlterJobs.
type JobsRequest struct {
	envelope
	Document []byte // JSON
}

// NewJobsRequest returns a request with one of the two keys.
func NewJobsRequest(key kmsg.Key, document []byte) *JobsRequest {
	return &JobsRequest{envelope: envelope{key: key}, Document: document}
}

// AppendTo implements kmsg.Request.
func (r *JobsRequest) AppendTo(frame []byte) []byte { return kbin.AppendBytes(frame, r.Document) }

// ReadFrom implements kmsg.Request.
func (r *JobsRequest) ReadFrom(frame []byte) error {
	reader := kbin.Reader{Src: frame}
	r.Document = reader.Bytes()
	return reader.Complete()
}

// ResponseKind implements kmsg.Request.
func (r *JobsRequest) ResponseKind() kmsg.Response { return &JobsResponse{envelope: r.envelope} }

// JobsResponse answers a JobsRequest.
type JobsResponse struct {
	envelope
	ErrorCode    int16
	ErrorMessage *string
	Document     []byte // JSON; empty after an error
}

// AppendTo implements kmsg.Response.
func (r *JobsResponse) AppendTo(frame []byte) []byte {
	frame = kbin.AppendNullableString(kbin.AppendInt16(frame, r.ErrorCode), r.ErrorMessage)
	return kbin.AppendBytes(frame, r.Document)
}

// ReadFrom implements kmsg.Response.
func (r *JobsResponse) ReadFrom(frame []byte) error {
	reader := kbin.Reader{Src: frame}
	r.ErrorCode, r.ErrorMessage, r.Document = reader.Int16(), reader.NullableString(), reader.Bytes()
	return reader.Complete()
}

// RequestKind implements kmsg.Response.
func (r *JobsResponse) RequestKind() kmsg.Request { return &JobsRequest{envelope: r.envelope} }
