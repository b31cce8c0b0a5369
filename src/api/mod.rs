//! Kafka's APIs: one table, and a thin file for each that converts, calls down and converts back.
//!
//! A handler has two stages. The first runs before the connection's next request is read, so
//! requests take effect in order. The second is the wait for the reply, and those overlap.

mod add_raft_voter;
mod admin;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod api_versions;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod convert;
mod create_partitions;
mod create_topics;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_quorum;
mod describe_topic_partitions;
mod dispatch;
mod elect_leaders;
mod endpoint;
mod errors;
mod fetch;
mod find_coordinator;
mod group_errors;
mod heartbeat;
mod hints;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod overtaking;
mod produce;
mod remove_raft_voter;
mod request;
mod services;
mod sync_group;
mod table;
mod unregister_broker;

pub(crate) use dispatch::Pending;
pub(crate) use endpoint::Endpoint;
pub(crate) use request::Peer;
pub(crate) use services::Services;
