package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// Forever stands for every duration that time.Duration cannot hold.
	// Compare elapsed time with it; adding to it overflows.
	Forever time.Duration = math.MaxInt64
	// Unthrottled is the replication rate while no throttle is set.
	Unthrottled int64 = math.MaxInt64
)

// Topic is a topic's overrides laid over its broker's defaults. It is never modified once it is shared.
type Topic struct {
	SegmentBytes       int64
	SegmentAge         time.Duration
	SegmentJitter      time.Duration
	SegmentIndexBytes  int
	IndexIntervalBytes int
	FlushMessages      int64
	FlushInterval      time.Duration // Forever by default
	FileDeleteDelay    time.Duration

	MessageBytesMax    int
	KeepCodec          bool // compression.type is "producer"
	Codec              int8 // as numbered in a batch, so record.Codec(Codec); meaningless if KeepCodec
	GzipLevel          int
	LZ4Level           int
	ZstdLevel          int
	LogAppendTime      bool
	TimestampBeforeMax int64 // milliseconds
	TimestampAfterMax  int64 // milliseconds

	MinISR            int
	UncleanElection   bool
	LeaderThrottled   ThrottledReplicas
	FollowerThrottled ThrottledReplicas

	Compact, Delete    bool
	Retention          time.Duration // Forever if unlimited
	RetentionBytes     int64         // negative if unlimited
	TombstoneRetention time.Duration
	CompactionLagMin   time.Duration
	CompactionLagMax   time.Duration
	DirtyRatioMin      float64
	// RetentionFaulty says that the fields above may not be what was asked for, so nothing may be removed by them.
	RetentionFaulty bool

	timestampDifferenceMax int64
}

// Topic lays overrides over the broker's defaults. Its error lists every fault.
func (b *Broker) Topic(overrides map[string]string) (*Topic, error) {
	if err := b.CheckTopicChange(nil, overrides); err != nil {
		return nil, err
	}
	topic, _, err := b.siftTopic(overrides)
	return topic, err
}

// CheckTopicChange lists every fault in replacing a topic's stored overrides
// with the wanted ones. Entries that stay as they are do not count against it.
func (b *Broker) CheckTopicChange(stored, wanted map[string]string) error {
	_, err := sift(changed(stored, wanted), b.InterBrokerProtocol.checkTopicEntry)
	if good, _ := sift(wanted, checkTopicEntry); !maps.Equal(stored, wanted) {
		err = errors.Join(err, b.checkCompactionLags(good))
	}
	return err
}

// siftTopic builds a topic from the good overrides, returns those, and reports the rest.
func (b *Broker) siftTopic(overrides map[string]string) (*Topic, map[string]string, error) {
	good, faults := sift(overrides, checkTopicEntry)
	topic := new(Topic)
	for _, row := range topicSettings(topic) {
		if value, set := good[row.topic]; set {
			faults = errors.Join(faults, row.assign(row.topic, value))
		} else {
			faults = errors.Join(faults, b.layers.fill(&row))
		}
	}
	topic.resolveTimestampLimits()
	return topic, good, faults
}

func (t *Topic) resolveTimestampLimits() {
	for _, limit := range []*int64{&t.TimestampBeforeMax, &t.TimestampAfterMax} {
		if *limit == math.MaxInt64 {
			*limit = t.timestampDifferenceMax
		}
	}
}

func (b *Broker) checkCompactionLags(overrides map[string]string) error {
	least, most := b.wholeValue(overrides, catalog.topic["min.compaction.lag.ms"]), b.wholeValue(overrides, catalog.topic["max.compaction.lag.ms"])
	if least > most {
		return fmt.Errorf("min.compaction.lag.ms (%d) is above max.compaction.lag.ms (%d); lower the one or raise the other", least, most)
	}
	return nil
}

func checkTopicEntry(name, value string) error {
	if catalog.topic[name] == nil {
		if row := catalog.broker[name]; row != nil {
			if topicName := cmp.Or(catalog.broker[row.synonymOf], row).topic; topicName != "" {
				return fmt.Errorf("%s is a broker's setting; for a topic use %s", name, topicName)
			}
			return fmt.Errorf("%s is a broker's setting, which a topic cannot override", name)
		}
		return fmt.Errorf("unknown topic setting %s", Unknown{name, nearest(name, slices.Collect(maps.Keys(catalog.topic)))})
	}
	// Some syntax is checked only by parsing it, so parse into a topic that is thrown away.
	rows := topicSettings(new(Topic))
	row := rows[slices.IndexFunc(rows, func(row setting) bool { return row.topic == name })]
	if err := row.check(name, value); err != nil {
		return err
	}
	return row.assign(name, value)
}

// CodecLevel is the compression level that goes with Codec, or 0 if it has none.
func (t *Topic) CodecLevel() int {
	switch codecs[t.Codec] {
	case "gzip":
		return t.GzipLevel
	case "lz4":
		return t.LZ4Level
	case "zstd":
		return t.ZstdLevel
	}
	return 0
}
