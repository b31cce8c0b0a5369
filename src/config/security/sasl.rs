//! One listener's SASL settings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::jaas::Jaas;
use super::table::*;
use super::{AcceptorConfig, InitiatorConfig, Scope, Secret, StoreFile, TrustSource, Usage};
use crate::config::error::{SettingError, setting_error};
use crate::config::key::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OauthBearer,
    Gssapi,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SaslConfig {
    /// `delegation.token.secret.key`
    pub(crate) delegation_key: Option<Secret>,
    /// The enabled mechanisms, each with its `connections.max.reauth.ms` unless that is 0.
    pub(crate) mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub(crate) plain_users: BTreeMap<String, Secret>,
    pub(crate) oauth: Option<OauthConfig>,
    pub(crate) kerberos: Option<AcceptorConfig>,
    /// The credentials with which this node authenticates to the same listener of other nodes.
    pub(crate) own: Option<LoginConfig>,
    pub(crate) is_for_controllers: bool,
    /// The maximum size of a request before the client has authenticated.
    pub(crate) max_frame_bytes: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LoginConfig {
    Secret(Login),
    Kerberos(InitiatorConfig),
}

/// A login with a password, or with a token in its place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Login {
    pub(crate) mechanism: Mechanism,
    pub(crate) user: String,
    pub(crate) password: Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OauthConfig {
    /// The URL of the provider's JWKS.
    pub(crate) keys_url: String,
    /// The certificates that verify the provider, if the URL is `https:`.
    pub(crate) trust: TrustSource,
    pub(crate) refresh_interval: Duration,
    /// `None` accepts any issuer.
    pub(crate) issuer: Option<String>,
    /// If this is empty, any audience is accepted.
    pub(crate) audiences: Vec<String>,
    pub(crate) user_claim: String,
    pub(crate) clock_skew: Duration,
}

impl LoginConfig {
    pub(crate) fn mechanism(&self) -> Mechanism {
        match self {
            Self::Secret(login) => login.mechanism,
            Self::Kerberos(_) => Mechanism::Gssapi,
        }
    }
}

impl Mechanism {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OauthBearer => "OAUTHBEARER",
            Self::Gssapi => "GSSAPI",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all =
            [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OauthBearer, Self::Gssapi];
        all.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub(super) fn login_module(self) -> &'static str {
        match self {
            Self::Plain => "PlainLoginModule",
            Self::ScramSha256 | Self::ScramSha512 => "ScramLoginModule",
            Self::OauthBearer => "OAuthBearerLoginModule",
            Self::Gssapi => "Krb5LoginModule",
        }
    }
}

impl SaslConfig {
    pub(super) fn new(scope: Scope<'_>, usage: Usage) -> Result<Self, SettingError> {
        let names = scope.get(SASL_ENABLED_MECHANISMS);
        let enabled: Vec<_> = names.iter().filter_map(|name| Mechanism::named(name)).collect();
        let mut config = Self {
            max_frame_bytes: scope.get(SASL_SERVER_MAX_RECEIVE_SIZE),
            is_for_controllers: usage.is_for_controllers,
            delegation_key: scope.get(DELEGATION_TOKEN_SECRET_KEY),
            ..Self::default()
        };
        if usage.serves {
            if enabled.is_empty() {
                return Err(setting_error!("SASL needs ", SASL_ENABLED_MECHANISMS));
            }
            for &mechanism in &enabled {
                config.enable(scope.of(mechanism), mechanism)?;
            }
        }
        if usage.calls {
            config.own = own_login(scope, usage, &enabled)?;
        }
        Ok(config)
    }

    fn enable(&mut self, scope: Scope<'_>, mechanism: Mechanism) -> Result<(), SettingError> {
        let jaas = jaas(scope, mechanism)?;
        match mechanism {
            Mechanism::Plain => self.plain_users = plain_users(scope, jaas)?,
            Mechanism::OauthBearer => self.oauth = Some(OauthConfig::new(scope, jaas)?),
            Mechanism::Gssapi => self.kerberos = Some(AcceptorConfig::new(scope, jaas)?),
            Mechanism::ScramSha256 | Mechanism::ScramSha512 => {}
        }
        let lifetime = scope.get(CONNECTIONS_MAX_REAUTH_MS);
        self.mechanisms.push((mechanism, (!lifetime.is_zero()).then_some(lifetime)));
        Ok(())
    }
}

/// The login module that `sasl.jaas.config` gives for `mechanism`, if any.
fn jaas(scope: Scope<'_>, mechanism: Mechanism) -> Result<Option<Jaas>, SettingError> {
    let Some(text) = scope.get(SASL_JAAS_CONFIG) else { return Ok(None) };
    let name = || scope.full_name(SASL_JAAS_CONFIG);
    let jaas = Jaas::parse(&text)
        .map_err(|why| setting_error!("cannot read ", name(), format!(": {why:#}")))?;
    let module = mechanism.login_module();
    if jaas.module == module {
        return Ok(Some(jaas));
    }
    // A setting without the mechanism's prefix may be meant for another mechanism.
    if scope.own(SASL_JAAS_CONFIG).is_none() {
        return Ok(None);
    }
    Err(setting_error!("the login module in ", name(), format!(" must be {module}")))
}

