//! What goes into one step of a state machine, and what comes out.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Machine;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::cluster::metadata::Image;
use crate::storage::DecisionPosition;

/// The way back to one request. Dropping it tells the client to look for its coordinator again.
#[derive(Debug)]
pub(crate) struct Responder<T>(oneshot::Sender<T>);

impl<T> Responder<T> {
    pub(crate) fn new() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// Answers without waiting for a commit, so the reply must show nothing of the state.
    pub(crate) fn send_now(self, reply: T) {
        drop(self.0.send(reply));
    }
}

/// A record as the log holds it. Without a value it is a tombstone.
pub(crate) type KeyValue = (Vec<u8>, Option<Vec<u8>>);

/// A reply that is decided. Calling it sends it.
pub(crate) type HeldReply = Box<dyn FnOnce() + Send>;

pub(crate) struct Step<R> {
    pub(crate) now: Instant,
    pub(crate) wall_clock: Timestamp,
    /// The time by which state expires. `None` while the node does not trust its clock.
    pub(crate) trusted_clock: Option<Timestamp>,
    pub(crate) image: Arc<Image>,
    /// The leader epoch, and the offset that the next record will get.
    pub(crate) position: DecisionPosition,
    /// Made, and not applied yet.
    pub(crate) records: Vec<R>,
    /// Applied, and not in a batch yet.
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

    /// Applies the records made so far. This follows every command. A command may also call it
    /// once all its checks have passed, to build on its own records.
    pub(crate) fn apply_to<M: Machine<Record = R>>(&mut self, machine: &mut M) {
        for record in self.records.drain(..) {
            self.applied.push(machine.encode(&record));
            self.position.1 = self.position.1.next();
            machine.apply(record);
        }
    }

    pub(crate) fn reply<T: Send + 'static>(&mut self, to: Responder<T>, reply: T) {
        self.replies.push(Box::new(move || to.send_now(reply)));
    }
}
