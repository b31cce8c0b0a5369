//! `klamm consume`: prints the records of topics. It can use a group's offsets, but never joins one.

mod print;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;

use super::connect::Options;
use super::output::{Output, note};
use super::terminal::Progress;
use crate::admin::{Admin, DecodedParts, Decoder, Fetched, Filter, Position, Reader};
use crate::protocol::batch::Record;
use print::{Format, Origin, Printer};

/// How long a fetch waits for records, after one that brought none.
const IDLE_WAIT: Duration = Duration::from_millis(500);
/// How often offsets are committed, and `--follow` looks for new partitions and for transactions that
/// hold it up.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,
    /// Where to begin in each partition: earliest, latest, an offset, -N, an age such as 15m, or a
    /// time
    #[arg(
        long,
        value_name = "POSITION",
        default_value = "earliest",
        allow_negative_numbers = true
    )]
    from: Position,
    /// Where to stop in each partition; the record at that position is not printed
    #[arg(long, value_name = "POSITION", allow_negative_numbers = true, conflicts_with = "follow")]
    until: Option<Position>,
    /// Begin at this group's offsets, where it has some, and commit what was read
    #[arg(short, long)]
    group: Option<String>,
    /// Commit nothing, to see what the group reads next
    #[arg(long, requires = "group")]
    peek: bool,
    /// Only the records with exactly this key
    #[arg(short, long)]
    key: Option<String>,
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

/// One of the topics.
struct Source<'a> {
    origin: Origin<'a>,
    /// What follows a partition's number in a message. It is empty if there is only one topic.
    of_topic: String,
    reader: Reader,
    open_transactions: OpenTransactionWatch,
    /// The positions at the latest commit.
    committed: BTreeMap<i32, i64>,
}

/// Prints those of the fetched records that the flags select.
struct Sink<'a> {
    arguments: &'a Arguments,
    printer: Printer,
    filter: Option<Filter>,
    decoder: Option<Decoder>,
    printed: u64,
    /// Whether the latest round has brought a record, printed or not.
    has_seen_any: bool,
}

pub(super) fn run(mut arguments: Arguments) -> anyhow::Result<()> {
    arguments.topics.sort();
    arguments.topics.dedup();
    match arguments.options.run(async |admin, output| consume(admin, output, &arguments).await) {
        // The program that reads the output, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().is_some_and(super::output::is_broken_pipe) => Ok(()),
        other => other,
    }
}

async fn consume(admin: &Admin, output: Output, arguments: &Arguments) -> anyhow::Result<()> {
    let mut sources = open(admin, arguments).await?;
    let is_terminal = io::stdout().is_terminal();
    let format = if output.is_json {
        Format::Json
    } else if arguments.table {
        Format::Table
    } else if is_terminal {
        Format::Escaped
    } else {
        Format::Raw
    };
    let mut sink = Sink {
        arguments,
        printer: Printer::begin(format, sources.len() > 1)?,
        filter: arguments.filter.as_deref().map(Filter::new).transpose()?,
        decoder: (!arguments.raw).then(Decoder::default),
        printed: 0,
        has_seen_any: true,
    };
    let mut progress = (!is_terminal && !arguments.follow).then(Progress::new);
    let mut checked_at = Instant::now();
    while !sink.is_full() && sources.iter().any(|it| !it.reader.is_done()) {
        sink.printer.flush()?;
        if checked_at.elapsed() >= CHECK_INTERVAL {
            checked_at = Instant::now();
            commit(admin, arguments, &mut sources).await?;
            for source in sources.iter_mut().filter(|_| arguments.follow) {
                source.open_transactions.check(&source.reader, &source.of_topic);
                if arguments.partition.is_empty() {
                    source.reader.add_new_partitions(admin).await?;
                }
            }
        }
        // A round ends when every leader has answered. So while records flow, no fetch may wait, or
        // an idle leader would hold up the busy ones.
        let wait = if std::mem::take(&mut sink.has_seen_any) { Duration::ZERO } else { IDLE_WAIT };
        let mut unfinished = Vec::from_iter(sources.iter_mut().filter(|it| !it.reader.is_done()));
        let replies =
            try_join_all(unfinished.iter_mut().map(|it| it.reader.fetch(admin, wait))).await?;
        for (source, fetched) in unfinished.into_iter().zip(replies) {
            if !sink.is_full() {
                sink.take(admin, source, fetched).await?;
            }
        }
        if let Some(progress) = &mut progress {
            let spans = sources
                .iter()
                .flat_map(|it| it.reader.ends.values().zip(it.reader.positions.values()));
            let left: i64 = spans.map(|(end, at)| (end - at).max(0)).sum();
            progress.show(format_args!("{} records, about {left} to go", sink.printed));
        }
    }
    sink.printer.flush()?;
    drop(progress);
    for Source { reader, of_topic, .. } in sources.iter().filter(|_| !sink.is_full()) {
        for (index, held) in reader.held_back() {
            note(format_args!(
                "warning: an open transaction holds back {} of partition {index}{of_topic}; wait for it \
                 with --follow, or read them with --uncommitted",
                span(&held)
            ));
        }
    }
    commit(admin, arguments, &mut sources).await
}

