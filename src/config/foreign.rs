//! Classifies names that are not in the table: Kafka settings that klamm lacks, and mistakes.
//!
//! Most are ignored with a notice. Those that are not safe to ignore stop the start.

pub(super) mod misspelling;
mod substitutes;

use super::setting::is_among;
use super::table::all_settings;
use misspelling::{is_critical, meant_by};
use substitutes::substitute;

/// Ignoring a setting with one of these prefixes would leave a broker less secure than its operator
/// believes.
const SECURITY_PREFIXES: &[&str] = &[
    "ssl.",
    "sasl.",
    "authorizer.",
    "principal.builder.",
    "delegation.token.",
    "security.providers",
];
/// Exceptions to those prefixes: settings that tune Java or belong to clients, and restrict
/// nothing.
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
/// An unknown name with one of these words is assumed to be a security setting.
#[rustfmt::skip]
const SECURITY_WORDS: &[&str] = &[
    "acl", "acls", "auth", "authentication", "authorisation", "authoriser", "authorization",
    "authorizer", "certificate", "certificates", "jaas", "kerberos", "keystore", "mtls", "oauth",
    "oauthbearer", "password", "passwords", "principal", "sasl", "scram", "ssl", "superuser", "tls",
    "truststore",
];
/// An unknown name with one of these words is assumed to list the cluster's controllers.
const QUORUM_WORDS: &[&str] = &["controllers", "quorum", "voter", "voters"];
/// These say how Kafka authenticates to other services. They do not restrict the broker's clients.
const OTHER_SERVICES: &[&str] = &[
    "zookeeper.",
    "confluent.metrics.reporter.",
    "cruise.control.metrics.reporter.",
    "password.encoder.",
];
/// A setting that an earlier release of klamm had.
pub(super) const OFFSETS_VALUE_VERSION: &str = "offsets.topic.value.version";
/// Some images read the value of `X` from the file in `X_FILE`, or from the output of `X_COMMAND`.
const INDIRECT_SUFFIXES: &[&str] = &[".file", ".command"];

/// Kafka's other broker settings. An entry that ends in a dot is a prefix.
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

/// What an unknown name is. Only the last two variants let the node start.
pub(super) enum Foreign {
    /// A security setting that klamm does not have.
    Security,
    /// A setting that klamm has another way to express.
    Replaced { advice: &'static str },
    /// A misspelling of a critical setting.
    Misspelt { meant: &'static str },
    /// A Kafka setting that has no effect in klamm.
    WithoutMeaning,
    /// Anything else. `nearest` is the most similar known name.
    Unknown { nearest: &'static str },
}

pub(super) fn classify(name: &str, value: &str) -> Foreign {
    // `listener.name.NAME.x` sets x for one listener.
    let general = name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
    let general = general.map_or(name, |(_, setting)| setting);
    if name == "security.protocol" || HARMLESS.iter().any(|known| name.ends_with(known)) {
        return Foreign::WithoutMeaning;
    }
    let is_security = SECURITY_PREFIXES.iter().any(|prefix| general.starts_with(prefix))
        || general.ends_with(SECURITY_SUFFIX)
        || general.contains(".sasl.");
    let is_kafkas = is_among(name, WITHOUT_MEANING);
    let is_for_other_service = is_among(name, OTHER_SERVICES);
    let is_on = !["", "false", "no", "none"].contains(&value.to_ascii_lowercase().as_str());

    if let Some(advice) = substitute(name) {
        return if is_on { Foreign::Replaced { advice } } else { Foreign::WithoutMeaning };
    }
    if name == OFFSETS_VALUE_VERSION {
        if value == "4" {
            return Foreign::WithoutMeaning;
        }
        let advice = "it has been removed, and offsets are always written at version 4, as by \
                      Kafka 4.1 and later. Remove the setting, and upgrade any tool that reads \
                      __consumer_offsets and needs version 3. Stored offsets still load";
        return Foreign::Replaced { advice };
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
    if is_for_other_service {
        return Foreign::WithoutMeaning;
    }
    if (is_security && !value.is_empty()) || (is_on && has_word(general, SECURITY_WORDS)) {
        return Foreign::Security;
    }
    if is_security || is_kafkas {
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
    // For a name that resembles a topic setting, suggest the broker setting with the same meaning.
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
