package config

import (
	"os"
	"strconv"
	"sync"
	"testing"
)

func TestLiveLayers(t *testing.T) {
	live := NewLive(mustParse(t, "min.insync.replicas=2"))
	handle := live.TopicHandle("a")
	expect := func(err error, want int) {
		t.Helper()
		if err != nil || handle().MinISR != want || live.Topic("a").MinISR != want {
			t.Fatalf("got %d by handle, %d by name and %v, want %d", handle().MinISR, live.Topic("a").MinISR, err, want)
		}
	}
	expect(nil, 2)
	expect(live.SetTopic("a", entries("flush.ms=1")), 2)
	expect(live.SetClusterDefault(entries("min.insync.replicas=3")), 3)
	expect(live.SetBroker(entries("min.insync.replicas=4")), 4)
	expect(live.SetTopic("a", entries("min.insync.replicas=5")), 5)
	expect(live.SetTopic("a", nil), 4)
	expect(live.SetBroker(nil), 3)
	expect(live.SetClusterDefault(nil), 2)
}

func TestLiveSkipsBadEntries(t *testing.T) {
	static := Defaults()
	live := NewLive(static)
	wantFault(t, live.SetTopic("a", entries("min.insync.replicas=2 segment.bytes=big")), "topic a", "segment.bytes")
	if topic := live.Topic("a"); topic.MinISR != 2 || topic.SegmentBytes != 1<<30 {
		t.Errorf("got %+v", topic)
	}
	wantFault(t, live.SetBroker(entries("leader.replication.throttled.rate=7 num.partitions=9 num.io.threads=1")), "num.partitions")
	if b := live.Broker(); b.LeaderThrottledRate != 7 || b.DefaultPartitions != 1 || static.LeaderThrottledRate != Unthrottled {
		t.Errorf("got %+v", b)
	}
	if err := live.SetBroker(nil); err != nil || live.Broker().LeaderThrottledRate != Unthrottled {
		t.Errorf("the throttle outlived its override: %v", err)
	}
}

func TestLiveReadsDoNotAllocate(t *testing.T) {
	live := NewLive(Defaults())
	name := "topic-" + strconv.Itoa(os.Getpid()) // not a constant, which would be boxed for free
	if err := live.SetTopic(name, entries("flush.ms=1")); err != nil {
		t.Fatal(err)
	}
	handle := live.TopicHandle(name)
	if count := testing.AllocsPerRun(10, func() { _, _, _, _ = live.Broker(), live.Topic(name), live.Topic(name[1:]), handle() }); count > 0 {
		t.Errorf("%v allocations", count)
	}
}

func TestHandleNeverMissesAFinishedChange(t *testing.T) {
	live := NewLive(Defaults())
	handle := live.TopicHandle("a")
	stop := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				handle()
			}
		}
	})
	for want := 1; want <= 200; want++ {
		err := live.SetTopic("a", map[string]string{"min.insync.replicas": strconv.Itoa(want)})
		if got := handle().MinISR; got != want || err != nil {
			t.Errorf("got %d and %v, want %d", got, err, want)
		}
	}
	close(stop)
	reader.Wait()
}
