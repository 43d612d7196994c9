package metaops

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/config"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func TestCreateTopics(t *testing.T) {
	o := cluster(t, "x", "x", "y").asBroker(t, map[string]string{"num.partitions": "4", "default.replication.factor": "2"})
	must(t, o.Session.Commit(t.Context(), zkclient.Create(topicConfigPath("a"), zkstore.EncodeConfig(map[string]string{"flush.ms": "1"}))))
	answers := o.create(t, counted("a", useDefault, useDefault, "retention.ms=5"), assigned("b", []int32{2, 0}, []int32{9, 1}))

	a := o.stored(t, "a")
	expect(t, answers[0].ErrorCode, answers[0].ErrorMessage, nil, "")
	equal(t, fmt.Sprint(meta.TopicID(answers[0].TopicID), answers[0].NumPartitions, answers[0].ReplicationFactor), fmt.Sprint(a.ID, 4, 2))
	equal(t, len(a.Partitions), 4)
	for _, partition := range a.Partitions {
		equal(t, slices.Contains(partition.Replicas, 2), true)
	}
	equal(t, slices.ContainsFunc(answers[0].Configs, func(entry kmsg.CreateTopicsResponseTopicConfig) bool {
		return entry.Name == "retention.ms" && *entry.Value == "5"
	}), true)
	equal(t, o.overrides(t, zkstore.TopicEntity("a")), "map[retention.ms:5]")
	equal(t, fmt.Sprint(o.stored(t, "b").Partitions), "[{[2 0] [] []} {[9 1] [] []}]")
}

func TestCreateTopicsRefusals(t *testing.T) {
	o := cluster(t, "", "", "")
	o.mustCreate(t, counted("a.b", 1, 1), counted("going", 1, 1))
	o.DeleteTopics(t.Context(), &kmsg.DeleteTopicsRequest{TopicNames: []string{"going"}})
	gap, both := assigned("gap", []int32{0}, []int32{1}), assigned("both", []int32{0})
	gap.ReplicaAssignment[1].Partition, both.NumPartitions = 2, 1
	for _, c := range []struct {
		topic    topicRequest
		code     *kerr.Error
		fragment string
	}{
		{counted("a.b", 1, 1), kerr.TopicAlreadyExists, "Topic 'a.b' already exists."},
		{counted("a_b", 1, 1), kerr.InvalidTopicException, "collides with existing topics: a.b"},
		{counted("__cluster_metadata", 1, 1), kerr.InvalidTopicException, "reserved"},
		{counted("__consumer.offsets", 1, 1), kerr.InvalidTopicException, "collides with the internal topic __consumer_offsets"},
		{counted("going", 1, 1), kerr.TopicAlreadyExists, "marked for deletion"},
		{counted("../up", 1, 1), kerr.InvalidTopicException, "not allowed"},
		{counted("t", 0, 1), kerr.InvalidPartitions, "larger than 0"},
		{counted("t", 1, 0), kerr.InvalidReplicationFactor, "larger than 0"},
		{counted("t", 1, 4), kerr.InvalidReplicationFactor, "4 larger than available brokers: 3"},
		{counted("t", math.MaxInt32, 1), kerr.InvalidPartitions, "does not fit"},
		{counted("t", 80_000, 1), kerr.InvalidPartitions, "does not fit"},
		{counted("t", 1, 1, "retension.ms=1", "flush.ms=x"), kerr.InvalidConfig, `unit. unknown topic setting "retension.ms" (did you mean retention.ms?)`},
		{counted("t", 1, 1, "flush.ms"), kerr.InvalidConfig, "null"},
		{counted("t", 1, 1, "flush.ms=1", "flush.ms=2"), kerr.InvalidRequest, "more than once"},
		{assigned("t", []int32{0, 0}), kerr.InvalidReplicaAssignment, "twice"},
		{assigned("t", []int32{0, 1}, []int32{0}), kerr.InvalidReplicaAssignment, "same number"},
		{assigned("t", []int32{}), kerr.InvalidReplicaAssignment, "no replicas"},
		{assigned("t", []int32{-1}), kerr.InvalidReplicaAssignment, "negative"},
		{gap, kerr.InvalidReplicaAssignment, "from 0 to 1"},
		{both, kerr.InvalidRequest, "not both"},
	} {
		answer := o.create(t, c.topic)[0]
		expect(t, answer.ErrorCode, answer.ErrorMessage, c.code, c.fragment)
	}
	dry := o.CreateTopics(t.Context(), &kmsg.CreateTopicsRequest{ValidateOnly: true, Topics: []topicRequest{
		counted("c.d", 1, 1), counted("c_d", 1, 1), counted("again", 1, 1), counted("again", 2, 1),
	}}).Topics
	equal(t, len(dry), 3)
	expect(t, dry[0].ErrorCode, dry[0].ErrorMessage, nil, "")
	expect(t, dry[1].ErrorCode, dry[1].ErrorMessage, kerr.InvalidTopicException, "c.d")
	expect(t, dry[2].ErrorCode, dry[2].ErrorMessage, kerr.InvalidRequest, "more than once")
	equal(t, o.children(t, zkstore.TopicsPath), "a.b going")
	equal(t, o.children(t, "/config/topics"), "a.b going")
}

