use uuid::Uuid;

use super::*;
use crate::base::env::fake::Dice;
use crate::coordinator::group::Partitions;

fn topic(number: usize, partitions: i32) -> (TopicId, i32) {
    (TopicId(Uuid::from_u128(number as u128)), partitions)
}

fn pools_of(subscriptions: &[Vec<(TopicId, i32)>]) -> Vec<Pool> {
    let each = subscriptions.iter().cloned().enumerate();
    pools(&Vec::from_iter(each.map(|(member, topics)| Pool { topics, members: vec![member] })))
}

fn run_uniform(pools: &[Pool], previous: &[Partitions]) -> Vec<Partitions> {
    as_sets(uniform(pools, &Vec::from_iter(previous)))
}

fn run_range(pools: &[Pool], members: usize) -> Vec<Partitions> {
    as_sets(range(pools, members))
}

fn as_sets(lists: Vec<Vec<PartitionId>>) -> Vec<Partitions> {
    let sets = Vec::from_iter(lists.iter().map(|list| Partitions::from_iter(list.iter().copied())));
    assert!(sets.iter().map(Partitions::len).eq(lists.iter().map(Vec::len)));
    sets
}

#[track_caller]
fn assert_whole(subscriptions: &[Vec<(TopicId, i32)>], targets: &[Partitions]) {
    let partitions = |topics: &[(TopicId, i32)]| -> Partitions {
        let of = |&(topic, count)| (0..count).map(move |index| PartitionId { topic, index });
        topics.iter().flat_map(of).collect()
    };
    for (topics, target) in subscriptions.iter().zip(targets) {
        assert!(target.is_subset(&partitions(topics)));
    }
    let mut given: Vec<_> = targets.iter().flatten().copied().collect();
    given.sort();
    assert_eq!(given, Vec::from_iter(partitions(&subscriptions.concat())));
}

fn moved(before: &[Partitions], after: &[Partitions]) -> usize {
    before.iter().zip(after).map(|(before, after)| before.difference(after).count()).sum()
}

#[test]
fn range_cuts_equal_topics_alike() {
    let both = vec![topic(1, 7), topic(2, 7)];
    let targets = run_range(&pools_of(&[both.clone(), both.clone(), both, vec![topic(3, 1)]]), 4);
    let runs = |target| {
        Vec::from_iter(crate::coordinator::group::by_topic(target).into_iter().map(|it| it.1))
    };
    assert_eq!(runs(&targets[0]), [[0, 1, 2], [0, 1, 2]]);
    assert_eq!(runs(&targets[1]), [[3, 4], [3, 4]]);
    assert_eq!(runs(&targets[2]), [[5, 6], [5, 6]]);
    assert_eq!(runs(&targets[3]), [[0]]);
}

#[test]
fn any_subscriptions_are_covered_and_balanced_and_then_left_alone() {
    for seed in 0..300 {
        let dice = Dice::new(seed);
        let mut targets = vec![Partitions::new(); dice.roll(1..9)];
        for _ in 0..4 {
            let topics: Vec<_> = (0..6).map(|number| topic(number, dice.roll(1..15))).collect();
            let some = |_| topics.iter().copied().filter(|_| dice.one_in(2)).collect();
            let subscriptions: Vec<Vec<_>> = (0..targets.len()).map(some).collect();
            let pools = pools_of(&subscriptions);
            assert_whole(&subscriptions, &run_range(&pools, targets.len()));

            targets = run_uniform(&pools, &targets);
            assert_whole(&subscriptions, &targets);
            for (topics, light) in subscriptions.iter().zip(&targets) {
                let heavy = targets.iter().filter(|heavy| heavy.len() > light.len() + 1);
                let could_take = |it: &PartitionId| topics.iter().any(|(id, _)| *id == it.topic);
                assert!(!heavy.flatten().any(could_take), "seed {seed}");
            }
            assert_eq!(run_uniform(&pools, &targets), targets, "seed {seed}");
        }
    }
}

#[test]
fn a_partition_that_two_members_claim_goes_to_one() {
    let subscriptions = vec![vec![topic(1, 2)]; 2];
    let claim = [-1, 0, 1, 2].map(|index| PartitionId { topic: topic(1, 2).0, index });
    let targets = run_uniform(&pools_of(&subscriptions), &[claim.into(), claim.into()]);
    assert_whole(&subscriptions, &targets);
}

#[test]
fn a_large_group_moves_only_the_partitions_of_who_comes_or_goes() {
    let topics: Vec<_> = (0..200).map(|number| topic(number, 250)).collect();
    let pool = |members| [Pool { topics: topics.clone(), members: (0..members).collect() }];
    let before = run_uniform(&pool(999), &vec![Partitions::new(); 999]);
    let grown = run_uniform(&pool(1000), &[&before[..], &[Partitions::new()]].concat());
    assert!(grown.iter().all(|target| target.len() == 50));
    assert_eq!(moved(&before, &grown), 50);

    let shrunk = run_uniform(&pool(999), &grown[1..]);
    assert!(shrunk.iter().all(|target| (50..=51).contains(&target.len())));
    assert_eq!(moved(&grown[1..], &shrunk), 0);
}

#[test]
fn a_newcomer_gets_a_part_of_every_topic() {
    let subscriptions = vec![vec![topic(1, 4), topic(2, 4)]; 2];
    let alone = run_uniform(&pools_of(&subscriptions[..1]), &[Partitions::new()]).remove(0);
    let targets = run_uniform(&pools_of(&subscriptions), &[alone, Partitions::new()]);
    let sizes = crate::coordinator::group::by_topic(&targets[1])
        .into_iter()
        .map(|(_, indexes)| indexes.len());
    assert_eq!(Vec::from_iter(sizes), [2, 2]);
}
