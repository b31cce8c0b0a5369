//! The settings of TLS, SASL, ACLs and connection limits.

use crate::config::setting::Kind::{Between, Bool, Int, List, Long, OneOf, Password, Text};
use crate::config::setting::Setting;
use crate::config::table::{broker, unset};

const UNLIMITED: &str = "2147483647";
const PROTOCOLS: &[&str] = &["", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
const NODE_MECHANISMS: &[&str] = &["", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
const STORE_TYPES: &[&str] = &["", "PEM", "PKCS12", "JKS", "pem", "pkcs12", "jks"];
const AUTHORIZERS: &[&str] = &["", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"];
const BUILDERS: &[&str] =
    &["", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"];
const VALIDATORS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
];

#[rustfmt::skip]
pub(in crate::config) static SECURITY: &[Setting] = &[
    // TLS
    unset("ssl.keystore.type", OneOf(STORE_TYPES), "The format of `ssl.keystore.location`. Unless it is PEM or PKCS12, the content decides. A JKS file must be converted."),
    unset("ssl.keystore.location", Text, "The file with this node's private key and certificate chain. It is read again when it changes."),
    unset("ssl.keystore.password", Password, "The password of a PKCS12 key store."),
    unset("ssl.keystore.key", Password, "The private key as PEM text, in place of a file."),
    unset("ssl.keystore.certificate.chain", Password, "The certificate chain as PEM text, with `ssl.keystore.key`."),
    unset("ssl.key.password", Password, "The password of an encrypted PKCS#8 key in PEM."),
    unset("ssl.truststore.type", OneOf(STORE_TYPES), "The format of `ssl.truststore.location`."),
    unset("ssl.truststore.location", Text, "The file with the authorities that sign clients' and other nodes' certificates. An entry that is no authority admits only that very certificate. The file is read again when it changes. Unset, other nodes are checked against the system's."),
    unset("ssl.truststore.password", Password, "The password of a PKCS12 trust store."),
    unset("ssl.truststore.certificates", Password, "The same certificates as PEM text, in place of a file."),
    broker("ssl.client.auth", OneOf(&["none", "requested", "required"]), "none", "Whether clients show a certificate. A SASL_SSL listener heeds this only under its own prefix."),
    broker("ssl.principal.mapping.rules", Text, "DEFAULT", "How a certificate's subject becomes a user's name: a list of `RULE:pattern/replacement/`, each perhaps followed by `L` or `U`, and `DEFAULT`."),
    broker("ssl.enabled.protocols", List(&["TLSv1.2", "TLSv1.3"]), "TLSv1.2,TLSv1.3", "The versions of TLS."),
    broker("ssl.protocol", OneOf(&["TLS", "TLSv1.2", "TLSv1.3"]), "TLSv1.3", "Java's name for a TLS context.").inert("`ssl.enabled.protocols` decides"),
    unset("ssl.cipher.suites", List(&[]), "The cipher suites that may be used, by their standard names. klamm has those with ECDHE and AES-GCM or ChaCha20, and unset allows them all."),
    broker("ssl.endpoint.identification.algorithm", OneOf(&["", "https", "HTTPS"]), "https", "Empty accepts another node's certificate even if it does not name that node's host."),
    unset("principal.builder.class", OneOf(BUILDERS), "Only Kafka's default is accepted."),

    // SASL
    unset("sasl.enabled.mechanisms", List(MECHANISMS), "The mechanisms that a SASL listener offers."),
    unset("sasl.jaas.config", Password, "As `listener.name.LISTENER.MECHANISM.sasl.jaas.config`: PLAIN's users as `user_NAME=\"PASSWORD\"`, and this node's own `username` and `password`."),
    unset("sasl.scram.initial.users", Password, "On controllers: SCRAM users as a list of `NAME:PASSWORD`, which are created if the cluster has never had one."),
    unset("sasl.oauthbearer.jwks.endpoint.url", Text, "Where the keys that sign tokens are: a `file:`, `http:` or `https:` URL. OAUTHBEARER needs it."),
    broker("sasl.oauthbearer.jwks.endpoint.refresh.ms", Long(100), "3600000", "How often the keys are fetched. An unknown key id fetches them sooner, and a file is read again when it changes."),
    unset("sasl.oauthbearer.expected.issuer", Text, "The `iss` that a token must have. OAUTHBEARER needs it."),
    unset("sasl.oauthbearer.expected.audience", List(&[]), "A token's `aud` must have one of these. OAUTHBEARER needs it."),
    broker("sasl.oauthbearer.allow.unverified.issuer", Bool, "false", "Start without `sasl.oauthbearer.expected.issuer`, and then accept tokens with any `iss` or none."),
    broker("sasl.oauthbearer.allow.unverified.audience", Bool, "false", "Start without `sasl.oauthbearer.expected.audience`, and then accept tokens that were issued for any other application."),
    broker("sasl.oauthbearer.sub.claim.name", Text, "sub", "The claim with the user's name."),
    broker("sasl.oauthbearer.clock.skew.seconds", Int(0), "30", "How far the clocks of the issuer and this broker may differ."),
    unset("sasl.server.callback.handler.class", OneOf(VALIDATORS), "Only Kafka's validator of signed tokens is accepted, and it need not be named."),
    broker("connections.max.reauth.ms", Long(0), "0", "A SASL client must log in again after this long, or when its token expires if that is sooner. 0 leaves only the token's limit."),

    // Between nodes
    unset("security.inter.broker.protocol", OneOf(PROTOCOLS), "Stands for `inter.broker.listener.name`, where that listener is named after its protocol."),
    unset("sasl.mechanism.inter.broker.protocol", OneOf(NODE_MECHANISMS), "How this broker logs in to others. Unset, that is the listener's first mechanism with a password."),
    unset("sasl.mechanism.controller.protocol", OneOf(NODE_MECHANISMS), "The same for logging in to controllers."),

    // ACLs
    unset("authorizer.class.name", OneOf(AUTHORIZERS), "Set to enforce ACLs."),
    unset("super.users", Text, "The principals that ACLs do not bind and that may act as nodes, such as `User:admin;User:broker`."),
    broker("allow.everyone.if.no.acl.found", Bool, "false", "Let everyone use a resource that no ACL applies to."),

    // Limits
    broker("max.connections", Int(0), UNLIMITED, "Connections of this broker, or under a listener's prefix of that listener. Further clients wait until one closes. The controller listener, and an inter-broker listener beside others, have only their own limit."),
    broker("max.connection.creation.rate", Int(1), UNLIMITED, "New connections per second, in the same way."),
    broker("max.connections.per.ip", Int(0), UNLIMITED, "Connections from one address to this broker. Further ones are closed."),
    unset("max.connections.per.ip.overrides", List(&[]), "Other limits for some hosts, as `HOST:COUNT`."),
    broker("connections.login.timeout.ms", Between(1, 3_600_000), "10000", "The time that a new connection has for its TLS handshake and its login."),
    broker("sasl.server.max.receive.size", Int(1024), "524288", "The largest request before a login."),
    broker("connection.failed.authentication.delay.ms", Between(0, 60_000), "100", "How long the refusal of a login is held back."),
    broker("controller.quota.window.num", Between(1, 3600), "11", "On controllers: how many seconds' worth of its `controller_mutation_rate` a client may use at once."),
];
