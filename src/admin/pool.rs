//! The admin client's calls to brokers: pooled connections, version negotiation and errors in
//! words.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;
use prost::Message;
use tokio::time::{Instant, timeout};

use super::{Error, Result, only_result};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::cluster::client::{ClientConfig, Connection, ConnectionPool, MIRROR_CLIENT_ID};
use crate::protocol::extensions::PrivateApi;
use crate::security;

pub(super) const MAX_ADDRESSES: usize = 256;
const MAX_IDLE: usize = 32;
/// A connection is not reused after this long, so that a user who was deleted loses access.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The latest versions of these APIs that name topics by name. Later ones use topic ids.
const VERSION_CAPS: &[(ApiKey, i16)] = &[
    (ApiKey::Produce, 12),
    (ApiKey::Fetch, 12),
    (ApiKey::OffsetCommit, 9),
    (ApiKey::OffsetFetch, 9),
];

pub(super) struct Pool {
    pub(super) env: Env,
    client_config: ClientConfig,
    connections: ConnectionPool<BrokerConnection>,
}

struct BrokerConnection {
    address: Address,
    connection: Connection,
    opened_at: Instant,
    /// The broker's latest version of each API, by API key.
    max_versions: BTreeMap<i16, i16>,
}

impl Pool {
    pub(super) fn new(env: Env, client_config: ClientConfig) -> Self {
        Self { env, client_config, connections: ConnectionPool::new(MAX_IDLE) }
    }

    /// Calls may overlap, and then each has a connection of its own.
    pub(super) async fn call<Q: Request>(
        &self,
        address: &Address,
        request: &Q,
        stall_timeout: Duration,
    ) -> Result<Q::Response> {
        only_result(self.call_each(address, std::slice::from_ref(request), stall_timeout).await?)
    }

    /// Has the requests in flight together, on one connection.
    pub(super) async fn call_each<Q: Request>(
        &self,
        address: &Address,
        requests: &[Q],
        stall_timeout: Duration,
    ) -> Result<Vec<Q::Response>> {
        let mut broker = self.take_or_connect(address, stall_timeout).await?;
        let Some(&offered) = broker.max_versions.get(&Q::KEY) else {
            let message = format!("{address} does not serve API {}", Q::KEY);
            return Err(Error::Refused { code: Code::UnsupportedVersion, message });
        };
        let cap = VERSION_CAPS.iter().find(|(key, _)| *key as i16 == Q::KEY);
        let version = offered.min(cap.map_or(Q::VERSIONS.max, |&(_, version)| version));
        let outcome = broker.connection.call_each(requests, version, stall_timeout).await;
        self.finish_call(broker, outcome)
    }

    /// Like `call`, for one of klamm's own APIs.
    pub(super) async fn call_private<R: Message + Default>(
        &self,
        address: &Address,
        (api, request): (PrivateApi, &impl Message),
        stall_timeout: Duration,
    ) -> Result<R> {
        let mut broker = self.take_or_connect(address, stall_timeout).await?;
        let outcome = broker.connection.call_private(api, request, stall_timeout).await;
        self.finish_call(broker, outcome)
    }

    async fn take_or_connect(
        &self,
        address: &Address,
        stall_timeout: Duration,
    ) -> Result<BrokerConnection> {
        self.connections.close_where(|idle| idle.opened_at.elapsed() >= MAX_AGE);
        let broker = match self.connections.take_where(|idle| idle.address == *address) {
            Some(idle) => idle,
            None => {
                let connect = self.connect(address, stall_timeout);
                let connected = timeout(stall_timeout.min(MAX_CONNECT_TIMEOUT), connect).await;
                let connected = connected.unwrap_or(Err(ErrorKind::TimedOut.into()));
                connected.map_err(|error| self.explain(address, &error, true))?
            }
        };
        if !broker.max_versions.contains_key(&(ApiKey::Metadata as i16)) {
            return Err(Error::Invalid(format!(
                "{address} is a controller's listener; name a broker's"
            )));
        }
        Ok(broker)
    }

    fn finish_call<T>(&self, broker: BrokerConnection, outcome: io::Result<T>) -> Result<T> {
        match outcome {
            Ok(response) => {
                self.connections.put_back(broker);
                Ok(response)
            }
            Err(error) => {
                // The broker's other connections are likely to be broken too.
                self.connections.close_where(|idle| idle.address == broker.address);
                Err(self.explain(&broker.address, &error, false))
            }
        }
    }

    async fn connect(
        &self,
        address: &Address,
        stall_timeout: Duration,
    ) -> io::Result<BrokerConnection> {
        let mut connection = self.client_config.connect(&self.env, address).await?;
        let offer = connection.call(&ApiVersionsRequest::default(), 0, stall_timeout).await?;
        Ok(BrokerConnection {
            address: address.clone(),
            connection,
            opened_at: Instant::now(),
            max_versions: offer.api_keys.iter().map(|api| (api.api_key, api.max_version)).collect(),
        })
    }

    fn explain(&self, address: &Address, error: &io::Error, is_connecting: bool) -> Error {
        let is_mirror = self.client_config.client_id == MIRROR_CLIENT_ID;
        let flag = if is_mirror { "--source-config" } else { "--command-config" };
        match error.kind() {
            ErrorKind::PermissionDenied if is_connecting => Error::Login(error.to_string()),
            ErrorKind::InvalidData if is_connecting => {
                Error::Invalid(format!("TLS with {address} failed: {}", security::explain(error)))
            }
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Error::Unreachable(format!(
                "{address} closed the connection; if it is up, check that security.protocol fits its listener, which {flag} sets"
            )),
            ErrorKind::TimedOut => Error::Unreachable(format!("{address} does not answer")),
            _ => Error::Unreachable(format!("cannot reach {address}: {error}")),
        }
    }
}
