//! A seeded walk that holds the deliveries against a plain list with a state for each record.

use std::time::Duration;

use super::rig::Rig;
use crate::base::env::fake::Dice;
use crate::base::types::{Offset, Timestamp};
use crate::share::AcknowledgeType::{self, Accept, Reject, Release, Renew};
use crate::share::deliveries::Acquired;

const SEEDS: u64 = 40;
const STEPS: usize = 300;
const MEMBERS: [&str; 3] = ["a", "b", "c"];
const LIMIT: i16 = 4;
const LOCK_MS: i64 = 30_000;
const BACKOFF_MS: i64 = 2000;

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    AvailableFrom(i64),
    HeldUntil(i64, &'static str),
    Dead,
    Finished,
}

#[derive(Clone, Copy, Debug)]
struct Record {
    state: State,
    deliveries: i16,
}

impl Record {
    fn fail(&mut self, now: i64) {
        self.state = match self.deliveries {
            LIMIT => State::Dead,
            count => State::AvailableFrom(now + (BACKOFF_MS << (count - 1))),
        };
    }

    fn is_available(&self, now: i64) -> bool {
        matches!(self.state, State::AvailableFrom(time) if time <= now)
    }

    fn is_held_by(&self, member: &str) -> bool {
        matches!(self.state, State::HeldUntil(_, holder) if holder == member)
    }
}

struct Walk {
    rig: Rig,
    dice: Dice,
    /// By offset.
    records: Vec<Record>,
}

impl Walk {
    fn new(seed: u64) -> Self {
        let mut rig = Rig::new();
        rig.set("share.delivery.count.limit", &LIMIT.to_string());
        rig.set("share.retry.backoff.ms", &BACKOFF_MS.to_string());
        rig.set("share.scheduled.delivery.enable", "true");
        rig.set("errors.deadletterqueue.topic.name", "dlq.t");
        Self { rig, dice: Dice::new(seed), records: Vec::new() }
    }

    fn now(&self) -> i64 {
        self.rig.now.wall_clock.0
    }

    fn step(&mut self) {
        let (member, now) = (self.dice.pick(&MEMBERS), self.now());
        match self.dice.roll(0..40) {
            0..7 => self.append(),
            7..13 => drop(self.fetch(member, self.dice.roll(1..8))),
            13..22 => (0..4).for_each(|_| self.acknowledge(member)),
            22..27 => self.advance(self.dice.roll(0..8000)),
            27..33 => drop(self.rig.scan_once()),
            33 => {
                self.rig.deliveries.release_member(member, self.rig.now);
                self.records
                    .iter_mut()
                    .filter(|it| it.is_held_by(member))
                    .for_each(|it| it.fail(now));
            }
            34 | 35 => self.fail_over(),
            36 => self.truncate(),
            37 => self.write_dead_letters(),
            _ => self.fetch_all(member),
        }
        let first = self.records.iter().take_while(|it| it.state == State::Finished).count();
        assert!(self.rig.deliveries.start() <= Offset(first as i64), "{first} counts as finished");
    }

    fn append(&mut self) {
        let time = |_| self.dice.one_in(2).then(|| self.now() + self.dice.roll(-5..90) * 1000);
        let times = Vec::from_iter((0..self.dice.roll(1..7)).map(time));
        self.rig.append(&Vec::from_iter(times.iter().map(|time| time.map(Timestamp))));
        let states = times.iter().map(|time| State::AvailableFrom(time.unwrap_or(0)));
        self.records.extend(states.map(|state| Record { state, deliveries: 0 }));
    }

    /// Returns whether the member got any record.
    fn fetch(&mut self, member: &'static str, wanted: usize) -> bool {
        let (is_strict, now) = (self.dice.one_in(2), self.now());
        let mut count = 0;
        for Acquired { offsets, delivery_count } in self.rig.fetch(member, wanted, is_strict) {
            for offset in offsets.start.0..offsets.end.0 {
                let record = &mut self.records[offset as usize];
                assert!(record.is_available(now), "{offset} is {record:?} at {now}");
                assert_eq!(delivery_count, record.deliveries + 1, "at {offset}");
                let state = State::HeldUntil(now + LOCK_MS, member);
                *record = Record { state, deliveries: delivery_count };
                count += 1;
            }
        }
        assert!(count <= wanted || !is_strict);
        count > 0
    }

    fn fetch_all(&mut self, member: &'static str) {
        while self.rig.scan_once() || self.fetch(member, 1000) {}
        let withheld = self.records.iter().position(|it| it.is_available(self.now()));
        assert_eq!(withheld, None, "a record is withheld");
    }

    /// Mostly for a record that the member holds.
    fn acknowledge(&mut self, member: &'static str) {
        let (is_wild, now) = (self.dice.one_in(5), self.now());
        let choices =
            (0..self.records.len()).filter(|&it| is_wild || self.records[it].is_held_by(member));
        let choices = Vec::from_iter(choices);
        if choices.is_empty() {
            return;
        }
        let place = self.dice.pick(&choices);
        let kind: AcknowledgeType = self.dice.pick(&[Accept, Accept, Release, Reject, Renew]);
        let (offset, record) = (Offset(place as i64), &mut self.records[place]);
        let result =
            self.rig.deliveries.acknowledge(member, &[(offset..offset.next(), kind)], self.rig.now);
        if !record.is_held_by(member) {
            let may_be_ignored = record.state == State::Finished || offset < self.rig.log_start;
            return assert!(result.is_err() || may_be_ignored, "{offset} is {record:?}");
        }
        result.unwrap();
        match kind {
            Release => record.fail(now),
            Reject => record.state = State::Dead,
            Renew => record.state = State::HeldUntil(now + LOCK_MS, member),
            _ => record.state = State::Finished,
        }
    }

    fn advance(&mut self, millis: u64) {
        self.rig.advance(Duration::from_millis(millis));
        let now = self.now();
        for record in &mut self.records {
            if matches!(record.state, State::HeldUntil(time, _) if time <= now) {
                record.fail(now);
            }
        }
    }

    fn fail_over(&mut self) {
        self.rig.fail_over();
        let now = self.now();
        for record in &mut self.records {
            if record.deliveries > 0 && !matches!(record.state, State::Dead | State::Finished) {
                record.deliveries = record.deliveries.min(LIMIT - 1);
                record.fail(now);
            }
        }
    }

    fn truncate(&mut self) {
        let start = self.dice.roll(0..=self.records.len() / 2);
        self.rig.truncate(Offset(start as i64));
        for record in self.records[..start].iter_mut().filter(|it| it.state != State::Dead) {
            record.state = State::Finished;
        }
    }

    fn write_dead_letters(&mut self) {
        let mut expected = Vec::new();
        for (record, offset) in self.records.iter_mut().zip(0..) {
            if record.state == State::Dead {
                record.state = State::Finished;
                expected.push((Offset(offset), record.deliveries));
            }
        }
        assert_eq!(self.rig.write_dead_letters(), expected);
    }
}

#[test]
fn deliveries_agree_with_a_plain_model() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut walk = Walk::new(seed);
        (0..STEPS).for_each(|_| walk.step());
        // Nobody answers any more, so each record uses up its deliveries.
        for _ in 0..=2 * LIMIT {
            walk.advance(100_000);
            walk.fetch_all("a");
        }
        walk.write_dead_letters();
        assert_eq!(walk.rig.deliveries.start(), walk.rig.log_end);
    }
}
