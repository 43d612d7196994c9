package zkroute

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/metaops"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

const (
	preferredElection = 0
	// electionSizeMax partitions fit in one commit with their event, even if their topics' names are as long as can be.
	electionSizeMax = 1500
)

// elect holds preferred elections through /admin/preferred_replica_election. Other kinds have no znode.
func (r *Route) elect(ctx context.Context, session *zkstore.Session, request *kmsg.ElectLeadersRequest) (kmsg.Response, error) {
	if request.ElectionType != preferredElection {
		return r.connections.AskController(ctx, r, request)
	}
	var asked []meta.PartitionID
	if request.Topics != nil {
		asked = []meta.PartitionID{}
	}
	for _, topic := range request.Topics {
		asked = appendPartitions(asked, topic.Topic, topic.Partitions)
	}
	results, err := checkElections(ctx, session, asked)
	if err != nil {
		return nil, err
	}
	due := slices.DeleteFunc(sortedPartitions(results), func(p meta.PartitionID) bool { return results[p] != nil })

	patience, cancel := context.WithTimeout(ctx, r.connections.TimeoutOf(request))
	defer cancel()
	for partitions := range slices.Chunk(due, electionSizeMax) {
		posted, err := holdElection(patience, session, partitions)
		switch {
		case err == nil:
			err = noteElected(ctx, session, partitions, results)
		case patience.Err() != nil && ctx.Err() == nil:
			err = nil
			for _, p := range partitions {
				results[p] = electionTimedOut(posted)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if request.Topics == nil { // as in Kafka, a request for all hears only of those that needed it
		maps.DeleteFunc(results, func(_ meta.PartitionID, err error) bool { return errors.Is(err, kerr.ElectionNotNeeded) })
	}

	response := request.ResponseKind().(*kmsg.ElectLeadersResponse)
	response.Topics = metaops.AnswerElections(metaops.PartitionResults(results))
	return response, nil
}

func electionTimedOut(posted bool) error {
	if posted {
		return meta.Refuse(kerr.RequestTimedOut, "No controller has held the election yet. It stays in %s until one does.", zkstore.PreferredElectionPath)
	}
	return meta.Refuse(kerr.RequestTimedOut, "An earlier election in %s still waits for a controller; try again.", zkstore.PreferredElectionPath)
}

// checkElections says what stands in the way of each partition's election. Nil asks about all partitions.
func checkElections(ctx context.Context, session *zkstore.Session, partitions []meta.PartitionID) (outcomes, error) {
	var names []string
	if partitions != nil {
		names = topicsOf(partitions)
	}
	cluster, err := readSnapshot(ctx, session, names)
	if err != nil {
		return nil, err
	}
	if partitions == nil {
		partitions = cluster.partitions()
	}
	states, unreadable, err := session.States(ctx, slices.DeleteFunc(slices.Clone(partitions), func(p meta.PartitionID) bool { return cluster.topics[p.Topic].Partitions == nil }))
	if err != nil {
		return nil, err
	}
	results := outcomes{}
	for _, p := range partitions {
		described, err := cluster.describe(p, states[p], kerr.InvalidTopicException)
		if results[p] = cmp.Or(err, unreadable[p]); results[p] == nil {
			_, results[p] = described.ElectPreferred()
		}
	}
	return results, nil
}

// holdElection waits until no other request is pending, posts its own, and waits for the controller to remove it.
func holdElection(ctx context.Context, session *zkstore.Session, partitions []meta.PartitionID) (posted bool, err error) {
	watcher := session.NewWatcher()
	defer watcher.Close()
	for {
		node, err := watcher.Get(ctx, zkstore.PreferredElectionPath)
		switch {
		case err != nil && !errors.Is(err, zkclient.ErrNoNode):
			return posted, err
		case node.Exists:
			if _, err := watcher.Wait(ctx); err != nil {
				return posted, err
			}
		case posted:
			return true, nil
		default:
			audit := session.Audit(ctx, events.Event{Kind: events.Leader, Summary: "asked for preferred elections", Changes: events.Asked(partitions)})
			err := session.Commit(ctx, append(audit, zkclient.Create(zkstore.PreferredElectionPath, zkstore.EncodePartitionList(partitions)))...)
			if err != nil && !errors.Is(err, zkclient.ErrExists) && !errors.Is(err, zkclient.ErrOutcomeUnknown) {
				return false, err
			}
			posted = err == nil
		}
	}
}

// noteElected reads the outcome off the partitions, since the znode brings no answer.
func noteElected(ctx context.Context, session *zkstore.Session, partitions []meta.PartitionID, results outcomes) error {
	after, err := checkElections(ctx, session, partitions)
	for p, obstacle := range after {
		switch {
		case errors.Is(obstacle, kerr.ElectionNotNeeded):
			results[p] = nil
		case obstacle == nil:
			results[p] = meta.Refuse(kerr.PreferredLeaderNotAvailable,
				"The controller passed over the preferred replica of %s, which may be shutting down; see the controller's log.", p)
		default:
			results[p] = obstacle
		}
	}
	return err
}
