//! `klamm group`: lists, describes and deletes consumer groups, and resets their offsets.

use anyhow::{Context, ensure};

use super::connect::Options;
use super::output::{Output, Text, UNKNOWN, count, list, optional};
use super::terminal::Confirmation;
use crate::admin::{Admin, GroupSummary, OffsetReset, Position};
use crate::base::internal_topics::OFFSETS_TOPIC;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List groups with their lag
    List,
    /// Show a group's members, and its lag in each partition
    Describe { group: String },
    /// Move the offsets of a group that has no members
    Reset(Reset),
    /// Delete groups that have no members, with their offsets
    Delete {
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        #[command(flatten)]
        consent: Confirmation,
    },
}

#[derive(clap::Args)]
struct Reset {
    group: String,
    /// earliest, latest, an offset, -N, an age such as 15m, or a time
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
    to: Position,
    /// This topic, in place of every topic that the group has an offset for
    #[arg(long)]
    topic: Option<String>,
    /// Only these partitions of the topic
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Show the new offsets, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => list_all(admin, output).await,
        Command::Describe { group } => describe(admin, output, &group).await,
        Command::Reset(arguments) => reset(admin, output, arguments).await,
        Command::Delete { groups, consent } => delete(admin, output, &groups, &consent).await,
    })
}

async fn list_all(admin: &Admin, output: Output) -> anyhow::Result<()> {
    let listed = admin.list_groups().await?;
    let rows = listed.groups.iter().map(|it| {
        [it.id.clone(), it.state.clone(), it.protocol.clone(), total_lag(it), list(&it.topics)]
    });
    output.show(&listed.groups, |text| {
        text.table(["GROUP", "STATE", "PROTOCOL", "LAG", "TOPICS"], rows)
    })?;
    ensure!(
        listed.offline_coordinators == 0,
        "groups may be missing: no broker leads {} of {OFFSETS_TOPIC}; see `klamm status`",
        count(listed.offline_coordinators, "partition")
    );
    Ok(())
}

fn total_lag(group: &GroupSummary) -> String {
    if group.lag_unknown { UNKNOWN.to_owned() } else { optional(group.lag) }
}

async fn describe(admin: &Admin, output: Output, id: &str) -> anyhow::Result<()> {
    let group = admin.describe_group(id).await?;
    output.show(&group, |text| {
        let GroupSummary { state, protocol, .. } = &group.summary;
        let coordinator = group.coordinator;
        let lag = total_lag(&group.summary);
        text.line(format_args!(
            "Group {id}: {state}, {protocol} protocol, coordinator {coordinator}, lag {lag}"
        ));
        text.line("");
        let rows = group.partitions.iter().map(|it| {
            let [committed, end] = [it.committed, it.end_offset].map(optional);
            let lag = it.lag.map_or(UNKNOWN.to_owned(), |lag| lag.to_string());
            [
                it.topic.clone(),
                it.partition.to_string(),
                committed,
                end,
                lag,
                optional(it.member.as_ref()),
            ]
        });
        text.table(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"], rows);
        for it in &group.partitions {
            if let Some(missed @ 1..) = it.missed {
                text.line(format_args!(
                    "{}-{}: deletion has passed the commit by {}, so records may have been missed.",
                    it.topic,
                    it.partition,
                    count(missed, "offset")
                ));
            }
        }
        if !group.members.is_empty() {
            let rows = group.members.iter().map(|it| {
                let partitions: usize = it.assignment.values().map(Vec::len).sum();
                [it.id.clone(), it.client_id.clone(), it.host.clone(), partitions.to_string()]
            });
            text.line("");
            text.table(["MEMBER", "CLIENT", "HOST", "PARTITIONS"], rows);
        }
    })
}

async fn reset(admin: &Admin, output: Output, reset: Reset) -> anyhow::Result<()> {
    let Reset { group, to, topic, partition, dry_run, consent } = reset;
    let moves = admin.plan_reset(&group, topic.as_deref(), &partition, to).await?;
    if !dry_run {
        consent.ask(|text| {
            text.line(format_args!("This replaces the offsets of group {group}:"));
            tabulate(&moves, text);
        })?;
        admin.reset(&group, &moves).await?;
    }
    output.show(&moves, |text| {
        tabulate(&moves, text);
        let verb = if dry_run { "Would reset" } else { "Reset" };
        text.line(format_args!("{verb} {} of group {group}.", count(moves.len(), "offset")));
    })
}

fn tabulate(moves: &[OffsetReset], text: &mut Text) {
    let rows = moves.iter().map(|it| {
        [it.topic.clone(), it.partition.to_string(), optional(it.from), it.to.to_string()]
    });
    text.table(["TOPIC", "PARTITION", "FROM", "TO"], rows);
}

async fn delete(
    admin: &Admin,
    output: Output,
    ids: &[String],
    consent: &Confirmation,
) -> anyhow::Result<()> {
    let mut groups = Vec::new();
    for id in ids {
        let group = admin.describe_group(id).await?;
        ensure!(group.members.is_empty(), "group {id} has members; stop them first");
        groups.push(group);
    }
    consent.ask(|text| {
        text.line("This deletes for good:");
        let rows = groups.iter().map(|it| {
            let offsets = it.partitions.iter().filter(|it| it.committed.is_some()).count();
            [it.summary.id.clone(), offsets.to_string(), list(&it.summary.topics)]
        });
        text.table(["GROUP", "OFFSETS", "TOPICS"], rows);
    })?;
    for id in ids {
        admin.delete_group(id).await.with_context(|| format!("stopped at group {id}"))?;
    }
    output.show(&groups, |text| {
        for id in ids {
            text.line(format_args!("Deleted group {id}."));
        }
    })
}
