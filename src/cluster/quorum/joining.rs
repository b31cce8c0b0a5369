//! How a node finds its cluster, or forms one.
//!
//! Invariant: an empty node forms a cluster only when every listed voter says that it is empty too.
//! An empty directory alone proves nothing: it may be a new disk in an old cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

use super::calls::{Answer, Ask, Call, Join, Member, Probed, Refusal, Reply};
use super::{Quorum, Voter};
use crate::base::env::Env;
use crate::base::types::{Address, BrokerId, ClusterId};
use crate::cluster::client::Connection;
use crate::cluster::metadata::LEVEL;
use crate::config::{BootstrapController, Config, USUAL_REPLICAS};

const RETRY_AFTER: Duration = Duration::from_millis(100);
pub(super) const PROBE_WITHIN: Duration = Duration::from_secs(1);
/// This includes catching up from a snapshot.
const JOIN_WITHIN: Duration = Duration::from_secs(30);
/// Waiting is reported after this many tries, and again after as many.
const TRIES_PER_REPORT: usize = 50;

pub(super) async fn call(
    env: &Env,
    address: &Address,
    call: &Call,
    within: Duration,
) -> Option<Reply> {
    let exchange = async { call.send(&mut Connection::open(env, address).await?, within).await };
    timeout(within, exchange).await.ok()?.ok()
}

pub(super) async fn probe(env: &Env, address: &Address) -> Option<Probed> {
    match call(env, address, &Call::new(None, Ask::Probe(())), PROBE_WITHIN).await?.answer? {
        Answer::Probed(probed) => Some(probed),
        _ => None,
    }
}

