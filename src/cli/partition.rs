//! `klamm partition`: lists partitions, moves their replicas, and elects their leaders.

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::json;

use super::balance::follow;
use super::connect::Options;
use super::output::{Output, Text, count, list, optional, size};
use super::terminal::Confirmation;
use crate::admin::{Admin, Assignment, Partition};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the partitions of all topics
    List(Filter),
    /// Move partitions to other brokers, or to another directory of one broker
    Move(Move),
    /// Cancel moves between brokers
    Cancel(Selection),
    /// Give the lead back to each partition's first replica
    Elect(Election),
}

#[derive(clap::Args)]
struct Filter {
    /// Only those with a replica on this broker
    #[arg(long, value_name = "ID")]
    broker: Option<i32>,
    /// Only those without a leader, or with a replica out of sync
    #[arg(long)]
    unhealthy: bool,
    /// Also those of the internal topics
    #[arg(long)]
    internal: bool,
}

#[derive(clap::Args)]
struct Selection {
    topic: String,
    /// Only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
}

#[derive(clap::Args)]
struct Move {
    #[command(flatten)]
    selection: Selection,
    /// The new replicas, separated by commas; the first is the preferred leader
    #[arg(long, value_name = "BROKERS", value_delimiter = ',', required_unless_present = "dir")]
    to: Vec<i32>,
    /// Show progress until they have moved
    #[arg(long)]
    wait: bool,
    /// One of that broker's log.dirs
    #[arg(long, value_name = "PATH", requires = "broker", conflicts_with_all = ["to", "wait"])]
    dir: Option<String>,
    #[arg(long, value_name = "ID", requires = "dir")]
    broker: Option<i32>,
}

#[derive(clap::Args)]
struct Election {
    /// [default: all topics]
    topic: Option<String>,
    /// Only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Give partitions that have no leader one that is out of sync, which loses records
    #[arg(long)]
    unclean: bool,
    #[command(flatten)]
    consent: Confirmation,
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List(filter) => list_all(admin, output, filter).await,
        Command::Move(arguments) => move_replicas(admin, output, arguments).await,
        Command::Cancel(selection) => cancel(admin, output, selection).await,
        Command::Elect(arguments) => elect(admin, output, arguments).await,
    })
}

#[derive(Serialize)]
struct Listed<'a> {
    topic: &'a str,
    #[serde(flatten)]
    partition: &'a Partition,
}

async fn list_all(admin: &Admin, output: Output, filter: Filter) -> anyhow::Result<()> {
    let topics = admin.list_topics(filter.internal).await?;
    let all = topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| Listed { topic: &topic.name, partition })
    });
    let listed = Vec::from_iter(all.filter(|Listed { partition: it, .. }| {
        let is_healthy = it.leader.is_some() && it.missing().next().is_none();
        !(filter.unhealthy && is_healthy)
            && filter.broker.is_none_or(|id| it.replicas.contains(&id))
    }));
    let rows = listed.iter().map(|&Listed { topic, partition: it }| {
        [
            topic.to_owned(),
            it.partition.to_string(),
            optional(it.leader),
            list(&it.replicas),
            list(&it.isr),
            list(&it.adding),
            optional(it.size_bytes.map(size)),
        ]
    });
    output.show(&listed, |text| {
        text.table(["TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "ADDING", "SIZE"], rows)
    })
}

async fn move_replicas(
    admin: &Admin,
    output: Output,
    Move { selection, to, wait, dir, broker }: Move,
) -> anyhow::Result<()> {
    let topic = admin.topic(&selection.topic).await?.select(&selection.partition)?;
    let name = &topic.name;
    if let Some((dir, broker)) = dir.zip(broker) {
        let held = topic.partitions.iter().filter(|it| it.replicas.contains(&broker));
        let indexes = Vec::from_iter(held.map(|it| it.partition));
        ensure!(!indexes.is_empty(), "broker {broker} has no such replica");
        admin.move_to_directory(broker, (name, indexes.clone()), &dir).await?;
        let line = format!(
            "Moving {} to {dir}; see `klamm broker dirs {broker}`.",
            count(indexes.len(), "replica")
        );
        return output
            .show(&json!({ "topic": name, "partitions": indexes }), |text| text.line(line));
    }
    let moves = topic.partitions.iter().map(|it| Assignment {
        partition: it.partition,
        from: it.replicas.clone(),
        to: to.clone(),
    });
    let moves = Vec::from_iter(moves);
    admin.reassign(name, moves.iter().map(|it| (it.partition, Some(&it.to[..])))).await?;
    if wait {
        until_moved(admin, name).await?;
    }
    output.show(&moves, |text| describe_moves(&moves, wait, text))
}

pub(super) async fn until_moved(admin: &Admin, topic: &str) -> anyhow::Result<()> {
    follow(admin, |balance| {
        let left = balance.moving.iter().filter(|it| it.topic == topic).count();
        Ok((left > 0).then(|| format!("{} moving", count(left, "partition"))))
    })
    .await?;
    Ok(())
}

pub(super) fn describe_moves(moves: &[Assignment], are_done: bool, text: &mut Text) {
    let rows = moves.iter().map(|it| [it.partition.to_string(), list(&it.from), list(&it.to)]);
    text.table(["PARTITION", "FROM", "TO"], rows);
    text.line(if are_done { "They have moved." } else { "They are moving; see `klamm balance`." });
    text.line("The balancer leaves them there, unless balancer.override.manual is true.");
}

async fn cancel(
    admin: &Admin,
    output: Output,
    Selection { topic, partition }: Selection,
) -> anyhow::Result<()> {
    let moving = admin
        .balance()
        .await?
        .moving
        .into_iter()
        .filter(|it| it.topic == topic)
        .map(|it| it.partition);
    let indexes =
        Vec::from_iter(moving.filter(|index| partition.is_empty() || partition.contains(index)));
    ensure!(!indexes.is_empty(), "no such partition of {topic} is moving");
    admin.reassign(&topic, indexes.iter().map(|&index| (index, None))).await?;
    let line = format!("Cancelled {}.", count(indexes.len(), "move"));
    output.show(&json!({ "topic": topic, "partitions": indexes }), |text| text.line(line))
}

async fn elect(
    admin: &Admin,
    output: Output,
    Election { topic, partition, unclean, consent }: Election,
) -> anyhow::Result<()> {
    let mut selected = None;
    if let Some(name) = &topic {
        let partitions = admin.topic(name).await?.select(&partition)?.partitions;
        selected = Some((name.as_str(), Vec::from_iter(partitions.iter().map(|it| it.partition))));
    }
    if unclean {
        consent.ask(|text| text.line("This lets replicas lead that are out of sync. The records that they lack are lost for good."))?;
    }
    let elections = admin.elect_leaders(selected, unclean).await?;
    let rows = elections.iter().map(|it| {
        [
            it.topic.clone(),
            it.partition.to_string(),
            it.error.clone().unwrap_or("elected".to_owned()),
        ]
    });
    output.show(&elections, |text| {
        if elections.is_empty() {
            text.line("No partition needs an election.")
        } else {
            text.table(["TOPIC", "PARTITION", "RESULT"], rows)
        }
    })?;
    elections
        .iter()
        .all(|it| it.error.is_none())
        .then_some(())
        .context("some partitions have no new leader")
}
