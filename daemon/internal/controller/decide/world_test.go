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

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is a cluster around the rules: a ZooKeeper that checks versions, brokers
// that remember what they are told, and a controller that can die after any write.
type world struct {
	t      failer
	policy decide.Policy
	state  *decide.State // nil while there is no controller
	zxid   int64

	brokers   map[meta.BrokerID]*fakeBroker
	topics    map[string]*decide.Topic
	deletions map[string]int64 // to the zxid of the request
	unclean   map[string]bool
	plan      map[meta.PartitionID][]meta.BrokerID
	planAt    int32 // the plan's version

	minISR              int
	incarnations, known map[meta.BrokerID]string // on the disks of Klamm's brokers, and in ZooKeeper
	logs                map[meta.BrokerID]decide.LogEndReport
	missing             map[replicaID]bool
	oldLogs             map[replicaID]meta.LeaderEpoch
	logIDs              map[replicaID]meta.TopicID

	states decide.StoredStates

	jobs      map[job.ID]*job.Job
	throttles map[job.Throttled]decide.Throttle
	disks     map[replicaID]logDirs

	placed         map[meta.PartitionID]meta.Assignment     // by the decision being committed, which saves topics last
	born           map[meta.PartitionID]bool                // by the same
	leaderMustHear map[meta.PartitionID]meta.PartitionEpoch // by the same

	writes     int
	crashAfter int // the number of the write that the controller does not survive
	crashed    bool
	batching   bool // more events are to come before the next decision
	transcript []string
}

type replicaID struct {
	broker    meta.BrokerID
	partition meta.PartitionID
}

type fakeBroker struct {
	meta.Broker
	leaving  bool
	faults   map[meta.PartitionID]meta.ReplicaFault
	metadata map[meta.PartitionID]*decide.PartitionState
	roles    map[meta.PartitionID]*decide.PartitionState
}

func newWorld(t failer) *world {
	w := &world{
		t: t, policy: decide.Policy{DeleteTopics: true, TrackRecovery: true, FetchesNameEpochs: true, TopicBytesMax: 200, EndedJobsKept: 2},
		incarnations: map[meta.BrokerID]string{}, known: map[meta.BrokerID]string{}, logs: map[meta.BrokerID]decide.LogEndReport{}, minISR: 1,
		missing: map[replicaID]bool{}, oldLogs: map[replicaID]meta.LeaderEpoch{}, logIDs: map[replicaID]meta.TopicID{},
		jobs: map[job.ID]*job.Job{}, throttles: map[job.Throttled]decide.Throttle{},
		disks:   map[replicaID]logDirs{},
		brokers: map[meta.BrokerID]*fakeBroker{}, topics: map[string]*decide.Topic{}, deletions: map[string]int64{}, unclean: map[string]bool{},
	}
	w.policy.MinISR = func(string) int { return w.minISR }
	w.elect()
	return w
}

func (w *world) say(format string, args ...any) {
	w.transcript = append(w.transcript, fmt.Sprintf(format, args...))
}

func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		w.t.Helper()
		w.t.Fatalf("%s\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(w.transcript, "\n"))
	}
}

func (w *world) nextZxid() int64 { w.zxid++; return w.zxid }

func (w *world) registered() []meta.Broker {
	var brokers []meta.Broker
	for _, id := range slices.Sorted(maps.Keys(w.brokers)) {
		brokers = append(brokers, w.brokers[id].Broker)
	}
	return brokers
}

func (w *world) read(name string) decide.Topic {
	topic := *w.topics[name]
	topic.SpareID = meta.TopicID{0xff, byte(topic.Created), byte(topic.Created >> 8)}
	topic.Assignments, topic.States = slices.Clone(topic.Assignments), slices.Clone(topic.States)
	return topic
}

