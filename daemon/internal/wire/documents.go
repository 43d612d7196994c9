package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/meta"
)

// Klamm's own requests. Their keys are far above any that Kafka will reach.
const (
	DescribeJobs          kmsg.Key = 32000
	AlterJobs             kmsg.Key = 32001
	PreviewChanges        kmsg.Key = 32002
	DescribeEvents        kmsg.Key = 32003
	FetchEvents           kmsg.Key = 32004
	DescribeLoad          kmsg.Key = 32005
	DescribeRecordTimes   kmsg.Key = 32006
	DescribeIntent        kmsg.Key = 32007
	AlterIntent           kmsg.Key = 32008
	AlterBrokerStates     kmsg.Key = 32009
	DescribeBalancer      kmsg.Key = 32010
	DescribeDeletedTopics kmsg.Key = 32011
	AlterDeletedTopics    kmsg.Key = 32012
	UndeleteLogs          kmsg.Key = 32013
	DescribeOwners        kmsg.Key = 32014
	AlterOwners           kmsg.Key = 32015
	FetchBackup           kmsg.Key = 32016
	DescribeAccess        kmsg.Key = 32017
	ProbeBroker           kmsg.Key = 32018
)

// OwnRequests names Klamm's own requests. Each carries a JSON document, and so does its response.
var OwnRequests = map[kmsg.Key]string{
	DescribeJobs: "DescribeJobs", AlterJobs: "AlterJobs", PreviewChanges: "PreviewChanges",
	DescribeEvents: "DescribeEvents", FetchEvents: "FetchEvents", DescribeLoad: "DescribeLoad", DescribeRecordTimes: "DescribeRecordTimes",
	DescribeIntent: "DescribeIntent", AlterIntent: "AlterIntent", AlterBrokerStates: "AlterBrokerStates", DescribeBalancer: "DescribeBalancer",
	DescribeDeletedTopics: "DescribeDeletedTopics", AlterDeletedTopics: "AlterDeletedTopics", UndeleteLogs: "UndeleteLogs",
	DescribeOwners: "DescribeOwners", AlterOwners: "AlterOwners", FetchBackup: "FetchBackup", DescribeAccess: "DescribeAccess", ProbeBroker: "ProbeBroker",
}

// newRequest returns an empty request of Kafka's or of Klamm's, or nil if the key is unknown.
func newRequest(key kmsg.Key) kmsg.Request {
	if OwnRequests[key] != "" {
		return &DocumentRequest{envelope: envelope{key: key}}
	}
	return key.Request()
}

// envelope is what a DocumentRequest and its response have in common.
type envelope struct {
	key     kmsg.Key
	version int16
}

func (e *envelope) Key() int16               { return int16(e.key) }
func (*envelope) MaxVersion() int16          { return 0 }
func (e *envelope) SetVersion(version int16) { e.version = version }
func (e *envelope) GetVersion() int16        { return e.version }
func (*envelope) IsFlexible() bool           { return false }

// DocumentRequest is one of the OwnRequests.
type DocumentRequest struct {
	envelope
	Document []byte // JSON
}

// NewDocumentRequest returns a request with one of the keys of OwnRequests.
func NewDocumentRequest(key kmsg.Key, document []byte) *DocumentRequest {
	return &DocumentRequest{envelope: envelope{key: key}, Document: document}
}

// AppendTo implements kmsg.Request.
func (r *DocumentRequest) AppendTo(frame []byte) []byte { return kbin.AppendBytes(frame, r.Document) }

// ReadFrom implements kmsg.Request.
func (r *DocumentRequest) ReadFrom(frame []byte) error {
	reader := kbin.Reader{Src: frame}
	r.Document = reader.Bytes()
	return reader.Complete()
}

// ResponseKind implements kmsg.Request.
func (r *DocumentRequest) ResponseKind() kmsg.Response {
	return &DocumentResponse{envelope: r.envelope}
}

// Read decodes the request's document.
func (r *DocumentRequest) Read(document any) error {
	if err := json.Unmarshal(r.Document, document); err != nil {
		return meta.Refuse(kerr.InvalidRequest, "The document of the %s request is malformed: %.200v.", NameOf(r.key), err)
	}
	return nil
}

// Answer returns the response that carries the document, or else the error.
func (r *DocumentRequest) Answer(document any, err error) *DocumentResponse {
	response := &DocumentResponse{envelope: r.envelope}
	if err == nil {
		response.Document, err = json.Marshal(document)
	}
	response.ErrorCode, response.ErrorMessage = meta.ErrorCode(err), meta.ErrorMessage(err)
	return response
}

// DocumentResponse answers a DocumentRequest.
type DocumentResponse struct {
	envelope
	ErrorCode    int16
	ErrorMessage *string
	Document     []byte // JSON; empty after an error
}

// AppendTo implements kmsg.Response.
func (r *DocumentResponse) AppendTo(frame []byte) []byte {
	frame = kbin.AppendNullableString(kbin.AppendInt16(frame, r.ErrorCode), r.ErrorMessage)
	return kbin.AppendBytes(frame, r.Document)
}

// ReadFrom implements kmsg.Response.
func (r *DocumentResponse) ReadFrom(frame []byte) error {
	reader := kbin.Reader{Src: frame}
	r.ErrorCode, r.ErrorMessage, r.Document = reader.Int16(), reader.NullableString(), reader.Bytes()
	return reader.Complete()
}

// RequestKind implements kmsg.Response.
func (r *DocumentResponse) RequestKind() kmsg.Request { return &DocumentRequest{envelope: r.envelope} }

// AskDocument sends one of the OwnRequests, and decodes its answer.
func (c *Client) AskDocument(ctx context.Context, key kmsg.Key, question, answer any) error {
	document, err := json.Marshal(question)
	if err != nil {
		return err
	}
	received, err := c.Request(ctx, NewDocumentRequest(key, document))
	if err != nil {
		return err
	}
	response := received.(*DocumentResponse)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return fmt.Errorf("%s to broker %d: %w", NameOf(key), c.broker.ID, err)
	}
	return json.Unmarshal(response.Document, answer)
}

// NameOf names a request of Kafka's or of Klamm's.
func NameOf(key kmsg.Key) string { return cmp.Or(OwnRequests[key], key.Name()) }

// FetchingFollower returns the broker that a Fetch says it is from, or NoBroker for a consumer.
func FetchingFollower(request *kmsg.FetchRequest) (meta.BrokerID, meta.BrokerEpoch) {
	const replicaStateVersion = 15
	if request.Version < replicaStateVersion {
		return max(meta.BrokerID(request.ReplicaID), meta.NoBroker), meta.NoBrokerEpoch
	}
	return max(meta.BrokerID(request.ReplicaState.ID), meta.NoBroker), meta.BrokerEpoch(request.ReplicaState.Epoch)
}
