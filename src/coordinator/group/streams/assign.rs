//! The sticky task assignor.
//!
//! Members get the same number of active tasks, give or take one, and so they do of stateful ones.
//! Within that, a task stays where it was, or else goes where its state already is. A standby copy
//! goes to another process, if possible with other values of the rack-aware tags.

use std::collections::{BTreeMap, BTreeSet};

use super::TaskRole::{Active, Standby};
use super::{Layout, StreamsGroup, StreamsMember, Task, TaskId, Tasks};
use crate::config::AssignmentSettings;

/// How many of the least loaded members are considered for a standby copy. This bounds the work
/// where no member has the wanted tags.
const MAX_STANDBY_CANDIDATES: usize = 256;

/// Members are known by their index in `members`.
struct Assignor<'a> {
    members: Vec<(&'a String, &'a StreamsMember)>,
    targets: Vec<Tasks>,
    /// Each member's number of tasks, with its index.
    by_load: BTreeSet<(usize, usize)>,
    /// For each task, the members that have its state, best first, each with whether it was active
    /// there.
    holders: BTreeMap<&'a TaskId, Vec<(usize, bool)>>,
}

/// Lets `total` tasks be shared evenly: a member takes `base`, and `extras` members one more.
struct Quota {
    base: usize,
    extras: usize,
}

impl StreamsGroup {
    /// The target assignment, by member id.
    pub(super) fn assign(&self, layout: &Layout) -> Vec<(&String, Tasks)> {
        if self.members.is_empty() {
            return Vec::new();
        }
        let mut assignor = Assignor::new(self);
        let tasks = layout.tasks();
        let of_kind =
            |wanted| Vec::from_iter(tasks.iter().filter(|it| it.1 == wanted).map(|it| &it.0));
        let stateful = of_kind(true);
        let owners = assignor.assign_active(&stateful);
        assignor.assign_active(&of_kind(false));
        assignor.assign_standbys(&owners, &self.basis.settings);
        assignor.members.iter().map(|(id, _)| *id).zip(assignor.targets).collect()
    }
}

impl<'a> Assignor<'a> {
    fn new(group: &'a StreamsGroup) -> Self {
        // The first threads of all processes come before any second one. Equally loaded members
        // are taken in this order, which spreads few tasks over many processes.
        let mut threads: BTreeMap<&str, usize> = BTreeMap::new();
        let mut members = Vec::from_iter(&group.members);
        members.sort_by_cached_key(|(_, member)| {
            *threads.entry(&member.process_id).and_modify(|count| *count += 1).or_default()
        });
        // Active tasks come first, then standby ones, then leftover state by how complete it is.
        let mut ranked = Vec::new();
        for (index, (id, _)) in members.iter().enumerate() {
            let held = group.target(id).iter().map(|task| ((Ok(task.role), index), &task.id));
            let on_disk = group.reports.get(*id).into_iter().flat_map(|report| &report.offsets);
            let on_disk =
                on_disk.map(|(task, &offset)| ((Err(std::cmp::Reverse(offset)), index), task));
            ranked.extend(held.chain(on_disk));
        }
        ranked.sort();
        let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((rank, index), task) in ranked {
            holders.entry(task).or_default().push((index, rank == Ok(Active)));
        }
        let by_load = (0..members.len()).map(|index| (0, index)).collect();
        Self { targets: vec![Tasks::new(); members.len()], members, by_load, holders }
    }

    fn holders_of(&self, task: &TaskId) -> Vec<(usize, bool)> {
        self.holders.get(task).cloned().unwrap_or_default()
    }

    /// The quota with which members end up even after `more` tasks.
    fn quota(&self, more: usize) -> Quota {
        let total = more + self.targets.iter().map(Tasks::len).sum::<usize>();
        let base = total / self.members.len();
        let above_base = self.targets.iter().filter(|tasks| tasks.len() > base).count();
        Quota { base, extras: (total % self.members.len()).saturating_sub(above_base) }
    }

    fn has_room(&self, member: usize, quota: &Quota) -> bool {
        self.targets[member].len() < quota.base + usize::from(quota.extras > 0)
    }

    fn give(&mut self, member: usize, task: Task, quota: &mut Quota) {
        let load = self.targets[member].len();
        if load == quota.base {
            quota.extras = quota.extras.saturating_sub(1);
        }
        self.by_load.remove(&(load, member));
        self.by_load.insert((load + 1, member));
        self.targets[member].insert(task);
    }

    /// Returns the member of each task.
    fn assign_active<'t>(&mut self, tasks: &[&'t TaskId]) -> BTreeMap<&'t TaskId, usize> {
        let mut quota = self.quota(tasks.len());
        let mut owners = BTreeMap::new();
        // In this order, a member that has too many tasks gives up some of each subtopology.
        let mut by_partition = tasks.to_vec();
        by_partition.sort_by_key(|task| task.partition);
        for must_have_been_active in [true, false] {
            for &task in &by_partition {
                let fits = |&(member, was_active): &(usize, bool)| {
                    (was_active || !must_have_been_active) && self.has_room(member, &quota)
                };
                if !owners.contains_key(task)
                    && let Some((member, _)) = self.holders_of(task).into_iter().find(fits)
                {
                    self.give(member, task.in_role(Active), &mut quota);
                    owners.insert(task, member);
                }
            }
        }
        for &task in tasks {
            owners.entry(task).or_insert_with(|| {
                let member = self.by_load.first().map_or(0, |&(_, member)| member);
                self.give(member, task.in_role(Active), &mut quota);
                member
            });
        }
        owners
    }

    /// With fewer processes than copies, a task gets fewer copies.
    fn assign_standbys(
        &mut self,
        owners: &BTreeMap<&TaskId, usize>,
        settings: &AssignmentSettings,
    ) {
        let processes = BTreeSet::from_iter(self.members.iter().map(|(_, it)| &it.process_id));
        let standbys = settings.standby_replicas.min(processes.len() - 1);
        let mut quota = self.quota(owners.len() * standbys);
        for (task, &owner) in owners {
            let mut copies = vec![self.members[owner].1];
            for _ in 0..standbys {
                let Some(member) = self.choose_standby(task, &copies, &quota, &settings.rack_tags)
                else {
                    break;
                };
                self.give(member, task.in_role(Standby), &mut quota);
                copies.push(self.members[member].1);
            }
        }
    }

    /// `copies` are the members that have been given the task so far.
    fn choose_standby(
        &self,
        task: &TaskId,
        copies: &[&StreamsMember],
        quota: &Quota,
        rack_tags: &[String],
    ) -> Option<usize> {
        let holders = self.holders_of(task).into_iter().map(|(member, _)| member);
        let holders = holders.filter(|&member| self.has_room(member, quota));
        let candidates = holders.chain(self.by_load.iter().map(|&(_, member)| member));
        let is_elsewhere = |&member: &usize| {
            copies.iter().all(|it| it.process_id != self.members[member].1.process_id)
        };
        let shared_tags = |&member: &usize| {
            let tags = &self.members[member].1.tags;
            let is_shared =
                |&name: &&String| copies.iter().any(|it| it.tags.get(name) == tags.get(name));
            rack_tags.iter().filter(is_shared).count()
        };
        let considered = if rack_tags.is_empty() { 1 } else { MAX_STANDBY_CANDIDATES };
        candidates.filter(is_elsewhere).take(considered).min_by_key(shared_tags)
    }
}
