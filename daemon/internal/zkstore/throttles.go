package zkstore

import (
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// ThrottleRecord records that jobs have throttled a broker or a topic, and what to put back. It is
// written in one step with the settings, so the two never disagree.
type ThrottleRecord struct {
	job.Throttled
	Digest  string            // of what was set
	Earlier map[string]string // those of the throttle's settings that had a value
}

type throttleRecordJSON struct {
	versionJSON
	Broker  *meta.BrokerID    `json:"broker,omitempty"`
	LogDirs bool              `json:"log_dirs,omitempty"`
	Topic   string            `json:"topic,omitempty"`
	TopicID string            `json:"topic_id,omitempty"`
	Digest  string            `json:"digest"`
	Earlier map[string]string `json:"earlier"`
}

// ThrottleRecordPath holds a ThrottleRecord.
func ThrottleRecordPath(hold job.Throttled) string { return ThrottlesPath + "/" + hold.String() }

// ThrottledEntity holds the settings that a ThrottleRecord is for.
func ThrottledEntity(hold job.Throttled) Entity {
	if hold.Topic != "" {
		return TopicEntity(hold.Topic)
	}
	return BrokerEntity(hold.Broker)
}

// EncodeThrottleRecord writes the data of a ThrottleRecordPath.
func EncodeThrottleRecord(record ThrottleRecord) []byte {
	document := throttleRecordJSON{versionJSON: jobFormatOf(record.LogDirs), LogDirs: record.LogDirs, Digest: record.Digest, Earlier: record.Earlier}
	if record.Topic != "" {
		document.Topic, document.TopicID = record.Topic, record.TopicID.String()
	} else {
		document.Broker = &record.Broker
	}
	return encode(document)
}

// DecodeThrottleRecord reads a ThrottleRecordPath.
func DecodeThrottleRecord(data []byte) (ThrottleRecord, error) {
	const what = "record of a throttle"
	var document throttleRecordJSON
	if err := decodeJobDocument(what, data, &document); err != nil {
		return ThrottleRecord{}, err
	}
	record := ThrottleRecord{Digest: document.Digest, Earlier: document.Earlier}
	if document.Broker != nil {
		record.Broker, record.LogDirs = *document.Broker, document.LogDirs
		return record, nil
	}
	id, err := meta.ParseTopicID(document.TopicID)
	if err != nil || meta.CheckTopicName(document.Topic) != nil {
		return ThrottleRecord{}, malformed(what, "it names neither a broker nor a topic")
	}
	record.Topic, record.TopicID = document.Topic, id
	return record, nil
}
