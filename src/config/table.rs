//! Every setting. `scripts/cargo run -- settings > docs/configuration.md` rewrites the manual.

use super::security::SECURITY;
use super::setting::Kind::{
    Between, Bool, Int, Level, List, Long, OneOf, Ratio, Replicas, Short, Text,
};
use super::setting::{Effect, Kind, Setting};

const NEVER: &str = "9223372036854775807";
const NO_SEGMENTS: &str = "logs have no segment files or index files";
const NO_TIERING: &str = "there is no tiered storage";
const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const NO_LEVELS: &str = "the broker has one level of lz4";

#[rustfmt::skip]
pub(super) static SETTINGS: &[Setting] = &[
    // The node
    broker("node.id", Int(0), "1", "This node's id. A data directory stays bound to it."),
    broker("process.roles", List(&["broker", "controller"]), "broker,controller", "A broker holds partitions and serves clients. A controller holds the metadata."),
    broker("controller.quorum.voters", List(&[]), "", "The controllers, as `ID@HOST:PORT`. A new cluster forms once all of them are up. Empty for a lone node."),
    broker("controller.quorum.bootstrap.servers", List(&[]), "", "The same without ids, as `HOST:PORT`. It applies where `controller.quorum.voters` is empty."),
    unset("broker.rack", Text, "This broker's rack. A partition's replicas are spread over racks."),

    // Replication
    broker("broker.heartbeat.interval.ms", Between(10, 60_000), "250", "How often a broker reports to the controller."),
    broker("broker.session.timeout.ms", Int(100), "3000", "On controllers: a broker that is silent for this long is fenced, and loses its partitions. One whose connection closes is fenced sooner."),
    broker("controlled.shutdown.enable", Bool, "true", "Hand leadership over before a clean stop."),
    broker("auto.leader.rebalance.enable", Bool, "true", "On controllers: give each partition back to its first replica once that is in sync."),
    broker("leader.imbalance.check.interval.seconds", Int(1), "10", "On controllers: how often that is done."),
    broker("replica.lag.time.max.ms", Int(100), "10000", "A follower that lacks a record for this long leaves the ISR."),
    broker("replica.fetch.wait.max.ms", Between(10, 30_000), "500", "How long a follower's fetch waits for records."),
    broker("replica.fetch.max.bytes", Int(0), "1048576", "The most record bytes that a follower fetches at once from one partition."),
    broker("replica.fetch.response.max.bytes", Int(0), "10485760", "The same over all partitions. The leader's `fetch.max.bytes` applies too."),
    unset("replica.selector.class", OneOf(&["", RACK_AWARE]), "Set to send a consumer with a `client.rack` to an in-sync follower in that rack."),
    unset("leader.replication.throttled.rate", Long(1), "Bytes per second that this broker sends for throttled replicas outside the ISR. It can be changed at run time."),
    unset("follower.replication.throttled.rate", Long(1), "Bytes per second that this broker fetches for throttled replicas outside the ISR. It can be changed at run time."),

    // Balancing
    broker("balancer.enable", Bool, "true", "On controllers: level replicas and leaders, and rebuild those of dead brokers. Brokers are drained either way."),
    broker("balancer.delay.ms", Long(0), "30000", "On controllers: levelling waits until no broker has come or gone for this long."),
    broker("balancer.rebuild.after.ms", Long(-1), "1800000", "On controllers: a broker that is down for this long has its replicas rebuilt elsewhere. -1 is never."),
    broker("balancer.max.moves.per.broker", Int(1), "8", "On controllers: how many replicas a broker receives at a time."),
    broker("balancer.override.manual", Bool, "false", "On controllers: also level the partitions whose replicas an operator has chosen."),
    broker("balancer.throttled.rate", Long(1), "52428800", "Bytes per second that this broker sends for the balancer's moves, and that it fetches for them."),
    broker("balancer.drain", Bool, "false", "Move every replica off this broker. It is set at run time only, for one broker.").at_run_time(),

    // The network
    broker("listeners", List(&[]), "PLAINTEXT://127.0.0.1:9092", "Where clients connect, as `NAME://HOST:PORT`. An empty host is every interface, and port 0 picks a free port."),
    unset("advertised.listeners", List(&[]), "Where clients are told to connect, by listener. Unset, that is the bound address. For a listener on every interface it is the address which the client reached on a lone broker, and otherwise this node's host in `controller.quorum.voters` or the machine's name."),
    broker("listener.security.protocol.map", List(&[]), "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL", "The protocol of each listener name."),
    broker("controller.listener.names", List(&[]), "CONTROLLER", "The listener on which a controller serves other nodes. Clients cannot use it."),
    unset("inter.broker.listener.name", Text, "The listener over which followers fetch. Unset, that is PLAINTEXT or else the first."),
    broker("http.listener", Text, "127.0.0.1:9644", "Where the console, `/metrics`, `/healthz`, `/readyz` and `/insyncz` are served, as `HOST:PORT`. Empty switches them off."),
    broker("metrics.max.series", Int(0), "100000", "The most series for topics, partitions and groups in one scrape. [monitoring.md](monitoring.md#the-number-of-series) says which are left out."),
    broker("socket.request.max.bytes", Int(1), "104857600", "The largest request. A larger one closes its connection."),
    broker("connections.max.idle.ms", Long(-1), "600000", "A connection with no request for this long is closed. -1 keeps it open. Over HTTP the limit is at most 45 seconds."),
    broker("network.memory.bytes", Int(1 << 20), "134217728", "The memory for the requests of all connections and the records in their replies. When it is spent, reading pauses. Replies to followers have half as much again, and the controller listener has a budget of its own."),
    broker("fetch.max.bytes", Int(1024), "57671680", "The most record bytes in one fetch reply, which is also held to 1/32 of `network.memory.bytes`, and to less while that is short. A first batch that is larger is still sent."),
    broker("fetch.check.crcs", Bool, "true", "Check batches from disk against their CRC before a consumer gets them. `false` leaves that to the consumer, as Kafka does, and [reads a backlog faster](storage.md#checks-on-reading)."),
    broker("max.incremental.fetch.session.cache.slots", Int(0), "1000", "Fetch sessions kept. Further consumers fetch without one."),

    // The console
    broker("console.enable", Bool, "true", "Serve the web console on `http.listener`."),
    unset("console.listener.name", Text, "The listener through which the console calls brokers, and whose users it asks for. Unset, that is one with SASL if any listener authenticates."),
    unset("console.origins", List(&[]), "Where browsers find the console other than on localhost, as `http://HOST:PORT` or `https://HOST`. With a login, only `https://` is accepted."),

    // Storage
    unset("log.dirs", List(&[]), "The data directories. The first also holds the metadata. Unset, `log.dir` applies."),
    broker("log.dir", List(&[]), "./klamm-data", "The data directory, where `log.dirs` is unset."),
    broker("log.extent.threshold.bytes", Long(-1), "32768", "A commit with at least this many record bytes puts them in an extent file. -1 keeps everything inside RocksDB."),
    broker("log.tail.cache.bytes", Long(0), "33554432", "The memory per data directory for recent batches."),
    broker("log.recovery.accept.loss", Bool, "false", "Start even though a write-ahead log is damaged, a data directory is missing, or the metadata is older than the records. What is affected is dropped."),
    broker("log.dir.min.free.bytes", Long(0), "268435456", "With less free space on its disk, a data directory takes no records until there is more again."),
    broker("log.retention.check.interval.ms", Long(1), "300000", "How often records are checked against `retention.ms`. `retention.bytes` is checked as they are written."),
    unset("log.retention.minutes", Int(-1), "`log.retention.ms` in minutes, where that is unset."),
    broker("log.retention.hours", Int(-1), "168", "`log.retention.ms` in hours, where neither that nor the minutes are set."),
    broker("log.roll.hours", Int(1), "168", "`log.roll.ms` in hours, where that is unset."),
    broker("log.roll.jitter.hours", Int(0), "0", "`log.roll.jitter.ms` in hours, where that is unset."),
    broker("log.cleaner.backoff.ms", Long(0), "15000", "How often compacted partitions are checked for work."),
    broker("log.cleaner.dedupe.buffer.size", Long(1), "134217728", "The most memory for the keys of running compactions. A partition with more new keys takes several rounds."),
    broker("producer.id.expiration.ms", Int(1), "86400000", "A partition forgets a producer that has been silent for this long, unless it has a transaction open there."),
    broker("log.max.producers", Int(1000), "1000000", "How many producers the partitions of this broker remember between them, at about 300 bytes each. A producer counts once for each partition. Past it, those that have been silent longest are forgotten early."),

    // Topics
    broker("auto.create.topics.enable", Bool, "true", "Create a topic when a client asks for its metadata."),
    broker("delete.topic.enable", Bool, "true", "Allow topics to be deleted."),
    broker("num.partitions", Between(1, 10_000), "1", "Partitions of a topic that is created without a number."),
    unset("default.replication.factor", Between(1, i16::MAX as i64), "Replicas of a topic that is created without a number. Unset, that is 3, or the number of brokers if that is less. Brokers that are down count, and draining ones do not."),

    // Groups
    broker("group.initial.rebalance.delay.ms", Int(0), "0", "How long an empty group waits for more members before its first rebalance."),
    broker("group.min.session.timeout.ms", Int(0), "6000", "The shortest session timeout that a member may ask for."),
    broker("group.max.session.timeout.ms", Int(0), "1800000", "The longest session timeout that a member may ask for."),
    broker("group.max.size", Int(1), "2147483647", "The most members in a group."),
    broker("group.consumer.session.timeout.ms", Int(1), "45000", "With `group.protocol=consumer`: a member that is silent for this long is removed."),
    broker("group.consumer.min.session.timeout.ms", Int(1), "45000", "The least that the session timeout may be set to."),
    broker("group.consumer.max.session.timeout.ms", Int(1), "60000", "The most that the session timeout may be set to."),
    broker("group.consumer.heartbeat.interval.ms", Int(1), "5000", "With `group.protocol=consumer`: how often members are told to send a heartbeat."),
    broker("group.consumer.min.heartbeat.interval.ms", Int(1), "5000", "The least that the heartbeat interval may be set to."),
    broker("group.consumer.max.heartbeat.interval.ms", Int(1), "15000", "The most that the heartbeat interval may be set to."),
    broker("group.consumer.max.size", Int(1), "2147483647", "The most members in a group with `group.protocol=consumer`."),
    broker("group.consumer.assignors", List(&["uniform", "range"]), "uniform,range", "The assignors that members may ask for. The first is the default."),
    broker("group.consumer.migration.policy", OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]), "bidirectional", "Which way a group with members may change between the classic and the consumer protocol."),
    broker("offsets.retention.minutes", Int(1), "10080", "The age at which an offset expires, unless a member of its group subscribes to its topic."),
    broker("offsets.retention.check.interval.ms", Long(1), "600000", "How often expired offsets and groups are removed."),
    broker("offset.metadata.max.bytes", Int(0), "4096", "The longest metadata string of a committed offset."),
    broker("offsets.topic.num.partitions", Between(1, 10_000), "50", "Partitions of `__consumer_offsets`, when it is created."),
    broker("offsets.topic.value.version", Between(3, 4), "4", "The format of new offsets in `__consumer_offsets`. 3 is for tools that read that topic and are older than Kafka 4.1."),
    broker("offsets.topic.replication.factor", Short(1), "3", "Replicas of `__consumer_offsets`, or the number of brokers if that is less. It grows as brokers join."),

    // Transactions
    broker("transaction.max.timeout.ms", Int(1), "900000", "The longest `transaction.timeout.ms` that a producer may ask for."),
    broker("transactional.id.expiration.ms", Int(1), "604800000", "A transactional id with no transaction for this long is forgotten."),
    broker("transaction.remove.expired.transaction.cleanup.interval.ms", Int(1), "3600000", "How often such ids are looked for."),
    broker("transaction.partition.verification.enable", Bool, "true", "Ask the coordinator before a client on the first protocol opens a transaction in a partition. Without that, a late batch can open one that never ends."),
    broker("transaction.state.log.num.partitions", Between(1, 10_000), "50", "Partitions of `__transaction_state`, when it is created."),
    broker("transaction.state.log.replication.factor", Short(1), "3", "Replicas of `__transaction_state`, or the number of brokers if that is less. It grows as brokers join."),
    unset("transaction.state.log.min.isr", Int(1), "`min.insync.replicas` of `__transaction_state`, when it is created. Unset, it follows the default for all topics."),

    // Per topic: durability and records
    topic("flush.messages", "log.flush.interval.messages", Long(1), "1", "Sync a partition after this many records, before they are acknowledged. Above 1, a power cut can lose acknowledged records."),
    topic("flush.ms", "log.flush.interval.ms", Long(0), NEVER, "Start a sync this long after an unsynced write. One starts after 30 seconds in any case."),
    topic("max.message.bytes", "message.max.bytes", Int(0), "1048588", "The largest batch, after compression."),
    topic("compression.type", "compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), "producer", "The codec in which batches are stored."),
    topic("message.timestamp.type", "log.message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime", "Whether records carry the producer's time or the broker's."),
    topic("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", Long(0), NEVER, "Refuse a record whose time is further in the past than this."),
    topic("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", Long(0), "3600000", "Refuse a record whose time is further in the future than this."),
    topic("compression.gzip.level", "compression.gzip.level", Level(9), "-1", "The level at which the broker compresses with gzip."),
    topic("compression.zstd.level", "compression.zstd.level", Between(-131072, 22), "3", "The level at which the broker compresses with zstd."),

    // Per topic: retention and compaction
    topic("cleanup.policy", "log.cleanup.policy", List(&["compact", "delete"]), "delete", "`delete` removes old records. `compact` keeps only the last record of each key, and refuses records without one."),
    topic("retention.ms", "log.retention.ms", Long(-1), "604800000", "With `delete`: how long records are kept, counted from their timestamp or their arrival, whichever is later. -1 is forever."),
    topic("retention.bytes", "log.retention.bytes", Long(i64::MIN), "-1", "With `delete`: how many bytes each partition keeps. A negative number is no limit."),
    topic("segment.bytes", "log.segment.bytes", Int(1 << 20), "1073741824", "New records are left out of compaction until they reach this size. A partition also passes `retention.bytes` by no more than this, or an eighth of that limit, before it is trimmed."),
    topic("segment.ms", "log.roll.ms", Long(1), "604800000", "New records are left out of compaction until the first of them has been stored for this long."),
    topic("segment.jitter.ms", "log.roll.jitter.ms", Long(0), "0", "Each partition's `segment.ms` is shorter by a part of this."),
    topic("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Ratio, "0.5", "The share of a partition that must be new for a compaction."),
    topic("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", Long(0), "0", "How long a record is safe from compaction."),
    topic("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", Long(1), NEVER, "A new record of this age starts a compaction, whatever the other settings say."),
    topic("delete.retention.ms", "log.cleaner.delete.retention.ms", Long(0), "86400000", "How long a tombstone stays after its first compaction. It also stays until every replica has compacted it."),
    topic("file.delete.delay.ms", "log.segment.delete.delay.ms", Long(0), "60000", "The longest wait before the broker begins to free the disk space of removed records."),

    // Per topic: replication
    topic("min.insync.replicas", "min.insync.replicas", Int(1), "", "With fewer replicas in sync, acks=all is refused and consumers see nothing new. Unset, it is 2 for a partition with three replicas or more, and 1 otherwise. It is capped at the replication factor. Where brokers differ, the highest value holds.").without_default(),
    topic("unclean.leader.election.enable", "unclean.leader.election.enable", Bool, "false", "Let a replica that lacks acknowledged records lead when no other can. The default is that of the controllers."),
    topic("leader.replication.throttled.replicas", "", Replicas, "", "The replicas that `leader.replication.throttled.rate` applies to."),
    topic("follower.replication.throttled.replicas", "", Replicas, "", "The replicas that `follower.replication.throttled.rate` applies to."),

    // Per topic: the rest of Kafka's
    topic("segment.index.bytes", "log.index.size.max.bytes", Int(4), "10485760", "The size of a segment's index.").inert(NO_SEGMENTS),
    topic("index.interval.bytes", "log.index.interval.bytes", Int(0), "4096", "The spacing of a segment's index.").inert(NO_SEGMENTS),
    topic("preallocate", "log.preallocate", Bool, "false", "Allocate segments ahead.").inert(NO_SEGMENTS),
    topic("compression.lz4.level", "compression.lz4.level", Between(1, 17), "9", "The lz4 level.").inert(NO_LEVELS),
    topic("local.retention.ms", "log.local.retention.ms", Long(-2), "-2", "How long tiered records stay on local disk.").inert(NO_TIERING),
    topic("local.retention.bytes", "log.local.retention.bytes", Long(-2), "-2", "How many tiered bytes stay on local disk.").inert(NO_TIERING),
    topic("remote.copy.lag.ms", "log.remote.copy.lag.ms", Long(-1), "0", "The age at which records are tiered.").inert(NO_TIERING),
    topic("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", Long(-1), "-1", "The lag in bytes at which records are tiered.").inert(NO_TIERING),
    topic("remote.log.copy.disable", "", Bool, "false", "Stop tiering records.").inert(NO_TIERING),
    topic("remote.log.delete.on.disable", "", Bool, "false", "Delete tiered records when tiering stops.").inert(NO_TIERING),
    topic("remote.storage.enable", "", Bool, "false", "Tier records to remote storage.").fixed(NO_TIERING),
    topic("errors.deadletterqueue.group.enable", "", Bool, "false", "Let share groups send failed records here.").fixed("there are no share groups"),
    topic("max.decompressed.message.bytes", "max.decompressed.message.bytes", Int(1), "2147483639", "The largest record after decompression.").fixed("the limit is 128 MiB for a whole batch"),
];

pub(super) fn all_settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().chain(SECURITY)
}

