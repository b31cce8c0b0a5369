//! `klamm consume`: prints a topic's records, without joining a group.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat};
use serde::Serialize;

use super::connect::Options;
use super::output::{escaped, json, list, note};
use super::terminal::Progress;
use crate::admin::{Decoded, DecodedParts, Decoder, Filter, Position, Reader, StoredRecord};
use crate::protocol::batch::Record;

/// How long a fetch waits for records, after one that brought none.
const IDLE_WAIT: Duration = Duration::from_millis(500);
/// How often `--follow` looks for new partitions, and for transactions that hold it up.
const FOLLOW_CHECK_INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(super) struct Arguments {
    topic: String,
    /// Where to begin in each partition: earliest, latest, an offset, -N, an age such as 15m, or a
    /// time
    #[arg(
        long,
        value_name = "POSITION",
        default_value = "earliest",
        allow_negative_numbers = true
    )]
    from: Position,
    /// Only these partitions
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Wait for new records, in place of stopping at the end
    #[arg(short, long)]
    follow: bool,
    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Also read the records of open and aborted transactions
    #[arg(long)]
    uncommitted: bool,
    /// Print each record's partition, offset, time, key and headers too
    #[arg(long, conflicts_with = "json")]
    table: bool,
    /// Print records that have a schema as their bytes, and not as JSON
    #[arg(long)]
    raw: bool,
    /// Only the records with this text in the key, the value or a header, ignoring case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json {
        partition_count: usize,
    },
    Table,
    /// Only the values, escaped for a terminal.
    Escaped,
    /// Only the values, byte for byte, for a pipe or a file.
    Raw,
}

#[derive(Serialize)]
struct JsonLine {
    #[serde(flatten)]
    record: StoredRecord,
    /// Tells `klamm produce` whether the record's partition means the same in another topic.
    partition_count: usize,
    /// The bytes stay beside these, so that `klamm produce` can copy the record exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    decoded_key: Option<Decoded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decoded_value: Option<Decoded>,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments {
        topic,
        from,
        partition,
        follow,
        limit,
        uncommitted,
        table,
        raw,
        filter,
        options,
    } = arguments;
    let consumed = options.run(async |admin, output| {
        let mut reader = Reader::open(admin, &topic, &partition, from, !uncommitted).await?;
        if follow {
            reader.ends.clear();
        }
        let is_terminal = io::stdout().is_terminal();
        let format = if output.is_json {
            Format::Json { partition_count: admin.topic(&topic).await?.partitions.len() }
        } else if table {
            Format::Table
        } else if is_terminal {
            Format::Escaped
        } else {
            Format::Raw
        };
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        if format == Format::Table {
            row(
                &mut out,
                ["PARTITION", "OFFSET", "TIME", "KEY", "HEADERS", "VALUE"].map(str::to_owned),
            )?;
        }
        let mut progress = (!is_terminal && !follow).then(Progress::new);
        let mut count = 0;
        let filter = filter.as_deref().map(Filter::new).transpose()?;
        let mut decoder = (!raw).then(Decoder::default);
        let mut wait = Duration::ZERO;
        let mut open_transactions = OpenTransactionWatch::default();
        let mut checked_at = Instant::now();
        while !reader.is_done() {
            out.flush()?;
            if follow && checked_at.elapsed() >= FOLLOW_CHECK_INTERVAL {
                checked_at = Instant::now();
                open_transactions.check(&reader);
                if partition.is_empty() {
                    reader.add_new_partitions(admin).await?;
                }
            }
            let fetched = reader.fetch(admin, wait).await?;
            for (index, missed) in &fetched.missed {
                note(format_args!(
                    "warning: {} of partition {index} were deleted before they could be read",
                    span(missed)
                ));
            }
            let mut has_seen_any = false;
            let mut printed = Ok(());
            let mut visit = |partition, offset, record: &Record<'_>, decoded: DecodedParts| {
                has_seen_any = true;
                if filter.as_ref().is_none_or(|filter| filter.matches(record, &decoded)) {
                    printed = print(&mut out, format, (partition, offset), record, decoded);
                    count += 1;
                }
                let stops = printed.is_err() || Some(count) == limit;
                if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let flow = loop {
                let flow = reader.visit_decoded(fetched.clone(), decoder.as_mut(), &mut visit)?;
                let Some(decoder) = decoder.as_mut().filter(|it| it.is_waiting()) else {
                    break flow;
                };
                if let Err(error) = decoder.load(admin).await {
                    note(format_args!("warning: some records are printed as bytes: {error}"));
                }
            };
            printed?;
            if flow.is_break() {
                break;
            }
            // A round ends when every leader has answered. So while records flow, no fetch may
            // wait, or an idle leader would hold up the busy ones.
            wait = if has_seen_any { Duration::ZERO } else { IDLE_WAIT };
            if let Some(progress) = &mut progress {
                let left = reader
                    .ends
                    .values()
                    .zip(reader.positions.values())
                    .map(|(end, at)| (end - at).max(0));
                progress.show(format_args!("{count} records, about {} to go", left.sum::<i64>()));
            }
        }
        out.flush()?;
        drop(progress);
        if !follow && Some(count) != limit {
            for (index, held) in reader.held_back() {
                note(format_args!(
                    "warning: an open transaction holds back {} of partition {index}; wait for it \
                     with --follow, or read them with --uncommitted",
                    span(&held)
                ));
            }
        }
        Ok(())
    });
    match consumed {
        // The program that reads the output, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().is_some_and(super::output::is_broken_pipe) => Ok(()),
        other => other,
    }
}

