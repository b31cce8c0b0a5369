//! The partitions that this broker hosts: leading them, following them, and serving reads from
//! them. This is the counterpart of Kafka's `ReplicaManager`.
//!
//! One task, the manager, follows the cluster's metadata. For each new image it gives every local
//! replica its log and its role, and publishes an immutable [`View`]. A request takes the current
//! view, finds its [`Partition`] there, and calls that directly. A `Partition` is valid for one
//! leader epoch: whatever began in an epoch fails when that epoch ends.
//!
//! # The offsets of a partition
//!
//! ```text
//!        log start       last stable         high           log end  written
//!         offset           offset          watermark        offset   end
//!           |                |                 |               |       |
//!   deleted |================|=================|===============|- - - -| queued
//!           |<-------------->|  read_committed consumers
//!           |<-------------------------------->|  read_uncommitted consumers
//!           |<-------------------------------------------------------->|  followers
//! ```
//!
//! The records between the last two offsets are being synced. Followers get them already, so the
//! syncs of all replicas run side by side.
//!
//! A follower fetches from the end of what it has stored, so each fetch tells the leader how far
//! that follower has come. The lowest such offset in the ISR limits the high watermark. Invariant:
//! the high watermark covers only records that every in-sync replica has stored, and has fsynced if
//! the topic asks for that. A Produce with `acks=all` is answered when the high watermark passes
//! it.
//!
//! # A failover
//!
//! Brokers 1, 2 and 3 are in sync, and broker 1 leads in epoch 4. The high watermark is 100, but
//! broker 2 has only heard of 98. Broker 1's log ends at 110, broker 2's at 103, broker 3's at 107.
//!
//! 1. Broker 1 dies. The controller fences it, and elects broker 2 in epoch 5 with the ISR {2, 3}.
//! 2. Broker 2's manager sees the new image (`manager/roles.rs`). The log enters epoch 5, and from
//!    then on refuses appends of epoch 4. A new `Leadership` notes that the epoch starts at 103.
//! 3. Until its high watermark reaches 103, broker 2 answers ListOffsets for the latest offset with
//!    OFFSET_NOT_AVAILABLE. Otherwise it could answer 98, when a client has already been told 100
//!    (`replica/offsets.rs`, KIP-207).
//! 4. Broker 3 fetches from 107, with 4 as its last epoch. Broker 2 answers that epoch 4 ends at
//!    103 (`fetch/plan.rs`), and broker 3 truncates to there (`replication/apply.rs`, KIP-101).
//!    The records from 103 on were above the high watermark, so no `acks=all` write is lost.
//! 5. Broker 3 fetches from 103, which raises the high watermark to 103 (`leadership.rs`).
//! 6. Broker 1 returns, truncates in the same way, and catches up. Once it is close, the high
//!    watermark waits for it, which is earlier than in Kafka. When it has caught up, broker 2 proposes
//!    to add it to the ISR (`isr/`, KIP-497).
//!
//! # Modules
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `isr` | A leader's record of its followers' progress, as a state machine without I/O |
//! | `leadership` | That state under a lock, applied to the log and proposed to the controller |
//! | `tier` | The handle to the bucket, and to the segments that the metadata lists |
//! | `replica` | `Partition`: appends, reads and offset lookups within one leader epoch |
//! | `view` | A metadata image together with the local replicas that match it |
//! | `consumer_lag` | How far a committed offset is behind, in records and in time |
//! | `lag_client` | Asking the leaders of partitions for that |
//! | `throttle` | Replication quotas for replicas that are catching up |
//! | `cleanup` | When retention, compaction and DeleteRecords remove records |
//! | `tiering` | Uploading records to the bucket, and retention and compaction there |
//! | `fetch` | Serving Fetch to consumers and followers, and fetch sessions |
//! | `replication` | Fetching from other brokers, to follow a leader or to repair a log |
//! | `mirrored` | A leader's appends and truncations for a mirror, which copies from another cluster |
//! | `manager` | The task that follows the metadata, and starts all other tasks |

mod cleanup;
mod consumer_lag;
mod fetch;
mod isr;
pub(crate) mod lag_client;
mod leadership;
mod manager;
mod mirrored;
mod replica;
mod replication;
mod throttle;
mod tier;
mod tiering;
mod view;

pub(crate) use consumer_lag::{Lag, LagProbe, LagProbes, Lags, MAX_PROBES, MAX_PROBES_BYTES};
pub(crate) use fetch::{
    FetchLimits, FetchOrigin, FetchRedirect, FetchSessions, Fetched, PartitionFetch, SessionError,
    SessionRequest, cleanup_fields, read_cleanup_offsets,
};
pub(crate) use manager::PartitionManager;
pub(crate) use replica::{Isolation, OffsetQuery, Partition, PartitionError, RangeRead, Traffic};
pub(crate) use replication::{FetchConnection, FetchPosition, FollowerSession, PartitionReply};
pub(crate) use tiering::RemoteLogManager;
pub(crate) use view::{TopicRef, View, ViewWatch};
