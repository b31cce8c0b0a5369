//! Moves one member towards its target: first it gives up, then it takes what others have let go.

use super::{Change, ConsumerGroup, Grants, Holding, Partitions, Progress};
use crate::cluster::metadata::Image;
use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// Takes the member a step further, given what it says it owns, and renews its session.
    /// Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        step: &mut Step,
        id: &str,
        member_id: &str,
        owned: Option<&Partitions>,
    ) -> bool {
        let group = self.known(id);
        let old = group.holding(member_id);
        let next = group.next_holding(&step.image, member_id, owned);
        let Some(new) = next.filter(|new| new != old) else {
            self.renew_session(step, id, member_id);
            return false;
        };
        let (has_news, must_revoke) =
            (!new.assigned.keys().eq(old.assigned.keys()), new.progress == Progress::Revoking);
        self.write(step, id, vec![Change::Holding(member_id.to_owned(), Some(new))]);
        self.renew_session(step, id, member_id);
        self.stop_rebalance_timer(id, member_id);
        if must_revoke {
            self.start_rebalance_timer(step, id, member_id);
        }
        has_news
    }
}

impl ConsumerGroup {
    pub(super) fn has_arrived(&self, member_id: &str) -> bool {
        let holding = self.holding(member_id);
        holding.progress == Progress::Stable && holding.epoch == self.target_epoch()
    }

    /// Whether another member still holds a part of this one's target.
    pub(super) fn is_blocked(&self, member_id: &str) -> bool {
        let assigned = &self.holding(member_id).assigned;
        let mut missing = self.target(member_id).iter().filter(|it| !assigned.contains_key(it));
        missing.any(|partition| self.holders.contains_key(partition))
    }

    fn next_holding(
        &self,
        image: &Image,
        member_id: &str,
        owned: Option<&Partitions>,
    ) -> Option<Holding> {
        // A member that does not say what it owns may own anything.
        let may_own = |grants: &Grants| {
            grants.keys().any(|partition| owned.is_none_or(|owned| owned.contains(partition)))
        };
        let (old, target) = (self.holding(member_id), self.target(member_id));
        if self.has_arrived(member_id) {
            return None;
        }
        if may_own(&old.revoking) {
            return self.without_unsubscribed(image, member_id);
        }
        let (mut assigned, revoking): (Grants, Grants) =
            old.assigned.iter().partition(|(partition, _)| target.contains(partition));
        let previous_epoch = old.epoch.max(0);
        if may_own(&revoking) {
            let progress = Progress::Revoking;
            return Some(Holding {
                epoch: old.epoch,
                previous_epoch,
                progress,
                assigned,
                revoking,
            });
        }

        let epoch = self.target_epoch();
        for partition in target {
            let own = u32::from(old.revoking.contains_key(partition));
            if self.holders.get(partition).is_none_or(|&holders| holders == own) {
                assigned.entry(*partition).or_insert(epoch);
            }
        }
        let progress =
            if assigned.len() == target.len() { Progress::Stable } else { Progress::Waiting };
        Some(Holding { epoch, previous_epoch, progress, assigned, revoking: Grants::new() })
    }

    /// A member that is still revoking gets no nearer to its target, but loses at once the topics
    /// that it has unsubscribed from. `None` if there are none.
    fn without_unsubscribed(&self, image: &Image, member_id: &str) -> Option<Holding> {
        let (old, member) = (self.holding(member_id), self.members.get(member_id)?);
        let matched = self.matches.get(&member.pattern).map(|matches| &matches.topics);
        let is_subscribed = |name: &str| {
            member.topics.contains(name) || matched.is_some_and(|topics| topics.contains(name))
        };
        let (assigned, mut revoking): (Grants, Grants) =
            old.assigned.iter().partition(|(id, _)| {
                image.topics.get(&id.topic).is_none_or(|topic| is_subscribed(&topic.name))
            });
        if revoking.is_empty() {
            return None;
        }
        revoking.extend(&old.revoking);
        Some(Holding { previous_epoch: old.epoch.max(0), assigned, revoking, ..*old })
    }
}
