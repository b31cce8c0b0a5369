//! What a consumer group knows about all its members together, so that a heartbeat need not visit
//! them. None of it is stored.
//!
//! Invariant: the totals are those of the group's present members. Only the replay of a member's
//! record changes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Member;
use crate::coordinator::group::classic::{metadata_bytes, protocol_names};
use crate::coordinator::group::counts::Counts;

/// An estimate of a member's size without its strings.
const MEMBER_BYTES: usize = 256;
/// A member has three records, and each key holds the group id and the member id.
pub(super) const RECORDS_PER_MEMBER: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub(super) struct MemberTotals {
    /// The sum of every member's [`stored_bytes`].
    pub(super) bytes: usize,
    pub(super) topic_lists: Counts<Arc<BTreeSet<String>>>,
    /// Members without a pattern are left out.
    pub(super) patterns: Counts<String>,
    /// The assignors that members ask for.
    pub(super) assignors: Counts<String>,
    /// How many members use the classic protocol.
    pub(super) classic_members: usize,
    /// How many of those support each protocol.
    pub(super) classic_protocols: Counts<String>,
}

impl MemberTotals {
    pub(super) fn add(&mut self, member_id: &str, member: &Member) {
        self.bytes += stored_bytes(member_id, member);
        self.topic_lists.add(&member.topics);
        if !member.pattern.is_empty() {
            self.patterns.add(&member.pattern);
        }
        if let Some(assignor) = &member.assignor {
            self.assignors.add(assignor);
        }
        if let Some(classic) = &member.classic {
            self.classic_members += 1;
            for name in protocol_names(&classic.protocols) {
                self.classic_protocols.add(name);
            }
        }
    }

    pub(super) fn subtract(&mut self, member_id: &str, member: &Member) {
        self.bytes -= stored_bytes(member_id, member);
        self.topic_lists.subtract(&member.topics);
        if !member.pattern.is_empty() {
            self.patterns.subtract(&member.pattern);
        }
        if let Some(assignor) = &member.assignor {
            self.assignors.subtract(assignor);
        }
        if let Some(classic) = &member.classic {
            self.classic_members -= 1;
            for name in protocol_names(&classic.protocols) {
                self.classic_protocols.subtract(name);
            }
        }
    }
}

/// An estimate of the size of a member's records, without the group id in their keys.
pub(super) fn stored_bytes(member_id: &str, member: &Member) -> usize {
    let protocol_bytes = member.classic.as_ref().map_or(0, |it| metadata_bytes(&it.protocols));
    let strings = [&member.client_id, &member.client_host, &member.pattern].into_iter();
    let strings =
        strings.chain(&member.instance_id).chain(&member.rack).chain(member.topics.iter());
    MEMBER_BYTES
        + RECORDS_PER_MEMBER * member_id.len()
        + strings.map(|text| text.len() + 1).sum::<usize>()
        + protocol_bytes
}
