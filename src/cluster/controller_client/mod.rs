//! A broker's link to the active controller: metadata comes down it, and requests go up.
//!
//! Invariant: the image only moves forward, and holds only what Raft has committed. A broker keeps
//! none on disk, so it serves nothing after a start until a controller has confirmed one.

mod heartbeat;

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
use crate::base::types::{Address, ClusterId, PartitionId};
use crate::cluster::client::{Connection, ConnectionPool};
use crate::cluster::controller::{DiskReport, IsrProposal, LogEnd};
use crate::cluster::metadata::stored::PartitionKey;
use crate::cluster::metadata::{Broker, BrokerState, Image, Record};
use crate::cluster::quorum::calls::{
    Answer, Ask, Call, ChangeIsr, ClockReading, Forward, Heartbeat, Incarnation, Refusal, Register,
    Reply,
};
use crate::config::Config;

const RETRY_AFTER: Duration = Duration::from_millis(50);
/// A call ends sooner than this if its controller stops answering heartbeats.
const PATIENCE: Duration = Duration::from_secs(30);
const IDLE_CONNECTIONS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    /// The controller in this process.
    Own,
    Remote(Address),
}

pub(crate) struct ControllerClient {
    env: Env,
    config: Arc<Config>,
    own_controller: Option<Pipe>,
    /// The cluster that the data directories belong to, unless they are new.
    home: Option<ClusterId>,
    /// It has no cluster id until the first one arrives.
    image: watch::Sender<Arc<Image>>,
    active: watch::Sender<Option<Attached>>,
    /// What the next heartbeat says.
    report: Mutex<Heartbeat>,
    /// The replies to heartbeats keep it right.
    clock: Arc<Clock>,
}

/// The controller that answers heartbeats, and the spare connections to it.
#[derive(Clone)]
struct Attached {
    target: Target,
    connections: Arc<ConnectionPool>,
}

impl ControllerClient {
    pub(crate) fn start(
        env: Env,
        config: Arc<Config>,
        own_controller: Option<Pipe>,
        home: Option<ClusterId>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let controller_client = Arc::new(Self {
            clock: Arc::new(Clock::new(env.clone())),
            env,
            config,
            own_controller,
            home,
            image: Default::default(),
            active: Default::default(),
            report: Mutex::default(),
        });
        tasks.spawn("the link to the controller", controller_client.clone().keep_up());
        controller_client
    }

    pub(crate) fn image(&self) -> Arc<Image> {
        self.image.borrow().clone()
    }

    pub(crate) fn clock(&self) -> &Arc<Clock> {
        &self.clock
    }

    pub(crate) fn watch_image(&self) -> watch::Receiver<Arc<Image>> {
        self.image.subscribe()
    }

    /// Waits for an image of at least `version`.
    pub(crate) async fn image_at(&self, version: u64) -> Arc<Image> {
        let _ = self
            .image
            .subscribe()
            .wait_for(|image| image.cluster.is_some() && image.version >= version)
            .await;
        self.image()
    }

