//! What this process logs in with when it calls a listener that has SASL.

use super::kerberos::Initiator;
use crate::config::{Login, LoginConfig, Mechanism};

#[derive(Clone)]
pub(crate) enum ClientLogin {
    /// A password or a token.
    Secret(Login),
    Kerberos(Initiator),
}

impl ClientLogin {
    /// Reads Kerberos's files, so it blocks.
    pub(crate) fn load(config: LoginConfig) -> anyhow::Result<Self> {
        Ok(match config {
            LoginConfig::Secret(login) => Self::Secret(login),
            LoginConfig::Kerberos(config) => Self::Kerberos(Initiator::load(config)?),
        })
    }

    pub(crate) fn mechanism(&self) -> Mechanism {
        match self {
            Self::Secret(login) => login.mechanism,
            Self::Kerberos(_) => Mechanism::Gssapi,
        }
    }
}
