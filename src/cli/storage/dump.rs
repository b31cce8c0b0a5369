//! `klamm storage dump`: prints the records in the data directories of a stopped node.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Buf;

use super::{DAMAGED, describe, read_topic_names};
use crate::admin::StoredRecord;
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cli::output::{self, Text, count};
use crate::cli::serve::Settings;
use crate::protocol::batch::Batch;
use crate::storage::{LockedDirectory, StoredLog, Uncommitted, check_directory};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// A topic's name or id. Without this, the partitions are listed.
    #[arg(long, allow_hyphen_values = true)]
    topic: Option<String>,
    /// Only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',', requires = "topic")]
    partition: Vec<i32>,
    /// Also print the records of open and aborted transactions
    #[arg(long, requires = "topic")]
    uncommitted: bool,
}

/// A batch does not say which partition it belongs to.
const UNKNOWN_PARTITION: i32 = -1;

type Logs = BTreeMap<PartitionId, StoredLog>;
type Names = BTreeMap<TopicId, Arc<str>>;

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let locked_dirs = LockedDirectory::take_used(&arguments.settings.load()?)?;
    let names = read_topic_names(&locked_dirs).unwrap_or_else(|error| {
        output::note(format_args!(
            "Topics go by their ids, since the metadata is unreadable: {error}"
        ));
        Names::new()
    });
    let mut logs = Logs::new();
    let mut code = ExitCode::SUCCESS;
    for locked in &locked_dirs {
        let checked = check_directory(locked)?;
        if checked.is_damaged() {
            for line in describe(&checked, &names) {
                output::note(line);
            }
            code = DAMAGED.into();
        }
        for (id, log) in checked.logs()? {
            // A move between directories that was cut short leaves two logs.
            if logs.get(&id).is_none_or(|other| other.generation < log.generation) {
                logs.insert(id, log);
            }
        }
    }
    let printed = match &arguments.topic {
        None => list_partitions(&logs, &names),
        Some(topic) => print_topic(&logs, &names, topic, arguments),
    };
    match printed {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().is_some_and(output::is_broken_pipe) => Ok(code),
        other => other.map(|()| code),
    }
}

fn list_partitions(logs: &Logs, names: &Names) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for (id, log) in logs {
        let name = output::optional(names.get(&id.topic));
        let offsets = log.offsets()?;
        let start = offsets.start.to_string();
        let end = offsets.end.to_string();
        rows.push([name, id.topic.to_string(), id.index.to_string(), start, end]);
    }
    rows.sort_by(|one, other| one[0].cmp(&other[0]));
    let mut text = Text::default();
    text.table(["TOPIC", "ID", "PARTITION", "START", "END"], rows);
    Ok(output::print(text.as_str().as_bytes())?)
}

fn print_topic(
    logs: &Logs,
    names: &Names,
    topic: &str,
    arguments: &Arguments,
) -> anyhow::Result<()> {
    let is_named = |id: TopicId| {
        names.get(&id).is_some_and(|name| **name == *topic) || id.to_string() == topic
    };
    let mut selected = Vec::from_iter(logs.iter().filter(|(id, _)| is_named(id.topic)));
    ensure!(!selected.is_empty(), "this node has no topic {topic}; leave out --topic to list them");
    for &index in &arguments.partition {
        let is_stored = selected.iter().any(|(id, _)| id.index == index);
        ensure!(is_stored, "this node has no partition {index} of topic {topic}");
    }
    selected.retain(|(id, _)| {
        arguments.partition.is_empty() || arguments.partition.contains(&id.index)
    });

    let mut out = BufWriter::new(io::stdout().lock());
    let mut left_out = 0;
    for (id, log) in selected {
        let print = |start, batch: &Batch| print_batch(&mut out, id.index, start, batch);
        left_out += for_each_batch(log, arguments.uncommitted, print)?;
    }
    out.flush()?;
    if left_out > 0 {
        let records = count(left_out, "record");
        output::note(format_args!(
            "Left out {records} of open or aborted transactions; see --uncommitted."
        ));
    }
    Ok(())
}

/// Gives `visit` the log start offset, and each batch of records. Returns how many records it has left
/// out because they are not committed.
pub(super) fn for_each_batch(
    log: &StoredLog,
    with_uncommitted: bool,
    mut visit: impl FnMut(Offset, &Batch) -> anyhow::Result<()>,
) -> anyhow::Result<i64> {
    let hidden = if with_uncommitted { Uncommitted::default() } else { log.uncommitted()? };
    let start = log.cleanup_offsets()?.log_start_offset;
    let (mut left_out, mut visited) = (0, Ok(()));
    log.scan(start, |batch| {
        if batch.header.is_control() {
            return true;
        }
        if hidden.contains(&batch.header) {
            left_out += i64::from(batch.header.record_count());
            return true;
        }
        visited = visit(start, &batch);
        visited.is_ok()
    })?;
    visited.map(|()| left_out)
}

/// `klamm storage dump-file`. The file holds batches as they go on the wire.
pub(super) fn print_file(file: &Path) -> anyhow::Result<()> {
    let print = || {
        let mut input = BufReader::new(File::open(file)?);
        let mut out = BufWriter::new(io::stdout().lock());
        while !input.fill_buf()?.is_empty() {
            // A batch begins with its base offset, and the length of the rest.
            let mut bytes = vec![0; 12];
            input.read_exact(&mut bytes)?;
            input.by_ref().take((&bytes[8..]).get_u32().into()).read_to_end(&mut bytes)?;
            let batch = Batch::from_fetch(bytes.into())?.pop().filter(Batch::is_intact);
            let batch = batch.context("it is damaged, or holds no record batches")?;
            if !batch.header.is_control() {
                print_batch(&mut out, UNKNOWN_PARTITION, Offset(0), &batch)?;
            }
        }
        anyhow::Ok(out.flush()?)
    };
    match print() {
        Err(error) if error.downcast_ref().is_some_and(output::is_broken_pipe) => Ok(()),
        other => other.with_context(|| format!("cannot print {}", file.display())),
    }
}

/// Prints the records from `start` on. The log start offset may lie inside a batch.
fn print_batch(
    out: &mut impl Write,
    partition: i32,
    start: Offset,
    batch: &Batch,
) -> anyhow::Result<()> {
    let mut printed = io::Result::Ok(());
    batch.for_each_record(|record| {
        let offset = batch.offset_of(&record);
        if offset >= start && printed.is_ok() {
            let line = output::json(&StoredRecord::whole(partition, offset.0, &record));
            printed = line.map_err(io::Error::from).and_then(|line| writeln!(out, "{line}"));
        }
        Ok(())
    })?;
    Ok(printed?)
}
