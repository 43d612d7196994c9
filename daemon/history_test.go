package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

// These tests give a cluster a past: old tools, missing disks, and brokers that were away.

func (c *testCluster) stopAll() {
	for _, b := range c.brokers {
		b.stop()
	}
}

func (c *testCluster) startAgain(ids ...int) {
	for _, id := range ids {
		c.start(id, c.brokers[id].dir)
	}
}

// zooKeeperSession is an operator's, and outlasts the brokers.
func (c *testCluster) zooKeeperSession() *zkstore.Session {
	settings := c.brokers[0].settings.Broker()
	session := must(zkstore.Connect(c.t.Context(), zkclient.Options{
		Connect: c.zooKeeper.Address(), SessionTimeout: settings.ZooKeeperSessionTimeout, ConnectTimeout: patience, Log: c.brokers[0].log,
	}))
	c.t.Cleanup(session.Close)
	return session
}

func (c *testCluster) setZnode(path string, data []byte) {
	must(0, c.zooKeeperSession().Commit(c.t.Context(), zkclient.Set(path, data, zkclient.AnyVersion)))
}

func (b *testBroker) client() *client.Cluster {
	self, _ := b.view.Cluster().Broker(b.membership.identity.Broker)
	cluster := must(client.Connect(b.t.Context(), client.Options{BootstrapServers: []string{self.Endpoints[0].Address()}}))
	b.t.Cleanup(cluster.Close)
	return cluster
}

// awaitOffline returns the first offline finding of health whose message has the words.
func (b *testBroker) awaitOffline(words string) (finding admin.Finding) {
	b.t.Helper()
	cluster := b.client()
	until(b.t, "health says that "+words, func() bool {
		findings := must(admin.Health(b.t.Context(), cluster, admin.HealthOptions{})).Findings
		i := slices.IndexFunc(findings, func(f admin.Finding) bool { return f.Code == "offline" && strings.Contains(f.Message, words) })
		if i >= 0 {
			finding = findings[i]
		}
		return i >= 0
	})
	return finding
}

// awaitRecords waits until each of the brokers is in sync with so many records.
func (c *testCluster) awaitRecords(id meta.PartitionID, count meta.Offset, brokers ...int) {
	c.t.Helper()
	until(c.t, id.String()+" is whole and in sync", func() bool {
		state, _ := c.brokers[brokers[0]].view.Cluster().Partition(id)
		return state.Leader != meta.NoBroker && !slices.ContainsFunc(brokers, func(broker int) bool {
			log := c.brokers[broker].store.Log(id)
			return log == nil || log.Failure() != nil || log.HighWatermark() != count || !slices.Contains(state.ISR, int32(broker))
		})
	})
}

func (b *testBroker) asideCauses() (causes []logformat.AsideCause) {
	for _, aside := range b.store.Asides() {
		causes = append(causes, aside.Cause)
	}
	return causes
}

func TestATopicKeepsTheIDOfItsLogsAndItsGroupOffsets(t *testing.T) {
	for name, id := range map[string]meta.TopicID{"an old tool dropped it": {}, "Kafka's controller made up another": {7}} {
		t.Run(name, func(t *testing.T) {
			c, first := startGroupCoordinator(t)
			jobs := meta.PartitionID{Topic: "jobs"}
			first.write(jobs, "precious")
			wantCode(t, first.commitJobs(&kmsg.OffsetCommitRequest{Version: 9, Group: "team", Generation: -1}, 1, "")[0].ErrorCode, nil)
			stored := must(c.zooKeeperSession().Topic(t.Context(), jobs.Topic))
			c.stopAll()
			grown := slices.Concat(stored.Partitions, []meta.Assignment{{Replicas: []meta.BrokerID{0}}})
			c.setZnode(zkstore.TopicPath(jobs.Topic), zkstore.EncodeTopic(zkstore.Topic{ID: id, Partitions: grown}))

			c.startAgain(0)
			session := c.zooKeeperSession()
			until(t, "the znode has the id of the logs", func() bool { return must(session.Topic(t.Context(), jobs.Topic)).ID == stored.ID })
			c.awaitRecords(jobs, 1, 0)
			c.awaitISR(meta.PartitionID{Topic: jobs.Topic, Index: int32(len(grown) - 1)}, 0, 1)
			if causes := c.brokers[0].asideCauses(); len(causes) > 0 {
				t.Errorf("logs were set aside: %v", causes)
			}
			c.brokers[0].wantGroupOffset(jobs, 1)
		})
	}
}

