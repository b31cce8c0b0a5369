//! Reads several logs within one byte limit, as a fetch does. All that the tail cache lacks is read
//! in one job, because handing work to a disk thread and back costs as much as reading 100 KB.

use super::Log;
use crate::base::types::Offset;
use crate::storage::state::{Chunk, LogError, ReadLimit, SendFile};

pub(crate) struct LogRead {
    pub(crate) log: Log,
    pub(crate) from: Offset,
    /// The first offset not to read.
    pub(crate) end: Offset,
    pub(crate) max_bytes: usize,
}

/// What the reads for one reply may take together.
#[derive(Clone, Copy)]
pub(crate) struct ReadBudget {
    remaining_bytes: usize,
    /// How large the first batch of the reply may be, whatever the other limits say. It is zero
    /// once there is a first batch.
    first_batch_bytes: usize,
    send_file: SendFile,
}

impl ReadBudget {
    pub(crate) fn new(max_bytes: usize, first_batch_bytes: usize, send_file: SendFile) -> Self {
        // Zero would switch the exception off, and the read must still report the batch's size.
        Self { remaining_bytes: max_bytes, first_batch_bytes: first_batch_bytes.max(1), send_file }
    }

    /// Returns a result for each of `reads`, in order.
    pub(crate) async fn read(&mut self, mut reads: Vec<LogRead>) -> Vec<Result<Chunk, LogError>> {
        let mut results = Vec::with_capacity(reads.len());
        for read in &reads {
            let Some(chunk) = read.log.read_cached(read.from, self.limit_of(read)) else { break };
            self.spend(&chunk);
            results.push(Ok(chunk));
        }
        reads.drain(..results.len());
        let Some(first_miss) = reads.first() else { return results };

        let env = first_miss.log.dir.env.clone();
        let mut budget = *self;
        let rest = env.blocking(move || {
            results.extend(reads.iter().map(|read| budget.read_blocking(read)));
            (results, budget)
        });
        (results, *self) = rest.await;
        results
    }

    fn read_blocking(&mut self, read: &LogRead) -> Result<Chunk, LogError> {
        let limit = self.limit_of(read);
        let chunk = match read.log.read_cached(read.from, limit) {
            Some(chunk) => chunk,
            None => read.log.read_uncached(read.from, limit)?,
        };
        self.spend(&chunk);
        Ok(chunk)
    }

    /// The limit for a read that the caller makes itself, and then passes to [`Self::spend`].
    pub(crate) fn limit_of(&self, read: &LogRead) -> ReadLimit {
        ReadLimit {
            end: read.end,
            bytes: read.max_bytes.min(self.remaining_bytes),
            first_batch_bytes: self.first_batch_bytes,
            send_file: self.send_file,
        }
    }

    pub(crate) fn spend(&mut self, chunk: &Chunk) {
        if chunk.bytes > 0 {
            self.remaining_bytes = self.remaining_bytes.saturating_sub(chunk.bytes);
            self.first_batch_bytes = 0;
        } else if self.first_batch_bytes > 0 && chunk.oversized_bytes.is_some() {
            // The caller must begin again with more memory, so further reads would be wasted.
            self.remaining_bytes = 0;
            self.first_batch_bytes = 0;
        }
    }
}
