//! The table of broker and topic settings. The security settings are in `security/table.rs`.
//!
//! Each row defines a typed [`Key`](super::key::Key), named after the setting. To add a setting,
//! add a row, read its key into a field of [`Config`](super::Config), and regenerate the manual
//! page with `klamm settings`.

use std::time::Duration;

use super::ThrottledReplicas;
use super::key::settings;
use super::security::table::SECURITY;
use super::setting::Kind::{
    Between, Bool, Int, Level, List, Long, OneOf, Ratio, Replicas, Short, Text,
};
use super::setting::{Setting, broker, topic, unset};

const NEVER: &str = "9223372036854775807";
const NO_SEGMENTS: &str = "logs have no segment files or index files";
const ASSIGNS_AT_ONCE: &str = "a group is assigned as soon as it changes";
const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const NO_LEVELS: &str = "the broker has one level of lz4";

settings! {
    static SETTINGS;

    // The node
    NODE_ID: i32 = broker("node.id", Int(0), "1",
        "The id of this node, also accepted as `broker.id`. A data directory stays bound to the id that first used it.");
    CLUSTER_ID: Option<String> = unset("cluster.id", Text,
        "The id that a new cluster gets, in Kafka's form: 16 bytes in URL-safe Base64. The variable `CLUSTER_ID` sets it too. A node with empty directories refuses to join a cluster with another id. If unset, the id is random.");
    PROCESS_ROLES: Vec<String> = broker("process.roles", List(&["broker", "controller"]), "broker,controller",
        "The KRaft roles of this node. A broker stores partitions and serves clients. A controller stores the cluster's metadata.");
    CONTROLLER_QUORUM_VOTERS: Vec<String> = broker("controller.quorum.voters", List(&[]), "",
        "The controller quorum, as a list of `ID@HOST:PORT`. A new cluster forms once all of these controllers are up. Leave it empty for a single node.");
    CONTROLLER_QUORUM_BOOTSTRAP_SERVERS: Vec<String> = broker("controller.quorum.bootstrap.servers", List(&[]), "",
        "The controllers without their ids, as a list of `HOST:PORT`. Used only if `controller.quorum.voters` is empty.");
    BROKER_RACK: Option<String> = unset("broker.rack", Text,
        "The rack or availability zone of this broker, for rack-aware placement. A partition's replicas are spread across racks.");

    // Replication
    BROKER_HEARTBEAT_INTERVAL_MS: Duration = broker("broker.heartbeat.interval.ms", Between(10, 60_000), "250",
        "How often a broker sends a heartbeat to the active controller. It always sends two or more within `broker.session.timeout.ms`.");
    BROKER_SESSION_TIMEOUT_MS: Duration = broker("broker.session.timeout.ms", Int(100), "1500",
        "Read by controllers. A broker that sends no heartbeat for this long is fenced, and its partitions fail over to other replicas. A broker whose connection closes is fenced sooner.");
    CONTROLLED_SHUTDOWN_ENABLE: bool = broker("controlled.shutdown.enable", Bool, "true",
        "Move partition leadership to other brokers before a clean shutdown.");
    AUTO_LEADER_REBALANCE_ENABLE: bool = broker("auto.leader.rebalance.enable", Bool, "true",
        "Read by controllers. Run preferred leader elections: move each partition's leadership back to its first replica once that replica is in the ISR.");
    LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS: u64 = broker("leader.imbalance.check.interval.seconds", Int(1), "10",
        "Read by controllers. How often preferred leader elections run.");
    REPLICA_LAG_TIME_MAX_MS: Duration = broker("replica.lag.time.max.ms", Int(100), "10000",
        "A follower that has not replicated a record within this time is removed from the ISR.");
    REPLICA_FETCH_WAIT_MAX_MS: Duration = broker("replica.fetch.wait.max.ms", Between(10, 30_000), "500",
        "The longest time that a follower's fetch request waits on the leader for new records.");
    REPLICA_FETCH_MAX_BYTES: i32 = broker("replica.fetch.max.bytes", Int(0), "1048576",
        "The maximum record bytes that a follower fetches from one partition in one request.");
    REPLICA_FETCH_RESPONSE_MAX_BYTES: i32 = broker("replica.fetch.response.max.bytes", Int(0), "10485760",
        "The maximum record bytes that a follower fetches from all partitions in one request. The leader's `fetch.max.bytes` also applies.");
    REPLICA_SELECTOR_CLASS: Option<String> = unset("replica.selector.class", OneOf(&["", RACK_AWARE]),
        "Enables fetch from follower (KIP-392): a consumer that sets `client.rack` reads from an in-sync replica in that rack.");
    LEADER_REPLICATION_THROTTLED_RATE: Option<u64> = unset("leader.replication.throttled.rate", Long(1),
        "The replication throttle on the leader side: bytes per second that this broker sends for throttled replicas outside the ISR. It can be changed at run time.");
    FOLLOWER_REPLICATION_THROTTLED_RATE: Option<u64> = unset("follower.replication.throttled.rate", Long(1),
        "The replication throttle on the follower side: bytes per second that this broker fetches for throttled replicas outside the ISR. It can be changed at run time.");

    // Balancing
    BALANCER_ENABLE: bool = broker("balancer.enable", Bool, "true",
        "Read by controllers. Rebalance replicas and leaders across brokers automatically, and rebuild the replicas of dead brokers. Draining a broker works even if this is `false`.");
    BALANCER_DELAY_MS: Duration = broker("balancer.delay.ms", Long(0), "30000",
        "Read by controllers. Automatic rebalancing waits until no broker has joined or left for this long.");
    BALANCER_REBUILD_AFTER_MS: Option<Duration> = broker("balancer.rebuild.after.ms", Long(-1), "1800000",
        "Read by controllers. Once a broker has been down for this long, its replicas are rebuilt on other brokers. -1 means never.");
    BALANCER_MAX_MOVES_PER_BROKER: usize = broker("balancer.max.moves.per.broker", Int(1), "8",
        "Read by controllers. The maximum number of replicas that the balancer moves to one broker at a time.");
    BALANCER_MIN_GAP_BYTES: i64 = broker("balancer.min.gap.bytes", Long(1), "10737418240",
        "Read by controllers. The balancer leaves two brokers alone if their replicas' sizes differ by less than this.");
    BALANCER_MIN_GAP_BYTES_PER_SECOND: i64 = broker("balancer.min.gap.bytes.per.second", Long(1), "10485760",
        "Read by controllers. The same for what clients produce to and fetch from the partitions that they lead.");
    BALANCER_OVERRIDE_MANUAL: bool = broker("balancer.override.manual", Bool, "false",
        "Read by controllers. Also rebalance partitions whose replicas an operator assigned by hand.");
    BALANCER_THROTTLED_RATE: Option<u64> = broker("balancer.throttled.rate", Long(1), "52428800",
        "The replication throttle for the balancer's moves: bytes per second that this broker sends, and bytes per second that it fetches.");
    BALANCER_DRAIN: bool = broker("balancer.drain", Bool, "false",
        "Move every replica off this broker, to decommission it. It can be set only at run time, and only for a single broker.").dynamic_only();

    // The network
    LISTENERS: Vec<String> = broker("listeners", List(&[]), "PLAINTEXT://127.0.0.1:9092",
        "The addresses to listen on, as a list of `NAME://HOST:PORT`. An empty host binds every interface, and port 0 picks a free port.");
    ADVERTISED_LISTENERS: Vec<String> = unset("advertised.listeners", List(&[]),
        "The address that clients are told to connect to, for each listener. The default is the address in `listeners`. If a listener binds every interface, a single node advertises the address that the client connected to, and a node in a cluster advertises its host in `controller.quorum.voters`, or else the machine's hostname.");
    LISTENER_SECURITY_PROTOCOL_MAP: Vec<String> = broker("listener.security.protocol.map", List(&[]), "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
        "The security protocol of each listener, as a list of `NAME:PROTOCOL`.");
    CONTROLLER_LISTENER_NAMES: Vec<String> = broker("controller.listener.names", List(&[]), "CONTROLLER",
        "The name of the listener on which a controller serves other nodes. Clients cannot use it.");
    INTER_BROKER_LISTENER_NAME: Option<String> = unset("inter.broker.listener.name", Text,
        "The listener for replication between brokers. The default is PLAINTEXT if there is such a listener, and otherwise the first.");
    HTTP_LISTENER: Option<String> = broker("http.listener", Text, "127.0.0.1:9644",
        "The `HOST:PORT` of the HTTP server for the web console, the schema registry, Prometheus metrics (`/metrics`) and health checks (`/healthz`, `/readyz`, `/insyncz`). An empty value disables it. If the port is taken, the node takes a free one and logs a warning, provided that this setting is at its default or another controller of the cluster is on the same host.");
    METRICS_MAX_SERIES: usize = broker("metrics.max.series", Int(0), "100000",
        "The maximum number of series for topics, partitions, groups and clients in one Prometheus scrape, which bounds cardinality. [monitoring.md](monitoring.md#the-number-of-series) says which are left out.");
    CLIENT_ACTIVITY_ENABLE: bool = broker("client.activity.enable", Bool, "true",
        "Count what each client produces, fetches and asks, for [`klamm top`](troubleshooting.md#who-is-doing-this), the console and the metrics.");
    STATUS_PATIENCE_MS: Duration = broker("status.patience.ms", Long(1000), "300000",
        "How long a consumer must stand still, a group rebalance, a transaction hang or a disk fill, before [`klamm status`](troubleshooting.md#what-status-finds) reports it.");
    TELEMETRY_MAX_BYTES: usize = broker("telemetry.max.bytes", Int(1), "1048576",
        "The maximum size of one push of [client metrics](monitoring.md#client-metrics), both before and after decompression.");
    SOCKET_REQUEST_MAX_BYTES: usize = broker("socket.request.max.bytes", Int(1), "104857600",
        "The maximum size of a request. The broker closes a connection that sends a larger one.");
    CONNECTIONS_MAX_IDLE_MS: Option<Duration> = broker("connections.max.idle.ms", Long(-1), "600000",
        "The idle timeout: a connection that sends no request for this long is closed. -1 disables it. HTTP connections are closed after at most 45 seconds.");
    NETWORK_MEMORY_BYTES: usize = broker("network.memory.bytes", Int(1 << 20), "134217728",
        "The memory limit for the requests of all connections and the records in their responses. When it is used up, the broker stops reading requests until memory is free. Responses to followers have an extra 50%, and the controller listener has a separate limit.");
    FETCH_MAX_BYTES: usize = broker("fetch.max.bytes", Int(1024), "57671680",
        "The maximum record bytes in one fetch response. A response is also limited to 1/32 of `network.memory.bytes`, and to less while that memory is short. The first batch is always sent, even if it is larger.");
    FETCH_CHECK_CRCS: bool = broker("fetch.check.crcs", Bool, "true",
        "Verify the CRC checksum of batches read from disk before sending them to a consumer. `false` leaves that to the consumer, as Kafka does, and [reads a backlog faster](storage.md#checks-on-reading).");
    MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS: usize = broker("max.incremental.fetch.session.cache.slots", Int(0), "1000",
        "The maximum number of incremental fetch sessions. Further consumers fetch without a session.");
    HTTP_LOGIN_LISTENER_NAMES: Vec<String> = unset("http.login.listener.names", List(&[]),
        "The listeners whose users can [log in over HTTP](security.md#the-http-listener), and whose certificate it presents. The default is every listener that requires authentication, leaving out the inter-broker listener if there is another.");
    HTTP_CLEARTEXT_LOGIN_ENABLE: bool = broker("http.cleartext.login.enable", Bool, "false",
        "Accept passwords and tokens from other machines over HTTP without TLS, where anyone on the network can read them.");

    // The schema registry
    SCHEMA_REGISTRY_ENABLE: bool = broker("schema.registry.enable", Bool, "true",
        "Serve the [schema registry](schemas.md) under `/registry` on `http.listener`.");
    SCHEMA_REGISTRY_LISTENER: Option<String> = unset("schema.registry.listener", Text,
        "A `HOST:PORT` at whose root the registry is served too, such as `:8081`. It has the same TLS and logins as `http.listener`.");
    SCHEMA_REGISTRY_MAX_SCHEMA_BYTES: usize = broker("schema.registry.max.schema.bytes", Between(1, 4 << 20), "1048576",
        "The maximum size of one schema.");
    SCHEMA_REGISTRY_MAX_VERSIONS: usize = broker("schema.registry.max.versions", Int(0), "200000",
        "The maximum number of versions in all subjects together, counting those that are soft-deleted.");
    SCHEMA_REGISTRY_MAX_BYTES: usize = broker("schema.registry.max.bytes", Long(0), "268435456",
        "The maximum size of all versions together. Each broker that is asked for a schema keeps all of them in memory.");

    // The console
    CONSOLE_ENABLE: bool = broker("console.enable", Bool, "true",
        "Serve the web console (UI) on `http.listener`.");
    CONSOLE_LISTENER_NAME: Option<String> = unset("console.listener.name", Text,
        "The listener through which the console calls brokers. Users log in to the console with that listener's credentials. If any listener requires authentication, the default is a listener with SASL.");
    CONSOLE_ORIGINS: Vec<String> = unset("console.origins", List(&[]),
        "The URLs, other than localhost, at which browsers may open the console, as a list of `http://HOST:PORT` or `https://HOST`. A console with a login needs none to be opened over its own TLS, and accepts only `https://` here.");

    // Storage
    LOG_DIRS: Vec<String> = unset("log.dirs", List(&[]),
        "The data directories. The first one also holds the metadata log, unless `metadata.log.dir` is set. If this is unset, `log.dir` applies.");
    LOG_DIR: Vec<String> = broker("log.dir", List(&[]), "./klamm-data",
        "The data directory, if `log.dirs` is unset.");
    METADATA_LOG_DIR: Option<String> = unset("metadata.log.dir", Text,
        "The directory for a controller's metadata log. It gets partitions only if it is also in `log.dirs`. Brokers keep no metadata on disk.");
    CORDONED_LOG_DIRS: Vec<String> = broker("cordoned.log.dirs", List(&[]), "",
        "The entries of `log.dirs` that get no new replicas, or `*` for all (KIP-1066). Their replicas stay. It can be changed at run time, for one broker.");
    LOG_EXTENT_THRESHOLD_BYTES: Option<usize> = broker("log.extent.threshold.bytes", Long(-1), "512",
        "A record batch of at least this size is read from the extent file that it was written to. A smaller one is also kept in RocksDB, which sorts such batches by partition. -1 keeps all batches in RocksDB.");
    LOG_EXTENT_BYTES: usize = broker("log.extent.bytes", Int(16384), "67108864",
        "The size of an extent file, and so the unit in which disk space is freed. A data directory may use a few extents more than its records need. Values above 1 GiB count as 1 GiB.");
    LOG_SCRUBBER_BYTES_PER_SECOND: u64 = broker("log.scrubber.bytes.per.second", Long(0), "8388608",
        "How fast the scrubber reads each data directory, to find corrupt records before a consumer does. 0 turns it off.");
    LOG_SCRUBBER_INTERVAL_MS: Duration = broker("log.scrubber.interval.ms", Long(1), "86400000",
        "The pause between the end of one pass of the scrubber and the start of the next.");
    LOG_TAIL_CACHE_BYTES: usize = broker("log.tail.cache.bytes", Long(0), "33554432",
        "The size of the in-memory cache of recent batches, for each data directory.");
    LOG_RECOVERY_ACCEPT_LOSS: bool = broker("log.recovery.accept.loss", Bool, "false",
        "Start even if a write-ahead log (the newest extents, or that of the metadata) is corrupt, a data directory is missing, or the metadata is older than the records. The affected data is dropped.");
    LOG_DIR_MIN_FREE_BYTES: i64 = broker("log.dir.min.free.bytes", Long(0), "268435456",
        "The minimum free disk space. Below it, a data directory accepts no records until space is freed.");
    LOG_RETENTION_CHECK_INTERVAL_MS: Duration = broker("log.retention.check.interval.ms", Long(1), "300000",
        "How often records are checked against `retention.ms`. `retention.bytes` is checked as records are written.");
    LOG_RETENTION_MINUTES: Option<i64> = unset("log.retention.minutes", Int(-1),
        "The retention time in minutes, if `log.retention.ms` is unset.");
    LOG_RETENTION_HOURS: i64 = broker("log.retention.hours", Int(-1), "168",
        "The retention time in hours, if `log.retention.ms` and `log.retention.minutes` are unset.");
    LOG_ROLL_HOURS: i64 = broker("log.roll.hours", Int(1), "168",
        "`log.roll.ms` in hours, if that is unset.");
    LOG_ROLL_JITTER_HOURS: i64 = broker("log.roll.jitter.hours", Int(0), "0",
        "`log.roll.jitter.ms` in hours, if that is unset.");
    LOG_CLEANER_ENABLE: bool = broker("log.cleaner.enable", Bool, "true",
        "With `false`, topics whose `cleanup.policy` includes `compact` lose no records to compaction or retention while this broker leads them. That includes `__consumer_offsets`.");
    LOG_CLEANER_BACKOFF_MS: Duration = broker("log.cleaner.backoff.ms", Long(0), "15000",
        "How often the log cleaner looks for partitions to compact.");
    LOG_CLEANER_DEDUPE_BUFFER_SIZE: usize = broker("log.cleaner.dedupe.buffer.size", Long(1), "134217728",
        "The memory limit for the log cleaner's key maps, across all running compactions. A partition with more new keys than fit is compacted in several passes.");
    PRODUCER_ID_EXPIRATION_MS: Duration = broker("producer.id.expiration.ms", Int(1), "86400000",
        "A partition drops the state of an idempotent or transactional producer that has written nothing to it for this long, unless the producer has an open transaction there.");
    LOG_MAX_PRODUCERS: usize = broker("log.max.producers", Int(1000), "1000000",
        "The maximum number of producer states across all partitions of this broker, at about 300 bytes each. A producer counts once for each partition that it writes to. Above the limit, the producers that have been idle longest expire early.");

    // Topics
    AUTO_CREATE_TOPICS_ENABLE: bool = broker("auto.create.topics.enable", Bool, "true",
        "Create a topic automatically when a client asks for its metadata.");
    DELETE_TOPIC_ENABLE: bool = broker("delete.topic.enable", Bool, "true",
        "Allow topics to be deleted.");
    NUM_PARTITIONS: i32 = broker("num.partitions", Between(1, 10_000), "1",
        "The default number of partitions of a new topic.");
    DEFAULT_REPLICATION_FACTOR: Option<i16> = unset("default.replication.factor", Between(1, i16::MAX as i64),
        "The default replication factor of a new topic. If unset, it is 3, or the number of brokers if that is less. That number includes brokers that are down, and excludes those that are draining.");

    // Groups
    GROUP_INITIAL_REBALANCE_DELAY_MS: Duration = broker("group.initial.rebalance.delay.ms", Int(0), "0",
        "How long an empty consumer group waits for more members before its first rebalance.");
    GROUP_MIN_SESSION_TIMEOUT_MS: Duration = broker("group.min.session.timeout.ms", Int(0), "6000",
        "The minimum `session.timeout.ms` that a member of a classic group may ask for.");
    GROUP_MAX_SESSION_TIMEOUT_MS: Duration = broker("group.max.session.timeout.ms", Int(0), "1800000",
        "The maximum `session.timeout.ms` that a member of a classic group may ask for.");
    GROUP_MAX_SIZE: usize = broker("group.max.size", Int(1), "2147483647",
        "The maximum number of members in a classic group.");
    GROUP_CONSUMER_SESSION_TIMEOUT_MS: Duration = broker("group.consumer.session.timeout.ms", Int(1), "45000",
        "The session timeout for `group.protocol=consumer` (KIP-848): a member that sends no heartbeat for this long is removed.");
    GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS: Duration = broker("group.consumer.min.session.timeout.ms", Int(1), "45000",
        "The minimum value of `group.consumer.session.timeout.ms`, and of a group's own `consumer.session.timeout.ms`.");
    GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS: Duration = broker("group.consumer.max.session.timeout.ms", Int(1), "60000",
        "The maximum value of `group.consumer.session.timeout.ms`, and of a group's own `consumer.session.timeout.ms`.");
    GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS: Duration = broker("group.consumer.heartbeat.interval.ms", Int(1), "5000",
        "The heartbeat interval that members with `group.protocol=consumer` are given.");
    GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS: Duration = broker("group.consumer.min.heartbeat.interval.ms", Int(1), "5000",
        "The minimum value of `group.consumer.heartbeat.interval.ms`, and of a group's own `consumer.heartbeat.interval.ms`.");
    GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS: Duration = broker("group.consumer.max.heartbeat.interval.ms", Int(1), "15000",
        "The maximum value of `group.consumer.heartbeat.interval.ms`, and of a group's own `consumer.heartbeat.interval.ms`.");
    GROUP_CONSUMER_MAX_SIZE: usize = broker("group.consumer.max.size", Int(1), "2147483647",
        "The maximum number of members in a group with `group.protocol=consumer`.");
    GROUP_CONSUMER_ASSIGNORS: Vec<String> = broker("group.consumer.assignors", List(&["uniform", "range"]), "uniform,range",
        "The server-side assignors that members may ask for. The first is the default.");
    GROUP_CONSUMER_MIGRATION_POLICY: String = broker("group.consumer.migration.policy", OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]), "bidirectional",
        "Whether a group that has members may upgrade from the classic protocol to the consumer protocol, downgrade again, or both.");
    OFFSETS_RETENTION_MINUTES: u64 = broker("offsets.retention.minutes", Int(1), "10080",
        "The retention of committed offsets. An offset expires at this age, unless a member of its group subscribes to its topic.");
    OFFSETS_RETENTION_CHECK_INTERVAL_MS: Duration = broker("offsets.retention.check.interval.ms", Long(1), "600000",
        "How often expired offsets and groups are removed.");
    OFFSET_METADATA_MAX_BYTES: usize = broker("offset.metadata.max.bytes", Int(0), "4096",
        "The maximum size of the metadata string in an offset commit.");
    OFFSETS_TOPIC_NUM_PARTITIONS: i32 = broker("offsets.topic.num.partitions", Between(1, 10_000), "50",
        "The number of partitions with which `__consumer_offsets` is created.");
    OFFSETS_TOPIC_REPLICATION_FACTOR: usize = broker("offsets.topic.replication.factor", Short(1), "3",
        "The replication factor of `__consumer_offsets`. With fewer brokers than this, the topic starts with one replica on each, and gains replicas as brokers join.");

    // Transactions
    TRANSACTION_MAX_TIMEOUT_MS: Duration = broker("transaction.max.timeout.ms", Int(1), "900000",
        "The maximum `transaction.timeout.ms` that a producer may ask for.");
    TRANSACTIONAL_ID_EXPIRATION_MS: Duration = broker("transactional.id.expiration.ms", Int(1), "604800000",
        "A transactional id expires once it has had no transaction for this long.");
    TRANSACTION_REMOVE_EXPIRED_TRANSACTION_CLEANUP_INTERVAL_MS: Duration = broker("transaction.remove.expired.transaction.cleanup.interval.ms", Int(1), "3600000",
        "How often expired transactional ids are removed.");
    TRANSACTION_PARTITION_VERIFICATION_ENABLE: bool = broker("transaction.partition.verification.enable", Bool, "true",
        "Before a producer on transaction version 1 opens a transaction in a partition, verify it with the transaction coordinator (KIP-890). Without this, a late batch can cause a hanging transaction.");
    TRANSACTION_STATE_LOG_NUM_PARTITIONS: i32 = broker("transaction.state.log.num.partitions", Between(1, 10_000), "50",
        "The number of partitions with which `__transaction_state` is created.");
    TRANSACTION_STATE_LOG_REPLICATION_FACTOR: usize = broker("transaction.state.log.replication.factor", Short(1), "3",
        "The replication factor of `__transaction_state`. With fewer brokers than this, the topic starts with one replica on each, and gains replicas as brokers join.");
    TRANSACTION_STATE_LOG_MIN_ISR: Option<usize> = unset("transaction.state.log.min.isr", Int(1),
        "The `min.insync.replicas` with which `__transaction_state` is created. If unset, the default for all topics applies.");
    GROUP_SHARE_SESSION_TIMEOUT_MS: Duration = broker("group.share.session.timeout.ms", Int(1), "45000",
        "A member of a share group that sends no heartbeat for this long is removed.");
    GROUP_SHARE_MIN_SESSION_TIMEOUT_MS: Duration = broker("group.share.min.session.timeout.ms", Int(1), "45000",
        "The minimum value of `group.share.session.timeout.ms`, and of a group's own `share.session.timeout.ms`.");
    GROUP_SHARE_MAX_SESSION_TIMEOUT_MS: Duration = broker("group.share.max.session.timeout.ms", Int(1), "60000",
        "The maximum value of `group.share.session.timeout.ms`, and of a group's own `share.session.timeout.ms`.");
    GROUP_SHARE_HEARTBEAT_INTERVAL_MS: Duration = broker("group.share.heartbeat.interval.ms", Int(1), "5000",
        "The heartbeat interval that members of a share group are given.");
    GROUP_SHARE_MIN_HEARTBEAT_INTERVAL_MS: Duration = broker("group.share.min.heartbeat.interval.ms", Int(1), "5000",
        "The minimum value of `group.share.heartbeat.interval.ms`, and of a group's own `share.heartbeat.interval.ms`.");
    GROUP_SHARE_MAX_HEARTBEAT_INTERVAL_MS: Duration = broker("group.share.max.heartbeat.interval.ms", Int(1), "15000",
        "The maximum value of `group.share.heartbeat.interval.ms`, and of a group's own `share.heartbeat.interval.ms`.");
    GROUP_SHARE_RECORD_LOCK_DURATION_MS: Duration = broker("group.share.record.lock.duration.ms", Between(1000, 3_600_000), "30000",
        "How long a share consumer has to acknowledge a record, before it is delivered again.");
    GROUP_SHARE_MIN_RECORD_LOCK_DURATION_MS: Duration = broker("group.share.min.record.lock.duration.ms", Between(1000, 30_000), "15000",
        "The minimum value of `group.share.record.lock.duration.ms`, and of a group's own `share.record.lock.duration.ms`.");
    GROUP_SHARE_MAX_RECORD_LOCK_DURATION_MS: Duration = broker("group.share.max.record.lock.duration.ms", Between(30_000, 3_600_000), "60000",
        "The maximum value of `group.share.record.lock.duration.ms`, and of a group's own `share.record.lock.duration.ms`.");
    GROUP_SHARE_DELIVERY_COUNT_LIMIT: usize = broker("group.share.delivery.count.limit", Between(2, 25), "5",
        "How many times a share group is given a record at most.");
    GROUP_SHARE_MIN_DELIVERY_COUNT_LIMIT: usize = broker("group.share.min.delivery.count.limit", Between(2, 5), "2",
        "The minimum value of `group.share.delivery.count.limit`, and of a group's own `share.delivery.count.limit`.");
    GROUP_SHARE_MAX_DELIVERY_COUNT_LIMIT: usize = broker("group.share.max.delivery.count.limit", Between(5, 25), "10",
        "The maximum value of `group.share.delivery.count.limit`, and of a group's own `share.delivery.count.limit`.");
    GROUP_SHARE_PARTITION_MAX_RECORD_LOCKS: usize = broker("group.share.partition.max.record.locks", Between(100, 10_000), "2000",
        "With this many records of one partition in flight, a share group gets no further ones from it.");
    GROUP_SHARE_MIN_PARTITION_MAX_RECORD_LOCKS: usize = broker("group.share.min.partition.max.record.locks", Between(100, 2000), "100",
        "The minimum value of `group.share.partition.max.record.locks`, and of a group's own `share.partition.max.record.locks`.");
    GROUP_SHARE_MAX_PARTITION_MAX_RECORD_LOCKS: usize = broker("group.share.max.partition.max.record.locks", Between(2000, 10_000), "4000",
        "The maximum value of `group.share.partition.max.record.locks`, and of a group's own `share.partition.max.record.locks`.");
    GROUP_SHARE_MAX_SIZE: usize = broker("group.share.max.size", Between(1, 1000), "200",
        "The maximum number of members in a share group.");
    GROUP_SHARE_MAX_SHARE_SESSIONS: usize = broker("group.share.max.share.sessions", Int(1), "2000",
        "The maximum number of share sessions on this broker. A share consumer has one on each broker that it fetches from.");
    ERRORS_DEADLETTERQUEUE_AUTO_CREATE_TOPICS_ENABLE: bool = broker("errors.deadletterqueue.auto.create.topics.enable", Bool, "false",
        "Create a share group's dead-letter topic when it is first needed.");
    ERRORS_DEADLETTERQUEUE_TOPIC_NAME_PREFIX: String = broker("errors.deadletterqueue.topic.name.prefix", Text, "dlq.",
        "Share groups write dead letters only to topics whose names begin with this.");
    SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS: i32 = broker("share.coordinator.state.topic.num.partitions", Between(1, 10_000), "50",
        "The number of partitions with which `__share_group_state` is created.");
    SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: usize = broker("share.coordinator.state.topic.replication.factor", Short(1), "3",
        "The replication factor of `__share_group_state`. With fewer brokers than this, the topic starts with one replica on each, and gains replicas as brokers join.");
    SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: Option<usize> = unset("share.coordinator.state.topic.min.isr", Short(1),
        "The `min.insync.replicas` with which `__share_group_state` is created. If unset, the default for all topics applies.");
    GROUP_STREAMS_SESSION_TIMEOUT_MS: Duration = broker("group.streams.session.timeout.ms", Int(1), "45000",
        "A member of a Streams group that sends no heartbeat for this long is removed.");
    GROUP_STREAMS_MIN_SESSION_TIMEOUT_MS: Duration = broker("group.streams.min.session.timeout.ms", Int(1), "45000",
        "The minimum value of `group.streams.session.timeout.ms`, and of a group's own `streams.session.timeout.ms`.");
    GROUP_STREAMS_MAX_SESSION_TIMEOUT_MS: Duration = broker("group.streams.max.session.timeout.ms", Int(1), "60000",
        "The maximum value of `group.streams.session.timeout.ms`, and of a group's own `streams.session.timeout.ms`.");
    GROUP_STREAMS_HEARTBEAT_INTERVAL_MS: Duration = broker("group.streams.heartbeat.interval.ms", Int(1), "5000",
        "The heartbeat interval that members of a Streams group are given.");
    GROUP_STREAMS_MIN_HEARTBEAT_INTERVAL_MS: Duration = broker("group.streams.min.heartbeat.interval.ms", Int(1), "5000",
        "The minimum value of `group.streams.heartbeat.interval.ms`, and of a group's own `streams.heartbeat.interval.ms`.");
    GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS: Duration = broker("group.streams.max.heartbeat.interval.ms", Int(1), "15000",
        "The maximum value of `group.streams.heartbeat.interval.ms`, and of a group's own `streams.heartbeat.interval.ms`.");
    GROUP_STREAMS_MAX_SIZE: usize = broker("group.streams.max.size", Int(1), "2147483647",
        "The maximum number of members in a Streams group.");
    GROUP_STREAMS_NUM_STANDBY_REPLICAS: usize = broker("group.streams.num.standby.replicas", Int(0), "0",
        "How many standby copies each stateful task of a Streams group gets.");
    GROUP_STREAMS_MAX_STANDBY_REPLICAS: usize = broker("group.streams.max.standby.replicas", Int(0), "2",
        "The maximum value of `group.streams.num.standby.replicas`, and of a group's own `streams.num.standby.replicas`.");
    GROUP_STREAMS_RACK_AWARE_ASSIGNMENT_TAGS: Vec<String> = broker("group.streams.rack.aware.assignment.tags", List(&[]), "",
        "The client tags, such as a zone, in which the copies of a task should differ.");
    GROUP_STREAMS_INITIAL_REBALANCE_DELAY_MS: Duration = broker("group.streams.initial.rebalance.delay.ms", Int(0), "3000",
        "How long a Streams group that was empty waits for more members before it assigns tasks.");
    GROUP_STREAMS_ASSIGNORS: String = broker("group.streams.assignors", OneOf(&["sticky"]), "sticky",
        "The assignor of Streams groups.");
    GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS: Duration = broker("group.consumer.assignment.interval.ms", Int(0), "1000",
        "The least time between two assignments of a consumer group.").inert(ASSIGNS_AT_ONCE);
    GROUP_SHARE_ASSIGNMENT_INTERVAL_MS: Duration = broker("group.share.assignment.interval.ms", Int(0), "1000",
        "The least time between two assignments of a share group.").inert(ASSIGNS_AT_ONCE);
    GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS: Duration = broker("group.streams.assignment.interval.ms", Int(0), "1000",
        "The least time between two assignments of a Streams group.").inert(ASSIGNS_AT_ONCE);

    // Tiered storage
    REMOTE_LOG_STORAGE_URL: Option<String> = unset("remote.log.storage.url", Text,
        "The object store for tiered topics and for backups: `s3://BUCKET`, `gs://BUCKET` or `az://CONTAINER`, each with an optional `/PREFIX`, or `file:///DIRECTORY`. All brokers need the same one. The credentials come from the cloud's usual variables.");
    REMOTE_LOG_STORAGE_SYSTEM_ENABLE: bool = broker("remote.log.storage.system.enable", Bool, "false",
        "Kafka's switch for tiered storage. `remote.log.storage.url` alone turns it on here. If this is set, it must agree with that.");
    REMOTE_LOG_MANAGER_TASK_INTERVAL_MS: Duration = broker("remote.log.manager.task.interval.ms", Between(1, 86_400_000), "5000",
        "How often a broker looks for records to upload.");
    REMOTE_LOG_UPLOAD_INTERVAL_MS: Duration = broker("remote.log.upload.interval.ms", Between(100, 86_400_000), "300000",
        "How often a broker uploads all that is waiting, however little that is, and how often the metadata and the groups' offsets are backed up. Unused objects are deleted after twelve of these intervals.");
    REMOTE_LOG_UPLOAD_BUFFER_BYTES: usize = broker("remote.log.upload.buffer.bytes", Long(32 << 20), "50331648",
        "The memory for uploads. Each 16 MiB allows one more request at a time.");
    REMOTE_LOG_CACHE_BYTES: usize = broker("remote.log.cache.bytes", Long(16 << 20), "67108864",
        "The memory for records that are read from the bucket. Each 8 MiB allows one more request at a time.");

    // Per topic: durability and records
    FLUSH_MESSAGES: u64 = topic("flush.messages", "log.flush.interval.messages", Long(1), "1",
        "Flush (fsync) a partition to disk after this many records, before acknowledging them. Above 1, a power failure can lose acknowledged records.");
    FLUSH_MS: Duration = topic("flush.ms", "log.flush.interval.ms", Long(0), NEVER,
        "Start an fsync this long after a write that is not yet on disk. An fsync starts after 30 seconds in any case.");
    MAX_MESSAGE_BYTES: usize = topic("max.message.bytes", "message.max.bytes", Int(0), "1048588",
        "The maximum size of a record batch, after compression.");
    COMPRESSION_TYPE: String = topic("compression.type", "compression.type", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]), "producer",
        "The compression codec in which batches are stored. `producer` keeps the producer's codec.");
    MESSAGE_TIMESTAMP_TYPE: String = topic("message.timestamp.type", "log.message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]), "CreateTime",
        "Whether a record's timestamp is set by the producer (`CreateTime`) or by the broker (`LogAppendTime`).");
    MESSAGE_TIMESTAMP_BEFORE_MAX_MS: i64 = topic("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", Long(0), NEVER,
        "Reject a record whose timestamp is further in the past than this.");
    MESSAGE_TIMESTAMP_AFTER_MAX_MS: i64 = topic("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", Long(0), "3600000",
        "Reject a record whose timestamp is further in the future than this.");
    COMPRESSION_GZIP_LEVEL: i64 = topic("compression.gzip.level", "compression.gzip.level", Level(9), "-1",
        "The compression level that the broker uses for gzip.");
    COMPRESSION_ZSTD_LEVEL: i64 = topic("compression.zstd.level", "compression.zstd.level", Between(-131072, 22), "3",
        "The compression level that the broker uses for zstd.");

    // Per topic: retention and compaction
    CLEANUP_POLICY: Vec<String> = topic("cleanup.policy", "log.cleanup.policy", List(&["compact", "delete"]), "delete",
        "`delete` removes records by retention time or size. `compact` enables log compaction, which keeps the latest record of each key, and rejects records without a key.");
    RETENTION_MS: Option<Duration> = topic("retention.ms", "log.retention.ms", Long(-1), "604800000",
        "The retention time, with `cleanup.policy=delete`. It counts from a record's timestamp or from its arrival, whichever is later. -1 keeps records forever.");
    RETENTION_BYTES: Option<u64> = topic("retention.bytes", "log.retention.bytes", Long(i64::MIN), "-1",
        "The retention size of each partition, with `cleanup.policy=delete`. A negative number means no limit.");
    SEGMENT_BYTES: u64 = topic("segment.bytes", "log.segment.bytes", Int(1 << 20), "1073741824",
        "klamm has no segment files, but leaves new records out of compaction until they reach this size, as Kafka does with the active segment. A partition also exceeds `retention.bytes` by no more than this, or an eighth of that limit, before old records are deleted.");
    SEGMENT_MS: Duration = topic("segment.ms", "log.roll.ms", Long(1), "604800000",
        "New records are left out of compaction until the first of them has been stored for this long.");
    SEGMENT_JITTER_MS: Duration = topic("segment.jitter.ms", "log.roll.jitter.ms", Long(0), "0",
        "The maximum jitter that is subtracted from `segment.ms` for each partition.");
    MIN_CLEANABLE_DIRTY_RATIO: f64 = topic("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", Ratio, "0.5",
        "The fraction of a partition that must be dirty (not yet compacted) before it is compacted.");
    MIN_COMPACTION_LAG_MS: Duration = topic("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", Long(0), "0",
        "The minimum time for which a record stays uncompacted.");
    MAX_COMPACTION_LAG_MS: Duration = topic("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", Long(1), NEVER,
        "The maximum time for which a record stays ineligible for compaction. A dirty record of this age starts a compaction, whatever the other settings say.");
    DELETE_RETENTION_MS: Duration = topic("delete.retention.ms", "log.cleaner.delete.retention.ms", Long(0), "86400000",
        "How long a tombstone is kept after its first compaction. It is also kept until every replica has compacted it.");
    FILE_DELETE_DELAY_MS: Duration = topic("file.delete.delay.ms", "log.segment.delete.delay.ms", Long(0), "60000",
        "The longest delay before the broker begins to reclaim the disk space of deleted records.");

    // Per topic: replication
    MIN_INSYNC_REPLICAS: Option<usize> = topic("min.insync.replicas", "min.insync.replicas", Int(1), "",
        "The minimum size of the ISR. Below it, a produce with `acks=all` is rejected and the high watermark stops, so consumers see no new records. If unset, it is 2 for a replication factor of 3 or more, and 1 otherwise. It is capped at the replication factor. If brokers have different values, the highest applies.").without_default();
    UNCLEAN_LEADER_ELECTION_ENABLE: bool = topic("unclean.leader.election.enable", "unclean.leader.election.enable", Bool, "false",
        "Allow a replica that may lack acknowledged records to become leader when no other replica can, at the risk of data loss. The default for all topics is read by controllers.");
    LEADER_REPLICATION_THROTTLED_REPLICAS: ThrottledReplicas = topic("leader.replication.throttled.replicas", "", Replicas, "",
        "The replicas that `leader.replication.throttled.rate` applies to.");
    FOLLOWER_REPLICATION_THROTTLED_REPLICAS: ThrottledReplicas = topic("follower.replication.throttled.replicas", "", Replicas, "",
        "The replicas that `follower.replication.throttled.rate` applies to.");

    // Per topic: tiered storage
    REMOTE_STORAGE_ENABLE: bool = topic("remote.storage.enable", "", Bool, "false",
        "Upload the topic's records to the bucket of `remote.log.storage.url`.");
    LOCAL_RETENTION_MS: i64 = topic("local.retention.ms", "log.local.retention.ms", Long(-2), "-2",
        "How long uploaded records also stay on the brokers' disks. -2 means as long as `retention.ms` keeps them, and -1 means no limit.");
    LOCAL_RETENTION_BYTES: i64 = topic("local.retention.bytes", "log.local.retention.bytes", Long(-2), "-2",
        "The size of a replica above which its oldest uploaded records leave the disk. -2 means `retention.bytes`, and -1 means no limit.");
    REMOTE_COPY_LAG_MS: i64 = topic("remote.copy.lag.ms", "log.remote.copy.lag.ms", Long(-1), "0",
        "Upload only records of this age, or those that `remote.copy.lag.bytes` allows. 0 means no delay, and -1 means `local.retention.ms`.");
    REMOTE_COPY_LAG_BYTES: i64 = topic("remote.copy.lag.bytes", "log.remote.copy.lag.bytes", Long(-1), "-1",
        "Upload only records that have this many bytes after them, or those that `remote.copy.lag.ms` allows. 0 means no delay, and -1 means `local.retention.bytes`.");
    REMOTE_LOG_COPY_DISABLE: bool = topic("remote.log.copy.disable", "", Bool, "false",
        "Stop uploading. The uploaded records stay readable, and newer ones stay local.");
    REMOTE_LOG_DELETE_ON_DISABLE: bool = topic("remote.log.delete.on.disable", "", Bool, "false",
        "Allow turning `remote.storage.enable` off, which deletes the topic's records in the bucket.");

    // Per topic: schemas
    KEY_SCHEMA_VALIDATION: bool = topic("confluent.key.schema.validation", "", Bool, "false",
        "Reject a record whose key does not name a schema of the topic's subject. See [validation](schemas.md#validation).");
    VALUE_SCHEMA_VALIDATION: bool = topic("confluent.value.schema.validation", "", Bool, "false",
        "The same for the record's value.");
    KEY_SUBJECT_NAME_STRATEGY: String = topic("confluent.key.subject.name.strategy", "", OneOf(SUBJECT_NAME_STRATEGIES), SUBJECT_NAME_STRATEGIES[0],
        "How the subject for keys is named: `TOPIC-key`, after the record's type, or `TOPIC-TYPE`.");
    VALUE_SUBJECT_NAME_STRATEGY: String = topic("confluent.value.subject.name.strategy", "", OneOf(SUBJECT_NAME_STRATEGIES), SUBJECT_NAME_STRATEGIES[0],
        "The same for values, with `TOPIC-value`.");
    SCHEMA_VALIDATION_MODE: String = topic("schema.validation.mode", "", OneOf(&["id", "record"]), "id",
        "Where keys or values are validated: `id` checks which schema they name, and `record` also decodes them with it.");

    // Per topic: the rest of Kafka's
    SEGMENT_INDEX_BYTES: i64 = topic("segment.index.bytes", "log.index.size.max.bytes", Int(4), "10485760",
        "The size of a segment's offset index.").inert(NO_SEGMENTS);
    INDEX_INTERVAL_BYTES: i64 = topic("index.interval.bytes", "log.index.interval.bytes", Int(0), "4096",
        "The bytes between entries of a segment's offset index.").inert(NO_SEGMENTS);
    PREALLOCATE: bool = topic("preallocate", "log.preallocate", Bool, "false",
        "Preallocate segment files.").inert(NO_SEGMENTS);
    COMPRESSION_LZ4_LEVEL: i64 = topic("compression.lz4.level", "compression.lz4.level", Between(1, 17), "9",
        "The compression level for lz4.").inert(NO_LEVELS);
    ERRORS_DEADLETTERQUEUE_GROUP_ENABLE: bool = topic("errors.deadletterqueue.group.enable", "", Bool, "false",
        "Let share groups write their dead letters to this topic.");
    MAX_DECOMPRESSED_MESSAGE_BYTES: i64 = topic("max.decompressed.message.bytes", "max.decompressed.message.bytes", Int(1), "2147483639",
        "The maximum size of a record after decompression.").fixed("the limit is 128 MiB for a whole batch");
}

