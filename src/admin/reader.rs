//! A consumer without a group. The caller alternates [`Reader::fetch`], which asks the leaders, and
//! [`Reader::visit`], which decodes their replies and advances the positions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use futures_util::future::try_join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use parking_lot::Mutex;

use super::topics::{Topic, leader_of};
use super::{Admin, Error, Position, Result, check_code, wire};
use crate::protocol::batch::{Batch, BatchError, Record};

const PARTITION_BYTES: i32 = 1 << 20;
const REPLY_BYTES: i32 = 4 << 20;

pub(crate) struct Reader {
    topic: String,
    /// The next offset of each partition.
    pub(crate) positions: BTreeMap<i32, i64>,
    /// A partition that is listed here is read only up to that offset.
    pub(crate) ends: BTreeMap<i32, i64>,
    /// Whether records of open and aborted transactions are left out.
    committed_only: bool,
    /// For each partition that had an open transaction at the latest fetch: the offsets from its
    /// last stable offset to its high watermark.
    unstable: BTreeMap<i32, Range<i64>>,
    /// The cached metadata, which names the leaders. It is dropped after any error.
    metadata: Mutex<Option<Topic>>,
    /// Counts fetches, to rotate the order of partitions: a full reply leaves out the last ones.
    round: usize,
}

/// The replies to one round of fetches, which have yet to be visited.
#[derive(Clone)]
pub(crate) struct Fetched {
    parts: Vec<PartitionData>,
    /// The offsets of each partition that were deleted before they could be read.
    pub(crate) missed: BTreeMap<i32, Range<i64>>,
}

impl Fetched {
    /// Splits the replies, for a caller that stops in one partition and goes on with the next.
    pub(crate) fn by_partition(self) -> impl Iterator<Item = Self> {
        self.parts.into_iter().map(|part| Self { parts: vec![part], missed: BTreeMap::new() })
    }
}

impl Reader {
    pub(crate) fn new(topic: &str, positions: BTreeMap<i32, i64>, committed_only: bool) -> Self {
        Self {
            topic: topic.to_owned(),
            positions,
            ends: BTreeMap::new(),
            committed_only,
            unstable: BTreeMap::new(),
            metadata: Mutex::default(),
            round: 0,
        }
    }

    /// Reads `partitions`, or all, from `from` to their present ends.
    pub(crate) async fn open(
        admin: &Admin,
        topic: &str,
        partitions: &[i32],
        from: Position,
        committed_only: bool,
    ) -> Result<Self> {
        let resolved = admin.locate(&admin.topic(topic).await?.select(partitions)?, from).await?;
        let positions = resolved.iter().map(|(&index, it)| (index, it.offset)).collect();
        let ends = resolved.iter().map(|(&index, it)| (index, it.end)).collect();
        Ok(Self { ends, ..Self::new(topic, positions, committed_only) })
    }

    /// Also reads, from their start, the partitions that the topic has gained.
    pub(crate) async fn add_new_partitions(&mut self, admin: &Admin) -> Result<()> {
        let topic = admin.topic(&self.topic).await?;
        for it in &topic.partitions {
            self.positions.entry(it.partition).or_insert(0);
        }
        *self.metadata.get_mut() = Some(topic);
        Ok(())
    }

    /// The offsets of a partition that are to be read next, but must wait for an open transaction
    /// to end.
    fn held_back_in(&self, index: i32) -> Option<Range<i64>> {
        let unstable = self.unstable.get(&index)?;
        let next = *self.positions.get(&index)?;
        let end = self.ends.get(&index).copied().unwrap_or(unstable.end);
        (unstable.start <= next && next < end).then_some(next..end)
    }

    /// The partitions in which an open transaction has stopped the reader, with what is left.
    pub(crate) fn held_back(&self) -> BTreeMap<i32, Range<i64>> {
        self.unstable.keys().filter_map(|&index| Some((index, self.held_back_in(index)?))).collect()
    }

