//! One listener's SASL settings.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::jaas::Jaas;
use super::{Scope, Secret, StoreFile, TrustSource, Usage};
use crate::config::setting::Value;

const JAAS: &str = "sasl.jaas.config";
const EXPECTED_ISSUER: &str = "sasl.oauthbearer.expected.issuer";
const EXPECTED_AUDIENCE: &str = "sasl.oauthbearer.expected.audience";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OauthBearer,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SaslConfig {
    /// Each with how long a login lasts, unless that is for ever.
    pub(crate) mechanisms: Vec<(Mechanism, Option<Duration>)>,
    pub(crate) plain_users: BTreeMap<String, Secret>,
    pub(crate) oauth: Option<OauthConfig>,
    /// How this node logs in to the same listener of others.
    pub(crate) own: Option<Login>,
    pub(crate) is_for_controllers: bool,
    /// The limit on a frame before the login.
    pub(crate) max_frame_bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub(crate) mechanism: Mechanism,
    pub(crate) user: String,
    pub(crate) password: Secret,
}

#[derive(Clone, Debug)]
pub(crate) struct OauthConfig {
    pub(crate) keys_url: String,
    /// For an `https:` URL.
    pub(crate) trust: TrustSource,
    pub(crate) refresh_interval: Duration,
    /// `None` accepts any.
    pub(crate) issuer: Option<String>,
    /// Empty accepts any.
    pub(crate) audiences: Vec<String>,
    pub(crate) user_claim: String,
    pub(crate) clock_skew: Duration,
}

impl Mechanism {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
            Self::OauthBearer => "OAUTHBEARER",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OauthBearer];
        all.into_iter().find(|mechanism| mechanism.name() == name)
    }

    fn login_module(self) -> &'static str {
        match self {
            Self::Plain => "PlainLoginModule",
            Self::ScramSha256 | Self::ScramSha512 => "ScramLoginModule",
            Self::OauthBearer => "OAuthBearerLoginModule",
        }
    }
}

impl SaslConfig {
    pub(super) fn new(scope: Scope<'_>, usage: Usage) -> anyhow::Result<Self> {
        let enabled = scope.get("sasl.enabled.mechanisms").list().filter_map(Mechanism::named);
        let enabled: Vec<_> = enabled.collect();
        let max_frame_bytes = scope.get("sasl.server.max.receive.size").number();
        let mut config = Self {
            max_frame_bytes,
            is_for_controllers: usage.is_for_controllers,
            ..Self::default()
        };
        ensure!(!enabled.is_empty() || !usage.serves, "SASL needs sasl.enabled.mechanisms");
        for &mechanism in enabled.iter().filter(|_| usage.serves) {
            let scope = scope.of(mechanism);
            let jaas = jaas(scope, mechanism)?;
            match mechanism {
                Mechanism::Plain => config.plain_users = plain_users(scope, jaas)?,
                Mechanism::OauthBearer => config.oauth = Some(OauthConfig::new(scope, jaas)?),
                Mechanism::ScramSha256 | Mechanism::ScramSha512 => {}
            }
            let lifetime = scope.get("connections.max.reauth.ms").millis();
            config.mechanisms.push((mechanism, Some(lifetime).filter(|it| !it.is_zero())));
        }
        if usage.calls {
            config.own = own_login(scope, usage, &enabled)?;
        }
        Ok(config)
    }
}

fn jaas(scope: Scope<'_>, mechanism: Mechanism) -> anyhow::Result<Option<Jaas>> {
    let Some(text) = scope.get(JAAS).text() else { return Ok(None) };
    let jaas =
        Jaas::parse(text).with_context(|| format!("cannot read {}", scope.full_name(JAAS)))?;
    let module = mechanism.login_module();
    // A setting without the mechanism's prefix may be meant for another mechanism.
    ensure!(
        jaas.module == module || scope.own(JAAS).is_none(),
        "the login module in {} must be Kafka's {module}",
        scope.full_name(JAAS)
    );
    Ok(Some(jaas).filter(|jaas| jaas.module == module))
}

