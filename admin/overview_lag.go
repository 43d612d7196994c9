package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/client"
)

// GroupLag is how far a consumer group is behind.
type GroupLag struct {
	Group string        `json:"group"`
	State string        `json:"state"`
	Lag   client.Figure `json:"lag"` // in records
	// LagSeconds is the age of the oldest record that it has yet to read.
	LagSeconds client.Figure `json:"lag_seconds"`
	// Trend is caught-up, shrinking, steady, growing or stalled. Only the first can be told at one look, so it may be nil.
	Trend      *string        `json:"trend"`
	Partitions []PartitionLag `json:"partitions"`
}

// PartitionLag is how far a group is behind in one partition.
type PartitionLag struct {
	client.Partition
	Committed  int64         `json:"current_offset"`
	Lag        client.Figure `json:"lag"`
	LagSeconds client.Figure `json:"lag_seconds"`
	Stalled    bool          `json:"stalled,omitempty"`
}

// readGroups shows what some brokers told along with the others' faults.
func (s *survey) readGroups(ctx context.Context) error {
	s.mu.Lock()
	cluster, layout := cmp.Or(s.direct, s.cluster), s.layout
	s.mu.Unlock()
	if layout == nil {
		return errors.New("the brokers are not known")
	}
	coordinated, errs := askEach(ctx, layout.BrokerIDs(), func(ctx context.Context, broker int32) ([]GroupLag, error) { return groupsOf(ctx, cluster, broker) })
	groups, err := slices.Concat(coordinated...), errors.Join(errs...)
	for _, earlier := range s.current().Groups { // A silent coordinator's groups must not vanish.
		if err != nil && !slices.ContainsFunc(groups, func(g GroupLag) bool { return g.Group == earlier.Group }) {
			groups = append(groups, GroupLag{Group: earlier.Group, State: "Unknown"})
		}
	}
	slices.SortFunc(groups, func(a, b GroupLag) int { return cmp.Compare(a.Group, b.Group) })
	groups = slices.CompactFunc(groups, func(a, b GroupLag) bool { return a.Group == b.Group }) // while its coordinator changes
	err = errors.Join(err, measureGroups(ctx, cluster, layout, groups))
	s.trends.update(groups, time.Now())
	s.update(func(o *Overview) { o.Groups = append([]GroupLag{}, groups...) })
	return err
}

// groupsOf reads the offsets of the groups that one broker coordinates.
func groupsOf(ctx context.Context, cluster *client.Cluster, broker int32) ([]GroupLag, error) {
	answer, err := cluster.RequestBroker(ctx, broker, kmsg.NewPtrListGroupsRequest())
	if err != nil {
		return nil, err
	}
	listed := answer.(*kmsg.ListGroupsResponse)
	groups, request := map[string]*GroupLag{}, kmsg.NewPtrOffsetFetchRequest()
	for _, group := range listed.Groups {
		if group.ProtocolType == "" || group.ProtocolType == "consumer" {
			groups[group.Group] = &GroupLag{Group: group.Group, State: group.GroupState}
			request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: group.Group, MemberEpoch: -1})
		}
	}
	err = client.Refusal(listed.ErrorCode, nil)
	for len(request.Groups) > 0 && ctx.Err() == nil {
		err = cmp.Or(err, fetchOffsets(ctx, cluster, broker, request, groups))
	}
	var found []GroupLag
	for _, group := range groups {
		found = append(found, *group)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		err = fmt.Errorf("the groups of broker %d: %w", broker, err)
	}
	return found, err
}

// fetchOffsets takes out of the request the groups that it has dealt with: all, or on Kafka 2.8 one.
func fetchOffsets(ctx context.Context, cluster *client.Cluster, broker int32, request *kmsg.OffsetFetchRequest, groups map[string]*GroupLag) (err error) {
	const manyGroupsVersion, namesVersionMax = 8, 9
	asked := *request
	asked.Group = asked.Groups[0].Group
	answer, err := cluster.RequestBroker(ctx, broker, cappedRequest{&asked, namesVersionMax})
	if request.Groups = nil; err != nil {
		return err
	}
	note := func(group *GroupLag, topic string, index int32, offset int64) {
		if offset >= 0 {
			group.Partitions = append(group.Partitions, PartitionLag{Partition: client.Partition{Topic: topic, Index: index}, Committed: offset})
		}
	}
	response := answer.(*kmsg.OffsetFetchResponse)
	if response.Version < manyGroupsVersion {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				note(groups[asked.Group], topic.Topic, p.Partition, p.Offset)
			}
		}
		request.Groups = asked.Groups[1:]
	}
	for _, group := range response.Groups {
		for _, topic := range group.Topics {
			for _, p := range topic.Partitions {
				note(cmp.Or(groups[group.Group], &GroupLag{}), topic.Topic, p.Partition, p.Offset)
			}
		}
		err = cmp.Or(err, client.Refusal(group.ErrorCode, nil))
	}
	return cmp.Or(err, client.Refusal(response.ErrorCode, nil))
}

// cappedRequest is sent at no later version than its own.
type cappedRequest struct {
	kmsg.Request
	versionMax int16
}

