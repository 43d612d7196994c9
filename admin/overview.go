package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"klamm/daemon/client"
	"klamm/reassign"
)

// Overview is a whole cluster at about one moment. A part that has not been read is nil. Its slices are shared, so never modify them.
type Overview struct {
	Time time.Time `json:"time"` // when the brokers and partitions were read
	BrokerList
	Topics     []TopicLoad              `json:"topics"`     // by name
	Partitions []PartitionLoad          `json:"partitions"` // in order
	Clients    []client.Usage           `json:"clients"`    // by principal and client id
	Groups     []GroupLag               `json:"groups"`     // by name
	Health     *HealthReport            `json:"health"`
	Jobs       []reassign.JobProgress   `json:"jobs"`
	Moves      []reassign.PartitionMove `json:"moves"`
	Events     []client.Event           `json:"events"` // the latest, oldest first
	// Limits say what these brokers cannot tell.
	Limits []string `json:"limits,omitempty"`
	// Stale says why a part could not be read just now. The parts are brokers, groups, health, jobs and events.
	Stale map[string]Staleness `json:"stale,omitempty"`
}

// Staleness is about a part of an Overview that is old, incomplete or missing.
type Staleness struct {
	Cause string     `json:"cause"`
	AsOf  *time.Time `json:"as_of"` // when it was last read whole; nil if never
}

// TopicLoad adds up a topic's partitions.
type TopicLoad struct {
	Topic           string        `json:"topic"`
	Partitions      int           `json:"partitions"`
	UnderReplicated int           `json:"under_replicated"`
	Offline         int           `json:"offline"`
	SizeBytes       client.Figure `json:"size_bytes"` // of one copy
	Stale           bool          `json:"stale,omitempty"`
	client.Traffic
}

// PartitionLoad is one partition.
type PartitionLoad struct {
	Topic string `json:"topic"`
	client.Placement
	Adding    []int32       `json:"adding_replicas,omitempty"` // by a move
	SizeBytes client.Figure `json:"size_bytes"`                // of one copy
	// Stale says that its leader is silent, so that the figures are as old as that broker's.
	Stale bool `json:"stale,omitempty"`
	client.Traffic
}

// UnderReplicated reports whether a replica is out of sync, not counting those that a move is adding.
func (p PartitionLoad) UnderReplicated() bool {
	return slices.ContainsFunc(p.Replicas, func(id int32) bool { return !slices.Contains(p.ISR, id) && !slices.Contains(p.Adding, id) })
}

const (
	overviewEvents          = 200
	overviewEventPartitions = 50
	// partWaitMax is how long one look at a part may take before the next begins.
	partWaitMax = 30 * time.Second
	// partitionsPerPace is the size beyond which a cluster is read less often, so that watching it costs no more.
	partitionsPerPace = 10_000
)

// survey keeps an Overview, and what it takes to bring each part up to date.
type survey struct {
	cluster    *client.Cluster
	options    HealthOptions
	meters     brokerMeters
	moves      map[client.Partition]client.Move
	records    map[int32]client.BrokerRecord
	trends     lagTrends
	eventsNext string

	mu       sync.Mutex
	direct   *client.Cluster // through the brokers; nil until it is needed and there are some
	layout   *client.Layout
	overview Overview
	readAt   map[string]time.Time
}

func newSurvey(cluster *client.Cluster) *survey {
	return &survey{cluster: cluster, meters: brokerMeters{}, trends: lagTrends{}, readAt: map[string]time.Time{}}
}

func (s *survey) close() {
	if s.direct != nil {
		s.direct.Close()
	}
}

// part is something that is read at a pace of its own, so that a slow one holds up no other.
type part struct {
	name     string
	interval time.Duration
	read     func(*survey, context.Context) error
}

var slowParts = []part{
	{"health", 10 * time.Second, (*survey).readHealth},
	{"groups", 5 * time.Second, (*survey).readGroups},
	{"jobs", 4 * time.Second, (*survey).readJobs},
	{"events", time.Second, (*survey).readEvents},
}

var brokersPart = part{"brokers", 2 * time.Second, (*survey).readBrokers}

// Survey reads an Overview once. It fails only if it cannot learn where the partitions are. The options are for its Health.
func Survey(ctx context.Context, cluster *client.Cluster, options HealthOptions) (Overview, error) {
	s := newSurvey(cluster)
	defer s.close()
	if err := s.measureOnce(ctx); err != nil {
		return Overview{}, err
	}
	s.options = options
	var reading sync.WaitGroup
	for _, p := range slowParts {
		reading.Go(func() { s.refresh(ctx, p) })
	}
	reading.Wait()
	return s.overview, nil
}

