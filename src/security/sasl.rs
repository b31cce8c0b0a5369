//! The server's side of each SASL mechanism: messages go in, and a user or a refusal comes out.
//!
//! Invariant: an unknown user and a wrong password get the same refusal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::delegation::DelegationToken;
use super::jwks::Issuer;
use super::kerberos::{Acceptor, Negotiation, Progress, ReplayCache};
use super::scram::{Challenge, Credential, DecoyKey, Hash, Hello, Users};
use super::{ClientLogin, random_bytes, seconds_now};
use crate::base::env::{Env, Tasks};
use crate::config::{Mechanism, SaslConfig, Secret};

const UNKNOWN_TOKEN: &str = "there is no such delegation token, or this node's \
                             delegation.token.secret.key is unset or is not the controller's";

pub(crate) struct Sasl {
    pub(crate) config: SaslConfig,
    pub(super) env: Env,
    issuer: Option<Arc<Issuer>>,
    acceptor: Option<Arc<Acceptor>>,
    replays: Arc<Mutex<ReplayCache>>,
    own_login: Option<ClientLogin>,
    /// `sasl.scram.initial.users`, which are accepted until the cluster has stored a user.
    initial_users: BTreeMap<String, Secret>,
    /// Generates the decoy salts of unknown users, until the cluster has a shared key for that.
    fallback_key: DecoyKey,
    /// A cache of the SCRAM credentials derived from passwords in the settings, since deriving is
    /// slow.
    derived: Mutex<BTreeMap<(Hash, String), Credential>>,
    /// Ends the watch on the issuer's keys.
    _in_use: DropGuard,
}

/// A SASL authentication in progress.
pub(crate) struct Exchange(State);

enum State {
    Begun(Mechanism),
    /// SCRAM's server-first message has been sent. The client's proof may match any of these.
    Challenged(Box<Challenge>, Hash, Vec<Credential>),
    /// The client has been told why its token is bad, and must acknowledge that (RFC 7628).
    Rejected(String),
    /// The client's Kerberos ticket has been accepted.
    Negotiating(Box<Negotiation>),
}

/// The result of one step of an [`Exchange`].
pub(crate) enum SaslStep {
    /// Send these bytes, and expect another message.
    Continue(Exchange, Vec<u8>),
    /// Like `Continue`, except that the login has failed already.
    Failing(Exchange, Vec<u8>, Refused),
    Done {
        user: String,
        reply: Vec<u8>,
        /// The time until the token expires, for OAUTHBEARER and delegation tokens.
        time_left: Option<Duration>,
        /// Of the delegation token with which the client has logged in, if it has.
        token_id: Option<String>,
    },
}

/// A failed authentication.
pub(crate) struct Refused {
    pub(crate) user: Option<String>,
    /// For the log. `None` if an earlier step has already reported it.
    pub(crate) reason: Option<String>,
    /// For the client.
    pub(crate) message: String,
}

impl Exchange {
    pub(crate) fn new(mechanism: Mechanism) -> Self {
        Self(State::Begun(mechanism))
    }
}

impl Refused {
    /// A refusal whose reason is safe to send to the client.
    pub(crate) fn openly(user: Option<&str>, reason: &str) -> Self {
        let message = format!("Authentication failed: {reason}");
        Self { user: user.map(str::to_owned), reason: Some(reason.to_owned()), message }
    }

    /// A refusal whose reason goes only to the log. The client gets Kafka's words.
    pub(super) fn discreetly(mechanism: Mechanism, user: Option<&str>, reason: &str) -> Self {
        let message = format!(
            "Authentication failed during authentication due to invalid credentials with SASL \
             mechanism {}",
            mechanism.name()
        );
        Self { message, ..Self::openly(user, reason) }
    }
}

impl SaslStep {
    /// The end of a login with the user's own credentials.
    fn done(user: String, reply: Vec<u8>, time_left: Option<Duration>) -> Self {
        Self::Done { user, reply, time_left, token_id: None }
    }
}

impl From<Progress> for SaslStep {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Continue(next, reply) => {
                Self::Continue(Exchange(State::Negotiating(next)), reply)
            }
            // As in Kafka, a session outlasts its ticket.
            Progress::Done { user } => Self::done(user, Vec::new(), None),
        }
    }
}