async fn open<'a>(admin: &Admin, arguments: &'a Arguments) -> anyhow::Result<Vec<Source<'a>>> {
    let Arguments { topics, partition, from, until, .. } = arguments;
    let offsets = group_offsets(admin, arguments).await?;
    let mut sources = Vec::new();
    for name in topics {
        let topic = admin.topic(name).await?;
        let origin = Origin { topic: name, partition_count: topic.partitions.len() };
        let mut reader =
            Reader::open(admin, name, partition, *from, !arguments.uncommitted).await?;
        for (&index, next) in &mut reader.positions {
            *next = offsets.get(&(name.clone(), index)).copied().unwrap_or(*next);
        }
        if let Some(until) = until {
            let ends = admin.locate(&topic.select(partition)?, *until).await?;
            reader.ends = ends.into_iter().map(|(index, it)| (index, it.offset)).collect();
        } else if arguments.follow {
            reader.ends.clear();
        }
        let of_topic = if topics.len() > 1 { format!(" of {name}") } else { String::new() };
        let open_transactions = OpenTransactionWatch::default();
        sources.push(Source {
            origin,
            of_topic,
            reader,
            open_transactions,
            committed: BTreeMap::new(),
        });
    }
    Ok(sources)
}

async fn group_offsets(
    admin: &Admin,
    arguments: &Arguments,
) -> anyhow::Result<BTreeMap<(String, i32), i64>> {
    let Some(id) = &arguments.group else { return Ok(BTreeMap::new()) };
    let Some(group) = admin.find_group(id).await? else {
        ensure!(!arguments.peek, "group {id} does not exist");
        return Ok(BTreeMap::new());
    };
    ensure!(!group.summary.is_share_group(), "group {id} is a share group, which has no offsets");
    ensure!(
        arguments.peek || group.members.is_empty(),
        "group {id} has members; stop them first, or pass --peek"
    );
    Ok(group
        .partitions
        .into_iter()
        .filter_map(|it| Some(((it.topic, it.partition), it.committed?)))
        .collect())
}

/// What was printed must have been flushed, or a record could count as read that never came out.
async fn commit(
    admin: &Admin,
    arguments: &Arguments,
    sources: &mut [Source<'_>],
) -> anyhow::Result<()> {
    let Some(group) = arguments.group.as_ref().filter(|_| !arguments.peek) else { return Ok(()) };
    for source in sources.iter_mut().filter(|it| it.committed != it.reader.positions) {
        let offsets = source
            .reader
            .positions
            .iter()
            .map(|(&index, &next)| (source.origin.topic, index, next));
        admin.commit(group, offsets.collect()).await.context("cannot commit")?;
        source.committed.clone_from(&source.reader.positions);
    }
    Ok(())
}

impl Sink<'_> {
    fn is_full(&self) -> bool {
        Some(self.printed) == self.arguments.limit
    }

    async fn take(
        &mut self,
        admin: &Admin,
        source: &mut Source<'_>,
        fetched: Fetched,
    ) -> anyhow::Result<()> {
        for (index, missed) in &fetched.missed {
            let (offsets, of_topic) = (span(missed), &source.of_topic);
            note(format_args!(
                "warning: {offsets} of partition {index}{of_topic} were deleted before they could be read"
            ));
        }
        let Self { arguments, printer, filter, decoder, printed, has_seen_any } = self;
        let key = arguments.key.as_ref().map(String::as_bytes);
        let mut outcome = Ok(());
        let mut visit = |partition, offset, record: &Record<'_>, decoded: DecodedParts| {
            *has_seen_any = true;
            let has_key = key.is_none() || key == record.key || key == decoded.or_stored(record)[0];
            if has_key && filter.as_ref().is_none_or(|filter| filter.matches(record, &decoded)) {
                outcome = printer.print(&source.origin, (partition, offset), record, decoded);
                *printed += 1;
            }
            let stops = outcome.is_err() || Some(*printed) == arguments.limit;
            if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        loop {
            let _ = source.reader.visit_decoded(fetched.clone(), decoder.as_mut(), &mut visit)?;
            let Some(decoder) = decoder.as_mut().filter(|it| it.is_waiting()) else { break };
            if let Err(error) = decoder.load(admin).await {
                note(format_args!("warning: some records are printed as bytes: {error}"));
            }
        }
        Ok(outcome?)
    }
}

/// Tells the user of `--follow` about transactions that stay open. Short ones are normal.
#[derive(Default)]
struct OpenTransactionWatch {
    /// For each partition that is held back: at which offset, and for how many checks in a row.
    held: BTreeMap<i32, (i64, u32)>,
}

impl OpenTransactionWatch {
    fn check(&mut self, reader: &Reader, of_topic: &str) {
        let earlier = std::mem::take(&mut self.held);
        for (index, held) in reader.held_back() {
            let checks = match earlier.get(&index) {
                Some(&(offset, checks)) if offset == held.start => checks.saturating_add(1),
                _ => 1,
            };
            if checks == 2 {
                note(format_args!(
                    "Waiting for an open transaction that holds back {} of partition {index}{of_topic}.",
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