func (b *testBroker) wantGroupOffset(id meta.PartitionID, want int64) {
	b.t.Helper()
	var fetched *kmsg.OffsetFetchResponse
	until(b.t, "the coordinator has loaded", func() bool {
		fetched = ask[*kmsg.OffsetFetchResponse](b, &kmsg.OffsetFetchRequest{
			Version: 7, Group: "team", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: id.Topic, Partitions: []int32{id.Index}}},
		})
		return fetched.ErrorCode == 0
	})
	if got := fetched.Topics[0].Partitions[0].Offset; got != want {
		b.t.Errorf("the group's offset is %d, not %d", got, want)
	}
}

func TestLogsWithAnotherIDStayOfflineUntilTheRemedyIsApplied(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.create(orders.Topic, nil, []int32{0}, []int32{0})
	c.brokers[0].write(orders, "first")
	c.brokers[0].write(meta.PartitionID{Topic: orders.Topic, Index: 1}, "second")
	c.stopAll()
	idFile := filepath.Join(c.brokers[0].dir, orders.String(), "partition.metadata")
	must(0, os.WriteFile(idFile, []byte("version: 0\ntopic_id: "+meta.TopicID{7}.String()), 0o600))
	c.startAgain(0)
	if finding := c.brokers[0].awaitOffline("do not have the topic's id"); !strings.Contains(finding.Remedy, "delete partition.metadata") {
		t.Errorf("the remedy is %q", finding.Remedy)
	}
	c.stopAll()
	must(0, os.Remove(idFile))
	c.startAgain(0)
	c.awaitRecords(orders, 1, 0)
}

func TestATopicWhoseZnodeIsPutBackHasItsRecordsAndOffsets(t *testing.T) {
	for name, replaced := range map[string]bool{"at once": false, "after another topic had its name": true} {
		t.Run(name, func(t *testing.T) {
			c, b := startGroupCoordinator(t)
			c.brokers = append(c.brokers, nil)
			c.start(1, t.TempDir())
			c.create(orders.Topic, nil, []int32{1, 0})
			c.brokers[1].write(orders, "precious")
			commit := &kmsg.OffsetCommitRequest{Version: 9, Group: "team", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: orders.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}},
			}}
			wantCode(t, ask[*kmsg.OffsetCommitResponse](b, commit).Topics[0].Partitions[0].ErrorCode, nil)
			session, path := c.zooKeeperSession(), zkstore.TopicPath(orders.Topic)
			saved := must(session.Get(t.Context(), path)).Data
			remove := func() {
				var ops []zkclient.Op
				for _, path := range []string{zkstore.StatePath(orders), zkstore.PartitionPath(orders), zkstore.PartitionsPath(orders.Topic), path} {
					ops = append(ops, zkclient.Delete(path, zkclient.AnyVersion))
				}
				must(0, session.Commit(t.Context(), ops...))
				until(t, "the topic is gone", func() bool {
					return b.view.Cluster().Topic(orders.Topic) == nil && c.brokers[1].view.Cluster().Topic(orders.Topic) == nil
				})
			}
			if remove(); replaced {
				c.create(orders.Topic, nil, []int32{1, 0})
				c.awaitRecords(orders, 0, 0, 1)
				remove()
			}
			c.stopAll()
			c.startAgain(0, 1)
			must(0, session.Commit(t.Context(), zkclient.Create(path, saved)))
			c.awaitRecords(orders, 1, 0, 1)
			c.brokers[0].wantGroupOffset(orders, 1)
		})
	}
}

