//! The balancer's plans, carried out on small clusters.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::cluster::controller::tests::disks::report_disk;
use crate::cluster::controller::tests::{broker, cluster, counts, create, ids, set};
use crate::cluster::controller::{Layout, TopicError};
use crate::cluster::metadata::Broker;
use crate::config::{Config, DRAIN};

struct Rig {
    delta: MetadataDelta,
    config: BalancerConfig,
    timers: BrokerTimers,
}

impl Rig {
    /// Each topic has a number of partitions and of replicas.
    fn new(racks: &str, topics: &[(i32, i16)]) -> Self {
        let mut delta = cluster(racks);
        let config = Config::with(&[]).unwrap().balancer(None);
        for (number, &(partitions, factor)) in topics.iter().enumerate() {
            create(&mut delta, &format!("t{number}"), counts(partitions, factor)).unwrap();
        }
        Self { delta, config, timers: BrokerTimers { is_stable: true, ..Default::default() } }
    }

    fn join(&mut self, racks: &str) {
        for rack in racks.chars() {
            let rack = (rack != '-').then(|| rack.to_string());
            let id = self.delta.image.brokers.len() as i32 + 1;
            self.delta.register_broker(Broker { rack, ..broker(id) }, &BTreeSet::new()).unwrap();
        }
    }

    fn set_broker_state(&mut self, id: i32, status: BrokerState) {
        self.delta.set_broker_state(&[(BrokerId(id), 1)], status);
    }

    /// Every partition has `bytes`, and `id` has `spare_bytes` of room.
    fn set_space(&mut self, bytes: u64, id: i32, spare_bytes: u64) {
        let sizes: Vec<_> = self.delta.image.partitions().map(|(id, _)| (id, bytes)).collect();
        for broker in 1..=self.delta.image.brokers.len() as i32 {
            let room = if broker == id { spare_bytes } else { u64::MAX };
            report_disk(&mut self.delta, broker, room, &sizes);
        }
    }

    fn drain(&mut self, id: i32) {
        self.delta.edit_broker(Some(BrokerId(id)), set(DRAIN, "true")).unwrap();
    }

    fn balancer(&self) -> Balancer<'_> {
        Balancer {
            image: &self.delta.image,
            config: self.config,
            timers: &self.timers,
            disks: &self.delta.disks,
        }
    }

    fn start(&mut self) -> Vec<Move> {
        self.delta.start_moves(self.balancer().due_moves(), self.config.moves_per_broker)
    }

    /// Runs until nothing is left to do, and returns how many replicas were copied.
    fn finish(&mut self) -> usize {
        let mut copied = 0;
        for _ in 0..1000 {
            let image = self.delta.image.clone();
            self.delta.change_each_partition(|_, state| {
                let up = state
                    .replicas
                    .iter()
                    .copied()
                    .filter(|&it| image.status(it) == BrokerState::Active);
                state.leader.map(|_| PartitionChange::Isr(up.collect()))
            });
            let started = self.start();
            if started.is_empty() {
                return copied;
            }
            copied += started.iter().flat_map(Move::receivers).count();
        }
        panic!("the balancer does not come to rest");
    }

    /// For each broker, how often it is among the `first` replicas of the topics named so.
    fn count(&self, prefix: &str, first: usize) -> Vec<usize> {
        let topics = || self.delta.image.topics.values().filter(|it| it.name.starts_with(prefix));
        let all =
            || topics().flat_map(|it| &it.partitions).flat_map(|it| it.replicas.iter().take(first));
        self.delta.image.brokers.keys().map(|id| all().filter(|it| *it == id).count()).collect()
    }

    fn replicas(&self) -> Vec<usize> {
        self.count("", usize::MAX)
    }

    fn racks_of_each(&self) -> BTreeSet<usize> {
        let rack = |id| &self.delta.image.brokers[id].rack;
        let partitions = self.delta.image.partitions();
        partitions.map(|(_, it)| BTreeSet::from_iter(it.replicas.iter().map(rack)).len()).collect()
    }
}

