package controller

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/controller/decide"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/routine"
	"klamm/daemon/internal/wire"
)

// backlogMax is how many messages may wait for a broker before one full message replaces them.
const backlogMax = 1024

var sendBackoff = routine.Backoff{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}

// keepSenders leaves one sender for each of these registrations, and no other.
func (t *term) keepSenders(ctx context.Context, brokers []meta.Broker) {
	current := make(map[meta.BrokerID]meta.Broker, len(brokers))
	for _, broker := range brokers {
		current[broker.ID] = broker
	}
	for id, s := range t.senders {
		if now, alive := current[id]; !alive || now.Epoch != s.to.Epoch || !slices.Equal(now.Endpoints, s.to.Endpoints) {
			s.stop()
			delete(t.senders, id)
			if !alive && brokers != nil {
				t.Log.Info("broker left", "broker", id)
			}
		}
	}
	for _, broker := range brokers {
		if t.senders[broker.ID] == nil {
			t.Log.Info("broker is alive", "broker", broker.ID, "brokerEpoch", broker.Epoch)
			t.senders[broker.ID] = t.startSender(ctx, broker)
		}
	}
}

// send queues messages, and adds to overflowed the brokers that miss one because their backlog is full.
func (t *term) send(messages []decide.Message, overflowed map[meta.BrokerID]bool) {
	for _, message := range messages {
		if s := t.senders[message.To.ID]; s != nil && s.to.Epoch == message.To.Epoch && !overflowed[s.to.ID] && !s.backlog.push(message) {
			overflowed[s.to.ID] = true
		}
	}
}

// sendWholeState needs all that was decided to be committed.
func (t *term) sendWholeState(overflowed map[meta.BrokerID]bool) {
	for id := range overflowed {
		t.Log.Warn("broker is far behind the controller; it will be sent the whole state instead", "broker", id)
		t.senders[id].backlog.replace(t.state.FullMessage(id))
	}
}

// sender delivers messages to one registration of a broker, in order, trying until it is stopped.
type sender struct {
	to      meta.Broker
	from    origin
	client  *wire.Client
	log     *slog.Logger
	tasks   chan<- task
	backlog *backlog
	faults  map[meta.PartitionID]meta.ReplicaFault // as last reported, so that only their ends need be
	stop    func()

	logDirsUnanswered bool // so that an outage is logged once
}

func (t *term) startSender(ctx context.Context, to meta.Broker) *sender {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	stopProbe := t.startLivenessProbe(ctx, t.session, to)
	s := &sender{
		to: to, client: t.Peers.Client(to), log: t.Log.With("broker", to.ID), tasks: t.tasks, backlog: newBacklog(),
		faults: map[meta.PartitionID]meta.ReplicaFault{},
		from:   origin{controller: t.Self, epoch: t.fence.Epoch, listener: t.Settings.Broker().InterBrokerListener},
		stop:   func() { cancel(); stopProbe(); running.Wait() },
	}
	running.Go(func() {
		if err := routine.Contain(func() error { s.run(ctx); return nil }); err != nil {
			s.log.Error("cannot go on as controller", "error", err)
			t.cancel()
		}
	})
	return s
}

func (s *sender) run(ctx context.Context) {
	defer s.client.Close()
	defer s.backlog.setFailing(true)
	for {
		message, ok := s.backlog.next(ctx)
		if !ok {
			return
		}
		s.moveLogDirs(ctx, message.LogDirs) // before the roles, so that a new replica is created where it is wanted
		room := borrowScratch()
		for _, request := range s.from.requests(message, room) {
			response, ok := s.deliver(ctx, request)
			if !ok {
				return
			}
			switch response := response.(type) {
			case *kmsg.LeaderAndISRResponse:
				s.rolesTaken(ctx, message, response)
			case *kmsg.StopReplicaResponse:
				s.replicasStopped(ctx, message.Stops, response)
			}
		}
		room.release()
		if !s.askLogEnds(ctx, message.Roles) || !s.askTopicIDs(ctx, message.IDQueries) {
			return
		}
		s.backlog.delivered()
	}
}

// deliver repeats a request until it is accepted. Even a refusal is worth repeating: if either
// side's epoch is really stale, ZooKeeper is about to say so and this sender will be stopped.
func (s *sender) deliver(ctx context.Context, request kmsg.Request) (kmsg.Response, bool) {
	warned := false
	for failures := 0; ; failures++ {
		response, err := s.client.Request(ctx, request)
		if err == nil {
			err = kerr.ErrorForCode(errorCodeOf(response))
		}
		if ctx.Err() != nil {
			return nil, false
		}
		s.backlog.setFailing(err != nil)
		if err == nil {
			if warned {
				s.log.Info("reached the broker again")
			}
			return response, true
		}
		if sendBackoff.JustPeaked(failures) {
			warned = true
			s.log.Warn("cannot reach a registered broker; trying until it answers or its session ends", "error", err)
		}
		if !sendBackoff.Wait(ctx, failures) {
			return nil, false
		}
	}
}

