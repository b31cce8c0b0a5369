//! What to write in place of a setting, or of a container image's variable, that klamm can neither
//! honour nor safely ignore.

use crate::config::setting::is_among;

/// Variables appear under the names that they map to: `KAFKA_DATA_DIR` is `data.dir`. An entry that
/// ends in a dot is a prefix, and the first match counts.
#[rustfmt::skip]
const SUBSTITUTES: &[(&[&str], &str)] = &[
    // Early releases of Bitnami's image
    (&["tls."], "give the listener SSL in listener.security.protocol.map, and use the ssl. settings, such as listener.name.NAME.ssl.client.auth"),
    (&["broker.user", "broker.password"], "set KAFKA_CLIENT_USERS and KAFKA_CLIENT_PASSWORDS"),

    // Names that people guess
    (&["data.dir", "data.dirs", "volume.dir", "log.directory", "log.directories"], "name the data directories in log.dirs"),
    (&["log.retention.day", "log.retention.days"], "set log.retention.hours"),

    // Kafka
    (&["client.quota.callback.class"], "it runs no Java classes; set quotas with `klamm quota set`"),
];

pub(super) fn substitute(name: &str) -> Option<&'static str> {
    let found = SUBSTITUTES.iter().find(|(names, _)| is_among(name, names));
    found.map(|(_, advice)| *advice)
}
