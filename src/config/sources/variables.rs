//! Tells which environment variables are settings, as Kafka's container images name them.

use crate::config::foreign::OFFSETS_VALUE_VERSION;
use crate::config::foreign::misspelling::is_critical;
use crate::config::setting::Setting;

/// Variables with these suffixes and prefixes configure Kafka's launch scripts or the JVM.
const LAUNCHER_SUFFIXES: &[&str] =
    &["_OPTS", "_HOME", "_VERSION", "_DEBUG", "_JARS", "_CLUSTER_ID"];
const LAUNCHER_PREFIXES: &[&str] = &["JMX_", "LOG4J_", "TOOLS_"];

pub(super) const BITNAMI_PREFIX: &str = "KAFKA_CFG_";
/// The images of Apache and Confluent use `KAFKA_`.
pub(super) const KAFKA_PREFIXES: [&str; 2] = [BITNAMI_PREFIX, "KAFKA_"];
pub(super) const OWN_PREFIX: &str = "KLAMM_";

/// Maps `KAFKA_LOG_DIRS` to `log.dirs`. `None` for a variable that is meant for something else.
pub(super) fn setting_name(variable: &str, value: &str, prefixes: &[&str]) -> Option<String> {
    let rest = prefixes.iter().find_map(|prefix| variable.strip_prefix(prefix))?;
    let name = dotted(rest);
    if Setting::of_broker(&name).is_some() || name == OFFSETS_VALUE_VERSION {
        return Some(name);
    }
    let is_for_launcher = LAUNCHER_SUFFIXES.iter().any(|suffix| variable.ends_with(suffix))
        || LAUNCHER_PREFIXES.iter().any(|prefix| rest.starts_with(prefix));
    if is_for_launcher || is_service_link(variable, value) {
        return None;
    }
    Some(name)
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

/// Whether these JVM options give Kafka a JAAS file.
pub(super) fn names_jaas_file(variable: &str, value: &str) -> bool {
    ["KAFKA_OPTS", "EXTRA_ARGS"].contains(&variable)
        && value.contains("-Djava.security.auth.login.config")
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
