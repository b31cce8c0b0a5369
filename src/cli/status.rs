//! `klamm status`: shows a cluster's brokers and its problems, and sets the exit code by the worst.

use std::process::ExitCode;

use super::connect::Options;
use super::output::{Text, age, count, list, note, optional, size};
use crate::admin::{Severity, Status};

// Exit codes. 1 already means any failure of a command, and 2 a mistake in its arguments.
const WARNING: u8 = 3;
const CRITICAL: u8 = 4;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// First clear the report of partitions that lost records, or may have
    #[arg(long)]
    acknowledge_loss: bool,
    /// Count and name the internal topics too
    #[arg(long)]
    internal: bool,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(
    Arguments { acknowledge_loss, internal, options }: Arguments,
) -> anyhow::Result<ExitCode> {
    options.run(async |admin, output| {
        if acknowledge_loss {
            let partitions = count(admin.acknowledge_losses().await?, "partition");
            note(format_args!("Acknowledged the loss in {partitions}."));
        }
        let status = admin.status(internal).await?;
        output.show(&status, |text| describe(&status, &options, text))?;
        Ok(match status.problems.first().map(|problem| problem.severity) {
            None => ExitCode::SUCCESS,
            Some(Severity::Warning) => WARNING.into(),
            Some(Severity::Critical) => CRITICAL.into(),
        })
    })
}

fn describe(status: &Status, options: &Options, text: &mut Text) {
    let Status { cluster_id, topics, partitions, .. } = status;
    let topics = count(*topics, "topic");
    let partitions = count(*partitions, "partition");
    text.line(format_args!("Cluster {cluster_id}: {topics}, {partitions}"));
    if let Some(active) = status.controller {
        let voters = list(status.voters.iter().map(|voter| voter.id));
        text.line(format_args!("Controllers: {voters}, led by {active}"));
    }
    if status.moving > 0 {
        text.line(format_args!("Moving: {}", count(status.moving, "partition")));
    }
    text.line("");
    let rows = status.brokers.iter().map(|it| {
        let used = it.dirs.iter().map(|dir| dir.used_bytes).reduce(u64::saturating_add);
        let free = it.dirs.iter().filter_map(|dir| dir.free_bytes).min();
        let full_in = it.dirs.iter().filter_map(|dir| dir.seconds_until_full).min();
        [
            it.id.to_string(),
            it.address.clone(),
            optional(it.rack.as_ref()),
            it.state.to_string(),
            it.leaders.to_string(),
            it.replicas.to_string(),
            optional(used.map(size)),
            optional(free.map(size)),
            optional(full_in.map(|seconds| age(seconds.saturating_mul(1000)))),
        ]
    });
    text.table(
        ["BROKER", "ADDRESS", "RACK", "STATE", "LEADERS", "REPLICAS", "USED", "FREE", "FULL-IN"],
        rows,
    );
    text.line("");
    for problem in &status.problems {
        let label = if problem.severity == Severity::Critical { "CRITICAL" } else { "WARNING " };
        text.line(format_args!("{label}  {}", problem.summary));
        text.line(format_args!("          {}", problem.advice));
        if let Some(command) = &problem.command {
            text.line(format_args!("          $ {}", options.aimed(command)));
        }
    }
    if status.problems.is_empty() {
        text.line("No problems found.");
    }
    if !status.unchecked.is_empty() {
        let hidden = Vec::from_iter(status.unchecked.iter().copied()).join(" and ");
        text.line(format_args!(
            "Not checked: {hidden}. That needs Describe and DescribeConfigs on the cluster."
        ));
    }
}
