package decide_test

import (
	"errors"
	"slices"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
)

// logDirs is where a broker has a replica. All begin in /a, and /full takes none.
type logDirs struct{ current, future string }

func (w *world) logDirsOf(id replicaID) logDirs {
	dirs, moved := w.disks[id]
	if !moved && slices.Contains(w.topics[id.partition.Topic].Assignments[id.partition.Index].Origin(), id.broker) {
		dirs.current = "/a"
	}
	return dirs
}

func (w *world) moveLogDirs(broker meta.BrokerID, orders []decide.LogDirOrder) {
	var reports []decide.LogDirReport
	for _, order := range orders {
		id, report := replicaID{broker, order.Partition}, decide.LogDirReport{LogDirOrder: order}
		dirs := w.logDirsOf(id)
		switch {
		case order.Action == decide.LogDirCancel && dirs.future == order.Dir:
			dirs.future = ""
			w.say("broker %d stops copying %v", broker, order.Partition)
		case order.Action != decide.LogDirStart || dirs.current == order.Dir || dirs.future == order.Dir:
		case order.Dir == "/full":
			report.Refusal = errors.New("no room")
		case dirs.current == "":
			dirs.current = order.Dir
			w.say("broker %d creates %v in %s", broker, order.Partition, order.Dir)
		default:
			dirs.future = order.Dir
			w.say("broker %d copies %v to %s, limit %d", broker, order.Partition, order.Dir, order.BytesPerSecond)
		}
		w.disks[id], report.Current, report.Future = dirs, dirs.current, dirs.future
		reports = append(reports, report)
	}
	w.state.LogDirsReported(broker, reports)
}

func (w *world) endCopy(id replicaID, complete bool) {
	dirs := w.disks[id]
	w.require(dirs.future != "", "%v is not being copied", id)
	if complete {
		dirs.current = dirs.future
	}
	w.disks[id] = logDirs{current: dirs.current}
}
