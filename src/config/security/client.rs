//! The connection and authentication properties of Kafka's Java client, for `--command-config`.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};

use super::jaas::Jaas;
use super::table::{
    SASL_KERBEROS_PRINCIPAL_TO_LOCAL_RULES, SSL_CLIENT_AUTH, SSL_KEYSTORE_LOCATION,
    SSL_PRINCIPAL_MAPPING_RULES, SSL_TRUSTSTORE_LOCATION,
};
use super::{InitiatorConfig, Login, LoginConfig, Mechanism, Scope, Secret, TlsConfig, Usage};
use crate::config::listeners::Protocol;
use crate::config::setting::Setting;
use crate::config::values::Values;

const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
/// The token itself, in place of [`TOKEN_URL`].
pub(crate) const INLINE_TOKEN: &str = "sasl.oauthbearer.token";
const ONLY_FOR_SERVERS: [&str; 3] = [
    SSL_CLIENT_AUTH.name(),
    SSL_PRINCIPAL_MAPPING_RULES.name(),
    SASL_KERBEROS_PRINCIPAL_TO_LOCAL_RULES.name(),
];

pub(crate) struct ClientProperties {
    pub(crate) bootstrap: Option<String>,
    pub(crate) tls: Option<(TlsConfig, Usage)>,
    pub(crate) login: Option<LoginConfig>,
    /// The names that were given and have no effect.
    pub(crate) unused: Vec<String>,
}

impl ClientProperties {
    /// This also reads the OAUTHBEARER token from its file, if the properties name one.
    pub(crate) fn new(mut given: BTreeMap<String, String>) -> anyhow::Result<Self> {
        let protocol = given.remove("security.protocol").unwrap_or("PLAINTEXT".to_owned());
        let Protocol { has_tls, has_sasl } = Protocol::named(&protocol.to_ascii_uppercase())
            .with_context(|| format!("security.protocol must be {}", Protocol::NAMES))?;
        Ok(Self {
            bootstrap: given.remove("bootstrap.servers"),
            tls: has_tls.then(|| tls(&mut given)).transpose()?,
            login: has_sasl.then(|| login(&mut given)).transpose()?,
            unused: given.into_keys().collect(),
        })
    }
}

/// Whether a property makes its reader open a keystore, a truststore or a token's file.
pub(crate) fn names_a_file(property: &str) -> bool {
    [TOKEN_URL, SSL_KEYSTORE_LOCATION.name(), SSL_TRUSTSTORE_LOCATION.name()].contains(&property)
}

/// Takes the properties with this prefix out of `given`. They have the names and meanings of a
/// broker's settings.
fn take_settings(given: &mut BTreeMap<String, String>, prefix: &str) -> anyhow::Result<Values> {
    let mut values = Values::default();
    let rows = given.keys().filter(|name| name.starts_with(prefix));
    let rows = rows.filter(|name| !ONLY_FOR_SERVERS.contains(&name.as_str()));
    let rows: Vec<_> = rows.filter_map(|name| Setting::of_broker(name)).collect();
    for setting in rows {
        let name = setting.name();
        let checked = setting.check(&given.remove(name).unwrap_or_default());
        values.general.insert(name, checked.map_err(|why| anyhow!("bad property {name}: {why}"))?);
    }
    Ok(values)
}

fn tls(given: &mut BTreeMap<String, String>) -> anyhow::Result<(TlsConfig, Usage)> {
    let values = take_settings(given, "ssl.")?;
    let usage = Usage { serves: false, calls: true, has_peers: true, is_for_controllers: false };
    Ok((TlsConfig::new(Scope::new(&values, ""), false, usage)?, usage))
}

fn login(given: &mut BTreeMap<String, String>) -> anyhow::Result<LoginConfig> {
    let named = given.remove("sasl.mechanism");
    let mechanism = named.as_deref().map_or(Some(Mechanism::Gssapi), Mechanism::named).context(
        "sasl.mechanism must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI",
    )?;
    let jaas = given.remove("sasl.jaas.config");
    if mechanism == Mechanism::OauthBearer {
        if let Some(token) = given.remove(INLINE_TOKEN) {
            let password = Secret::new(token);
            return Ok(LoginConfig::Secret(Login { mechanism, user: String::new(), password }));
        }
        let url = given.remove(TOKEN_URL).unwrap_or_default();
        let path = url.strip_prefix("file:").with_context(|| {
            format!("OAUTHBEARER needs a token in a file, as {TOKEN_URL}=file:PATH")
        })?;
        let token = std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        let password = Secret::new(token.trim());
        return Ok(LoginConfig::Secret(Login { mechanism, user: String::new(), password }));
    }
    let jaas = Jaas::parse(&jaas.context("SASL needs sasl.jaas.config")?)
        .context("cannot read sasl.jaas.config")?;
    if mechanism == Mechanism::Gssapi {
        ensure!(
            jaas.module == mechanism.login_module(),
            "sasl.mechanism must be one that fits the login module; GSSAPI, the default, needs \
             Krb5LoginModule"
        );
        let values = take_settings(given, "sasl.kerberos.")?;
        let config = InitiatorConfig::of_client(Scope::new(&values, ""), &jaas)?;
        return Ok(LoginConfig::Kerberos(config));
    }
    let (user, password) = (jaas.get("username").zip(jaas.get("password")))
        .context("sasl.jaas.config needs a username and a password")?;
    let password = Secret::new(password);
    Ok(LoginConfig::Secret(Login { mechanism, user: user.to_owned(), password }))
}
