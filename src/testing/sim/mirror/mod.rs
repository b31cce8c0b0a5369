//! Two clusters, with faults on both sides: west mirrors east, is promoted by force while east goes
//! on, and takes writes. East then becomes the mirror, and is promoted in good order.

mod evidence;
mod site;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::check::{Anomaly, Findings, check_the_run};
use super::client::TABLE;
use super::cluster::Death;
use super::history::{Entry, Event};
use super::layout::cut_between;
use super::seeds::{for_each_seed, rules_named, variable};
use super::world::{self, World};
use crate::base::env::fake::{Cut, Scope};
use crate::base::env::{Environment, Rule};
use crate::protocol::mirror::ChangeKind;
use evidence::Comparison;
use site::{RunningLoad, Site};

const LOG: &str = "log";
/// In the east this topic has one replica that never syncs, so a power loss truncates the source.
const LOSSY: &str = "lossy";
const TOPICS: [&str; 3] = [LOG, TABLE, LOSSY];
const USUAL_SEEDS: u64 = 4;
/// A rule that is switched off must show within this many runs.
const PROOF_SEEDS: u64 = 40;

struct Run {
    world: World,
    east: Site,
    west: Site,
    found: Findings,
}

impl Run {
    /// `None` if something has stalled, which the history then says.
    async fn play(&mut self) -> Option<()> {
        let dice = self.world.dice.clone();
        let (east, west) = (&self.east, &self.west);
        east.become_whole().await?;
        west.become_whole().await?;
        east.create_topics().await?;
        let eastern_load = east.start_load().await?;
        sleep(dice.millis(0..2000)).await;
        west.create_mirror(east).await?;
        west.await_catch_up().await?;
        self.disturb().await;
        if dice.one_in(2) {
            self.heal().await?;
            west.await_catch_up().await?;
            let copy = west.leaders_logs().await?;
            let comparison = Comparison { copy: &copy, source: &east.leaders_logs().await? };
            comparison.check_prefixes(&TOPICS, &mut self.found);
        }

        // The disaster: the east is cut off, and its clients go on writing there.
        let (east, west) = (&self.east, &self.west);
        self.sometimes_fall_behind(west, &eastern_load).await;
        eastern_load.rush();
        sleep(dice.millis(0..dice.pick(&[20, 1500]))).await;
        self.world.network.cut(&self.cuts_between_sites());
        let (promoted, ()) = tokio::join!(biased; west.promote(true), self.disturb());
        promoted?;
        eastern_load.end(east).await?;
        self.heal().await?;
        let copy = west.settled_logs(false).await?;
        let comparison = Comparison { copy: &copy, source: &east.settled_logs(true).await? };
        comparison.check_prefixes(&[LOG, TABLE], &mut self.found);
        comparison.check_promoted(&mut self.found);
        comparison.check_group(west.committed().await?, None, &mut self.found);

        // The way back.
        let western_load = west.start_load().await?;
        western_load.rush();
        sleep(dice.millis(0..1500)).await;
        let turned_at = east.operator.process.wall_clock();
        east.create_mirror(west).await?;
        self.disturb().await;
        self.sometimes_fall_behind(east, &western_load).await;
        western_load.end(west).await?;
        let (promoted, ()) = tokio::join!(biased; east.promote(false), self.disturb());
        promoted?;
        self.heal().await?;
        let copy = east.settled_logs(false).await?;
        let comparison = Comparison { copy: &copy, source: &west.settled_logs(true).await? };
        let history = self.world.history.take();
        comparison.check_prefixes(&TOPICS, &mut self.found);
        comparison.check_promoted(&mut self.found);
        comparison.check_complete(&history, &mut self.found);
        comparison.check_group(east.committed().await?, west.committed().await?, &mut self.found);
        comparison.check_kept_since(turned_at, &mut self.found);
        history.into_iter().for_each(|entry| self.world.history.record(entry.event));

        // Each idempotent write must be acknowledged for the load to end.
        let last_load = east.start_load().await?;
        last_load.rush();
        sleep(Duration::from_millis(200)).await;
        last_load.end(east).await
    }

    /// Throttles the mirror at `site`, so that the promotion that follows meets a backlog.
    async fn sometimes_fall_behind(&self, site: &Site, load: &RunningLoad) {
        if self.world.dice.one_in(3) {
            site.try_change(ChangeKind::SetThrottle(300)).await;
            load.rush();
            sleep(self.world.dice.millis(500..3000)).await;
        }
    }

    async fn heal(&self) -> Option<()> {
        self.east.become_whole().await?;
        self.west.become_whole().await.map(drop)
    }

    fn cuts_between_sites(&self) -> Vec<Cut> {
        let mut cuts = Vec::new();
        for east in self.east.cluster.layout.nodes() {
            for west in self.west.cluster.layout.nodes() {
                cuts.push(cut_between(east, west, Scope::Everything));
                cuts.push(cut_between(west, east, Scope::Everything));
            }
        }
        cuts
    }

