//! Drives one machine: loads it, steps it, appends its records, and releases replies on commit.

use std::collections::VecDeque;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::step::HeldReply;
use super::{Command, Machine, Step};
use crate::batch::BatchBuilder;
use crate::env::Env;
use crate::partition::{Partition, PartitionError, Partitions, TopicRef};
use crate::types::{Offset, PartitionId};

const LOAD_BYTES: usize = 1 << 20;
/// The records of waiting commands share a batch up to about this size.
const BATCH_BYTES: usize = 256 << 10;
/// Commands wait while this many replies do, or while this many bytes are being written.
const MAX_HELD_REPLIES: usize = 4096;
const MAX_UNCOMMITTED_BYTES: usize = 4 << 20;

struct Driver<M> {
    machine: M,
    partition: Partition,
    partitions: Partitions,
    env: Env,
    /// Where the log ends once all our appends are in.
    end: Offset,
    /// Each reply, with the offset that must be committed first.
    held: VecDeque<(Offset, HeldReply)>,
    /// The end and the size of each batch that is not committed yet.
    uncommitted: VecDeque<(Offset, usize)>,
}

/// Runs until the leader epoch ends, the log fails, or nobody can send commands any more.
pub(super) async fn run<M: Machine>(
    machine: M,
    id: PartitionId,
    partition: Partition,
    partitions: Partitions,
    env: Env,
    mut commands: mpsc::Receiver<Command<M>>,
) -> anyhow::Result<()> {
    let mut driver = Driver {
        machine,
        end: partition.settle().await?,
        partition,
        partitions: partitions.clone(),
        env,
        held: VecDeque::new(),
        uncommitted: VecDeque::new(),
    };
    driver.load().await?;
    let mut view = partitions.view();
    driver.perform(M::resume)?;
    driver.perform(M::forget_deleted_topics)?;
    loop {
        let awaited = driver.uncommitted.front().map(|&(end, _)| end);
        let deadline = driver.machine.next_deadline();
        let commit = driver.partition.committed_up_to(awaited.unwrap_or_default());
        tokio::select! {
            biased;
            committed = commit, if awaited.is_some() => {
                committed?;
                driver.release()?;
            }
            Some(newer) = partitions.view_at(view.image.version + 1) => {
                // The topic's settings may have changed.
                let current = newer.topic(&TopicRef::Id(id.topic)).and_then(|topic| newer.partition(topic, id.index))?;
                if current.epoch() != driver.partition.epoch() {
                    return Ok(());
                }
                driver.partition = current.clone();
                if newer.deleted_topics > view.deleted_topics {
                    driver.perform(M::forget_deleted_topics)?;
                }
                view = newer;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() && driver.has_room() => {
                driver.perform(M::expire)?;
            }
            command = commands.recv(), if driver.has_room() => {
                let Some(first) = command else { return Ok(()) };
                let waiting = (0..commands.len()).map_while(|_| commands.try_recv().ok());
                driver.execute([first].into_iter().chain(waiting))?;
            }
        }
    }
}

impl<M: Machine> Driver<M> {
    async fn load(&mut self) -> anyhow::Result<()> {
        let mut next = self.partition.log_start();
        while next < self.end {
            let chunk = self.partition.read(next, LOAD_BYTES).await?;
            if chunk.batches.is_empty() {
                // Compaction has left nothing between here and the end.
                break;
            }
            for batch in chunk.batches {
                let mut records = Vec::new();
                batch.for_each_record(|record| {
                    records.push(M::decode(record.key.unwrap_or_default(), record.value));
                    Ok(())
                })?;
                for record in records {
                    self.machine.apply(record?);
                }
                next = batch.header.last_offset().next();
            }
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.held.len() < MAX_HELD_REPLIES
            && self.uncommitted.iter().map(|(_, size)| size).sum::<usize>() < MAX_UNCOMMITTED_BYTES
    }

    fn perform(&mut self, duty: fn(&mut M, &mut Step<M::Record>)) -> Result<(), PartitionError> {
        self.execute([Box::new(duty) as Command<M>].into_iter())
    }

    /// Runs commands until their records fill a batch. Those of one command are never split.
    fn execute(
        &mut self,
        commands: impl Iterator<Item = Command<M>>,
    ) -> Result<(), PartitionError> {
        let image = self.partitions.view().image.clone();
        let mut step = Step::new(Instant::now(), self.env.wall_clock(), image);
        let mut builder = BatchBuilder::default();
        for command in commands {
            // No older than the image that the command's sender saw.
            step.image = self.partitions.view().image.clone();
            command(&mut self.machine, &mut step);
            step.apply_to(&mut self.machine);
            for (key, value) in step.applied.drain(..) {
                builder.push(step.wall_clock, Some(&key), value.as_deref());
            }
            if builder.body_bytes() >= BATCH_BYTES {
                break;
            }
        }
        if let Some(batch) = builder.finish() {
            let size = batch.size();
            self.partition.check_enough_replicas()?;
            self.end = self.partition.append(batch, None)?.end;
            self.uncommitted.push_back((self.end, size));
        }
        self.held.extend(step.replies.into_iter().map(|reply| (self.end, reply)));
        self.release()
    }

    fn release(&mut self) -> Result<(), PartitionError> {
        let committed = self.partition.high_watermark()?;
        self.uncommitted.drain(..self.uncommitted.partition_point(|&(end, _)| end <= committed));
        while let Some((_, send)) = self.held.pop_front_if(|(offset, _)| *offset <= committed) {
            send();
        }
        Ok(())
    }
}
