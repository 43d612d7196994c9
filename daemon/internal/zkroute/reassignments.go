package zkroute

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/route"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// mergeWaitMax is how long the controller gets to notice a change to a
// pending request. Kafka's never does: it only watches for the znode's creation.
const mergeWaitMax = time.Second

// plan gives partitions their target replicas.
type plan = map[meta.PartitionID][]meta.BrokerID

// outcomes says how each partition of a request fared; nil is success.
type outcomes = map[meta.PartitionID]error

// reassign returns once the controller has taken up the moves that are valid.
func (r *Route) reassign(ctx context.Context, session *zkstore.Session, request *kmsg.AlterPartitionAssignmentsRequest) (kmsg.Response, error) {
	if route.HasCancellation(request) { // Kafka has no znode for that
		return r.connections.AskController(ctx, r, request)
	}
	targets := plan{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			targets[meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}] = meta.BrokerIDs(partition.Replicas)
		}
	}
	cluster, err := readSnapshot(ctx, session, topicsOf(sortedPartitions(targets)))
	if err != nil {
		return nil, err
	}
	results := outcomes{}
	for p, target := range targets {
		if results[p] = cluster.checkMove(p, target, request.AllowReplicationFactorChange); results[p] != nil {
			delete(targets, p)
		}
	}

	unnoticed, err := submitPlan(ctx, session, targets, r.connections.TimeoutOf(request), results)
	if err != nil {
		return nil, err
	}
	if len(unnoticed) > 0 {
		if err := r.handToController(ctx, unnoticed, request.TimeoutMillis, results); err != nil {
			return nil, err
		}
	}

	response := request.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	response.Topics = metaops.AnswerReassignments(metaops.PartitionResults(results))
	return response, nil
}

// checkMove applies the rules that a controller applies to a request. Kafka's applies none to the znode.
func (s *snapshot) checkMove(p meta.PartitionID, target []meta.BrokerID, mayResize bool) error {
	current, err := s.describe(p, meta.Leadership{}, kerr.UnknownTopicOrPartition)
	if err == nil {
		err = current.CheckTarget(target)
	}
	if err == nil && !mayResize && len(target) != len(current.Target()) {
		return meta.Refuse(kerr.InvalidReplicationFactor, "%s would go from %d replicas to %d, which the request forbids.", p, len(current.Target()), len(target))
	}
	return err
}

// submitPlan writes the targets to /admin/reassign_partitions and waits for
// the controller. It returns those that the controller has to be asked for.
func submitPlan(ctx context.Context, session *zkstore.Session, targets plan, timeout time.Duration, results outcomes) (plan, error) {
	if len(targets) == 0 {
		return targets, nil
	}
	merged, err := postPlan(ctx, session, targets)
	if errors.Is(err, zkclient.ErrTooLarge) || errors.Is(err, zkstore.ErrMalformed) {
		return targets, nil
	}
	if err != nil {
		return nil, err
	}
	if merged {
		timeout = min(timeout, mergeWaitMax)
	}
	patience, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	waiting := maps.Clone(targets)
	err = route.Poll(patience, func() (bool, error) { return noteUptake(ctx, session, waiting) })
	switch {
	case err == nil:
		return waiting, nil // what is left was dropped; asking yields the reason
	case !errors.Is(err, route.ErrPending):
		return nil, err
	}
	if controller, err := readController(ctx, session); err != nil || merged && controller != meta.NoBroker {
		return waiting, err
	}
	for p := range waiting {
		results[p] = meta.Refuse(kerr.RequestTimedOut,
			"No controller has taken up the move of %s yet. It stays in %s until one does.", p, zkstore.ReassignPath)
	}
	return plan{}, nil
}

