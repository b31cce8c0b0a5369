//! What a command gets from the driver (the time and the metadata), and what it hands back (records
//! and replies). The output is Kafka's `CoordinatorResult`.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Machine;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::cluster::metadata::Image;
use crate::storage::DecisionPosition;

/// Sends the reply to one request. If it is dropped, the client gets NOT_COORDINATOR.
#[derive(Debug)]
pub(crate) struct Responder<T>(oneshot::Sender<T>);

impl<T> Responder<T> {
    pub(crate) fn new() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// Replies without waiting for a commit, so the reply must reveal nothing of the state.
    pub(crate) fn send_now(self, reply: T) {
        // The client may have gone.
        let _ = self.0.send(reply);
    }
}

/// A record's encoded key and value. Without a value it is a tombstone.
pub(crate) type KeyValue = (Vec<u8>, Option<Vec<u8>>);

/// A finished reply that waits for a commit. Calling it sends the reply.
pub(crate) type HeldReply = Box<dyn FnOnce() + Send>;

/// The inputs and outputs of the commands that share one batch.
pub(crate) struct Step<R> {
    /// The monotonic time, for timers.
    pub(crate) now: Instant,
    /// The time that goes into records.
    pub(crate) wall_clock: Timestamp,
    /// The wall clock for retention. It is `None` while the node does not trust its clock, so that
    /// a jump of the clock deletes nothing.
    pub(crate) trusted_clock: Option<Timestamp>,
    pub(crate) image: Arc<Image>,
    /// The leader epoch, and the offset that the next record will get.
    pub(crate) position: DecisionPosition,
    /// Records that the command has made, and the machine has not applied yet.
    pub(crate) records: Vec<R>,
    /// Records that the machine has applied, and the driver has not put into a batch yet.
    pub(crate) applied: Vec<KeyValue>,
    pub(crate) replies: Vec<HeldReply>,
}

impl<R> Step<R> {
    pub(crate) fn new(now: Instant, wall_clock: Timestamp, image: Arc<Image>) -> Self {
        Self {
            now,
            wall_clock,
            trusted_clock: Some(wall_clock),
            image,
            position: DecisionPosition(LeaderEpoch(0), Offset(0)),
            records: Vec::new(),
            applied: Vec::new(),
            replies: Vec::new(),
        }
    }

    /// Applies the records made so far. The driver calls this after every command. A command may
    /// call it earlier to build on its own records, but only once all its checks have passed:
    /// nothing can undo an applied record.
    pub(crate) fn apply_to<M: Machine<Record = R>>(&mut self, machine: &mut M) {
        for record in self.records.drain(..) {
            self.applied.push(machine.encode(&record));
            self.position.1 = self.position.1.next();
            machine.apply(record);
        }
    }

    /// Sends `reply` once all records made so far are committed.
    pub(crate) fn reply<T: Send + 'static>(&mut self, to: Responder<T>, reply: T) {
        self.replies.push(Box::new(move || to.send_now(reply)));
    }
}
