//! What to write in place of a setting, or of a container image's variable, that klamm can neither
//! honour nor safely ignore.

use crate::config::setting::is_among;

/// Variables appear under the names that they map to: `KAFKA_TLS_TYPE` is `tls.type`. An entry that
/// ends in a dot is a prefix, and the first match counts.
#[rustfmt::skip]
const SUBSTITUTES: &[(&[&str], &str)] = &[
    // Bitnami's image
    (&["tls.type"], "set ssl.keystore.location and ssl.truststore.location to PEM or PKCS12 files"),
    (&["tls.truststore.file"], "set ssl.truststore.location"),
    (&["tls.client.auth"], "set ssl.client.auth, or listener.name.NAME.ssl.client.auth for a SASL_SSL listener"),
    (&["tls."], "give the listener SSL in listener.security.protocol.map, and use the ssl. settings, such as listener.name.NAME.ssl.client.auth"),
    (&["certificate.password"], "set ssl.keystore.password and ssl.truststore.password, or ssl.key.password for a PEM key"),
    (&["client.users", "client.passwords", "broker.user", "broker.password"],
     "give SCRAM users as NAME:PASSWORD in sasl.scram.initial.users, and PLAIN users in listener.name.NAME.plain.sasl.jaas.config"),
    (&["inter.broker.user", "inter.broker.password", "controller.user", "controller.password"],
     "put username and password into that listener's listener.name.NAME.MECHANISM.sasl.jaas.config"),
    (&["initial.controllers"], "list the controllers as ID@HOST:PORT in controller.quorum.voters"),
    (&["mounted.conf.dir"], "give the properties file as an argument of `klamm serve`"),

    // The images of Apache and Confluent
    (&["ssl.keystore.filename"], "give the file's whole path in ssl.keystore.location"),
    (&["ssl.truststore.filename"], "give the file's whole path in ssl.truststore.location"),
    (&["ssl.keystore.credentials"], "give the password itself in ssl.keystore.password"),
    (&["ssl.truststore.credentials"], "give the password itself in ssl.truststore.password"),
    (&["ssl.key.credentials"], "give the password itself in ssl.key.password"),

    // Names that people guess
    (&["data.dir", "data.dirs", "volume.dir", "log.directory", "log.directories"], "name the data directories in log.dirs"),
    (&["log.retention.day", "log.retention.days"], "set log.retention.hours"),

    // Kafka
    (&["client.quota.callback.class"], "it runs no Java classes; set quotas with kafka-configs.sh"),
];

pub(super) fn substitute(name: &str) -> Option<&'static str> {
    let found = SUBSTITUTES.iter().find(|(names, _)| is_among(name, names));
    found.map(|(_, advice)| *advice)
}
