//! Compares the shortcut for a join with the uniform assignor, on two groups that get the same
//! requests. One of them never takes the shortcut.

use super::rig::{self, GROUP, Rig};
use crate::base::env::fake::Dice;
use crate::coordinator::group::{GroupKind, Heartbeat, MemberIdentity};

const TOPICS: [&str; 3] = ["t", "u", "v"];

/// Members are chosen from this many, so that some requests come from members that have joined.
const MOST_MEMBERS: usize = 80;

/// Most requests are joins with the usual subscription. The rest are there to void the shortcut.
fn random_request(dice: &Dice, usual_pattern: &str) -> impl Fn() -> Heartbeat + use<> {
    let number = dice.roll(0..MOST_MEMBERS);
    let caller = MemberIdentity {
        member_id: format!("m{number}"),
        instance_id: number.is_multiple_of(3).then(|| format!("i{}", MOST_MEMBERS - number)),
    };
    let epoch = if dice.one_in(8) { -1 } else { 0 };
    let topics = if dice.one_in(100) { &TOPICS[..dice.roll(0..=3)] } else { &TOPICS[..2] };
    let pattern = if dice.one_in(100) { dice.pick(&["", "v"]) } else { usual_pattern }.to_owned();
    let assignor = dice.one_in(20).then(|| dice.pick(&["range", "uniform", "uniform"]));
    move || Heartbeat {
        pattern: Some(pattern.clone()),
        assignor: assignor.map(str::to_owned),
        ..rig::heartbeat(caller.clone(), epoch, Some(topics))
    }
}

#[test]
fn the_shortcut_makes_the_same_records_as_the_assignor() {
    let mut shortcuts_offered = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let dice = Dice::new(seed);
        let usual_pattern = dice.pick(&["", "", "v"]);
        let most_partitions = dice.pick(&[3, 20, 100]);
        let mut rigs = [Rig::new(&[]), Rig::new(&[])];
        for round in 0..60 {
            if round < 2 || dice.one_in(15) {
                let topic = dice.pick(&TOPICS);
                let partitions = dice.roll(0..most_partitions);
                for rig in &mut rigs {
                    if partitions > 0 {
                        rig.grow_topic(topic, partitions);
                    } else if rig.image.topic(topic).is_some() {
                        rig.delete_topic(topic);
                    }
                }
            }
            if let Some(group) = rigs[1].groups.groups.get_mut(GROUP)
                && let GroupKind::Consumer(group) = &mut group.kind
            {
                shortcuts_offered += usize::from(group.forget_even_targets());
            }
            let request = random_request(&dice, usual_pattern);
            let [with_shortcut, without] = rigs.each_mut().map(|rig| {
                let _refused = rig.step(|groups, step| groups.consumer_heartbeat(step, request()));
                std::mem::take(&mut rig.log)
            });
            assert_eq!(with_shortcut, without, "in round {round}");
        }
    }
    assert!(shortcuts_offered > 500, "only {shortcuts_offered} requests could take the shortcut");
}