    /// Returns once the image shows the registration, or with `false` once it shows a later one
    /// than the caller had seen.
    pub(crate) async fn register(
        &self,
        broker: Broker,
        incomplete: Vec<PartitionId>,
    ) -> anyhow::Result<bool> {
        let id = broker.id;
        self.report.lock().sender =
            Some(Incarnation { broker: id.0, epoch: broker.epoch, nonce: broker.incarnation });
        let incomplete = incomplete.into_iter().map(Into::into).collect();
        let reply = self
            .call(Ask::Register(Register { broker: Record::Broker(broker).into(), incomplete }))
            .await;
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

    /// Asks to stop leading, or to be fenced. Returns the version that shows it.
    pub(crate) async fn step_down(&self, status: BrokerState) -> u64 {
        self.report.lock().set_wish(status);
        self.call(Ask::Heartbeat(self.heartbeat(Duration::ZERO))).await.version
    }

    pub(crate) fn report_log_ends(&self, log_ends: Vec<LogEnd>) {
        self.report.lock().log_ends = log_ends;
    }

    pub(crate) fn report_offline(&self, partitions: impl Iterator<Item = PartitionId>) {
        self.report.lock().offline = partitions.map(Into::into).collect();
    }

    /// The controller keeps the report only for as long as it is the active one.
    pub(crate) async fn report_disks(&self, report: DiskReport) {
        self.call(Ask::ReportDisks(report)).await;
    }

    /// Completes once another controller may have taken over since this call.
    pub(crate) fn controller_change(&self) -> impl Future<Output = ()> + use<> {
        let mut active = self.active.subscribe();
        async move { drop(active.changed().await) }
    }

    /// Has the controller mark partitions whose committed records are damaged beyond mending.
    pub(crate) fn report_losses(&self, partitions: impl IntoIterator<Item = PartitionId>) {
        self.report.lock().losses.extend(partitions.into_iter().map(PartitionKey::from));
    }

    /// Returns the version that shows the outcome.
    pub(crate) async fn change_isr(&self, proposals: Vec<IsrProposal>) -> u64 {
        self.call(Ask::ChangeIsr(ChangeIsr { leader: self.config.node_id.0, proposals }))
            .await
            .version
    }

    pub(crate) async fn producer_ids(&self) -> Option<Range<i64>> {
        match self.call(Ask::ProducerIds(())).await.answer? {
            Answer::ProducerIds(ids) => Some(ids.start..ids.end),
            _ => None,
        }
    }

    /// Returns the reply's body, and the version that shows the outcome.
    pub(crate) async fn forward(
        &self,
        request: Forward,
        within: Duration,
    ) -> Result<(Bytes, u64), Refusal> {
        match timeout(within, self.call(Ask::Forward(request)))
            .await
            .map_err(|_| Refusal::Unavailable)?
        {
            Reply { answer: Some(Answer::Forwarded(body)), version, .. } => Ok((body, version)),
            reply => Err(reply.refusal()),
        }
    }

    /// Whether an active controller answers this node's heartbeats.
    pub(crate) fn is_attached(&self) -> bool {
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

    /// Tries until an active controller answers. A call may thus take effect twice.
    async fn call(&self, ask: Ask) -> Reply {
        let call = Call::new(self.cluster(), ask);
        let mut active = self.active.subscribe();
        loop {
            let attached =
                active.wait_for(Option::is_some).await.ok().and_then(|attached| attached.clone());
            let attached = attached.expect("`self` holds the sender");
            let exchange = async {
                let mut connection = match attached.connections.take() {
                    Some(connection) => connection,
                    None => self.dial(&attached.target).await?,
                };
                let reply = call.send(&mut connection, PATIENCE).await?;
                attached.connections.put_back(connection);
                io::Result::Ok(reply)
            };
            tokio::select! {
                biased;
                reply = exchange => match reply {
                    Ok(reply) if reply.refused() != Some(Refusal::Unavailable) => return reply,
                    _ => sleep(RETRY_AFTER).await,
                },
                _ = active.changed() => {}
            }
        }
    }

    async fn dial(&self, target: &Target) -> io::Result<Connection> {
        match (target, &self.own_controller) {
            (Target::Remote(address), _) => Connection::open(&self.env, address).await,
            (Target::Own, Some(pipe)) => Ok(pipe.connect().await?.into()),
            (Target::Own, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn cluster(&self) -> Option<ClusterId> {
        self.home.or(self.image.borrow().cluster)
    }

    fn heartbeat(&self, wait: Duration) -> Heartbeat {
        let image = self.image();
        let version = image.cluster.map(|_| image.version);
        let clock = Some(ClockReading {
            node: self.config.node_id.0,
            wall_clock_ms: self.env.wall_clock().0,
            is_doubted: self.clock.is_doubted(),
        });
        let mut report = self.report.lock();
        let is_unmarked = |&key: &PartitionKey| {
            image.partition(key.into()).is_some_and(|state| state.loss.is_none())
        };
        report.losses.retain(is_unmarked);
        Heartbeat { version, wait_ms: wait.as_millis() as u32, clock, ..report.clone() }
    }
}
