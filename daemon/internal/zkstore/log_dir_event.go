package zkstore

import (
	"fmt"

	"klamm/daemon/internal/meta"
)

// LogDirEvent tells the controller that one of the broker's logs or log directories has failed, or is full or no longer so.
func LogDirEvent(broker meta.BrokerID) Op {
	return CreateSequential(LogDirEventsPath+"/log_dir_event_", fmt.Appendf(nil, `{"version":1,"broker":%d,"event":1}`, broker))
}
