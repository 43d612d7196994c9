// Package restore works out what a lost ZooKeeper held, from manifests of the brokers' disks and copies of the metadata.
// Disks decide where data is and which replica leads. The newest copy decides the rest. It does no I/O.
package restore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

// The counters jump far past anything that may have been handed out without leaving a trace. Clients remember epochs, and
// logs remember producers, so neither may ever come twice.
const (
	epochJump    = 10_000
	producerJump = 1_000_000_000
	// generatedIDsFrom is Kafka's default for reserved.broker.max.id.
	generatedIDsFrom = 1000
	// brokerSequenceMax bounds the writes that it takes to set the counter, where brokers have large ids of their own.
	brokerSequenceMax = 100_000
)

// Certainty says how a fact was come by.
type Certainty string

// The certainties.
const (
	Known    Certainty = "known"
	Inferred Certainty = "inferred"
	Lost     Certainty = "lost"
)

// Fact is one line of the preview.
type Fact struct {
	Subject   string
	Certainty Certainty
	Detail    string
}

// Plan is a cluster as it would be restored.
type Plan struct {
	zkstore.Rebuilt
	Facts      []Fact
	Partitions []Partition
	// MissingBrokers held replicas, and not all of their log directories were given.
	MissingBrokers []meta.BrokerID
	ACLsLost       bool
}

type planner struct {
	Plan
	copy        *backup.Copy // nil if no source has one
	saved       zkstore.Saved
	disks       []backup.Disk
	whole       map[meta.BrokerID]bool // every log directory was given
	leaderEpoch meta.LeaderEpoch
	notes       map[note][]string // the topics or partitions that each is about
}

// note is a fact about some topics or partitions.
type note struct {
	certainty Certainty
	subject   string
	detail    string
}

// Make plans a restore.
func Make(sources []backup.Archive) (Plan, error) {
	p := &planner{notes: map[note][]string{}, whole: map[meta.BrokerID]bool{}}
	if err := p.gather(sources); err != nil {
		return Plan{}, err
	}
	var err error
	if p.Znodes, err = p.saved.Rest(); err != nil {
		return Plan{}, err
	}
	p.fact(Known, "cluster id", "%s", p.ClusterID)
	p.describeSources()
	counters := p.setCounters()
	p.restoreIncarnations()
	p.restoreTopics()
	p.describeRest()
	p.Facts = append(p.Facts, counters)
	return p.Plan, nil
}

func (p *planner) fact(certainty Certainty, subject, format string, args ...any) {
	p.Facts = append(p.Facts, Fact{subject, certainty, fmt.Sprintf(format, args...)})
}

func (p *planner) gather(sources []backup.Archive) error {
	clusters := map[string]string{} // where each was seen
	for _, source := range sources {
		if p.copy = backup.Newer(p.copy, source.Copy); source.Copy != nil {
			clusters[source.Copy.ClusterID] = "a copy of the metadata from " + source.Copy.TakenAt.Format(time.RFC3339)
		}
		p.disks = append(p.disks, source.Disks...)
	}
	for _, disk := range p.disks {
		if disk.ClusterID != "" {
			clusters[disk.ClusterID] = fmt.Sprintf("%s of broker %d", disk.Path, disk.Broker)
		}
		for _, log := range disk.Logs {
			if _, err := meta.ParseTopicID(log.TopicID); meta.CheckTopicName(log.Topic) != nil || log.Partition < 0 || err != nil && log.TopicID != "" {
				return fmt.Errorf("the manifest of %s lists a log that cannot exist; make it again", disk.Path)
			}
		}
	}
	ids := slices.Sorted(maps.Keys(clusters))
	if len(ids) == 0 {
		return errors.New("no source names a cluster id; give log directories that a broker has run on")
	} else if len(ids) > 1 {
		return fmt.Errorf("the sources are of different clusters: %s has %s, and %s has %s; leave out those of the other", clusters[ids[0]], ids[0], clusters[ids[1]], ids[1])
	}
	if p.ClusterID = ids[0]; p.copy != nil {
		p.saved = p.copy.Znodes
	}
	for _, disks := range meta.GroupBy(slices.Clone(p.disks), func(disk backup.Disk) meta.BrokerID { return disk.Broker }) {
		given := meta.Map(disks, func(disk backup.Disk) string { return disk.Directory })
		p.whole[disks[0].Broker] = !slices.ContainsFunc(disks, func(disk backup.Disk) bool {
			return slices.ContainsFunc(disk.Members, func(member string) bool { return !slices.Contains(given, member) })
		})
	}
	return nil
}

