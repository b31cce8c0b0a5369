//! Sends a share group's dead letters (KIP-1191) back to the partitions that they came from.
//!
//! It works in rounds: read some letters, read their records, write those, and commit how far it
//! has got as the offsets of a group of its own.
//!
//! Invariant: a letter is committed only after its record is acknowledged. So an interrupted run
//! loses nothing, and the next one repeats at most one round.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::time::Duration;

use serde::Serialize;

use super::{Admin, Data, Error, NewRecord, Position, Reader, Result, StoredRecord, Topic, Writer};
use crate::protocol::batch::Record;
use crate::protocol::queues::TOPIC_ID_HEADER;

const TOPIC_SETTING: &str = "errors.deadletterqueue.topic.name";
/// Follows the share group's id, so that a prefixed ACL covers both groups.
const PROGRESS_GROUP_SUFFIX: &str = ".klamm-redrive";
/// Limits the memory for one round's letters, and again for the records that wait to be written.
const MAX_HELD_BYTES: usize = 16 << 20;
/// About what a letter, a record or a header takes in memory beside its content.
const OVERHEAD_BYTES: usize = 128;
const FETCH_WAIT: Duration = Duration::from_millis(100);

/// Which offsets of the dead-letter topic to go through. The ends are fixed, or a record that
/// keeps failing would go round for ever.
pub(crate) struct RedrivePlan {
    group: String,
    dead_letter_topic: String,
    starts: BTreeMap<i32, i64>,
    ends: BTreeMap<i32, i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RedriveMode {
    /// Read and count, but write and commit nothing.
    DryRun,
    Send,
}

#[derive(Default, Serialize)]
pub(crate) struct RedriveReport {
    pub(crate) dead_letter_topic: String,
    /// By the topic that the letters name.
    pub(crate) topics: BTreeMap<String, Outcomes>,
    /// Letters of the group that do not say which record they are for.
    pub(crate) malformed: u64,
}

/// How many letters came to each end.
#[derive(Default, Serialize)]
pub(crate) struct Outcomes {
    /// Sent as the record that the topic still had.
    pub(crate) originals: u64,
    /// Sent as the letter's copy of the key and the value.
    pub(crate) copies: u64,
    /// Skipped, because the record is gone and the letter has no copy.
    pub(crate) no_record: u64,
    /// Skipped, because the topic or the partition does not exist.
    pub(crate) no_partition: u64,
}

impl RedriveReport {
    pub(crate) fn sent(&self) -> u64 {
        self.topics.values().map(|it| it.originals + it.copies).sum()
    }
}

struct Letter {
    offset: i64,
    /// Apache Kafka's letters have none.
    topic_id: Option<String>,
    key: Option<Data>,
    value: Option<Data>,
}

/// The letters for one topic, by partition.
type Letters = BTreeMap<i32, VecDeque<Letter>>;

fn header<'a>(record: &Record<'a>, name: &str) -> Option<&'a str> {
    let (_, value) = record.headers().find(|&(found, _)| found == name.as_bytes())?;
    str::from_utf8(value?).ok()
}

/// The topic and the partition that a letter names, and the rest of it.
fn parse_letter(record: &Record<'_>) -> Option<(String, i32, Letter)> {
    let topic = header(record, "__dlq.errors.topic")?.to_owned();
    let partition = header(record, "__dlq.errors.partition")?.parse().ok()?;
    let offset = header(record, "__dlq.errors.offset")?.parse().ok()?;
    let topic_id = header(record, TOPIC_ID_HEADER).map(str::to_owned);
    let [key, value] = [record.key, record.value].map(|part| Some(Data(part?.to_vec())));
    Some((topic, partition, Letter { offset, topic_id, key, value }))
}

fn held_bytes(record: &Record<'_>) -> usize {
    let length = |part: Option<&[u8]>| part.map_or(0, <[u8]>::len);
    let headers = record.headers().map(|(name, value)| OVERHEAD_BYTES + name.len() + length(value));
    OVERHEAD_BYTES + length(record.key) + length(record.value) + headers.sum::<usize>()
}

