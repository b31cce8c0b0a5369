//! The client's side of the TLS handshake and of SASL authentication.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use tokio_rustls::TlsConnector;

use super::connection::{CONNECT_TIMEOUT, Connection};
use crate::base::env::{Env, Socket};
use crate::base::types::Address;
use crate::config::{Login, Mechanism};
use crate::security::scram::{self, Hash};
use crate::security::{ClientLogin, Initiator};

/// The version of both SaslHandshake and SaslAuthenticate.
const SASL_VERSION: i16 = 1;

/// A failure of the handshake itself, rather than of the network. Like the errors of rustls, it is
/// of the kind `InvalidData`.
pub(super) fn handshake_error(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

pub(super) async fn start_tls(
    config: Arc<rustls::ClientConfig>,
    socket: Socket,
    address: &Address,
) -> io::Result<Socket> {
    let host = address.host.clone().try_into().map_err(handshake_error)?;
    let (stream, ends) = socket.into_stream();
    Ok(ends.around(TlsConnector::from(config).connect(host, stream).await?))
}

/// `address` is where `connection` leads. Kerberos takes the server's principal from its host.
pub(super) async fn authenticate(
    env: &Env,
    connection: &mut Connection,
    address: &Address,
    login: &ClientLogin,
) -> io::Result<()> {
    let mechanism = login.mechanism().name();
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    if connection.call(&handshake, SASL_VERSION, CONNECT_TIMEOUT).await?.error_code != 0 {
        return Err(handshake_error(format_args!("it does not offer {mechanism}")));
    }
    let login = match login {
        ClientLogin::Secret(login) => login,
        ClientLogin::Kerberos(initiator) => {
            return authenticate_with_ticket(env, connection, &address.host, initiator).await;
        }
    };
    match (login.mechanism, Hash::of(login.mechanism)) {
        (_, Some(hash)) => authenticate_with_scram(env, connection, login, hash).await,
        (Mechanism::OauthBearer, _) => authenticate_with_token(connection, login).await,
        (Mechanism::Plain, _) => {
            let plain = format!("\0{}\0{}", login.user, login.password.reveal());
            exchange(connection, plain).await?;
            Ok(())
        }
        _ => Err(handshake_error(format_args!("{mechanism} takes no password"))),
    }
}

async fn authenticate_with_ticket(
    env: &Env,
    connection: &mut Connection,
    host: &str,
    initiator: &Initiator,
) -> io::Result<()> {
    let failed = |error: anyhow::Error| handshake_error(format_args!("{error:#}"));
    let (mut attempt, request) = initiator.begin(env, host).await.map_err(failed)?;
    let proof = exchange(connection, request).await.inspect_err(|error| {
        if error.kind() == io::ErrorKind::InvalidData {
            initiator.was_refused_by(host);
        }
    })?;
    attempt.check_proof(&proof).map_err(failed)?;
    let offer = exchange(connection, "").await?;
    exchange(connection, attempt.choose(&offer).map_err(failed)?).await?;
    Ok(())
}

async fn authenticate_with_token(connection: &mut Connection, login: &Login) -> io::Result<()> {
    let message = format!("n,,\x01auth=Bearer {}\x01\x01", login.password.reveal());
    // A response that is not empty is a refusal, which the client must acknowledge (RFC 7628).
    if !exchange(connection, message).await?.is_empty() {
        exchange(connection, "\x01").await?;
        return Err(handshake_error("the token is not accepted"));
    }
    Ok(())
}

async fn authenticate_with_scram(
    env: &Env,
    connection: &mut Connection,
    login: &Login,
    hash: Hash,
) -> io::Result<()> {
    let client = scram::Client::new(hash, &login.user);
    let challenge = exchange(connection, client.hello()).await?;
    let password = login.password.clone();
    // Salting the password takes thousands of hashes, which must not block the runtime.
    let prove = move || client.prove(&String::from_utf8_lossy(&challenge), &password);
    let (proof, expected_signature) = env.side_job(prove).await.map_err(handshake_error)?;
    if exchange(connection, proof).await? != expected_signature {
        return Err(handshake_error("it cannot prove that it knows the password"));
    }
    Ok(())
}

/// One round of SaslAuthenticate.
async fn exchange(connection: &mut Connection, message: impl Into<Bytes>) -> io::Result<Bytes> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    let response = connection.call(&request, SASL_VERSION, CONNECT_TIMEOUT).await?;
    if response.error_code != 0 {
        let message = response.error_message.unwrap_or_default();
        return Err(handshake_error(format_args!("{:.200}", message.as_str())));
    }
    Ok(response.auth_bytes)
}
