package config

import "slices"

// codecs is in the order of their numbers in a batch.
var codecs = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}

func topicSettings(t *Topic) []setting {
	return slices.Concat(durabilitySettings(t), recordSettings(t), segmentSettings(t), retentionSettings(t))
}

func durabilitySettings(t *Topic) []setting {
	return []setting{
		{topic: "min.insync.replicas", name: "min.insync.replicas", kind: integer, preset: "1", allowed: atLeast(1), change: inFileOrLive, into: &t.MinISR,
			doc: "Writes with `acks=all` are refused while fewer replicas than this are in sync."},
		{topic: "unclean.leader.election.enable", name: "unclean.leader.election.enable", kind: boolean, preset: "false", change: inFileOrLive, into: &t.UncleanElection,
			doc: "Whether a replica that is behind may lead when no in-sync one is alive. That loses acknowledged records."},
		{topic: "flush.messages", name: "log.flush.interval.messages", kind: long, preset: longMax, allowed: atLeast(1), change: inFileOrLive, into: &t.FlushMessages,
			doc: "A log is synced to disk after this many records."},
		{topic: "flush.ms", name: "log.flush.interval.ms", kind: long, allowed: atLeast(0), change: inFileOrLive, into: &t.FlushInterval,
			doc: "A record is synced to disk within this time. If unset, `log.flush.scheduler.interval.ms`."},
		{topic: "leader.replication.throttled.replicas", kind: list, into: parsed(&t.LeaderThrottled, parseThrottledReplicas),
			doc: "The replicas whose sending is throttled: `PARTITION:BROKER`, separated by commas, or `*`."},
		{topic: "follower.replication.throttled.replicas", kind: list, into: parsed(&t.FollowerThrottled, parseThrottledReplicas),
			doc: "The replicas whose copying is throttled, in the same form."},
	}
}

func recordSettings(t *Topic) []setting {
	compression := func(value string) error {
		t.KeepCodec, t.Codec = value == "producer", int8(max(0, slices.Index(codecs, value)))
		return nil
	}
	timestamps := func(value string) error {
		t.LogAppendTime = value == "LogAppendTime"
		return nil
	}
	return []setting{
		{topic: "max.message.bytes", name: "message.max.bytes", kind: integer, preset: "1048588", allowed: atLeast(0), change: inFileOrLive, into: &t.MessageBytesMax,
			doc: "The largest batch accepted, after compression."},
		{topic: "compression.type", name: "compression.type", kind: text, preset: "producer", allowed: oneOf("producer").or(oneOf(codecs...)), change: inFileOrLive, into: compression,
			doc: "How batches are stored. `producer` keeps them as they came, which is the cheapest."},
		{topic: "compression.gzip.level", name: "compression.gzip.level", since: Kafka38, kind: integer, preset: "-1", allowed: oneOf("-1").or(between(1, 9)), change: inFileOrLive, into: &t.GzipLevel,
			doc: "The effort spent when the broker compresses with gzip."},
		{topic: "compression.lz4.level", name: "compression.lz4.level", since: Kafka38, kind: integer, preset: "9", allowed: between(1, 17), change: inFileOrLive, into: &t.LZ4Level,
			doc: "The same for lz4. Up to the default, 9, it uses its fast mode."},
		{topic: "compression.zstd.level", name: "compression.zstd.level", since: Kafka38, kind: integer, preset: "3", allowed: between(-131072, 22), change: inFileOrLive, into: &t.ZstdLevel,
			doc: "The same for zstd, rounded to one of four levels."},
		{topic: "message.timestamp.type", name: "log.message.timestamp.type", kind: text, preset: "CreateTime", allowed: oneOf("CreateTime", "LogAppendTime"), change: inFileOrLive, into: timestamps,
			doc: "Whether records carry the producer's time or the leader's."},
		{topic: "message.timestamp.before.max.ms", name: "log.message.timestamp.before.max.ms", since: Kafka36, kind: long, preset: longMax, allowed: atLeast(0), change: inFileOrLive, into: &t.TimestampBeforeMax,
			doc: "A record further in the past than this is refused."},
		{topic: "message.timestamp.after.max.ms", name: "log.message.timestamp.after.max.ms", since: Kafka36, kind: long, preset: longMax, allowed: atLeast(0), change: inFileOrLive, into: &t.TimestampAfterMax,
			doc: "A record further in the future than this is refused."},
		{topic: "message.timestamp.difference.max.ms", name: "log.message.timestamp.difference.max.ms", kind: long, preset: longMax, allowed: atLeast(0), change: inFileOrLive, into: &t.timestampDifferenceMax,
			doc: "Stands in for whichever of the two limits above is left at its default."},
		{topic: messageFormatSetting, name: "log.message.format.version", kind: text, preset: messageFormatPreset, inert: true, into: parsed(new(Release), parseRelease),
			doc: "Records are always stored in format 2, that of Kafka 0.11 and later. With `inter.broker.protocol.version=2.8` the default is `2.8-IV1`."},
		{topic: "message.downconversion.enable", name: "log.message.downconversion.enable", kind: boolean, preset: "true", change: inFileOrLive, inert: true,
			doc: "Records are never converted to an older format."},
	}
}

