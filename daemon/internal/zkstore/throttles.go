package zkstore

import (
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// Receipt records that jobs have throttled a broker or a topic, and what to put back. It is
// written in one step with the settings, so the two never disagree.
type Receipt struct {
	job.Hold
	Digest  string            // of what was set
	Earlier map[string]string // those of the throttle's settings that had a value
}

type receiptJSON struct {
	versionJSON
	Broker  *meta.BrokerID    `json:"broker,omitempty"`
	Topic   string            `json:"topic,omitempty"`
	TopicID string            `json:"topic_id,omitempty"`
	Digest  string            `json:"digest"`
	Earlier map[string]string `json:"earlier"`
}

// ReceiptPath holds a Receipt.
func ReceiptPath(hold job.Hold) string { return ThrottlesPath + "/" + hold.String() }

// HeldEntity holds the settings that a Receipt is for.
func HeldEntity(hold job.Hold) Entity {
	if hold.Topic != "" {
		return TopicEntity(hold.Topic)
	}
	return BrokerEntity(hold.Broker)
}

// EncodeReceipt writes the data of a ReceiptPath.
func EncodeReceipt(receipt Receipt) []byte {
	document := receiptJSON{versionJSON: currentJobFormat, Digest: receipt.Digest, Earlier: receipt.Earlier}
	if receipt.Topic != "" {
		document.Topic, document.TopicID = receipt.Topic, receipt.TopicID.String()
	} else {
		document.Broker = &receipt.Broker
	}
	return encode(document)
}

// DecodeReceipt reads a ReceiptPath.
func DecodeReceipt(data []byte) (Receipt, error) {
	const what = "record of a throttle"
	var document receiptJSON
	if err := decodeJobDocument(what, data, &document); err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Digest: document.Digest, Earlier: document.Earlier}
	if document.Broker != nil {
		receipt.Broker = *document.Broker
		return receipt, nil
	}
	id, err := meta.ParseTopicID(document.TopicID)
	if err != nil || meta.CheckTopicName(document.Topic) != nil {
		return Receipt{}, malformed(what, "it names neither a broker nor a topic")
	}
	receipt.Topic, receipt.TopicID = document.Topic, id
	return receipt, nil
}
