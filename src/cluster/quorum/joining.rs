//! How a starting node finds its cluster, or forms one. No `kafka-storage format` step is needed.
//!
//! Invariant: a node with an empty Raft log forms a cluster only when every listed voter says that
//! its log is empty too. One empty directory proves nothing: it may be a new disk in an old
//! cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::calls::{Answer, Call, JoinQuorum, Member, ProbeResponse, Refusal, Reply, Request};
use super::{Quorum, Voter};
use crate::base::env::Env;
use crate::base::types::{Address, BrokerId, ClusterId};
use crate::cluster::client::Connection;
use crate::cluster::metadata::METADATA_LEVEL;
use crate::config::{AUTOMATIC_REPLICATION_FACTOR, BootstrapController, Config};

const RETRY_BACKOFF: Duration = Duration::from_millis(100);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Joining includes catching up from a snapshot.
const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
/// A node that is still waiting logs a warning after every so many tries.
const TRIES_PER_WARNING: usize = 50;

/// Makes one call on a connection of its own. `None` if no reply comes within `limit`.
async fn call_once(env: &Env, address: &Address, call: &Call, limit: Duration) -> Option<Reply> {
    let exchange = async { call.send(&mut Connection::open(env, address).await?, limit).await };
    timeout(limit, exchange).await.ok()?.ok()
}

/// Like [`probe`], but gives the whole reply, which has the cluster id and the metadata version.
pub(super) async fn send_probe(env: &Env, address: &Address) -> Option<Reply> {
    call_once(env, address, &Call::new(None, Request::Probe(())), PROBE_TIMEOUT).await
}

/// Asks the controller at `address` who it is.
pub(super) async fn probe(env: &Env, address: &Address) -> Option<ProbeResponse> {
    match send_probe(env, address).await?.answer? {
        Answer::Probe(response) => Some(response),
        _ => None,
    }
}

/// The controllers in the settings, less the one that is listed with this node's id.
pub(super) fn other_bootstrap_controllers(config: &Config) -> Vec<&BootstrapController> {
    let listed = config.cluster.bootstrap_controllers.iter();
    listed.filter(|controller| controller.node != Some(config.node_id)).collect()
}

/// Checks that the listed controllers belong to the cluster `ours`.
///
/// Fails if a majority of them belongs to another. A minority proves nothing, since it may be the
/// side with the wrong data directory. Returns `true` once at least half are known to be ours, and
/// `false` if too few answer to tell.
pub(crate) async fn check_cluster(
    env: &Env,
    config: &Config,
    ours: ClusterId,
) -> anyhow::Result<bool> {
    let listed = config.cluster.bootstrap_controllers.len();
    let mut replies = FuturesUnordered::new();
    for controller in other_bootstrap_controllers(config) {
        replies.push(send_probe(env, &controller.address));
    }
    // This node counts for its own cluster, if it is listed.
    let mut same = listed - replies.len();
    let mut foreign = 0;
    while same * 2 < listed {
        let Some(reply) = replies.next().await else { return Ok(false) };
        match reply.and_then(|reply| reply.cluster) {
            Some(theirs) if theirs == ours.to_string() => same += 1,
            Some(theirs) => {
                foreign += 1;
                ensure!(
                    foreign * 2 <= listed,
                    "the data in log.dirs belongs to cluster {ours}, but the controllers are of cluster {theirs:.40}; \
                     correct log.dirs or controller.quorum.voters"
                );
            }
            None => {}
        }
    }
    Ok(true)
}

impl Quorum {
    /// This node's response to a probe.
    pub(super) async fn identify(&self) -> Result<ProbeResponse, Refusal> {
        let is_empty = self
            .raft
            .with_raft_state(|state| state.membership_state.effective().log_id().is_none());
        let is_empty = is_empty.await.map_err(|_| Refusal::Unavailable)?;
        Ok(ProbeResponse {
            node: self.config.node_id.0,
            raft_id: self.raft_id,
            is_empty,
            level: METADATA_LEVEL,
            is_broker: self.config.cluster.is_broker,
        })
    }