fn stop_if_full(held_bytes: usize) -> ControlFlow<()> {
    if held_bytes < MAX_HELD_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// The records that wait to be written to one topic. They get a new timestamp, so that their age
/// and their retention begin anew.
struct Outbox<'a> {
    /// `None` in a dry run.
    writer: Option<Writer<'a>>,
    records: Vec<NewRecord>,
    outcomes: &'a mut Outcomes,
}

impl Outbox<'_> {
    fn add_original(&mut self, StoredRecord { partition, key, value, headers, .. }: StoredRecord) {
        self.outcomes.originals += 1;
        let partition = Some(partition);
        self.records.push(NewRecord { partition, timestamp: None, key, value, headers });
    }

    fn add_copy(&mut self, partition: i32, Letter { key, value, .. }: Letter) {
        if key.is_none() && value.is_none() {
            self.outcomes.no_record += 1;
            return;
        }
        self.outcomes.copies += 1;
        self.records.push(NewRecord {
            partition: Some(partition),
            key,
            value,
            ..NewRecord::default()
        });
    }

    async fn flush(&mut self) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        if let Some(writer) = &mut self.writer {
            writer.write(records).await?;
        }
        Ok(())
    }
}

impl Admin {
    /// Without `from`, the plan begins where the last redrive of the group stopped.
    pub(crate) async fn plan_redrive(
        &self,
        group: &str,
        from: Option<Position>,
    ) -> Result<RedrivePlan> {
        let setting =
            self.group_settings(group).await?.into_iter().find(|it| it.name == TOPIC_SETTING);
        let topic = setting.and_then(|it| it.value).filter(|name| !name.is_empty());
        let topic = topic.ok_or_else(|| {
            Error::Invalid(format!(
                "group {group} has no dead-letter topic: {TOPIC_SETTING} is not set"
            ))
        })?;
        let Reader { positions: mut starts, ends, .. } =
            Reader::open(self, &topic, &[], from.unwrap_or(Position::Earliest), false).await?;
        if from.is_none()
            && let Some(progress) = self.find_group(&progress_group(group)).await?
        {
            for it in progress.partitions.iter().filter(|it| it.topic == topic) {
                if let (Some(start), Some(committed)) =
                    (starts.get_mut(&it.partition), it.committed)
                {
                    *start = committed.max(*start);
                }
            }
        }
        Ok(RedrivePlan { group: group.to_owned(), dead_letter_topic: topic, starts, ends })
    }

    /// `on_progress` gets the report so far, after each round.
    pub(crate) async fn redrive(
        &self,
        plan: &RedrivePlan,
        mode: RedriveMode,
        mut on_progress: impl FnMut(&RedriveReport),
    ) -> Result<RedriveReport> {
        let dead_letter_topic = plan.dead_letter_topic.clone();
        let mut reader = Reader::new(&dead_letter_topic, plan.starts.clone(), false);
        reader.ends = plan.ends.clone();
        let mut report = RedriveReport { dead_letter_topic, ..RedriveReport::default() };
        loop {
            // This also comes before the first round, so that a user who may not commit sends
            // nothing.
            if mode == RedriveMode::Send {
                let positions = reader.positions.iter();
                let offsets =
                    positions.map(|(&index, &next)| (plan.dead_letter_topic.as_str(), index, next));
                self.commit(&progress_group(&plan.group), offsets.collect()).await?;
            }
            if reader.is_done() {
                return Ok(report);
            }
            for (topic, letters) in self.read_letters(&mut reader, &plan.group, &mut report).await?
            {
                let outcomes = report.topics.entry(topic.clone()).or_default();
                self.send_back(&topic, letters, mode, outcomes).await?;
            }
            on_progress(&report);
        }
    }

