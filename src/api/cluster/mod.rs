//! The cluster itself: its brokers and their log directories, its coordinators and its controllers.

pub(super) mod add_raft_voter;
pub(super) mod alter_replica_log_dirs;
pub(super) mod api_versions;
pub(super) mod describe_cluster;
pub(super) mod describe_log_dirs;
pub(super) mod describe_quorum;
pub(super) mod find_coordinator;
pub(super) mod remove_raft_voter;
pub(super) mod unregister_broker;
pub(super) mod unregister_controller;
pub(super) mod update_features;