func TestAStartWithoutItsDiskLeavesThePartitionOffline(t *testing.T) {
	for name, returns := range map[string]bool{"until the disk is back": true, "until an operator gives it up": false} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 2, nil)
			c.create(orders.Topic, nil, []int32{1, 0})
			c.brokers[1].write(orders, "on both")
			c.brokers[0].stop()
			c.awaitISR(orders, 1, 1)
			c.brokers[1].write(orders, "on the last")
			c.stopAll()
			disk := c.brokers[1].dir
			c.start(1, t.TempDir())
			c.brokers[1].stop() // a second start on the empty directory proves no more than the first
			c.startAgain(1, 0)
			finding := c.brokers[0].awaitOffline("broker 1 started without their logs")

			if !returns {
				if !strings.HasSuffix(finding.Remedy, "kafka-leader-election --election-type unclean --topic orders --partition 0") {
					t.Errorf("the remedy is %q", finding.Remedy)
				}
				must(admin.ElectLeaders(t.Context(), c.brokers[0].client(), admin.ElectOptions{Topic: orders.Topic, Unclean: true}))
				c.awaitRecords(orders, 1, 0, 1)
			}
			c.brokers[1].stop()
			c.start(1, disk)
			if returns {
				c.awaitRecords(orders, 2, 0, 1)
				return
			}
			c.awaitRecords(orders, 1, 0, 1)
			if causes := c.brokers[1].asideCauses(); !slices.Equal(causes, []logformat.AsideCause{logformat.AsideTruncated}) {
				t.Errorf("of the record that only the disk had, it keeps %v", causes)
			}
		})
	}
}

func TestAnOperatorCanStartAPartitionThatHasNoLogLeft(t *testing.T) {
	c := startCluster(t, 1, map[string]string{"unclean.leader.election.enable": "true"})
	c.create(orders.Topic, nil, []int32{0})
	c.brokers[0].write(orders, "lost")
	c.stopAll()
	c.start(0, t.TempDir())
	c.brokers[0].awaitOffline("without their logs")
	must(admin.ElectLeaders(t.Context(), c.brokers[0].client(), admin.ElectOptions{Topic: orders.Topic, Unclean: true}))
	c.awaitISR(orders, 0, 1)
	until(t, "no log is missing", func() bool { return !c.brokers[0].store.MayLackLogs() })
}

func TestAnEligibleReplicaLeadsWhenTheLastBrokerNeverReturns(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.create(orders.Topic, map[string]string{"min.insync.replicas": "2"}, []int32{0, 1, 2})
	c.brokers[0].write(orders, "committed")
	c.stopAll()
	c.startAgain(0, 1)
	c.awaitISR(orders, 1, 2)
	c.awaitRecords(orders, 1, 0, 1)
}

func TestAFailedLogIsCopiedAfreshOnlyFromAHealthyPeer(t *testing.T) {
	c := startCluster(t, 2, nil)
	lone := meta.PartitionID{Topic: "lone"}
	c.create(orders.Topic, nil, []int32{0, 1})
	c.create(lone.Topic, nil, []int32{0})
	b := c.brokers[0]
	for _, id := range []meta.PartitionID{orders, lone} {
		b.write(id, "precious")
		b.store.Log(id).Fail(errors.New("a segment has vanished"))
	}
	c.awaitISR(orders, 1, 2)
	c.awaitRecords(orders, 1, 0, 1)
	finding := b.awaitOffline("a segment has vanished")
	if causes := b.asideCauses(); !slices.Equal(causes, []logformat.AsideCause{logformat.AsideDamaged}) || !strings.HasPrefix(finding.Remedy, "restart broker 0") {
		t.Errorf("it set aside %v, and the remedy is %q", causes, finding.Remedy)
	}
	b.stop()
	c.startAgain(0)
	c.awaitRecords(lone, 1, 0)
}

