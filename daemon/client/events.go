package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/rules"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkroute"
)

// Event is one thing that happened to a cluster.
type Event struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Kind is one of EventKinds. A gap stands where events are, or may be, missing.
	Kind    string  `json:"kind"`
	Summary string  `json:"summary"`
	Actor   *Actor  `json:"actor"` // nil if the cluster acted by itself
	Brokers []int32 `json:"brokers,omitempty"`
	Topic   string  `json:"topic,omitempty"`
	Group   string  `json:"group,omitempty"`
	// Before and After have only what changed, with "(hidden)" for a secret.
	Before     map[string]string `json:"before"`
	After      map[string]string `json:"after"`
	Partitions []PartitionChange `json:"partitions,omitempty"`
	// PartitionsOmitted counts those beyond EventFilter.PartitionsMax.
	PartitionsOmitted int `json:"partitions_omitted,omitempty"`
}

// Actor is who asked for a change.
type Actor struct {
	Principal string `json:"principal"`
	Address   string `json:"address,omitempty"`
	ClientID  string `json:"client_id,omitempty"`
	// Unproven marks a change made through ZooKeeper, where these are only what the command said of itself.
	Unproven bool `json:"unproven,omitempty"`
}

// PartitionChange is what an event did to one partition. A request that had yet to be acted on has no Before or After.
type PartitionChange struct {
	Partition
	Before     *Placement   `json:"before,omitempty"`
	After      *Placement   `json:"after,omitempty"`
	Reason     string       `json:"reason,omitempty"`
	PassedOver []PassedOver `json:"passed_over,omitempty"`
}

// PassedOver is a replica that comes before the new leader in the assignment, and was not elected.
type PassedOver struct {
	Broker int32 `json:"broker"`
	// Obstacle is down, shutting-down, disk-full, log-offline, out-of-sync, restarted or worse-log. Later releases may add more.
	Obstacle string `json:"obstacle"`
}

// EventKinds lists what Event.Kind can be. Later releases may add more.
func EventKinds() []string {
	return meta.Map(events.Kinds, func(kind events.Kind) string { return string(kind) })
}

// EventFilter picks events. The zero value picks all. An event about many partitions is narrowed to those that match.
type EventFilter struct {
	Since, Until time.Time
	Topic        string
	Partition    *int32 // of Topic
	Brokers      []int32
	// Kinds leader, isr and move also match any other event that changes a leader, an ISR or replicas.
	Kinds         []string
	Latest        int    // unless zero, only about this many, the newest
	PartitionsMax int    // unless zero, about how many partitions of an event to list
	After         string // an earlier list's Next
}

// EventList is some of a cluster's history, in the order that it was stored. That is nearly the order of its times.
type EventList struct {
	Events  []Event `json:"events"`
	Warning string  `json:"warning,omitempty"`
	Next    string  `json:"-"` // for EventFilter.After, at any broker
}

var errNoHistory = meta.Refuse(kerr.UnsupportedVersion, "no broker keeps events: Apache Kafka records none, and nor does the first release of Klamm")

// Events searches the history that the brokers keep. It needs one of them, but no controller and no topic. If none
// keeps a history, the error matches kerr.UnsupportedVersion.
func (c *Cluster) Events(ctx context.Context, filter EventFilter) (EventList, error) {
	query, err := filter.query()
	if err != nil {
		return EventList{}, err
	}
	layout, err := c.Layout(ctx, []string{})
	if err != nil {
		return EventList{}, err
	}
	var best *events.Page
	obstacle := errNoHistory
	for broker, err := range c.brokersTaking(ctx, layout.BrokerIDs(), wire.DescribeEvents) {
		var page events.Page
		if err == nil {
			page, err = allPages(query, func(query events.Query) (page events.Page, err error) {
				err = c.askDocument(ctx, broker, wire.DescribeEvents, query, &page)
				return page, err
			})
		}
		if err != nil {
			obstacle = err
		} else if best == nil || page.Missing < best.Missing {
			if best = &page; page.Missing == 0 {
				break
			}
		}
	}
	if best != nil {
		return listOf(*best, query), nil
	}
	return c.eventsInZooKeeper(ctx, query, obstacle)
}

