package zkstore

import (
	"fmt"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
)

// LogDirEvent tells the controller that one of the broker's logs or log directories has failed, or is full or no longer so.
func LogDirEvent(broker meta.BrokerID) zkclient.Op {
	return zkclient.CreateSequential(LogDirEventsPath+"/log_dir_event_", fmt.Appendf(nil, `{"version":1,"broker":%d,"event":1}`, broker))
}

// DecodeLogDirEvent reads a child of LogDirEventsPath: the broker that has lost a log directory.
func DecodeLogDirEvent(data []byte) (meta.BrokerID, error) {
	const what = "log directory event"
	var document struct {
		Broker *meta.BrokerID `json:"broker"`
	}
	if err := decode(what, data, &document); err != nil {
		return meta.NoBroker, err
	}
	if document.Broker == nil {
		return meta.NoBroker, malformed(what, `it has no "broker"`)
	}
	return *document.Broker, nil
}
