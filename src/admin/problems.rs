//! Diagnoses a cluster from its status: what is wrong, and what the operator should do about it.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat};
use serde::Serialize;

use super::status::{Broker, BrokerStatus, Directory, Evidence, LargestTopic, Status};
use crate::base::text::{age, size};
use crate::cluster::quorum::Health;
use crate::config::{NEARLY_FULL_FACTOR, default_min_isr};
use crate::protocol::bucket::{self, Fault};
use crate::protocol::mirror::{MirrorStatus, Remark};

/// A problem's summary names at most this many partitions.
const NAMED_PARTITIONS: usize = 5;
/// A directory is reported if it will be full within a day.
const FILLING_SECONDS: u64 = 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Some clients fail now, or records are lost.
    Critical,
    Warning,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub(crate) severity: Severity,
    /// A stable name for scripts. `docs/cli.md` lists them.
    pub(crate) kind: &'static str,
    pub(crate) summary: String,
    pub(crate) advice: String,
    /// What mends it, or else shows its cause. It is quoted for a shell.
    pub(crate) command: Option<String>,
    /// The page of the console that does the same, and what that page is about.
    pub(crate) page: Option<(&'static str, String)>,
}

pub(super) fn problem(
    severity: Severity,
    kind: &'static str,
    summary: String,
    advice: &str,
) -> Problem {
    Problem { severity, kind, summary, advice: advice.to_owned(), command: None, page: None }
}

impl Problem {
    pub(super) fn mended_by(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }

    pub(super) fn on_page(self, page: &'static str, name: &str) -> Self {
        Self { page: Some((page, name.to_owned())), ..self }
    }
}

/// A `klamm` command. The values and the name are other users' text, which must stay one word each,
/// and must not pass for a flag.
pub(super) fn command(words: &str, flags: &[(&str, &str)], name: Option<&str>) -> String {
    let quoted =
        |text: &str| shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned();
    let flags =
        String::from_iter(flags.iter().map(|(flag, value)| format!(" --{flag}={}", quoted(value))));
    match name {
        Some(name) if name.starts_with('-') => format!("klamm {words}{flags} -- {}", quoted(name)),
        Some(name) => format!("klamm {words} {}{flags}", quoted(name)),
        None => format!("klamm {words}{flags}"),
    }
}

pub(super) fn diagnose(status: &Status, evidence: &Evidence) -> Vec<Problem> {
    let mut problems = controller_problems(status, evidence);
    problems.extend(loss_problem(&evidence.health));
    problems
        .extend(status.brokers.iter().flat_map(|broker| broker_problems(broker, &evidence.health)));
    problems.extend(clock_problems(&evidence.health));
    problems.extend(partition_problems(evidence));
    problems.extend(evidence.mirrors.iter().filter_map(mirror_problem));
    problems.extend(evidence.bucket.brokers.iter().flat_map(bucket_problems));
    problems
}

fn controller_problems(status: &Status, evidence: &Evidence) -> Vec<Problem> {
    if evidence.has_no_controller {
        let summary =
            "No controller is active, so nothing can be changed and no leader can fail over.";
        let advice = "Start the controllers that are down, until more than half of them run.";
        return vec![problem(Severity::Critical, "no-controller", summary.to_owned(), advice)];
    }
    let (up, down): (Vec<_>, Vec<_>) = status.voters.iter().partition(|voter| voter.up);
    let spare = up.len().saturating_sub(status.voters.len() / 2 + 1);
    let Health { decommissioned, drained, .. } = &evidence.health;
    let problems = down.iter().map(|voter| {
        let summary =
            format!("Controller {} is down, and the quorum can lose {spare} more.", voter.id);
        let advice = if decommissioned.contains(&voter.id) {
            "Its broker was decommissioned, but it still counts as a voter. Remove it."
        } else if drained.contains(&voter.id) {
            "Its broker is drained. If the node is gone for good, remove it."
        } else {
            "Start it. If its disk is lost, start it with an empty directory. If it is gone for good, remove it."
        };
        let found = problem(Severity::Warning, "controller-down", summary, advice);
        found.mended_by(format!("klamm voter remove {}", voter.id)).on_page("brokers", "")
    });
    problems.collect()
}

fn loss_problem(health: &Health) -> Option<Problem> {
    if health.loss_count == 0 {
        return None;
    }
    let fault = "lost acknowledged records, or may have";
    let summary = summarise(&health.losses, health.loss_count as usize, fault);
    let advice = "The active controller's log says when. Have the records sent again, or restore a \
                  backup. Then clear this with `klamm status --acknowledge-loss`.";
    Some(problem(Severity::Critical, "records-lost", summary, advice))
}

