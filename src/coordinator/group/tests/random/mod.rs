//! Seeded runs of clients of both protocols, through lost and repeated messages, crashes, reloads
//! and changing topics. `GROUP_FROM` and `GROUP_SEEDS` choose the seeds.

mod client;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::rig::{GROUP, Rig};
use crate::base::env::fake::Dice;
use crate::coordinator::group::{GroupKind, Partitions};
use client::{Client, Kind};

const USUAL_SEEDS: u64 = 150;
const TOPICS: [&str; 3] = ["t", "u", "v"];
const MOST_CLIENTS: usize = 5;

struct Run {
    dice: Dice,
    rig: Rig,
    clients: Vec<Client>,
    started: usize,
    /// Each change of the group's protocol while it had members, by the new protocol.
    migrations: BTreeSet<&'static str>,
    kind: Option<&'static str>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let dice = Dice::new(seed);
        let policy = dice.pick(&["bidirectional", "bidirectional", "upgrade"]);
        let assignors = dice.pick(&["uniform", "range"]);
        let mut rig = Rig::new(&[
            &format!("group.consumer.migration.policy={policy}"),
            &format!("group.consumer.assignors={assignors}"),
        ]);
        rig.grow_topic("t", 4);
        Self { dice, rig, clients: Vec::new(), started: 0, migrations: BTreeSet::new(), kind: None }
    }

    fn disturb(&mut self) {
        let (dice, rig) = (&self.dice, &mut self.rig);
        let some_client = (!self.clients.is_empty()).then(|| dice.roll(0..self.clients.len()));
        match (dice.roll(0..60), some_client) {
            (0..=2, _) if self.clients.len() < MOST_CLIENTS => {
                // An instance id is used again only once its process has ended.
                let instance = Some(dice.pick(&["x", "y"])).filter(|&instance| {
                    dice.one_in(2) && self.clients.iter().all(|it| it.instance != Some(instance))
                });
                let kind =
                    dice.pick(&[Kind::Consumer, Kind::Consumer, Kind::Eager, Kind::Cooperative]);
                self.started += 1;
                self.clients.push(Client::new(dice, self.started, kind, instance));
            }
            (3, Some(index)) => self.clients.remove(index).leave(rig),
            (4, Some(index)) => drop(self.clients.remove(index)),
            (5, Some(index)) => self.clients[index].subscribe(dice),
            (6, _) => rig.grow_topic(dice.pick(&TOPICS), dice.roll(1..7)),
            (7, _) if rig.image.topic("v").is_some() => rig.delete_topic("v"),
            (8, _) => rig.restart(),
            (9, _) => {
                rig.compact(dice.roll(0..=rig.log.len()), dice.one_in(2));
                rig.restart();
            }
            (10..=14, _) => rig.advance(dice.millis(0..3000)),
            (_, Some(index)) => self.clients[index].act(rig, dice, dice.one_in(6)),
            _ => {}
        }
        self.observe();
    }

    /// Checks that no partition has two owners.
    fn observe(&mut self) {
        let group = self.rig.groups.groups.get(GROUP);
        let is_member = |id: &str| match group.map(|group| &group.kind) {
            Some(GroupKind::Streams(_)) => unreachable!("the walk has no Streams members"),
            Some(GroupKind::Classic(group)) => group.members.contains_key(id),
            Some(GroupKind::Consumer(group)) => group.members.contains_key(id),
            None => false,
        };
        let mut owners = BTreeMap::new();
        for client in &mut self.clients {
            client.note_assignment(&self.rig.image);
            client.note_membership(group, is_member(&client.id));
            for partition in &client.owned {
                let other = owners.insert(partition, &client.id);
                assert_eq!(other, None, "{} owns {partition} too", client.id);
            }
        }
        let listing = self.rig.groups.list().pop().filter(|it| it.state != "Empty");
        let kind = listing.map(|listing| listing.kind);
        if let (Some(before), Some(now)) = (self.kind, kind)
            && before != now
        {
            self.migrations.insert(now);
        }
        self.kind = kind;
    }

    /// With no more faults, every subscribed partition must get an owner that subscribes to it.
    fn converge(&mut self) {
        for _ in 0..150 {
            for index in 0..self.clients.len() {
                self.clients[index].act(&mut self.rig, &self.dice, false);
                self.observe();
            }
            self.rig.advance(Duration::from_secs(1));
            self.observe();
        }
        let (mut all_subscribed, mut owned) = (Partitions::new(), Partitions::new());
        for client in &self.clients {
            let subscribed = client.subscribed(&self.rig.image);
            assert!(client.owned.is_subset(&subscribed), "{} owns too much", client.id);
            all_subscribed.extend(subscribed);
            owned.extend(&client.owned);
        }
        assert_eq!(owned, all_subscribed);
        let state = self.rig.groups.list().pop().map_or("Empty", |listing| listing.state);
        assert_eq!(state, if self.clients.is_empty() { "Empty" } else { "Stable" });
    }
}

#[test]
fn no_partition_has_two_owners_and_the_group_converges() {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse().unwrap());
    let first: u64 = variable("GROUP_FROM").unwrap_or(0);
    let mut migrations = BTreeSet::new();
    for seed in first..first + variable("GROUP_SEEDS").unwrap_or(USUAL_SEEDS) {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..3 {
            for _ in 0..300 {
                run.disturb();
            }
            run.converge();
        }
        run.rig.restart();
        migrations.extend(run.migrations);
    }
    assert_eq!(Vec::from_iter(migrations), ["classic", "consumer"]);
}
