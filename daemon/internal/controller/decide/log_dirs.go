package decide

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

// ZooKeeper does not record which directory a replica is in. So once a move is saved as started, its brokers are
// asked at every tick, until each replica has arrived.

// lapsesMax is how many answers in a row may lack a copy that was under way. A broker does not describe
// all its directories at one instant, so a single answer can miss a copy that is just taking over.
const lapsesMax = 2

// LogDirAction is what to do about a replica that is not in its directory yet.
type LogDirAction string

const (
	LogDirStart  LogDirAction = "start"
	LogDirWatch  LogDirAction = "watch" // it was seen being copied, so if that has stopped, it must not start again
	LogDirCancel LogDirAction = "cancel"
)

// LogDirOrder is about one replica of the broker that it is sent to.
type LogDirOrder struct {
	Job            job.ID
	Partition      meta.PartitionID
	Dir            string
	Action         LogDirAction
	BytesPerSecond int64 // the broker's throttle, which it should know of before it starts; zero for none
}

// LogDirReport is where a replica is after a LogDirOrder.
type LogDirReport struct {
	LogDirOrder
	Current, Future string // empty if there is no such log
	Refusal         error  // one that asking again would not change
}

type replicaOf struct {
	partition meta.PartitionID
	broker    meta.BrokerID
}

type logDirState struct {
	copying, arrived, cancelled bool
	lapses                      int
	failure                     string
}

func (d logDirState) settled() bool { return d.arrived || d.cancelled || d.failure != "" }

// LogDirsReported takes in a broker's answer to its LogDirOrders.
func (s *State) LogDirsReported(broker meta.BrokerID, reports []LogDirReport) {
	for _, j := range s.jobs.active {
		for _, report := range reports {
			replica := replicaOf{report.Partition, broker}
			if before := j.logDirs[replica]; report.Job == j.ID && !before.settled() {
				j.logDirs[replica] = before.after(broker, report)
				s.jobs.due = s.jobs.due || j.logDirs[replica].settled()
			}
		}
	}
}

func (d logDirState) after(broker meta.BrokerID, report LogDirReport) logDirState {
	switch {
	case report.Refusal != nil:
		d.failure = fmt.Sprintf("%v: broker %d refused to %s the move to %s: %v", report.Partition, broker, report.Action, report.Dir, report.Refusal)
	case report.Current == report.Dir && report.Future == "":
		d.arrived = true
	case report.Future == report.Dir:
		d.copying, d.lapses = true, 0
	case report.Action == LogDirCancel:
		d.cancelled = true
	case d.copying && report.Current != "":
		if d.lapses++; d.lapses >= lapsesMax {
			d.failure = fmt.Sprintf("%v: broker %d has stopped copying it to %s; someone else cancelled that, or the broker's log says why", report.Partition, broker, report.Dir)
		}
	}
	return d
}

// unsettled yields the directories that a started move still waits for. A replica that a cancellation has dropped needs none.
func (j *activeJob) unsettled(index int, p *partition) iter.Seq[job.LogDir] {
	return func(yield func(job.LogDir) bool) {
		if j.Status.Moves[index] != job.Started || p == nil {
			return
		}
		for _, dir := range j.Plan[index].LogDirs {
			if !j.logDirs[replicaOf{p.ID, dir.Broker}].settled() && slices.Contains(p.Replicas, dir.Broker) && !yield(dir) {
				return
			}
		}
	}
}

// callsOff reports whether a started move was cancelled, through its job or by a request for the partition.
func (s *State) callsOff(j *activeJob, index int, p *partition) bool {
	return s.withdraws(j, index, p) || !p.hasTarget(j.Plan[index].To)
}

