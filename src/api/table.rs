//! Every API that klamm serves. Dispatch and ApiVersions both read this.
//!
//! Clients take a listed version as a promise, so raise one only once its behaviour exists.

use std::ops::RangeInclusive;

use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;

use super::request::{Outcome, Request};

pub(super) struct Api {
    pub(super) key: ApiKey,
    pub(super) versions: RangeInclusive<i16>,
    pub(super) handle: for<'a> fn(Request<'a>) -> BoxFuture<'a, Outcome>,
}

macro_rules! apis {
    ($($key:ident $versions:expr => $module:ident,)*) => {
        &[$(Api {
            key: ApiKey::$key,
            versions: $versions,
            handle: |mut request| Box::pin(async move {
                let message = request.decode()?;
                super::$module::handle(request, message).await
            }),
        }),*]
    };
}

pub(super) static APIS: &[Api] = apis! {
    // Versions 0 to 2 are refused, as in Kafka 4. Unless they are listed, librdkafka before 2.11.1
    // sends everything uncompressed.
    Produce 0..=13 => produce,
    Fetch 4..=18 => fetch,
    ListOffsets 1..=10 => list_offsets,
    Metadata 0..=13 => metadata,
    OffsetCommit 2..=9 => offset_commit,
    OffsetFetch 1..=9 => offset_fetch,
    FindCoordinator 0..=6 => find_coordinator,
    JoinGroup 0..=9 => join_group,
    Heartbeat 0..=4 => heartbeat,
    LeaveGroup 0..=5 => leave_group,
    SyncGroup 0..=5 => sync_group,
    DescribeGroups 0..=6 => describe_groups,
    ListGroups 0..=5 => list_groups,
    ApiVersions 0..=4 => api_versions,
    CreateTopics 2..=7 => create_topics,
    DeleteTopics 1..=6 => delete_topics,
    InitProducerId 0..=5 => init_producer_id,
    OffsetForLeaderEpoch 2..=4 => offset_for_leader_epoch,
    DescribeConfigs 1..=4 => describe_configs,
    CreatePartitions 0..=3 => create_partitions,
    DescribeCluster 0..=2 => describe_cluster,
};