    /// Fails if this node's directory is a copy of that of a voter which still runs, and the copy
    /// would call the original's peers. It has the same Raft id, so they would take it for the
    /// original.
    pub(super) async fn check_not_a_copy(&self) -> anyhow::Result<()> {
        let members = self.raft.with_raft_state(|state| {
            let nodes = state.membership_state.effective().nodes();
            BTreeMap::from_iter(nodes.map(|(&raft_id, voter)| (raft_id, voter.clone())))
        });
        let mut members = members.await?;
        let Some(own) = members.remove(&self.raft_id) else { return Ok(()) };
        let listed = &self.config.cluster.bootstrap_controllers;
        let is_at_old_address = listed.iter().any(|controller| controller.address == own.announced);
        let calls_old_address = |voter: &Voter| voter.address(&self.config) == voter.announced;
        if is_at_old_address || !members.values().any(calls_old_address) {
            return Ok(());
        }
        let original = probe(&self.env, &own.announced).await;
        ensure!(
            original.is_none_or(|response| response.raft_id != self.raft_id),
            "this is a copy of node {}, which still runs at {}; to run the copy beside it, \
             list every voter of the copy in controller.quorum.voters, each at its new address",
            own.node,
            own.announced
        );
        Ok(())
    }

    /// The voters that are brokers too, and have yet to register as such. The default replication
    /// factor of a new topic counts them. The list is empty once the cluster has enough brokers for
    /// the usual replication factor.
    pub(crate) async fn starting_brokers(&self) -> Vec<BrokerId> {
        let image = self.image();
        if image.staying_brokers().count() >= AUTOMATIC_REPLICATION_FACTOR {
            return Vec::new();
        }
        let ask = async |voter: Voter| {
            let is_new = !image.brokers.contains_key(&voter.node)
                && !image.decommissioned.contains_key(&voter.node);
            let is_starting = is_new
                && probe(&self.env, &voter.address(&self.config))
                    .await
                    .is_some_and(|it| it.is_broker);
            is_starting.then_some(voter.node)
        };
        let members = self.membership();
        let voters = members.voter_ids().filter_map(|raft_id| members.get_node(&raft_id).cloned());
        join_all(voters.map(ask).collect::<Vec<_>>()).await.into_iter().flatten().collect()
    }

    /// Returns once the active controller knows this controller. `bound` is the address that it
    /// listens on, which it announces if the settings list none for it.
    pub(crate) async fn join(&self, bound: Address) -> anyhow::Result<()> {
        let listed = self.find_or_form_cluster(&bound).await?;
        // A node asks for a vote only once with each disk, so that a voter that an operator has
        // removed stays out.
        let wants_vote = listed.is_some() && !self.store.has_joined().await?;
        let member = Member {
            node: self.config.node_id.0,
            raft_id: self.raft_id,
            address: listed.unwrap_or(bound).to_string(),
        };
        let join = || JoinQuorum { member: member.clone(), wants_vote };
        let configured = &self.config.cluster.bootstrap_controllers;
        let mut known: Vec<_> = configured.iter().map(|it| it.address.clone()).collect();
        let mut is_active = self.is_active.subscribe();
        for tries in 1.. {
            let outcome = if *is_active.borrow_and_update() {
                self.admit_member(join()).await
            } else {
                let call = Call::new(self.image().cluster, Request::JoinQuorum(join()));
                tokio::select! {
                    outcome = self.ask_to_join(&mut known, &call) => outcome,
                    _ = is_active.changed() => continue,
                }
            };
            match outcome {
                Ok(()) => break,
                Err(Refusal::Duplicate) => bail!(
                    "another running controller has node.id {}; give this node its own",
                    member.node
                ),
                Err(_) if tries % TRIES_PER_WARNING == 0 => {
                    tracing::warn!("waiting for a majority of the controllers to elect a leader")
                }
                Err(_) => {}
            }
            let _ = timeout(RETRY_BACKOFF, is_active.changed()).await;
        }
        if wants_vote {
            self.store.note_joined().await?;
        }
        Ok(())
    }

