//! `klamm topic`: lists, describes, creates, alters, truncates and deletes topics.

use std::collections::BTreeSet;

use anyhow::Context;
use kafka_protocol::ResponseError as Code;
use serde_json::json;

use super::connect::{Options, assignment};
use super::output::{Output, count, list, note, optional, size};
use super::partition::{describe_moves, until_moved};
use super::settings;
use super::terminal::{Confirmation, Progress};
use crate::admin::{Admin, NewTopic, Position, Topic, TopicSummary};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List topics
    List {
        /// Also list those that hold offsets and transactions
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's partitions, with their leaders, replicas and offsets
    Describe { topic: String },
    /// Create a topic
    Create {
        topic: String,
        /// [default: the broker's num.partitions]
        #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// [default: the broker's default.replication.factor]
        #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
        replication_factor: Option<i16>,
        /// A setting of the topic
        #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
        config: Vec<(String, String)>,
        /// Succeed, and change nothing, if it exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// Show the settings that a topic has of its own
    Config {
        topic: String,
        /// Also show those that follow a default
        #[arg(long)]
        all: bool,
    },
    /// Change a topic's settings, its number of partitions or its replication factor
    Alter(Alter),
    /// Delete a topic's oldest records
    Truncate {
        topic: String,
        /// The first record to keep: an offset, -N, an age such as 7d, a time, or latest for none
        #[arg(long, value_name = "POSITION", allow_negative_numbers = true)]
        before: Position,
        /// Only these partitions
        #[arg(short, long, value_name = "N", value_delimiter = ',')]
        partition: Vec<i32>,
        #[command(flatten)]
        consent: Confirmation,
    },
    /// Delete topics with all of their records
    Delete {
        #[arg(required = true, value_name = "TOPIC")]
        topics: Vec<String>,
        #[command(flatten)]
        consent: Confirmation,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
struct Alter {
    topic: String,
    /// Add partitions until there are this many; keys then map to other partitions
    #[arg(long, value_name = "COUNT", group = "change")]
    partitions: Option<i32>,
    /// Add or drop replicas until each partition has this many
    #[arg(long, value_name = "COUNT", group = "change", conflicts_with = "partitions", value_parser = clap::value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Show progress until the replicas have moved
    #[arg(long, requires = "replication_factor")]
    wait: bool,
    #[command(flatten)]
    changes: settings::Changes,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List { internal } => list_all(admin, output, internal).await,
        Command::Describe { topic } => describe(admin, output, &topic).await,
        Command::Create { topic, partitions, replication_factor, config, if_not_exists } => {
            let settings = config.into_iter().collect();
            let new = NewTopic { name: topic, partitions, replication_factor, settings };
            create(admin, output, &new, if_not_exists).await
        }
        Command::Config { topic, all } => {
            settings::show(output, admin.topic_settings(&topic).await?, "topic", all)
        }
        Command::Alter(arguments) => alter(admin, output, arguments).await,
        Command::Truncate { topic, before, partition, consent } => {
            truncate(admin, output, &topic, &partition, before, &consent).await
        }
        Command::Delete { topics, consent } => delete(admin, output, &topics, &consent).await,
    })
}

async fn list_all(admin: &Admin, output: Output, internal: bool) -> anyhow::Result<()> {
    let mut topics = admin.list_topics(internal).await?;
    if output.is_json {
        admin.fill_in_cleanup_policies(&mut topics).await?;
    }
    warn_of_unreachable(&topics);
    let topics: Vec<_> = topics.iter().map(Topic::summary).collect();
    let rows = topics.iter().map(|it| {
        [
            it.name.clone(),
            it.partitions.to_string(),
            it.replication_factor.to_string(),
            optional(it.offsets),
            optional(it.size_bytes.map(size)),
            state(it),
        ]
    });
    output.show(&topics, |text| {
        text.table(["TOPIC", "PARTITIONS", "REPLICAS", "OFFSETS", "SIZE", "STATE"], rows)
    })
}

/// The worst fault among the topic's partitions, with how many have it.
fn state(topic: &TopicSummary) -> String {
    let faults = [
        (topic.offline, "offline"),
        (topic.leader_unreachable, "with an unreachable leader"),
        (topic.under_replicated, "under-replicated"),
        (topic.replica_unreachable, "with an unreachable replica"),
    ];
    match faults.into_iter().find(|&(partitions, _)| partitions > 0) {
        Some((partitions, fault)) => format!("{partitions} {fault}"),
        None => "ok".to_owned(),
    }
}

fn warn_of_unreachable(topics: &[Topic]) {
    let brokers: BTreeSet<_> = topics.iter().flat_map(|topic| &topic.unreachable).collect();
    for id in brokers {
        note(format_args!(
            "warning: broker {id} counts as in sync, but does not answer; see `klamm status`"
        ));
    }
}

async fn describe(admin: &Admin, output: Output, name: &str) -> anyhow::Result<()> {
    let topic = admin.describe_topic(name).await?;
    warn_of_unreachable(std::slice::from_ref(&topic));
    let rows = topic.partitions.iter().map(|it| {
        [
            it.partition.to_string(),
            optional(it.leader),
            list(&it.replicas),
            list(&it.isr),
            optional(it.start_offset),
            optional(it.end_offset),
            optional(it.last_stable_offset),
            optional(it.size_bytes.map(size)),
        ]
    });
    output.show(&topic, |text| {
        text.line(format_args!("Topic {name}, with id {}", topic.id));
        text.line("");
        text.table(
            ["PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END", "STABLE", "SIZE"],
            rows,
        );
    })
}

async fn create(
    admin: &Admin,
    output: Output,
    new: &NewTopic,
    may_exist: bool,
) -> anyhow::Result<()> {
    let name = &new.name;
    let line = match admin.create_topic(new).await {
        Err(error) if may_exist && error.code() == Some(Code::TopicAlreadyExists) => None,
        Err(error) => return Err(error.into()),
        // A user who may not describe the topic's settings is not told its number of partitions.
        Ok(created) if created.partitions < 0 => Some(format!("Created topic {name}.")),
        Ok(created) => Some(format!(
            "Created topic {name}, with {} of {}.",
            count(created.partitions, "partition"),
            count(created.replication_factor, "replica")
        )),
    };
    let result = json!({ "name": name, "created": line.is_some() });
    output.show(&result, |text| text.line(line.unwrap_or(format!("Topic {name} exists already."))))
}

async fn alter(admin: &Admin, output: Output, arguments: Alter) -> anyhow::Result<()> {
    let Alter { topic, partitions, replication_factor, wait, changes, consent } = arguments;
    let (topic, changes) = (topic.as_str(), changes.by_name());
    let moves = match replication_factor {
        Some(factor) => admin.plan_replication_factor(topic, factor.into()).await?,
        None => Vec::new(),
    };
    if moves.iter().any(|it| it.to.len() < it.from.len()) {
        consent.ask(|text| {
            text.line(format_args!(
                "This deletes replicas of topic {topic}, so that it survives fewer failures."
            ))
        })?;
    }
    // Settings come first, since they can be changed back. Added partitions cannot be removed.
    if !changes.is_empty() {
        admin.change_topic_settings(topic, &changes).await?;
    }
    if let Some(partitions) = partitions {
        let failure = if changes.is_empty() {
            "cannot add partitions"
        } else {
            "only the settings were changed"
        };
        admin.grow_topic(topic, partitions).await.context(failure)?;
    }
    if !moves.is_empty() {
        admin.reassign(topic, moves.iter().map(|it| (it.partition, Some(&it.to[..])))).await?;
    }
    if wait {
        until_moved(admin, topic).await?;
    }
    let result =
        json!({ "name": topic, "partitions": partitions, "settings": changes, "moves": moves });
    output.show(&result, |text| {
        text.line(format_args!("Changed topic {topic}."));
        if !moves.is_empty() {
            describe_moves(&moves, wait, text);
        }
    })
}

async fn truncate(
    admin: &Admin,
    output: Output,
    name: &str,
    partitions: &[i32],
    before: Position,
    consent: &Confirmation,
) -> anyhow::Result<()> {
    let mut positions = admin.locate(&admin.topic(name).await?.select(partitions)?, before).await?;
    positions.retain(|_, it| it.offset > it.start);
    // Some of these offsets may be gaps left by compaction, or transaction markers.
    let records: i64 = positions.values().map(|it| it.offset - it.start).sum();
    if records > 0 {
        consent.ask(|text| {
            text.line(format_args!(
                "This deletes up to {} of topic {name} for good:",
                count(records, "record")
            ));
            let rows = positions.iter().map(|(&index, it)| {
                [index.into(), it.start, it.offset - 1].map(|it| it.to_string())
            });
            text.table(["PARTITION", "FIRST", "LAST"], rows);
        })?;
    }
    let mut progress = Progress::new();
    for (done, (&index, position)) in positions.iter().enumerate() {
        progress.show(format_args!("{done} of {} partitions", positions.len()));
        admin.delete_records(name, index, position.offset).await?;
    }
    drop(progress);
    let line = format!("Deleted up to {} of topic {name}.", count(records, "record"));
    output.show(&json!({ "name": name, "deleted": records }), |text| text.line(line))
}

async fn delete(
    admin: &Admin,
    output: Output,
    names: &[String],
    consent: &Confirmation,
) -> anyhow::Result<()> {
    let mut topics = Vec::new();
    for name in names {
        topics.push(admin.topic(name).await?);
    }
    admin.fill_in_offsets(&mut topics).await;
    if output.is_json {
        admin.fill_in_cleanup_policies(&mut topics).await?;
    }
    let summaries: Vec<_> = topics.iter().map(|topic| topic.summary()).collect();
    let groups = if consent.will_ask() { admin.groups_reading(names).await? } else { Vec::new() };
    consent.ask(|text| {
        text.line("This deletes for good:");
        let rows = summaries.iter().map(|it| {
            let readers = groups.iter().filter(|group| group.topics.contains(&it.name));
            [
                it.name.clone(),
                it.partitions.to_string(),
                optional(it.offsets),
                optional(it.size_bytes.map(size)),
                list(readers.map(|group| &group.id)),
            ]
        });
        text.table(["TOPIC", "PARTITIONS", "OFFSETS", "SIZE", "READ-BY"], rows);
    })?;
    let mut progress = Progress::new();
    for (done, topic) in topics.iter().enumerate() {
        progress.show(format_args!("{done} of {} topics", topics.len()));
        let stopped = || format!("stopped at topic {}", topic.name);
        admin.delete_topic(topic).await.with_context(stopped)?;
    }
    drop(progress);
    output.show(&summaries, |text| {
        for name in names {
            text.line(format_args!("Deleted topic {name}."));
        }
    })
}