func TestABrokerThatWasAwayDeletesOnlyRecordedGarbage(t *testing.T) {
	c := startCluster(t, 2, nil)
	for _, name := range []string{"deleted", "recreated", "moved", "unknown"} {
		c.create(name, nil, []int32{0, 1})
		c.brokers[0].write(meta.PartitionID{Topic: name}, "old")
	}
	b := c.brokers[0]
	c.brokers[1].stop()
	c.awaitISR(meta.PartitionID{Topic: "moved"}, 0, 1)
	b.deleteTopics("deleted,recreated")
	c.create("recreated", nil, []int32{0})
	move := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: "moved", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{0}}}},
	}}
	wantCode(t, ask[*kmsg.AlterPartitionAssignmentsResponse](b, move).Topics[0].Partitions[0].ErrorCode, nil)
	b.stop()
	c.setZnode(zkstore.TopicPath("unknown"), []byte(`{"version":1,"partitions":{"0":[0]}}`))
	c.setZnode(zkstore.StatePath(meta.PartitionID{Topic: "unknown"}), zkstore.EncodeState(meta.Leadership{LeaderEpoch: 5, ISR: []meta.BrokerID{0}}))

	c.startAgain(0, 1)
	session := c.zooKeeperSession()
	until(t, "the records are used up", func() bool {
		return len(must(session.Children(t.Context(), zkstore.ReplicaDeletionsPath(0))))+len(must(session.Children(t.Context(), zkstore.ReplicaDeletionsPath(1)))) == 0
	})
	if logs := c.brokers[1].store.Logs(); len(logs) != 1 || logs[0].ID().Topic != "unknown" || len(c.brokers[1].asideCauses()) > 0 {
		t.Errorf("broker 1 has %d logs, and has set aside %v", len(logs), c.brokers[1].asideCauses())
	}
}

// fillable is a volume that another program can fill.
type fillable struct {
	vfs.FS
	full *atomic.Bool
}

func (f fillable) Space(path string) (totalBytes, usableBytes int64, err error) {
	if f.full.Load() {
		return 1 << 30, 0, nil
	}
	return f.FS.Space(path)
}

func TestAFullDiskGivesUpItsLeadershipsAndResumesUnaided(t *testing.T) {
	c := startCluster(t, 1, nil)
	var full atomic.Bool
	c.disks, c.brokers = fillable{vfs.OS, &full}, append(c.brokers, nil)
	c.start(1, t.TempDir())
	lone := meta.PartitionID{Topic: "lone"}
	c.create(orders.Topic, nil, []int32{1, 0})
	c.create(lone.Topic, nil, []int32{1})
	b := c.brokers[1]
	b.write(lone, "before")

	full.Store(true)
	c.awaitISR(orders, 0, 1)
	c.brokers[0].write(orders, "meanwhile")
	wantCode(t, b.produce(lone, 9, batchOf(record.Builder{}, 0, "refused")).ErrorCode, kerr.KafkaStorageError)
	if end := b.listOffset(lone, -1, 1); end.ErrorCode != 0 || end.Offset != 1 {
		t.Errorf("a read on the full disk gave %+v", end)
	}

	full.Store(false)
	c.awaitRecords(orders, 1, 0, 1)
	b.write(lone, "after")
}

