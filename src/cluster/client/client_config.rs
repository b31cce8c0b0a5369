//! How an operator's tool connects to a listener: with TLS and SASL, as any Kafka client does.

use std::io;
use std::sync::Arc;

use super::Connection;
use super::handshake::{authenticate, handshake_error, start_tls};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::config::ClientProperties;
use crate::security::{ClientLogin, Tls};

#[derive(Clone)]
pub(crate) struct ClientConfig {
    pub(crate) client_id: &'static str,
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) login: Option<ClientLogin>,
}

impl ClientConfig {
    /// Reads the files that the properties name, so it blocks.
    pub(crate) fn load(
        client_id: &'static str,
        properties: ClientProperties,
    ) -> anyhow::Result<Self> {
        let tls = properties.tls.map(|(config, usage)| Tls::load(config, usage).map(Arc::new));
        let login = properties.login.map(ClientLogin::load);
        Ok(Self { client_id, tls: tls.transpose()?, login: login.transpose()? })
    }

    /// Fails with `InvalidData` if TLS fails, and with `PermissionDenied` if SASL authentication
    /// does.
    pub(crate) async fn connect(&self, env: &Env, address: &Address) -> io::Result<Connection> {
        let mut socket = env.connect(address).await?;
        if let Some(tls) = &self.tls {
            let config =
                tls.user_client().ok_or_else(|| handshake_error("TLS is not set up for calls"))?;
            socket = start_tls(config, socket, address).await?;
        }
        let mut connection = Connection::from(socket).with_client_id(self.client_id);
        if let Some(login) = &self.login
            && let Err(error) = authenticate(env, &mut connection, address, login).await
        {
            // In TLS 1.3, a client learns only at its first read that its certificate was refused.
            let is_about_tls = error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>());
            if error.kind() == io::ErrorKind::InvalidData && !is_about_tls {
                return Err(io::Error::new(io::ErrorKind::PermissionDenied, error));
            }
            return Err(error);
        }
        Ok(connection)
    }
}
