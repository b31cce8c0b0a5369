//! Names that are not in the table: Kafka settings that we lack, and mistakes.

pub(super) mod misspelling;
mod substitutes;

use super::setting::is_among;
use super::table::all_settings;
use misspelling::{is_critical, meant_by};
use substitutes::substitute;

/// Ignoring one of these would leave a broker open that its owner believes to be locked.
const SECURITY_PREFIXES: &[&str] = &[
    "ssl.",
    "sasl.",
    "authorizer.",
    "principal.builder.",
    "delegation.token.",
    "security.providers",
];
/// These tune Java's own workings or belong to clients, and lock nothing.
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
/// A name that nobody knows is taken for a lock if it has one of these words.
#[rustfmt::skip]
const SECURITY_WORDS: &[&str] = &[
    "acl", "acls", "auth", "authentication", "authorisation", "authoriser", "authorization",
    "authorizer", "certificate", "certificates", "jaas", "kerberos", "keystore", "mtls", "oauth",
    "oauthbearer", "password", "passwords", "principal", "sasl", "scram", "ssl", "superuser", "tls",
    "truststore",
];
/// And with one of these, for a list of the cluster's controllers.
const QUORUM_WORDS: &[&str] = &["controllers", "quorum", "voter", "voters"];
/// These say how Kafka logs in to other services, and lock nothing of its own.
const OTHER_SERVICES: &[&str] = &[
    "zookeeper.",
    "confluent.metrics.reporter.",
    "cruise.control.metrics.reporter.",
    "password.encoder.",
];
/// Some images read the value of `X` from the file in `X_FILE`, or from the output of `X_COMMAND`.
const INDIRECT_SUFFIXES: &[&str] = &[".file", ".command"];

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
];

/// Only the last two let the node start.
pub(super) enum Foreign {
    Security,
    Replaced { advice: &'static str },
    Misspelt { meant: &'static str },
    WithoutMeaning,
    Unknown { nearest: &'static str },
}

pub(super) fn classify(name: &str, value: &str) -> Foreign {
    // `listener.name.NAME.x` sets x for one listener.
    let general = name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
    let general = general.map_or(name, |(_, setting)| setting);
    if name == "security.protocol" || HARMLESS.iter().any(|known| name.ends_with(known)) {
        return Foreign::WithoutMeaning;
    }
    let secures = SECURITY_PREFIXES.iter().any(|prefix| general.starts_with(prefix))
        || general.ends_with(SECURITY_SUFFIX)
        || general.contains(".sasl.");
    let is_kafkas = is_among(name, WITHOUT_MEANING);
    let is_for_others = is_among(name, OTHER_SERVICES);
    let is_on = !["", "false", "no", "none"].contains(&value.to_ascii_lowercase().as_str());

    if let Some(advice) = substitute(name) {
        return if is_on { Foreign::Replaced { advice } } else { Foreign::WithoutMeaning };
    }
    if name == "log.cleaner.enable" && value.eq_ignore_ascii_case("false") {
        let advice = "klamm compacts every topic with cleanup.policy=compact; remove the setting";
        return Foreign::Replaced { advice };
    }
    if !value.is_empty() {
        let mut direct = INDIRECT_SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
        if direct.any(is_critical) {
            let advice = "give the value itself, under that name without its last word";
            return Foreign::Replaced { advice };
        }
        if let Some(meant) = meant_by(general, value) {
            return Foreign::Misspelt { meant };
        }
    }
    if is_for_others {
        return Foreign::WithoutMeaning;
    }
    if (secures && !value.is_empty()) || (is_on && has_word(general, SECURITY_WORDS)) {
        return Foreign::Security;
    }
    if secures || is_kafkas {
        return Foreign::WithoutMeaning;
    }
    if is_on && has_word(name, QUORUM_WORDS) && value.contains(':') {
        return Foreign::Misspelt { meant: "controller.quorum.voters" };
    }
    Foreign::Unknown { nearest: nearest(name) }
}

fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| words.contains(&word))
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