// withLogDirs corrects the state that a move has by its replicas alone.
func (s *State) withLogDirs(j *activeJob, index int, p *partition, state job.MoveState) job.MoveState {
	move := j.Plan[index]
	switch {
	case len(move.LogDirs) == 0 || state == job.Deleted || state == job.Superseded:
		return state
	case j.Status.Moves[index] == job.Waiting && state == job.Started && p.Moving(): // the last controller died before it saved that
		return state
	case j.Status.Moves[index] == job.Waiting && s.withdraws(j, index, p):
		return job.Cancelled
	case j.Status.Moves[index] == job.Waiting:
		return job.Waiting
	case state.Open():
		return state
	}
	down := slices.Collect(j.unsettled(index, p))
	if slices.ContainsFunc(down, func(dir job.LogDir) bool { return s.broker(dir.Broker).live || !s.callsOff(j, index, p) }) {
		return job.Started
	}
	for _, dir := range down { // it may never return, so a cancellation does not wait for it
		s.warn("job %v cannot cancel the move of %v to %s, since broker %d is down; any copy resumes when it returns", j.ID, p.ID, dir.To, dir.Broker)
	}
	for _, dir := range move.LogDirs {
		switch heard := j.logDirs[replicaOf{p.ID, dir.Broker}]; {
		case heard.failure != "":
			s.warn("job %v: %s", j.ID, heard.failure)
			j.Status.Failure = cmp.Or(j.Status.Failure, heard.failure)
			return job.Failed
		case !heard.arrived:
			state = job.Cancelled
		}
	}
	return state
}

// countLogDirs counts a move for the brokers that copy between their disks, unless it keeps them busy already.
func (s *State) countLogDirs(j *activeJob, index int, load job.Load) {
	p := s.partitionOf(j.Plan[index])
	for dir := range j.unsettled(index, p) {
		if dir.Copies() && !slices.Contains(p.involved(), dir.Broker) {
			load[dir.Broker]++
		}
	}
}

func (s *State) addLogDirLoad(load job.Load) {
	for _, j := range s.jobs.active {
		if j.Spec.NamesLogDirs {
			for _, i := range j.open {
				s.countLogDirs(j, i, load)
			}
		}
	}
}

func (s *State) logDirsFit(move job.Move, bound int, load job.Load) bool {
	return !slices.ContainsFunc(move.LogDirs, func(dir job.LogDir) bool {
		return dir.Copies() && (!s.broker(dir.Broker).live || bound > 0 && load[dir.Broker] >= bound)
	})
}

// startLogDirs follows the start of a move. An earlier job that still moves one of the same replicas gives way.
func (s *State) startLogDirs(j *activeJob, index int, load job.Load) {
	move := j.Plan[index]
	if len(move.LogDirs) == 0 {
		return
	}
	s.countLogDirs(j, index, load)
	s.jobs.logDirsDue = true
	for _, earlier := range s.jobs.active[:slices.Index(s.jobs.active, j)] {
		i, found := earlier.Plan.Find(move.Partition)
		if !found {
			continue
		}
		for dir := range earlier.unsettled(i, s.partitionOf(move)) {
			if slices.ContainsFunc(move.LogDirs, func(later job.LogDir) bool { return later.Broker == dir.Broker }) {
				earlier.mark(i, job.Superseded)
			}
		}
	}
}

// orderLogDirs adds the orders that are due to the decision's messages.
func (s *State) orderLogDirs() {
	if !s.jobs.logDirsDue {
		return
	}
	s.jobs.logDirsDue = false
	for _, j := range s.jobs.active {
		if !j.Spec.NamesLogDirs {
			continue
		}
		for _, i := range j.open {
			p := s.partitionOf(j.Plan[i])
			for dir := range j.unsettled(i, p) {
				order := LogDirOrder{Job: j.ID, Partition: p.ID, Dir: dir.To, Action: LogDirStart}
				order.BytesPerSecond = s.jobs.throttles[job.Throttled{Broker: dir.Broker, LogDirs: true}].BytesPerSecond
				if s.callsOff(j, i, p) {
					order.Action = LogDirCancel
				} else if j.logDirs[replicaOf{p.ID, dir.Broker}].copying {
					order.Action = LogDirWatch
				}
				s.sendLogDirOrder(s.broker(dir.Broker), order)
			}
		}
	}
}

func (s *State) sendLogDirOrder(to *broker, order LogDirOrder) {
	if !to.live {
		return
	}
	at := slices.IndexFunc(s.pending.Messages, func(message Message) bool { return message.To.ID == to.ID })
	if at < 0 {
		at, s.pending.Messages = len(s.pending.Messages), append(s.pending.Messages, Message{To: to.Broker})
	}
	s.pending.Messages[at].LogDirs = append(s.pending.Messages[at].LogDirs, order)
}
