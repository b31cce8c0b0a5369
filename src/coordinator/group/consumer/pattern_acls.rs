//! Limits a subscription by regular expression to the topics that its members may describe.
//!
//! Invariant: a pattern resolves to a topic only while every member with that pattern may describe
//! the topic. Principals are not stored. So until such a member has sent its first heartbeat after
//! a load, its pattern keeps the topics that it had, and gains none.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ConsumerGroup, Member};
use crate::cluster::access::{Identity, Resource};
use crate::cluster::metadata::{Image, Operation};

impl ConsumerGroup {
    /// Remembers a member's principal. If that or its pattern is new, the patterns are resolved
    /// again.
    pub(super) fn note_identity(
        &mut self,
        member_id: &str,
        member: &Member,
        identity: Arc<Identity>,
    ) {
        if member.pattern.is_empty() {
            self.identities.remove(member_id);
            return;
        }
        // Forget members that have left.
        if self.identities.len() > self.members.len() {
            self.identities.retain(|id, _| self.members.contains_key(id));
        }
        let has_pattern =
            self.members.get(member_id).is_some_and(|old| old.pattern == member.pattern);
        let former = self.identities.insert(member_id.to_owned(), identity.clone());
        if former != Some(identity) || !has_pattern {
            self.modern.checked_fingerprint = None;
        }
    }

    /// Removes from `topics` those that some member with this pattern may not describe.
    pub(super) fn retain_authorized_topics(
        &self,
        pattern: &str,
        topics: &mut BTreeSet<String>,
        image: &Image,
    ) {
        let members = self.members.iter().filter(|(_, member)| member.pattern == pattern);
        let identities = BTreeSet::from_iter(members.map(|(id, _)| self.identities.get(id)));
        let matched = self.resolved_patterns.get(pattern).map(|resolved| &resolved.topics);
        topics.retain(|topic| {
            identities.iter().all(|identity| match identity {
                Some(it) => {
                    it.may(&image.security.acls, Operation::Describe, Resource::topic(topic))
                }
                None => matched.is_some_and(|matched| matched.contains(topic)),
            })
        });
    }
}
