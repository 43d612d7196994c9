package restore

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"klamm/daemon/internal/backup"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkstore"
)

type ids = []meta.BrokerID

var (
	ordersID, otherID = meta.DeriveTopicID("orders"), meta.DeriveTopicID("other")
	copiedAt          = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func copyWith(zxid int64, retention string, assignment meta.Assignment) backup.Archive {
	return backup.Archive{Copy: &backup.Copy{ClusterID: "c", TakenAt: copiedAt, Zxid: zxid, ControllerEpoch: 7, Znodes: map[string][]byte{
		zkstore.TopicPath("orders"):          zkstore.EncodeTopic(zkstore.Topic{ID: ordersID, Partitions: []meta.Assignment{assignment}}),
		zkstore.TopicEntity("orders").Path(): zkstore.EncodeConfig(map[string]string{"retention.ms": retention, "leader.replication.throttled.replicas": "*"}),
	}}}
}

func disk(broker meta.BrokerID, logs ...backup.Log) backup.Archive {
	return backup.Archive{Disks: []backup.Disk{{Broker: broker, ClusterID: "c", Logs: logs}}}
}

func log(epoch meta.LeaderEpoch, epochStart, highWatermark, end meta.Offset) backup.Log {
	return backup.Log{Topic: "orders", TopicID: ordersID.String(), LastEpoch: epoch, EpochStart: epochStart, HighWatermark: highWatermark, End: end, WrittenAt: copiedAt}
}

func ofOtherTopic(l backup.Log, written time.Duration) backup.Log {
	l.TopicID, l.WrittenAt = otherID.String(), copiedAt.Add(written)
	return l
}

func TestDisksDecideWhereDataIsAndWhoLeads(t *testing.T) {
	on := func(replicas ...meta.BrokerID) backup.Archive {
		return copyWith(1, "5", meta.Assignment{Replicas: replicas})
	}
	whole, short := log(3, 0, 100, 100), log(3, 0, 50, 50)
	for name, test := range map[string]struct {
		sources []backup.Archive
		want    string // replicas, leader, ISR, certainty, missing brokers
	}{
		"equal logs":                       {[]backup.Archive{on(1, 0), disk(0, whole), disk(1, whole)}, "[1 0] 1 [1 0] known []"},
		"one is behind":                    {[]backup.Archive{on(1, 0), disk(0, whole), disk(1, short)}, "[1 0] 0 [0] known []"},
		"a later leader has committed":     {[]backup.Archive{on(0, 1), disk(0, whole), disk(1, log(4, 50, 60, 60))}, "[0 1] 1 [1] known []"},
		"a later leader committed nothing": {[]backup.Archive{on(1, 0), disk(0, whole), disk(1, log(4, 50, 50, 60))}, "[1 0] 0 [0] known []"},
		"moved since the copy":             {[]backup.Archive{on(0, 1), disk(0), disk(1, whole), disk(2, whole)}, "[2 1] 2 [2 1] inferred []"},
		"left over from a move":            {[]backup.Archive{on(0, 1), disk(0, whole), disk(1, whole), disk(2, short)}, "[0 1] 0 [0 1] known []"},
		"only a stranger has it all":       {[]backup.Archive{on(0), disk(0, short), disk(2, whole)}, "[0 2] 2 [2] inferred []"},
		"a move is not replayed": {[]backup.Archive{
			copyWith(1, "5", meta.Assignment{Replicas: ids{1, 0}, Adding: ids{1}, Removing: ids{0}}), disk(0, whole), disk(1, short),
		}, "[0] 0 [0] inferred []"},
		"one disk was not given":    {[]backup.Archive{on(0, 1), disk(1, short)}, "[0 1] 1 [1] inferred [0]"},
		"no disk was given":         {[]backup.Archive{on(0, 1)}, "[0 1] -1 [0 1] inferred [0 1]"},
		"no disk has it":            {[]backup.Archive{on(0, 1), disk(0), disk(1)}, "[0 1] -1 [] lost []"},
		"an earlier topic's log":    {[]backup.Archive{on(0, 1), disk(0, ofOtherTopic(whole, -time.Hour)), disk(1, short)}, "[0 1] 1 [1] known []"},
		"created anew since":        {[]backup.Archive{on(0), disk(0, whole), disk(1, ofOtherTopic(short, time.Hour))}, "[1] 1 [1] inferred []"},
		"only Kafka wrote the disk": {[]backup.Archive{disk(0, short), disk(1, whole)}, "[0 1] 1 [1] inferred []"},
	} {
		plan, err := Make(test.sources)
		if err != nil || len(plan.Partitions) != 1 {
			t.Fatalf("%s: %v, %v", name, plan.Partitions, err)
		}
		p := plan.Partitions[0]
		if got := fmt.Sprint(p.Replicas, " ", p.Leader, " ", p.ISR, " ", p.Certainty, " ", plan.MissingBrokers); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if _, keeps := plan.Znodes[zkstore.ELRStatePath(ordersID, 0)]; name == "one is behind" && !keeps {
			t.Errorf("%s: what a follower cuts would be erased", name)
		}
	}
}

func TestNewestCopyDecidesSettingsAndWithoutOneTheyAreFrozen(t *testing.T) {
	assignment, held := meta.Assignment{Replicas: ids{0}}, disk(0, log(3, 0, 9, 9))
	for want, sources := range map[string][]backup.Archive{
		`{"retention.ms":"2"}`: {copyWith(1, "1", assignment), copyWith(9, "2", assignment), copyWith(5, "3", assignment), held},
		`{"cleanup.policy":"delete","retention.bytes":"-1","retention.ms":"-1"}`: {held},
	} {
		plan, err := Make(sources)
		if got := string(plan.Znodes[zkstore.TopicEntity("orders").Path()]); err != nil || !strings.Contains(got, want) {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
		if plan.ACLsLost != (len(sources) == 1) || plan.ControllerEpoch < epochJump || plan.LastProducerID < producerJump {
			t.Errorf("ACLs lost: %v, counters %d and %d", plan.ACLsLost, plan.ControllerEpoch, plan.LastProducerID)
		}
	}
}

func TestDeletedTopicStaysDeleted(t *testing.T) {
	recorded := backup.Archive{Copy: &backup.Copy{ClusterID: "c", Znodes: map[string][]byte{zkstore.DeletedTopicPath(zkstore.DeletedID(ordersID)): nil}}}
	kept := disk(0)
	kept.Disks[0].Deleted = []string{ordersID.String()}
	for name, sources := range map[string][]backup.Archive{
		"a broker missed the deletion": {recorded, disk(0, log(3, 0, 9, 9))},
		"the copy missed it":           {copyWith(1, "1", meta.Assignment{Replicas: ids{0}}), kept},
	} {
		if plan, err := Make(sources); err != nil || len(plan.Partitions) > 0 {
			t.Errorf("%s: %v, %v", name, plan.Partitions, err)
		}
	}
}

func TestSourcesOfTwoClustersAndHalfABrokerAreNoticed(t *testing.T) {
	foreign, half := disk(1), disk(0)
	foreign.Disks[0].ClusterID = "d"
	if _, err := Make([]backup.Archive{disk(0), foreign}); err == nil || !strings.Contains(err.Error(), "different clusters") {
		t.Errorf("got %v", err)
	}
	half.Disks[0].Directory, half.Disks[0].Members = "a", []string{"a", "b"}
	if plan, err := Make([]backup.Archive{half}); err != nil || len(plan.MissingBrokers) != 1 {
		t.Errorf("got %v, %v", plan.MissingBrokers, err)
	}
}