fn spread(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

#[test]
fn a_new_broker_gets_its_part_of_every_topic_and_nothing_else_moves() {
    let mut rig = Rig::new("---", &[(48, 3), (12, 3), (24, 1)]);
    assert_eq!(rig.finish(), 0);
    rig.join("-");
    assert_eq!(rig.finish(), 51);
    assert_eq!((rig.replicas(), rig.count("", 1)), (vec![51; 4], vec![21; 4]));
    assert_eq!(["t0", "t1", "t2"].map(|topic| rig.count(topic, 3)[3]), [36, 9, 6]);
}

#[test]
fn any_cluster_evens_out_with_few_moves() {
    for seed in 0..200 {
        let random = &mut StdRng::seed_from_u64(seed);
        let old = random.random_range(3..7);
        let factor = random.random_range(1..=3);
        let topics = (0..random.random_range(1..8)).map(|_| (random.random_range(1..30), factor));
        let mut rig = Rig::new(&"-".repeat(old), &Vec::from_iter(topics));
        rig.finish();
        rig.join(&"-".repeat(random.random_range(1..4)));
        let copied = rig.finish();
        let replicas = rig.replicas();
        assert!(spread(&replicas) <= 1 && spread(&rig.count("", 1)) <= 1, "seed {seed}");
        assert_eq!(copied, replicas[old..].iter().sum::<usize>(), "seed {seed}");
    }
}

#[test]
fn racks_come_before_counts() {
    let mut rig = Rig::new("abc", &[(12, 3)]);
    rig.join("c");
    assert_eq!(
        (rig.finish(), rig.replicas(), rig.racks_of_each()),
        (6, vec![12, 12, 6, 6], [3].into())
    );
    assert_eq!(rig.count("", 1), [3; 4]);

    let mut rig = Rig::new("aab", &[(12, 3)]);
    rig.join("c");
    assert_eq!(
        (rig.finish(), rig.replicas(), rig.racks_of_each()),
        (12, vec![6, 6, 12, 12], [3].into())
    );
}

#[test]
fn a_broker_receives_only_a_few_replicas_at_a_time() {
    let mut rig = Rig::new("---", &[(100, 3)]);
    rig.join("--");
    assert_eq!((rig.start().len(), rig.start().len()), (rig.balancer().report().moving.len(), 0));
    assert_eq!(rig.replicas()[3..], [8, 8]);
}

#[test]
fn what_an_operator_has_placed_or_cancelled_stays() {
    let mut rig = Rig::new("--", &[(4, 1)]);
    create(&mut rig.delta, "own", Layout::Assigned((0..4).map(|it| (it, ids("1"))).collect()))
        .unwrap();
    rig.delta.reassign("t0", 0, ids("1"), false).unwrap();
    let started = rig.start();
    assert_eq!(Vec::from_iter(started.iter().map(|it| it.partition.index)), [2]);
    rig.delta.cancel_reassignment("t0", 2).unwrap();
    assert_eq!((rig.finish(), rig.replicas()), (0, vec![6, 2]));
    rig.config.overrides_manual = true;
    assert_eq!((rig.finish(), rig.replicas()), (2, vec![4, 4]));
}

#[test]
fn evening_out_pauses_and_its_plan_can_be_seen() {
    type Cause = fn(&mut Rig);
    let causes: [(Cause, Pause); 4] = [
        (|rig| rig.config.is_enabled = false, Pause::Disabled),
        (|rig| rig.timers.is_stable = false, Pause::RecentBrokerChange),
        (|rig| rig.set_broker_state(2, BrokerState::Fenced), Pause::BrokerDown(BrokerId(2))),
        (|rig| rig.delta.reassign("t0", 0, ids("4"), false).unwrap(), Pause::Manual),
    ];
    for (cause, pause) in causes {
        let mut rig = Rig::new("---", &[(24, 1)]);
        rig.join("-");
        cause(&mut rig);
        let report = rig.balancer().report();
        assert_eq!((rig.start(), report.pause), (vec![], Some(pause.to_string())));
        assert!(report.brokers[3].planned_replicas > 4);
    }
}

#[test]
fn a_dead_brokers_replicas_are_rebuilt_and_it_gets_its_part_when_it_returns() {
    let mut rig = Rig::new("----", &[(12, 3)]);
    rig.set_broker_state(1, BrokerState::Fenced);
    assert_eq!(rig.finish(), 0);
    rig.timers.dead.insert(BrokerId(1));
    assert_eq!((rig.finish(), rig.replicas()), (9, vec![0, 12, 12, 12]));
    rig.timers.dead.clear();
    rig.set_broker_state(1, BrokerState::Active);
    assert_eq!((rig.finish(), rig.replicas()), (9, vec![9; 4]));
}

#[test]
fn a_move_to_a_broker_that_has_died_is_taken_back() {
    let mut rig = Rig::new("---", &[(4, 3)]);
    rig.join("-");
    assert_eq!(rig.start().len(), 3);
    rig.set_broker_state(4, BrokerState::Fenced);
    rig.timers.dead.insert(BrokerId(4));
    rig.start();
    assert_eq!(rig.replicas(), [4, 4, 4, 0]);
}

#[test]
fn a_drain_needs_no_balancer_and_keeps_every_replication_factor() {
    let mut rig = Rig::new("---", &[(6, 2), (1, 3)]);
    create(&mut rig.delta, "own", Layout::Assigned(vec![(0, ids("1"))])).unwrap();
    rig.config.is_enabled = false;
    rig.drain(1);
    create(&mut rig.delta, "later", counts(4, 2)).unwrap();
    assert_eq!((rig.finish(), rig.replicas()[0]), (5, 1));
    assert_eq!(rig.balancer().report().brokers[0].planned_replicas, 1);
    rig.join("-");
    assert_eq!((rig.finish(), rig.replicas()[0]), (1, 0));

    rig.set_broker_state(1, BrokerState::Fenced);
    rig.delta.unregister_broker(BrokerId(1)).unwrap();
    assert!(!rig.delta.image.is_draining(BrokerId(1)));
}

#[test]
fn a_plan_that_events_have_overtaken_is_dropped() {
    let mut rig = Rig::new("-", &[(2, 1)]);
    rig.join("-");
    let plan = rig.balancer().due_moves();
    rig.delta.reassign("t0", plan[0].partition.index, ids("1"), false).unwrap();
    assert_eq!(rig.delta.start_moves(plan, 1), []);
}

#[test]
fn each_setting_has_its_owner() {
    let mut delta = cluster("-");
    for (owner, name) in [(None, DRAIN), (Some(BrokerId(1)), "balancer.enable")] {
        assert!(matches!(delta.edit_broker(owner, set(name, "true")), Err(TopicError::Setting(_))));
    }
    assert!(Config::with(&["balancer.drain=true"]).is_err());
}

#[test]
fn a_small_disk_gets_only_what_leaves_it_room_to_grow() {
    let mut rig = Rig::new("---", &[(32, 3)]);
    rig.join("-");
    rig.set_space(100, 4, 1001);
    assert_eq!(rig.start().len(), 5);
    assert_eq!(rig.start(), [], "the moves under way count");
}

#[test]
fn a_drain_fills_no_disk_and_is_reported_as_stuck() {
    let mut rig = Rig::new("---", &[(6, 3)]);
    rig.join("-");
    rig.drain(1);
    assert_eq!(rig.balancer().stuck_drains(), [].into());
    rig.set_space(100, 4, 601);
    assert_eq!(rig.balancer().stuck_drains(), [(1, 2)].into());
}

#[test]
fn moves_to_a_disk_that_fills_are_given_up() {
    let mut rig = Rig::new("---", &[(8, 3)]);
    rig.join("-");
    assert_eq!(rig.start().len(), 6);
    rig.set_space(100, 4, 0);
    assert_eq!(rig.replicas(), [8, 8, 8, 0]);
    rig.set_space(100, 4, u64::MAX);
    rig.timers.recently_full.insert(BrokerId(4));
    assert_eq!(rig.start(), []);
    rig.timers.recently_full.clear();
    assert_eq!(rig.finish(), 6, "they are not pinned as an operator's would be");
}

#[test]
fn a_full_disk_gives_up_one_replica_at_a_time() {
    let mut rig = Rig::new("---", &[(9, 1)]);
    rig.set_space(100, 3, 0);
    let moves = rig.start();
    assert_eq!(
        Vec::from_iter(moves.iter().map(|it| (it.reason, &it.from))),
        [(Reason::Space, &ids("3"))]
    );
    assert_eq!(rig.start(), []);
}

const GIB: u64 = 1 << 30;

impl Rig {
    /// `weigh` gives each partition's size and traffic, from its preferred leader.
    fn set_weights(&mut self, mut weigh: impl FnMut(i32) -> (u64, u64)) {
        let partitions = self.delta.image.partitions();
        let weights = Vec::from_iter(partitions.map(|(id, it)| (id, weigh(it.replicas[0].0))));
        let sizes = Vec::from_iter(weights.iter().map(|&(id, (bytes, _))| (id, bytes)));
        for broker in 1..=self.delta.image.brokers.len() as i32 {
            report_disk(&mut self.delta, broker, u64::MAX, &sizes);
        }
        self.timers.traffic = Arc::new(weights.iter().map(|&(id, (_, rate))| (id, rate)).collect());
    }

    /// The difference between the heaviest broker and the lightest, in bytes and in traffic.
    fn gaps(&self) -> [usize; 2] {
        let holdings = Planner::new(&self.balancer()).holdings();
        [0, 1]
            .map(|it| spread(&Vec::from_iter(holdings.values().map(|own| own.weight[it] as usize))))
    }
}

#[test]
fn large_partitions_are_swapped_for_small_ones() {
    let mut rig = Rig::new("---", &[(9, 1)]);
    rig.set_weights(|leader| (if leader == 1 { 100 * GIB } else { GIB }, 0));
    assert_eq!(rig.finish(), 4);
    assert_eq!((rig.gaps(), rig.replicas()), ([0, 0], vec![3, 3, 3]));
}

#[test]
fn traffic_is_evened_out_without_copying_where_leadership_is_enough() {
    let mut rig = Rig::new("---", &[(9, 3)]);
    rig.set_weights(|leader| (GIB, if leader == 1 { 50 << 20 } else { 0 }));
    assert_eq!(rig.finish(), 0);
    assert_eq!((rig.gaps(), rig.count("", 1)), ([0, 0], vec![3, 3, 3]));
}

#[test]
fn a_small_gap_or_one_giant_moves_nothing() {
    let mut rig = Rig::new("---", &[(9, 1)]);
    rig.set_weights(|leader| (if leader == 1 { 3 * GIB } else { 0 }, 0));
    assert_eq!(rig.start(), []);
    let mut giant = Some(1000 * GIB);
    rig.set_weights(|_| (giant.take().unwrap_or(GIB), 0));
    assert_eq!(rig.start(), []);
}

#[test]
fn a_swapped_partition_stays_although_its_load_has_changed() {
    let mut rig = Rig::new("--", &[(4, 2)]);
    rig.set_weights(|leader| (GIB, if leader == 1 { 50 << 20 } else { 0 }));
    assert_eq!(rig.balancer().due_moves().len(), 2);
    rig.timers.recently_swapped = rig.delta.image.partitions().map(|(id, _)| id).collect();
    assert_eq!(rig.start(), []);
}

/// This has no `recently_swapped`, so the other rules alone must end the swaps.
#[test]
fn random_weights_come_to_rest_with_smaller_gaps_and_even_counts() {
    let mut ratios = Vec::new();
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let racks = ["-----", "aabbcc", "abab"][seed as usize % 3];
        let mut rig = Rig::new(racks, &[(random.random_range(20..60), random.random_range(1..=3))]);
        rig.finish();
        let counts = |rig: &Rig| (rig.replicas(), rig.count("", 1), rig.racks_of_each());
        rig.set_weights(|leader| {
            let scale = if leader == 1 { 20 } else { 1 };
            (random.random_range(0..20 * GIB * scale), random.random_range(0..(4 << 20) * scale))
        });
        let (counted, before) = (counts(&rig), rig.gaps());
        rig.finish();
        assert_eq!(counts(&rig), counted, "seed {seed}");
        ratios.extend(
            rig.gaps().iter().zip(before).map(|(&after, before)| after as f64 / before as f64),
        );
        assert!(ratios.last_chunk::<2>().unwrap().iter().all(|&it| it <= 1.0), "seed {seed}");
    }
    assert!(ratios.iter().sum::<f64>() < 0.4 * ratios.len() as f64);
}
