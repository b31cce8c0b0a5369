//! Wires one broker together, starts it and stops it.

mod storage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::FutureExt;
use storage::Claims;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::Services;
use crate::config::{Config, ListenerConfig};
use crate::env::{Env, Listener, Tasks};
use crate::http;
use crate::log::LogDir;
use crate::metadata::Broker;
use crate::metrics::Metrics;
use crate::partition::Partitions;
use crate::quorum::Quorum;
use crate::server::Server;
use crate::store::Disk;
use crate::types::Address;

const METRICS_UPKEEP: Duration = Duration::from_secs(2);

pub(crate) struct Node {
    /// Where each Kafka listener and the HTTP listener are bound.
    pub(crate) kafka_addresses: Vec<Address>,
    pub(crate) http_address: Option<Address>,
    pub(crate) dirs: Vec<Arc<LogDir>>,
    quorum: Quorum,
    tasks: Tasks,
    servers: TaskTracker,
    stopping: CancellationToken,
}

impl Node {
    /// Returns once clients are served.
    pub(crate) async fn start(
        env: Env,
        disk: Arc<dyn Disk>,
        config: Arc<Config>,
    ) -> anyhow::Result<Self> {
        // Ports come first, so that a start which must fail leaves nothing on disk.
        let listeners =
            config.listeners.iter().map(|listener| listen(&env, &listener.bind, "listeners"));
        let listeners = listeners.collect::<anyhow::Result<Vec<_>>>()?;
        let http_listener = config
            .http_listener
            .as_ref()
            .map(|address| listen(&env, address, "http.listener"))
            .transpose()?;
        let http_address = http_listener.as_ref().map(|listener| listener.local_address().into());

        let (tasks, metrics, stopping) =
            (Tasks::default(), Metrics::default(), CancellationToken::new());
        let status = http::Status {
            metrics: metrics.clone(),
            dirs: Arc::default(),
            stopping: stopping.clone(),
        };
        if let Some(listener) = http_listener {
            tasks.spawn("the HTTP listener", http::serve(listener, status.clone()));
        }
        tasks.spawn("the metrics upkeep", keep_up(metrics.clone()));

        let claims = Claims::take(env.clone(), disk, config.clone()).await?;
        let quorum = claims.start_quorum(&tasks).await?;
        let (dirs, directories) = claims.open(&quorum, &metrics).await?;
        dirs.iter().for_each(|dir| dir.start(&tasks));

        let endpoints = config
            .listeners
            .iter()
            .zip(&listeners)
            .map(|(config, listener)| endpoint(config, &**listener));
        let broker = Broker {
            id: config.node_id,
            epoch: 0,
            rack: config.rack.clone(),
            endpoints: endpoints.collect(),
            directories,
        };
        quorum.propose(|draft| draft.register_broker(broker)).await?;
        let partitions =
            Partitions::start(config.clone(), dirs.clone(), quorum.watch_image(), &tasks).await?;

        let services = Arc::new(Services::new(
            env,
            config.clone(),
            quorum.clone(),
            partitions,
            &metrics,
            tasks.clone(),
        ));
        let kafka_addresses =
            listeners.iter().map(|listener| listener.local_address().into()).collect();
        let servers = TaskTracker::new();
        for (ListenerConfig { name, .. }, listener) in config.listeners.iter().zip(listeners) {
            let serving = servers.track_future(
                Server::new(name, services.clone(), &metrics, stopping.clone()).run(listener),
            );
            tasks.spawn("a listener", serving.map(Ok));
        }
        status.dirs.get_or_init(|| dirs.clone());
        Ok(Self { kafka_addresses, http_address, dirs, quorum, tasks, servers, stopping })
    }

    /// Waits for a fault that the node cannot go on with.
    pub(crate) async fn failure(&self) -> anyhow::Error {
        self.tasks.failure().await
    }

    /// Finishes the requests that are under way, then syncs and closes everything.
    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        self.stopping.cancel();
        self.servers.close();
        self.servers.wait().await;
        self.tasks.stop().await;
        let mut outcome = Ok(());
        for dir in &self.dirs {
            let closed =
                dir.close().await.with_context(|| format!("cannot close {}", dir.path().display()));
            outcome = outcome.and(closed);
        }
        outcome.and(self.quorum.stop().await)
    }
}

fn listen(env: &Env, address: &Address, setting: &str) -> anyhow::Result<Box<dyn Listener>> {
    env.listen(address).map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; free it or change {setting}")
    })
}

fn endpoint(config: &ListenerConfig, listener: &dyn Listener) -> (String, Address) {
    let Address { host, port } =
        config.advertised.clone().unwrap_or(Address { host: String::new(), port: 0 });
    (
        config.name.clone(),
        Address { host, port: if port == 0 { listener.local_address().port() } else { port } },
    )
}

async fn keep_up(metrics: Metrics) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(METRICS_UPKEEP).await;
        metrics.upkeep();
    }
}
