package config

func groupSettings(g *Groups) []setting {
	return []setting{
		{name: "group.min.session.timeout.ms", kind: integer, preset: "6000", allowed: atLeast(0), into: &g.SessionTimeoutMin,
			doc: "The shortest session timeout a member may ask for."},
		{name: "group.max.session.timeout.ms", kind: integer, preset: "1800000", allowed: atLeast(0), into: &g.SessionTimeoutMax,
			doc: "The longest session timeout a member may ask for."},
		{name: "group.initial.rebalance.delay.ms", kind: integer, preset: "3000", allowed: atLeast(0), into: &g.InitialRebalanceDelay,
			doc: "How long an empty group waits for more members before its first assignment."},
		{name: "group.max.size", kind: integer, preset: intMax, allowed: atLeast(1), into: &g.MembersMax,
			doc: "The most members in one group."},
	}
}

func offsetSettings(o *Offsets) []setting {
	return []setting{
		{name: "offsets.topic.num.partitions", kind: integer, preset: "50", allowed: atLeast(1), into: &o.Partitions,
			doc: "The partitions of `__consumer_offsets` when it is created."},
		{name: "offsets.topic.replication.factor", kind: short, preset: "3", allowed: atLeast(1), into: &o.ReplicationFactor,
			doc: "Its replicas."},
		{name: "offsets.topic.segment.bytes", kind: integer, preset: "104857600", allowed: atLeast(1), into: &o.SegmentBytes,
			doc: "Its `segment.bytes`."},
		{name: "offsets.topic.compression.codec", kind: integer, preset: "0", allowed: between(0, 4), into: &o.Codec,
			doc: "How its batches are compressed: 0 not at all, 1 gzip, 2 snappy, 3 lz4, 4 zstd."},
		{name: "offsets.load.buffer.size", kind: integer, preset: "5242880", allowed: atLeast(1), into: &o.LoadBufferBytes,
			doc: "Bytes read at a time while a new coordinator loads it."},
		{name: "offset.metadata.max.bytes", kind: integer, preset: "4096", allowed: atLeast(0), into: &o.MetadataBytesMax,
			doc: "The longest note that may accompany a committed offset."},
		{name: "offsets.commit.timeout.ms", kind: integer, preset: "5000", allowed: atLeast(1), into: &o.CommitTimeout,
			doc: "How long a commit may wait to be replicated."},
		{name: "offsets.retention.minutes", kind: integer, preset: "10080", allowed: atLeast(1), into: &o.Retention,
			doc: "How long the offsets of a group with no members are kept."},
		{name: "offsets.retention.check.interval.ms", kind: long, preset: "600000", allowed: atLeast(1), into: &o.RetentionCheckInterval,
			doc: "How often such offsets are looked for."},
	}
}

func transactionSettings(t *Transactions) []setting {
	return []setting{
		{name: "transaction.state.log.num.partitions", kind: integer, preset: "50", allowed: atLeast(1), into: &t.Partitions,
			doc: "The partitions of `__transaction_state` when it is created."},
		{name: "transaction.state.log.replication.factor", kind: short, preset: "3", allowed: atLeast(1), into: &t.ReplicationFactor,
			doc: "Its replicas."},
		{name: "transaction.state.log.min.isr", kind: integer, preset: "2", allowed: atLeast(1), into: &t.MinISR,
			doc: "Its `min.insync.replicas`."},
		{name: "transaction.state.log.segment.bytes", kind: integer, preset: "104857600", allowed: atLeast(1), into: &t.SegmentBytes,
			doc: "Its `segment.bytes`."},
		{name: "transaction.state.log.load.buffer.size", kind: integer, preset: "5242880", allowed: atLeast(1), into: &t.LoadBufferBytes,
			doc: "Bytes read at a time while a new coordinator loads it."},
		{name: "transaction.max.timeout.ms", kind: integer, preset: "900000", allowed: atLeast(1), into: &t.TimeoutMax,
			doc: "The longest transaction timeout a producer may ask for."},
		{name: "transactional.id.expiration.ms", kind: integer, preset: "604800000", allowed: atLeast(1), into: &t.IDExpiration,
			doc: "How long an unused transactional id is remembered."},
		{name: "transaction.abort.timed.out.transaction.cleanup.interval.ms", kind: integer, preset: "10000", allowed: atLeast(1), into: &t.AbortCheckInterval,
			doc: "How often overdue transactions are aborted."},
		{name: "transaction.remove.expired.transaction.cleanup.interval.ms", kind: integer, preset: "3600000", allowed: atLeast(1), into: &t.ExpiryCheckInterval,
			doc: "How often unused transactional ids are forgotten."},
		{name: "transaction.partition.verification.enable", kind: boolean, preset: "true", change: inFileOrLive, into: &t.VerifyPartitions,
			doc: "Whether a leader confirms that a partition belongs to a transaction before writing to it."},
	}
}
