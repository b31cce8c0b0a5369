//! Topics and their partitions: describing them, and the changes that the controller decides.

pub(super) mod alter_partition_reassignments;
pub(super) mod auto_create;
pub(super) mod create_partitions;
pub(super) mod create_topics;
pub(super) mod delete_topics;
pub(super) mod describe_topic_partitions;
pub(super) mod elect_leaders;
pub(super) mod list_partition_reassignments;
pub(super) mod metadata;