fn mirror_problem(mirror: &MirrorStatus) -> Option<Problem> {
    let Remark { subject, message } = mirror.problems.first()?;
    let summary = format!("Mirror {} does not copy {subject}: {message}.", mirror.name);
    let advice = format!("See `klamm mirror status {}`.", mirror.name);
    Some(problem(Severity::Warning, "mirror-stopped", summary, &advice))
}

/// When the store is down, all kinds of work fail for one reason, so only the first is named.
fn bucket_problems(status: &bucket::BrokerStatus) -> impl Iterator<Item = Problem> {
    let broker = status.broker;
    let (damage, others): (Vec<_>, Vec<_>) =
        status.faults.iter().partition(|it| it.kind == "damage");
    let damage = damage.first().map(|Fault { cause, .. }| {
        let advice = "Put the object back from a copy or an earlier version of the bucket. \
                      Otherwise consumers must skip its records.";
        problem(Severity::Critical, "object-damaged", format!("In the bucket, {cause}."), advice)
    });
    let failure = others.first().map(|Fault { kind, cause }| {
        let summary = format!(
            "Tiered storage fails to {} on broker {broker}: {cause}.",
            kind.replace("backup", "back up")
        );
        let advice = "Check the store, and the broker's credentials for it. Records stay on the \
                      disks until they are uploaded, so watch the free space.";
        problem(Severity::Warning, "bucket-failing", summary, advice)
    });
    damage.into_iter().chain(failure)
}

fn clock_problems(health: &Health) -> impl Iterator<Item = Problem> {
    health.doubted_clocks.iter().map(|(node, &millis)| {
        let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
        let summary = format!(
            "The clock of node {node} shows {}. It has jumped, or other nodes disagree with it.",
            time.to_rfc3339_opts(SecondsFormat::Secs, true)
        );
        let advice = "Check the time on every node. Until they agree, this node deletes nothing by \
                      age. A jump that all nodes make is accepted after ten minutes.";
        problem(Severity::Warning, "clock-skew", summary, advice)
    })
}

fn broker_problems(broker: &Broker, health: &Health) -> Vec<Problem> {
    let Broker { id, address, .. } = broker;
    let mut problems = Vec::new();
    if let Some(&kept) = health.stuck_drains.get(id) {
        let replicas = if kept == 1 { "replica" } else { "replicas" };
        let summary = format!("Broker {id} is draining, but {kept} {replicas} cannot leave it.");
        let advice = format!(
            "Each needs a leader, and another broker that has space and none of its partition. \
             Start or add a broker, or give up with `klamm broker drain {id} --cancel`."
        );
        problems.push(problem(Severity::Warning, "drain-stuck", summary, &advice));
    }
    match broker.state {
        BrokerStatus::Down => {
            let (state, advice) = if health.drained.contains(id) {
                ("down, and drained", "Finish its removal.")
            } else {
                (
                    "down",
                    "Read its log, and start it. If its disk is lost, start it with an empty directory. \
                          If it is gone for good, decommission it, which rebuilds its replicas on the other brokers.",
                )
            };
            let found = problem(
                Severity::Warning,
                "broker-down",
                format!("Broker {id} at {address} is {state}."),
                advice,
            );
            problems.push(
                found.mended_by(format!("klamm broker decommission {id}")).on_page("brokers", ""),
            );
        }
        BrokerStatus::Unreachable => problems.push(problem(
            Severity::Warning,
            "broker-unreachable",
            format!("Broker {id} counts as up, but does not answer at {address}."),
            "Check that it runs, and that clients can reach its advertised.listeners.",
        )),
        BrokerStatus::Up => {}
    }
    for dir in &broker.dirs {
        let name = format!("Directory {} of broker {id}", dir.path);
        let full_in = dir.seconds_until_full.filter(|&seconds| seconds < FILLING_SECONDS);
        let full_in =
            full_in.map(|seconds| format!(" It will be full in about {}.", age(seconds * 1000)));
        match dir.free_bytes.zip(broker.min_free_bytes) {
            _ if !dir.online => problems.push(problem(
                Severity::Warning,
                "directory-offline",
                format!("{name} is offline."),
                "Read the broker's log, repair or replace the disk, and restart the broker.",
            )),
            _ if dir.stalled => problems.push(problem(
                Severity::Critical,
                "directory-stalled",
                format!("{name} has finished no write for 10 seconds or more."),
                "Check the disk, and what else uses it. Stop the broker to let others lead its partitions.",
            )),
            Some((free, minimum)) if free < minimum => {
                let summary = format!("{name} is full, and takes no records.");
                problems.push(space_problem(Severity::Critical, "disk-full", summary, dir));
            }
            Some((free, minimum)) if free / NEARLY_FULL_FACTOR < minimum => {
                let summary = format!("{name} takes only {} MiB more.{}", (free - minimum) >> 20, full_in.unwrap_or_default());
                problems.push(space_problem(Severity::Warning, "disk-nearly-full", summary, dir));
            }
            _ => problems.extend(full_in.map(|full_in| {
                space_problem(Severity::Warning, "disk-filling", format!("{name} keeps growing.{full_in}"), dir)
            })),
        }
    }
    problems
}

