//! The table of settings for TLS, SASL, ACLs and connection limits.
//!
//! Every setting here is critical: a misspelling of its name stops the start (see
//! `foreign/misspelling.rs`).

use std::time::Duration;

use super::Secret;
use crate::config::key::settings;
use crate::config::setting::Kind::{Between, Bool, Int, List, Long, OneOf, Password, Ratio, Text};
use crate::config::setting::{broker, unset};

const UNLIMITED: &str = "2147483647";
const PROTOCOLS: &[&str] = &["", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"];
const NODE_MECHANISMS: &[&str] = &["", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI"];
const STORE_TYPES: &[&str] = &["", "PEM", "PKCS12", "JKS", "pem", "pkcs12", "jks"];
const TLS_VERSIONS: &[&str] =
    &["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2", "SSLv2Hello"];
const SSL_CONTEXTS: &[&str] =
    &["TLS", "TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSL", "SSLv3", "SSLv2"];
const AUTHORIZERS: &[&str] = &["", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"];
const BUILDERS: &[&str] =
    &["", "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"];
const VALIDATORS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
];

settings! {
    static SECURITY;

    // TLS
    SSL_KEYSTORE_TYPE: String = unset("ssl.keystore.type", OneOf(STORE_TYPES),
        "The format of the keystore file. As in Java, JKS and PKCS12 are told apart by the content, whichever of the two this says.");
    SSL_KEYSTORE_LOCATION: Option<String> = unset("ssl.keystore.location", Text,
        "The keystore file, with this node's TLS private key and certificate chain. It is reloaded when it changes, so certificates can be rotated without a restart.");
    SSL_KEYSTORE_PASSWORD: Option<Secret> = unset("ssl.keystore.password", Password,
        "The password of a JKS or PKCS12 keystore.");
    SSL_KEYSTORE_KEY: Option<String> = unset("ssl.keystore.key", Password,
        "The private key as PEM text, instead of a keystore file.");
    SSL_KEYSTORE_CERTIFICATE_CHAIN: Option<String> = unset("ssl.keystore.certificate.chain", Password,
        "The certificate chain as PEM text, for use with `ssl.keystore.key`.");
    SSL_KEY_PASSWORD: Option<Secret> = unset("ssl.key.password", Password,
        "The password of an encrypted PKCS#8 private key in PEM, or of a key in a JKS keystore if it differs from the keystore's.");
    SSL_TRUSTSTORE_TYPE: String = unset("ssl.truststore.type", OneOf(STORE_TYPES),
        "The format of the truststore file.");
    SSL_TRUSTSTORE_LOCATION: Option<String> = unset("ssl.truststore.location", Text,
        "The truststore file, with the certificate authorities (CAs) that sign the certificates of clients and other nodes. An entry that is not a CA trusts only that exact certificate. The file is reloaded when it changes.");
    SSL_TRUSTSTORE_PASSWORD: Option<Secret> = unset("ssl.truststore.password", Password,
        "The password of a JKS or PKCS12 truststore. A JKS truststore can be read without it, but its checksum is then not verified.");
    SSL_TRUSTSTORE_CERTIFICATES: Option<String> = unset("ssl.truststore.certificates", Password,
        "The trusted certificates as PEM text, instead of a truststore file.");
    SSL_CLIENT_AUTH: String = broker("ssl.client.auth", OneOf(&["none", "requested", "required"]), "none",
        "Whether clients authenticate with a certificate (mutual TLS, mTLS). For a SASL_SSL listener, it applies only when given with that listener's prefix.");
    SSL_PRINCIPAL_MAPPING_RULES: String = broker("ssl.principal.mapping.rules", Text, "DEFAULT",
        "How a certificate's distinguished name (DN) is mapped to a principal name: a list of `RULE:pattern/replacement/`, each optionally followed by `L` or `U`, and `DEFAULT`.");
    SSL_ENABLED_PROTOCOLS: Vec<String> = broker("ssl.enabled.protocols", List(TLS_VERSIONS), "TLSv1.2,TLSv1.3",
        "The enabled TLS versions. Those before TLSv1.2 may be listed, but are never spoken.");
    SSL_PROTOCOL: String = broker("ssl.protocol", OneOf(SSL_CONTEXTS), "TLSv1.3",
        "The protocol name of Java's SSLContext.").inert("`ssl.enabled.protocols` decides");
    SSL_CIPHER_SUITES: Vec<String> = unset("ssl.cipher.suites", List(&[]),
        "The enabled cipher suites, by their standard names. klamm supports those with ECDHE and either AES-GCM or ChaCha20, and leaves out any others. If unset, all supported suites are enabled.");
    SSL_ENDPOINT_IDENTIFICATION_ALGORITHM: Option<String> = broker("ssl.endpoint.identification.algorithm", OneOf(&["", "https", "HTTPS"]), "https",
        "Hostname verification between nodes. An empty value disables it, and accepts another node's certificate even if it does not name that node's host.");
    SSL_ALLOW_DN_CHANGES: bool = broker("ssl.allow.dn.changes", Bool, "false",
        "Accept a keystore that is set at run time even if its certificate has another subject than the one in use.");
    SSL_ALLOW_SAN_CHANGES: bool = broker("ssl.allow.san.changes", Bool, "false",
        "Accept a keystore that is set at run time even if its certificate lacks a subject alternative name of the one in use.");
    PRINCIPAL_BUILDER_CLASS: String = unset("principal.builder.class", OneOf(BUILDERS),
        "Only Kafka's default principal builder is accepted.");

    // SASL
    SASL_ENABLED_MECHANISMS: Vec<String> = broker("sasl.enabled.mechanisms", List(MECHANISMS), "GSSAPI",
        "The authentication mechanisms that a SASL listener offers.");
    SASL_JAAS_CONFIG: Option<String> = unset("sasl.jaas.config", Password,
        "The JAAS login module, given as `listener.name.LISTENER.MECHANISM.sasl.jaas.config`. It holds PLAIN's users as `user_NAME=\"PASSWORD\"`, and the `username` and `password` with which this node authenticates to other nodes. For GSSAPI it is a `Krb5LoginModule` with this node's `keyTab` and `principal`.");
    SASL_SCRAM_INITIAL_USERS: Vec<String> = unset("sasl.scram.initial.users", Password,
        "Read by controllers. SCRAM credentials to bootstrap the cluster with, as a list of `NAME:PASSWORD`. They are created only if the cluster has never had a SCRAM user.");
    SASL_OAUTHBEARER_JWKS_ENDPOINT_URL: Option<String> = unset("sasl.oauthbearer.jwks.endpoint.url", Text,
        "The JWKS of the OAuth or OIDC provider, with the public keys that verify tokens: a `file:`, `http:` or `https:` URL. Required for OAUTHBEARER.");
    SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS: Duration = broker("sasl.oauthbearer.jwks.endpoint.refresh.ms", Long(100), "3600000",
        "How often the JWKS is refreshed. A token with an unknown key id triggers an earlier refresh, and a file is reloaded when it changes.");
    SASL_OAUTHBEARER_EXPECTED_ISSUER: Option<String> = unset("sasl.oauthbearer.expected.issuer", Text,
        "The issuer (`iss` claim) that a token must have. Required for OAUTHBEARER.");
    SASL_OAUTHBEARER_EXPECTED_AUDIENCE: Vec<String> = unset("sasl.oauthbearer.expected.audience", List(&[]),
        "A token's audience (`aud` claim) must include one of these. Required for OAUTHBEARER.");
    SASL_OAUTHBEARER_ALLOW_UNVERIFIED_ISSUER: bool = broker("sasl.oauthbearer.allow.unverified.issuer", Bool, "false",
        "Allow `sasl.oauthbearer.expected.issuer` to be unset. Tokens are then accepted with any `iss` claim, or none.");
    SASL_OAUTHBEARER_ALLOW_UNVERIFIED_AUDIENCE: bool = broker("sasl.oauthbearer.allow.unverified.audience", Bool, "false",
        "Allow `sasl.oauthbearer.expected.audience` to be unset. Tokens that were issued for any other application are then accepted.");
    SASL_OAUTHBEARER_SUB_CLAIM_NAME: String = broker("sasl.oauthbearer.sub.claim.name", Text, "sub",
        "The JWT claim that holds the principal name.");
    SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS: u64 = broker("sasl.oauthbearer.clock.skew.seconds", Int(0), "30",
        "The allowed clock skew between the token's issuer and this broker.");
    SASL_KERBEROS_SERVICE_NAME: Option<String> = unset("sasl.kerberos.service.name", Text,
        "The first component of the Kerberos principals of the nodes that this node calls. The default is that of its own principal.");
    SASL_KERBEROS_PRINCIPAL_TO_LOCAL_RULES: Vec<String> = broker("sasl.kerberos.principal.to.local.rules", List(&[]), "DEFAULT",
        "How a Kerberos principal is mapped to a user name: a list of `RULE:[COUNT:FORMAT](PATTERN)s/FROM/TO/`, each optionally followed by `g` and by `/L` or `/U`, and `DEFAULT`, which gives the first component of a principal in the default realm.");
    SASL_KERBEROS_TICKET_RENEW_WINDOW_FACTOR: f64 = broker("sasl.kerberos.ticket.renew.window.factor", Ratio, "0.8",
        "The share of a Kerberos ticket's lifetime after which this node gets a new one, when it next connects to another node.");
    SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN: Duration = broker("sasl.kerberos.min.time.before.relogin", Long(0), "60000",
        "The milliseconds to wait after a failed renewal of a Kerberos ticket that is still valid.");
    SASL_KERBEROS_TICKET_RENEW_JITTER: f64 = broker("sasl.kerberos.ticket.renew.jitter", Ratio, "0.05",
        "The random share that Kafka adds to the time of a ticket's renewal.").inert("tickets are renewed when they are needed, and not on a timer");
    SASL_KERBEROS_KINIT_CMD: String = broker("sasl.kerberos.kinit.cmd", Text, "/usr/bin/kinit",
        "The program with which Kafka renews a ticket cache.").inert("a node gets its tickets with its keytab");
    SASL_SERVER_CALLBACK_HANDLER_CLASS: String = unset("sasl.server.callback.handler.class", OneOf(VALIDATORS),
        "Only Kafka's callback handler for signed OAUTHBEARER tokens is accepted. It need not be set.");
    CONNECTIONS_MAX_REAUTH_MS: Duration = broker("connections.max.reauth.ms", Long(0), "0",
        "A SASL client must re-authenticate after this long (KIP-368), or when its token expires if that is sooner. With 0, only the token's expiry applies.");

    // Delegation tokens
    DELEGATION_TOKEN_SECRET_KEY: Option<Secret> = unset("delegation.token.secret.key", Password,
        "The key from which delegation tokens are derived. Setting it enables them. It must be the same on all brokers and controllers, and changing it invalidates every token.");
    DELEGATION_TOKEN_MAX_LIFETIME_MS: Duration = broker("delegation.token.max.lifetime.ms", Long(1), "604800000",
        "Read by controllers. The age beyond which a delegation token cannot be renewed.");
    DELEGATION_TOKEN_EXPIRY_TIME_MS: Duration = broker("delegation.token.expiry.time.ms", Long(1), "86400000",
        "Read by controllers. How long a delegation token is valid unless it is renewed.");
    DELEGATION_TOKEN_EXPIRY_CHECK_INTERVAL_MS: Duration = broker("delegation.token.expiry.check.interval.ms", Long(1), "3600000",
        "Read by controllers. How often expired delegation tokens are deleted. They are refused from the moment that they expire.");

    // Between nodes
    SECURITY_INTER_BROKER_PROTOCOL: Option<String> = unset("security.inter.broker.protocol", OneOf(PROTOCOLS),
        "An alternative to `inter.broker.listener.name`, for a listener that is named after its security protocol.");
    SASL_MECHANISM_INTER_BROKER_PROTOCOL: String = unset("sasl.mechanism.inter.broker.protocol", OneOf(NODE_MECHANISMS),
        "The SASL mechanism with which this broker authenticates to other brokers. The default is the listener's first mechanism that has a password or a keytab.");
    SASL_MECHANISM_CONTROLLER_PROTOCOL: String = unset("sasl.mechanism.controller.protocol", OneOf(NODE_MECHANISMS),
        "The SASL mechanism with which this node authenticates to controllers. The default is the listener's first mechanism that has a password or a keytab.");

    // ACLs
    AUTHORIZER_CLASS_NAME: Option<String> = unset("authorizer.class.name", OneOf(AUTHORIZERS),
        "Set this to enable authorization with ACLs.");
    SUPER_USERS: String = unset("super.users", Text,
        "The principals that bypass ACLs and may act as nodes, separated by semicolons, such as `User:admin;User:broker`.");
    ALLOW_EVERYONE_IF_NO_ACL_FOUND: bool = broker("allow.everyone.if.no.acl.found", Bool, "false",
        "Allow everyone to access a resource that no ACL applies to.");

    // Limits
    MAX_CONNECTIONS: usize = broker("max.connections", Int(0), UNLIMITED,
        "The maximum number of connections to this broker, or, with a listener's prefix, to that listener. Further clients wait until a connection closes. The controller listener is subject only to its own limit, and so is the inter-broker listener if there are other listeners.");
    MAX_CONNECTION_CREATION_RATE: usize = broker("max.connection.creation.rate", Int(1), UNLIMITED,
        "The maximum number of new connections per second. It applies to the broker and to listeners in the same way as `max.connections`.");
    MAX_CONNECTIONS_PER_IP: usize = broker("max.connections.per.ip", Int(0), UNLIMITED,
        "The maximum number of connections to this broker from one IP address. Further connections are closed.");
    MAX_CONNECTIONS_PER_IP_OVERRIDES: Vec<String> = unset("max.connections.per.ip.overrides", List(&[]),
        "Overrides of `max.connections.per.ip` for some hosts, as a list of `HOST:COUNT`.");
    CONNECTIONS_LOGIN_TIMEOUT_MS: Duration = broker("connections.login.timeout.ms", Between(1, 3_600_000), "10000",
        "The timeout for a new connection's TLS handshake and SASL authentication.");
    SASL_SERVER_MAX_RECEIVE_SIZE: usize = broker("sasl.server.max.receive.size", Int(1024), "524288",
        "The maximum size of a request before the client has authenticated.");
    CONNECTION_FAILED_AUTHENTICATION_DELAY_MS: Duration = broker("connection.failed.authentication.delay.ms", Between(0, 60_000), "100",
        "The delay before a failed authentication is answered.");
    CONTROLLER_QUOTA_WINDOW_NUM: u64 = broker("controller.quota.window.num", Between(1, 3600), "11",
        "Read by controllers. The burst of the `controller_mutation_rate` quota: how many seconds' worth of its quota a client may use at once.");
}
