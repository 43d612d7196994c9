package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// groupSettings is the zero value for a consumer that is in no group.
type groupSettings struct {
	id            string
	commits       bool
	committedOnly bool
	membership    []kgo.Opt
}

var assignors = map[string]func() kgo.GroupBalancer{
	"RangeAssignor": kgo.RangeBalancer, "RoundRobinAssignor": kgo.RoundRobinBalancer,
	"StickyAssignor": kgo.StickyBalancer, "CooperativeStickyAssignor": kgo.CooperativeStickyBalancer,
}

// groupSettingsOf has the Java client's defaults, so that this consumer can join its groups.
func groupSettingsOf(p *properties, committedOnly bool) groupSettings {
	g := groupSettings{id: p.text("group.id", ""), committedOnly: committedOnly}
	if g.id == "" {
		return groupSettings{}
	}
	var balancers []kgo.GroupBalancer
	for class := range strings.SplitSeq(p.text("partition.assignment.strategy", "RangeAssignor,CooperativeStickyAssignor"), ",") {
		if balancer, known := assignors[className(class)]; known {
			balancers = append(balancers, balancer())
		} else {
			p.fault("partition.assignment.strategy: %s needs Java; use one of %s", class, strings.Join(slices.Sorted(maps.Keys(assignors)), ", "))
		}
	}
	g.membership = []kgo.Opt{
		kgo.ConsumerGroup(g.id),
		kgo.Balancers(balancers...),
		kgo.BlockRebalanceOnPoll(), // no partition is given up while its records are being printed
		kgo.SessionTimeout(p.millis("session.timeout.ms", 45*time.Second)),
		kgo.HeartbeatInterval(p.millis("heartbeat.interval.ms", 3*time.Second)),
		kgo.RebalanceTimeout(p.millis("max.poll.interval.ms", 5*time.Minute)),
	}
	if instance := p.text("group.instance.id", ""); instance != "" {
		g.membership = append(g.membership, kgo.InstanceID(instance))
	}
	if g.commits = p.flag("enable.auto.commit", true); g.commits {
		g.membership = append(g.membership, kgo.AutoCommitMarks(), kgo.AutoCommitInterval(max(p.millis("auto.commit.interval.ms", 5*time.Second), 100*time.Millisecond)))
	} else {
		g.membership = append(g.membership, kgo.DisableAutoCommit())
	}
	return g
}

type assignment = map[string]map[int32]kgo.Offset

func (g groupSettings) options(warn Warn, library func() *kgo.Client) []kgo.Opt {
	if !g.commits {
		return g.membership
	}
	return append(g.membership,
		kgo.AdjustFetchOffsetsFn(func(ctx context.Context, assigned assignment) (assignment, error) {
			return assigned, g.commitStarts(ctx, library(), assigned)
		}),
		kgo.AutoCommitCallback(func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if err = commitFault(response, err); err != nil && !errors.Is(err, context.Canceled) {
				warn("Warning: a commit for group %s failed: %v", g.id, err)
			}
		}))
}

// commitStarts pins "earliest" and "latest" to offsets, and commits those. Otherwise a run that
// prints nothing from a partition leaves no offset, and the next skips what came in between.
func (g groupSettings) commitStarts(ctx context.Context, library *kgo.Client, assigned assignment) error {
	requests := kadm.NewClient(library)
	listEnds := requests.ListEndOffsets
	if g.committedOnly {
		listEnds = requests.ListCommittedOffsets
	}
	starts := map[string]map[int32]kgo.EpochOffset{}
	for symbol, list := range map[kgo.Offset]func(context.Context, ...string) (kadm.ListedOffsets, error){
		kgo.NewOffset().AtStart(): requests.ListStartOffsets, kgo.NewOffset().AtEnd(): listEnds,
	} {
		var unpinned kadm.TopicsSet
		for topic, partitions := range assigned {
			for index, offset := range partitions {
				if offset.EpochOffset().Offset == symbol.EpochOffset().Offset {
					unpinned.Add(topic, index)
				}
			}
		}
		if len(unpinned) == 0 {
			continue
		}
		// The library keeps trying a partition that cannot be asked now.
		listed, _ := list(ctx, unpinned.Topics()...)
		unpinned.Each(func(topic string, index int32) {
			if found, answered := listed.Lookup(topic, index); answered && found.Err == nil {
				if starts[topic] == nil {
					starts[topic] = map[int32]kgo.EpochOffset{}
				}
				assigned[topic][index], starts[topic][index] = kgo.NewOffset().At(found.Offset), kgo.EpochOffset{Epoch: -1, Offset: found.Offset}
			}
		})
	}
	var fault error
	library.CommitOffsetsSync(ctx, starts, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		fault = commitFault(response, err)
	})
	return fault
}

func commitFault(response *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if refusal := kerr.ErrorForCode(partition.ErrorCode); refusal != nil {
				err = cmp.Or(err, fmt.Errorf("%s-%d: %w", topic.Topic, partition.Partition, refusal))
			}
		}
	}
	return err
}

// checkCoordinator takes the word of the first broker that answers. The library would keep asking.
func (g groupSettings) checkCoordinator(ctx context.Context, cluster *client.Cluster, brokers []int32) (err error) {
	for _, broker := range brokers {
		var response kmsg.Response
		if response, err = cluster.RequestBroker(ctx, broker, &kmsg.FindCoordinatorRequest{CoordinatorKey: g.id, CoordinatorKeys: []string{g.id}}); err != nil {
			continue
		}
		found := response.(*kmsg.FindCoordinatorResponse)
		code := found.ErrorCode
		for _, coordinator := range found.Coordinators {
			code = coordinator.ErrorCode
		}
		if code == kerr.CoordinatorNotAvailable.Code {
			return fmt.Errorf("group %s has no coordinator, so nothing was read; its partition of __consumer_offsets needs a leader, "+
				"and creating that topic needs offsets.topic.replication.factor live brokers", g.id)
		}
		return client.Refusal(code, nil)
	}
	return err
}

// canRejoin reports whether joining again may mend the loss of a membership.
func canRejoin(err error) bool {
	refusal, refused := errors.AsType[*kerr.Error](err)
	return !refused || refusal.Retriable || slices.Contains([]*kerr.Error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress}, refusal)
}
