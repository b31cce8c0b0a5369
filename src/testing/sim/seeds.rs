//! Runs many seeds, on every core. `scripts/simulate` sets the variables that are read here.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::panic::catch_unwind;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::check::{Anomaly, check};
use super::history::{Entry, Event};
use super::{random, trace, world};
use crate::base::env::Rule;

/// Enough for `cargo test` to show that the simulation works.
const USUAL_SEEDS: u64 = 8;

pub(super) fn variable<T: FromStr<Err: fmt::Debug>>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|error| panic!("{name}={text}: {error:?}")))
}

pub(super) fn rules_named(names: &str) -> Vec<Rule> {
    let find = |name| Rule::ALL.iter().find(|rule| format!("{rule:?}") == name).copied();
    let unknown = || panic!("the rules are {:?}", Rule::ALL);
    names.split_terminator(',').map(|name| find(name).unwrap_or_else(unknown)).collect()
}

pub(super) fn for_each_seed(seeds: Range<u64>, run: impl Fn(u64) + Sync) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let _trace = trace::if_asked_for();
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            run(seed);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
}

#[derive(Default)]
struct Tally {
    failed_seeds: Vec<u64>,
    anomalies: BTreeMap<Anomaly, usize>,
    faults: usize,
    acknowledged: usize,
    commits: usize,
    deliveries: usize,
    dead_letters: usize,
    decommissions: usize,
    simulated_seconds: f64,
}

impl Tally {
    fn add(&mut self, history: &[Entry]) {
        self.simulated_seconds += history.last().map_or(0.0, |last| last.at.as_secs_f64());
        for entry in history {
            match &entry.event {
                Event::Fault(_) => self.faults += 1,
                Event::Acked { records, .. } => self.acknowledged += records.len(),
                Event::Ended { is_committed: true, .. } => self.commits += 1,
                Event::Delivered { .. } => self.deliveries += 1,
                Event::Drained { dead_letters } => self.dead_letters += dead_letters.len(),
                Event::Decommissioned => self.decommissions += 1,
                _ => {}
            }
        }
    }
}

#[test]
fn random_runs_show_no_anomaly() {
    let first = variable("SIM_FROM").unwrap_or(0);
    let seeds = variable("SIM_SEEDS").unwrap_or(USUAL_SEEDS);
    let names = variable::<String>("SIM_WITHOUT").unwrap_or_default();
    let (without, tally) = (rules_named(&names), Mutex::default());
    let options = if names.is_empty() { names } else { format!(" --without {names}") };

    for_each_seed(first..first + seeds, |seed| {
        let history = catch_unwind(|| world::run(seed, &without, random::script));
        let history = history.unwrap_or_else(|_| {
            let event = Event::Failed("the simulation panicked".to_owned());
            vec![Entry { at: Default::default(), event }]
        });
        let found = check(&history).0;
        let tally: &mut Tally = &mut tally.lock();
        tally.add(&history);
        for (&anomaly, example) in &found {
            println!("seed {seed}: {anomaly:?}: {example}");
            *tally.anomalies.entry(anomaly).or_default() += 1;
        }
        tally.failed_seeds.extend((!found.is_empty()).then_some(seed));
    });

    let Tally {
        failed_seeds,
        anomalies,
        faults,
        acknowledged,
        commits,
        deliveries,
        dead_letters,
        decommissions,
        simulated_seconds,
    } = tally.into_inner();
    println!(
        "{seeds} seeds from {first}: {simulated_seconds:.0} simulated seconds, {faults} faults, \
         {acknowledged} acknowledged records, {commits} committed transactions, \
         {deliveries} deliveries from queues, {dead_letters} dead letters, \
         {decommissions} decommissioned brokers"
    );
    if let Some(seed) = failed_seeds.iter().min() {
        let count = failed_seeds.len();
        panic!(
            "{count} seeds failed: {anomalies:?}\nreplay: scripts/simulate --seed {seed}{options} --log"
        );
    }
}

#[test]
fn a_seed_gives_the_same_history_twice() {
    let first = variable("SIM_FROM").unwrap_or(0);
    let mut previous = Vec::new();
    for seed in first..first + variable("SIM_SEEDS").unwrap_or(USUAL_SEEDS).div_ceil(50).max(2) {
        let run = move || world::run(seed, &[], random::script);
        // Another thread has other addresses and hash keys, and no earlier run behind it.
        let (here, there) = (run(), thread::spawn(run).join().unwrap());
        let difference = here.iter().zip(&there).find(|(one, other)| one != other);
        assert_eq!((difference, here.len()), (None, there.len()), "seed {seed}");
        assert_ne!(here, previous, "the seed has no effect");
        previous = here;
    }
}