// Watch keeps an Overview up to date until ctx ends, and calls show, from one goroutine at a time, whenever a part has been
// read. It outlasts any outage. Each look at a part costs a fixed number of requests for each broker.
func Watch(ctx context.Context, cluster *client.Cluster, options HealthOptions, show func(Overview)) {
	s := newSurvey(cluster)
	defer s.close()
	s.options = options
	var showing sync.Mutex
	look := func(p part) {
		s.refresh(ctx, p)
		showing.Lock()
		defer showing.Unlock()
		if ctx.Err() == nil {
			show(s.current())
		}
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	look(brokersPart)
	for _, p := range slowParts {
		watching.Go(func() {
			for look(p); s.pause(ctx, p); {
				look(p)
			}
		})
	}
	for s.pause(ctx, brokersPart) {
		look(brokersPart)
	}
}

// pause ends early for health when brokers or partitions have come or gone, so that its findings never contradict the screen for long.
func (s *survey) pause(ctx context.Context, p part) bool {
	began, before := time.Now(), s.current()
	length := p.interval * time.Duration(max(len(before.Partitions), partitionsPerPace)) / partitionsPerPace
	for ticks := time.Tick(time.Second / 4); time.Since(began) < length; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return false
		}
		if now := s.current(); p.name == "health" && now.troubles() != before.troubles() {
			break
		}
	}
	return ctx.Err() == nil
}

// troubles counts what changes when health would.
func (o Overview) troubles() (counts struct{ answering, offline, underReplicated int }) {
	for _, broker := range o.Brokers {
		if broker.Live && broker.Fault == "" {
			counts.answering++
		}
	}
	for _, topic := range o.Topics {
		counts.offline, counts.underReplicated = counts.offline+topic.Offline, counts.underReplicated+topic.UnderReplicated
	}
	return counts
}

func (s *survey) current() Overview {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.overview
}

func (s *survey) update(change func(*Overview)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.overview)
}

// refresh keeps what it had of a part that cannot be read.
func (s *survey) refresh(ctx context.Context, p part) {
	ctx, cancel := context.WithTimeout(ctx, partWaitMax)
	defer cancel()
	err := p.read(s, ctx)
	s.update(func(o *Overview) {
		stale := map[string]Staleness{}
		maps.Copy(stale, o.Stale)
		if delete(stale, p.name); err == nil {
			s.readAt[p.name] = time.Now()
		} else if at, ever := s.readAt[p.name]; ever {
			stale[p.name] = Staleness{firstLine(err), &at}
		} else {
			stale[p.name] = Staleness{Cause: firstLine(err)}
		}
		o.Stale = stale
	})
}

// through reads by way of the brokers if it can, since ZooKeeper needs a request for each partition.
func through[T any](ctx context.Context, s *survey, read func(*client.Cluster) (T, error)) (T, error) {
	s.mu.Lock()
	direct := s.direct
	s.mu.Unlock()
	if direct != nil {
		if result, err := read(direct); err == nil || ctx.Err() != nil {
			return result, err
		}
	}
	return read(s.cluster)
}

func (s *survey) readHealth(ctx context.Context) error {
	report, err := through(ctx, s, func(c *client.Cluster) (HealthReport, error) {
		return Health(ctx, c, HealthOptions{Ignore: s.options.Ignore, TargetFlags: s.options.TargetFlags})
	})
	if err == nil {
		s.update(func(o *Overview) { o.Health = &report })
	}
	return err
}

func (s *survey) readJobs(ctx context.Context) error {
	list, err := through(ctx, s, func(c *client.Cluster) (reassign.MoveList, error) { return reassign.List(ctx, c) })
	if err == nil {
		s.update(func(o *Overview) { o.Jobs, o.Moves = list.Jobs, list.Moves })
	}
	return err
}

func (s *survey) readEvents(ctx context.Context) error {
	list, err := through(ctx, s, func(c *client.Cluster) (client.EventList, error) {
		return c.Events(ctx, client.EventFilter{Latest: overviewEvents, PartitionsMax: overviewEventPartitions, After: s.eventsNext})
	})
	if errors.Is(err, kerr.UnsupportedVersion) {
		return nil // Limits says so.
	} else if err != nil {
		return err
	}
	s.eventsNext = list.Next
	s.update(func(o *Overview) {
		all := slices.Concat([]client.Event{}, o.Events, slices.DeleteFunc(list.Events, func(e client.Event) bool {
			return slices.ContainsFunc(o.Events, func(known client.Event) bool { return known.ID == e.ID }) // a further part
		}))
		sortEvents(all)
		o.Events = append([]client.Event{}, all[max(len(all)-overviewEvents, 0):]...)
	})
	return nil
}