func (r cappedRequest) MaxVersion() int16 { return r.versionMax }

// measureGroups reads the ends of the logs after the offsets, so that a busy group's lag is never negative.
func measureGroups(ctx context.Context, cluster *client.Cluster, layout *client.Layout, groups []GroupLag) error {
	led := map[int32][]*PartitionLag{}
	for g := range groups {
		group := &groups[g]
		group.Partitions = slices.DeleteFunc(append([]PartitionLag{}, group.Partitions...), func(p PartitionLag) bool {
			_, deleted := layout.Placement(p.Partition)
			return deleted != nil
		})
		slices.SortFunc(group.Partitions, func(a, b PartitionLag) int { return a.Compare(b.Partition) })
		for i := range group.Partitions {
			p := &group.Partitions[i]
			placement, _ := layout.Placement(p.Partition) // checked above
			p.Lag, p.LagSeconds, led[placement.Leader] = client.Unknown(), client.Unknown(), append(led[placement.Leader], p)
		}
	}
	_, errs := askEach(ctx, layout.BrokerIDs(), func(ctx context.Context, leader int32) (struct{}, error) {
		return struct{}{}, measureLed(ctx, cluster, leader, led[leader])
	})
	for g := range groups {
		group := &groups[g]
		if len(group.Partitions) == 0 {
			group.Lag, group.LagSeconds = client.Unknown(), client.Unknown()
		}
		for _, p := range group.Partitions {
			group.Lag, group.LagSeconds = group.Lag+p.Lag, max(group.LagSeconds, p.LagSeconds)
		}
	}
	return errors.Join(errs...)
}

func measureLed(ctx context.Context, cluster *client.Cluster, leader int32, lags []*PartitionLag) error {
	wanted := map[client.Partition]bool{}
	for _, p := range lags {
		wanted[p.Partition] = true
	}
	ends, err := endsAt(ctx, cluster, leader, sortedPartitions(wanted))
	var behind []client.Place
	for _, p := range lags {
		if end, known := ends[p.Partition]; known && end > p.Committed {
			p.Lag, behind = client.Figure(end-p.Committed), append(behind, client.Place{Partition: p.Partition, Offset: p.Committed})
		} else if known {
			p.Lag, p.LagSeconds = 0, 0
		}
	}
	if len(behind) == 0 {
		return err
	}
	// If there are too many to ask about, those with most lag matter most.
	slices.SortFunc(behind, func(a, b client.Place) int {
		return cmp.Compare(ends[b.Partition]-b.Offset, ends[a.Partition]-a.Offset)
	})
	ages, err := cluster.RecordAges(ctx, leader, behind)
	for _, p := range lags {
		if age, known := ages[client.Place{Partition: p.Partition, Offset: p.Committed}]; known {
			p.LagSeconds = client.Figure(age.Seconds())
		}
	}
	return err
}

const (
	// stallTime is several times the interval at which consumers commit by default.
	stallTime = 30 * time.Second
	// commitLagSeconds is as far as a group seems to fall behind between two commits.
	commitLagSeconds = 10
	// trendSamples is how many looks a trend is taken over. Lag rises between commits, so two would not do.
	trendSamples = 8
)

// lagTrends remembers each group's recent past.
type lagTrends map[string]*lagTrend

type lagTrend struct {
	lags    []client.Figure
	waiting map[client.Place]time.Time // since when a record has waited at a committed offset
}

func (t lagTrends) update(groups []GroupLag, now time.Time) {
	earlier := maps.Clone(t)
	clear(t)
	for g := range groups {
		group, before := &groups[g], cmp.Or(earlier[groups[g].Group], &lagTrend{})
		if !group.Lag.Known() {
			continue
		}
		trend, stalled := &lagTrend{lags: append(before.lags[max(len(before.lags)+1-trendSamples, 0):], group.Lag), waiting: map[client.Place]time.Time{}}, false
		for i := range group.Partitions {
			// A transaction's marker counts as lag, and no consumer commits past it.
			if p := &group.Partitions[i]; p.Lag > 0 && p.LagSeconds != 0 {
				place := client.Place{Partition: p.Partition, Offset: p.Committed}
				trend.waiting[place] = cmp.Or(before.waiting[place], now)
				p.Stalled = now.Sub(trend.waiting[place]) >= stallTime
				stalled = stalled || p.Stalled
			}
		}
		t[group.Group], group.Trend = trend, unlessEmpty(trend.name(stalled, group.LagSeconds))
	}
}

func (t *lagTrend) name(stalled bool, lagSeconds client.Figure) string {
	older, newer := t.lags[:len(t.lags)/2], t.lags[len(t.lags)/2:]
	switch {
	case stalled:
		return "stalled"
	case len(t.waiting) == 0:
		return "caught-up"
	case lagSeconds < commitLagSeconds:
		return "steady"
	case len(older) < 2:
		return ""
	case slices.Min(newer) > slices.Max(older):
		return "growing"
	case slices.Max(newer) < slices.Min(older):
		return "shrinking"
	default:
		return "steady"
	}
}
