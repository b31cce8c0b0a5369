//! The commands of `klamm storage` that ask a running cluster about its bucket.

use std::process::ExitCode;

use chrono::{DateTime, SecondsFormat};

use crate::admin::BucketStatus;
use crate::cli::connect::Options;
use crate::cli::output::{Text, age, count, size};
use crate::protocol::bucket::{RestoreRequest, Restored, TieredTopic};

/// The exit code, which is that of `klamm status` for a warning.
const HAS_PROBLEMS: u8 = 3;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Show what the bucket has of each tiered topic, and why anything fails
    ///
    /// Exits with 3 if something does.
    Status {
        /// Show the offsets of this topic's partitions
        topic: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Upload all committed records, the groups' offsets and the metadata now
    Sync(Options),
    /// List the backups in the bucket, one for each cluster that has used it
    List(Options),
    /// Bring a lost cluster's topics, settings and group offsets back from the bucket
    ///
    /// It changes nothing that this cluster has, so it can be run again. Exits with 3 if something
    /// could not be brought back.
    Recover {
        /// A name from `klamm storage list`, if more than one could be meant
        #[arg(long, value_name = "NAME")]
        backup: Option<String>,
        /// Only this topic, which may be one that this cluster has deleted
        #[arg(long, value_name = "NAME")]
        topic: Option<String>,
        /// Give the topic another name
        #[arg(long = "as", value_name = "NAME", requires = "topic")]
        new_name: Option<String>,
        #[command(flatten)]
        options: Options,
    },
}

pub(super) fn run(command: Command) -> anyhow::Result<ExitCode> {
    let has_problems = match command {
        Command::Status { topic, options } => options.run(async |admin, output| {
            let mut status = admin.bucket_status(true).await?;
            if let Some(name) = &topic {
                status.topics.retain(|topic| topic.name == *name);
                anyhow::ensure!(!status.topics.is_empty(), "there is no tiered topic {name}");
            }
            output.show(&status, |text| describe_status(text, &status, topic.is_some()))?;
            Ok(!status.unreachable.is_empty()
                || status.brokers.iter().any(|it| !it.faults.is_empty()))
        })?,
        Command::Sync(options) => options.run(async |admin, output| {
            admin.sync_bucket().await?;
            let topics = admin.bucket_status(true).await?.topics;
            let bytes = size(topics.iter().map(|topic| topic.bytes).sum());
            let tiered = count(topics.len(), "tiered topic");
            output
                .show(&topics, |text| text.line(format!("The bucket has {bytes} of {tiered}.")))?;
            Ok(false)
        })?,
        Command::List(options) => options.run(async |admin, output| {
            let backups = admin.list_backups().await?;
            let rows = backups.iter().map(|it| {
                let own = if it.is_own { " (this one)" } else { "" };
                let cluster = format!("{}{own}", it.cluster_id);
                [it.name.clone(), cluster, time(it.time), it.topics.to_string(), size(it.bytes)]
            });
            output.show(&backups, |text| {
                text.table(["BACKUP", "CLUSTER", "TIME", "TOPICS", "SIZE"], rows)
            })?;
            Ok(false)
        })?,
        Command::Recover { backup, topic, new_name, options } => {
            options.run(async |admin, output| {
                let restored =
                    admin.restore_from_bucket(RestoreRequest { backup, topic, new_name }).await?;
                output.show(&restored, |text| describe_restored(text, &restored))?;
                Ok(!restored.problems.is_empty())
            })?
        }
    };
    Ok(if has_problems { HAS_PROBLEMS.into() } else { ExitCode::SUCCESS })
}

fn time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn describe_status(text: &mut Text, status: &BucketStatus, shows_partitions: bool) {
    let BucketStatus { brokers, topics, unreachable } = status;
    match brokers.iter().find_map(|it| it.url.as_ref().map(|url| (url, &it.backup))) {
        Some((url, Some(backup))) => text.line(format!("This cluster's backup is {url}/{backup}.")),
        Some((url, None)) => text.line(format!("This cluster has yet to write to {url}.")),
        None => text.line("Tiered storage is off. Set remote.log.storage.url on every broker."),
    }
    if brokers.iter().any(|broker| broker.url.is_some()) {
        text.line("");
        let rows = brokers.iter().map(|it| {
            let waited = if it.pending_ms == 0 { "-".to_owned() } else { age(it.pending_ms) };
            [it.broker.to_string(), size(it.pending_bytes), waited]
        });
        text.table(["BROKER", "TO UPLOAD", "WAITING FOR"], rows);
        text.line("");
    }
    if shows_partitions {
        describe_partitions(text, topics);
    } else if !topics.is_empty() {
        let rows = topics
            .iter()
            .map(|it| [it.name.clone(), it.partitions.len().to_string(), size(it.bytes)]);
        text.table(["TOPIC", "PARTITIONS", "IN THE BUCKET"], rows);
    }
    let borrowed_bytes = topics.iter().map(|topic| topic.borrowed_bytes).sum();
    if borrowed_bytes > 0 {
        let bytes = size(borrowed_bytes);
        text.line(format!(
            "{bytes} is still being copied from another backup. Do not delete that yet."
        ));
    }
    for broker in brokers {
        for fault in &broker.faults {
            text.line(format!("Broker {}: {}: {}", broker.broker, fault.kind, fault.cause));
        }
    }
    for broker in unreachable {
        text.line(format!("Broker {broker} does not answer."));
    }
}

fn describe_partitions(text: &mut Text, topics: &[TieredTopic]) {
    let rows = topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            [topic.name.clone(), it.partition.to_string(), it.start.to_string(), it.end.to_string()]
        })
    });
    text.table(["TOPIC", "PARTITION", "START", "END"], rows);
}

fn describe_restored(text: &mut Text, restored: &Restored) {
    let Restored { backup, topics, empty_topics, groups, problems } = restored;
    text.line(format!("Recovered from backup {}, as of {}.", backup.name, time(backup.time)));
    if !topics.is_empty() {
        text.line("");
        describe_partitions(text, topics);
        text.line("");
        text.line("Records from each END on were not uploaded, and new ones get those offsets.");
    }
    if !empty_topics.is_empty() {
        let names = empty_topics.join(", ");
        text.line(format!("These topics had no records in the bucket, and are empty: {names}"));
    }
    text.line(format!("Committed the offsets of {}.", count(groups.len(), "group")));
    for problem in problems {
        text.line(format!("Not recovered: {problem}"));
    }
}