    /// The partitions that have more to read. One that has an end is finished there, or at an open
    /// transaction before that.
    pub(crate) fn unfinished(&self) -> BTreeSet<i32> {
        let unfinished =
            self.positions.iter().filter(|&(index, next)| match self.ends.get(index) {
                Some(end) => next < end && self.held_back_in(*index).is_none(),
                None => true,
            });
        unfinished.map(|(&index, _)| index).collect()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.unfinished().is_empty()
    }

    /// Asks every leader once. Each waits for up to `wait` if it has nothing.
    pub(crate) async fn fetch(&mut self, admin: &Admin, wait: Duration) -> Result<Fetched> {
        self.fetch_up_to(admin, &self.unfinished(), PARTITION_BYTES, wait).await
    }

    /// Asks for an equal number of bytes from each of `partitions`, and does not wait.
    pub(crate) async fn fetch_evenly(
        &mut self,
        admin: &Admin,
        partitions: &BTreeSet<i32>,
    ) -> Result<Fetched> {
        let bytes_each = REPLY_BYTES / partitions.len().max(1) as i32;
        self.fetch_up_to(admin, partitions, bytes_each.min(PARTITION_BYTES), Duration::ZERO).await
    }

    async fn fetch_up_to(
        &mut self,
        admin: &Admin,
        partitions: &BTreeSet<i32>,
        partition_bytes: i32,
        wait: Duration,
    ) -> Result<Fetched> {
        self.round += 1;
        let positions = self.positions.iter().filter(|(index, _)| partitions.contains(index));
        let mut positions: Vec<_> = positions.map(|(&index, &offset)| (index, offset)).collect();
        let first = self.round % positions.len().max(1);
        positions.rotate_left(first);
        let wait = wait.min(admin.stall_timeout() / 2);
        let parts = admin.retry(|| self.ask(admin, &positions, partition_bytes, wait)).await?;
        let is_out_of_range = |it: &&PartitionData| it.error_code == Code::OffsetOutOfRange.code();
        let out_of_range: Vec<_> =
            parts.iter().filter(is_out_of_range).map(|it| it.partition_index).collect();
        let missed = self.reset_positions(admin, &out_of_range).await?;
        Ok(Fetched { parts: parts.into_iter().filter(|it| it.error_code == 0).collect(), missed })
    }

    /// Moves the positions of `partitions` back into their logs, after retention has passed them or
    /// a log was truncated. Returns the offsets that were deleted before they could be read.
    async fn reset_positions(
        &mut self,
        admin: &Admin,
        partitions: &[i32],
    ) -> Result<BTreeMap<i32, Range<i64>>> {
        let mut missed = BTreeMap::new();
        if partitions.is_empty() {
            return Ok(missed);
        }
        let topic = admin.topic(&self.topic).await?.select(partitions)?;
        for (index, log) in admin.locate(&topic, Position::Earliest).await? {
            let Some(next) = self.positions.get_mut(&index) else { continue };
            if *next < log.start {
                missed.insert(index, *next..log.start);
            }
            *next = (*next).clamp(log.start, log.end);
            if let Some(end) = self.ends.get_mut(&index) {
                *end = log.end.min(*end);
            }
        }
        Ok(missed)
    }

