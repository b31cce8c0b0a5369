//! Consumer groups and their committed offsets. Each handler passes its request on to the group
//! coordinator.

pub(super) mod consumer_group_describe;
pub(super) mod consumer_group_heartbeat;
pub(super) mod delete_groups;
pub(super) mod describe_each;
pub(super) mod describe_groups;
pub(super) mod heartbeat;
pub(super) mod join_group;
pub(super) mod leave_group;
pub(super) mod list_groups;
pub(super) mod offset_commit;
pub(super) mod offset_delete;
pub(super) mod offset_fetch;
pub(super) mod offset_lists;
pub(super) mod streams_group_describe;
pub(super) mod streams_group_heartbeat;
pub(super) mod streams_group_topology_description_update;
pub(super) mod sync_group;
