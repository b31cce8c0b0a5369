//! The APIs of share groups (KIP-932): membership, fetching and acknowledging, and the admin calls for
//! a group's offsets.

mod acknowledgements;
pub(super) mod alter_share_group_offsets;
pub(super) mod coordinator_calls;
pub(super) mod delete_share_group_offsets;
pub(super) mod describe_share_group_offsets;
pub(super) mod share_acknowledge;
pub(super) mod share_fetch;
pub(super) mod share_group_describe;
pub(super) mod share_group_heartbeat;
