package decide_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/job"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
)

// run carries out one line of a scenario. Commands joined by & share a decision.
func (w *world) run(line string) {
	commands := strings.Split(line, "&")
	for i, command := range commands {
		w.batching = i < len(commands)-1
		w.obey(strings.Fields(command))
	}
	w.checkSettled()
}

func (w *world) obey(words []string) {
	command, args := words[0], words[1:]
	switch command {
	case "start", "restart": // BROKER...; a restart is so quick that the controller sees only a new epoch
		for _, id := range w.ids(strings.Join(args, ",")) {
			w.brokers[id] = &fakeBroker{Broker: meta.Broker{ID: id, Epoch: meta.BrokerEpoch(w.nextZxid()), Incarnation: w.incarnations[id]}, faults: map[meta.PartitionID]meta.ReplicaFault{}}
		}
		w.tell(func(s *decide.State) { s.BrokersChanged(w.registered()) })
	case "klamm", "power-cut": // BROKER...; gives them a new incarnation for their next start. Any others are Kafka's.
		for _, id := range w.ids(strings.Join(args, ",")) {
			w.incarnations[id] = strconv.FormatInt(w.nextZxid(), 10)
		}
	case "old-protocol":
		w.policy.FetchesNameEpochs = false
		w.elect()
	case "ticks": // COUNT
		for range w.ids(args[0])[0] {
			w.tell((*decide.State).Tick)
		}
	case "min-isr": // COUNT
		w.minISR = int(w.ids(args[0])[0])
	case "log-ends": // BROKER EPOCH OFFSET [HIGH-WATERMARK]; with a negative offset it does not answer
		numbers := append(w.ids(strings.Join(args, ",")), 0)
		w.logs[numbers[0]] = decide.LogEndReport{LogEnd: rules.LogEnd{LastEpoch: meta.LeaderEpoch(numbers[1]), Offset: meta.Offset(numbers[2]), HighWatermark: meta.Offset(numbers[3])}}
	case "late-answer": // PARTITION BROKER LEADER-EPOCH OFFSET
		numbers := w.ids(strings.Join(args[1:], ","))
		end := decide.LogEndReport{Partition: w.partition(args[0]), LeaderEpoch: meta.LeaderEpoch(numbers[1]), LogEnd: rules.LogEnd{Offset: meta.Offset(numbers[2])}}
		w.tell(func(s *decide.State) {
			s.HandleLogEndReports(numbers[0], w.brokers[numbers[0]].Epoch, []decide.LogEndReport{end})
		})
	case "kill": // BROKER...
		for _, id := range w.ids(strings.Join(args, ",")) {
			delete(w.brokers, id)
		}
		w.tell(func(s *decide.State) { s.BrokersChanged(w.registered()) })
	case "shutdown": // BROKER [stale]
		w.shutdown(w.ids(args[0])[0], len(args) > 1)
	case "disk-fails", "disk-fills", "disk-recovers": // BROKER PARTITION
		broker := w.brokers[w.ids(args[0])[0]]
		broker.faults[w.partition(args[1])] = map[string]meta.ReplicaFault{"disk-fails": meta.LogFailed, "disk-fills": meta.DiskFull}[command]
		w.tell(func(s *decide.State) { s.DisksChanged(broker.ID) })
	case "unmount": // BROKER PARTITION; from its next start
		w.incarnations[w.ids(args[0])[0]] = strconv.FormatInt(w.nextZxid(), 10)
		w.missing[w.replica(args)] = true
	case "mount": // BROKER PARTITION; from its next start
		w.incarnations[w.ids(args[0])[0]] = strconv.FormatInt(w.nextZxid(), 10)
		delete(w.missing, w.replica(args))
	case "old-log": // BROKER PARTITION EPOCH; it has records up to that leader epoch before it is given a role
		w.oldLogs[w.replica(args)] = meta.LeaderEpoch(w.ids(args[2])[0])
	case "log-id": // BROKER PARTITION N; its log has another topic id
		w.logIDs[w.replica(args)] = meta.TopicID{2, byte(w.ids(args[2])[0])}
	case "set-id": // TOPIC N
		w.topics[args[0]].ID = meta.TopicID{2, byte(w.ids(args[1])[0])}
		w.topics[args[0]].Version++
		w.tell(func(s *decide.State) { s.TopicChanged(w.read(args[0])) })
	case "create", "create-without-id": // TOPIC REPLICAS...
		topic := &decide.Topic{Name: args[0], Created: w.nextZxid(), Assignments: w.assignments(args[1:])}
		if command == "create" {
			topic.ID = meta.TopicID{1, byte(topic.Created), byte(topic.Created >> 8)}
		}
		w.topics[topic.Name] = topic
		w.tell(func(s *decide.State) { s.TopicChanged(w.read(topic.Name)) })
	case "grow": // TOPIC REPLICAS...
		topic := w.topics[args[0]]
		topic.Assignments = slices.Concat(topic.Assignments, w.assignments(args[1:]))
		topic.Version++
		w.tell(func(s *decide.State) { s.TopicChanged(w.read(topic.Name)) })
	case "edit-replicas": // PARTITION REPLICAS; in the topic's znode, while there is no controller
		id := w.partition(args[0])
		w.topics[id.Topic].Assignments[id.Index] = meta.Assignment{Replicas: w.ids(args[1])}
	case "write-lands-late": // PARTITION; its state was decided earlier, and reaches ZooKeeper only now
		id := w.partition(args[0])
		w.topics[id.Topic].States[id.Index].Written = w.nextZxid()
	case "erase-id": // TOPIC
		w.topics[args[0]].ID = meta.TopicID{}
		w.topics[args[0]].Version++
		w.tell(func(s *decide.State) { s.TopicChanged(w.read(args[0])) })
	case "damage": // PARTITION
		id := w.partition(args[0])
		w.topics[id.Topic].States[id.Index].Damaged = true
	case "remove-by-hand": // TOPIC
		delete(w.topics, args[0])
		w.tell(func(s *decide.State) { s.TopicVanished(args[0]) })
	case "delete": // TOPIC
		w.deletions[args[0]] = w.nextZxid()
		w.tell(func(s *decide.State) { s.DeletionsRequested(w.snapshot().Deletions) })
	case "forbid-deletion":
		w.policy.DeleteTopics = false
		w.elect()
	case "allow-unclean": // TOPIC
		w.unclean[args[0]] = true
		w.tell(func(s *decide.State) { s.AllowUnclean(args[0]) })
	case "isr": // PARTITION REPLICAS [OPTION...]
		w.propose(w.partition(args[0]), w.ids(args[1]), args[2:])
	case "prefer": // PARTITION
		w.previewed(rules.ElectPreferred, decide.Move{Partition: w.partition(args[0])}, func(s *decide.State) error { return s.ElectPreferred(w.partition(args[0])) })
	case "elect-unclean": // PARTITION
		w.previewed(rules.ElectUnclean, decide.Move{Partition: w.partition(args[0])}, func(s *decide.State) error { return s.ElectUnclean(w.partition(args[0])) })
	case "rebalance": // PERCENT
		w.request(func(s *decide.State) error { s.Rebalance(int(w.ids(args[0])[0])); return nil })
	case "reassign": // PARTITION=REPLICAS|cancel...
		reassign := func(s *decide.State) error { return errors.Join(s.Reassign(w.moves(args))...) }
		switch moves := w.moves(args); {
		case len(moves) > 1:
			w.request(reassign)
		case moves[0].Replicas == nil:
			w.previewed(rules.Cancel, moves[0], reassign)
		default:
			w.previewed(rules.Reassign, moves[0], reassign)
		}
	case "plan": // PARTITION=REPLICAS...
		w.plan = map[meta.PartitionID][]meta.BrokerID{}
		for _, move := range w.moves(args) {
			w.plan[move.Partition] = move.Replicas
		}
		w.planAt++
		w.tell(func(s *decide.State) { s.PlanChanged(maps.Clone(w.plan), w.planAt) })
	case "plan-removed":
		w.plan = nil
		w.tell((*decide.State).PlanRemoved)
	case "copy-ends", "copy-dropped": // BROKER PARTITION; between its disks
		w.endCopy(w.replica(args), command == "copy-ends")
	case "job": // PARTITION=REPLICAS[@DIR]... [OPTION...]; the directory is the first replica's
		w.submitJob(args)
	case "alter-job": // ID [PARTITION=cancel...] [OPTION...]
		w.alterJob(args)
	case "remove-job-by-hand": // ID
		id, _ := job.ParseID(args[0])
		delete(w.jobs, id)
		w.tell(func(s *decide.State) { s.JobVanished(id) })
	case "set": // STATE BROKERS
		w.setStates(args[0], w.ids(args[1]))
	case "survey":
		w.survey()
	case "stop-job": // ID; as the balancer does
		id, _ := job.ParseID(args[0])
		w.request(func(s *decide.State) error { s.StopJob(id); return nil })
	case "list":
		for _, move := range w.state.Moves() {
			w.say("%v is moving: %s", move.ID, describeAssignments(move.Assignment))
		}
	case "controller-dies":
		w.state = nil
	case "controller-elected":
		w.elect()
	case "controller-reloads":
		w.state = w.state.Reload(w.snapshot())
		w.tell(w.readJobs)
	default:
		w.require(false, "unknown command %q", command)
	}
}

