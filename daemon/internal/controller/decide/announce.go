package decide

import (
	"maps"
	"slices"

	"klamm/daemon/internal/meta"
)

// news is who must hear of a partition. Each kind includes those before it.
type news int8

const (
	noNews       news = iota
	metadataNews      // every broker's metadata
	leaderNews        // its leader too
	roleNews          // all its replicas
	creationNews      // and they have no log yet
)

// unannounced is what brokers have yet to be told.
type unannounced struct {
	changed        []*partition
	tombstones     []*PartitionState
	stops          map[meta.BrokerID][]Stop
	toldEverything []meta.BrokerID
	brokersChanged bool
}

func (s *State) notify(p *partition, kind news) {
	if p.news == noNews {
		s.pending.changed = append(s.pending.changed, p)
	}
	p.news = max(p.news, kind)
}

func (s *State) stop(id meta.BrokerID, stop Stop) {
	if stop.Delete {
		s.brokers[id].unconfirmedDeletions[stop.Partition] = stop
	}
	if s.pending.stops == nil {
		s.pending.stops = map[meta.BrokerID][]Stop{}
	}
	s.pending.stops[id] = append(s.pending.stops[id], stop)
}

// announce turns the news so far into one message for each broker it concerns.
func (s *State) announce() {
	u := s.pending.unannounced
	s.pending.unannounced = unannounced{}
	defer func() {
		for _, p := range u.changed {
			p.news = noNews
		}
	}()

	// When a term begins, everyone is told everything and the changes need no list.
	everyoneToldEverything := !slices.ContainsFunc(s.registered, func(b meta.Broker) bool { return !slices.Contains(u.toldEverything, b.ID) })
	metadata := slices.Grow(u.tombstones, len(u.changed))
	roles := map[meta.BrokerID][]Role{}
	for _, p := range u.changed {
		if p.topic.deleting || everyoneToldEverything {
			continue
		}
		metadata = append(metadata, p.published())
		if p.news >= leaderNews && p.hasRoles() {
			for _, id := range p.Replicas {
				if (p.news >= roleNews || id == p.Leader) && s.brokers[id].live {
					if roles[id] == nil { // room for an even share
						roles[id] = make([]Role, 0, len(u.changed)*len(p.Replicas)/max(len(s.registered), len(p.Replicas)))
					}
					roles[id] = append(roles[id], p.role(id))
				}
			}
		}
	}
	if len(metadata)+len(u.stops)+len(u.toldEverything) == 0 && !u.brokersChanged {
		return
	}

	var everything []*PartitionState
	if len(u.toldEverything) > 0 {
		everything = s.allMetadata()
	}
	s.pending.Messages = slices.Grow(s.pending.Messages, len(s.registered))
	for _, to := range s.registered {
		b := s.brokers[to.ID]
		message := Message{
			To: to, Brokers: s.registered, BrokersChanged: u.brokersChanged,
			Roles: roles[to.ID], Metadata: metadata, IDQueries: s.idQueries(b),
			// A replica that was dropped and added again keeps its log.
			Stops: slices.DeleteFunc(u.stops[to.ID], func(stop Stop) bool { return stop.Delete && b.unconfirmedDeletions[stop.Partition] != stop }),
		}
		if slices.Contains(u.toldEverything, to.ID) {
			message = s.fullMessage(b, everything)
		} else {
			message.Stops = append(message.Stops, b.pauses(message.Roles)...)
		}
		if message.Full || u.brokersChanged || len(metadata)+len(message.Stops) > 0 {
			s.pending.Messages = append(s.pending.Messages, message)
		}
	}
}

// FullMessage is everything a live broker must know, for one that has missed
// messages. Call it only while all that was decided is committed.
func (s *State) FullMessage(id meta.BrokerID) Message {
	return s.fullMessage(s.brokers[id], s.allMetadata())
}

func (s *State) fullMessage(b *broker, metadata []*PartitionState) Message {
	message := Message{To: b.Broker, Full: true, Brokers: s.registered, BrokersChanged: true, Metadata: metadata, IDQueries: s.idQueries(b)}
	message.Roles = make([]Role, 0, len(b.hosted))
	for _, p := range b.hosted {
		if p.hasRoles() {
			message.Roles = append(message.Roles, p.role(b.ID))
		}
	}
	message.Stops = slices.SortedFunc(maps.Values(b.unconfirmedDeletions), func(x, y Stop) int { return x.Partition.Compare(y.Partition) })
	message.Stops = append(message.Stops, b.pauses(message.Roles)...)
	return message
}

func (s *State) allMetadata() []*PartitionState {
	count := 0
	for _, t := range s.topics {
		count += len(t.partitions)
	}
	metadata := make([]*PartitionState, 0, count)
	for _, name := range s.Topics() {
		for _, p := range s.topics[name].partitions {
			if p.topic.deleting {
				metadata = append(metadata, p.tombstone(meta.EpochOfDeletion))
			} else {
				metadata = append(metadata, p.published())
			}
		}
	}
	return metadata
}

// pauses stops the fetchers of a broker that is shutting down. Otherwise it would keep catching up and being proposed
// for ISRs, which the controller refuses.
func (b *broker) pauses(roles []Role) []Stop {
	if !b.shuttingDown {
		return nil
	}
	var stops []Stop
	for _, role := range roles {
		if role.Leader != b.ID {
			// No epoch, because Kafka 2.8 refuses the one that the role has just given it.
			stops = append(stops, Stop{Partition: role.ID, TopicID: role.TopicID, LeaderEpoch: meta.NoLeaderEpoch})
		}
	}
	return stops
}

func (p *partition) hasRoles() bool { return p.hasState() && p.topic.idQuery == nil }

func (p *partition) role(id meta.BrokerID) Role {
	return Role{p.PartitionState, p.news == creationNews || slices.Contains(p.Adding, id) && !slices.Contains(p.ISR, id)}
}

// tombstone takes the partition out of the metadata. Only with EpochOfDeletion do its group offsets go too.
func (p *partition) tombstone(epoch meta.LeaderEpoch) *PartitionState {
	state := *p.published()
	state.Leader, state.LeaderEpoch = meta.LeaderOfDeleted, epoch
	return &state
}
