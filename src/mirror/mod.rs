//! Mirrors: read-only copies of another cluster's topics, with the same offsets. The other cluster is
//! the *source*. It is read as an ordinary consumer and admin client would, and never written to.
//!
//! ```text
//!              ┌─ Fetch ───────► copy  (each broker, for the partitions that it leads) ─► its logs
//!   source ────┤
//!              └─ admin APIs ──► sync  (one broker) ─┬─► controller: topics, settings, ACLs, quotas
//!                                                    └─► group coordinators: offsets
//! ```
//!
//! A mirror and the stage of each of its topics are in the metadata. Nothing else is stored: a
//! leader goes on from the end of its log, and any broker can take over the sync.
//!
//! # Leader epochs
//!
//! A copied batch keeps the source's leader epoch. An epoch and an offset thus name the same record
//! in both clusters. That is how a mirror notices a truncation at its source, and why the epochs in
//! consumers' committed offsets stay valid. The partition's own leader epoch is kept above them all.
//!
//! # A promotion
//!
//! 1. *Draining.* The sync waits until the source's logs stand still, and the logs here end at the
//!    same offsets. It then copies the groups' offsets a last time. `--force` skips this stage.
//! 2. *Sealing.* The leader epochs jump, which stops the copying. Each leader aborts the transactions
//!    that are still open, and waits for its followers.
//! 3. *Promoted.* The epochs jump again, the logs forget the source's producers, and clients may write.
//!
//! The old source can then mirror the promoted topic. Its first fetch finds the offset at which the
//! two logs part, and it drops only what follows.
//!
//! | Module | Holds |
//! |---|---|
//! | `source` | The client of the source |
//! | `activity` | What this broker remembers about a running mirror |
//! | `supervise` | Keeping a set of futures in line with the metadata |
//! | `report` | Each broker's report, and the status that they make together |
//! | `copy` | Fetching batches for the partitions that this broker leads |
//! | `sync` | Following topics, settings, ACLs, quotas and group offsets; promotion |
//! | `preview` | The dry run |
//! | `compare` | Comparing a log with the source's |

mod activity;
mod compare;
mod copy;
mod preview;
mod report;
mod source;
mod supervise;
mod sync;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use bytes::Bytes;
use futures_util::stream::{self, Stream};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Semaphore;

use crate::base::env::{Env, Tasks};
use crate::base::types::BrokerId;
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{BrokerState, Image, Mirror};
use crate::cluster::quorum::calls::{Forward, Refusal, Sender};
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::partition::PartitionManager;
use crate::protocol::extensions::PrivateApi;
use crate::protocol::mirror::{Call, MirrorSettings, Remark, Reply, Request, Stage, Update};
use activity::Activity;
pub(crate) use report::Figures;
use supervise::supervise;

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(10);
const BROKER_TIMEOUT: Duration = Duration::from_secs(5);
/// Dry runs and comparisons hold replies of the source, which the memory budget does not cover.
const MAX_CONCURRENT_INSPECTIONS: usize = 4;

/// This broker's part in all mirrors.
pub(crate) struct Mirrors {
    /// For calls to a source. Unlike the broker client's, it adds none of this cluster's credentials.
    env: Env,
    config: Arc<Config>,
    controller_client: Arc<ControllerClient>,
    partitions: PartitionManager,
    groups: Arc<Coordinator<Groups>>,
    broker_client: BrokerClient,
    /// By the mirror's id.
    activities: Mutex<BTreeMap<u64, Arc<Activity>>>,
    inspections: Semaphore,
}

/// What the tasks of one mirror work with. They start again when its settings change.
#[derive(Clone)]
struct Context {
    broker: Arc<Mirrors>,
    name: String,
    id: u64,
    settings: MirrorSettings,
    source_cluster: String,
    activity: Arc<Activity>,
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.settings == other.settings
    }
}