// postPlan adds the targets to whatever request is pending, and reports whether there was one.
func postPlan(ctx context.Context, session *zkstore.Session, targets plan) (merged bool, err error) {
	for {
		node, pending, err := readPendingPlan(ctx, session)
		if err != nil {
			return false, err
		}
		maps.Copy(pending, targets)
		audit := session.Audit(ctx, events.Event{Kind: events.Move, Summary: "asked for moves", Changes: events.Asked(sortedPartitions(targets))})
		err = session.Commit(ctx, append(audit, zkclient.Replace(zkstore.ReassignPath, node, zkstore.EncodeReassignment(pending)))...)
		raced := errors.Is(err, zkclient.ErrBadVersion) || errors.Is(err, zkclient.ErrExists) ||
			errors.Is(err, zkclient.ErrOutcomeUnknown) || node.Exists && errors.Is(err, zkclient.ErrNoNode)
		if !raced {
			return node.Exists, err
		}
	}
}

// readPendingPlan returns an empty plan if there is no request, and with any error.
func readPendingPlan(ctx context.Context, session *zkstore.Session) (zkclient.Node, plan, error) {
	node, err := session.Get(ctx, zkstore.ReassignPath)
	if errors.Is(err, zkclient.ErrNoNode) {
		return node, plan{}, nil
	}
	if err != nil {
		return node, plan{}, err
	}
	pending, err := zkstore.DecodeReassignment(node.Data)
	if err != nil {
		return node, plan{}, err
	}
	return node, pending, nil
}

// noteUptake removes from waiting the moves that the topic znodes show, and
// reports whether none of the others is still in the pending request.
func noteUptake(ctx context.Context, session *zkstore.Session, waiting plan) (bool, error) {
	// The controller writes a topic before it strikes the entry, so read them the other way round.
	_, pending, err := readPendingPlan(ctx, session)
	if err != nil && !errors.Is(err, zkstore.ErrMalformed) {
		return false, err
	}
	topics, _, err := session.Topics(ctx, topicsOf(sortedPartitions(waiting)))
	if err != nil {
		return false, err
	}
	settled := true
	for p, target := range waiting {
		if partitions := topics[p.Topic].Partitions; int(p.Index) < len(partitions) && slices.Equal(partitions[p.Index].Target(), target) {
			delete(waiting, p)
		} else if slices.Equal(pending[p], target) {
			settled = false
		}
	}
	return settled, nil
}

func (r *Route) handToController(ctx context.Context, targets plan, timeoutMillis int32, results outcomes) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis = timeoutMillis
	for _, partitions := range meta.ByTopic(targets) {
		topic := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: partitions[0].Topic}
		for _, p := range partitions {
			partition := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.Index, Replicas: meta.Int32s(targets[p])}
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	answer, err := r.connections.AskController(ctx, r, request)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.AlterPartitionAssignmentsResponse)
	for p := range targets {
		results[p] = route.Refusal(response.ErrorCode, response.ErrorMessage)
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := route.Refusal(partition.ErrorCode, partition.ErrorMessage); err != nil {
				results[meta.PartitionID{Topic: topic.Topic, Index: partition.Partition}] = err
			}
		}
	}
	return nil
}

// listReassignments shows the moves under way, and those that wait for a controller as they will be.
func listReassignments(ctx context.Context, session *zkstore.Session, request *kmsg.ListPartitionReassignmentsRequest) (kmsg.Response, error) {
	// A malformed request moves nothing: the controller removes it.
	_, pending, err := readPendingPlan(ctx, session)
	if err != nil && !errors.Is(err, zkstore.ErrMalformed) {
		return nil, err
	}
	var (
		names []string
		asked []meta.PartitionID
	)
	if request.Topics != nil {
		for _, topic := range request.Topics {
			asked = appendPartitions(asked, topic.Topic, topic.Partitions)
		}
		names = topicsOf(asked)
	}
	cluster, err := readSnapshot(ctx, session, names)
	if err != nil {
		return nil, err
	}
	if request.Topics == nil {
		asked = cluster.partitions()
	}
	moves := map[meta.PartitionID]meta.Assignment{}
	for _, p := range asked {
		current, unknown := cluster.assignment(p)
		if target, requested := pending[p]; unknown == nil && requested && !slices.Equal(target, current.Target()) {
			moves[p] = current.Towards(target)
		} else if current.Moving() {
			moves[p] = current
		}
	}

	response := request.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	response.Topics = metaops.ListMoves(moves)
	return response, nil
}