impl Sasl {
    pub(super) async fn load(
        env: &Env,
        config: SaslConfig,
        initial_users: BTreeMap<String, Secret>,
        replays: Arc<Mutex<ReplayCache>>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let retired = CancellationToken::new();
        let in_use = retired.clone().drop_guard();
        let mut issuer = None;
        if let Some(oauth) = config.oauth.clone() {
            let loaded = issuer.insert(Arc::new(Issuer::load(env, oauth).await?));
            let watch = retired.run_until_cancelled_owned(loaded.clone().watch());
            tasks
                .spawn("the watch on the keys for tokens", async { watch.await.unwrap_or(Ok(())) });
        }
        let mut acceptor = None;
        if let Some(kerberos) = config.kerberos.clone() {
            let replays = replays.clone();
            let loaded = env.side_job(move || Acceptor::load(kerberos, replays)).await?;
            acceptor = Some(Arc::new(loaded));
        }
        let mut own_login = None;
        if let Some(own) = config.own.clone() {
            own_login = Some(env.side_job(move || ClientLogin::load(own)).await?);
        }
        let fallback_key = DecoyKey::new(&random_bytes::<32>());
        Ok(Self {
            config,
            env: env.clone(),
            issuer,
            acceptor,
            replays,
            own_login,
            initial_users,
            fallback_key,
            derived: Mutex::default(),
            _in_use: in_use,
        })
    }

    /// The same listener with other settings. It still knows the Kerberos logins that it has seen.
    pub(super) async fn reloaded(&self, config: SaslConfig, tasks: &Tasks) -> anyhow::Result<Self> {
        Self::load(&self.env, config, self.initial_users.clone(), self.replays.clone(), tasks).await
    }

    pub(crate) fn own_login(&self) -> Option<&ClientLogin> {
        self.own_login.as_ref()
    }

    /// The user that this node is when it calls the same listener of other nodes.
    pub(super) fn own_user(&self) -> Option<String> {
        match self.own_login()? {
            ClientLogin::Secret(login) => Some(login.user.clone()),
            ClientLogin::Kerberos(_) => self.acceptor.as_ref()?.own_user(),
        }
    }

    /// The user that an OAUTHBEARER token logs in as. `None` if the token is not valid.
    pub(crate) async fn user_of_token(&self, token: &str) -> Option<String> {
        Some(self.issuer.as_ref()?.check(token.trim()).await.ok()?.user)
    }

    pub(crate) async fn step(
        &self,
        Exchange(state): Exchange,
        message: &[u8],
        users: &Users,
    ) -> Result<SaslStep, Refused> {
        let text = || {
            str::from_utf8(message).map_err(|_| Refused::openly(None, "the message is not UTF-8"))
        };
        match state {
            State::Begun(Mechanism::Plain) => self.plain(text()?),
            State::Begun(Mechanism::ScramSha256) => self.scram(Hash::Sha256, text()?, users).await,
            State::Begun(Mechanism::ScramSha512) => self.scram(Hash::Sha512, text()?, users).await,
            State::Begun(Mechanism::OauthBearer) => self.bearer(text()?).await,
            State::Begun(Mechanism::Gssapi) => self.kerberos(message).await,
            State::Challenged(challenge, hash, credentials) => {
                let user = challenge.hello.user.clone();
                match challenge.finish(text()?, &credentials) {
                    Ok(reply) if challenge.hello.is_token => self.as_owner(&user, reply, users),
                    Ok(reply) => Ok(SaslStep::done(user, reply.into(), None)),
                    Err(mut reason) => {
                        if challenge.hello.is_token && credentials.is_empty() {
                            reason = UNKNOWN_TOKEN;
                        }
                        Err(Refused::discreetly(hash.mechanism(), Some(&user), reason))
                    }
                }
            }
            State::Negotiating(negotiation) => negotiation.step(message).map(SaslStep::from),
            State::Rejected(message) => Err(Refused { user: None, reason: None, message }),
        }
    }

    /// PLAIN (RFC 4616).
    fn plain(&self, message: &str) -> Result<SaslStep, Refused> {
        let [authorization_id, user, password] = Vec::from_iter(message.splitn(4, '\0'))[..] else {
            return Err(Refused::openly(None, "a PLAIN message has three parts"));
        };
        let known = self.config.plain_users.get(user);
        // Compare digests, which have a fixed length, so that the timing does not reveal the
        // password's length.
        let digest = |text: &str| Hash::Sha256.digest(text.as_bytes());
        let matches = digest(known.map_or("", Secret::reveal)).ct_eq(&digest(password));
        if !bool::from(matches) || password.is_empty() {
            let reason = if known.is_none() { "unknown user" } else { "wrong password" };
            return Err(Refused {
                message: "Authentication failed: Invalid username or password".to_owned(),
                ..Refused::openly(Some(user), reason)
            });
        }
        check_authorization_id(authorization_id, user)?;
        Ok(SaslStep::done(user.to_owned(), Vec::new(), None))
    }

