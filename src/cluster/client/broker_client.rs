//! Calls to other brokers, over connections that are kept for the next call.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use kafka_protocol::protocol::Request;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::base::env::Env;
use crate::base::types::{Address, BrokerId};
use crate::cluster::client::Connection;
use crate::cluster::metadata::Image;
use crate::config::Config;

/// Further calls to a broker wait their turn.
const CONNECTIONS_PER_BROKER: usize = 32;

pub(crate) struct BrokerClient {
    env: Env,
    config: Arc<Config>,
    pools: Mutex<BTreeMap<BrokerId, Arc<Pool>>>,
}

struct Pool {
    address: Address,
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl BrokerClient {
    pub(crate) fn new(env: Env, config: Arc<Config>) -> Self {
        Self { env, config, pools: Mutex::default() }
    }

    /// After an error the request may still take effect, at any later time.
    pub(crate) async fn call<Q: Request>(
        &self,
        image: &Image,
        broker: BrokerId,
        (request, version): (&Q, i16),
        within: Duration,
    ) -> io::Result<Q::Response> {
        let pool = self.pool(image, broker).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let call = async {
            let _turn = pool.turns.acquire().await;
            let mut connection = match pool.take_idle() {
                Some(idle) => idle,
                None => Connection::open(&self.env, &pool.address).await?,
            };
            connection.speak_for(image, self.config.node_id);
            connection.send(request, version, within).await?;
            let response = connection.receive::<Q>(version, within).await?;
            pool.idle.lock().push(connection);
            Ok(response)
        };
        tokio::time::timeout(within, call).await?
    }

    fn pool(&self, image: &Image, broker: BrokerId) -> Option<Arc<Pool>> {
        let address =
            image.brokers.get(&broker)?.address(&self.config.cluster.inter_broker_listener)?;
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(&broker).filter(|pool| pool.address == address) {
            return Some(pool.clone());
        }
        let turns = Semaphore::new(CONNECTIONS_PER_BROKER);
        let pool = Arc::new(Pool { address, turns, idle: Mutex::default() });
        pools.retain(|id, _| image.brokers.contains_key(id));
        pools.insert(broker, pool.clone());
        Some(pool)
    }
}

impl Pool {
    /// An idle connection has something to read only if the peer has closed it.
    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        while let Some(mut connection) = idle.pop() {
            if connection.readable().now_or_never().is_none() {
                return Some(connection);
            }
        }
        None
    }
}
