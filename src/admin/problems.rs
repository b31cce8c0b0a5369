//! What is wrong with a cluster, and what to do about it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::status::{Broker, Evidence, Status};

/// A disk is nearly full below this many times `log.dir.min.free.bytes`.
const NEARLY_FULL_FACTOR: u64 = 4;
const NAMED_PARTITIONS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Some clients fail now.
    Critical,
    Warning,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub(crate) severity: Severity,
    /// For scripts. `docs/cli.md` lists them.
    pub(crate) kind: &'static str,
    pub(crate) summary: String,
    pub(crate) advice: String,
}

fn problem(severity: Severity, kind: &'static str, summary: String, advice: &str) -> Problem {
    Problem { severity, kind, summary, advice: advice.to_owned() }
}

pub(super) fn diagnose(status: &Status, evidence: &Evidence) -> Vec<Problem> {
    let mut problems = of_controllers(status, evidence);
    problems.extend(status.brokers.iter().flat_map(of_broker));
    problems.extend(of_partitions(evidence));
    problems.sort_by_key(|problem| problem.severity);
    problems
}

fn of_controllers(status: &Status, evidence: &Evidence) -> Vec<Problem> {
    if evidence.has_no_controller {
        let summary =
            "No controller is active, so nothing can be changed and no leader can fail over.";
        let advice = "Start the controllers that are down, until more than half of them run.";
        return vec![problem(Severity::Critical, "no-controller", summary.to_owned(), advice)];
    }
    let (up, down): (Vec<_>, Vec<_>) = status.voters.iter().partition(|voter| voter.up);
    let spare = up.len().saturating_sub(status.voters.len() / 2 + 1);
    let problems = down.iter().map(|voter| {
        let summary =
            format!("Controller {} is down, and the quorum can lose {spare} more.", voter.id);
        let advice = "Start it. If its disk is lost, start it with an empty directory.";
        problem(Severity::Warning, "controller-down", summary, advice)
    });
    problems.collect()
}

fn of_broker(broker: &Broker) -> Vec<Problem> {
    let Broker { id, address, .. } = broker;
    let mut problems = Vec::new();
    match broker.state {
        "down" => problems.push(problem(
            Severity::Warning,
            "broker-down",
            format!("Broker {id} at {address} is down."),
            "Read its log, and start it. If its disk is lost, start it with an empty directory.",
        )),
        "unreachable" => problems.push(problem(
            Severity::Warning,
            "broker-unreachable",
            format!("Broker {id} counts as up, but does not answer at {address}."),
            "Check that it runs, and that clients can reach its advertised.listeners.",
        )),
        _ => {}
    }
    for dir in &broker.dirs {
        let name = format!("Directory {} of broker {id}", dir.path);
        let more_space = "Free some space, enlarge the disk, or lower retention.bytes or retention.ms of large topics.";
        match dir.free_bytes.zip(broker.min_free_bytes) {
            _ if !dir.online => problems.push(problem(
                Severity::Warning,
                "directory-offline",
                format!("{name} is offline."),
                "Read the broker's log, repair or replace the disk, and restart the broker.",
            )),
            Some((free, least)) if free < least => {
                let summary = format!("{name} is full, and takes no records.");
                problems.push(problem(Severity::Critical, "disk-full", summary, more_space));
            }
            Some((free, least)) if free / NEARLY_FULL_FACTOR < least => {
                let summary = format!("{name} takes only {} MiB more.", (free - least) >> 20);
                problems.push(problem(Severity::Warning, "disk-nearly-full", summary, more_space));
            }
            _ => {}
        }
    }
    problems
}

/// Partitions with the same fault, and the brokers whose replicas they miss.
#[derive(Default)]
struct Affected {
    names: Vec<String>,
    brokers: BTreeSet<i32>,
}

impl Affected {
    fn report(
        self,
        severity: Severity,
        kind: &'static str,
        fault: &str,
        advice: &str,
    ) -> Option<Problem> {
        let count = Some(self.names.len()).filter(|&count| count > 0)?;
        let named = self.names[..count.min(NAMED_PARTITIONS)].join(", ");
        let more = if count > NAMED_PARTITIONS { ", ..." } else { "" };
        let subject = if count == 1 { "partition has" } else { "partitions have" };
        let summary = format!("{count} {subject} {fault}: {named}{more}");
        let ids: Vec<_> = self.brokers.iter().map(i32::to_string).collect();
        let brokers = format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(", "));
        Some(problem(severity, kind, summary, &advice.replace("BROKERS", &brokers)))
    }
}

fn of_partitions(evidence: &Evidence) -> impl Iterator<Item = Problem> {
    let (mut offline, mut refusing, mut short) = <(Affected, Affected, Affected)>::default();
    for topic in &evidence.topics {
        let min_isr = evidence.min_isr.get(&topic.name).map_or(1, |&least| least as usize);
        for it in &topic.partitions {
            let missing: Vec<_> = it.missing().collect();
            let (affected, brokers) = match it.leader {
                None => (&mut offline, it.replicas.iter().collect()),
                _ if it.isr.len() < min_isr.min(it.expected().count()) => (&mut refusing, missing),
                _ if !missing.is_empty() => (&mut short, missing),
                _ => continue,
            };
            affected.names.push(format!("{}-{}", topic.name, it.partition));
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
        refusing.report(
            Severity::Critical,
            "partitions-below-min-isr",
            "fewer replicas in sync than min.insync.replicas, so acks=all is refused",
            "Bring back BROKERS. Lowering min.insync.replicas lets writes go on with fewer copies.",
        ),
        short.report(
            Severity::Warning,
            "partitions-under-replicated",
            "a replica out of sync",
            "Check BROKERS, and restart no other until this clears. A running broker catches up by itself.",
        ),
    ];
    problems.into_iter().flatten()
}