    async fn scram(&self, hash: Hash, message: &str, users: &Users) -> Result<SaslStep, Refused> {
        let hello = Hello::parse(message).map_err(|reason| Refused::openly(None, reason))?;
        let user = &hello.user;
        let mut credentials = Vec::from_iter(users.credential(user, hash).cloned());
        let (mut salt, mut iterations) = users.salt_of(user, hash, &self.fallback_key);
        if hello.is_token {
            credentials.clear();
            if let Some(token) = self.delegation_token(user, users) {
                let credential = token.credential(hash).clone();
                (salt, iterations) = (credential.salt.clone(), credential.iterations);
                credentials.push(credential);
            }
        } else if let Some(password) = self.configured_password(hash, user, users) {
            credentials.push(self.derive(hash, user, password, &salt, iterations).await);
        }
        let challenge = Box::new(Challenge::new(hash, hello, &salt, iterations));
        let reply = challenge.message.clone().into();
        Ok(SaslStep::Continue(Exchange(State::Challenged(challenge, hash, credentials)), reply))
    }

    fn delegation_token<'a>(&self, id: &str, users: &'a Users) -> Option<&'a DelegationToken> {
        users.tokens.by_id(self.config.delegation_key.as_ref()?, id)
    }

    /// Ends the login of a client that has proved that it holds the delegation token `id`.
    fn as_owner(&self, id: &str, reply: String, users: &Users) -> Result<SaslStep, Refused> {
        let now = self.env.wall_clock();
        let token = self.delegation_token(id, users);
        let Some((token, time_left)) = token.and_then(|it| Some((it, it.time_left(now)?))) else {
            return Err(Refused::openly(Some(id), "the delegation token has expired"));
        };
        let (user, time_left) = (token.owner.clone(), Some(time_left));
        Ok(SaslStep::Done { user, reply: reply.into(), time_left, token_id: Some(id.to_owned()) })
    }

    /// The password that the settings give for `user`, if it is still accepted.
    fn configured_password(&self, hash: Hash, user: &str, users: &Users) -> Option<&Secret> {
        if let Some(ClientLogin::Secret(own)) = self.own_login()
            && own.mechanism == hash.mechanism()
            && own.user == user
        {
            // A stored password replaces this node's own password from the settings. Controllers
            // are the exception: they must let each other in before they can learn of a change.
            if self.config.is_for_controllers || users.credential(user, hash).is_none() {
                return Some(&own.password);
            }
        }
        if users.has_begun() { None } else { self.initial_users.get(user) }
    }

    async fn derive(
        &self,
        hash: Hash,
        user: &str,
        password: &Secret,
        salt: &[u8],
        iterations: u32,
    ) -> Credential {
        let key = (hash, user.to_owned());
        let last = self.derived.lock().get(&key).cloned();
        if let Some(last) = last
            && last.salt == salt
            && last.iterations == iterations
        {
            return last;
        }
        let password = password.clone();
        let salt = salt.to_vec();
        let derived =
            self.env.side_job(move || Credential::derive(hash, &password, &salt, iterations)).await;
        self.derived.lock().insert(key, derived.clone());
        derived
    }

    /// GSSAPI (RFC 4752).
    async fn kerberos(&self, token: &[u8]) -> Result<SaslStep, Refused> {
        let Some(acceptor) = self.acceptor.clone() else {
            return Err(Refused::openly(None, "GSSAPI is not enabled"));
        };
        let (token, now) = (token.to_vec(), seconds_now(&self.env));
        self.env.side_job(move || acceptor.accept(&token, now)).await.map(SaslStep::from)
    }

    /// OAUTHBEARER (RFC 7628). SASL extensions are ignored, since nothing in klamm reads them.
    async fn bearer(&self, message: &str) -> Result<SaslStep, Refused> {
        let parsed = || {
            let (header, pairs) = message.strip_suffix("\x01\x01")?.split_once('\x01')?;
            let authorization_id = header.strip_prefix("n,")?.strip_suffix(',')?;
            let authorization_id = if authorization_id.is_empty() {
                authorization_id
            } else {
                authorization_id.strip_prefix("a=")?
            };
            let value = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?;
            let (scheme, token) = value.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| (authorization_id, token.trim()))
        };
        let Some(((authorization_id, token), issuer)) = parsed().zip(self.issuer.as_ref()) else {
            return Err(Refused::openly(None, "the OAUTHBEARER message is malformed"));
        };
        match issuer.check(token).await {
            Ok(token) => {
                check_authorization_id(authorization_id, &token.user)?;
                Ok(SaslStep::done(token.user, Vec::new(), Some(token.time_left)))
            }
            Err(error) => {
                let status =
                    format!(r#"{{"status":"invalid_token","error_description":"{error}"}}"#);
                let exchange = Exchange(State::Rejected(status.clone()));
                Ok(SaslStep::Failing(
                    exchange,
                    status.into(),
                    Refused::openly(None, &error.to_string()),
                ))
            }
        }
    }
}

fn check_authorization_id(authorization_id: &str, user: &str) -> Result<(), Refused> {
    if authorization_id.is_empty() || authorization_id == user {
        return Ok(());
    }
    let reason = "Client requested an authorization id that is different from username";
    Err(Refused::openly(Some(user), reason))
}