    /// Fetches once from each leader, at `positions`. OFFSET_OUT_OF_RANGE is left for the caller.
    async fn ask(
        &self,
        admin: &Admin,
        positions: &[(i32, i64)],
        partition_bytes: i32,
        wait: Duration,
    ) -> Result<Vec<PartitionData>> {
        let known = self.metadata.lock().take();
        let metadata = match known {
            Some(metadata) => metadata,
            None => admin.ask_for_topic(&self.topic).await?,
        };
        let mut by_leader: BTreeMap<i32, Vec<_>> = BTreeMap::new();
        for &(index, offset) in positions {
            let partition =
                FetchPartition::default().with_partition(index).with_fetch_offset(offset);
            metadata.require(&[index])?;
            let leader = leader_of(&metadata.partitions[index as usize])?;
            by_leader
                .entry(leader)
                .or_default()
                .push(partition.with_partition_max_bytes(partition_bytes));
        }
        let calls = by_leader.into_iter().map(|(leader, partitions)| async move {
            let topic =
                FetchTopic::default().with_topic(wire(&self.topic)).with_partitions(partitions);
            let request = FetchRequest::default()
                .with_max_wait_ms(wait.as_millis() as i32)
                .with_min_bytes(1)
                .with_max_bytes(REPLY_BYTES)
                .with_isolation_level(self.committed_only.into())
                .with_topics(vec![topic]);
            let reply = admin.call(leader, &request).await?;
            check_code(reply.error_code, None).map(|()| reply.responses)
        });
        let replies = try_join_all(calls).await?;
        let parts: Vec<_> = replies.into_iter().flatten().flat_map(|it| it.partitions).collect();
        for part in parts.iter().filter(|it| it.error_code != Code::OffsetOutOfRange.code()) {
            check_code(part.error_code, None)?;
        }
        *self.metadata.lock() = Some(metadata);
        Ok(parts)
    }

    /// Gives `visit` each record with its partition and offset, and moves past it. After a `Break`
    /// the rest is left for the next fetch. This decompresses batches, so it may take a while.
    pub(crate) fn visit(
        &mut self,
        fetched: Fetched,
        mut visit: impl FnMut(i32, i64, &Record<'_>) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        for part in fetched.parts {
            let index = part.partition_index;
            let flow = self.visit_partition(part, &mut visit).map_err(|error| {
                Error::Invalid(format!("cannot read partition {index} of {}: {error}", self.topic))
            })?;
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn visit_partition(
        &mut self,
        part: PartitionData,
        visit: &mut impl FnMut(i32, i64, &Record<'_>) -> ControlFlow<()>,
    ) -> std::result::Result<ControlFlow<()>, BatchError> {
        let index = part.partition_index;
        let mut flow = ControlFlow::Continue(());
        let Some(next) = self.positions.get_mut(&index) else { return Ok(flow) };
        if self.committed_only && part.last_stable_offset < part.high_watermark {
            self.unstable.insert(index, part.last_stable_offset..part.high_watermark);
        } else {
            self.unstable.remove(&index);
        }
        let end = self.ends.get(&index).copied().unwrap_or(i64::MAX);
        // As in Kafka's consumer: a producer's batches are skipped from the first offset of its
        // aborted transaction until its next marker.
        let mut aborted = part.aborted_transactions.unwrap_or_default();
        aborted.sort_by_key(|it| std::cmp::Reverse(it.first_offset));
        let mut aborted_producers = BTreeSet::new();
        for batch in Batch::from_fetch(part.records.unwrap_or_default())? {
            let header = &batch.header;
            let last = header.last_offset().0;
            while let Some(begun) = aborted.pop_if(|it| it.first_offset <= last) {
                aborted_producers.insert(begun.producer_id.0);
            }
            let producer = header.producer().map_or(-1, |producer| producer.id.0);
            if header.is_control() {
                aborted_producers.remove(&producer);
            } else if !(header.is_transactional() && aborted_producers.contains(&producer)) {
                if !batch.is_intact() {
                    return Err(BatchError::Corrupt("its CRC is wrong"));
                }
                batch.for_each_record(|record| {
                    let offset = batch.offset_of(&record).0;
                    if flow.is_continue() && (*next..end).contains(&offset) {
                        flow = visit(index, offset, &record);
                        *next = offset + 1;
                    }
                    Ok(())
                })?;
            }
            if flow.is_break() {
                break;
            }
            *next = (last + 1).min(end).max(*next);
        }
        Ok(flow)
    }
}
