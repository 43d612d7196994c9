package daemon

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/load"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/vfs"
	"klamm/daemon/internal/wire"
	"klamm/daemon/internal/zkclient"
	"klamm/daemon/internal/zkstore"
)

func askDocument[Answer any](b *testBroker, key kmsg.Key, question any) (answer Answer) {
	b.t.Helper()
	response := ask[*wire.DocumentResponse](b, wire.NewDocumentRequest(key, must(json.Marshal(question))))
	wantCode(b.t, response.ErrorCode, nil)
	if err := json.Unmarshal(response.Document, &answer); err != nil {
		b.t.Fatal(err)
	}
	return answer
}

func (b *testBroker) events() []events.Event {
	return events.Join(askDocument[events.Page](b, wire.DescribeEvents, events.Query{}).Events)
}

func (b *testBroker) awaitEvent(summary string) (found events.Event) {
	b.t.Helper()
	until(b.t, "there is an event that "+summary, func() bool {
		all := b.events()
		at := slices.IndexFunc(all, func(e events.Event) bool { return strings.Contains(e.Summary, summary) })
		if at >= 0 {
			found = all[at]
		}
		return at >= 0
	})
	return found
}

func (b *testBroker) journal() (page events.Page) {
	return must(events.Search(events.Journal{FS: vfs.OS, Dir: b.dir}.Backward(), events.Query{}, func(*events.Event) bool { return true }))
}

// forgetNotes leaves ZooKeeper only its last note, as time would, once the broker has copied the others.
func (b *testBroker) forgetNotes() {
	session := b.membership.session.Load()
	positions := must(session.NotePositions(b.t.Context(), nil))
	until(b.t, "the notes are copied", func() bool { return b.journal().End.Compare(positions[len(positions)-1]) >= 0 })
	if err := session.TrimEvents(b.t.Context(), time.Now().Add(time.Hour), time.Minute); err != nil {
		b.t.Fatal(err)
	}
}

func hasGap(all []events.Event) bool {
	return slices.ContainsFunc(all, func(e events.Event) bool { return e.Kind == events.Gap })
}

func TestABrokerCopiesFromOthersWhatZooKeeperHasForgottenOrElseShowsAGap(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.brokers = append(c.brokers, nil, nil)
	c.create("early", nil, []int32{0})
	c.brokers[0].awaitEvent("first leaders")
	c.brokers[0].forgetNotes()

	c.start(1, t.TempDir())
	until(t, "the new broker has it all on disk", func() bool {
		kept := c.brokers[1].journal().Events
		return len(kept) >= 4 && !hasGap(kept)
	})
	c.brokers[0].stop()
	c.brokers[1].awaitEvent("created topic early")
	c.brokers[1].forgetNotes()
	c.brokers[1].stop()

	c.start(2, t.TempDir())
	if first := c.brokers[2].events()[0]; first.Kind != events.Gap {
		t.Fatalf("a broker with nobody to ask begins with %+v", first)
	}
}

func TestEventsGoOnAfterZooKeeperHasLostThem(t *testing.T) {
	c := startCluster(t, 1, nil)
	b := c.brokers[0]
	c.create("before", nil, []int32{0})
	b.awaitEvent("first leaders")
	b.forgetNotes()
	session := b.membership.session.Load()
	paths := must(session.ListTree(t.Context(), zkstore.EventsPath))
	slices.Reverse(paths)
	if err := session.Commit(t.Context(), meta.Map(paths, func(path string) zkclient.Op { return zkclient.Delete(path, zkclient.AnyVersion) })...); err != nil {
		t.Fatal(err)
	}
	until(t, "the folder is back", func() bool { return must(session.LookUp(t.Context(), zkstore.EventsPath)).Exists })
	c.create("after", nil, []int32{0})
	b.awaitEvent("created topic before")
	b.awaitEvent("created topic after")
	b.awaitEvent("ZooKeeper lost its events")
}