fn space_problem(
    severity: Severity,
    kind: &'static str,
    summary: String,
    dir: &Directory,
) -> Problem {
    let advice = "Free some space, enlarge the disk, or lower retention.bytes or retention.ms of large topics.";
    let Some(LargestTopic { name, bytes, halving }) = &dir.largest_topic else {
        return problem(severity, kind, summary, advice);
    };
    let advice = format!("{advice} The largest here is {name}, with {}.", size(*bytes));
    let Some(setting) = halving else { return problem(severity, kind, summary, &advice) };
    let effect = if setting.starts_with("local.") { "leaves to the bucket" } else { "deletes" };
    let advice =
        format!("{advice} This command {effect} the older half of its largest partitions.");
    problem(severity, kind, summary, &advice)
        .mended_by(command("topic alter", &[("config", setting)], Some(name)))
        .on_page("topic", name)
}

/// Partitions with the same fault, and the brokers whose replicas they miss.
#[derive(Default)]
struct Affected {
    names: Vec<String>,
    /// These are named only if no others are affected.
    internal_names: Vec<String>,
    brokers: BTreeSet<i32>,
}

impl Affected {
    /// `None` if no partition is affected. `BROKERS` in `advice` is replaced by their ids.
    fn report(
        self,
        severity: Severity,
        kind: &'static str,
        fault: &str,
        advice: &str,
    ) -> Option<Problem> {
        let names = [self.names, self.internal_names].into_iter().find(|it| !it.is_empty())?;
        let summary = summarise(&names, names.len(), fault);
        let ids: Vec<_> = self.brokers.iter().map(i32::to_string).collect();
        let brokers = format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(", "));
        Some(problem(severity, kind, summary, &advice.replace("BROKERS", &brokers)))
    }
}

/// Says that `count` partitions have a fault, and names the first few.
fn summarise(names: &[String], count: usize, fault: &str) -> String {
    let named = names[..names.len().min(NAMED_PARTITIONS)].join(", ");
    let more = if count > NAMED_PARTITIONS { ", ..." } else { "" };
    let subject = if count == 1 { "partition has" } else { "partitions have" };
    format!("{count} {subject} {fault}: {named}{more}")
}

fn partition_problems(evidence: &Evidence) -> impl Iterator<Item = Problem> {
    let mut offline = Affected::default();
    let mut under_min_isr = Affected::default();
    let mut under_replicated = Affected::default();
    for topic in &evidence.topics {
        let described = evidence.min_isr.get(&topic.name).map(|&minimum| minimum as usize);
        for it in &topic.partitions {
            // The user may not be allowed to read the topic's settings.
            let min_isr = described.unwrap_or(default_min_isr(it.expected().count()));
            let missing: Vec<_> = it.missing().collect();
            let (affected, brokers) = match it.leader {
                None => (&mut offline, it.replicas.iter().collect()),
                _ if it.isr.len() < min_isr.min(it.expected().count()) => {
                    (&mut under_min_isr, missing)
                }
                _ if !missing.is_empty() => (&mut under_replicated, missing),
                _ => continue,
            };
            let names = if topic.internal && !evidence.with_internal {
                &mut affected.internal_names
            } else {
                &mut affected.names
            };
            names.push(format!("{}-{}", topic.name, it.partition));
            affected.brokers.extend(brokers);
        }
    }
    let problems = [
        offline.report(
            Severity::Critical,
            "partitions-offline",
            "no leader",
            "Bring back BROKERS. An unclean election is the last resort, and loses records.",
        ),
        under_min_isr.report(
            Severity::Critical,
            "partitions-below-min-isr",
            "fewer replicas in sync than min.insync.replicas, so acks=all is refused",
            "Bring back BROKERS. Lowering min.insync.replicas lets writes go on with fewer copies.",
        ),
        under_replicated.report(
            Severity::Warning,
            "partitions-under-replicated",
            "a replica out of sync",
            "Check BROKERS, and restart no other until this clears. A running broker catches up by itself.",
        ),
    ];
    problems.into_iter().flatten()
}

#[test]
fn a_name_in_a_command_stays_one_word_and_no_flag() {
    let words =
        |name| shlex::split(&command("group evict", &[("member", name)], Some(name))).unwrap();
    assert_eq!(words("a'; rm $x")[3..], ["a'; rm $x", "--member=a'; rm $x"]);
    assert_eq!(words("--yes")[3..], ["--member=--yes", "--", "--yes"]);
}