    /// Sends `join` to every controller in `known`, and adds to `known` the voters that the replies
    /// name.
    async fn ask_to_join(&self, known: &mut Vec<Address>, join: &Call) -> Result<(), Refusal> {
        let ask = async |address: Address| {
            // The probe has a short timeout, so that a silent controller does not cost the long
            // one.
            probe(&self.env, &address).await?;
            call_once(&self.env, &address, join, JOIN_TIMEOUT).await
        };
        let mut replies: FuturesUnordered<_> = known.iter().cloned().map(ask).collect();
        while let Some(reply) = replies.next().await {
            let Some(reply) = reply else { continue };
            match reply.refused() {
                None => return Ok(()),
                Some(Refusal::Duplicate) => return Err(Refusal::Duplicate),
                Some(Refusal::Foreign) => {}
                Some(_) => {
                    let named = reply.voters.iter().filter(|voter| {
                        self.config.cluster.address_of(BrokerId(voter.node)).is_none()
                    });
                    let new: Vec<_> = named
                        .filter_map(|voter| voter.address.parse().ok())
                        .filter(|address| !known.contains(address))
                        .collect();
                    known.extend(new);
                }
            }
        }
        Err(Refusal::Unavailable)
    }

    /// Waits until a cluster exists. If every listed voter is empty, the one with the lowest node
    /// id forms it. Returns this node's address if it is among the listed voters.
    async fn find_or_form_cluster(&self, bound: &Address) -> anyhow::Result<Option<Address>> {
        let own_id = self.config.node_id;
        let alone = [BootstrapController { node: Some(own_id), address: bound.clone() }];
        let configured = &self.config.cluster.bootstrap_controllers[..];
        let controllers = if configured.is_empty() { &alone } else { configured };
        let own_entry = controllers.iter().find(|controller| controller.node == Some(own_id));
        let mut own_address = own_entry.map(|controller| controller.address.clone());
        for tries in 1.. {
            if own_address.is_some() && !self.identify().await?.is_empty {
                break;
            }
            let responses = join_all(controllers.iter().map(|it| self.probe_listed(it))).await;
            let mut voters = BTreeMap::new();
            let mut missing = Vec::new();
            let mut cluster_exists = false;
            for (controller, response) in controllers.iter().zip(responses) {
                let Some(ProbeResponse { node, raft_id, is_empty, .. }) = response else {
                    missing.push(controller.address.to_string());
                    continue;
                };
                cluster_exists |= !is_empty;
                // Where the list has no node ids, a node finds its entry by probing itself.
                if own_address.is_none() && raft_id == self.raft_id {
                    own_address = Some(controller.address.clone());
                }
                let voter = Voter { node: BrokerId(node), announced: controller.address.clone() };
                voters.insert(raft_id, voter);
            }
            if cluster_exists {
                break;
            }
            let first = voters.iter().min_by_key(|(_, voter)| voter.node).map(|(&id, _)| id);
            if missing.is_empty() && first == Some(self.raft_id) {
                self.raft.initialize(voters).await?;
                break;
            }
            if tries % TRIES_PER_WARNING == 0 {
                tracing::warn!(
                    missing = missing.join(","),
                    "waiting for every listed controller, to form a new cluster"
                );
            }
            sleep(RETRY_BACKOFF).await;
        }
        Ok(own_address)
    }

    /// `None` if the controller does not answer, or has another node id than the settings give it.
    async fn probe_listed(&self, controller: &BootstrapController) -> Option<ProbeResponse> {
        if controller.node == Some(self.config.node_id) {
            return self.identify().await.ok();
        }
        let response = probe(&self.env, &controller.address).await?;
        controller.node.is_none_or(|node| node.0 == response.node).then_some(response)
    }
}