    /// A few faults, which overlap and end by themselves.
    async fn disturb(&self) {
        let dice = &self.world.dice;
        let faults = (0..dice.roll(0..=4)).map(|_| async {
            sleep(dice.millis(0..dice.pick(&[30, 2500]))).await;
            self.inject(if dice.one_in(2) { &self.east } else { &self.west }).await;
        });
        join_all(faults).await;
    }

    async fn inject(&self, site: &Site) {
        let World { dice, network, history } = &self.world;
        let cluster = &site.cluster;
        let nodes = cluster.layout.nodes();
        let node = dice.pick(&nodes);
        let note = |what| history.record(Event::Fault(format!("{what} at node {node}")));
        let linger = || sleep(dice.millis(0..dice.pick(&[200, 2000, 4000])));
        site.rush();
        sleep(dice.millis(0..15)).await;
        match dice.roll(0..9) {
            0..=2 => {
                let death = dice.pick(&[Death::Crash, Death::PowerLoss, Death::WorstPowerLoss]);
                note(format!("{death:?}"));
                cluster.kill_at_sync(node, death, dice.millis(0..20)).await;
                linger().await;
                cluster.start(node);
            }
            3 => {
                note("SIGTERM".to_owned());
                cluster.stop(node).await;
                linger().await;
                cluster.start(node);
            }
            4 => {
                let Some(process) = cluster.process(node) else { return };
                note("a pause".to_owned());
                process.pause();
                linger().await;
                process.resume();
            }
            // The other cluster still reaches a node that is cut from its own.
            kind @ 5..=6 => {
                let others = nodes.iter().filter(|&&other| other != node);
                let pairs = others.flat_map(|&other| [(node, other), (other, node)]);
                let isolation = pairs.map(|(from, to)| cut_between(from, to, Scope::Everything));
                let cuts = if kind == 5 { isolation.collect() } else { self.cuts_between_sites() };
                note(if kind == 5 { "an isolation" } else { "a cut between the sites" }.to_owned());
                network.cut(&cuts);
                linger().await;
                network.mend(&cuts);
            }
            7 => {
                note("a deletion of records".to_owned());
                site.operator.delete_records(LOSSY).await;
            }
            _ => {
                note("a throttle".to_owned());
                site.try_change(ChangeKind::SetThrottle(dice.pick(&[1000, 20_000]))).await;
            }
        }
    }
}

fn run(seed: u64, without: &[Rule]) -> (Findings, Vec<Entry>) {
    let mut found = Findings::default();
    let history = world::run(seed, without, async |world| {
        let (east, west) = (Site::new(&world, 0), Site::new(&world, 10));
        let mut run = Run { world, east, west, found: Findings::default() };
        if timeout(Duration::from_mins(30), run.play()).await.is_err() {
            run.world.history.record(Event::Stalled("the run does not end".to_owned()));
        }
        run.east.switch_off();
        run.west.switch_off();
        found = run.found;
    });
    check_the_run(&Vec::from_iter(history.iter().map(|entry| &entry.event)), &mut found);
    (found, history)
}

/// Some run must show `expected` without `rule`, and the same run nothing with it.
pub(super) fn prove(rule: Rule, expected: Anomaly) {
    let seed = (0..PROOF_SEEDS).find(|&seed| run(seed, &[rule]).0.0.contains_key(&expected));
    let seed = seed.unwrap_or_else(|| panic!("without {rule:?} there is no {expected:?}"));
    assert_eq!(run(seed, &[]).0.0, [].into(), "with every rule on, under seed {seed}");
}

#[test]
fn random_promotions_and_ways_back_show_no_anomaly() {
    let first = variable("SIM_FROM").unwrap_or(0);
    let seeds = variable("SIM_SEEDS").unwrap_or(USUAL_SEEDS);
    let without = rules_named(&variable::<String>("SIM_WITHOUT").unwrap_or_default());
    let failures = Mutex::new(BTreeMap::new());
    let totals = Mutex::new((0, 0));
    for_each_seed(first..first + seeds, |seed| {
        let (found, history) = run(seed, &without);
        let (faults, acknowledged) = &mut *totals.lock();
        for entry in history {
            match entry.event {
                Event::Fault(_) => *faults += 1,
                Event::Acked { records, .. } => *acknowledged += records.len(),
                _ => {}
            }
        }
        for (anomaly, example) in found.0 {
            println!("seed {seed}: {anomaly:?}: {example}");
            failures.lock().insert(seed, anomaly);
        }
    });
    let (faults, acknowledged) = totals.into_inner();
    println!("{seeds} seeds from {first}: {faults} faults, {acknowledged} acknowledged records");
    let failures = failures.into_inner();
    if let Some(seed) = failures.keys().next() {
        let count = failures.len();
        panic!("{count} seeds failed\nreplay: scripts/simulate --mirror --seed {seed} --log");
    }
}

#[test]
fn a_seed_gives_the_same_history_twice() {
    let there = std::thread::spawn(|| run(0, &[]).1);
    assert!(run(0, &[]).1 == there.join().unwrap());
}
