//! The group, transaction and share coordinators, and the runtime that drives them.
//!
//! A coordinator keeps its state in a compacted internal topic: groups and their offsets in
//! `__consumer_offsets`, transactions in `__transaction_state`, and the progress of share groups in
//! `__share_group_state`. A key, such as a group id, hashes to one partition, and the broker that
//! leads that partition is its coordinator. Each such partition has one state machine, which does
//! no I/O, and one driver task, which does it all.
//!
//! ```text
//!  API handler                driver task                 state machine (Groups, Transactions)
//!      │ submit(command) ────────► │ runs the command ─────────► │ checks the request
//!      │                           │ ◄── records and replies ─── │ applies its own records
//!      │                           │ appends the records to the partition
//!      │                           │ holds the replies until the high watermark passes them
//!      │ ◄──────── reply ───────── │
//! ```
//!
//! The state in memory therefore runs ahead of the high watermark, but no client can see that.
//!
//! # A rebalance under the classic protocol
//!
//! The group is `Stable` in generation 1, with one member, A. The files are in `group/classic/`.
//!
//! 1. B sends JoinGroup (`join.rs`), gets its id with MEMBER_ID_REQUIRED, and sends it again. The
//!    group moves to `PreparingRebalance`, and B waits.
//! 2. A's next Heartbeat is answered with REBALANCE_IN_PROGRESS (`sync.rs`), so A joins again.
//! 3. Every member has now joined (`rebalance.rs`). The group moves to `CompletingRebalance` in
//!    generation 2, and answers both joins. The leader, A, is also sent every subscription. Had A
//!    not joined, `group/wakeups.rs` would have ended the wait at its session timeout or the
//!    rebalance timeout.
//! 4. B sends SyncGroup, and waits. A sends SyncGroup with the assignment (`sync.rs`).
//! 5. That makes the one record of this rebalance, and applying it makes the group `Stable`. Both
//!    SyncGroup replies are held until the record is committed.
//!
//! `group/consumer/mod.rs` follows a rebalance under the consumer protocol (KIP-848), and
//! `txn/mod.rs` follows a transaction.
//!
//! # A failure
//!
//! Suppose that the partition's leader changes in step 5, before the record is committed. The
//! driver stops, and drops both its state and the held replies, so A and B get NOT_COORDINATOR. The
//! new leader replays its log at the first request for that partition. Requests wait in the
//! driver's queue meanwhile, where Kafka answers COORDINATOR_LOAD_IN_PROGRESS.
//!
//! If the record survived, the new leader has generation 2 with its assignment. If not, it has
//! generation 1, which knows nothing of B, and the members join again. Either is safe, since no
//! member has seen the assignment. Kafka rolls a failed write back to a snapshot instead. Reloading
//! is slower, but needs no second way to recover.
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `runtime` | The driver, and the routing of a request to its partition's state machine |
//! | `share` | Which records of a partition a share group has yet to finish |
//! | `group` | The members of groups of every kind, and committed offsets |
//! | `txn` | Transactional ids, and the delivery of transaction markers |

pub(crate) mod group;
pub(crate) mod runtime;
pub(crate) mod share;
pub(crate) mod txn;
