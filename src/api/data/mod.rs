//! Writing and reading records: the APIs that a partition's leader, or one of its replicas,
//! answers.

pub(super) mod delete_records;
pub(super) mod describe_producers;
pub(super) mod fetch;
pub(super) mod leader_hints;
pub(super) mod list_offsets;
pub(super) mod offset_for_leader_epoch;
pub(super) mod produce;