func (p *planner) describeSources() {
	for _, disk := range p.disks {
		if disk.CopyFault != "" {
			p.fact(Lost, "metadata", "the copy in %s of broker %d cannot be used: %s", disk.Path, disk.Broker, disk.CopyFault)
		}
	}
	given := slices.Sorted(maps.Keys(p.whole))
	if p.copy == nil {
		p.fact(Lost, "metadata", "no source has a copy; only Klamm's brokers keep one")
		p.fact(Inferred, "brokers", "only %s are known, so a partition that lay wholly elsewhere is not", meta.NameBrokers(given))
	} else {
		p.fact(Known, "metadata", "as of %s, the newest copy", p.copy.TakenAt.Format(time.RFC3339))
	}
	expected := given
	for _, topic := range p.saved.Topics() {
		for _, partition := range topic.Partitions {
			expected = append(expected, partition.Origin()...)
		}
	}
	p.MissingBrokers = meta.Keep(slices.Compact(slices.Sorted(slices.Values(expected))), func(id meta.BrokerID) bool { return !p.whole[id] })
	if len(p.MissingBrokers) > 0 {
		p.fact(Lost, "disks", "some or all of %s were not given, and may hold later records", meta.NameBrokers(p.MissingBrokers))
	} else if p.copy != nil {
		p.fact(Known, "disks", "all of %s", meta.NameBrokers(given))
	}
}

// restoreIncarnations has the controller doubt, and so compare logs before it elects, every Klamm broker that has crashed,
// was not seen, or loses something between now and its start.
func (p *planner) restoreIncarnations() {
	incarnations := map[meta.BrokerID]string{}
	for _, id := range p.saved.Brokers() {
		incarnations[id] = ""
	}
	for _, disk := range p.disks {
		if disk.Incarnation != "" && p.whole[disk.Broker] {
			incarnations[disk.Broker] = disk.Incarnation
		}
	}
	for id, incarnation := range incarnations {
		p.Znodes[zkstore.IncarnationPath(id)] = zkstore.EncodeIncarnation(cmp.Or(incarnation, "unknown to the restore"))
	}
}

// setCounters goes by the whole cluster, since an idle partition's log shows nothing of its last elections.
func (p *planner) setCounters() Fact {
	p.LastProducerID = p.saved.LastProducerID()
	if p.copy != nil {
		p.ControllerEpoch, p.BrokerSequence = p.copy.ControllerEpoch, p.copy.BrokerSequence
	}
	for _, disk := range p.disks {
		if generated := int32(disk.Broker) - generatedIDsFrom; p.copy == nil && generated <= brokerSequenceMax {
			p.BrokerSequence = max(p.BrokerSequence, generated)
		}
		for _, log := range disk.Logs {
			p.leaderEpoch, p.LastProducerID = max(p.leaderEpoch, log.LastEpoch), max(p.LastProducerID, log.Producer)
		}
	}
	// Each restore has raised the controller epoch too, which shows even if no disk was given.
	p.leaderEpoch = max(p.leaderEpoch, meta.LeaderEpoch(p.ControllerEpoch)) + epochJump
	p.ControllerEpoch, p.LastProducerID = p.ControllerEpoch+epochJump, p.LastProducerID+producerJump
	return Fact{"counters", Inferred, fmt.Sprintf("leader epochs jump to %d, the controller epoch to %d, and producer ids to %d", p.leaderEpoch, p.ControllerEpoch, p.LastProducerID+1)}
}

func (p *planner) describeRest() {
	notes := slices.SortedFunc(maps.Keys(p.notes), func(a, b note) int {
		return cmp.Or(cmp.Compare(b.subject, a.subject), cmp.Compare(a.certainty, b.certainty), cmp.Compare(a.detail, b.detail))
	})
	for _, n := range notes {
		p.fact(n.certainty, n.subject, "%s: %s", some(p.notes[n]), n.detail)
	}
	if p.ACLsLost = p.copy == nil; p.ACLsLost {
		p.fact(Lost, "ACLs", "none can be restored")
		p.fact(Lost, "users, quotas", "none can be restored, nor any override of a broker's settings")
		return
	}
	acls, entities := p.saved.Counts()
	p.fact(Known, "ACLs", "resources that have any: %d", acls)
	p.fact(Known, "users, quotas", "users, client ids and addresses that have any: %d", entities)
	p.fact(Known, "brokers", "their overrides and states")
}

// some names a few, and counts the rest.
func some(names []string) string {
	const namedMax = 5
	if len(names) > namedMax {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:namedMax], ", "), len(names)-namedMax)
	}
	return strings.Join(names, ", ")
}