impl Mirrors {
    pub(crate) fn start(
        env: Env,
        config: Arc<Config>,
        (controller_client, broker_client): (Arc<ControllerClient>, BrokerClient),
        (partitions, groups): (PartitionManager, Arc<Coordinator<Groups>>),
        tasks: &Tasks,
    ) -> Arc<Self> {
        let mirrors = Arc::new(Self {
            env,
            config,
            controller_client,
            partitions,
            groups,
            broker_client,
            activities: Mutex::default(),
            inspections: Semaphore::new(MAX_CONCURRENT_INSPECTIONS),
        });
        let own_id = mirrors.config.node_id;
        let copying = mirrors.wanted(|_, it| !it.is_paused && it.stage() < Stage::Promoted);
        let syncing = mirrors.wanted(move |image, _| syncing_broker(image) == Some(own_id));
        tasks.spawn("the copying of mirrors", async {
            supervise(copying, copy::run).await;
            Ok(())
        });
        tasks.spawn("the sync of mirrors", async {
            supervise(syncing, sync::run).await;
            Ok(())
        });
        mirrors
    }

    /// For each new view, the mirrors that `is_wanted` chooses.
    fn wanted<F: Fn(&Image, &Mirror) -> bool>(
        self: &Arc<Self>,
        is_wanted: F,
    ) -> impl Stream<Item = BTreeMap<u64, Context>> + use<F> {
        let state = (self.clone(), self.partitions.watch_views(), is_wanted);
        stream::unfold(state, |(broker, mut views, is_wanted)| async move {
            let image = views.next().await?.image.clone();
            broker.activities.lock().retain(|&id, _| image.mirrors.values().any(|it| it.id == id));
            let wanted = image.mirrors.values().filter(|mirror| is_wanted(&image, mirror));
            let wanted = wanted.map(|mirror| (mirror.id, broker.context(mirror))).collect();
            Some((wanted, (broker, views, is_wanted)))
        })
    }

    fn context(self: &Arc<Self>, mirror: &Mirror) -> Context {
        Context {
            broker: self.clone(),
            name: mirror.name.clone(),
            id: mirror.id,
            settings: mirror.settings.clone(),
            source_cluster: mirror.source_cluster.clone(),
            activity: self.activity(mirror.id),
        }
    }

    fn activity(&self, mirror_id: u64) -> Arc<Activity> {
        self.activities.lock().entry(mirror_id).or_default().clone()
    }

    fn image(&self) -> Arc<Image> {
        self.partitions.view().image.clone()
    }

    /// Has the controller decide on `call`, and waits until this broker shows the outcome. Without a
    /// `sender` the call is the broker's own.
    pub(crate) async fn ask_controller(
        &self,
        call: &Call,
        sender: Option<Sender>,
    ) -> Result<Reply, Refusal> {
        let body = call.encode_to_vec().into();
        let request = Forward { api_key: PrivateApi::Mirror as i32, version: 0, body, sender };
        Reply::decode(self.forward(request).await?).map_err(|_| Refusal::Malformed)
    }

    async fn forward(&self, request: Forward) -> Result<Bytes, Refusal> {
        let (reply, version) = self.controller_client.forward(request, CONTROLLER_TIMEOUT).await?;
        let _ = tokio::time::timeout(CONTROLLER_TIMEOUT, self.partitions.view_at(version)).await;
        Ok(reply)
    }

    async fn ask_broker(&self, broker: BrokerId, call: &Call) -> anyhow::Result<Reply> {
        let image = self.image();
        let call = (PrivateApi::Mirror, call);
        let reply = self.broker_client.call_private(&image, broker, call, BROKER_TIMEOUT).await;
        checked(reply.with_context(|| format!("broker {broker} of this cluster does not answer"))?)
    }
}

impl Context {
    fn call(&self, request: Request) -> Call {
        Call { mirror: self.name.clone(), request: Some(request) }
    }

    /// Has the controller record `update`. Returns what it has refused.
    async fn update(&self, update: Update) -> anyhow::Result<Vec<Remark>> {
        let call = self.call(Request::Update(Update { mirror_id: self.id, ..update }));
        Ok(checked(self.broker.ask_controller(&call, None).await?)?.refused)
    }
}

fn checked(reply: Reply) -> anyhow::Result<Reply> {
    if reply.error_code != 0 {
        bail!(reply.error_message);
    }
    Ok(reply)
}

/// The broker that runs the sync of all mirrors. Two may do so for a moment, which does no harm.
fn syncing_broker(image: &Image) -> Option<BrokerId> {
    image.brokers.values().find(|broker| broker.status == BrokerState::Active).map(|it| it.id)
}