pub(super) const SUBJECT_NAME_STRATEGIES: &[&str] = &[
    "io.confluent.kafka.serializers.subject.TopicNameStrategy",
    "io.confluent.kafka.serializers.subject.RecordNameStrategy",
    "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
];

pub(super) fn all_settings() -> impl Iterator<Item = &'static Setting> {
    SETTINGS.iter().chain(SECURITY)
}

/// A broker setting that gives another one's milliseconds in a larger unit.
pub(super) struct LargerUnit {
    pub(super) in_millis: &'static str,
    pub(super) name: &'static str,
    pub(super) millis_per_unit: i64,
}

/// Of two rows for the same setting, the earlier one wins.
#[rustfmt::skip]
pub(super) static LARGER_UNITS: &[LargerUnit] = &[
    LargerUnit { in_millis: RETENTION_MS.name(), name: LOG_RETENTION_MINUTES.name(), millis_per_unit: 60_000 },
    LargerUnit { in_millis: RETENTION_MS.name(), name: LOG_RETENTION_HOURS.name(), millis_per_unit: 3_600_000 },
    LargerUnit { in_millis: SEGMENT_MS.name(), name: LOG_ROLL_HOURS.name(), millis_per_unit: 3_600_000 },
    LargerUnit { in_millis: SEGMENT_JITTER_MS.name(), name: LOG_ROLL_JITTER_HOURS.name(), millis_per_unit: 3_600_000 },
];