// request asks again if the controller dies before answering, as clients do.
func (w *world) request(ask func(*decide.State) error) {
	for again := true; again; again = w.crashed {
		w.crashed = false
		w.tell(func(s *decide.State) {
			err := ask(s)
			if code, ok := errors.AsType[*kerr.Error](err); ok && errors.Is(code, err) {
				w.say("refused: %s", code.Message)
			} else if ok {
				w.say("refused: %s: %s", code.Message, strings.ReplaceAll(err.Error(), "\n", " "))
			}
		})
	}
}

// previewed is request, which fails the test unless a preview had said what came of it.
func (w *world) previewed(kind rules.Kind, move decide.Move, ask func(*decide.State) error) {
	w.request(func(s *decide.State) error {
		change := rules.Change{Kind: kind, Topic: move.Partition.Topic, Partition: move.Partition.Index, Target: move.Replicas}
		forecast, err := s.Preview(change), ask(s)
		outgrown := err != nil && strings.Contains(err.Error(), "outgrow") // depends on what else is moving
		if (forecast.ErrorCode == 0) != (err == nil) && !outgrown {
			w.t.Fatalf("the preview of %+v was %+v, and the request gave %v", change, forecast, err)
		}
		if change.Kind = rules.ElectUnclean; err == nil && strings.HasPrefix(string(kind), "elect") && s.Preview(change).Leader != forecast.Leader {
			w.require(false, "the preview of %s was %+v, and then %+v", kind, forecast, s.Preview(change))
		}
		return err
	})
}

