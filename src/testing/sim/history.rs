//! What clients were told, and what was done to the cluster, in the order in which it happened.
//!
//! A call whose outcome is unknown, such as one that timed out, leaves no event of its answer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};

/// A record's content. No two records have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Value {
    pub(super) producer: u32,
    /// Counts that producer's records.
    pub(super) number: u32,
}

/// In a compacted topic, a value also stands for a key, and may delete it.
impl Value {
    pub(super) fn key(self) -> (u32, u32) {
        (self.producer, self.number / 9 + self.number % 3)
    }

    pub(super) fn is_tombstone(self) -> bool {
        self.number % 4 == 3
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p{}#{}", self.producer, self.number)
    }
}

pub(super) type Records = Vec<(Offset, Value)>;

/// A transaction. Of two with the same transactional id, the later has the greater number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Txn(pub(super) u32);

/// The settings of a share group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct QueueRules {
    pub(super) delivery_limit: i16,
    pub(super) lock_duration: Duration,
    /// The wait after a record's first delivery. It doubles with each further one.
    pub(super) backoff: Duration,
    /// Whether only a fault can give the queue another leader.
    pub(super) are_leaders_fixed: bool,
}

/// A lock that a member of the share group was told of. Times count from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Delivery {
    pub(super) member: u32,
    pub(super) count: i16,
    /// When the fetch was sent.
    pub(super) asked: Duration,
    /// The time in the record's `klamm.deliver.at`, or zero.
    pub(super) due: Duration,
}

/// The types of acknowledgement, with their numbers on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Accept = 1,
    Release = 2,
    Reject = 3,
    Renew = 4,
}

/// Stands for the epoch of an answer that no later one can supersede, or of one that is not known.
pub(super) const LAST_EPOCH: LeaderEpoch = LeaderEpoch(i32::MAX);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// The script means to inject this many faults.
    Planned {
        faults: usize,
    },
    Fault(String),
    /// A drained broker has lost its disk for good.
    Decommissioned,
    /// An idempotent producer's records keep their order.
    Sent {
        partition: PartitionId,
        values: Vec<Value>,
        idempotent: bool,
    },
    /// An acknowledgement that binds the cluster. One for acks=1 does so only if no fault occurs.
    Acked {
        partition: PartitionId,
        records: Records,
    },
    /// The only attempt at these was refused before the append.
    Refused {
        values: Vec<Value>,
    },
    /// What a replica that was in `epoch` answered to a fetch.
    Read {
        partition: PartitionId,
        epoch: LeaderEpoch,
        from: Offset,
        records: Records,
    },
    /// A leader called a consumer's position out of range, though it had read up to there.
    OutOfRange {
        partition: PartitionId,
        offset: Offset,
    },
    /// An answer to ListOffsets. `asked` is the length that the history had when the call began.
    Latest {
        partition: PartitionId,
        epoch: LeaderEpoch,
        offset: Offset,
        asked: usize,
    },
    /// The group's offsets rise, and each is sent once. `epoch` is that of its coordinator.
    Committed {
        offset: Offset,
        epoch: LeaderEpoch,
    },
    CommitFetched {
        offset: Option<Offset>,
        epoch: LeaderEpoch,
        asked: usize,
    },
    /// These values, which are also sent, belong to a transaction.
    Enlisted {
        transaction: Txn,
        partition: PartitionId,
        values: Vec<Value>,
    },
    /// The transaction holds its own number as an offset for this group.
    Staged {
        transaction: Txn,
        group: String,
    },
    /// Its producer asks for a commit, since all its writes are acknowledged.
    Committing(Txn),
    /// The coordinator agreed to that commit, or refused the only request for it.
    Ended {
        transaction: Txn,
        is_committed: bool,
    },
    /// What a `read_committed` consumer kept of a fetch.
    ReadCommitted {
        records: Records,
    },
    /// A group's stable offset. It is final once the cluster has healed and all has ended.
    StableOffset {
        group: String,
        transaction: Option<Txn>,
        is_final: bool,
    },
    /// All that a `read_committed` consumer gets from one replica once the cluster has healed.
    FinalView {
        partition: PartitionId,
        records: Records,
        is_compacted: bool,
    },
    /// A last stable offset, or a group's offset, never got past a transaction.
    Stuck(String),
    /// A share group reads this partition from its start.
    Queue {
        partition: PartitionId,
        rules: QueueRules,
    },
    Delivered {
        partition: PartitionId,
        offset: Offset,
        value: Value,
        delivery: Delivery,
    },
    /// A member is about to send these. It has one request under way at a time.
    Acknowledging {
        member: u32,
        verdicts: Vec<(Offset, Verdict)>,
    },
    /// Those were all confirmed, or all refused.
    Answered {
        member: u32,
        is_confirmed: bool,
    },
    /// A member is about to close its connection, which ends its locks.
    Left {
        member: u32,
    },
    /// The group calls every record finished, and those at these offsets have dead letters.
    Drained {
        dead_letters: Vec<Offset>,
    },
    /// From now on a node's wall clock may be ahead by this much.
    ClockAhead(Duration),
    /// From now on this topic may be gone.
    Deleting(TopicId),
    /// From now on the records before this offset may be gone.
    Trimming {
        partition: PartitionId,
        before: Offset,
    },
    /// All that the leader serves once the cluster has healed.
    FinalLog {
        partition: PartitionId,
        records: Records,
    },
    /// The offset, leader epoch and checksum of each batch below a replica's high watermark.
    Replica {
        partition: PartitionId,
        broker: BrokerId,
        batches: Vec<(Offset, LeaderEpoch, u32)>,
    },
    /// The records of a compacted partition that a replica holds below its high watermark.
    Table {
        partition: PartitionId,
        broker: BrokerId,
        records: Records,
    },
    /// Something did not happen although nothing stood in its way.
    Stalled(String),
    /// A process panicked or stopped by itself, or a group's member saw a breach of the protocol.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) at: Duration,
    pub(super) event: Event,
}

#[derive(Clone)]
pub(super) struct History {
    started: Instant,
    entries: Arc<Mutex<Vec<Entry>>>,
}

impl History {
    pub(super) fn new() -> Self {
        Self { started: Instant::now(), entries: Arc::default() }
    }

    pub(super) fn record(&self, event: Event) {
        tracing::info!("{event:?}");
        self.entries.lock().push(Entry { at: self.elapsed(), event });
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.lock().len()
    }

    pub(super) fn take(&self) -> Vec<Entry> {
        std::mem::take(&mut self.entries.lock())
    }
}
