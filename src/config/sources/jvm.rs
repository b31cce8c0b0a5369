//! The system properties (`-DNAME=VALUE`) among the JVM's options, through which Kafka takes a few
//! of its settings.

use super::{Sources, variables};

/// In the order in which Kafka's scripts pass them to Java, where the last value wins.
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "KAFKA_OPTS", "EXTRA_ARGS"];
/// Properties with these prefixes change whom Java's TLS trusts, or what it speaks.
const TLS_PREFIXES: [&str; 4] =
    ["javax.net.ssl.", "jdk.tls.", "com.sun.net.ssl.", "java.security.properties"];

impl Sources {
    /// The value of a system property, and the variable that gives it.
    pub(super) fn system_property(&self, name: &str) -> Option<(String, &'static str)> {
        OPTION_VARIABLES.into_iter().rev().find_map(|variable| {
            let options = self.variable(variable)?;
            let (_, value) = properties(options).rfind(|(each, _)| *each == name)?;
            Some((value.to_owned(), variable))
        })
    }

    pub(super) fn warn_of_javas_tls_properties(&mut self) {
        let options = self.variable("KAFKA_OPTS").unwrap_or_default().to_owned();
        for (name, _) in properties(&options) {
            if TLS_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                self.warnings.push(format!(
                    "{name:?} in $KAFKA_OPTS has no effect; use the ssl. settings, such as \
                     ssl.truststore.location and ssl.enabled.protocols"
                ));
            }
        }
    }
}

fn properties(options: &str) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    options.split_whitespace().filter_map(|option| {
        let (name, value) = variables::unquote(option).strip_prefix("-D")?.split_once('=')?;
        Some((name, variables::unquote(value)))
    })
}
