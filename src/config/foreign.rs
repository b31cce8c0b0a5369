//! Names that are not in the table: Kafka settings that we lack, and mistakes.

use super::setting::is_among;
use super::table::all_settings;

/// Ignoring one of these would leave a broker open that its owner believes to be locked.
const SECURITY_PREFIXES: &[&str] = &[
    "ssl.",
    "sasl.",
    "authorizer.",
    "principal.builder.",
    "delegation.token.",
    "security.providers",
];
/// These tune Java's own workings, and lock nothing.
const HARMLESS: &[&str] = &[
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "ssl.secure.random.implementation",
    "sasl.mechanism",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms",
    "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms",
];
const SECURITY_SUFFIX: &str = ".policy.class.name";

/// Kafka's other broker settings. An entry that ends in a dot stands for all that begin with it.
#[rustfmt::skip]
const WITHOUT_MEANING: &[&str] = &[
    "add.partitions.", "alter.log.dirs.",
    "background.threads",
    "client.quota.callback.class", "config.providers",
    "config.providers.",
    "controller.quorum.append.", "controller.quorum.auto.",
    "controller.quorum.election.", "controller.quorum.fetch.", "controller.quorum.request.",
    "controller.quorum.retry.", "controller.quota.", "controller.socket.timeout.ms",
    "cordoned.log.dirs", "delete.records.", "early.start.listeners", "errors.deadletterqueue.",
    "fetch.purgatory.", "follower.fetch.", "group.consumer.", "group.coordinator.", "group.share.",
    "group.streams.", "initial.broker.registration.timeout.ms", "inter.broker.", "kafka.metrics.",
    "leader.imbalance.", "listener.name.", "log.cleaner.", "log.dir.failure.timeout.ms",
    "log.flush.offset.", "log.flush.scheduler.", "log.flush.start.",
    "max.request.partition.size.limit", "metadata.", "metric.reporters",
    "metrics.", "num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir",
    "num.replica.", "offsets.commit.", "offsets.load.",
    "offsets.topic.compression.codec", "offsets.topic.segment.bytes", "producer.purgatory.",
    "queued.max.", "quota.window.", "remote.", "replica.", "replication.quota.",
    "request.timeout.ms", "share.", "socket.connection.",
    "socket.listen.backlog.size", "socket.receive.buffer.bytes", "socket.send.buffer.bytes",
    "telemetry.max.bytes", "transaction.",
    "zookeeper.",
];

pub(super) enum Foreign {
    Security,
    WithoutMeaning,
    Unknown { nearest: &'static str },
}

pub(super) fn classify(name: &str, value: &str) -> Foreign {
    // `listener.name.NAME.x` sets x for one listener.
    let general = name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
    let general = general.map_or(name, |(_, setting)| setting);
    let secures = SECURITY_PREFIXES.iter().any(|prefix| general.starts_with(prefix))
        || general.ends_with(SECURITY_SUFFIX)
        || general.contains(".sasl.");
    let is_harmless = HARMLESS.iter().any(|known| name.ends_with(known));
    if secures && !is_harmless && !value.is_empty() {
        Foreign::Security
    } else if secures || is_among(name, WITHOUT_MEANING) {
        Foreign::WithoutMeaning
    } else {
        Foreign::Unknown { nearest: nearest(name) }
    }
}

fn nearest(name: &str) -> &'static str {
    // A topic's name for a setting leads to the broker's name for it.
    let ours = all_settings().filter_map(|setting| {
        let broker = setting.broker?;
        Some([(broker, broker), (setting.topic.unwrap_or(broker), broker)])
    });
    let kafkas =
        WITHOUT_MEANING.iter().filter(|known| !known.ends_with('.')).map(|&known| (known, known));
    let best = ours
        .flatten()
        .chain(kafkas)
        .min_by_key(|(known, _)| strsim::damerau_levenshtein(name, known));
    best.map_or("", |(_, suggestion)| suggestion)
}
