//! Drives one machine: loads it, steps it, appends its records, and releases replies on commit.

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::step::HeldReply;
use super::transactional::TransactionalEvent;
use super::{Event, Machine, Step};
use crate::base::types::{Offset, PartitionId};
use crate::partition::{Partition, PartitionError, PartitionManager, TopicRef};
use crate::protocol::batch::{Batch, BatchBuilder};
use crate::storage::{AppendOrigin, DecisionPosition};

const LOAD_BYTES: usize = 1 << 20;
/// The records of waiting commands share a batch up to about this size.
const BATCH_BYTES: usize = 256 << 10;
/// Commands wait while this many replies do, or while this many bytes are being written.
const MAX_HELD_REPLIES: usize = 4096;
const MAX_UNCOMMITTED_BYTES: usize = 4 << 20;
/// The size of a control batch, as it counts towards that limit.
const MARKER_BYTES: usize = 78;

struct Driver<M> {
    machine: M,
    partition: Partition,
    partitions: PartitionManager,
    /// Where the log ends once all our appends are in.
    log_end_offset: Offset,
    /// Each reply, with the offset that must be committed first.
    held_replies: VecDeque<(Offset, HeldReply)>,
    /// The end and the size of each batch that is not committed yet.
    uncommitted: VecDeque<(Offset, usize)>,
    uncommitted_bytes: usize,
}

