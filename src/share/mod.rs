//! Hands a partition's records to the members of a share group (KIP-932). This runs on the
//! partition's leader, and is the counterpart of Kafka's `SharePartitionManager`.
//!
//! # One record
//!
//! 1. A member's ShareFetch names the partition in its `session`. If the group has not used it
//!    lately, a `driver` starts, and reads the group's progress from the share coordinator.
//! 2. `fetch` reads the record's batch, and locks the record for the member (`deliveries`).
//! 3. The driver writes the progress to the coordinator, and the reply leaves once that is committed.
//!    Each write also gives a short *leader lease*, during which first deliveries leave at once.
//! 4. The member's next ShareFetch accepts the record, and locks more. One write covers both, and
//!    whatever other members have done meanwhile.
//!
//! Invariant: an acknowledgement is confirmed only once it is committed. A record is handed out only
//! after a commit, or during the leader lease, which a new leader waits out. So a leader that has been
//! replaced without knowing it hands out nothing, and a record whose acknowledgement was confirmed is
//! never delivered again.
//!
//! | Module | Holds |
//! |---|---|
//! | `deliveries` | The state of each record, without I/O |
//! | `partition` | That state under a lock, and the waits for it |
//! | `dead_letters` | Writing to a group's dead-letter topic (KIP-1191) |
//! | `driver` | The task of a loaded share partition |
//! | `session` | The partitions that each member fetches from this broker |
//! | `fetch` | Serving ShareFetch |

mod dead_letters;
mod deliveries;
mod driver;
mod error;
mod fetch;
mod partition;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use crate::base::env::{Env, Tasks};
use crate::base::types::PartitionId;
use crate::config::Config;
use crate::coordinator::share::{ShareKey, StateClient};
use crate::partition::{Partition, PartitionError, PartitionManager, TopicRef, View};
pub(crate) use deliveries::{AcknowledgeType, Acknowledgement};
pub(crate) use error::ShareError;
pub(crate) use fetch::{Delivered, ShareFetchLimits};
pub(crate) use partition::Receipt;
use partition::{Hold, SharePartition};
use session::Sessions;
pub(crate) use session::{FINAL_EPOCH, INITIAL_EPOCH, Session, SessionKey};

/// The most share partitions that a broker has loaded.
const MAX_LOADED: usize = 100_000;

/// The share partitions that this broker leads, and the sessions that use them.
pub(crate) struct SharePartitions {
    env: Env,
    config: Arc<Config>,
    partitions: PartitionManager,
    pub(crate) states: StateClient,
    tasks: Tasks,
    loaded: Mutex<BTreeMap<ShareKey, Arc<SharePartition>>>,
    sessions: Mutex<Sessions>,
    /// Numbers the writes to share coordinators. It is the broker's, so that it also rises when a
    /// share partition is loaded again within one leader epoch.
    last_sequence: AtomicU64,
}

fn led_partition(view: &View, id: PartitionId) -> Result<&Partition, PartitionError> {
    view.partition(view.topic(&TopicRef::Id(id.topic))?, id.index)
}

impl SharePartitions {
    pub(crate) fn new(env: Env, config: Arc<Config>, states: StateClient, tasks: Tasks) -> Self {
        Self {
            env,
            config,
            partitions: states.partitions.clone(),
            states,
            tasks,
            loaded: Mutex::default(),
            sessions: Mutex::default(),
            last_sequence: AtomicU64::new(0),
        }
    }

    /// Keeps a share partition loaded, and begins to load it if need be.
    fn hold(self: &Arc<Self>, view: &View, key: ShareKey) -> Result<Hold, ShareError> {
        let partition = led_partition(view, key.partition)?;
        partition.high_watermark()?;
        let mut loaded = self.loaded.lock();
        // With an older view than the last caller's, the loaded epoch may be the later one.
        if let Some(shared) = loaded.get(&key)
            && shared.partition.epoch() >= partition.epoch()
        {
            return Ok(Hold::new(shared.clone()));
        }
        if loaded.len() >= MAX_LOADED {
            return Err(ShareError::TooManyPartitions);
        }
        let shared = Arc::new(SharePartition::new(self, key.clone(), partition.clone()));
        loaded.insert(key, shared.clone());
        self.tasks.spawn("a share partition", driver::run(self.clone(), shared.clone()));
        Ok(Hold::new(shared))
    }

    /// Applies a member's acknowledgements for one partition: all of them, or none.
    pub(crate) fn acknowledge(
        &self,
        session: &Session,
        id: PartitionId,
        acknowledgements: &[Acknowledgement],
    ) -> Result<Receipt, ShareError> {
        let SessionKey { group, member } = &session.key;
        led_partition(&self.partitions.view(), id)?;
        let shared =
            self.loaded.lock().get(&ShareKey { group: group.clone(), partition: id }).cloned();
        shared.ok_or(ShareError::NotLoaded)?.acknowledge(member, acknowledgements)
    }
}
