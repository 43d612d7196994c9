package config

import (
	"errors"
	"testing"
)

func TestRetentionIsFaultyUntilItsSettingsParse(t *testing.T) {
	garbled := errors.New("garbled")
	topic := func(text string) func(*Live) error {
		return func(l *Live) error { return l.SetTopic("a", entries(text)) }
	}
	broker := func(text string) func(*Live) error {
		return func(l *Live) error { return l.SetBroker(entries(text)) }
	}
	cluster := func(text string) func(*Live) error {
		return func(l *Live) error { return l.SetClusterDefault(entries(text)) }
	}
	for name, test := range map[string]struct {
		spoil, mend func(*Live) error
		everyTopic  bool
	}{
		"retention":          {topic("retention.ms=never"), topic("retention.ms=-1"), false},
		"policy":             {topic("cleanup.policy=compacted"), func(l *Live) error { return l.SetTopic("a", nil) }, false},
		"compaction":         {topic("min.compaction.lag.ms=1d"), topic("flush.ms=1"), false},
		"unreadable topic":   {func(l *Live) error { return l.TopicUnreadable("a", garbled) }, topic("flush.ms=1"), false},
		"broker":             {broker("log.retention.ms=never"), broker("log.retention.ms=-1"), true},
		"cluster":            {cluster("log.cleanup.policy=keep"), cluster("log.cleanup.policy=compact"), true},
		"unreadable broker":  {func(l *Live) error { return l.BrokerUnreadable(garbled) }, broker("log.retention.ms=-1"), true},
		"unreadable cluster": {func(l *Live) error { return l.ClusterDefaultUnreadable(garbled) }, cluster("log.retention.ms=-1"), true},
	} {
		t.Run(name, func(t *testing.T) {
			live := NewLive(Defaults())
			handle := live.TopicHandle("a")
			expect := func(err error, own, others bool) {
				t.Helper()
				got := [3]bool{handle().RetentionFaulty, live.Topic("overridden").RetentionFaulty, live.Topic("plain").RetentionFaulty}
				if want := [3]bool{own, others, others}; err != nil || got != want {
					t.Fatalf("got %v and %v, want %v", got, err, want)
				}
			}
			expect(live.SetTopic("overridden", entries("flush.ms=1")), false, false)
			wantFault(t, test.spoil(live), "suspended")
			expect(live.SetTopic("overridden", entries("flush.ms=2")), true, test.everyTopic)
			if !test.everyTopic {
				expect(live.SetBroker(nil), true, false)
			}
			expect(test.mend(live), false, false)
		})
	}
}

func TestOtherFaultsLeaveRetentionAlone(t *testing.T) {
	live := NewLive(Defaults())
	wantFault(t, live.SetTopic("a", entries("retention.ms=5 segment.bytes=big")), "segment.bytes")
	wantFault(t, live.SetBroker(entries("num.partitions=9")), "num.partitions")
	if live.Topic("a").RetentionFaulty {
		t.Error("retention is suspended")
	}
}