fn plain_users(scope: Scope<'_>, jaas: Option<Jaas>) -> anyhow::Result<BTreeMap<String, Secret>> {
    let jaas = jaas.with_context(|| {
        format!("PLAIN needs its users in {}; klamm reads no JAAS file", scope.full_name(JAAS))
    })?;
    let user = |(name, password): (String, _)| Some((name.strip_prefix("user_")?.into(), password));
    Ok(jaas.options.into_iter().filter_map(user).collect())
}

fn own_login(
    scope: Scope<'_>,
    usage: Usage,
    enabled: &[Mechanism],
) -> anyhow::Result<Option<Login>> {
    let setting = match usage.is_for_controllers {
        true => "sasl.mechanism.controller.protocol",
        false => "sasl.mechanism.inter.broker.protocol",
    };
    let candidates = match Mechanism::named(scope.get(setting).0) {
        Some(named) => {
            let is_offered = enabled.contains(&named) || !usage.serves;
            ensure!(is_offered, "{setting} is not among sasl.enabled.mechanisms");
            vec![named]
        }
        None => enabled.iter().copied().filter(|&it| it != Mechanism::OauthBearer).collect(),
    };
    for &mechanism in &candidates {
        if let Some(jaas) = jaas(scope.of(mechanism), mechanism)?
            && let Some((user, password)) = jaas.get("username").zip(jaas.get("password"))
        {
            return Ok(Some(Login {
                mechanism,
                user: user.into(),
                password: Secret::new(password),
            }));
        }
    }
    if usage.has_peers {
        let first = candidates.first().with_context(|| {
            format!("nodes log in to each other here, so {setting} must name PLAIN or SCRAM")
        })?;
        anyhow::bail!(
            "nodes log in to each other here, so {} needs a username and a password",
            scope.of(*first).full_name(JAAS)
        );
    }
    Ok(None)
}

impl OauthConfig {
    fn new(scope: Scope<'_>, jaas: Option<Jaas>) -> anyhow::Result<Self> {
        let keys_url = scope.get("sasl.oauthbearer.jwks.endpoint.url").text().context(
            "OAUTHBEARER needs sasl.oauthbearer.jwks.endpoint.url; klamm accepts no unsigned tokens",
        )?;
        // Kafka takes the TLS settings for the identity provider from the module's options.
        let option = |name| jaas.as_ref().and_then(|jaas| jaas.get(name));
        let trust = match (option("ssl.truststore.location"), option("ssl.truststore.certificates"))
        {
            (Some(path), _) => TrustSource::File(StoreFile::new(
                path,
                option("ssl.truststore.type").unwrap_or_default(),
                option("ssl.truststore.password").map(Secret::new),
            )),
            (None, Some(text)) => TrustSource::Pem(Secret::new(text)),
            (None, None) => TrustSource::System,
        };
        let issuer = expected(scope, EXPECTED_ISSUER, "sasl.oauthbearer.allow.unverified.issuer")?;
        let audiences =
            expected(scope, EXPECTED_AUDIENCE, "sasl.oauthbearer.allow.unverified.audience")?;
        let clock_skew = scope.get("sasl.oauthbearer.clock.skew.seconds").number();
        Ok(Self {
            keys_url: keys_url.to_owned(),
            trust,
            refresh_interval: scope.get("sasl.oauthbearer.jwks.endpoint.refresh.ms").millis(),
            issuer: issuer.text().map(str::to_owned),
            audiences: audiences.list().map(str::to_owned).collect(),
            user_claim: scope.get("sasl.oauthbearer.sub.claim.name").0.to_owned(),
            clock_skew: Duration::from_secs(clock_skew),
        })
    }
}

/// A provider signs the tokens of all its tenants and applications with the same keys, so a claim
/// goes unchecked only if `waiver` says so. As in Kafka, a value that is given is checked anyway.
fn expected<'a>(
    scope: Scope<'a>,
    setting: &'static str,
    waiver: &'static str,
) -> anyhow::Result<Value<'a>> {
    let value = scope.get(setting);
    ensure!(
        value.text().is_some() || scope.get(waiver).flag(),
        "OAUTHBEARER needs {setting}; to accept tokens whatever they say there, set {waiver}=true"
    );
    Ok(value)
}