func (c *Cluster) eventsInZooKeeper(ctx context.Context, query events.Query, obstacle error) (EventList, error) {
	zooKeeper, via := c.route.(*zkroute.Route)
	if !via {
		return EventList{}, obstacle
	}
	page, err := allPages(query, func(query events.Query) (events.Page, error) {
		page, recorded, err := zooKeeper.Events(ctx, query)
		if err == nil && !recorded {
			err = obstacle
		}
		return page, err
	})
	if err != nil {
		return EventList{}, err
	}
	list := listOf(page, query)
	list.Warning = "no broker gave its events, so these are only the last few, from ZooKeeper; klamm events --log-dir DIR reads a broker's disk"
	return list, nil
}

// ReadEvents searches the history in a broker's log directory. The broker need not be running.
func ReadEvents(logDir string, filter EventFilter) (EventList, error) {
	query, err := filter.query()
	if err != nil {
		return EventList{}, err
	}
	journal := events.Journal{FS: vfs.OS, Dir: logDir}
	if exists, err := journal.Exists(); !exists {
		return EventList{}, cmp.Or(err, fmt.Errorf("%s holds no events; a broker keeps them in one of its log.dirs, usually the first", logDir))
	}
	page, err := allPages(query, func(query events.Query) (events.Page, error) {
		return events.Search(journal.Backward(), query, func(*events.Event) bool { return true })
	})
	if err != nil {
		return EventList{}, err
	}
	return listOf(page, query), nil
}

func (f EventFilter) query() (events.Query, error) {
	query := events.Query{
		Filter: events.Filter{Since: f.Since, Until: f.Until, Topic: f.Topic, Partition: f.Partition, Brokers: meta.BrokerIDs(f.Brokers)},
		Limit:  f.Latest, PartitionsMax: f.PartitionsMax,
	}
	var faults []error
	for _, kind := range f.Kinds {
		if query.Kinds = append(query.Kinds, events.Kind(kind)); !slices.Contains(events.Kinds, events.Kind(kind)) {
			faults = append(faults, fmt.Errorf("no event is of the kind %q; the kinds are %s", kind, strings.Join(EventKinds(), ", ")))
		}
	}
	if f.Topic != "" {
		faults = append(faults, meta.CheckTopicName(f.Topic))
	}
	var sound bool
	if query.After, sound = events.ParsePosition(f.After); !sound && f.After != "" {
		faults = append(faults, fmt.Errorf("%q is not the Next of a list of events", f.After))
	}
	return query, errors.Join(faults...)
}

// allPages asks until it has the whole answer.
func allPages(query events.Query, ask func(events.Query) (events.Page, error)) (events.Page, error) {
	all, err := ask(query)
	for limit := query.Limit; err == nil && !all.Rest.IsZero(); {
		if query.Before = all.Rest; limit > 0 {
			query.Limit = max(limit-len(all.Events), 1)
		}
		var earlier events.Page
		earlier, err = ask(query)
		all.Events, all.Rest, all.Missing = append(earlier.Events, all.Events...), earlier.Rest, all.Missing+earlier.Missing
	}
	return all, err
}

func listOf(page events.Page, query events.Query) EventList {
	joined := events.Join(page.Events)
	if query.Limit > 0 {
		joined = joined[max(len(joined)-query.Limit, 0):]
	}
	// A broker that is behind another must not send a follower back.
	return EventList{Events: meta.Map(joined, eventOf), Next: slices.MaxFunc([]events.Position{page.End, query.After}, events.Position.Compare).String()}
}

func eventOf(stored events.Event) Event {
	event := Event{
		ID: stored.ID, Time: stored.Time, Kind: string(stored.Kind), Summary: stored.Summary, Actor: (*Actor)(stored.Actor),
		Brokers: meta.Int32s(stored.Brokers), Topic: stored.Topic, Group: stored.Group, Before: stored.Before, After: stored.After,
		PartitionsOmitted: stored.Omitted,
	}
	for _, change := range stored.Changes {
		passedOver := meta.Map(change.PassedOver, func(p rules.PassedOver) PassedOver { return PassedOver{int32(p.Broker), string(p.Obstacle)} })
		for topic, indexes := range change.Partitions {
			for _, index := range indexes {
				event.Partitions = append(event.Partitions, PartitionChange{
					Partition{topic, index}, placementOf(index, change.Before), placementOf(index, change.After), change.Reason, passedOver,
				})
			}
		}
	}
	slices.SortStableFunc(event.Partitions, func(a, b PartitionChange) int { return a.Compare(b.Partition) })
	return event
}

func placementOf(index int32, stored *events.Placement) *Placement {
	if stored == nil {
		return nil
	}
	return &Placement{Index: index, Leader: int32(stored.Leader), Replicas: meta.Int32s(stored.Replicas), ISR: meta.Int32s(stored.ISR)}
}