func (w *world) shutdown(id meta.BrokerID, stale bool) {
	epoch := meta.BrokerEpoch(0)
	if broker := w.brokers[id]; broker != nil && !stale && w.state != nil {
		epoch, broker.leaving = broker.Epoch, true
	}
	w.request(func(s *decide.State) error {
		remaining, err := s.Shutdown(id, epoch)
		if len(remaining) > 0 {
			w.say("broker %d still leads %v", id, remaining)
		}
		return err
	})
}

// propose speaks for the partition's leader. The options make it say something else than it should.
func (w *world) propose(id meta.PartitionID, isr []meta.BrokerID, options []string) {
	saved := w.saved(id)
	proposal := decide.Proposal{Partition: id, From: saved.Leader, LeaderEpoch: saved.LeaderEpoch, PartitionEpoch: saved.PartitionEpoch, ISR: isr}
	for _, member := range isr {
		epoch := meta.NoBrokerEpoch
		if broker := w.brokers[member]; broker != nil {
			epoch = broker.Epoch
		}
		proposal.BrokerEpochs = append(proposal.BrokerEpochs, epoch)
	}
	distortions := map[string]func(){
		"old-leader-epoch":    func() { proposal.LeaderEpoch-- },
		"future-leader-epoch": func() { proposal.LeaderEpoch++ },
		"old-version":         func() { proposal.PartitionEpoch-- },
		"future-version":      func() { proposal.PartitionEpoch++ },
		"old-broker-epoch":    func() { proposal.BrokerEpochs[len(isr)-1]-- },
		"from-a-follower":     func() { proposal.From = isr[len(isr)-1] },
		"recovering":          func() { proposal.Recovering = true },
		"legacy":              func() { proposal.Legacy = true },
	}
	for _, option := range options {
		distortions[option]()
	}
	w.request(func(s *decide.State) error {
		_, err := s.Propose(proposal)
		return err
	})
}

func (w *world) ids(text string) []meta.BrokerID {
	ids := []meta.BrokerID{}
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		id, err := strconv.Atoi(field)
		w.require(err == nil, "%q is not a list of brokers", text)
		ids = append(ids, meta.BrokerID(id))
	}
	return ids
}

func (w *world) assignments(lists []string) []meta.Assignment {
	var assignments []meta.Assignment
	for _, text := range lists {
		assignments = append(assignments, meta.Assignment{Replicas: w.ids(text)})
	}
	return assignments
}

func (w *world) partition(text string) meta.PartitionID {
	id, ok := meta.ParsePartitionID(text)
	w.require(ok, "%q is not a partition", text)
	return id
}

func (w *world) replica(args []string) replicaID {
	return replicaID{w.ids(args[0])[0], w.partition(args[1])}
}

func (w *world) moves(args []string) []decide.Move {
	var moves []decide.Move
	for _, arg := range args {
		partition, replicas, _ := strings.Cut(arg, "=")
		move := decide.Move{Partition: w.partition(partition)}
		if replicas != "cancel" {
			move.Replicas = w.ids(replicas)
		}
		moves = append(moves, move)
	}
	return moves
}