func segmentSettings(t *Topic) []setting {
	return []setting{
		{topic: "segment.bytes", name: "log.segment.bytes", kind: integer, preset: "1073741824", allowed: atLeast(14), change: inFileOrLive, into: &t.SegmentBytes,
			doc: "A new segment file is begun at this size."},
		{topic: "segment.ms", name: "log.roll.ms", kind: long, allowed: atLeast(1), change: inFileOrLive, into: &t.SegmentAge,
			doc: "A new segment file is begun at this age."},
		{name: "log.roll.hours", synonymOf: "log.roll.ms", kind: integer, preset: "168", allowed: atLeast(1),
			doc: "Read if `log.roll.ms` is unset."},
		{topic: "segment.jitter.ms", name: "log.roll.jitter.ms", kind: long, allowed: atLeast(0), change: inFileOrLive, into: &t.SegmentJitter,
			doc: "Up to this much is taken off that age at random, so that logs do not all roll together."},
		{name: "log.roll.jitter.hours", synonymOf: "log.roll.jitter.ms", kind: integer, preset: "0", allowed: atLeast(0),
			doc: "Read if `log.roll.jitter.ms` is unset."},
		{topic: "segment.index.bytes", name: "log.index.size.max.bytes", kind: integer, preset: "10485760", allowed: atLeast(4), change: inFileOrLive, into: &t.SegmentIndexBytes,
			doc: "A new segment file is begun when an index reaches this size."},
		{topic: "index.interval.bytes", name: "log.index.interval.bytes", kind: integer, preset: "4096", allowed: atLeast(0), change: inFileOrLive, into: &t.IndexIntervalBytes,
			doc: "Bytes of records between two index entries."},
		{topic: "file.delete.delay.ms", name: "log.segment.delete.delay.ms", kind: long, preset: "60000", allowed: atLeast(0), change: inFileOrLive, into: &t.FileDeleteDelay,
			doc: "How long deleted data stays on the disk."},
		{topic: "preallocate", name: "log.preallocate", kind: boolean, preset: "false", change: inFileOrLive, inert: true,
			doc: "Segment files always grow as they are written."},
	}
}

func retentionSettings(t *Topic) []setting {
	policy := func(value string) error {
		policies := SplitList(value)
		t.Compact, t.Delete = slices.Contains(policies, "compact"), slices.Contains(policies, "delete")
		return nil
	}
	notZero := rule{"negative or at least 1", func(value string) bool { return !between(0, 0).allows(value) }}
	off := rule{"false, as there is no remote storage", func(value string) bool { return !isTrue(value) }}
	return []setting{
		{topic: "cleanup.policy", name: "log.cleanup.policy", kind: list, preset: "delete", allowed: anyOf("compact", "delete"), change: inFileOrLive, into: policy,
			doc: "`delete` applies retention. `compact` keeps the latest record of each key, and refuses records that have none. A topic may have both."},
		{topic: "retention.ms", name: "log.retention.ms", kind: long, allowed: notZero, topicAllowed: atLeast(-1), change: inFileOrLive, into: &t.Retention,
			doc: "Segments older than this are deleted. -1 is never. A topic may also say 0."},
		{name: "log.retention.minutes", synonymOf: "log.retention.ms", kind: integer, allowed: notZero,
			doc: "Read if `log.retention.ms` is unset."},
		{name: "log.retention.hours", synonymOf: "log.retention.ms", kind: integer, preset: "168", allowed: notZero,
			doc: "Read if `log.retention.minutes` is unset too."},
		{topic: "retention.bytes", name: "log.retention.bytes", kind: long, preset: "-1", change: inFileOrLive, into: &t.RetentionBytes,
			doc: "The oldest segments are deleted while a partition is larger than this. -1 is no limit."},
		{topic: "delete.retention.ms", name: "log.cleaner.delete.retention.ms", kind: long, preset: "86400000", allowed: atLeast(0), change: inFileOrLive, into: &t.TombstoneRetention,
			doc: "How long compaction keeps a record that marks its key as deleted."},
		{topic: "min.compaction.lag.ms", name: "log.cleaner.min.compaction.lag.ms", kind: long, preset: "0", allowed: atLeast(0), change: inFileOrLive, into: &t.CompactionLagMin,
			doc: "Records younger than this are not compacted."},
		{topic: "max.compaction.lag.ms", name: "log.cleaner.max.compaction.lag.ms", kind: long, preset: longMax, allowed: atLeast(1), change: inFileOrLive, into: &t.CompactionLagMax,
			doc: "A record this old makes its log due for compaction."},
		{topic: "min.cleanable.dirty.ratio", name: "log.cleaner.min.cleanable.ratio", kind: double, preset: "0.5", allowed: between(0, 1), change: inFileOrLive, into: &t.DirtyRatioMin,
			doc: "A log is due for compaction once this share of it is new."},
		{topic: "remote.storage.enable", since: Kafka30, kind: boolean, preset: "false", allowed: off, inert: true,
			doc: "Kafka's tiered storage."},
		{topic: "remote.log.copy.disable", since: Kafka39, kind: boolean, preset: "false", inert: true,
			doc: "Belongs to tiered storage."},
		{topic: "remote.log.delete.on.disable", since: Kafka39, kind: boolean, preset: "false", inert: true,
			doc: "Belongs to tiered storage."},
		{topic: "local.retention.ms", name: "log.local.retention.ms", since: Kafka30, kind: long, preset: "-2", allowed: atLeast(-2), change: inFileOrLive, inert: true,
			doc: "Belongs to tiered storage."},
		{topic: "local.retention.bytes", name: "log.local.retention.bytes", since: Kafka30, kind: long, preset: "-2", allowed: atLeast(-2), change: inFileOrLive, inert: true,
			doc: "Belongs to tiered storage."},
	}
}
