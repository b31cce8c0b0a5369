//! A node's client of the active controller. It sends heartbeats and requests, and keeps this
//! node's copy of the metadata image. Kafka has BrokerLifecycleManager and MetadataLoader for this.
//!
//! Invariant: the image only moves forward, and holds only what Raft has committed. A broker keeps
//! no image on disk, so after a start it serves nothing until the active controller has sent one.

mod auto_topics;
mod heartbeat;
mod topic_history;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::base::clock::Clock;
use crate::base::env::{Env, Pipe, Tasks};
use crate::base::types::{Address, ClusterId, PartitionId, TopicId};
use crate::cluster::client::{Connection, ConnectionPool};
use crate::cluster::controller::{
    DiskReport, IsrProposal, LogEnd, TierCall, TierProposal, TierProposals, TierRequest,
};
use crate::cluster::metadata::stored::PartitionKey;
use crate::cluster::metadata::{Broker, BrokerState, Image, Record};
use crate::cluster::quorum::calls::{
    AlterPartition, Answer, BrokerProcess, BrokerRegistration, Call, ClockReading, Forward,
    Heartbeat, Refusal, Reply, Request,
};
use crate::config::Config;
use crate::storage::remote::RemoteLog;
pub(crate) use auto_topics::{creatable_topic, default_replicas};
use topic_history::TopicHistory;

const RETRY_BACKOFF: Duration = Duration::from_millis(50);
/// A call ends sooner than this if its controller stops answering heartbeats.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
enum ControllerAddress {
    /// The controller of this very node, which is reached through a pipe.
    InProcess,
    Remote(Address),
}

pub(crate) struct ControllerClient {
    env: Env,
    config: Arc<Config>,
    own_controller: Option<Pipe>,
    /// The cluster that the data directories belong to. `None` if they are new.
    stored_cluster_id: Option<ClusterId>,
    /// Empty, and without a cluster id, until the first metadata arrives.
    image: watch::Sender<Arc<Image>>,
    topic_history: Mutex<TopicHistory>,
    /// `None` while no controller answers heartbeats as the active one.
    active: watch::Sender<Option<ActiveController>>,
    /// What this node has to report. Every heartbeat repeats it, so that a new controller learns it
    /// too.
    next_heartbeat: Mutex<Heartbeat>,
    /// The responses to heartbeats tell this clock what time the cluster's nodes agree on.
    clock: Arc<Clock>,
}

/// The controller that answers heartbeats, and the connections for other calls to it.
#[derive(Clone)]
struct ActiveController {
    address: ControllerAddress,
    connections: Arc<ConnectionPool>,
}

