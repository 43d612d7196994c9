package config

func identitySettings(b *Broker) []setting {
	return []setting{
		{name: "broker.id", kind: integer, preset: "-1", allowed: atLeast(-1), into: &b.ID,
			doc: "This broker's id. With -1 it keeps the id in its log directories, or is given a new one."},
		{name: "node.id", synonymOf: "broker.id", kind: integer, preset: "-1", allowed: atLeast(-1),
			doc: "Another name for `broker.id`. If both are set they must agree."},
		{name: "broker.id.generation.enable", kind: boolean, preset: "true", into: &b.GenerateID,
			doc: "Whether a broker with no id may draw one from ZooKeeper."},
		{name: "reserved.broker.max.id", kind: integer, preset: "1000", allowed: atLeast(0), into: &b.ReservedIDMax,
			doc: "Ids up to this one are for you to choose; generated ids lie above it."},
		{name: "broker.rack", kind: text, into: &b.Rack,
			doc: "The rack or zone. New partitions are spread over as many as possible."},
		{name: "inter.broker.protocol.version", kind: text, preset: "3.9-IV0", into: parsed(&b.InterBrokerProtocol, parseProtocolRelease),
			doc: "The oldest Kafka release among the cluster's brokers, from 2.8 to 3.9. It limits what this broker sends to the others, and [which settings are stored](configs.md#what-is-stored)."},
	}
}

// The rows with no field are read together by resolveListeners.
func networkSettings(b *Broker) []setting {
	return []setting{
		{name: "listeners", kind: text, preset: "PLAINTEXT://:9092", change: inFileOrPerBroker,
			doc: "Where to accept connections: `NAME://HOST:PORT`, separated by commas. An empty host is every interface, and port 0 is any free port. They can be [added and removed](addresses.md#changing-listeners) while a broker runs."},
		{name: "advertised.listeners", kind: text, change: inFileOrPerBroker,
			doc: "The addresses given to clients and other brokers. If unset, those of `listeners`. An empty host is this machine's [canonical name](addresses.md#the-canonical-name)."},
		{name: "listener.security.protocol.map", kind: text, preset: "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL", change: inFileOrPerBroker,
			doc: "`NAME:PROTOCOL` for each listener. See [security](security.md)."},
		{name: "inter.broker.listener.name", kind: text,
			doc: "The listener on which brokers reach each other."},
		{name: "security.inter.broker.protocol", synonymOf: "inter.broker.listener.name", kind: text, preset: "PLAINTEXT",
			allowed: oneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
			doc:     "Picks the listener named like this protocol for traffic between brokers. Set this or `inter.broker.listener.name`, not both."},
		{name: "control.plane.listener.name", kind: text,
			doc: "A separate listener for the controller's commands."},
		{name: "host.name", kind: text,
			doc: "Kafka 2.8's way to name the host to bind. [Often ignored](addresses.md#host-and-port-settings)."},
		{name: "port", kind: text,
			doc: "Kafka 2.8's way to name the port to bind. [Often ignored](addresses.md#host-and-port-settings)."},
		{name: "advertised.host.name", kind: text,
			doc: "Kafka 2.8's way to name the advertised host. [Often ignored](addresses.md#host-and-port-settings)."},
		{name: "advertised.port", kind: text,
			doc: "Kafka 2.8's way to name the advertised port. [Often ignored](addresses.md#host-and-port-settings)."},
		{name: "klamm.http.address", kind: text, into: &b.HTTPAddress,
			doc: "`HOST:PORT` on which to serve [metrics and probes](monitoring.md), without authentication. If unset, there is no HTTP listener."},
		{name: "klamm.http.pprof.enable", kind: boolean, preset: "false", into: &b.HTTPProfiles,
			doc: "Whether the HTTP listener also serves Go's profiles, under `/debug/pprof/`."},
		{name: "klamm.events.retention.ms", kind: long, preset: "2592000000", allowed: atLeast(60000), into: &b.EventsRetention,
			doc: "For how long a broker keeps the cluster's [events](events.md)."},
		{name: "klamm.events.retention.bytes", kind: long, preset: "67108864", allowed: atLeast(1 << 20), into: &b.EventsRetentionBytes,
			doc: "How much room they may take on its disk."},
		{name: "socket.request.max.bytes", kind: integer, preset: "104857600", allowed: atLeast(1), into: &b.RequestBytesMax,
			doc: "The largest request accepted."},
		{name: "queued.max.request.bytes", kind: long, preset: "-1", into: &b.QueuedRequestBytesMax,
			doc: "The memory that clients' requests in progress may hold; reading pauses beyond it, and stalled requests are dropped. Traffic between brokers has as much again. With -1 the broker chooses."},
		{name: "connections.max.idle.ms", kind: long, preset: "600000", allowed: oneOf("-1").or(atLeast(1)), into: &b.ConnectionIdleMax,
			doc: "A connection silent for this long is closed. -1 is never."},
		{name: "max.connections", kind: integer, preset: intMax, allowed: atLeast(0), change: inFileOrLive, into: &b.ConnectionsMax,
			doc: "The most connections served at once; more are refused. The [limit on open files](install.md#open-files) bounds them too."},
		{name: "max.connections.per.ip", kind: integer, preset: intMax, allowed: atLeast(0), change: inFileOrLive, into: &b.ConnectionsPerAddressMax,
			doc: "The most connections from one address. With 0, only the hosts among the overrides may connect."},
		{name: hostCountsSetting, kind: text, change: inFileOrLive, into: parsed(&b.ConnectionsPerHostMax, parseHostCounts),
			doc: "Other limits for some hosts: `HOST:COUNT`, separated by commas."},
		{name: "request.timeout.ms", kind: integer, preset: "30000", allowed: atLeast(1), into: &b.RequestTimeout,
			doc: "How long this broker works on an admin request that states no timeout of its own."},
		{name: "controller.socket.timeout.ms", kind: integer, preset: "30000", allowed: atLeast(1), into: &b.ControllerSocketTimeout,
			doc: "How long the controller waits for a broker to answer before it tries again."},
		{name: "fetch.max.bytes", kind: integer, preset: "57671680", allowed: atLeast(1024), into: &b.FetchBytesMax,
			doc: "The most record bytes in one fetch response. A first batch that is larger is still sent."},
		{name: "max.incremental.fetch.session.cache.slots", kind: integer, preset: "1000", allowed: atLeast(0), into: &b.FetchSessionsMax,
			doc: "How many fetch sessions are remembered."},
	}
}

