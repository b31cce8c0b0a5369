//! Keeps a subscription by regular expression to the topics that its members may describe.
//!
//! Invariant: a topic is matched only while every member with that expression may describe it. A
//! member that has not been heard from since the group was loaded keeps what it had, and no more.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ConsumerGroup, Member};
use crate::cluster::access::{Identity, Resource};
use crate::cluster::metadata::{Image, Operation};

impl ConsumerGroup {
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
