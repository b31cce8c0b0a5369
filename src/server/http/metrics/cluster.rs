//! The cluster as this node's metadata shows it, and the node's part in Raft.

use super::page::{Column, Family, Labels, Page, gauge};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{BrokerState, Image, PartitionState};
use crate::cluster::quorum::{Quorum, VoterState};
use crate::config::Config;

type Condition = fn(&PartitionState) -> bool;

const PARTITIONS: &[(Family, Condition)] = &[
    (gauge("klamm_cluster_partitions", "Partitions of all topics."), |_| true),
    (gauge("klamm_cluster_offline_partitions", "Partitions without a leader."), |state| {
        state.leader.is_none()
    }),
    (
        gauge(
            "klamm_cluster_under_replicated_partitions",
            "Partitions whose ISR is smaller than their replication factor.",
        ),
        |state| state.isr.len() < state.replication_factor(),
    ),
    (
        gauge(
            "klamm_cluster_under_min_isr_partitions",
            "Partitions whose ISR is too small to commit records.",
        ),
        |state| state.isr.len() < state.min_isr,
    ),
    (
        gauge(
            "klamm_cluster_data_loss_partitions",
            "Partitions that lost committed records or may have, until an operator acknowledges that.",
        ),
        |state| state.loss.is_some(),
    ),
    (
        gauge("klamm_cluster_reassigning_partitions", "Partitions whose replicas are being moved."),
        PartitionState::is_reassigning,
    ),
];

/// A row is a controller, and the end of the committed Raft log.
const MEMBER: &[Column<(VoterState, u64)>] = &[
    (
        gauge(
            "klamm_raft_member_lag_entries",
            "Committed entries that a controller lacks. Only the leader has this.",
        ),
        |(member, committed)| Some(committed.saturating_sub(member.log_end?) as f64),
    ),
    (
        gauge(
            "klamm_raft_member_silence_seconds",
            "Since a controller last answered. Only the leader has this.",
        ),
        |(member, _)| Some(member.silence?.as_secs_f64()),
    ),
];

pub(super) fn write_node(
    page: &mut Page,
    config: &Config,
    controller_client: Option<&ControllerClient>,
) {
    let image =
        controller_client.map(ControllerClient::image).filter(|image| image.cluster.is_some());
    let cluster = image.as_ref().and_then(|image| image.cluster);
    let labels = Labels::of("node", &config.node_id.to_string())
        .and("cluster_id", &cluster.map(|id| id.to_string()).unwrap_or_default())
        .and("version", env!("CARGO_PKG_VERSION"));
    page.family(
        gauge("klamm_node_info", "1, with the node's ids and version as labels."),
        [(labels, 1.0)],
    );
    page.one(
        gauge("klamm_controller_connected", "1 while an active controller answers this node."),
        controller_client.is_some_and(ControllerClient::has_active_controller).into(),
    );
    page.one(
        gauge(
            "klamm_clock_doubted",
            "1 while this node deletes nothing by age, because of its clock.",
        ),
        controller_client
            .is_some_and(|controller_client| controller_client.clock().is_doubted())
            .into(),
    );
    if let Some(skew_ms) =
        controller_client.and_then(|controller_client| controller_client.clock().skew_ms())
    {
        page.one(
            gauge(
                "klamm_clock_skew_seconds",
                "How far this node's clock is ahead of the cluster's.",
            ),
            skew_ms as f64 / 1000.0,
        );
    }
    if let Some(image) = &image {
        write_image(page, image);
    }
}

fn write_image(page: &mut Page, image: &Image) {
    page.one(
        gauge("klamm_metadata_version", "The Raft index of the last change that this node knows."),
        image.version as f64,
    );
    page.family(
        gauge("klamm_cluster_broker_up", "For each registered broker, 1 unless it is fenced."),
        image.brokers.values().map(|broker| {
            (
                Labels::of("broker", &broker.id.to_string()),
                (broker.status != BrokerState::Fenced).into(),
            )
        }),
    );
    page.one(
        gauge("klamm_cluster_topics", "Topics, with the internal ones."),
        image.topics.len() as f64,
    );
    page.one(
        gauge("klamm_cluster_delegation_tokens", "Delegation tokens that have not been deleted."),
        image.security.users.tokens.iter().count() as f64,
    );
    for &(family, holds) in PARTITIONS {
        page.one(family, image.partitions().filter(|(_, state)| holds(state)).count() as f64);
    }
}

pub(super) fn write_raft(page: &mut Page, quorum: &Quorum) {
    let status = quorum.status();
    let series = [
        (gauge("klamm_raft_leader", "1 on the active controller."), status.is_active.into()),
        (gauge("klamm_raft_term", "The term, which rises with each election."), status.term),
        (gauge("klamm_raft_voters", "Controllers that have a vote."), status.voters as u64),
        (gauge("klamm_raft_last_index", "The last entry in this node's log."), status.last_index),
        (
            gauge("klamm_raft_applied_index", "The last entry that this node has applied."),
            status.applied_index,
        ),
    ];
    for (family, value) in series {
        page.one(family, value as f64);
    }

    let mut members = Vec::new();
    if let Some(mut state) = quorum.describe() {
        // A controller with a replaced disk is listed twice, until its new identity has replaced
        // the old one as a voter.
        state.members.sort_by_key(|member| (member.node, !member.is_voter));
        state.members.dedup_by_key(|member| member.node);
        members.extend(state.members.into_iter().map(|member| {
            (Labels::of("member", &member.node.to_string()), (member, state.committed_end))
        }));
    }
    page.table(MEMBER, &members);
}