impl ControllerClient {
    pub(crate) fn start(
        env: Env,
        config: Arc<Config>,
        own_controller: Option<Pipe>,
        stored_cluster_id: Option<ClusterId>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let controller_client = Arc::new(Self {
            clock: Arc::new(Clock::new(env.clone())),
            env,
            config,
            own_controller,
            stored_cluster_id,
            image: Default::default(),
            topic_history: Mutex::default(),
            active: Default::default(),
            next_heartbeat: Mutex::default(),
        });
        tasks.spawn("the heartbeats to the controller", controller_client.clone().run_heartbeats());
        controller_client
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub(crate) fn has_topic(&self, id: TopicId) -> bool {
        self.image.borrow().topics.contains_key(&id)
    }

    /// A partition's remote tier in the latest image.
    pub(crate) fn remote_log(&self, id: PartitionId) -> Option<Arc<RemoteLog>> {
        self.image.borrow().tiers.logs.get(&id).cloned()
    }

    pub(crate) fn clock(&self) -> &Arc<Clock> {
        &self.clock
    }

    pub(crate) fn watch_image(&self) -> watch::Receiver<Arc<Image>> {
        self.image.subscribe()
    }

    /// The topics that may have been created, changed or deleted between two images that this
    /// client has published. If `old` is too far back to tell, that is every topic of either image.
    pub(crate) fn changed_topics(&self, old: &Image, new: &Image) -> BTreeSet<TopicId> {
        let known = self.topic_history.lock().between(old.version, new.version);
        known.unwrap_or_else(|| old.topics.keys().chain(new.topics.keys()).copied().collect())
    }

    /// Waits for an image of at least `version`. Version 0 waits for the first image.
    pub(crate) async fn image_at(&self, version: u64) -> Arc<Image> {
        let _ = self
            .image
            .subscribe()
            .wait_for(|image| image.cluster.is_some() && image.version >= version)
            .await;
        self.image()
    }

    /// Registers this broker. `incomplete` lists the replicas that may have lost records.
    ///
    /// Returns `true` once the image shows the registration. Returns `false` if the broker's epoch
    /// is stale, once the image shows the later registration, so that the caller can try a higher
    /// epoch.
    pub(crate) async fn register(
        &self,
        broker: Broker,
        incomplete: Vec<PartitionId>,
    ) -> anyhow::Result<bool> {
        let id = broker.id;
        self.next_heartbeat.lock().sender = Some(BrokerProcess {
            broker: id.0,
            epoch: broker.epoch,
            incarnation: broker.incarnation,
        });
        let incomplete = incomplete.into_iter().map(Into::into).collect();
        let registration = BrokerRegistration { broker: Record::Broker(broker).into(), incomplete };
        let reply = self.call(Request::BrokerRegistration(registration)).await;
        match reply.refused() {
            None | Some(Refusal::Stale) => {
                self.image_at(reply.version).await;
                Ok(reply.refused().is_none())
            }
            Some(Refusal::Duplicate) => {
                bail!("another running broker has node.id {id}; give this node its own")
            }
            Some(refusal) => bail!("cannot register: {refusal}"),
        }
    }

    /// For a controlled shutdown: asks to give up leadership (`Stopping`), or to be `Fenced`.
    /// Returns the version of the image that shows the change.
    pub(crate) async fn step_down(&self, state: BrokerState) -> u64 {
        self.next_heartbeat.lock().set_desired_state(state);
        self.call(Request::Heartbeat(self.build_heartbeat(Duration::ZERO))).await.version
    }

    /// Reports where the replicas end whose partitions wait for an unclean recovery.
    pub(crate) fn report_log_ends(&self, log_ends: Vec<LogEnd>) {
        self.next_heartbeat.lock().log_ends = log_ends;
    }

    /// Reports the replicas whose data directory has failed.
    pub(crate) fn report_offline(&self, partitions: impl Iterator<Item = PartitionId>) {
        self.next_heartbeat.lock().offline = partitions.map(Into::into).collect();
    }

    /// The controller keeps this report only in memory. Send it again after a
    /// [`Self::controller_change`].
    pub(crate) async fn report_disks(&self, report: DiskReport) {
        self.call(Request::ReportDisks(report)).await;
    }

    /// Completes once another controller may have taken over since this call.
    pub(crate) fn controller_change(&self) -> impl Future<Output = ()> + use<> {
        let mut active = self.active.subscribe();
        async move {
            let _ = active.changed().await;
        }
    }

    /// Reports partitions whose committed records are corrupt, and that no replica can repair.
    pub(crate) fn report_losses(&self, partitions: impl IntoIterator<Item = PartitionId>) {
        self.next_heartbeat.lock().losses.extend(partitions.into_iter().map(PartitionKey::from));
    }

    /// Kafka's AlterPartition. Returns the version of the image that shows the outcome, be it a
    /// change or a refusal.
    pub(crate) async fn alter_partition(&self, proposals: Vec<IsrProposal>) -> u64 {
        let request = AlterPartition { leader: self.config.node_id.0, proposals };
        self.call(Request::AlterPartition(request)).await.version
    }

    /// Returns an image that shows the outcome.
    pub(crate) async fn call_about_tiers(
        &self,
        request: TierRequest,
    ) -> anyhow::Result<Arc<Image>> {
        let reply = self.call(Request::Tiers(TierCall { request: Some(request) })).await;
        if let Some(refusal) = reply.refused() {
            return Err(refusal.into());
        }
        if let Some(Answer::Objection(message)) = reply.answer {
            bail!(message);
        }
        Ok(self.image_at(reply.version).await)
    }

    /// Asks for changes to the remote tiers of partitions that this broker leads. The returned image
    /// shows which were made.
    pub(crate) async fn propose_tiers(&self, proposals: Vec<TierProposal>) -> Arc<Image> {
        let request =
            TierRequest::Propose(TierProposals { leader: self.config.node_id.0, proposals });
        self.call_about_tiers(request).await.unwrap_or_else(|_| self.image())
    }

    /// Allocates a block of producer ids to this broker.
    pub(crate) async fn producer_ids(&self) -> Option<Range<i64>> {
        match self.call(Request::AllocateProducerIds(())).await.answer? {
            Answer::ProducerIds(ids) => Some(ids.start..ids.end),
            _ => None,
        }
    }

    /// Forwards a client's admin request, as Kafka's Envelope does. Returns the body of the
    /// response, and the version of the image that shows the outcome.
    pub(crate) async fn forward(
        &self,
        request: Forward,
        within: Duration,
    ) -> Result<(Bytes, u64), Refusal> {
        let call = self.call(Request::Forward(request));
        match timeout(within, call).await.map_err(|_| Refusal::Unavailable)? {
            Reply { answer: Some(Answer::Forwarded(body)), version, .. } => Ok((body, version)),
            reply => Err(reply.refusal()),
        }
    }

    /// Whether an active controller answers this node's heartbeats.
    pub(crate) fn has_active_controller(&self) -> bool {
        self.active.borrow().is_some()
    }

    /// Completes once no controller has answered for `silence`.
    pub(crate) async fn lost_for(&self, silence: Duration) {
        let mut active = self.active.subscribe();
        loop {
            let _ = active.wait_for(Option::is_none).await;
            if timeout(silence, active.wait_for(Option::is_some)).await.is_err() {
                return;
            }
        }
    }

    /// Retries until an active controller answers. A call may therefore take effect twice.
    async fn call(&self, request: Request) -> Reply {
        let call = Call::new(self.cluster_id(), request);
        let mut active = self.active.subscribe();
        loop {
            let controller = active.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
            let controller = controller.expect("`self` holds the sender");
            let exchange = async {
                let mut connection = match controller.connections.take() {
                    Some(connection) => connection,
                    None => self.connect(&controller.address).await?,
                };
                let reply = call.send(&mut connection, STALL_TIMEOUT).await?;
                controller.connections.put_back(connection);
                io::Result::Ok(reply)
            };
            tokio::select! {
                biased;
                reply = exchange => match reply {
                    Ok(reply) if reply.refused() != Some(Refusal::Unavailable) => return reply,
                    _ => sleep(RETRY_BACKOFF).await,
                },
                // Another controller may have taken over, so do not wait for this one.
                _ = active.changed() => {}
            }
        }
    }

    async fn connect(&self, address: &ControllerAddress) -> io::Result<Connection> {
        match (address, &self.own_controller) {
            (ControllerAddress::Remote(address), _) => Connection::open(&self.env, address).await,
            (ControllerAddress::InProcess, Some(pipe)) => Ok(pipe.connect().await?.into()),
            (ControllerAddress::InProcess, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn cluster_id(&self) -> Option<ClusterId> {
        self.stored_cluster_id.or(self.image.borrow().cluster)
    }

    /// The controller may hold its response for `max_wait`, if it has no newer metadata.
    fn build_heartbeat(&self, max_wait: Duration) -> Heartbeat {
        let image = self.image();
        let has_image = image.cluster.is_some();
        let clock = ClockReading {
            node: self.config.node_id.0,
            wall_clock_ms: self.env.wall_clock().0,
            is_doubted: self.clock.is_doubted(),
        };
        let mut next = self.next_heartbeat.lock();
        // A loss is reported until the image shows it.
        next.losses
            .retain(|&key| image.partition(key.into()).is_some_and(|state| state.loss.is_none()));
        Heartbeat {
            version: has_image.then_some(image.version),
            wait_ms: max_wait.as_millis() as u32,
            clock: Some(clock),
            ..next.clone()
        }
    }
}