/// Runs until the leader epoch ends, the log fails, or nobody can send commands any more.
pub(super) async fn run<M: Machine>(
    machine: M,
    id: PartitionId,
    partition: Partition,
    partitions: PartitionManager,
    mut queue: mpsc::Receiver<Event<M>>,
) -> anyhow::Result<()> {
    let mut driver = Driver {
        machine,
        log_end_offset: partition.settle().await?,
        partition,
        partitions: partitions.clone(),
        held_replies: VecDeque::new(),
        uncommitted: VecDeque::new(),
        uncommitted_bytes: 0,
    };
    driver.load().await?;
    let mut view = partitions.view();
    driver.execute_hook(M::on_loaded)?;
    driver.execute_hook(M::forget_deleted_topics)?;
    let mut next_view = pin!(partitions.view_at(view.image.version + 1).fuse());
    loop {
        let awaited = driver.uncommitted.front().map(|&(end, _)| end);
        let deadline = driver.machine.next_deadline();
        let commit = driver.partition.await_high_watermark(awaited.unwrap_or_default());
        tokio::select! {
            biased;
            high_watermark = commit, if awaited.is_some() => {
                high_watermark?;
                driver.release_committed()?;
            }
            Some(newer) = &mut next_view => {
                // The topic's settings may have changed.
                let current = newer.topic(&TopicRef::Id(id.topic)).and_then(|topic| newer.partition(topic, id.index))?;
                if current.epoch() != driver.partition.epoch() {
                    return Ok(());
                }
                driver.partition = current.clone();
                if newer.deleted_topics > view.deleted_topics {
                    driver.execute_hook(M::forget_deleted_topics)?;
                }
                view = newer;
                next_view.set(partitions.view_at(view.image.version + 1).fuse());
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() && driver.has_room() => {
                driver.execute_hook(M::expire)?;
            }
            command = queue.recv(), if driver.has_room() => {
                let Some(first) = command else { return Ok(()) };
                let waiting = (0..queue.len()).map_while(|_| queue.try_recv().ok());
                driver.execute([first].into_iter().chain(waiting))?;
            }
        }
    }
}

impl<M: Machine> Driver<M> {
    async fn load(&mut self) -> anyhow::Result<()> {
        let mut next = self.partition.log_start_offset();
        while next < self.log_end_offset {
            let chunk = self.partition.read(next, LOAD_BYTES).await?;
            if chunk.batches.is_empty() {
                // Compaction has left nothing between here and the end.
                break;
            }
            for batch in chunk.batches {
                self.replay(&batch)?;
                next = batch.header.last_offset().next();
            }
        }
        Ok(())
    }

    fn replay(&mut self, batch: &Batch) -> anyhow::Result<()> {
        if let Some(marker) = batch.marker() {
            self.machine.complete_transaction(marker.producer.id, marker.verdict);
            return Ok(());
        }
        let mut records = Vec::new();
        batch.for_each_record(|record| {
            records.push(M::decode(record.key.unwrap_or_default(), record.value));
            Ok(())
        })?;
        let transactional_producer =
            batch.header.producer().filter(|_| batch.header.is_transactional());
        for record in records {
            match transactional_producer {
                Some(producer) => self.machine.apply_transactional(producer.id, record?),
                None => self.machine.apply(record?),
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.held_replies.len() < MAX_HELD_REPLIES && self.uncommitted_bytes < MAX_UNCOMMITTED_BYTES
    }

    fn execute_hook(
        &mut self,
        hook: fn(&mut M, &mut Step<M::Record>),
    ) -> Result<(), PartitionError> {
        self.execute([Event::Command(Box::new(hook))].into_iter())
    }

    /// Runs commands until their records fill a batch. Those of one command are never split.
    fn execute(&mut self, events: impl Iterator<Item = Event<M>>) -> Result<(), PartitionError> {
        let image = self.partitions.view().image.clone();
        let time = self.partitions.clock.read();
        let mut step = Step::new(Instant::now(), time.stamp, image);
        step.trusted_clock = time.trusted;
        step.position = DecisionPosition(self.partition.epoch(), self.log_end_offset);
        let mut builder = BatchBuilder::default();
        for event in events {
            // No older than the image that the command's sender saw.
            step.image = self.partitions.view().image.clone();
            match event {
                Event::Command(command) => command(&mut self.machine, &mut step),
                Event::Transactional(event) => {
                    self.append(std::mem::take(&mut builder).finish(), AppendOrigin::default())?;
                    self.execute_transactional(event, &mut step)?;
                    step.position.1 = self.log_end_offset;
                }
            }
            step.apply_to(&mut self.machine);
            for (key, value) in step.applied.drain(..) {
                builder.push(step.wall_clock, Some(&key), value.as_deref());
            }
            if builder.body_bytes() >= BATCH_BYTES || !self.has_room() {
                break;
            }
        }
        self.append(builder.finish(), AppendOrigin::default())?;
        self.held_replies
            .extend(step.replies.into_iter().map(|reply| (self.log_end_offset, reply)));
        self.release_committed()
    }

    fn execute_transactional(
        &mut self,
        event: TransactionalEvent<M>,
        step: &mut Step<M::Record>,
    ) -> Result<(), PartitionError> {
        match event {
            TransactionalEvent::Records(producer, guard, command) => {
                // Nobody else appends here, so the answer still holds below.
                command(&mut self.machine, step, self.partition.check_writer(producer, guard));
                let mut builder = BatchBuilder::default();
                for record in step.records.drain(..) {
                    let (key, value) = self.machine.encode(&record);
                    builder.push(step.wall_clock, Some(&key), value.as_deref());
                    self.machine.apply_transactional(producer.id, record);
                }
                let batch = builder.finish().map(|batch| batch.in_transaction_of(producer, 0));
                self.append(batch, AppendOrigin::Coordinator(guard))
            }
            TransactionalEvent::Marker(marker, position, responder) => {
                let result = self.partition.append_marker(marker, position, step.wall_clock);
                // One that is repeated or refused has changed nothing.
                if let Some(end) = result.ok().filter(|&end| end > self.log_end_offset) {
                    self.machine.complete_transaction(marker.producer.id, marker.verdict);
                    self.note_append(end, MARKER_BYTES);
                }
                step.reply(responder, result.map(drop));
                Ok(())
            }
        }
    }

    fn append(&mut self, batch: Option<Batch>, origin: AppendOrigin) -> Result<(), PartitionError> {
        let Some(batch) = batch else { return Ok(()) };
        let size = batch.size();
        self.partition.check_enough_replicas()?;
        self.note_append(self.partition.append(batch, origin, None)?.end, size);
        Ok(())
    }

    fn note_append(&mut self, end: Offset, size: usize) {
        self.log_end_offset = end;
        self.uncommitted.push_back((end, size));
        self.uncommitted_bytes += size;
    }

    fn release_committed(&mut self) -> Result<(), PartitionError> {
        let high_watermark = self.partition.high_watermark()?;
        while let Some((_, size)) = self.uncommitted.pop_front_if(|(end, _)| *end <= high_watermark)
        {
            self.uncommitted_bytes -= size;
        }
        while let Some((_, send)) =
            self.held_replies.pop_front_if(|(offset, _)| *offset <= high_watermark)
        {
            send();
        }
        Ok(())
    }
}
