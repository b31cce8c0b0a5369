//! A shortcut for the uniform assignor in the usual case: a member joins a group whose members all
//! have its subscription.
//!
//! The assignor visits every member and every partition, so running it for each join would make the
//! start of a large group take quadratic time. Here only the members that give up a partition are
//! visited.
//!
//! Invariant: the shortcut makes exactly the records that the assignor would. So it does not matter
//! whether a coordinator has the [`EvenTargets`], which are not stored.

use std::collections::{BTreeMap, BTreeSet};

use super::assign::order_of_giving_up;
use super::target::MemberOrder;
use super::{Change, ConsumerGroup, Partitions};
use crate::base::types::{PartitionId, TopicId};
use crate::cluster::metadata::Image;

/// Says that a group's targets hold each partition of `topics` once, and that their sizes differ by
/// one at most. It is void after any other change of the members or their targets.
pub(super) struct EvenTargets {
    /// Each topic with its number of partitions.
    topics: Vec<(TopicId, i32)>,
    /// Every member, by the size of its target. The last one is the next to give up a partition.
    by_size: BTreeSet<(usize, MemberOrder<String>)>,
}

impl EvenTargets {
    /// Describes the targets that the uniform assignor has just computed for `group`. `None` if the
    /// members' subscriptions differ.
    pub(super) fn of(group: &ConsumerGroup, image: &Image) -> Option<Self> {
        let topics = group.common_topics(image)?;
        let by_size = group.members.iter().map(|(member_id, member)| {
            (group.target(member_id).len(), MemberOrder::of(member_id, member).into_owned())
        });
        Some(Self { topics, by_size: by_size.collect() })
    }

    /// Gives a share of the partitions to `newcomer`, which has joined since these targets were
    /// computed. Returns the records of the changed targets, or `None` if the assignor must run.
    pub(super) fn admit(
        &mut self,
        group: &ConsumerGroup,
        image: &Image,
        newcomer: &str,
    ) -> Option<Vec<Change>> {
        if group.common_topics(image)? != self.topics
            || group.modern.targets().contains_key(newcomer)
        {
            return None;
        }
        // The new target of each member that gives up partitions. It gives up the last one first.
        let mut changed: BTreeMap<MemberOrder<String>, Vec<PartitionId>> = BTreeMap::new();
        let mut share = Vec::new();
        while self.by_size.last().is_some_and(|&(most, _)| most > share.len() + 1)
            && let Some((most, giver)) = self.by_size.pop_last()
        {
            let kept = changed.entry(giver.clone()).or_insert_with(|| {
                let mut target = Vec::from_iter(group.target(&giver.member_id).iter().copied());
                target.sort_unstable_by_key(order_of_giving_up);
                target
            });
            share.push(kept.pop().expect("the giver has at least two partitions"));
            self.by_size.insert((most - 1, giver));
        }
        let newcomer = MemberOrder::of(newcomer, &group.members[newcomer]).into_owned();
        self.by_size.insert((share.len(), newcomer.clone()));
        changed.insert(newcomer, share);

        let records = changed.into_iter().map(|(member, target)| {
            Change::Target(member.member_id, Some(Partitions::from_iter(target)))
        });
        Some(records.collect())
    }
}

impl ConsumerGroup {
    /// The topics of the one subscription that all members have. `None` if there is no such one.
    fn common_topics(&self, image: &Image) -> Option<Vec<(TopicId, i32)>> {
        let member = self.members.values().next()?;
        let patterns = &self.totals.patterns;
        let is_common = self.totals.topic_lists.keys().len() == 1
            && (patterns.keys().len() == 0 || patterns.of(&member.pattern) == self.members.len());
        is_common.then(|| self.topics_of_subscription(image, &member.topics, &member.pattern))
    }
}
