//! A user's way into a listener, as any Kafka client takes it.

use std::io;
use std::sync::Arc;

use super::Connection;
use super::secured::{log_in, refusal, start_tls};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::config::Login;
use crate::security::Tls;

#[derive(Clone)]
pub(crate) struct ClientConfig {
    pub(crate) client_id: &'static str,
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) login: Option<Login>,
}

impl ClientConfig {
    /// Fails with `InvalidData` if TLS does, and with `PermissionDenied` if the login is refused.
    pub(crate) async fn connect(&self, env: &Env, address: &Address) -> io::Result<Connection> {
        let mut socket = env.connect(address).await?;
        if let Some(tls) = &self.tls {
            let config = tls.guest().ok_or_else(|| refusal("TLS is not set up for calls"))?;
            socket = start_tls(config, socket, address).await?;
        }
        let mut connection = Connection { client_id: self.client_id, ..socket.into() };
        if let Some(login) = &self.login {
            log_in(env, &mut connection, login).await.map_err(|error| {
                let is_about_tls = error.get_ref().is_some_and(|it| it.is::<rustls::Error>());
                match error.kind() {
                    io::ErrorKind::InvalidData if !is_about_tls => {
                        io::Error::new(io::ErrorKind::PermissionDenied, error)
                    }
                    _ => error,
                }
            })?;
        }
        Ok(connection)
    }
}
