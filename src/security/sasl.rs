//! The server's side of each SASL mechanism: messages go in, and a user or a refusal comes out.
//!
//! Invariant: an unknown user and a wrong password get the same refusal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use super::jwks::Issuer;
use super::random_bytes;
use super::scram::{Challenge, Credential, DecoyKey, Hash, Hello, Users};
use crate::base::env::{Env, Tasks};
use crate::config::{Login, Mechanism, SaslConfig, Secret};

pub(crate) struct Sasl {
    pub(crate) config: SaslConfig,
    env: Env,
    issuer: Option<Arc<Issuer>>,
    /// Accepted until the cluster has stored a user.
    initial_users: BTreeMap<String, Secret>,
    /// Makes up the salts of users who are not stored, until the cluster has a key for that.
    spare_key: DecoyKey,
    /// The last credential that was derived for each user in the settings.
    derived: Mutex<BTreeMap<(Hash, String), Credential>>,
}

/// A login that is under way.
pub(crate) struct Exchange(State);

enum State {
    Begun(Mechanism),
    Challenged(Box<Challenge>, Hash, Vec<Credential>),
    /// The client has been told why its token is bad, and must acknowledge that (RFC 7628).
    Doomed(String),
}

pub(crate) enum Progress {
    Continue(Exchange, Vec<u8>),
    /// Like `Continue`, except that the login has failed already.
    Failing(Exchange, Vec<u8>, Refused),
    Done {
        user: String,
        reply: Vec<u8>,
        time_left: Option<Duration>,
    },
}

pub(crate) struct Refused {
    pub(crate) user: Option<String>,
    /// For the operator. `None` if it has been given before.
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
    /// A refusal whose reason the client may hear.
    pub(crate) fn openly(user: Option<&str>, reason: &str) -> Self {
        let message = format!("Authentication failed: {reason}");
        Self { user: user.map(str::to_owned), reason: Some(reason.to_owned()), message }
    }
}

impl Sasl {
    pub(super) async fn load(
        env: &Env,
        config: SaslConfig,
        initial_users: BTreeMap<String, Secret>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let mut issuer = None;
        if let Some(oauth) = config.oauth.clone() {
            let loaded = issuer.insert(Arc::new(Issuer::load(env, oauth).await?));
            tasks.spawn("the watch on the keys for tokens", loaded.clone().watch());
        }
        let (env, spare_key) = (env.clone(), DecoyKey::new(&random_bytes::<32>()));
        Ok(Self { config, env, issuer, initial_users, spare_key, derived: Mutex::default() })
    }

    pub(crate) fn own_login(&self) -> Option<&Login> {
        self.config.own.as_ref()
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
    ) -> Result<Progress, Refused> {
        let message = str::from_utf8(message)
            .map_err(|_| Refused::openly(None, "the message is not UTF-8"))?;
        match state {
            State::Begun(Mechanism::Plain) => self.plain(message),
            State::Begun(Mechanism::ScramSha256) => self.scram(Hash::Sha256, message, users).await,
            State::Begun(Mechanism::ScramSha512) => self.scram(Hash::Sha512, message, users).await,
            State::Begun(Mechanism::OauthBearer) => self.bearer(message).await,
            State::Challenged(challenge, hash, credentials) => {
                let user = challenge.hello.user.clone();
                match challenge.finish(message, &credentials) {
                    Ok(reply) => Ok(Progress::Done { user, reply: reply.into(), time_left: None }),
                    Err(reason) => Err(Refused {
                        message: format!(
                            "Authentication failed during authentication due to invalid \
                             credentials with SASL mechanism {}",
                            hash.mechanism().name()
                        ),
                        ..Refused::openly(Some(&user), reason)
                    }),
                }
            }
            State::Doomed(message) => Err(Refused { user: None, reason: None, message }),
        }
    }

