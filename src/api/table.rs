//! Every API that klamm serves. Dispatch and ApiVersions both read this.
//!
//! Clients take a listed version as a promise, so raise one only once its behaviour exists.

use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use kafka_protocol::messages::ApiKey;

use super::admin::{self, Admin, Encoded};
use super::request::{Outcome, Request};

type Decide = for<'a> fn(&'a Admin<'a>, Bytes) -> BoxFuture<'a, anyhow::Result<Encoded>>;

pub(super) struct Api {
    pub(super) key: ApiKey,
    pub(super) versions: RangeInclusive<i16>,
    /// Runs on the broker that the client called.
    pub(super) handle: for<'a> fn(Request<'a>) -> BoxFuture<'a, Outcome>,
    /// Runs on the controller, for a request that is forwarded there.
    pub(super) decide: Option<Decide>,
}

macro_rules! apis {
    ($($key:ident $versions:expr => $module:ident::$function:ident,)*) => {
        &[$(apis!($key, $versions, $module, $function)),*]
    };
    ($key:ident, $versions:expr, $module:ident, handle) => {
        Api {
            key: ApiKey::$key,
            versions: $versions,
            handle: |mut request| Box::pin(async move {
                let message = request.decode()?;
                super::$module::handle(request, message).await
            }),
            decide: None,
        }
    };
    ($key:ident, $versions:expr, $module:ident, decide) => {
        Api {
            key: ApiKey::$key,
            versions: $versions,
            handle: |request| Box::pin(admin::forward(request)),
            decide: Some(|admin, body| Box::pin(async move {
                Encoded::new(&super::$module::decide(admin, admin.decode(body)?).await, admin.version)
            })),
        }
    };
}

pub(super) static APIS: &[Api] = apis! {
    // Versions 0 to 2 are refused, as in Kafka 4. Unless they are listed, librdkafka before 2.11.1
    // sends everything uncompressed.
    Produce 0..=13 => produce::handle,
    Fetch 4..=18 => fetch::handle,
    ListOffsets 1..=10 => list_offsets::handle,
    Metadata 0..=13 => metadata::handle,
    OffsetCommit 2..=9 => offset_commit::handle,
    OffsetFetch 1..=9 => offset_fetch::handle,
    FindCoordinator 0..=6 => find_coordinator::handle,
    JoinGroup 0..=9 => join_group::handle,
    Heartbeat 0..=4 => heartbeat::handle,
    LeaveGroup 0..=5 => leave_group::handle,
    SyncGroup 0..=5 => sync_group::handle,
    DescribeGroups 0..=6 => describe_groups::handle,
    DeleteGroups 0..=2 => delete_groups::handle,
    OffsetDelete 0..=0 => offset_delete::handle,
    ConsumerGroupHeartbeat 0..=1 => consumer_group_heartbeat::handle,
    ConsumerGroupDescribe 0..=1 => consumer_group_describe::handle,
    ListGroups 0..=5 => list_groups::handle,
    ApiVersions 0..=4 => api_versions::handle,
    CreateTopics 2..=7 => create_topics::decide,
    DeleteTopics 1..=6 => delete_topics::decide,
    DeleteRecords 0..=2 => delete_records::handle,
    InitProducerId 0..=5 => init_producer_id::handle,
    OffsetForLeaderEpoch 2..=4 => offset_for_leader_epoch::handle,
    AddPartitionsToTxn 0..=5 => add_partitions_to_txn::handle,
    AddOffsetsToTxn 0..=4 => add_offsets_to_txn::handle,
    EndTxn 0..=5 => end_txn::handle,
    WriteTxnMarkers 1..=1 => write_txn_markers::handle,
    TxnOffsetCommit 0..=5 => txn_offset_commit::handle,
    DescribeProducers 0..=0 => describe_producers::handle,
    DescribeTransactions 0..=0 => describe_transactions::handle,
    ListTransactions 0..=2 => list_transactions::handle,
    DescribeConfigs 1..=4 => describe_configs::handle,
    AlterConfigs 0..=2 => alter_configs::decide,
    ListConfigResources 0..=1 => list_config_resources::handle,
    AlterReplicaLogDirs 1..=2 => alter_replica_log_dirs::handle,
    DescribeLogDirs 1..=4 => describe_log_dirs::handle,
    CreatePartitions 0..=3 => create_partitions::decide,
    ElectLeaders 0..=2 => elect_leaders::decide,
    IncrementalAlterConfigs 0..=1 => incremental_alter_configs::decide,
    AlterPartitionReassignments 0..=1 => alter_partition_reassignments::decide,
    ListPartitionReassignments 0..=0 => list_partition_reassignments::decide,
    DescribeQuorum 0..=2 => describe_quorum::decide,
    DescribeCluster 0..=2 => describe_cluster::handle,
    UnregisterBroker 0..=0 => unregister_broker::decide,
    DescribeTopicPartitions 0..=0 => describe_topic_partitions::handle,
    AddRaftVoter 0..=0 => add_raft_voter::decide,
    RemoveRaftVoter 0..=0 => remove_raft_voter::decide,
};