func zooKeeperSettings(b *Broker) []setting {
	return []setting{
		{name: "zookeeper.connect", kind: text, into: &b.ZooKeeperConnect,
			doc: "Required. The ensemble as `HOST:PORT,HOST:PORT`, optionally followed by one `/chroot`."},
		{name: "zookeeper.connection.timeout.ms", kind: integer, allowed: atLeast(1), into: &b.ZooKeeperConnectTimeout,
			doc: "How long a starting broker tries to reach ZooKeeper. If unset, the session timeout."},
		{name: "zookeeper.session.timeout.ms", kind: integer, preset: "18000", allowed: atLeast(1), into: &b.ZooKeeperSessionTimeout,
			doc: "A broker that ZooKeeper has not heard from for this long counts as dead. The ensemble may narrow it."},
	}
}

func directorySettings(b *Broker) []setting {
	return []setting{
		{name: "log.dirs", kind: text, into: parsed(&b.LogDirs, parseDirectories),
			doc: "The directories that hold partitions, separated by commas. `~` is the home directory."},
		{name: "log.dir", synonymOf: "log.dirs", kind: text, preset: "/tmp/kafka-logs",
			doc: "Read if `log.dirs` is unset. The default does not survive a reboot on most systems."},
		{name: "cordoned.log.dirs", kind: list, change: inFileOrPerBroker, into: parsed(&b.CordonedLogDirs, parseCordonedDirectories),
			doc: "Those of `log.dirs` that get no new replicas. See [broker states](broker-states.md#one-disk)."},
		{name: "num.recovery.threads.per.data.dir", kind: integer, preset: "1", allowed: atLeast(1), change: inFileOrLive, into: &b.RecoveryThreadsPerDir,
			doc: "At least this many logs of each directory are opened at once at start-up; more after a clean stop, or if there are cores to spare."},
		{name: "log.flush.scheduler.interval.ms", synonymOf: "log.flush.interval.ms", kind: long, preset: longMax, allowed: atLeast(1),
			doc: "Read if `log.flush.interval.ms` is unset."},
		{name: "log.flush.offset.checkpoint.interval.ms", kind: integer, preset: "60000", allowed: atLeast(1), into: &b.RecoveryPointCheckpointInterval,
			doc: "How often each log's flushed offset is saved. Recovery after a crash starts there."},
		{name: "log.flush.start.offset.checkpoint.interval.ms", kind: integer, preset: "60000", allowed: atLeast(1), into: &b.StartOffsetCheckpointInterval,
			doc: "How often each log's start offset is saved."},
		{name: "replica.high.watermark.checkpoint.interval.ms", kind: long, preset: "5000", allowed: atLeast(1), into: &b.HighWatermarkCheckpointInterval,
			doc: "How often high watermarks are saved."},
		{name: "log.retention.check.interval.ms", kind: long, preset: "300000", allowed: atLeast(1), into: &b.RetentionCheckInterval,
			doc: "How often logs are checked for segments past their retention."},
		{name: "producer.id.expiration.ms", kind: integer, preset: "86400000", allowed: atLeast(1), change: inFileOrLive, into: &b.ProducerIDExpiration,
			doc: "How long a partition remembers a silent idempotent producer, and so recognises its retries."},
	}
}