    /// The letters of `group` that one fetch brings, by topic.
    async fn read_letters(
        &self,
        reader: &mut Reader,
        group: &str,
        report: &mut RedriveReport,
    ) -> Result<BTreeMap<String, Letters>> {
        let mut by_topic: BTreeMap<_, Letters> = BTreeMap::new();
        let mut bytes = 0;
        let fetched = reader.fetch(self, FETCH_WAIT).await?;
        let _ = reader.visit(fetched, |_, _, record| {
            if header(record, "__dlq.errors.group") == Some(group) {
                match parse_letter(record) {
                    Some((topic, index, letter)) => by_topic
                        .entry(topic)
                        .or_default()
                        .entry(index)
                        .or_default()
                        .push_back(letter),
                    None => report.malformed += 1,
                }
                bytes += held_bytes(record);
            }
            stop_if_full(bytes)
        })?;
        Ok(by_topic)
    }

    async fn send_back(
        &self,
        name: &str,
        mut letters: Letters,
        mode: RedriveMode,
        outcomes: &mut Outcomes,
    ) -> Result<()> {
        let topic = match self.topic(name).await {
            Err(Error::NotFound(_)) => None,
            found => Some(found?),
        };
        letters.retain(|&index, letters| {
            let exists = topic.as_ref().is_some_and(|topic| topic.require(&[index]).is_ok());
            if !exists {
                outcomes.no_partition += letters.len() as u64;
            }
            exists
        });
        let Some(topic) = topic else { return Ok(()) };
        let mut outbox = Outbox { writer: None, records: Vec::new(), outcomes };
        if mode == RedriveMode::Send {
            outbox.writer.insert(Writer::open(self, name).await?).fit_batches_to_topic().await?;
        }
        // A topic that was deleted and created again has other records at the same offsets.
        let id = topic.id.to_string();
        for (&index, letters) in &mut letters {
            let (mut current, stale): (Vec<_>, Vec<_>) =
                letters.drain(..).partition(|it| it.topic_id.as_ref().is_none_or(|it| *it == id));
            stale.into_iter().for_each(|letter| outbox.add_copy(index, letter));
            current.sort_by_key(|letter| letter.offset);
            letters.extend(current);
        }
        self.send_originals(&topic, &mut letters, &mut outbox).await?;
        for (index, letters) in letters {
            letters.into_iter().for_each(|letter| outbox.add_copy(index, letter));
        }
        outbox.flush().await
    }

    /// Takes each of `letters`, which are sorted by offset, as the reader comes to it. Those that
    /// it never comes to are left.
    async fn send_originals(
        &self,
        topic: &Topic,
        letters: &mut Letters,
        outbox: &mut Outbox<'_>,
    ) -> Result<()> {
        let indexes = Vec::from_iter(letters.keys().copied());
        let mut reader =
            Reader::open(self, &topic.name, &indexes, Position::Earliest, false).await?;
        loop {
            // One fetch serves all letters within its reach, and the next leaps to the next letter.
            for (index, position) in &mut reader.positions {
                let next = letters.get(index).and_then(VecDeque::front);
                *position = next.map_or(i64::MAX, |letter| letter.offset.max(*position));
            }
            if reader.is_done() {
                return Ok(());
            }
            let mut bytes = 0;
            let fetched = reader.fetch(self, FETCH_WAIT).await?;
            let _ = reader.visit(fetched, |index, offset, record| {
                let letters = letters.entry(index).or_default();
                while let Some(letter) = letters.pop_front_if(|it| it.offset <= offset) {
                    if letter.offset < offset {
                        outbox.add_copy(index, letter);
                        continue;
                    }
                    outbox.add_original(StoredRecord::whole(index, offset, record));
                    bytes += held_bytes(record);
                    // Further letters for the same record are duplicates, left by a retry.
                    while letters.pop_front_if(|it| it.offset == offset).is_some() {}
                }
                stop_if_full(bytes)
            })?;
            outbox.flush().await?;
        }
    }
}

fn progress_group(group: &str) -> String {
    format!("{group}{PROGRESS_GROUP_SUFFIX}")
}