/// The broker settings that give another's milliseconds in a larger unit. An earlier one wins.
pub(super) static COARSER: &[(&str, &str, i64)] = &[
    ("log.retention.ms", "log.retention.minutes", 60_000),
    ("log.retention.ms", "log.retention.hours", 3_600_000),
    ("log.roll.ms", "log.roll.hours", 3_600_000),
    ("log.roll.jitter.ms", "log.roll.jitter.hours", 3_600_000),
];

pub(super) const fn broker(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    Setting { default: Some(default), ..unset(name, kind, help) }
}

/// A broker setting without a default.
pub(super) const fn unset(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    Setting { broker: Some(name), topic: None, kind, default: None, effect: Effect::Honoured, help }
}

/// A topic setting, and the broker setting that gives its default, or "" if none does.
const fn topic(
    name: &'static str,
    broker_name: &'static str,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    let broker_name = if broker_name.is_empty() { None } else { Some(broker_name) };
    Setting { topic: Some(name), broker: broker_name, ..broker(name, kind, default, help) }
}

impl Setting {
    pub(super) const fn inert(self, reason: &'static str) -> Self {
        Self { effect: Effect::Inert(reason), ..self }
    }

    const fn without_default(self) -> Self {
        Self { default: None, ..self }
    }

    const fn at_run_time(self) -> Self {
        Self { effect: Effect::AtRunTime, ..self }
    }

    const fn fixed(self, reason: &'static str) -> Self {
        Self { effect: Effect::Fixed(reason), ..self }
    }
}
