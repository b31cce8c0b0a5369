//! A node's ports, and the addresses under which others know them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::descriptors::{self, Allowance};
use crate::base::env::{Env, Listener};
use crate::base::types::Address;
use crate::cluster::metadata::{Broker, METADATA_LEVEL};
use crate::config::{Config, ListenerConfig};
use crate::server::http::HttpListeners;

/// During a quick start, clients wait in the accept queue. Once a start has taken this long, their
/// connections are closed, so that they try another broker.
const TURN_AWAY_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Listeners {
    pub(super) clients: Vec<Box<dyn Listener>>,
    pub(super) controller: Option<Box<dyn Listener>>,
    pub(super) http: HttpListeners,
}

impl Listeners {
    pub(super) fn bind(env: &Env, config: &Config) -> anyhow::Result<Self> {
        let [clients, brokers, controllers, http] = descriptors::allowances(env, config);
        let listen = |address: &Address, allowances: &[&Arc<Allowance>], setting| {
            env.listen(address).map(|listener| descriptors::limit(listener, allowances)).map_err(
                |error| anyhow!("cannot listen on {address}: {error}; free it or change {setting}"),
            )
        };
        let kafka = |listener: &ListenerConfig| {
            let mut allowances = vec![&clients];
            if config.is_protected(&listener.name) {
                allowances.push(&brokers);
            }
            listen(&listener.bind, &allowances, "listeners")
        };
        let mut listeners = Self {
            clients: config.listeners.iter().map(kafka).collect::<Result<_, _>>()?,
            controller: None,
            http: HttpListeners::default(),
        };
        if let Some(listener) = &config.controller_listener
            && config.cluster.is_controller
        {
            listeners.controller = Some(listen(&listener.bind, &[&controllers], "listeners")?);
        }
        if let Some(address) = &config.http_listener {
            let listener = listen(address, &[&http], "http.listener").or_else(|error| {
                if !config.may_move_http_port {
                    return Err(error);
                }
                let any_port = Address { port: 0, ..address.clone() };
                let listener = listen(&any_port, &[&http], "http.listener")?;
                tracing::warn!(http = %listener.local_address(), "{error}; serving HTTP on a free port");
                Ok(listener)
            });
            listeners.http.main = Some(listener?);
        }
        if let Some(address) = &config.registry.listener {
            // Its clients must not use up the descriptors for health checks.
            listeners.http.registry =
                Some(listen(address, &[&clients], "schema.registry.listener")?);
        }
        Ok(listeners)
    }
}

/// Closes the connections of clients while the node is starting.
pub(super) async fn reject_clients(listeners: &[Box<dyn Listener>]) -> Infallible {
    sleep(TURN_AWAY_AFTER).await;
    join_all(listeners.iter().map(async |listener| while listener.accept().await.is_ok() {})).await;
    std::future::pending().await
}

pub(super) fn describe_broker(
    env: &Env,
    config: &Config,
    listeners: &[Box<dyn Listener>],
) -> Broker {
    let endpoints = config.listeners.iter().zip(listeners);
    Broker {
        id: config.node_id,
        incarnation: env.random() as u64,
        level: METADATA_LEVEL,
        rack: config.rack.clone(),
        endpoints: endpoints
            .map(|(config, listener)| (config.name.clone(), advertised(config, &**listener)))
            .collect(),
        host: own_host(env, config),
        min_isr: config.cluster.policy.min_isr,
        offsets_replicas: config.offsets_replicas,
        transactions_replicas: config.transactions.log_replicas,
        share_replicas: Some(config.groups.share.state_replicas),
        has_remote_storage: config.remote_storage.is_some(),
        ..Broker::default()
    }
}

pub(super) fn controller_address(
    env: &Env,
    config: &Config,
    listener: Option<&dyn Listener>,
) -> Address {
    let Some((listener_config, listener)) = config.controller_listener.as_ref().zip(listener)
    else {
        return Address::default();
    };
    let address = advertised(listener_config, listener);
    if address.is_wildcard() { Address { host: own_host(env, config), ..address } } else { address }
}

/// A listener that advertises no host has the one in `listeners` as it is written, since certificates
/// and Kerberos principals name that and not its address. The host stays empty for a listener on
/// every interface.
fn advertised(config: &ListenerConfig, listener: &dyn Listener) -> Address {
    let bound = Address::from(listener.local_address());
    let Address { host, port } = config.advertised.clone().unwrap_or_default();
    Address {
        host: if host.is_empty() && !bound.is_wildcard() { config.bind.host.clone() } else { host },
        port: if port == 0 { bound.port } else { port },
    }
}

fn own_host(env: &Env, config: &Config) -> String {
    config
        .cluster
        .address_of(config.node_id)
        .map_or_else(|| env.host_name(), |address| address.host.clone())
}