func TestCreateTopicsInAnUnfitCluster(t *testing.T) {
	answer := cluster(t, "x", "").create(t, counted("a", 1, 1))[0]
	expect(t, answer.ErrorCode, answer.ErrorMessage, kerr.InvalidReplicaAssignment, "not set on [1]")

	o := Ops{Session: connect(t), Defaults: config.Defaults()}
	answer = o.create(t, counted("a", 1, 1))[0]
	expect(t, answer.ErrorCode, answer.ErrorMessage, kerr.BrokerNotAvailable, "chroot")

	o.Session.Close()
	answer = o.create(t, counted("a", 1, 1))[0]
	expect(t, answer.ErrorCode, answer.ErrorMessage, kerr.RequestTimedOut, "session has ended")
}

func TestManyTopicsShareCommits(t *testing.T) {
	o := cluster(t, "")
	var topics []topicRequest
	var paths []string
	for i := range 2*batchWritesMax + 1 {
		name := fmt.Sprintf("%0249d", i)
		topics, paths = append(topics, counted(name, 1, 1)), append(paths, zkstore.TopicPath(name), topicConfigPath(name))
	}
	o.mustCreate(t, topics...)
	nodes, err := o.Session.GetMany(t.Context(), paths)
	must(t, err)
	commits := map[int64]bool{}
	for _, node := range nodes {
		commits[node.Created] = true
	}
	equal(t, len(commits), 3)
}

func TestALostRaceFailsOnlyItsOwnWrite(t *testing.T) {
	o := cluster(t)
	must(t, o.Session.Commit(t.Context(), zkclient.Create(zkstore.TopicPath("c"), nil)))
	writes, failed := batch{session: o.Session}, ""
	for _, name := range strings.Fields("a b c d e") {
		writes.add(t.Context(), write{ops: []zkclient.Op{zkclient.Create(zkstore.TopicPath(name), nil)}, done: func(err error) {
			if err != nil {
				failed += name
			}
		}})
	}
	writes.flush(t.Context())
	equal(t, failed, "c")
	equal(t, o.children(t, zkstore.TopicsPath), "a b c d e")
}

func TestOneOfManyCreatorsWinsWithItsOwnSettings(t *testing.T) {
	o := cluster(t, "")
	var winners, winner atomic.Int32
	var creators sync.WaitGroup
	for i := range int32(8) {
		creators.Go(func() {
			if answer := o.create(t, counted("a", i+1, 1, fmt.Sprint("flush.ms=", i+1)))[0]; answer.ErrorCode == 0 {
				winners.Add(1)
				winner.Store(i + 1)
			} else {
				expect(t, answer.ErrorCode, answer.ErrorMessage, kerr.TopicAlreadyExists, "Topic 'a' already exists.")
			}
		})
	}
	creators.Wait()
	equal(t, winners.Load(), 1)
	equal(t, len(o.stored(t, "a").Partitions), int(winner.Load()))
	equal(t, o.overrides(t, zkstore.TopicEntity("a")), fmt.Sprintf("map[flush.ms:%d]", winner.Load()))
}