fn plain_users(
    scope: Scope<'_>,
    jaas: Option<Jaas>,
) -> Result<BTreeMap<String, Secret>, SettingError> {
    let Some(jaas) = jaas else {
        let name = scope.full_name(SASL_JAAS_CONFIG);
        return Err(setting_error!("PLAIN needs its users in ", name, ", or in a JAAS file"));
    };
    let user = |(name, password): (String, _)| Some((name.strip_prefix("user_")?.into(), password));
    Ok(jaas.options.into_iter().filter_map(user).collect())
}

/// The credentials for calls to other nodes. They may be missing only while there are no others.
fn own_login(
    scope: Scope<'_>,
    usage: Usage,
    enabled: &[Mechanism],
) -> Result<Option<LoginConfig>, SettingError> {
    let key = if usage.is_for_controllers {
        SASL_MECHANISM_CONTROLLER_PROTOCOL
    } else {
        SASL_MECHANISM_INTER_BROKER_PROTOCOL
    };
    let candidates = match Mechanism::named(&scope.get(key)) {
        Some(named) if usage.serves && !enabled.contains(&named) => {
            return Err(setting_error!(key, " is not among ", SASL_ENABLED_MECHANISMS));
        }
        Some(named) => vec![named],
        None => enabled.iter().copied().filter(|&it| it != Mechanism::OauthBearer).collect(),
    };
    for &mechanism in &candidates {
        let scope = scope.of(mechanism);
        let Some(jaas) = jaas(scope, mechanism)? else { continue };
        if mechanism == Mechanism::Gssapi {
            return Ok(Some(LoginConfig::Kerberos(InitiatorConfig::of_node(scope, &jaas)?)));
        }
        if let Some((user, password)) = jaas.get("username").zip(jaas.get("password")) {
            let login = Login { mechanism, user: user.into(), password: Secret::new(password) };
            return Ok(Some(LoginConfig::Secret(login)));
        }
    }
    if !usage.has_peers {
        return Ok(None);
    }
    let error = setting_error!("nodes log in to each other here, so ");
    Err(match candidates.first() {
        Some(&Mechanism::Gssapi) => error
            .and(scope.of(Mechanism::Gssapi).full_name(SASL_JAAS_CONFIG))
            .and(" needs a Krb5LoginModule, or ")
            .and(key)
            .and(" must name PLAIN or SCRAM"),
        Some(&first) => error
            .and(scope.of(first).full_name(SASL_JAAS_CONFIG))
            .and(" needs a username and a password"),
        None => error.and(key).and(" must name PLAIN, SCRAM or GSSAPI"),
    })
}

impl OauthConfig {
    fn new(scope: Scope<'_>, jaas: Option<Jaas>) -> Result<Self, SettingError> {
        let Some(keys_url) = scope.get(SASL_OAUTHBEARER_JWKS_ENDPOINT_URL) else {
            return Err(setting_error!(
                "OAUTHBEARER needs ",
                SASL_OAUTHBEARER_JWKS_ENDPOINT_URL,
                ", since klamm accepts no unsigned tokens; set it, or remove OAUTHBEARER from ",
                SASL_ENABLED_MECHANISMS
            ));
        };
        // Kafka takes the TLS settings for the identity provider from the module's options.
        let option = |name| jaas.as_ref().and_then(|jaas| jaas.get(name));
        let trust = match (
            option(SSL_TRUSTSTORE_LOCATION.name()),
            option(SSL_TRUSTSTORE_CERTIFICATES.name()),
        ) {
            (Some(path), _) => TrustSource::File(StoreFile::new(
                path,
                option(SSL_TRUSTSTORE_TYPE.name()).unwrap_or_default(),
                option(SSL_TRUSTSTORE_PASSWORD.name()).map(Secret::new),
            )),
            (None, Some(text)) => TrustSource::Pem(Secret::new(text)),
            (None, None) => TrustSource::System,
        };
        // A provider signs the tokens of all its tenants and applications with the same keys. So
        // the issuer and the audience go unchecked only if the user opts out explicitly. As in
        // Kafka, a value that is given is checked even then.
        let issuer = scope.get(SASL_OAUTHBEARER_EXPECTED_ISSUER);
        if issuer.is_none() {
            check_opt_out(
                scope,
                SASL_OAUTHBEARER_EXPECTED_ISSUER,
                SASL_OAUTHBEARER_ALLOW_UNVERIFIED_ISSUER,
            )?;
        }
        let audiences = scope.get(SASL_OAUTHBEARER_EXPECTED_AUDIENCE);
        if audiences.is_empty() {
            check_opt_out(
                scope,
                SASL_OAUTHBEARER_EXPECTED_AUDIENCE,
                SASL_OAUTHBEARER_ALLOW_UNVERIFIED_AUDIENCE,
            )?;
        }
        Ok(Self {
            keys_url,
            trust,
            refresh_interval: scope.get(SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS),
            issuer,
            audiences,
            user_claim: scope.get(SASL_OAUTHBEARER_SUB_CLAIM_NAME),
            clock_skew: Duration::from_secs(scope.get(SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS)),
        })
    }
}

/// Fails unless `opt_out` allows the setting `missing` to be unset.
fn check_opt_out<T>(
    scope: Scope<'_>,
    missing: Key<T>,
    opt_out: Key<bool>,
) -> Result<(), SettingError> {
    if scope.get(opt_out) {
        return Ok(());
    }
    let advice = format!("; to accept tokens whatever they say there, set {opt_out}=true");
    Err(setting_error!("OAUTHBEARER needs ", missing, advice))
}
