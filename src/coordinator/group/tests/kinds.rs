//! Replays every short log that mixes the records of a classic group and a consumer group.

use super::rig::{GROUP, Rig};
use crate::base::types::Timestamp;
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::group::consumer::{Change, Member};
use crate::coordinator::group::modern::GroupEpoch;
use crate::coordinator::group::record::{GroupMetadata, Record};
use crate::coordinator::runtime::Machine;

/// The three record keys.
const CLASSIC: usize = 0;
const EPOCH: usize = 1;
const MEMBER: usize = 2;
const LENGTH: u32 = 6;

/// A record that carries `number`, or a tombstone.
fn record(key: usize, number: Option<i32>) -> Record {
    let group = GROUP.to_owned();
    match key {
        CLASSIC => {
            let metadata = number.map(|generation| GroupMetadata {
                generation,
                protocol_type: "consumer".into(),
                protocol: None,
                leader: None,
                time: Timestamp(0),
                members: Vec::new(),
            });
            Record::GroupMetadata { group, metadata }
        }
        EPOCH => {
            let epoch = number.map(|number| GroupEpoch { number, ..GroupEpoch::default() });
            Record::Consumer { group, change: Change::Epoch(epoch) }
        }
        _ => {
            let member = number.map(|_| Member::default());
            Record::Consumer { group, change: Change::Member("a".into(), member) }
        }
    }
}

#[test]
fn the_state_depends_only_on_the_last_record_of_each_key() {
    let config = Config::with(&[]).unwrap().groups;
    for log in 0..6usize.pow(LENGTH) {
        let mut groups = Groups::new(config.clone());
        let mut last = [None; 3];
        for place in 0..LENGTH {
            let digit = log / 6usize.pow(place) % 6;
            let key = digit / 2;
            last[key] = digit.is_multiple_of(2).then_some(place as i32 + 1);
            groups.apply(record(key, last[key]));

            let consumer = groups.find_consumer_group(GROUP);
            let consumer = consumer.map(|group| (group.modern.epoch(), group.members.len()));
            let members = usize::from(last[MEMBER].is_some());
            assert_eq!(consumer, last[EPOCH].map(|epoch| (epoch, members)), "log {log}");

            let exists = last.iter().any(Option::is_some);
            let is_classic = exists && last[EPOCH].is_none();
            let generation = groups.find_classic_group(GROUP).map(|group| group.generation);
            assert_eq!(generation, is_classic.then_some(last[CLASSIC].unwrap_or(0)), "log {log}");
        }
    }
}

#[test]
fn a_classic_record_whose_tombstone_the_load_has_missed_does_not_return() {
    let mut rig = Rig::new(&[]);
    rig.groups.apply(record(CLASSIC, Some(7)));
    rig.groups.apply(record(EPOCH, Some(8)));
    rig.step(Groups::on_loaded);

    rig.groups.apply(record(EPOCH, None));
    assert!(rig.groups.find_classic_group(GROUP).is_none());
}
