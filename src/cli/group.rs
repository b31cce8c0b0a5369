//! `klamm group`: lists, describes and deletes groups, changes their offsets and settings, and
//! sends a share group's dead letters back.

mod describe;
mod redrive;

use anyhow::{Context, ensure};
use serde_json::json;

use super::connect::Options;
use super::output::{Output, Text, age, count, list, optional};
use super::settings;
use super::terminal::Confirmation;
use crate::admin::{Admin, OffsetReset, Position, SettingChanges};
use crate::base::internal_topics::OFFSETS_TOPIC;
use describe::{describe, total_lag};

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
    /// Show the settings that a group has of its own
    Config {
        group: String,
        /// Also show those that follow a default
        #[arg(long)]
        all: bool,
    },
    /// Change a group's settings, even before it exists
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        group: String,
        #[command(flatten)]
        changes: settings::Changes,
    },
    /// Send a share group's dead letters back to their topics
    Redrive(redrive::Arguments),
    /// Move the offsets of a group that has no members
    Reset(Reset),
    /// Remove a member from a consumer group, so that the others take its partitions
    Evict {
        group: String,
        /// Its id, as `describe` shows it
        #[arg(long, value_name = "ID", allow_hyphen_values = true)]
        member: String,
    },
    /// Delete a group's offsets in a topic that it no longer reads
    DeleteOffsets {
        group: String,
        #[arg(long)]
        topic: String,
        #[command(flatten)]
        consent: Confirmation,
    },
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
    /// If the group does not exist, create it as a share group
    #[arg(long, requires = "topic")]
    share: bool,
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
        Command::Config { group, all } => {
            settings::show(output, admin.group_settings(&group).await?, "group", all)
        }
        Command::Alter { group, changes } => alter(admin, output, &group, changes.by_name()).await,
        Command::Redrive(arguments) => redrive::run(admin, output, arguments).await,
        Command::Reset(arguments) => reset(admin, output, arguments).await,
        Command::Evict { group, member } => {
            admin.evict_member(&group, &member).await?;
            output.show(&json!({ "id": group, "member": member }), |text| {
                text.line(format_args!("Evicted {member}."))
            })
        }
        Command::DeleteOffsets { group, topic, consent } => {
            delete_offsets(admin, output, &group, &topic, &consent).await
        }
        Command::Delete { groups, consent } => delete(admin, output, &groups, &consent).await,
    })
}

async fn list_all(admin: &Admin, output: Output) -> anyhow::Result<()> {
    let listed = admin.list_groups().await?;
    let rows = listed.groups.iter().map(|it| {
        [
            it.id.clone(),
            it.state.clone(),
            it.protocol.clone(),
            total_lag(it),
            optional(it.lag_ms.map(age)),
            list(&it.topics),
        ]
    });
    output.show(&listed.groups, |text| {
        text.table(["GROUP", "STATE", "PROTOCOL", "LAG", "BEHIND", "TOPICS"], rows)
    })?;
    ensure!(
        listed.offline_coordinators == 0,
        "groups may be missing: no broker leads {} of {OFFSETS_TOPIC}; see `klamm status`",
        count(listed.offline_coordinators, "partition")
    );
    Ok(())
}

async fn alter(
    admin: &Admin,
    output: Output,
    id: &str,
    changes: SettingChanges,
) -> anyhow::Result<()> {
    admin.change_group_settings(id, &changes).await?;
    let result = json!({ "id": id, "settings": changes });
    output.show(&result, |text| text.line(format_args!("Changed group {id}.")))
}

async fn reset(admin: &Admin, output: Output, reset: Reset) -> anyhow::Result<()> {
    let Reset { group, to, topic, partition, share, dry_run, consent } = reset;
    let moves = admin.plan_reset(&group, topic.as_deref(), &partition, to).await?;
    if !dry_run {
        consent.ask(|text| {
            text.line(format_args!("This replaces the offsets of group {group}:"));
            tabulate(&moves, text);
        })?;
        if share {
            admin.reset_share_group(&group, &moves).await?;
        } else {
            admin.reset(&group, &moves).await?;
        }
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

async fn delete_offsets(
    admin: &Admin,
    output: Output,
    id: &str,
    topic: &str,
    consent: &Confirmation,
) -> anyhow::Result<()> {
    let partitions = admin.describe_group(id).await?.partitions.into_iter();
    let indexes = Vec::from_iter(
        partitions.filter(|it| it.topic == topic && it.committed.is_some()).map(|it| it.partition),
    );
    ensure!(!indexes.is_empty(), "group {id} has no offsets in topic {topic}");
    let offsets = format!("{} of group {id} in topic {topic}", count(indexes.len(), "offset"));
    consent.ask(|text| text.line(format_args!("This deletes {offsets} for good.")))?;
    admin.delete_offsets(id, topic, &indexes).await?;
    output.show(&json!({ "id": id, "topic": topic, "partitions": indexes }), |text| {
        text.line(format_args!("Deleted {offsets}."))
    })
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
