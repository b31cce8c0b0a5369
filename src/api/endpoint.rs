//! What a listener serves: on a broker, Kafka's APIs and klamm's own for brokers. On a controller,
//! Kafka's admin APIs and klamm's own for controllers.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{bail, ensure};
use bytes::{Buf, Bytes};
use kafka_protocol::messages::ResponseHeader;
use prost::Message;

use super::dispatch::{RequestKind, dispatch};
use super::reply::Encoded;
use super::{Peer, PeerRole, PendingReply, Services, controller_listener, forward, mirror};
use crate::base::env::Env;
use crate::cluster::access::{CLUSTER, Meter, Quotas, audit};
use crate::cluster::metadata::{Image, Operation};
use crate::cluster::quorum::Quorum;
use crate::cluster::quorum::calls::Call;
use crate::config::Config;
use crate::protocol::extensions::PrivateApi;
use crate::protocol::wire::{Budget, Frame, Lease, OutFrame};

#[derive(Clone)]
pub(crate) enum Endpoint {
    Broker(Arc<Services>, Arc<Quotas>),
    Controller(Arc<ControllerServices>),
}

/// What a controller's listener calls down to.
pub(crate) struct ControllerServices {
    pub(super) env: Env,
    pub(super) config: Arc<Config>,
    pub(super) quorum: Arc<Quorum>,
    pub(super) quotas: Quotas,
    /// Separate from the broker's budget, so that clients cannot starve Raft of memory.
    budget: Budget,
}

impl Endpoint {
    pub(crate) fn controller(env: Env, config: Arc<Config>, quorum: Arc<Quorum>) -> Self {
        let budget = Budget::new(config.network_memory_bytes);
        let quotas = Quotas::new(config.security.limits.mutation_burst);
        Self::Controller(Arc::new(ControllerServices { env, config, quorum, quotas, budget }))
    }

    pub(crate) fn broker(services: Services) -> Self {
        let quotas = Quotas::new(services.config.security.limits.mutation_burst);
        Self::Broker(Arc::new(services), Arc::new(quotas))
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        match self {
            Self::Broker(services, _) => services.controller_client.image(),
            Self::Controller(services) => services.quorum.image(),
        }
    }

    /// The `connection_creation_rate` quota of `address`. Controllers have none.
    pub(crate) fn connection_quota(&self, address: IpAddr) -> Option<Meter> {
        let Self::Broker(services, quotas) = self else { return None };
        quotas.of_address(&services.controller_client.image(), address)
    }

    pub(crate) fn config(&self) -> &Config {
        match self {
            Self::Broker(services, _) => &services.config,
            Self::Controller(services) => &services.config,
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        match self {
            Self::Broker(services, _) => &services.budget,
            Self::Controller(services) => &services.budget,
        }
    }

    /// Runs the first stage of a request. An error means that the connection must close.
    pub(crate) async fn dispatch(
        &self,
        peer: &Arc<Peer>,
        frame: Frame,
    ) -> anyhow::Result<PendingReply> {
        match (self, PrivateApi::of(&frame.bytes)) {
            (Self::Broker(services, _), Some(api @ PrivateApi::Mirror)) => {
                let (services, peer) = (services.clone(), peer.clone());
                private_reply(api, frame, |body| async move {
                    Ok(mirror::handle(&services, &peer, body).await?.encode_to_vec())
                })
            }
            (Self::Broker(services, _), Some(api @ PrivateApi::Bucket)) => {
                let (services, peer) = (services.clone(), peer.clone());
                private_reply(api, frame, |body| async move {
                    Ok(super::bucket::handle(&services, &peer, body).await?.encode_to_vec())
                })
            }
            (Self::Broker(services, _), Some(api @ PrivateApi::Registry)) => {
                let (services, peer) = (services.clone(), peer.clone());
                private_reply(api, frame, |body| async move {
                    super::registry::handle(&services, &peer, body).await
                })
            }
            (Self::Broker(services, _), Some(api @ PrivateApi::Activity)) => {
                let (services, peer) = (services.clone(), peer.clone());
                private_reply(api, frame, |body| async move {
                    Ok(super::activity::handle(&services, &peer, body).await?.encode_to_vec())
                })
            }
            (Self::Broker(services, quotas), _) => dispatch(services, quotas, peer, frame).await,
            (Self::Controller(services), Some(api)) => {
                services.clone().dispatch_private(api, peer, frame)
            }
            // Boxed, so that a broker's connections do not hold memory for this.
            (Self::Controller(services), None) => {
                Box::pin(controller_listener::dispatch(services, peer, frame)).await
            }
        }
    }
}

impl ControllerServices {
    fn dispatch_private(
        self: Arc<Self>,
        api: PrivateApi,
        peer: &Peer,
        frame: Frame,
    ) -> anyhow::Result<PendingReply> {
        if peer.role != PeerRole::Node && !peer.is_node(&self.quorum.image()) {
            audit::denied(&peer.identity, "Controller", Operation::ClusterAction, CLUSTER);
            bail!(
                "{:.200} is not known as a node; if it is one, add it to super.users",
                peer.identity.principal
            );
        }
        let closed = peer.closed.clone();
        private_reply(api, frame, move |body| async move {
            match api {
                PrivateApi::Raft => self.quorum.answer_raft(body).await,
                PrivateApi::Controller => {
                    let admin = |request| forward::answer(&self, request);
                    Ok(self
                        .quorum
                        .answer(Call::decode(body)?, &closed, admin)
                        .await
                        .encode_to_vec())
                }
                PrivateApi::Mirror
                | PrivateApi::Bucket
                | PrivateApi::Registry
                | PrivateApi::Activity => {
                    bail!("only brokers answer this call")
                }
            }
        })
    }
}

/// Has `answer` turn the body of a private call into that of its reply. All of that runs in the
/// second stage. The connection thus goes on reading, and notices if the caller hangs up meanwhile.
fn private_reply<F: Future<Output = anyhow::Result<Vec<u8>>> + Send + 'static>(
    api: PrivateApi,
    Frame { mut bytes, lease }: Frame,
    answer: impl FnOnce(Bytes) -> F,
) -> anyhow::Result<PendingReply> {
    let _key = bytes.try_get_i16()?;
    let version = bytes.try_get_i16()?;
    let correlation_id = bytes.try_get_i32()?;
    ensure!(version == 0, "version {version} of the {api:?} API is not supported");
    let body = answer(bytes);
    let reply = async move {
        let body = Encoded(body.await?.into());
        drop(lease);
        let header = ResponseHeader::default().with_correlation_id(correlation_id);
        OutFrame::encode((&header, 0), (&body, 0), false, Vec::new(), Lease::default()).map(Some)
    };
    Ok(PendingReply { reply: Box::pin(reply), kind: RequestKind::Private(api), timing: None })
}
