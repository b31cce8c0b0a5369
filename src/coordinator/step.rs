//! What goes into one step of a state machine, and what comes out.

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::types::Timestamp;

/// The way back to one request. Dropping it tells the client to look for its coordinator again.
#[derive(Debug)]
pub(crate) struct Responder<T>(oneshot::Sender<T>);

impl<T> Responder<T> {
    pub(crate) fn new() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }
}

/// A reply that is decided. Calling it sends it.
pub(crate) type HeldReply = Box<dyn FnOnce() + Send>;

pub(crate) struct Step<R> {
    pub(crate) now: Instant,
    pub(crate) wall_clock: Timestamp,
    pub(crate) records: Vec<R>,
    pub(crate) replies: Vec<HeldReply>,
}

impl<R> Step<R> {
    pub(crate) fn new(now: Instant, wall_clock: Timestamp) -> Self {
        Self { now, wall_clock, records: Vec::new(), replies: Vec::new() }
    }

    pub(crate) fn reply<T: Send + 'static>(&mut self, to: Responder<T>, reply: T) {
        self.replies.push(Box::new(move || drop(to.0.send(reply))));
    }
}