func creationSettings(b *Broker) []setting {
	return []setting{
		{name: "num.partitions", kind: integer, preset: "1", allowed: atLeast(1), into: &b.DefaultPartitions,
			doc: "The partitions of a topic created without a count."},
		{name: "default.replication.factor", kind: integer, preset: "1", allowed: between(1, 32767), into: &b.DefaultReplicationFactor,
			doc: "The replicas of a topic created without a replication factor."},
		{name: "auto.create.topics.enable", kind: boolean, preset: "true", into: &b.AutoCreateTopics,
			doc: "Whether a client may create a topic just by asking about it."},
		{name: "klamm.deleted.topic.retention.ms", kind: long, allowed: between(0, 31_536_000_000), into: b.setDeletedTopicRetention,
			doc: "How long a [deleted topic](undelete.md) can return; 0 for not at all. Unless set, it is `log.segment.delete.delay.ms`."},
		{name: "delete.topic.enable", kind: boolean, preset: "true", into: &b.DeleteTopics,
			doc: "Whether topics can be deleted."},
	}
}

func leadershipSettings(b *Broker) []setting {
	return []setting{
		{name: "auto.leader.rebalance.enable", kind: boolean, preset: "true", into: &b.AutoLeaderRebalance,
			doc: "Whether the controller hands partitions back to their preferred leaders by itself."},
		{name: "leader.imbalance.check.interval.seconds", kind: long, preset: "300", allowed: atLeast(1), into: &b.LeaderImbalanceCheckInterval,
			doc: "How often it looks for such partitions."},
		{name: "leader.imbalance.per.broker.percentage", kind: integer, preset: "10", allowed: atLeast(0), into: &b.LeaderImbalancePercent,
			doc: "It acts once more than this share of a broker's preferred partitions is led elsewhere."},
		{name: "klamm.balancer.interval.ms", kind: long, preset: "30000", allowed: between(100, 86_400_000), into: &b.BalancerInterval,
			doc: "How often the [balancer](balancer.md) looks at the cluster."},
		{name: "klamm.balancer.sustain.ms", kind: long, preset: "900000", allowed: between(100, 604_800_000), into: &b.BalancerSustain,
			doc: "How long an imbalance must last before the balancer acts, and how long it holds after a change of controller."},
		{name: "klamm.balancer.dead.broker.ms", kind: long, preset: "1800000", allowed: atLeast(100), into: &b.BalancerDeadBroker,
			doc: "How long a broker is down before the balancer restores its copies elsewhere."},
		{name: "klamm.balancer.throttled.rate", kind: long, preset: "52428800", allowed: atLeast(1 << 20), into: &b.BalancerRate,
			doc: "Bytes a second at which a broker copies for the balancer, unless the writes to those partitions need more."},
		{name: "klamm.fast.failover.enable", kind: boolean, preset: "true", into: &b.FastFailover,
			doc: "Whether a refused redial, or silence, counts as [a broker's death](guarantees.md#fast-failover). If false, this broker neither judges others so nor is judged."},
		{name: "klamm.fast.failover.silence.ms", kind: long, preset: "1300", allowed: oneOf("0").or(between(100, 60_000)), into: &b.SilenceMax,
			doc: "How long a broker must leave this one and others unanswered to be [taken for dead](guarantees.md#silence); 0 for never."},
		{name: "klamm.disk.stall.timeout.ms", kind: integer, preset: "30000", allowed: atLeast(10), into: &b.DiskStallTimeout,
			doc: "When a write to a log has hung for this long, the broker leaves the cluster until it returns, so that its partitions get other leaders."},
		{name: "controlled.shutdown.enable", kind: boolean, preset: "true", into: &b.ControlledShutdown,
			doc: "Whether a stopping broker first hands its leaderships to others."},
		{name: "controlled.shutdown.max.retries", kind: integer, preset: "3", allowed: atLeast(0), into: &b.ControlledShutdownRetriesMax,
			doc: "How often it tries before stopping anyway."},
		{name: "controlled.shutdown.retry.backoff.ms", kind: long, preset: "5000", allowed: atLeast(0), into: &b.ControlledShutdownBackoff,
			doc: "The pause between those tries."},
	}
}