func TestCreatePartitions(t *testing.T) {
	o := cluster(t, "", "", "")
	o.mustCreate(t, assigned("a", []int32{0, 1}, []int32{1, 2}), counted("going", 1, 1))
	o.DeleteTopics(t.Context(), &kmsg.DeleteTopicsRequest{TopicNames: []string{"going"}})
	moving := zkstore.Topic{Partitions: []meta.Assignment{{Replicas: []meta.BrokerID{1, 0}, Adding: []meta.BrokerID{1}}}}
	must(t, o.Session.Commit(t.Context(), zkclient.Create(zkstore.TopicPath("moving"), zkstore.EncodeTopic(moving))))
	id := o.stored(t, "a").ID
	for _, c := range []struct {
		name     string
		count    int32
		replicas []int32
		dry      bool
		code     *kerr.Error
		fragment string
	}{
		{name: "absent", count: 3, code: kerr.UnknownTopicOrPartition},
		{name: "a/partitions", count: 3, code: kerr.UnknownTopicOrPartition},
		{name: "going", count: 3, code: kerr.InvalidTopicException},
		{name: "moving", count: 3, code: kerr.ReassignmentInProgress},
		{name: "a", count: 1, code: kerr.InvalidPartitions, fragment: "cannot be removed"},
		{name: "a", count: 2, code: kerr.InvalidPartitions, fragment: "already has 2"},
		{name: "a", count: math.MaxInt32, code: kerr.InvalidPartitions, fragment: "does not fit"},
		{name: "a", count: 4, replicas: []int32{0, 1}, code: kerr.InvalidReplicaAssignment, fragment: "gain 2"},
		{name: "a", count: 3, replicas: []int32{0}, code: kerr.InvalidReplicaAssignment, fragment: "same number"},
		{name: "a", count: 3, replicas: []int32{0, 7}, code: kerr.InvalidReplicaAssignment, fragment: "broker 7"},
		{name: "a", count: 9, dry: true},
		{name: "a", count: 3},
		{name: "a", count: 4, replicas: []int32{1, 0}},
	} {
		topic := kmsg.CreatePartitionsRequestTopic{Topic: c.name, Count: c.count}
		if c.replicas != nil {
			topic.Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: c.replicas}}
		}
		answer := o.CreatePartitions(t.Context(), &kmsg.CreatePartitionsRequest{ValidateOnly: c.dry, Topics: []kmsg.CreatePartitionsRequestTopic{topic}}).Topics[0]
		expect(t, answer.ErrorCode, answer.ErrorMessage, c.code, c.fragment)
	}
	equal(t, o.stored(t, "a").ID, id)
	equal(t, fmt.Sprint(o.stored(t, "a").Partitions), "[{[0 1] [] []} {[1 2] [] []} {[2 0] [] []} {[1 0] [] []}]")
}

func TestDeleteTopics(t *testing.T) {
	o := cluster(t, "")
	o.mustCreate(t, counted("a", 1, 1), counted("b", 1, 1), counted("kept", 1, 1))

	disabled := o.asBroker(t, map[string]string{"delete.topic.enable": "false"})
	for version, code := range map[int16]*kerr.Error{2: kerr.InvalidRequest, 3: kerr.TopicDeletionDisabled} {
		answer := disabled.DeleteTopics(t.Context(), &kmsg.DeleteTopicsRequest{Version: version, TopicNames: []string{"kept"}}).Topics[0]
		expect(t, answer.ErrorCode, answer.ErrorMessage, code, "delete.topic.enable")
	}
	for range 2 {
		answers := o.DeleteTopics(t.Context(), &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{
			{Topic: new("a")},
			{TopicID: o.stored(t, "a").ID},
			{TopicID: o.stored(t, "b").ID},
			{Topic: new("absent")},
			{TopicID: meta.NewTopicID()},
			{Topic: new("kept"), TopicID: o.stored(t, "kept").ID},
		}}).Topics
		for i, code := range []*kerr.Error{nil, nil, nil, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InvalidRequest} {
			expect(t, answers[i].ErrorCode, answers[i].ErrorMessage, code, "")
		}
		equal(t, *answers[2].Topic, "b")
		equal(t, o.children(t, zkstore.DeleteTopicsPath), "a b")
	}
}