func TestADecisionThatWasNeverRecordedIsAGap(t *testing.T) {
	c := startCluster(t, 1, nil)
	b := c.brokers[0]
	c.create(orders.Topic, nil, []int32{0})
	b.awaitEvent("first leaders")
	session := b.membership.session.Load()
	state := zkstore.EncodeState(meta.Leadership{Leader: 0, LeaderEpoch: 1, ISR: []meta.BrokerID{0}})
	if err := session.Commit(t.Context(), zkclient.Set(zkstore.StatePath(orders), state, 0), zkclient.Delete(zkstore.ControllerPath, zkclient.AnyVersion)); err != nil {
		t.Fatal(err)
	}
	if gap := b.awaitEvent("may be missing"); gap.Kind != events.Gap {
		t.Fatalf("got %+v", gap)
	}
}

func TestEventsAndLoadShowOnlyWhatTheCallerMayDescribe(t *testing.T) {
	b, _ := startWithVault(t)
	(&testCluster{t: t, brokers: []*testBroker{b}}).create("open", map[string]string{"retention.ms": "1234"}, []int32{0})
	b.write(meta.PartitionID{Topic: "open"}, "a")
	b.awaitEvent("set the offsets of group vault")
	until(t, "its leader is recorded", func() bool { return strings.Contains(fmt.Sprint(b.events()), "map[open:[0]]") })

	for grants, want := range map[string]string{
		"":                    "",
		"Describe Topic open": "created topic open",
		"Describe Topic open,DescribeConfigs Topic open":     "created topic open 1234",
		"Describe Group vault":                               "",
		"Describe Group vault,Describe Topic vault":          "created topic vault set the offsets of group vault",
		"Describe Topic open,Describe Cluster kafka-cluster": "created topic open",
	} {
		b.grant(strings.FieldsFunc(grants, func(r rune) bool { return r == ',' })...)
		seen := string(must(json.Marshal(b.events())))
		shown := slices.DeleteFunc([]string{"created topic open", "1234", "created topic vault", "set the offsets of group vault"}, func(text string) bool {
			return !strings.Contains(seen, `"`+text+`"`)
		})
		if strings.Join(shown, " ") != want || !strings.Contains(grants, vault) && strings.Contains(seen, vault) {
			t.Errorf("with %q it sees %s", grants, seen)
		}
	}
	b.grant("Describe Topic open", "Describe Cluster kafka-cluster")
	if partitions := askDocument[load.Report](b, wire.DescribeLoad, nil).Partitions; len(partitions) != 1 {
		t.Errorf("sees the load of %v", partitions)
	}
	times := askDocument[[]meta.RecordTime](b, wire.DescribeRecordTimes, []meta.RecordPlace{{Topic: "open"}, {Topic: "open", Offset: 1}, {Topic: vault}})
	if times[0].AgeMillis == nil || !times[1].None || times[2] != (meta.RecordTime{}) {
		t.Errorf("got %+v", times)
	}
}

func TestTrafficIsCountedOnceUnderItsOwnMeasure(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.create(orders.Topic, nil, []int32{0, 1})
	leader, batch := c.brokers[0], record.Builder{}
	batch.Add(record.Record{Value: []byte("first")})
	wantCode(t, leader.produce(orders, 11, batchOf(batch, 0, "second")).ErrorCode, nil)
	ask[*kmsg.FetchResponse](leader, &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
		{Topic: orders.Topic, Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1 << 20}}},
	}})
	until(t, "each measure has its share", func() bool {
		led, followed := leader.load.Partitions()[orders], c.brokers[1].load.Partitions()[orders]
		sizeBytes := float64(leader.store.Log(orders).SizeBytes())
		// The counts fade alike, but may have fallen into different seconds.
		near := func(got, want float64) bool { return got > 0.6*want && got < 1.6*want && want > 0 }
		return near(led[load.RecordsIn]/2, led[load.BytesIn]/sizeBytes) && near(led[load.RecordsOut]/2, led[load.BytesOut]/sizeBytes) &&
			led[load.CopyBytesOut] > 0 && led[load.CopyBytesIn] == 0 && followed[load.CopyBytesIn] > 0 && followed[load.BytesIn] == 0
	})
}