func (w *world) snapshot() decide.Snapshot {
	snapshot := decide.Snapshot{Brokers: w.registered(), Incarnations: maps.Clone(w.known), States: w.states}
	for _, name := range slices.Sorted(maps.Keys(w.deletions)) {
		snapshot.Deletions = append(snapshot.Deletions, decide.Deletion{Name: name, Created: w.deletions[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(w.topics)) {
		snapshot.Topics = append(snapshot.Topics, w.read(name))
	}
	return snapshot
}

// elect starts a term. As in life, brokers repeat what a new controller cannot read in ZooKeeper.
func (w *world) elect() {
	w.policy.Epoch++
	w.state = decide.Load(w.policy, w.snapshot())
	w.tell(func(s *decide.State) {
		for _, broker := range w.registered() {
			if w.brokers[broker.ID].leaving {
				_, err := s.Shutdown(broker.ID, broker.Epoch)
				w.require(err == nil, "shutdown refused: %v", err)
			}
		}
		w.readJobs(s)
	})
}

// tell gives the controller an event, if there is a controller, and carries out all that follows from it.
func (w *world) tell(event func(*decide.State)) {
	if w.state == nil {
		return
	}
	event(w.state)
	for !w.batching {
		decision := w.state.Take()
		if len(decision.Writes)+len(decision.Messages)+len(decision.UncleanCandidates)+len(decision.Warnings) == 0 {
			return
		}
		for _, warning := range decision.Warnings {
			w.say("warning: %s", warning)
		}
		w.placed, w.born = map[meta.PartitionID]meta.Assignment{}, map[meta.PartitionID]bool{}
		w.leaderMustHear = map[meta.PartitionID]meta.PartitionEpoch{}
		for _, write := range decision.Writes {
			if !w.commit(write) {
				w.say("the controller crashes")
				w.crashed = true
				w.elect()
				return
			}
		}
		for _, message := range decision.Messages {
			w.deliver(message)
		}
		for _, name := range decision.UncleanCandidates {
			if w.unclean[name] {
				w.state.AllowUnclean(name)
			}
		}
	}
}

func (w *world) survives() bool {
	w.checkSaved()
	w.writes++
	return w.writes != w.crashAfter
}

func (w *world) commit(write decide.Write) (survived bool) {
	switch write := write.(type) {
	case decide.SaveLeadership:
		topic := w.topics[write.ID.Topic]
		w.checkTransition(w.saved(write.ID), write)
		w.checkCopiedFirst(write)
		w.born[write.ID] = w.born[write.ID] || write.PartitionEpoch == 0
		for len(topic.States) <= int(write.ID.Index) {
			topic.States = append(topic.States, decide.SavedState{})
		}
		topic.States[write.ID.Index] = decide.SavedState{Leadership: write.Leadership, ELRState: write.ELRState, Written: w.nextZxid()}
		w.say("%v: %s, epoch %d (%s)", write.ID, describeLeadership(write.Leadership)+describeSuccession(write.ELRState), write.LeaderEpoch, write.Reason)
	case decide.SaveIncarnation:
		w.known[write.Broker] = write.Incarnation
	case decide.SaveTopic:
		topic := w.topics[write.Name]
		w.require(topic.Version == write.Version, "%s is at version %d, not %d", write.Name, topic.Version, write.Version)
		if topic.ID != write.ID && len(topic.States) > 0 && w.idOnDisk(write.ID) {
			w.say("%s has the id of its logs", write.Name)
		}
		topic.ID, topic.Assignments = write.ID, write.Assignments
		topic.Version++
		w.say("%s: %s", write.Name, describeAssignments(write.Assignments...))
		w.record(write.Deletions)
	case decide.SavePlan:
		w.require((w.plan == nil) == write.Create && (write.Create || w.planAt == write.Version), "the plan is not as %+v expects", write)
		if w.planAt++; write.Create {
			w.planAt = 0
		}
		if w.plan = write.Targets; len(w.plan) == 0 {
			w.plan = nil
			w.say("plan removed")
		} else {
			w.say("plan: %v", slices.SortedFunc(maps.Keys(w.plan), meta.PartitionID.Compare))
		}
	case decide.SaveStates:
		w.saveStates(write)
	case decide.SaveJob:
		w.saveJob(write)
	case decide.RemoveJob:
		w.require(w.jobs[write.ID].Status.Ended, "job %v is removed before its end", write.ID)
		delete(w.jobs, write.ID)
		w.say("job %v removed", write.ID)
	case decide.SaveThrottles:
		return w.saveThrottles(write)
	case decide.DropDeletionRequest:
		delete(w.deletions, write.Name)
	case decide.RemoveTopic:
		w.require(w.doomed(write.Name), "nobody asked to delete %s", write.Name)
		if len(write.Idle) > 0 {
			w.say("brokers %s unthrottled", list(write.Idle))
		}
		w.topics[write.Name].States = nil // a large topic takes several commits
		if !w.survives() {
			return false
		}
		delete(w.topics, write.Name)
		delete(w.deletions, write.Name)
		delete(w.unclean, write.Name)
		maps.DeleteFunc(w.logIDs, func(id replicaID, _ meta.TopicID) bool { return id.partition.Topic == write.Name })
		w.say("%s removed", write.Name)
		w.record(write.Deletions)
	}
	return w.survives()
}

func (w *world) idOnDisk(id meta.TopicID) bool {
	return slices.Contains(slices.Collect(maps.Values(w.logIDs)), id)
}

func (w *world) record(deletions []meta.ReplicaDeletion) {
	for _, deletion := range deletions {
		if len(deletion.Moved) > 0 {
			w.say("recorded for broker %d: delete partitions %v of %s", deletion.Broker, slices.Sorted(maps.Keys(deletion.Moved)), deletion.Topic)
		} else {
			w.say("recorded for broker %d: delete %s", deletion.Broker, deletion.Topic)
		}
	}
}

// answer is what a broker says to a role, by the rules of package replica.
func (w *world) answer(broker *fakeBroker, role decide.Role) decide.ReplicaReport {
	id := replicaID{broker.ID, role.ID}
	report := decide.ReplicaReport{Partition: role.ID, TopicID: role.TopicID, Fault: broker.faults[role.ID]}
	_, eligible := role.ELR[broker.ID]
	mayCopy := role.New || role.Leader != meta.NoBroker && !slices.Contains(role.ISR, broker.ID) && !eligible
	epoch, old := w.oldLogs[id]
	switch {
	case report.Fault == meta.LogFailed:
	case w.missing[id] && !mayCopy:
		report.Fault = meta.LogMissing
	case w.logIDs[id].Conflicts(role.TopicID) && !mayCopy:
		report.Fault = meta.OtherTopicID
	case old && role.LeaderEpoch <= epoch:
		report.Fault, report.Epoch = meta.LogRestored, epoch
	default:
		if w.missing[id] || w.logIDs[id].Conflicts(role.TopicID) && !role.New {
			w.say("broker %d starts %v afresh", broker.ID, role.ID)
		}
		delete(w.missing, id)
		report.Fault = map[meta.ReplicaFault]meta.ReplicaFault{meta.DiskFull: meta.DiskFull}[report.Fault]
		if broker.Incarnation != "" {
			w.logIDs[id] = role.TopicID
		}
	}
	broker.faults[role.ID] = report.Fault
	return report
}

func (w *world) doomed(name string) bool { return w.deletions[name] > w.topics[name].Created }

func (w *world) saved(id meta.PartitionID) decide.SavedState {
	if topic := w.topics[id.Topic]; topic != nil && int(id.Index) < len(topic.States) {
		return topic.States[id.Index]
	}
	return decide.SavedState{}
}

func (w *world) deliver(message decide.Message) {
	broker := w.brokers[message.To.ID]
	w.require(broker != nil && broker.Epoch == message.To.Epoch, "a message for broker %d, which is gone", message.To.ID)
	w.require(message.Full || broker.metadata != nil, "broker %d's first message is not full", broker.ID)
	if message.Full {
		broker.metadata, broker.roles = map[meta.PartitionID]*decide.PartitionState{}, map[meta.PartitionID]*decide.PartitionState{}
	}
	w.moveLogDirs(broker.ID, message.LogDirs)
	for _, role := range message.Roles {
		w.checkHeard(role.PartitionState)
		w.require(role.New == w.born[role.ID] || role.New && role.KeepTruncated || role.New && len(role.Replicas) == 1 || role.New && slices.Contains(role.Adding, broker.ID), "%v: broker %d is told New=%v", role.ID, broker.ID, role.New)
		if before := broker.roles[role.ID]; before != nil && !slices.Equal(before.Replicas, role.Replicas) {
			w.require(role.LeaderEpoch > before.LeaderEpoch, "%v: Kafka would ignore new replicas under the same epoch", role.ID)
		}
		broker.roles[role.ID] = role.PartitionState
	}
	for _, state := range message.Metadata {
		if broker.metadata[state.ID] = state; state.Leader == meta.LeaderOfDeleted {
			delete(broker.metadata, state.ID)
		} else {
			w.checkHeard(state)
		}
	}
	var reports []decide.ReplicaReport
	for _, role := range message.Roles {
		reports = append(reports, w.answer(broker, role))
	}
	w.state.ReplicasReported(broker.ID, broker.Epoch, reports)
	for i, role := range message.Roles {
		if end := w.logs[broker.ID]; role.InDoubt() && end.Offset >= 0 && broker.Incarnation != "" && !reports[i].Fault.Offline() && reports[i].Fault != meta.LogRestored {
			end.Partition, end.LeaderEpoch = role.ID, role.LeaderEpoch
			w.state.HandleLogEndReports(broker.ID, broker.Epoch, []decide.LogEndReport{end})
		}
	}
	for _, asked := range meta.GroupBy(message.IDQueries, func(id meta.PartitionID) string { return id.Topic }) {
		var logs []decide.LogID
		for _, id := range asked {
			if !w.missing[replicaID{broker.ID, id}] {
				logs = append(logs, decide.LogID{Partition: id, TopicID: w.logIDs[replicaID{broker.ID, id}]})
			}
		}
		w.state.LogsIdentified(broker.ID, broker.Epoch, asked[0].Topic, logs)
	}
	for _, stop := range message.Stops {
		w.checkStop(broker, stop)
		delete(broker.roles, stop.Partition)
		if stop.Delete {
			w.say("broker %d deletes %v", broker.ID, stop.Partition)
			delete(w.logIDs, replicaID{broker.ID, stop.Partition})
			delete(broker.faults, stop.Partition)
			w.state.ReplicasDeleted(broker.ID, []decide.Stop{stop})
		} else {
			w.say("broker %d stops %v", broker.ID, stop.Partition)
		}
	}
}

// outcome is what ZooKeeper holds, but for the epochs, which a crash may raise.
func (w *world) outcome() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(w.topics)) {
		for index, assignment := range w.topics[name].Assignments {
			id := meta.PartitionID{Topic: name, Index: int32(index)}
			fmt.Fprintf(&text, "%v: %s; %s\n", id, describeAssignments(assignment), describeLeadership(w.saved(id).Leadership))
		}
	}
	fmt.Fprintf(&text, "plan %v, deletions %v", w.plan, slices.Sorted(maps.Keys(w.deletions)))
	return text.String() + w.jobsOutcome() + "\n" + describeStates(w.states.Brokers)
}

func describeLeadership(l meta.Leadership) string {
	text := fmt.Sprintf("leader %d, isr %s", l.Leader, list(l.ISR))
	if l.Recovering {
		text += ", recovering"
	}
	return strings.Replace(text, "leader -1", "no leader", 1)
}

func describeSuccession(s meta.ELRState) (text string) {
	if len(s.LastKnownELR) > 0 {
		text += ", heirs " + list(s.LastKnownELR)
	}
	if len(s.ELR) > 0 {
		text += ", elr " + list(s.ELRMembers())
	}
	if len(s.Doubted) > 0 {
		text += ", doubted " + list(s.Doubted)
	}
	if s.KeepTruncated {
		text += ", keep cuts"
	}
	return text
}

func describeAssignments(assignments ...meta.Assignment) string {
	var parts []string
	for _, a := range assignments {
		text := list(a.Replicas)
		if len(a.Adding) > 0 {
			text += " +" + list(a.Adding)
		}
		if len(a.Removing) > 0 {
			text += " -" + list(a.Removing)
		}
		parts = append(parts, "["+text+"]")
	}
	return strings.Join(parts, " ")
}

func list(ids []meta.BrokerID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}