/// Tells the user of `--follow` about transactions that stay open. Short ones are normal.
#[derive(Default)]
struct OpenTransactionWatch {
    /// For each partition that is held back: at which offset, and for how many checks in a row.
    held: BTreeMap<i32, (i64, u32)>,
}

impl OpenTransactionWatch {
    fn check(&mut self, reader: &Reader) {
        let earlier = std::mem::take(&mut self.held);
        for (index, held) in reader.held_back() {
            let checks = match earlier.get(&index) {
                Some(&(offset, checks)) if offset == held.start => checks.saturating_add(1),
                _ => 1,
            };
            if checks == 2 {
                note(format_args!(
                    "Waiting for an open transaction that holds back {} of partition {index}.",
                    span(&held)
                ));
            }
            self.held.insert(index, (held.start, checks));
        }
    }
}

fn span(offsets: &Range<i64>) -> String {
    format!("offsets {} to {}", offsets.start, offsets.end - 1)
}

fn print(
    out: &mut impl Write,
    format: Format,
    (partition, offset): (i32, i64),
    record: &Record<'_>,
    decoded: DecodedParts,
) -> io::Result<()> {
    let [key, value] = decoded.or_stored(record);
    let text = |bytes: Option<&[u8]>| bytes.map_or("-".to_owned(), escaped);
    match format {
        Format::Raw => out.write_all(value.unwrap_or_default()).and_then(|()| out.write_all(b"\n")),
        Format::Escaped => writeln!(out, "{}", escaped(value.unwrap_or_default())),
        Format::Json { partition_count } => {
            let record = StoredRecord::whole(partition, offset, record);
            let DecodedParts { decoded_key, decoded_value } = decoded;
            writeln!(
                out,
                "{}",
                json(&JsonLine { record, partition_count, decoded_key, decoded_value })?
            )
        }
        Format::Table => {
            let millis = record.timestamp.0;
            let time = match DateTime::from_timestamp_millis(millis) {
                Some(time) if millis >= 0 => time.to_rfc3339_opts(SecondsFormat::Millis, true),
                _ => "-".to_owned(),
            };
            let headers = list(
                record.headers().map(|(name, value)| format!("{}={}", escaped(name), text(value))),
            );
            row(
                out,
                [partition.to_string(), offset.to_string(), time, text(key), headers, text(value)],
            )
        }
    }
}

/// Prints a row of `--table`. The widths are fixed, since rows are printed as they arrive.
fn row(
    out: &mut impl Write,
    [partition, offset, time, key, headers, value]: [String; 6],
) -> io::Result<()> {
    writeln!(out, "{partition:>9}  {offset:>10}  {time:24}  {key:16}  {headers:16}  {value}")
}
