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
/// Exceptions to those prefixes, which restrict nothing. They tune Java, belong to clients, or say
/// how a node gets a token for itself. An entry that ends in a dot is a prefix.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "sasl.login.connect.timeout.ms", "sasl.login.read.timeout.ms", "sasl.login.refresh.",
    "sasl.login.retry.", "sasl.mechanism", "sasl.oauthbearer.assertion.",
    "sasl.oauthbearer.client.credentials.", "sasl.oauthbearer.jwks.endpoint.retry.",
    "sasl.oauthbearer.jwt.retriever.class", "sasl.oauthbearer.scope",
    "sasl.oauthbearer.scope.claim.name", "sasl.oauthbearer.token.endpoint.url",
    "ssl.keymanager.algorithm", "ssl.secure.random.implementation", "ssl.trustmanager.algorithm",
    // Kafka has no such setting either, but many compose files have copied it from each other.
    "ssl.enabled.mechanisms",
];
/// Security settings that are harmless at this value, which is Kafka's default.
const HARMLESS_DEFAULTS: &[(&str, &str)] =
    &[(JWT_VALIDATOR, "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator")];
const JWT_VALIDATOR: &str = "sasl.oauthbearer.jwt.validator.class";
/// Kafka loads these classes only for a listener that uses TLS or SASL.
const JAVA_PLUG_INS: &[&str] = &[
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    JWT_VALIDATOR,
    "ssl.engine.factory.class",
    "ssl.provider",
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
    "confluent.telemetry.",
    "kafka.timeline.metrics.",
    "rlmm.config.",
    "rsm.config.",
    "password.encoder.",
];
/// A setting that an earlier release of klamm had.
const OFFSETS_VALUE_VERSION: &str = "offsets.topic.value.version";
/// Some images read the value of `X` from the file in `X_FILE`, or from the output of `X_COMMAND`.
const INDIRECT_SUFFIXES: &[&str] = &[".file", ".command"];

/// Kafka's other broker settings. An entry that ends in a dot is a prefix.
#[rustfmt::skip]
const WITHOUT_MEANING: &[&str] = &[
    "add.partitions.", "alter.log.dirs.", "background.threads", "client.quota.callback.class",
    "confluent.", "controller.performance.",
    "controller.quorum.append.", "controller.quorum.auto.",
    "controller.quorum.election.", "controller.quorum.fetch.", "controller.quorum.request.",
    "controller.quorum.retry.", "controller.quota.", "controller.socket.timeout.ms",
    "delete.records.", "early.start.listeners", "errors.deadletterqueue.",
    "fetch.purgatory.", "follower.fetch.", "group.consumer.", "group.coordinator.", "group.share.",
    "group.streams.", "initial.broker.registration.timeout.ms", "inter.broker.",
    "internal.metadata.", "kafka.metrics.", "log.initial.task.delay.ms",
    "leader.imbalance.", "listener.name.", "log.cleaner.", "log.dir.failure.timeout.ms",
    "log.flush.offset.", "log.flush.scheduler.", "log.flush.start.",
    "max.request.partition.size.limit", "metadata.", "metric.reporters",
    "metrics.", "num.io.threads", "num.network.threads", "num.recovery.threads.per.data.dir",
    "num.replica.", "offsets.commit.", "offsets.load.",
    "offsets.topic.compression.codec", "offsets.topic.segment.bytes", "producer.purgatory.",
    "queued.max.", "quota.window.", "remote.", "replica.", "replication.quota.",
    "request.timeout.ms", "share.", "socket.connection.",
    "socket.listen.backlog.size", "socket.receive.buffer.bytes", "socket.send.buffer.bytes",
    "producer.id.expiration.check.interval.ms", "server.max.startup.time.ms",
    "transaction.", "unclean.leader.election.interval.ms", "unstable.",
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
    /// Anything else. `nearest` is a similar known name, if there is one.
    Unknown { nearest: Option<&'static str> },
}

/// `listener.name.NAME.x` sets x for one listener.
pub(super) fn without_listener(name: &str) -> &str {
    let general = name.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
    general.map_or(name, |(_, setting)| setting)
}

pub(super) fn is_java_plug_in(name: &str) -> bool {
    JAVA_PLUG_INS.contains(&without_listener(name))
}

fn is_harmless(general: &str, value: &str) -> bool {
    // A SASL setting may also have a mechanism before it.
    let name = general.find(".sasl.").map_or(general, |dot| &general[dot + 1..]);
    is_among(name, HARMLESS) || HARMLESS_DEFAULTS.contains(&(name, value))
}

pub(super) fn classify(name: &str, value: &str) -> Foreign {
    let general = without_listener(name);
    if name == "security.protocol" || is_harmless(general, value) {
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
    if !value.is_empty() {
        let mut direct = INDIRECT_SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
        if direct.any(is_critical) {
            let advice = "give the value itself, under that name without its last word, or read it \
                          through one of config.providers";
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

fn nearest(name: &str) -> Option<&'static str> {
    // For a name that resembles a topic setting, suggest the broker setting with the same meaning.
    let ours = all_settings().filter_map(|setting| {
        let broker = setting.broker?;
        Some([(broker, broker), (setting.topic.unwrap_or(broker), broker)])
    });
    let kafkas =
        WITHOUT_MEANING.iter().filter(|known| !known.ends_with('.')).map(|&known| (known, known));
    let distances = ours
        .flatten()
        .chain(kafkas)
        .map(|(known, it)| (strsim::damerau_levenshtein(name, known), it));
    let (distance, suggestion) = distances.min()?;
    (distance <= name.len() / 3).then_some(suggestion)
}
