//! A node's way into one listener of other nodes: TLS, and then its own login.
//!
//! Invariant: no request is sent before the other node has proved itself, as far as the listener's
//! protocol lets it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rustls::ClientConfig;
use tokio_rustls::TlsConnector;

use super::{CONNECT_TIMEOUT, Connection};
use crate::base::env::{Env, Environment, Listener, LogRateLimiter, Socket};
use crate::base::types::{Address, Timestamp};
use crate::config::{Login, Mechanism};
use crate::security::Credentials;
use crate::security::scram::{self, Hash};

const VERSION: i16 = 1;

/// Gives `env`, except that every connection which it opens is ready for requests on `listener`.
pub(crate) fn secured(env: &Env, listener: &str, credentials: Credentials) -> Env {
    if credentials.tls.is_none() && credentials.sasl.is_none() {
        return env.clone();
    }
    let (env, listener) = (env.clone(), listener.to_owned());
    Arc::new(Secured { env, listener, credentials, reported: LogRateLimiter::default() })
}

struct Secured {
    env: Env,
    listener: String,
    credentials: Credentials,
    /// Callers try again and again without a word, so the cause is logged here.
    reported: LogRateLimiter,
}

pub(super) fn refusal(reason: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.to_string())
}

impl Secured {
    async fn enter(&self, mut socket: Socket, address: &Address) -> io::Result<Socket> {
        if let Some(tls) = &self.credentials.tls {
            let config = tls.client().ok_or_else(|| refusal("this node calls no others"))?;
            socket = start_tls(config, socket, address).await?;
        }
        let Some(sasl) = &self.credentials.sasl else { return Ok(socket) };
        let login = sasl.own_login().ok_or_else(|| {
            refusal("the listener's sasl.jaas.config has no username and password for this node")
        })?;
        let (local, peer) = (socket.local, socket.peer);
        let mut connection = Connection::from(socket);
        log_in(&self.env, &mut connection, login).await?;
        // The other side says nothing unasked, so nothing is left in the buffer.
        Ok(Socket {
            reader: connection.reader.into_inner(),
            writer: connection.writer,
            local,
            peer,
        })
    }

    fn report(&self, address: &Address, error: &io::Error) {
        if self.reported.is_due() {
            let (listener, reason) = (&self.listener, error.to_string());
            tracing::warn!(%address, listener, reason, "cannot connect securely to another node");
        }
    }
}

pub(super) async fn start_tls(
    config: Arc<ClientConfig>,
    socket: Socket,
    address: &Address,
) -> io::Result<Socket> {
    let host = address.host.clone().try_into().map_err(refusal)?;
    let (stream, ends) = socket.into_stream();
    Ok(ends.around(TlsConnector::from(config).connect(host, stream).await?))
}

pub(super) async fn log_in(
    env: &Env,
    connection: &mut Connection,
    login: &Login,
) -> io::Result<()> {
    let mechanism = login.mechanism.name();
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
    connection.send(&handshake, VERSION, CONNECT_TIMEOUT).await?;
    if connection.receive::<SaslHandshakeRequest>(VERSION, CONNECT_TIMEOUT).await?.error_code != 0 {
        return Err(refusal(format_args!("it does not offer {mechanism}")));
    }
    if login.mechanism == Mechanism::OauthBearer {
        let message = format!("n,,\x01auth=Bearer {}\x01\x01", login.password.reveal());
        // A reply that is not empty is a refusal, which must be acknowledged (RFC 7628).
        if !exchange(connection, message).await?.is_empty() {
            exchange(connection, "\x01".to_owned()).await?;
            return Err(refusal("the token is not accepted"));
        }
        return Ok(());
    }
    let Some(hash) = Hash::of(login.mechanism) else {
        let message = format!("\0{}\0{}", login.user, login.password.reveal());
        return exchange(connection, message).await.map(drop);
    };
    let client = scram::Client::new(hash, &login.user);
    let challenge = exchange(connection, client.hello()).await?;
    let password = login.password.clone();
    let prove = move || client.prove(&String::from_utf8_lossy(&challenge), &password);
    let (proof, expected) = env.side_job(prove).await.map_err(refusal)?;
    if exchange(connection, proof).await? != expected {
        return Err(refusal("it cannot prove that it knows the password"));
    }
    Ok(())
}

async fn exchange(connection: &mut Connection, message: String) -> io::Result<Bytes> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    connection.send(&request, VERSION, CONNECT_TIMEOUT).await?;
    let reply = connection.receive::<SaslAuthenticateRequest>(VERSION, CONNECT_TIMEOUT).await?;
    match reply.error_code {
        0 => Ok(reply.auth_bytes),
        _ => {
            Err(refusal(format_args!("{:.200}", reply.error_message.unwrap_or_default().as_str())))
        }
    }
}

impl Environment for Secured {
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async {
            let socket = self.env.connect(address).await?;
            self.enter(socket, address).await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    self.report(address, &error);
                    error
                }
                // A process that is dying may still have accepted the connection.
                io::ErrorKind::UnexpectedEof => io::ErrorKind::ConnectionReset.into(),
                _ => error,
            })
        })
    }

    fn wall_clock(&self) -> Timestamp {
        self.env.wall_clock()
    }

    fn random(&self) -> u128 {
        self.env.random()
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.env.spawn_blocking(job);
    }

    fn spawn_side_job(&self, job: Box<dyn FnOnce() + Send>) {
        self.env.spawn_side_job(job);
    }

    fn host_name(&self) -> String {
        self.env.host_name()
    }

    fn listen(&self, address: &Address) -> io::Result<Box<dyn Listener>> {
        self.env.listen(address)
    }
}
