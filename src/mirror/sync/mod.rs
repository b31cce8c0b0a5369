//! Follows everything of the source but its records, in rounds, and takes promotions forward. One
//! broker does this for the whole cluster.
//!
//! A routine round does the steps that are due. A *thorough* round does them all, and also finds out
//! whether anything is missing (`drain`). It runs for `status --wait`, and while a topic is draining.

mod drain;
mod groups;
mod seal;
mod security;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout};

use super::Context;
use super::activity::SyncState;
use super::report::merged;
use super::source::{Layout, Source};
use crate::cluster::metadata::{Image, Mirror};
use crate::protocol::mirror::{Remark, Stage, SyncReport};
pub(super) use groups::list_groups;
pub(super) use security::read_security;
pub(super) use topics::{read_settings, selected_topics};

/// How often the sync looks whether a step is due.
const TICK: Duration = Duration::from_millis(250);
const RETRY_BACKOFF: Duration = Duration::from_secs(1);
const MIN_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Topics,
    Settings,
    Security,
    Groups,
}

impl Step {
    const ALL: [Self; 4] = [Self::Topics, Self::Settings, Self::Security, Self::Groups];

    /// The pause after a step that has read `items` from the source. It grows with them, so that a
    /// large source costs no more each second than a small one.
    fn pause(self, items: usize) -> Duration {
        let (least_ms, micros_per_item) = match self {
            Self::Topics => (2000, 1000),
            Self::Settings => (5000, 20_000),
            Self::Security => (5000, 1000),
            Self::Groups => (1000, 500),
        };
        Duration::from_millis(least_ms) + Duration::from_micros(micros_per_item * items as u64)
    }
}

/// What one run of a step has found.
#[derive(Default)]
pub(super) struct Findings {
    /// How many things it has read from the source.
    items: usize,
    /// These hold up a promotion.
    pub(super) problems: Vec<Remark>,
    pub(super) warnings: Vec<Remark>,
}

struct Sync {
    cx: Context,
    /// The source as the last `Topics` step has seen it.
    layout: Layout,
    /// For each step: when it is next due, and what it last found.
    steps: BTreeMap<Step, (Instant, Findings)>,
    groups: groups::GroupCopier,
    waiting_for: Option<String>,
}

pub(super) async fn run(cx: Context) {
    *cx.activity.sync.lock() = SyncState::default();
    let sync = Sync {
        cx: cx.clone(),
        layout: Layout::default(),
        steps: BTreeMap::new(),
        groups: groups::GroupCopier::default(),
        waiting_for: None,
    };
    // Sealing needs nothing from the source, and must not wait for one that is down.
    tokio::join!(sync.follow_source(), seal::run(&cx));
}

impl Context {
    /// The mirror's current record, unless it has been deleted.
    fn mirror_in<'a>(&self, image: &'a Image) -> Option<&'a Arc<Mirror>> {
        image.mirrors.get(&self.name).filter(|mirror| mirror.id == self.id)
    }
}

impl Sync {
    async fn follow_source(mut self) {
        let activity = self.cx.activity.clone();
        let mut views = self.cx.broker.partitions.watch_views();
        let mut is_draining = false;
        let mut is_refresh = false;
        loop {
            let image = self.cx.broker.image();
            let Some(mirror) = self.cx.mirror_in(&image) else { return };
            if mirror.is_paused || mirror.stage() == Stage::Promoted {
                self.steps.clear();
                *activity.sync.lock() = SyncState::default();
                drop(image);
                let Some(_) = views.next().await else { return };
                continue;
            }
            if let Some(view) = views.new_view() {
                let mut topics = view.image.topics_of(mirror.id);
                is_draining = topics.any(|(_, origin)| origin.stage() == Stage::Draining);
            }
            let is_thorough = is_refresh || is_draining || mirror.stage() == Stage::Draining;
            drop(image);
            self.round(is_thorough).await;
            sleep(MIN_PAUSE).await;
            is_refresh = timeout(TICK, activity.refresh.notified()).await.is_ok();
        }
    }

    async fn round(&mut self, is_thorough: bool) {
        let began = Instant::now();
        let is_due = |step: Step, steps: &BTreeMap<_, (Instant, _)>| {
            is_thorough || steps.get(&step).is_none_or(|&(due, _)| due <= began)
        };
        let mut due =
            Vec::from_iter(Step::ALL.into_iter().filter(|&step| is_due(step, &self.steps)));
        if due.is_empty() {
            return;
        }
        if is_thorough {
            // This round answers every request for a refresh so far.
            self.cx.activity.refresh.notified().now_or_never();
        }
        let mut is_caught_up = false;
        self.waiting_for = None;
        match self.cx.source().await {
            Err(error) => self.record(Step::Topics, Err(error)),
            Ok(source) => {
                // A thorough round copies the groups' offsets last, once the records are here.
                due.retain(|&step| !is_thorough || step != Step::Groups);
                for step in due {
                    let findings = self.run_step(&source, step).await;
                    self.record(step, findings);
                }
                is_caught_up = is_thorough && self.drain(&source).await;
            }
        }
        self.publish(is_caught_up.then_some(began));
    }

    async fn run_step(&mut self, source: &Source, step: Step) -> anyhow::Result<Findings> {
        if step == Step::Topics {
            self.layout = source.layout(None).await?;
        }
        // Without a reply from the right cluster, an empty layout would look like a source that has
        // deleted everything.
        if step != Step::Topics && !self.has_reached_source() {
            return Ok(Findings::default());
        }
        match step {
            Step::Topics => topics::follow_topics(&self.cx, source, &self.layout).await,
            Step::Settings => topics::follow_settings(&self.cx, source, &self.layout).await,
            Step::Security => security::follow(&self.cx, source, &self.layout).await,
            Step::Groups => self.groups.copy(&self.cx, source, &self.layout).await,
        }
    }

    fn has_reached_source(&self) -> bool {
        !self.layout.brokers.is_empty()
    }

    fn record(&mut self, step: Step, outcome: anyhow::Result<Findings>) {
        let (pause, findings) = match outcome {
            Ok(findings) if self.has_reached_source() => (step.pause(findings.items), findings),
            Ok(findings) => (RETRY_BACKOFF, findings),
            Err(error) => {
                if step == Step::Topics {
                    self.layout = Layout::default();
                }
                let problem = format!("{error:#}");
                if self.cx.activity.problem_log.is_due() {
                    let mirror = &self.cx.name;
                    tracing::warn!(mirror, problem, "a mirror cannot follow its source");
                }
                let subject = match step {
                    Step::Topics => "topics",
                    Step::Settings => "settings",
                    Step::Security => "ACLs and quotas",
                    Step::Groups => "groups",
                };
                let problems = vec![Remark::new(subject, problem)];
                (RETRY_BACKOFF, Findings { problems, ..Findings::default() })
            }
        };
        self.steps.insert(step, (Instant::now() + pause, findings));
    }

    fn publish(&self, caught_up_at: Option<Instant>) {
        let findings = || self.steps.values().map(|(_, findings)| findings);
        let report = SyncReport {
            problems: merged(findings().flat_map(|it| it.problems.clone()).collect()),
            warnings: merged(findings().flat_map(|it| it.warnings.clone()).collect()),
            caught_up_ms_ago: None,
            waiting_for: self.waiting_for.clone(),
            groups: self.groups.count() as u32,
        };
        let mut state = self.cx.activity.sync.lock();
        state.report = Some(report);
        state.caught_up_at = caught_up_at.or(state.caught_up_at);
    }
}
