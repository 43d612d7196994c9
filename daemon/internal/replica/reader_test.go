package replica

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/record"
	"klamm/daemon/internal/wire"
)

// leadAlone has broker 0 lead further partitions of the topic, with no followers.
func (c *trio) leadAlone(count int32) (partitions []*Partition) {
	for index := range count {
		outcome := c.brokers[0].ApplyLeaderAndISR([]Role{{
			ID: meta.PartitionID{Topic: orders.Topic, Index: index}, TopicID: ordersID, New: true,
			Assignment: meta.Assignment{Replicas: ids(0)}, Leadership: meta.Leadership{ISR: ids(0)},
		}})[0]
		partitions = append(partitions, must(outcome.Partition, outcome.Err))
	}
	return partitions
}

func consumerOf(n *node, partitions []*Partition) *Reader {
	reader := n.NewReader(meta.NoBroker)
	for _, p := range partitions {
		reader.Seek(Target{Partition: p.ID()}, Position{FetchPosition: consumerAt(0), BytesMax: 1 << 20})
	}
	return reader
}

func TestALongPollEndsWithEnoughDataAndSkipsIdlePartitions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTrio(t, nil)
		partitions := c.leadAlone(50)
		reader := consumerOf(c.brokers[0], partitions)
		params := FetchParams{BytesMin: 2 * len(batchOf("a")), BytesMax: 1 << 20, WaitMax: time.Minute}
		if first := reader.Fetch(t.Context(), params); len(first) != 50 || len(reader.queue) != 0 {
			t.Fatalf("the first fetch reported %d partitions and left %d to look at", len(first), len(reader.queue))
		}

		answers := make(chan []wire.FetchedPartition, 1)
		go func() { answers <- reader.Fetch(t.Context(), params) }()
		for _, wantAnswers := range []int{0, 1} {
			must(partitions[7].Append(batchOf("a"), AcksAll))
			synctest.Wait()
			if len(answers) != wantAnswers {
				t.Fatalf("%d answers, want %d", len(answers), wantAnswers)
			}
		}
		if news := <-answers; len(news) != 1 || news[0].Partition.Index != 7 || news[0].Records.Length != params.BytesMin {
			t.Fatalf("got %+v", news)
		}
		reader.Close()
		if len(partitions[7].cursors) > 0 {
			t.Error("a closed reader is still attached")
		}
	})
}

func TestPartitionsTakeTurnsWhenAResponseHoldsOnlyOne(t *testing.T) {
	c := newTrio(t, nil)
	partitions := c.leadAlone(3)
	for _, p := range partitions {
		must(p.Append(batchOf("larger than the limit"), AcksAll))
	}
	reader := consumerOf(c.brokers[0], partitions)
	for turn := range int32(6) {
		var served []int32
		for _, news := range reader.Fetch(t.Context(), FetchParams{BytesMax: 1}) {
			if news.Records.Length > 0 {
				served = append(served, news.Partition.Index)
			}
		}
		if len(served) != 1 || served[0] != turn%3 {
			t.Fatalf("fetch %d served partitions %v", turn, served)
		}
	}
}

func TestTheLeaderThrottlePacesOnlyAFollowerThatIsCatchingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, batches, batchBytes = 100_000, 100, 10_000
		c := newTrio(t, nil)
		leader := c.brokers[0]
		wantError(t, leader.Settings.SetBroker(map[string]string{"leader.replication.throttled.rate": "100000"}), nil)
		wantError(t, leader.Settings.SetTopic(orders.Topic, map[string]string{"leader.replication.throttled.replicas": "0:0"}), nil)
		c.elect(0, ids(0, 1))
		for range batches {
			leader.write(AcksLeader, strings.Repeat("x", batchBytes))
		}
		copyTime := func(id int) time.Duration {
			began, follower, reader := time.Now(), c.brokers[id].partition(), leader.NewReader(meta.BrokerID(id))
			defer reader.Close()
			for tail := follower.FetchPosition(0); tail.Offset < batches; tail = follower.FetchPosition(0) {
				reader.Seek(Target{Partition: orders}, Position{FetchPosition: tail, BytesMax: 1 << 20})
				answer := reader.Fetch(t.Context(), FetchParams{BytesMin: 1, BytesMax: 1 << 20, WaitMax: time.Second, Full: true})[0]
				wantError(t, follower.Replicate(tail, bytesOf(answer.Records), LeaderOffsets{HighWatermark: answer.HighWatermark}), nil)
			}
			return time.Since(began)
		}
		if took := copyTime(1); took != 0 {
			t.Errorf("an in-sync follower was held for %v", took)
		}
		c.pull(1)
		if took, want := copyTime(2), batches*batchBytes/rate*time.Second; (took - want).Abs() > want/20 {
			t.Errorf("the copy took %v of simulated time, want about %v", took, want)
		}
	})
}

func BenchmarkWriteAndFetchAmongIdlePartitions(b *testing.B) {
	c := newTrio(b, nil)
	partitions := c.leadAlone(10_000)
	reader, batch := consumerOf(c.brokers[0], partitions), batchOf("a")
	for b.Loop() {
		record.Batch(batch).SetBaseOffset(0) // the last append stamped it
		receipt := must(partitions[0].Append(batch, AcksAll))
		reader.Seek(Target{Partition: orders}, Position{FetchPosition: consumerAt(receipt.BaseOffset), BytesMax: 1 << 20})
		reader.Fetch(b.Context(), FetchParams{BytesMax: 1 << 20})
	}
}

func TestACoordinatorsRecordWakesFollowersOnceItIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const waitMax = time.Second
		c := newTrio(t, nil)
		c.elect(0, ids(0, 1))
		leaderLog, _ := c.brokers[0].partition().Lead()
		reader := c.brokers[0].NewReader(1)
		defer reader.Close()
		for end, want := range []time.Duration{0, waitMax} {
			reader.Seek(Target{Partition: orders}, Position{FetchPosition: FetchPosition{Offset: meta.Offset(end)}, BytesMax: 1 << 20})
			began, answers := time.Now(), make(chan []wire.FetchedPartition)
			go func() {
				answers <- reader.Fetch(t.Context(), FetchParams{BytesMin: 1, BytesMax: 1 << 20, WaitMax: waitMax})
			}()
			synctest.Wait()
			wantError(t, leaderLog.Append(batchOf("a"), nil), nil)
			if want == 0 {
				leaderLog.Watch(meta.Offset(end+1), make(chan struct{}, 1))
			}
			if news := <-answers; len(news) != 1 || news[0].Records.Length == 0 || time.Since(began) != want {
				t.Fatalf("got %+v after %v, want the record after %v", news, time.Since(began), want)
			}
		}
	})
}
