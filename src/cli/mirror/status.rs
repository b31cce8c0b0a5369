//! `klamm mirror list` and `status`, and the progress that `--wait` and `promote` show.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::time::sleep;

use crate::admin::{Admin, estimate_time_left};
use crate::cli::output::{Output, Text, UNKNOWN, age, count, optional, size};
use crate::cli::terminal::Progress;
use crate::protocol::mirror::{MirrorStatus, Remark, Stage, TopicStatus};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The time left follows the rate over a span of between this and twice this.
const RATE_WINDOW: Duration = Duration::from_secs(5);
/// As for a warning of `klamm status`.
pub(super) const HAS_PROBLEMS: u8 = 3;

pub(super) async fn list(admin: &Admin, output: Output) -> anyhow::Result<()> {
    let mirrors = admin.mirrors(None).await?;
    output.show(&mirrors, |text| {
        let rows = mirrors.iter().map(|it| {
            let lag = total_lag(it).map_or(UNKNOWN.to_owned(), |lag| lag.to_string());
            let [topics, problems] = [it.topics.len(), it.problems.len()].map(|it| it.to_string());
            [it.name.clone(), it.source.clone(), state(it).to_owned(), topics, lag, problems]
        });
        text.table(["MIRROR", "SOURCE", "STATE", "TOPICS", "LAG", "PROBLEMS"], rows);
    })
}

pub(super) async fn run(
    admin: &Admin,
    output: Output,
    name: &str,
    waits: bool,
) -> anyhow::Result<ExitCode> {
    let status = if waits {
        let began = Instant::now();
        let waiting = follow(admin, name, true, |status| {
            ensure!(!status.paused, "the mirror is paused");
            let is_caught_up = status
                .caught_up_ms_ago
                .is_some_and(|ago| Duration::from_millis(ago) < began.elapsed());
            Ok(is_caught_up || status.stage() == Stage::Promoted)
        });
        waiting.await?
    } else {
        admin.mirrors(Some(name)).await?.pop().unwrap_or_default()
    };
    output.show(&status, |text| describe(&status, text))?;
    Ok(if status.problems.is_empty() { ExitCode::SUCCESS } else { HAS_PROBLEMS.into() })
}

/// Polls the status and shows its progress. Returns the first one for which `is_done` holds.
pub(super) async fn follow(
    admin: &Admin,
    name: &str,
    refreshes: bool,
    is_done: impl Fn(&MirrorStatus) -> anyhow::Result<bool>,
) -> anyhow::Result<MirrorStatus> {
    let mut screen = Progress::new();
    let mut samples = Vec::<(Instant, MirrorStatus)>::new();
    loop {
        let mut status = admin.mirror(name, refreshes).await?;
        if let Some((taken, earlier)) = samples.first() {
            estimate_time_left(&mut status, earlier, taken.elapsed());
        }
        if is_done(&status)? {
            return Ok(status);
        }
        screen.show(progress_line(&status));
        if samples.last().is_none_or(|(taken, _)| taken.elapsed() >= RATE_WINDOW) {
            samples.drain(..samples.len().saturating_sub(1));
            samples.push((Instant::now(), status));
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn progress_line(status: &MirrorStatus) -> String {
    let seconds_left = status.topics.iter().filter_map(|topic| topic.seconds_left).max();
    match (total_lag(status), seconds_left, &status.waiting_for) {
        (Some(lag), Some(seconds @ 3..), _) => {
            format!("{lag} records to go, about {} left", age(seconds.saturating_mul(1000)))
        }
        (.., Some(reason)) => format!("waiting for {reason}"),
        _ if status.stage() == Stage::Sealing => "waiting for every partition's ISR".to_owned(),
        _ => "comparing with the source".to_owned(),
    }
}

fn total_lag(status: &MirrorStatus) -> Option<u64> {
    let mut following = status.topics.iter().filter(|topic| topic.stage() < Stage::Sealing);
    following.try_fold(0, |total: u64, topic| Some(total.saturating_add(topic.lag?)))
}

fn state(status: &MirrorStatus) -> &'static str {
    if status.paused { "paused" } else { stage_name(status.stage()) }
}

fn stage_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Following => "following",
        Stage::Draining => "draining",
        Stage::Sealing => "sealing",
        Stage::Promoted => "promoted",
    }
}

fn describe(status: &MirrorStatus, text: &mut Text) {
    let MirrorStatus { name, source, .. } = status;
    text.line(format_args!("Mirror {name} of {source} is {}.", state(status)));
    if let Some(rate) = status.throttle {
        text.line(format_args!("Each broker copies at most {} a second.", size(rate)));
    }
    if status.groups > 0 {
        text.line(format_args!("It follows the offsets of {}.", count(status.groups, "group")));
    }
    if let Some(reason) = status.waiting_for.as_ref().filter(|_| status.stage() == Stage::Draining)
    {
        text.line(format_args!("The promotion is waiting for {reason}."));
    }
    text.line("");
    let titles = ["TOPIC", "PARTITIONS", "STATE", "LAG", "PROGRESS", "TIME LEFT"];
    text.table(titles, status.topics.iter().map(|topic| row(topic, status.paused)));
    describe_remarks("Not being copied:", &status.problems, text);
    describe_remarks("Warnings:", &status.warnings, text);
}

fn row(topic: &TopicStatus, is_paused: bool) -> [String; 6] {
    let is_following = topic.stage() < Stage::Sealing;
    let state = match topic.stopped_partitions {
        0 if is_paused && is_following => "paused".to_owned(),
        0 => stage_name(topic.stage()).to_owned(),
        stopped => format!("{stopped} stopped"),
    };
    let lag = match topic.lag {
        None if is_following => UNKNOWN.to_owned(),
        lag => optional(lag),
    };
    let progress = topic.lag.map(|lag| match lag {
        0 => "100%".to_owned(),
        _ => format!(
            "{}%",
            u128::from(topic.copied) * 100 / (u128::from(topic.copied) + u128::from(lag))
        ),
    });
    let time_left = topic.seconds_left.map(|seconds| age(seconds.saturating_mul(1000)));
    [
        topic.name.clone(),
        topic.partitions.to_string(),
        state,
        lag,
        optional(progress),
        optional(time_left),
    ]
}

pub(super) fn describe_remarks(title: &str, remarks: &[Remark], text: &mut Text) {
    if !remarks.is_empty() {
        text.line("");
        text.line(title);
    }
    for Remark { subject, message } in remarks {
        text.line(format_args!("  {subject}: {message}"));
    }
}
