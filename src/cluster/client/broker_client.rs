//! Calls from this broker to others, on the inter-broker listener. Each names its
//! [`Caller`](super::Caller).

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::Request;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Connection, ConnectionPool};
use crate::base::env::Env;
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::Image;
use crate::config::Config;
use crate::protocol::extensions::PrivateApi;

/// Further calls to the same broker wait until one of these ends.
const MAX_CALLS_PER_BROKER: usize = 32;

/// Opens a connection to another broker, for a caller that wants one to itself.
pub(crate) async fn connect_to_broker(
    env: &Env,
    config: &Config,
    image: &Image,
    broker: BrokerId,
) -> io::Result<Connection> {
    let Some(address) = inter_broker_address(config, image, broker) else {
        let listener = &config.cluster.inter_broker_listener;
        return Err(io::Error::other(format!("it has no listener named {listener}")));
    };
    let mut connection = Connection::open(env, &address).await?;
    connection.set_caller(image, config.node_id);
    Ok(connection)
}

fn inter_broker_address(config: &Config, image: &Image, broker: BrokerId) -> Option<Address> {
    image.brokers.get(&broker)?.address(&config.cluster.inter_broker_listener)
}

/// Makes single calls to other brokers, and keeps the connections for the next call.
pub(crate) struct BrokerClient {
    env: Env,
    config: Arc<Config>,
    destinations: Mutex<BTreeMap<BrokerId, Arc<Destination>>>,
}

/// One broker, for as long as it has this address.
struct Destination {
    address: Address,
    call_permits: Arc<Semaphore>,
    connections: ConnectionPool,
}

impl BrokerClient {
    pub(crate) fn new(env: Env, config: Arc<Config>) -> Self {
        Self { env, config, destinations: Mutex::default() }
    }

    /// `timeout` covers the whole call, with any wait for a connection. After an error the request
    /// may still take effect, at any later time.
    pub(crate) async fn call<Q: Request>(
        &self,
        image: &Image,
        broker: BrokerId,
        (request, version): (&Q, i16),
        timeout: Duration,
    ) -> io::Result<Q::Response> {
        let call = async {
            let (destination, _permit, mut connection) = self.connect(image, broker).await?;
            let response = connection.call(request, version, timeout).await?;
            destination.connections.put_back(connection);
            Ok(response)
        };
        tokio::time::timeout(timeout, call).await?
    }

    /// The same for one of klamm's own APIs.
    pub(crate) async fn call_private<R: Message + Default>(
        &self,
        image: &Image,
        broker: BrokerId,
        (api, request): (PrivateApi, &impl Message),
        timeout: Duration,
    ) -> io::Result<R> {
        let call = async {
            let (destination, _permit, mut connection) = self.connect(image, broker).await?;
            let response = connection.call_private(api, request, timeout).await?;
            destination.connections.put_back(connection);
            Ok(response)
        };
        tokio::time::timeout(timeout, call).await?
    }

    async fn connect(
        &self,
        image: &Image,
        broker: BrokerId,
    ) -> io::Result<(Arc<Destination>, OwnedSemaphorePermit, Connection)> {
        let destination = self.destination(image, broker).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let permit = destination.call_permits.clone().acquire_owned().await;
        let mut connection = match destination.connections.take_open() {
            Some(connection) => connection,
            None => Connection::open(&self.env, &destination.address).await?,
        };
        connection.set_caller(image, self.config.node_id);
        Ok((destination, permit.map_err(io::Error::other)?, connection))
    }

    fn destination(&self, image: &Image, broker: BrokerId) -> Option<Arc<Destination>> {
        let address = inter_broker_address(&self.config, image, broker)?;
        let mut destinations = self.destinations.lock();
        if let Some(known) = destinations.get(&broker)
            && known.address == address
        {
            return Some(known.clone());
        }
        let destination = Arc::new(Destination {
            address,
            call_permits: Arc::new(Semaphore::new(MAX_CALLS_PER_BROKER)),
            connections: ConnectionPool::new(MAX_CALLS_PER_BROKER),
        });
        destinations.retain(|id, _| image.brokers.contains_key(id));
        destinations.insert(broker, destination.clone());
        Some(destination)
    }
}
