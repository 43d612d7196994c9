package decide_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
)

func (w *world) readJobs(s *decide.State) {
	held := map[job.Throttled]string{}
	for hold, throttle := range w.throttles {
		held[hold] = throttle.Digest()
	}
	s.ThrottlesRead(held)
	for _, id := range slices.Sorted(maps.Keys(w.jobs)) {
		s.JobAdded(*w.jobs[id])
	}
	if w.plan != nil {
		s.PlanChanged(maps.Clone(w.plan), w.planAt)
	}
}

func (w *world) activeJobs() []job.ID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.jobs)), func(id job.ID) bool { return w.jobs[id].Status.Ended })
}

func splitOptions(args []string) (moves, options []string) {
	for _, arg := range args {
		if strings.Contains(arg, "=") {
			moves = append(moves, arg)
		} else {
			options = append(options, arg)
		}
	}
	return moves, options
}

func (w *world) submitJob(args []string) {
	moves, options := splitOptions(args)
	j := &job.Job{ID: 1, Status: job.Status{Moves: job.AllWaiting(len(moves))}}
	for id := range w.jobs {
		j.ID = max(j.ID, id+1)
	}
	for _, text := range moves {
		text, dir, namesDir := strings.Cut(text, "@")
		asked := w.moves([]string{text})[0]
		topic := w.topics[asked.Partition.Topic]
		now := topic.Assignments[asked.Partition.Index]
		move := job.Move{Partition: asked.Partition, TopicID: topic.ID, From: now.Origin(), To: asked.Replicas}
		if now.Moving() {
			move.Replaces = now.Target()
		}
		if first := move.To[0]; namesDir {
			move.LogDirs, j.Spec.NamesLogDirs = []job.LogDir{{Broker: first, From: w.logDirsOf(replicaID{first, move.Partition}).current, To: dir}}, true
		}
		j.Plan = append(j.Plan, move)
	}
	w.order(j, job.Order{}, options)
	w.jobs[j.ID] = j
	w.tell(func(s *decide.State) { s.JobAdded(*j) })
}

func (w *world) alterJob(args []string) {
	id, _ := job.ParseID(args[0])
	moves, options := splitOptions(args[1:])
	j := w.jobs[id]
	order := job.Order{Withdraw: job.AllWaiting(len(j.Plan))}
	for _, move := range w.moves(moves) {
		index, _ := j.Plan.Find(move.Partition)
		order.Withdraw[index] = job.Cancelled
	}
	w.order(j, order, options)
	w.tell(func(s *decide.State) { s.JobChanged(id, j.Spec) })
}

func (w *world) order(j *job.Job, order job.Order, options []string) {
	for _, option := range options {
		name, value, _ := strings.Cut(option, ":")
		map[string]func(){
			"throttle":      func() { order.BytesPerSecond = new(int64(w.ids(value)[0])) },
			"disk-throttle": func() { order.LogDirBytesPerSecond = new(int64(w.ids(value)[0])) },
			"bound":         func() { order.MovesPerBrokerMax = new(int(w.ids(value)[0])) },
			"elect":         func() { order.Elect = new(true) },
			"preserve":      func() { order.PreserveThrottles = new(true) },
			"pause":         func() { order.Paused = new(true) },
			"resume":        func() { order.Paused = new(false) },
			"for":           func() { j.Spec.Automatic = &job.Automatic{Purpose: job.Purpose(value)} },
			"retires":       func() { j.Spec.Automatic = &job.Automatic{Purpose: job.Retire, Brokers: w.ids(value)} },
			"cancel":        func() { order.Withdraw = slices.Repeat(job.MoveStates{job.Cancelled}, len(j.Plan)) },
		}[name]()
	}
	var err error
	j.Spec, err = order.Apply(j.Spec, len(j.Plan))
	w.require(err == nil, "the order is refused: %v", err)
}

func (w *world) saveJob(write decide.SaveJob) {
	j := w.jobs[write.ID]
	w.require(!j.Status.Ended, "job %v is saved after its end", j.ID)
	for i, mark := range write.Status.Moves {
		before, move := j.Status.Moves[i], j.Plan[i]
		w.require(before.Open() || before == mark, "%v had ended as %c, and is now %c", move.Partition, before, mark)
		if mark == job.Done && before != mark {
			saved := w.topics[move.Partition.Topic].Assignments[move.Partition.Index]
			w.require(len(w.activeJobs()) > 1 || slices.Equal(saved.Replicas, move.To), "%v is marked done on %v", move.Partition, saved.Replicas)
		}
	}
	j.Status = write.Status
	w.require(len(w.activeJobs()) > 0 || len(w.throttles) == 0, "the last job ends before its throttles")
	w.say("%s", describeJob(j))
}

func (w *world) saveThrottles(write decide.SaveThrottles) (survived bool) {
	for _, lift := range write.Lift {
		_, held := w.throttles[lift.Throttled]
		w.require(held, "%v is not throttled", lift.Throttled)
		delete(w.throttles, lift.Throttled)
		if lift.Restore {
			w.say("%s: earlier settings restored", describeHold(lift.Throttled))
		} else {
			w.say("%s: settings left as they are", describeHold(lift.Throttled))
		}
		if !w.survives() {
			return false
		}
	}
	for _, throttle := range write.Set {
		w.throttles[throttle.Throttled] = throttle
		w.say("%s", describeThrottle(throttle))
		if !w.survives() {
			return false
		}
	}
	return true
}

func (w *world) jobsOutcome() string {
	var lines []string
	for _, j := range w.jobs {
		lines = append(lines, "\n"+describeJob(j))
	}
	for _, throttle := range w.throttles {
		lines = append(lines, "\n"+describeThrottle(throttle))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func describeJob(j *job.Job) string {
	words := map[job.MoveState]string{
		job.Waiting: "waiting", job.Started: "started", job.Done: "done",
		job.Cancelled: "cancelled", job.Superseded: "superseded", job.Deleted: "deleted", job.Failed: "failed",
	}
	var marks []string
	for _, mark := range j.Status.Moves {
		marks = append(marks, words[mark])
	}
	text := fmt.Sprintf("job %v: %s", j.ID, strings.Join(marks, ", "))
	if j.Status.Ended {
		text += "; ended"
	}
	return text
}

func describeHold(hold job.Throttled) string {
	if hold.Topic != "" {
		return hold.Topic
	}
	if hold.LogDirs {
		return "disks of broker " + list([]meta.BrokerID{hold.Broker})
	}
	return "broker " + list([]meta.BrokerID{hold.Broker})
}

func describeThrottle(throttle decide.Throttle) string {
	if throttle.Topic != "" {
		return fmt.Sprintf("%s: throttled from %v to %v", throttle.Topic, throttle.Leaders, throttle.Followers)
	}
	return fmt.Sprintf("%s: throttled at %d", describeHold(throttle.Throttled), throttle.BytesPerSecond)
}
