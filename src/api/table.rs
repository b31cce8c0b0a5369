//! Every API that klamm serves. Dispatch and ApiVersions both read this table.
//!
//! Clients take a listed version as a promise, so raise one only once its behaviour exists. The
//! brackets hold the ACL operations that the API checks; `row` explains them.

use kafka_protocol::messages::ApiKey;

use super::local_context::LocalContext;
use super::reply::Encoded;
pub(super) use super::row::Api;
use super::row::{Respond, apis};
use super::{denied_replies, forward};
use crate::cluster::metadata::{Operation, ResourceType};
use crate::protocol::wire;

pub(super) static APIS: &[Api] = apis! {
    // Versions 0 to 2 are listed and yet refused, as in Kafka 4. If they are not listed,
    // librdkafka before 2.11.1 sends everything uncompressed.
    Produce 0..=13 => data::produce::handle [each Write TransactionalId, Write Topic],
    Fetch 4..=18 => data::fetch::handle [each ClusterAction Cluster, Read Topic],
    ListOffsets 1..=11 => data::list_offsets::handle [each Describe Topic],
    Metadata 0..=13 => topic::metadata::handle [each Describe Topic, Create Topic, Create Cluster, Describe Cluster],
    OffsetCommit 2..=10 => group::offset_commit::handle [all Read Group; each Read Topic],
    OffsetFetch 1..=10 => group::offset_fetch::handle [each Describe Group, Describe Topic],
    FindCoordinator 0..=6 => cluster::find_coordinator::handle [each Describe Group, Describe TransactionalId],
    JoinGroup 0..=9 => group::join_group::handle [all Read Group],
    Heartbeat 0..=4 => group::heartbeat::handle [all Read Group],
    LeaveGroup 0..=5 => group::leave_group::handle [all Read Group],
    SyncGroup 0..=5 => group::sync_group::handle [all Read Group],
    DescribeGroups 0..=6 => group::describe_groups::handle [each Describe Group],
    DeleteGroups 0..=3 => group::delete_groups::handle [each Delete Group],
    OffsetDelete 0..=0 => group::offset_delete::handle [all Delete Group; each Read Topic],
    ConsumerGroupHeartbeat 0..=1 => group::consumer_group_heartbeat::handle [all Read Group; each Describe Topic],
    ConsumerGroupDescribe 0..=1 => group::consumer_group_describe::handle [each Describe Group, Describe Topic],
    ListGroups 0..=5 => group::list_groups::handle [each Describe Cluster, Describe Group],
    ApiVersions 0..=5 => cluster::api_versions::respond [anyone],
    CreateTopics 2..=7 => topic::create_topics::decide [each Create Cluster, Create Topic, DescribeConfigs Topic],
    DeleteTopics 1..=6 => topic::delete_topics::decide [each Delete Cluster, Delete Topic, Describe Topic],
    DeleteRecords 0..=2 => data::delete_records::handle [each Delete Topic],
    InitProducerId 0..=5 => txn::init_producer_id::handle [each Write TransactionalId, IdempotentWrite Cluster, Write Topic],
    OffsetForLeaderEpoch 2..=4 => data::offset_for_leader_epoch::handle [each ClusterAction Cluster, Describe Topic],
    AddPartitionsToTxn 0..=5 => txn::add_partitions_to_txn::handle [each ClusterAction Cluster, Write TransactionalId, Write Topic],
    AddOffsetsToTxn 0..=4 => txn::add_offsets_to_txn::handle [all Write TransactionalId, Read Group],
    EndTxn 0..=5 => txn::end_txn::handle [all Write TransactionalId],
    WriteTxnMarkers 1..=2 => txn::write_txn_markers::handle [each Alter Cluster, ClusterAction Cluster],
    TxnOffsetCommit 0..=6 => txn::txn_offset_commit::handle [all Write TransactionalId, Read Group; each Read Topic],
    DescribeProducers 0..=0 => data::describe_producers::handle [each Read Topic],
    DescribeTransactions 0..=0 => txn::describe_transactions::handle [each Describe TransactionalId, Describe Topic],
    ListTransactions 0..=2 => txn::list_transactions::handle [each Describe TransactionalId],
    DescribeConfigs 1..=4 => config::describe_configs::respond [each DescribeConfigs Topic, DescribeConfigs Group, DescribeConfigs Cluster],
    AlterConfigs 0..=2 => config::alter_configs::decide [each AlterConfigs Topic, AlterConfigs Group, AlterConfigs Cluster],
    ListConfigResources 0..=1 => config::list_config_resources::handle [all DescribeConfigs Cluster],
    AlterReplicaLogDirs 1..=2 => cluster::alter_replica_log_dirs::handle [all Alter Cluster],
    DescribeLogDirs 1..=5 => cluster::describe_log_dirs::handle [all Describe Cluster],
    CreatePartitions 0..=3 => topic::create_partitions::decide [each Alter Topic],
    ElectLeaders 0..=2 => topic::elect_leaders::decide [all Alter Cluster],
    IncrementalAlterConfigs 0..=1 => config::incremental_alter_configs::decide [each AlterConfigs Topic, AlterConfigs Group, AlterConfigs Cluster],
    AlterPartitionReassignments 0..=1 => topic::alter_partition_reassignments::decide [all Alter Cluster],
    ListPartitionReassignments 0..=0 => topic::list_partition_reassignments::decide [all Describe Cluster],
    DescribeQuorum 0..=2 => cluster::describe_quorum::decide [all Describe Cluster],
    DescribeCluster 0..=2 => cluster::describe_cluster::respond [each Describe Cluster, Alter Cluster],
    UnregisterBroker 0..=0 => cluster::unregister_broker::decide [all Alter Cluster],
    UnregisterController 0..=0 => cluster::unregister_controller::decide [all Alter Cluster],
    UpdateFeatures 0..=2 => cluster::update_features::respond [all Alter Cluster],
    DescribeTopicPartitions 0..=0 => topic::describe_topic_partitions::handle [each Describe Topic],
    AddRaftVoter 0..=1 => cluster::add_raft_voter::decide [all Alter Cluster],
    RemoveRaftVoter 0..=0 => cluster::remove_raft_voter::decide [all Alter Cluster],
    SaslHandshake 0..=1 => security::sasl_handshake::respond [anyone],
    SaslAuthenticate 0..=2 => security::sasl_authenticate::respond [anyone],
    DescribeAcls 1..=3 => security::describe_acls::respond [all Describe Cluster],
    CreateAcls 1..=3 => security::create_acls::decide [all Alter Cluster],
    DeleteAcls 1..=3 => security::delete_acls::decide [all Alter Cluster],
    DescribeClientQuotas 0..=1 => security::describe_client_quotas::handle [all DescribeConfigs Cluster],
    AlterClientQuotas 0..=1 => security::alter_client_quotas::decide [all AlterConfigs Cluster],
    DescribeUserScramCredentials 0..=0 => security::describe_user_scram_credentials::handle [all Describe Cluster],
    AlterUserScramCredentials 0..=0 => security::alter_user_scram_credentials::decide [all Alter Cluster],
    CreateDelegationToken 1..=3 => security::create_delegation_token::decide [each CreateTokens User],
    RenewDelegationToken 1..=2 => security::renew_delegation_token::decide [anyone],
    ExpireDelegationToken 1..=2 => security::expire_delegation_token::decide [anyone],
    DescribeDelegationToken 1..=3 => security::describe_delegation_token::handle [each Describe DelegationToken, DescribeTokens User],
    GetTelemetrySubscriptions 0..=0 => telemetry::get_telemetry_subscriptions::handle [anyone],
    PushTelemetry 0..=0 => telemetry::push_telemetry::handle [anyone],
};
