//! Tells which environment variables are settings, as Kafka's container images name them.

use super::images::bitnami;
use crate::config::foreign::misspelling::is_critical;
use crate::config::security::scoped;

/// What Kafka's launch scripts, and those of its images, use for the JVM and for its logs. These
/// are the names after a prefix.
#[rustfmt::skip]
const FOR_LAUNCHER: &[&str] = &[
    "DEBUG", "GC_LOG_OPTS", "HEAP_OPTS", "HOME", "JVM_PERFORMANCE_OPTS", "LOG4J_LOGGERS",
    "LOG4J_OPTS", "LOG4J_ROOT_LOGLEVEL", "OPTS", "TOOLS_LOG4J_LOGLEVEL", "VERSION",
];
/// The commands that call a cluster read these, and a shell may export them to a broker too.
const FOR_COMMANDS: [&str; 3] = ["KLAMM_BOOTSTRAP_SERVER", "KLAMM_COMMAND_CONFIG", "KLAMM_PROFILE"];
const JMX_PREFIX: &str = "JMX_";

pub(super) const BITNAMI_PREFIX: &str = "KAFKA_CFG_";
/// The images of Apache and Confluent use `KAFKA_`.
pub(super) const KAFKA_PREFIXES: [&str; 2] = [BITNAMI_PREFIX, "KAFKA_"];
pub(super) const OWN_PREFIX: &str = "KLAMM_";

/// Maps `KAFKA_LOG_DIRS` to `log.dirs`. `None` for a variable that is meant for something else.
pub(super) fn setting_name(variable: &str, value: &str, prefixes: &[&str]) -> Option<String> {
    let rest = prefixes.iter().find_map(|prefix| variable.strip_prefix(prefix))?;
    let is_for_launcher = FOR_LAUNCHER.contains(&rest)
        || rest.starts_with(JMX_PREFIX)
        || bitnami::is_for_launcher(variable);
    if is_for_launcher || FOR_COMMANDS.contains(&variable) || is_service_link(variable, value) {
        return None;
    }
    let name = dotted(rest);
    if variable.starts_with(BITNAMI_PREFIX) {
        // Bitnami's names cannot spell a `_`, so its image restores the one in these listeners.
        let restored = name
            .replace("listener.name.sasl.ssl.", "listener.name.sasl_ssl.")
            .replace("listener.name.sasl.plaintext.", "listener.name.sasl_plaintext.");
        if scoped(&restored).is_some() {
            return Some(restored);
        }
    }
    Some(name)
}

/// The bytes of a variable that are not UTF-8 arrive as replacement characters.
pub(super) fn is_undecodable(value: &str) -> bool {
    value.contains(char::REPLACEMENT_CHARACTER)
}

/// Corrects a misspelt prefix, as in `KAKFA_LOG_DIRS`, if the variable is for a critical setting.
pub(super) fn with_prefix_corrected(variable: &str) -> Option<String> {
    let (prefix, rest) = variable.split_once('_')?;
    let meant = ["KAFKA", "KLAMM"];
    if meant.contains(&prefix) {
        return None;
    }
    let (prefix, rest) = (prefix.to_ascii_uppercase(), rest.to_ascii_uppercase());
    let meant = meant.iter().find(|meant| strsim::damerau_levenshtein(&prefix, meant) <= 1)?;
    // `KAFKA2_LOG_DIRS` belongs to a script that runs several brokers.
    let is_numbered = prefix.ends_with(|c: char| c.is_ascii_digit());
    let name = dotted(rest.strip_prefix("CFG_").unwrap_or(&rest));
    (is_critical(&name) && !is_numbered).then(|| format!("{meant}_{rest}"))
}

/// Env files and compose lists pass quotes on as part of the value.
pub(super) fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

/// In the name of a variable, `_` stands for `.`, `__` for `_`, and `___` for `-`.
fn dotted(words: &str) -> String {
    words.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_")
}

/// Kubernetes describes each service in variables named after it, such as `KAFKA_TLS_SERVICE_HOST`
/// and `KAFKA_TLS_PORT_9093_TCP_ADDR` for a service `kafka-tls`.
fn is_service_link(variable: &str, value: &str) -> bool {
    let words: Vec<&str> = variable.split('_').collect();
    let is_about_service = |words: &[&str]| matches!(words, ["SERVICE", "HOST" | "PORT"]);
    let is_about_port = |words: &[&str]| matches!(words, ["PORT", _, "TCP" | "UDP"]);
    words.windows(2).any(is_about_service)
        || words.windows(3).any(is_about_port)
        || (variable.ends_with("_PORT") && value.contains("://"))
}
