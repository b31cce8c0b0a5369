//! The system properties (`-DNAME=VALUE`) among the JVM's options, through which Kafka takes a few
//! of its settings.

use super::{Sources, variables};

/// In the order in which Kafka's scripts pass them to Java, where the last value wins.
const OPTION_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "KAFKA_OPTS", "EXTRA_ARGS"];
/// Properties with these prefixes change whom Java's TLS trusts, or what it speaks.
const TLS_PREFIXES: [&str; 4] =
    ["javax.net.ssl.", "jdk.tls.", "com.sun.net.ssl.", "java.security.properties"];
const KERBEROS_PROPERTIES: [&str; 2] = ["java.security.krb5.realm", "java.security.krb5.kdc"];

/// The value of a system property, and the variable that gives it. `variable` reads the environment.
pub(crate) fn system_property(
    name: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Option<(String, &'static str)> {
    OPTION_VARIABLES.into_iter().rev().find_map(|each| {
        let options = variable(each)?;
        let options = variables::unquote(options.trim());
        let (_, value) = properties(options).rfind(|(given, _)| *given == name)?;
        Some((value.to_owned(), each))
    })
}

impl Sources {
    pub(super) fn system_property(&self, name: &str) -> Option<(String, &'static str)> {
        system_property(name, |variable| self.environment.get(variable).cloned())
    }

    pub(super) fn warn_of_javas_security_properties(&mut self) {
        let options = self.variable("KAFKA_OPTS").unwrap_or_default().to_owned();
        for (name, _) in properties(&options) {
            if TLS_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                self.warnings.push(format!(
                    "{name:?} in $KAFKA_OPTS has no effect; use the ssl. settings, such as \
                     ssl.truststore.location and ssl.enabled.protocols"
                ));
            } else if KERBEROS_PROPERTIES.contains(&name) {
                self.warnings.push(format!(
                    "{name:?} in $KAFKA_OPTS has no effect; name the realm and its KDC in krb5.conf"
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