const (
	selectorSetting   = "replica.selector.class"
	rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

func replicationSettings(b *Broker) []setting {
	return []setting{
		{name: "replica.lag.time.max.ms", kind: long, preset: "30000", allowed: atLeast(1), into: &b.ReplicaLagTimeMax,
			doc: "A follower that has not caught up for this long leaves the in-sync replicas."},
		{name: "num.replica.fetchers", kind: integer, preset: "1", allowed: atLeast(1), change: inFileOrLive, into: &b.ReplicaFetchers,
			doc: "How many connections copy from each other broker."},
		{name: selectorSetting, kind: text, into: func(class string) error { b.RackAwareFetching = class == rackAwareSelector; return nil },
			doc: "With `" + rackAwareSelector + "`, consumers [read from a follower](replication.md#fetching-from-followers) in their own rack."},
		{name: "replica.fetch.wait.max.ms", kind: integer, preset: "500", allowed: atLeast(0), into: &b.ReplicaFetchWaitMax,
			doc: "How long a leader may hold a follower's fetch while it has nothing new."},
		{name: "replica.fetch.backoff.ms", kind: integer, preset: "1000", allowed: atLeast(0), into: &b.ReplicaFetchBackoff,
			doc: "The pause before a follower retries after an error."},
		{name: "replica.fetch.min.bytes", kind: integer, preset: "1", into: &b.ReplicaFetchBytesMin,
			doc: "A leader answers a follower as soon as it has this much."},
		{name: "replica.fetch.max.bytes", kind: integer, preset: "1048576", allowed: atLeast(0), into: &b.ReplicaFetchBytesMax,
			doc: "What a follower asks of one partition at a time. A larger batch is still copied."},
		{name: "replica.fetch.response.max.bytes", kind: integer, preset: "10485760", allowed: atLeast(0), into: &b.ReplicaFetchResponseBytesMax,
			doc: "What a follower asks of all partitions together."},
		{name: "replica.socket.timeout.ms", kind: integer, preset: "30000", allowed: atLeast(1), into: &b.ReplicaSocketTimeout,
			doc: "How long a follower waits for its leader's answer."},
		{name: "leader.replication.throttled.rate", kind: long, preset: longMax, allowed: atLeast(0), change: liveOnly, into: &b.LeaderThrottledRate,
			doc: "Bytes a second that this broker sends to throttled replicas that are catching up."},
		{name: "replica.alter.log.dirs.io.max.bytes.per.second", kind: long, preset: longMax, allowed: atLeast(0), change: liveOnly, into: &b.DiskMoveRate,
			doc: "Bytes a second that this broker copies between its own log directories."},
		{name: "follower.replication.throttled.rate", kind: long, preset: longMax, allowed: atLeast(0), change: liveOnly, into: &b.FollowerThrottledRate,
			doc: "Bytes a second that this broker copies into throttled replicas that are catching up."},
	}
}

func cleanerSettings(c *Cleaner) []setting {
	return []setting{
		{name: "log.cleaner.enable", kind: boolean, preset: "true", into: &c.Enabled,
			doc: "Whether compacted topics are compacted."},
		{name: "log.cleaner.threads", kind: integer, preset: "1", allowed: atLeast(0), change: inFileOrLive, into: &c.Threads,
			doc: "How many logs are compacted at once."},
		{name: "log.cleaner.backoff.ms", kind: long, preset: "15000", allowed: atLeast(0), change: inFileOrLive, into: &c.Backoff,
			doc: "The pause when no log needs compacting."},
		{name: "log.cleaner.dedupe.buffer.size", kind: long, preset: "134217728", allowed: atLeast(1), change: inFileOrLive, into: &c.DedupeBufferBytes,
			doc: "Bytes of memory for remembering each key's latest offset."},
		{name: "log.cleaner.io.buffer.load.factor", kind: double, preset: "0.9", allowed: between(0, 1), change: inFileOrLive, into: &c.LoadFactor,
			doc: "How full that memory may get."},
		{name: "log.cleaner.io.buffer.size", kind: integer, preset: "524288", allowed: atLeast(0), change: inFileOrLive, into: &c.IOBufferBytes,
			doc: "Bytes of memory for compaction's reads and writes."},
		{name: "log.cleaner.io.max.bytes.per.second", kind: double, preset: "1.7976931348623157E308", allowed: atLeast(0), change: inFileOrLive, into: &c.BytesPerSecondMax,
			doc: "The limit on compaction's reads and writes together."},
	}
}
