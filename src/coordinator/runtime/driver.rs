//! The task that drives one partition's state machine. It replays the log, runs queued commands,
//! appends their records, and sends their replies when the high watermark has passed those records.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::step::HeldReply;
use super::transactional::TransactionalEvent;
use super::{Event, Machine, Step};
use crate::base::types::{Offset, PartitionId};
use crate::cluster::metadata::Image;
use crate::partition::{Partition, PartitionError, PartitionManager, TopicRef, ViewWatch};
use crate::protocol::batch::{Batch, BatchBuilder};
use crate::storage::{AppendOrigin, DecisionPosition};

/// The size of one read while the log is replayed.
const LOAD_BYTES: usize = 1 << 20;
/// Queued commands put their records into one batch, until it has about this size.
const BATCH_BYTES: usize = 256 << 10;
/// The driver takes no more commands while it holds this many replies.
const MAX_HELD_REPLIES: usize = 4096;
/// The driver takes no more commands while this many appended bytes are not committed.
const MAX_UNCOMMITTED_BYTES: usize = 4 << 20;
/// What a transaction marker counts towards [`MAX_UNCOMMITTED_BYTES`].
const MARKER_BYTES: usize = 78;

struct Driver<M> {
    machine: M,
    partition: Partition,
    partitions: PartitionManager,
    views: ViewWatch,
    /// At least as new as the image of the last view that `views` has given.
    image: Arc<Image>,
    /// The log end offset, including appends that are still queued. Only this driver appends here.
    log_end_offset: Offset,
    /// Each reply, with the offset that the high watermark must reach before it is sent.
    held_replies: VecDeque<(Offset, HeldReply)>,
    /// The end offset and the size of each batch above the high watermark.
    uncommitted: VecDeque<(Offset, usize)>,
    uncommitted_bytes: usize,
}

/// Runs until the leader epoch ends, the log fails, or the coordinator is dropped.
pub(super) async fn run<M: Machine>(
    machine: M,
    id: PartitionId,
    partition: Partition,
    partitions: PartitionManager,
    mut queue: mpsc::Receiver<Event<M>>,
) -> anyhow::Result<()> {
    // Wait for the high watermark to reach the log end, so that only committed records are loaded.
    let mut driver = Driver {
        machine,
        log_end_offset: partition.await_all_committed().await?,
        partition,
        partitions: partitions.clone(),
        views: partitions.watch_views(),
        image: partitions.view().image.clone(),
        held_replies: VecDeque::new(),
        uncommitted: VecDeque::new(),
        uncommitted_bytes: 0,
    };
    driver.load().await?;
    let mut view = partitions.view();
    driver.execute_hook(M::on_loaded)?;
    driver.execute_hook(M::forget_deleted_topics)?;
    let mut next_view = pin!(partitions.view_at(view.image.version + 1).fuse());
    // Setting a timer takes a lock that all tasks share, so it is set only for a new deadline.
    let mut timer = pin!(sleep_until(Instant::now()));
    loop {
        let awaited = driver.uncommitted.front().map(|&(end, _)| end);
        let deadline = driver.machine.next_deadline();
        if let Some(deadline) = deadline
            && deadline != timer.deadline()
        {
            timer.as_mut().reset(deadline);
        }
        let may_expire = deadline.is_some() && driver.has_room();
        let commit = driver.partition.await_high_watermark(awaited.unwrap_or_default());
        tokio::select! {
            biased;
            result = commit, if awaited.is_some() => {
                result?;
                driver.release_committed()?;
            }
            Some(newer) = &mut next_view => {
                // Take the partition from the new metadata, since its settings may have changed.
                let topic = newer.topic(&TopicRef::Id(id.topic))?;
                let current = newer.partition(topic, id.index)?;
                if current.epoch() != driver.partition.epoch() {
                    return Ok(());
                }
                driver.partition = current.clone();
                if newer.deleted_topics > view.deleted_topics {
                    driver.execute_hook(M::forget_deleted_topics)?;
                }
                // An idle driver must not keep an old image in memory.
                driver.image = partitions.view().image.clone();
                view = newer;
                next_view.set(partitions.view_at(view.image.version + 1).fuse());
            }
            () = &mut timer, if may_expire => {
                driver.execute_hook(M::expire)?;
            }
            event = queue.recv(), if driver.has_room() => {
                let Some(first) = event else { return Ok(()) };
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
            self.machine.complete_transaction(marker.producer.id, marker.result);
            return Ok(());
        }
        let mut records = Vec::new();
        batch.for_each_record(|record| {
            records.push(M::decode(record.key.unwrap_or_default(), record.value));
            Ok(())
        })?;
        let transactional_producer =
            if batch.header.is_transactional() { batch.header.producer() } else { None };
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

    /// Runs one of the machine's own hooks as a command.
    fn execute_hook(
        &mut self,
        hook: fn(&mut M, &mut Step<M::Record>),
    ) -> Result<(), PartitionError> {
        self.execute([Event::Command(Box::new(hook))].into_iter())
    }

    /// Runs events until their records fill a batch. The records of one command always share a
    /// batch, so they are stored either all or not at all.
    fn execute(&mut self, events: impl Iterator<Item = Event<M>>) -> Result<(), PartitionError> {
        let time = self.partitions.clock.read();
        let mut step = Step::new(Instant::now(), time.stamp, self.image.clone());
        step.trusted_clock = time.trusted;
        step.position = DecisionPosition(self.partition.epoch(), self.log_end_offset);
        let mut builder = BatchBuilder::default();
        for event in events {
            // A command must not see older metadata than the handler that sent it saw.
            if let Some(view) = self.views.new_view() {
                self.image = view.image.clone();
                step.image = view.image.clone();
            }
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
                // Only this driver appends to the partition, so the check still holds at the
                // append.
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
                // A duplicate or refused marker appends nothing, and must not end a transaction.
                if let Ok(end) = result
                    && end > self.log_end_offset
                {
                    self.machine.complete_transaction(marker.producer.id, marker.result);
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

    /// Sends the replies whose records the high watermark has passed.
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
