//! Logins whose whole secret comes in one message, as over HTTP. They run through the listener's SASL
//! mechanisms, so the same users are accepted under the same rules.

use std::time::Duration;

use super::sasl::{Exchange, Refused, Sasl, SaslStep};
use super::scram::{Client, Hash, Users};
use crate::config::{Mechanism, Secret};

pub(crate) enum Proof {
    Password { user: String, password: Secret },
    Token(Secret),
}

pub(crate) struct Proven {
    pub(crate) user: String,
    pub(crate) mechanism: Mechanism,
    /// Until a token expires.
    pub(crate) time_left: Option<Duration>,
}

impl Sasl {
    /// Tries each of the listener's mechanisms that takes such a proof. The error is for the log.
    pub(crate) async fn check_proof(&self, proof: &Proof, users: &Users) -> Result<Proven, String> {
        let mut reasons = Vec::new();
        for &(mechanism, _) in &self.config.mechanisms {
            let begin = async |message: String| {
                self.step(Exchange::new(mechanism), message.as_bytes(), users).await
            };
            let outcome = match (proof, mechanism, Hash::of(mechanism)) {
                (Proof::Token(token), Mechanism::OauthBearer, _) => {
                    begin(format!("n,,\x01auth=Bearer {}\x01\x01", token.reveal())).await
                }
                (Proof::Password { user, password }, Mechanism::Plain, _) => {
                    begin(format!("\0{user}\0{}", password.reveal())).await
                }
                (Proof::Password { user, password }, _, Some(hash)) => {
                    self.play_scram(hash, user, password.clone(), users).await
                }
                _ => continue,
            };
            match outcome {
                Ok(SaslStep::Done { user, time_left, .. }) => {
                    return Ok(Proven { user, mechanism, time_left });
                }
                Ok(SaslStep::Failing(.., refused)) | Err(refused) => {
                    reasons.extend(refused.reason.map(|it| format!("{}: {it}", mechanism.name())));
                }
                Ok(SaslStep::Continue(..)) => {}
            }
        }
        Err(if reasons.is_empty() {
            "no mechanism takes this kind of login".into()
        } else {
            reasons.join("; ")
        })
    }

    /// Plays the client's side too. An unknown user then costs as much time as a known one.
    async fn play_scram(
        &self,
        hash: Hash,
        user: &str,
        password: Secret,
        users: &Users,
    ) -> Result<SaslStep, Refused> {
        let client = Client::new(hash, user);
        let first =
            self.step(Exchange::new(hash.mechanism()), client.hello().as_bytes(), users).await?;
        let SaslStep::Continue(exchange, challenge) = first else { return Ok(first) };
        let prove = move || client.prove(&String::from_utf8_lossy(&challenge), &password);
        let (proof, _) =
            self.env.side_job(prove).await.map_err(|why| Refused::openly(Some(user), why))?;
        self.step(exchange, proof.as_bytes(), users).await
    }
}