    /// RFC 4616.
    fn plain(&self, message: &str) -> Result<Progress, Refused> {
        let [acts_as, user, password] = Vec::from_iter(message.splitn(4, '\0'))[..] else {
            return Err(Refused::openly(None, "a PLAIN message has three parts"));
        };
        let known = self.config.plain_users.get(user);
        // Digests have one length, so the comparison does not tell the password's.
        let digest = |text: &str| Hash::Sha256.digest(text.as_bytes());
        let fits = digest(known.map_or("", Secret::reveal)).ct_eq(&digest(password));
        if !bool::from(fits) || password.is_empty() {
            let reason = if known.is_none() { "unknown user" } else { "wrong password" };
            return Err(Refused {
                message: "Authentication failed: Invalid username or password".to_owned(),
                ..Refused::openly(Some(user), reason)
            });
        }
        check_authorization_id(acts_as, user)?;
        Ok(Progress::Done { user: user.to_owned(), reply: Vec::new(), time_left: None })
    }

    async fn scram(&self, hash: Hash, message: &str, users: &Users) -> Result<Progress, Refused> {
        let hello = Hello::parse(message).map_err(|reason| Refused::openly(None, reason))?;
        let user = &hello.user;
        let mut credentials = Vec::from_iter(users.credential(user, hash).cloned());
        let (salt, iterations) = users.salt_of(user, hash, &self.spare_key);
        let own =
            self.own_login().filter(|own| own.mechanism == hash.mechanism() && own.user == *user);
        // A stored password replaces the one in the settings. Not so among controllers, which must
        // let each other in to learn of that.
        let own = own.filter(|_| credentials.is_empty() || self.config.is_for_controllers);
        let initial = self.initial_users.get(user).filter(|_| !users.has_begun());
        if let Some(password) = own.map(|own| &own.password).or(initial) {
            credentials.push(self.derive(hash, user, password, &salt, iterations).await);
        }
        let challenge = Box::new(Challenge::new(hash, hello, &salt, iterations));
        let reply = challenge.message.clone().into();
        Ok(Progress::Continue(Exchange(State::Challenged(challenge, hash, credentials)), reply))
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
        if let Some(last) = last.filter(|last| last.salt == salt && last.iterations == iterations) {
            return last;
        }
        let (password, salt) = (password.clone(), salt.to_vec());
        let derived =
            self.env.side_job(move || Credential::derive(hash, &password, &salt, iterations)).await;
        self.derived.lock().insert(key, derived.clone());
        derived
    }

    /// RFC 7628. Extensions are passed over, since nothing here would read them.
    async fn bearer(&self, message: &str) -> Result<Progress, Refused> {
        let parsed = || {
            let (header, pairs) = message.strip_suffix("\x01\x01")?.split_once('\x01')?;
            let acts_as = header.strip_prefix("n,")?.strip_suffix(',')?;
            let acts_as = if acts_as.is_empty() { acts_as } else { acts_as.strip_prefix("a=")? };
            let value = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?;
            let (scheme, token) = value.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| (acts_as, token.trim()))
        };
        let Some(((acts_as, token), issuer)) = parsed().zip(self.issuer.as_ref()) else {
            return Err(Refused::openly(None, "the OAUTHBEARER message is malformed"));
        };
        match issuer.check(token).await {
            Ok(token) => {
                check_authorization_id(acts_as, &token.user)?;
                let time_left = Some(token.time_left);
                Ok(Progress::Done { user: token.user, reply: Vec::new(), time_left })
            }
            Err(error) => {
                let status =
                    format!(r#"{{"status":"invalid_token","error_description":"{error}"}}"#);
                let exchange = Exchange(State::Doomed(status.clone()));
                Ok(Progress::Failing(
                    exchange,
                    status.into(),
                    Refused::openly(None, &error.to_string()),
                ))
            }
        }
    }
}

fn check_authorization_id(acts_as: &str, user: &str) -> Result<(), Refused> {
    if acts_as.is_empty() || acts_as == user {
        return Ok(());
    }
    let reason = "Client requested an authorization id that is different from username";
    Err(Refused::openly(Some(user), reason))
}
