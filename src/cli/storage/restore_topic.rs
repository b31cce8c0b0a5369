//! `klamm storage restore-topic`: reads one topic from backups, and produces it to a new topic.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use tokio::sync::mpsc;

use super::dump::for_each_batch;
use crate::admin::{NewRecord, NewTopic, Outbox, StoredRecord, Writer};
use crate::base::types::Offset;
use crate::cli::connect::{Options, assignment};
use crate::cli::output::{count, list, note};
use crate::cli::terminal::Progress;
use crate::cluster::metadata::Topic;
use crate::cluster::quorum;
use crate::protocol::batch::Codec;
use crate::storage::store::LocalDisk;
use crate::storage::{LockedDirectory, StoredLog, backup, check_directory};

const CHUNK_BYTES: usize = 1 << 20;
/// What a record takes in memory beside its bytes.
const RECORD_OVERHEAD_BYTES: usize = 128;
/// The settings that begin so would refuse the old records, change their timestamps, or belong to the
/// old topic's replicas.
const LEFT_OUT: [&str; 4] =
    ["message.timestamp.", "confluent.", "leader.replication.", "follower.replication."];

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    topic: String,
    /// A node's backup; repeat this until the backups have every partition, and a controller's is among them
    #[arg(long, value_name = "DIR", required = true)]
    from: Vec<PathBuf>,
    /// The topic to create
    #[arg(long = "as", value_name = "NAME")]
    new_name: String,
    /// A setting of the new topic, in place of the old one's
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    config: Vec<(String, String)>,
    #[command(flatten)]
    options: Options,
}

pub(super) fn run(
    Arguments { topic, from, new_name, config, options }: Arguments,
) -> anyhow::Result<()> {
    let dirs = from.iter().map(|it| backup::directories(it)).collect::<anyhow::Result<Vec<_>>>()?;
    let dirs = Vec::from_iter(dirs.into_iter().flatten());
    let old = find_topic(&dirs, &topic)?;
    let logs = longest_logs(&dirs, &old)?;
    let kept =
        old.overrides.iter().filter(|(name, _)| !LEFT_OUT.iter().any(|it| name.starts_with(it)));
    let settings =
        kept.map(|(name, value)| (name.to_string(), value.to_string())).chain(config).collect();
    let partitions = Some(old.partitions.len() as i32);
    let new = NewTopic { name: new_name.clone(), partitions, replication_factor: None, settings };

    options.run(async |admin, output| {
        admin.create_topic(&new).await?;
        let mut writer = Writer::open(admin, &new_name).await?;
        writer.fit_batches_to_topic().await?;
        let (sender, mut chunks) = mpsc::channel(2);
        let outbox = writer.outbox.clone();
        let reading = tokio::task::spawn_blocking(move || read(&logs, &sender, &outbox));
        let mut progress = Progress::new();
        let incomplete =
            || format!("topic {new_name} is incomplete; delete it, and run this again");
        while let Some(records) = chunks.recv().await {
            writer.write(records).await.with_context(incomplete)?;
            progress.show(count(writer.written, "record"));
        }
        drop(progress);
        let left_out = reading.await?.with_context(incomplete)?;
        if left_out > 0 {
            note(format_args!(
                "Left out {} of open or aborted transactions.",
                count(left_out, "record")
            ));
        }
        let line = format!(
            "Restored {} of topic {topic} as topic {new_name}.",
            count(writer.written, "record")
        );
        output
            .show(&json!({ "topic": new_name, "written": writer.written }), |text| text.line(line))
    })
}

/// The topic as the newest metadata has it.
fn find_topic(dirs: &[LockedDirectory], name: &str) -> anyhow::Result<Arc<Topic>> {
    let mut images = Vec::new();
    for locked in dirs.iter().filter(|locked| locked.holds_metadata()) {
        images.push(quorum::stored_image(&*LocalDisk::inspect(
            &locked.path.join("raft"),
            quorum::FAMILIES,
        )?)?);
    }
    let image = images.into_iter().max_by_key(|image| image.version);
    let image =
        image.context("only a controller's backup names the topics; add one with --from")?;
    let topic = image.topic(name).with_context(|| format!("the backup has no topic {name}"))?;
    if image.tiers.logs.keys().any(|id| id.topic == topic.id) {
        note(
            "warning: the topic is tiered, and only its local part is restored; see `klamm storage recover`",
        );
    }
    Ok(topic.clone())
}

/// For each partition, the intact replica that goes furthest in the latest leader epoch. A deposed
/// leader's may be longer, and yet lack acknowledged records.
fn longest_logs(
    dirs: &[LockedDirectory],
    topic: &Topic,
) -> anyhow::Result<BTreeMap<i32, StoredLog>> {
    let mut longest: BTreeMap<i32, (_, StoredLog)> = BTreeMap::new();
    for locked in dirs {
        let checked = check_directory(locked)?;
        if checked.is_damaged() {
            bail!("{} is damaged; leave that backup out", locked.path.display());
        }
        for (id, log) in checked.logs()?.into_iter().filter(|(id, _)| id.topic == topic.id) {
            let offset = log.offsets()?.end;
            let end = (log.header_at(Offset(offset.0 - 1))?.map(|it| it.leader_epoch()), offset);
            if longest.get(&id.index).is_none_or(|(other, _)| *other < end) {
                longest.insert(id.index, (end, log));
            }
        }
    }
    let missing = (0..topic.partitions.len() as i32).filter(|index| !longest.contains_key(index));
    let missing = Vec::from_iter(missing.take(10));
    ensure!(
        missing.is_empty(),
        "these backups lack the partitions {}; add other brokers' with --from",
        list(&missing)
    );
    Ok(longest.into_iter().map(|(index, (_, log))| (index, log)).collect())
}

/// Sends the committed records in chunks. Returns how many others there are.
fn read(
    logs: &BTreeMap<i32, StoredLog>,
    chunks: &mpsc::Sender<Vec<NewRecord>>,
    outbox: &Outbox,
) -> anyhow::Result<i64> {
    let (mut records, mut bytes, mut left_out) = (Vec::new(), 0, 0);
    for (&index, log) in logs {
        left_out += for_each_batch(log, false, |start, batch| {
            // A record may fit the topic's `max.message.bytes` only if it is compressed again.
            let codec = batch.header.codec()?;
            if codec != Codec::None {
                outbox.compress_with(codec);
            }
            batch.for_each_record(|record| {
                if batch.offset_of(&record) >= start {
                    let StoredRecord { timestamp, key, value, headers, .. } =
                        StoredRecord::whole(index, 0, &record);
                    bytes += RECORD_OVERHEAD_BYTES + record.value.map_or(0, <[u8]>::len);
                    records.push(NewRecord {
                        partition: Some(index),
                        timestamp: Some(timestamp),
                        key,
                        value,
                        headers,
                    });
                }
                Ok(())
            })?;
            if bytes >= CHUNK_BYTES {
                bytes = 0;
                chunks.blocking_send(std::mem::take(&mut records))?;
            }
            Ok(())
        })?;
    }
    chunks.blocking_send(records)?;
    Ok(left_out)
}