// The broker is told by hand, as if it had missed the deletion and the first word of the successor.
func TestADeletedTopicDoesNotOutliveItselfInItsSuccessor(t *testing.T) {
	c, b := startGroupCoordinator(t)
	jobs := meta.PartitionID{Topic: "jobs"}
	b.write(jobs, "deleted")
	wantCode(t, b.commitJobs(&kmsg.OffsetCommitRequest{Version: 9, Group: "team", Generation: -1}, 1, "")[0].ErrorCode, nil)
	record := zkstore.DeletedTopicPath(zkstore.DeletedID(b.store.Log(jobs).TopicID()))
	must(0, c.zooKeeperSession().Commit(t.Context(), zkclient.Create(record, nil)))

	successor, self := meta.TopicID{9}, b.view.Cluster().Brokers[0].Endpoints[0]
	ask[*kmsg.UpdateMetadataResponse](b, &kmsg.UpdateMetadataRequest{Version: 8, ControllerEpoch: 1, BrokerEpoch: -1,
		LiveBrokers: []kmsg.UpdateMetadataRequestLiveBroker{{Endpoints: []kmsg.UpdateMetadataRequestLiveBrokerEndpoint{{Host: self.Host, Port: self.Port}}}},
		TopicStates: []kmsg.UpdateMetadataRequestTopicState{{Topic: jobs.Topic, TopicID: successor, PartitionStates: []kmsg.UpdateMetadataRequestTopicPartition{{}}}},
	})
	ask[*kmsg.LeaderAndISRResponse](b, &kmsg.LeaderAndISRRequest{Version: 7, ControllerEpoch: 1, BrokerEpoch: -1,
		TopicStates: []kmsg.LeaderAndISRRequestTopicState{{Topic: jobs.Topic, TopicID: successor, PartitionStates: []kmsg.LeaderAndISRRequestTopicPartition{
			{LeaderEpoch: 1, ISR: []int32{0}, Replicas: []int32{0}},
		}}},
	})
	if log := b.store.Log(jobs); log.TopicID() != successor || log.LogEndOffset() != 0 {
		t.Errorf("the log has id %v and ends at %d", log.TopicID(), log.LogEndOffset())
	}
	b.wantGroupOffset(jobs, -1)
}

func TestTheELROutlastsALostTopicID(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"min.insync.replicas": "2"})
	c.create(orders.Topic, nil, []int32{0, 1})
	c.brokers[0].write(orders, "precious")
	c.brokers[1].stop()
	c.awaitISR(orders, 0, 1)
	c.brokers[0].stop()
	c.setZnode(zkstore.TopicPath(orders.Topic), []byte(`{"version":1,"partitions":{"0":[0,1]}}`))
	c.startAgain(1)
	c.awaitISR(orders, 1, 1)
}

func TestADeletionRecordedDuringAStartWithoutTheDiskIsKept(t *testing.T) {
	c := startCluster(t, 2, nil)
	id := c.create(orders.Topic, nil, []int32{0, 1})
	c.brokers[1].stop()
	c.brokers[0].deleteTopics(orders.Topic)
	session, folder, disk := c.zooKeeperSession(), zkstore.ReplicaDeletionsPath(1), c.brokers[1].dir
	records := func() []string { return must(session.Children(t.Context(), folder)) }
	must(0, session.Commit(t.Context(), zkclient.Delete(folder+"/"+records()[0], zkclient.AnyVersion)))
	record := func(topic string, id meta.TopicID) {
		must(0, session.Commit(t.Context(), zkstore.RecordReplicaDeletion(meta.ReplicaDeletion{Broker: 1, Topic: topic, TopicID: id})))
	}

	// The broker notes its session after it has read the records, and before it registers.
	c.disks = slowStart{vfs.OS, "klamm-session", sync.OnceFunc(func() { record(orders.Topic, id) })}
	c.start(1, t.TempDir())
	written := 1
	until(t, "a later record is carried out", func() bool { // those that come before the broker has caught up are kept too
		record(fmt.Sprint("later", written), meta.TopicID{7})
		written++
		return len(records()) < written
	})
	c.brokers[1].stop()
	c.disks = vfs.OS
	if c.start(1, disk); c.brokers[1].store.Log(orders) != nil {
		t.Error("the deleted topic's log is still on the disk that was missing")
	}
}
