//! Connections to brokers, each with the versions that it may use.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::Request;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{Error, Result};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::cluster::client::{ClientConfig, Connection};

pub(super) const MAX_ADDRESSES: usize = 256;
const MAX_IDLE: usize = 32;
/// A user who has been removed loses access after this long.
const MAX_AGE: Duration = Duration::from_secs(60);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
/// Later versions name topics by id.
const VERSION_CAPS: &[(ApiKey, i16)] = &[
    (ApiKey::Produce, 12),
    (ApiKey::Fetch, 12),
    (ApiKey::OffsetCommit, 9),
    (ApiKey::OffsetFetch, 9),
];

pub(super) struct Pool {
    pub(super) env: Env,
    guest: ClientConfig,
    idle: Mutex<Vec<Open>>,
}

struct Open {
    address: Address,
    connection: Connection,
    since: Instant,
    /// The broker's latest version of each API.
    versions: BTreeMap<i16, i16>,
}

impl Pool {
    pub(super) fn new(env: Env, guest: ClientConfig) -> Self {
        Self { env, guest, idle: Mutex::default() }
    }

    /// Calls may overlap, and then each has a connection of its own.
    pub(super) async fn call<Q: Request>(
        &self,
        address: &Address,
        request: &Q,
        patience: Duration,
    ) -> Result<Q::Response> {
        let mut open = match self.take(address) {
            Some(open) => open,
            None => (timeout(patience.min(LONGEST_CONNECT), self.open(address, patience)).await)
                .unwrap_or(Err(ErrorKind::TimedOut.into()))
                .map_err(|error| explain(address, &error, true))?,
        };
        let Some(&offered) = open.versions.get(&Q::KEY) else {
            return Err(Error::Invalid(format!("{address} does not serve API {}", Q::KEY)));
        };
        let cap = VERSION_CAPS.iter().find(|(key, _)| *key as i16 == Q::KEY);
        let version = offered.min(cap.map_or(Q::VERSIONS.max, |&(_, version)| version));
        let reply = exchange(&mut open.connection, request, version, patience).await;
        let mut idle = self.idle.lock();
        match reply {
            Ok(_) if idle.len() < MAX_IDLE => idle.push(open),
            Ok(_) => {}
            Err(_) => idle.retain(|other| other.address != *address),
        }
        reply.map_err(|error| explain(address, &error, false))
    }

    fn take(&self, address: &Address) -> Option<Open> {
        let mut idle = self.idle.lock();
        idle.retain(|open| open.since.elapsed() < MAX_AGE);
        let place = idle.iter().rposition(|open| open.address == *address)?;
        Some(idle.remove(place))
    }

    async fn open(&self, address: &Address, patience: Duration) -> io::Result<Open> {
        let mut connection = self.guest.connect(&self.env, address).await?;
        let offer = exchange(&mut connection, &ApiVersionsRequest::default(), 0, patience).await?;
        let versions = offer.api_keys.iter().map(|api| (api.api_key, api.max_version)).collect();
        Ok(Open { address: address.clone(), connection, since: Instant::now(), versions })
    }
}

async fn exchange<Q: Request>(
    connection: &mut Connection,
    request: &Q,
    version: i16,
    patience: Duration,
) -> io::Result<Q::Response> {
    connection.send(request, version, patience).await?;
    connection.receive::<Q>(version, patience).await
}

fn explain(address: &Address, error: &io::Error, is_opening: bool) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied if is_opening => {
            Error::Login(error.to_string().replacen("Authentication failed: ", "", 1))
        }
        ErrorKind::InvalidData if is_opening => {
            Error::Invalid(format!("TLS with {address} failed: {error}"))
        }
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Error::Unreachable(format!(
            "{address} closed the connection; if it is up, check that security.protocol fits its listener"
        )),
        ErrorKind::TimedOut => Error::Unreachable(format!("{address} does not answer")),
        _ => Error::Unreachable(format!("cannot reach {address}: {error}")),
    }
}