/// Fails if most of the listed controllers belong to another cluster than `ours`, and says whether
/// that can be ruled out. A minority proves nothing: it may be the one with the wrong directory.
pub(crate) async fn check_cluster(
    env: &Env,
    config: &Config,
    ours: ClusterId,
) -> anyhow::Result<bool> {
    let (bootstrap_controllers, question) =
        (&config.cluster.bootstrap_controllers, Call::new(None, Ask::Probe(())));
    let others = bootstrap_controllers.iter().filter(|seed| seed.node != Some(config.node_id));
    let mut replies: FuturesUnordered<_> =
        others.map(|seed| call(env, &seed.address, &question, PROBE_WITHIN)).collect();
    let (mut same, mut foreign) = (bootstrap_controllers.len() - replies.len(), 0);
    while same * 2 < bootstrap_controllers.len() {
        let Some(reply) = replies.next().await else { return Ok(false) };
        match reply.and_then(|reply| reply.cluster) {
            Some(theirs) if theirs == ours.to_string() => same += 1,
            Some(theirs) => {
                foreign += 1;
                ensure!(
                    foreign * 2 <= bootstrap_controllers.len(),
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
    pub(super) async fn identify(&self) -> Result<Probed, Refusal> {
        let is_empty = self
            .raft
            .with_raft_state(|state| state.membership_state.effective().log_id().is_none());
        let is_empty = is_empty.await.map_err(|_| Refusal::Unavailable)?;
        Ok(Probed {
            node: self.config.node_id.0,
            raft_id: self.raft_id,
            is_empty,
            level: LEVEL,
            is_broker: self.config.cluster.is_broker,
        })
    }

    /// Fails if this node's directory is a copy of a voter's that still runs, and the copy would
    /// call the original's peers. Those would take it for the original.
    pub(super) async fn check_not_a_copy(&self) -> anyhow::Result<()> {
        let members = self.raft.with_raft_state(|state| {
            let nodes = state.membership_state.effective().nodes();
            BTreeMap::from_iter(nodes.map(|(&raft_id, voter)| (raft_id, voter.clone())))
        });
        let mut members = members.await?;
        let Some(own) = members.remove(&self.raft_id) else { return Ok(()) };
        let is_listed = self
            .config
            .cluster
            .bootstrap_controllers
            .iter()
            .any(|seed| seed.address == own.announced);
        let calls_old_address = |voter: &Voter| voter.address(&self.config) == voter.announced;
        if is_listed || !members.values().any(calls_old_address) {
            return Ok(());
        }
        let original = probe(&self.env, &own.announced).await;
        ensure!(
            original.is_none_or(|probed| probed.raft_id != self.raft_id),
            "this is a copy of node {}, which still runs at {}; to run the copy beside it, \
             list every voter of the copy in controller.quorum.voters, each at its new address",
            own.node,
            own.announced
        );
        Ok(())
    }

    /// The voters that are brokers too, and have yet to register as such. They matter only to a
    /// cluster that is still too small for the usual replication factor.
    pub(crate) async fn starting_brokers(&self) -> Vec<BrokerId> {
        let image = self.image();
        if image.staying_brokers().count() >= USUAL_REPLICAS {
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

    /// Returns once the active controller knows this one. `bound` is where it listens, which
    /// matters if the settings do not list it.
    pub(crate) async fn join(&self, bound: Address) -> anyhow::Result<()> {
        let listed = self.form(&bound).await?;
        // A voter that was removed on purpose must stay out.
        let wants_vote = listed.is_some() && !self.store.has_joined().await?;
        let member = Member {
            node: self.config.node_id.0,
            raft_id: self.raft_id,
            address: listed.unwrap_or(bound).to_string(),
        };
        let join = || Join { member: member.clone(), wants_vote };
        let mut known: Vec<_> = self
            .config
            .cluster
            .bootstrap_controllers
            .iter()
            .map(|seed| seed.address.clone())
            .collect();
        let mut is_active = self.is_active.subscribe();
        for tries in 1.. {
            let outcome = if *is_active.borrow_and_update() {
                self.admit(join()).await
            } else {
                let call = Call::new(self.image().cluster, Ask::Join(join()));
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
                Err(_) if tries % TRIES_PER_REPORT == 0 => {
                    tracing::warn!("waiting for a majority of the controllers to elect a leader")
                }
                Err(_) => {}
            }
            let _ = timeout(RETRY_AFTER, is_active.changed()).await;
        }
        if wants_vote {
            self.store.note_joined().await?;
        }
        Ok(())
    }

    /// Asks every controller in `known`, which learns of those that the replies name.
    async fn ask_to_join(&self, known: &mut Vec<Address>, join: &Call) -> Result<(), Refusal> {
        let ask = async |address: Address| {
            probe(&self.env, &address).await?;
            call(&self.env, &address, join, JOIN_WITHIN).await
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

    /// Waits until a cluster exists, and forms it if that falls to this node. Returns this node's
    /// address if it is among the listed voters.
    async fn form(&self, bound: &Address) -> anyhow::Result<Option<Address>> {
        let own = self.config.node_id;
        let alone = [BootstrapController { node: Some(own), address: bound.clone() }];
        let bootstrap_controllers = if self.config.cluster.bootstrap_controllers.is_empty() {
            &alone
        } else {
            &self.config.cluster.bootstrap_controllers[..]
        };
        let mut listed = bootstrap_controllers
            .iter()
            .find(|seed| seed.node == Some(own))
            .map(|seed| seed.address.clone());
        for tries in 1.. {
            if listed.is_some() && !self.identify().await?.is_empty {
                break;
            }
            let ask = async |seed: &BootstrapController| match seed.node {
                Some(node) if node == own => self.identify().await.ok(),
                _ => probe(&self.env, &seed.address)
                    .await
                    .filter(|probed| seed.node.is_none_or(|node| node.0 == probed.node)),
            };
            let (mut voters, mut missing, mut exists) = (BTreeMap::new(), Vec::new(), false);
            for (seed, probed) in bootstrap_controllers
                .iter()
                .zip(join_all(bootstrap_controllers.iter().map(ask)).await)
            {
                let Some(Probed { node, raft_id, is_empty, .. }) = probed else {
                    missing.push(seed.address.to_string());
                    continue;
                };
                exists |= !is_empty;
                listed = listed.or((raft_id == self.raft_id).then(|| seed.address.clone()));
                voters.insert(
                    raft_id,
                    Voter { node: BrokerId(node), announced: seed.address.clone() },
                );
            }
            if exists {
                break;
            }
            let first = voters.iter().min_by_key(|(_, voter)| voter.node).map(|(&id, _)| id);
            if missing.is_empty() && first == Some(self.raft_id) {
                self.raft.initialize(voters).await?;
                break;
            }
            if tries % TRIES_PER_REPORT == 0 {
                tracing::warn!(
                    missing = missing.join(","),
                    "waiting for every listed controller, to form a new cluster"
                );
            }
            sleep(RETRY_AFTER).await;
        }
        Ok(listed)
    }
}