func errorCodeOf(response kmsg.Response) int16 {
	switch response := response.(type) {
	case *kmsg.LeaderAndISRResponse:
		return response.ErrorCode
	case *kmsg.UpdateMetadataResponse:
		return response.ErrorCode
	case *kmsg.StopReplicaResponse:
		return response.ErrorCode
	case *kmsg.ListOffsetsResponse:
		return 0
	}
	return kerr.UnknownServerError.Code
}

func (s *sender) rolesTaken(ctx context.Context, message decide.Message, response *kmsg.LeaderAndISRResponse) {
	names, ids := map[meta.TopicID]string{}, map[string]meta.TopicID{}
	for _, role := range message.Roles {
		names[role.TopicID], ids[role.ID.Topic] = role.ID.Topic, role.TopicID
	}
	var reports []decide.ReplicaReport
	var warnings []string
	note := func(topic string, answer kmsg.LeaderAndISRResponseTopicPartition) {
		report := decide.ReplicaReport{Partition: meta.PartitionID{Topic: topic, Index: answer.Partition}, TopicID: ids[topic]}
		report.Fault, report.Epoch = faultOf(answer)
		before := s.faults[report.Partition]
		if report.Fault != meta.NoFault || before != meta.NoFault {
			reports = append(reports, report)
		}
		switch {
		case report.Fault != meta.NoFault:
			if s.faults[report.Partition] = report.Fault; report.Fault != before {
				warnings = append(warnings, "broker reports a fault of its replica of "+report.Partition.String()+": "+report.Fault.String())
			}
		case answer.ErrorCode != 0 && answer.ErrorCode != kerr.StaleControllerEpoch.Code: // that is Kafka's answer to a role that it already has
			warnings = append(warnings, "broker refused its role for "+report.Partition.String()+": "+kerr.ErrorForCode(answer.ErrorCode).Error())
			fallthrough
		default:
			delete(s.faults, report.Partition)
		}
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			note(names[topic.TopicID], answer)
		}
	}
	for _, answer := range response.Partitions {
		note(answer.Topic, answer)
	}
	logWarnings(s.log, warnings)
	if len(reports) > 0 || message.Full { // A directory may have failed that holds no replica.
		s.report(ctx, func(state *decide.State) { state.ReplicasReported(s.to.ID, s.to.Epoch, reports) })
	}
}

// faultOf goes by the error code where the broker is Kafka's, which says no more.
func faultOf(answer kmsg.LeaderAndISRResponseTopicPartition) (meta.ReplicaFault, meta.LeaderEpoch) {
	switch told, _ := wire.TagReplicaFault.Get(&answer.UnknownTags); {
	case len(told) >= 2:
		return meta.ReplicaFault(told[0]), meta.LeaderEpoch(told[1])
	case answer.ErrorCode == kerr.KafkaStorageError.Code:
		return meta.LogFailed, meta.NoLeaderEpoch
	case answer.ErrorCode == kerr.InconsistentTopicID.Code:
		return meta.OtherTopicID, meta.NoLeaderEpoch
	}
	return meta.NoFault, meta.NoLeaderEpoch
}

func (s *sender) replicasStopped(ctx context.Context, stops []decide.Stop, response *kmsg.StopReplicaResponse) {
	stopped := make(map[meta.PartitionID]bool, len(response.Partitions))
	var warnings []string
	for _, answer := range response.Partitions {
		id := meta.PartitionID{Topic: answer.Topic, Index: answer.Partition}
		err := kerr.ErrorForCode(answer.ErrorCode)
		if err != nil {
			warnings = append(warnings, "broker could not stop or delete "+id.String()+"; it tries again when it restarts: "+err.Error())
		}
		// A Klamm broker finds the deletion recorded, so its broken disk holds up nothing.
		stopped[id] = err == nil || answer.ErrorCode == kerr.KafkaStorageError.Code && s.to.Incarnation != ""
	}
	logWarnings(s.log, warnings)
	deleted := slices.DeleteFunc(slices.Clone(stops), func(stop decide.Stop) bool { return !stop.Delete || !stopped[stop.Partition] })
	if len(deleted) > 0 {
		s.report(ctx, func(state *decide.State) { state.ReplicasDeleted(s.to.ID, deleted) })
	}
}

func (s *sender) report(ctx context.Context, run func(*decide.State)) {
	select {
	case s.tasks <- task{run: run}:
	case <-ctx.Done():
	}
}
