//! What makes nodes a cluster: the metadata, the controller that changes it, the Raft quorum that
//! commits those changes, and each broker's side of all that.
//!
//! The design is KRaft's. The Raft leader is the *active controller*. It alone elects partition
//! leaders and changes ISRs, and it writes each decision to the Raft log as metadata records.
//! Applying the committed records in order gives the *image*: the whole metadata at one *version*.
//! Unlike in KRaft, a broker stores no metadata log. It gets new records in the responses to its
//! heartbeats, which the controller holds back until there is news.
//!
//! ```text
//!   every broker                             the active controller
//!  ┌───────────────────┐     heartbeat      ┌──────────────────────────────────┐
//!  │ controller_client ├───────────────────►│ quorum::handlers ──► sessions    │
//!  │                   │◄───────────────────┤      ▲                  │ expiry │
//!  └─────────┬─────────┘    new records     │      │ image            ▼        │
//!            │ image                        │ state_machine     controller     │
//!            ▼                              │      ▲                  │        │
//!    partition manager                      └──────┼──────────────────┼────────┘
//!                                        committed └─── Raft log ◄────┘ records
//! ```
//!
//! # One failover
//!
//! Broker 1 leads a partition in leader epoch 4, with the ISR {1, 2, 3}. Then its machine freezes.
//!
//! 1. Its heartbeats stop (`controller_client/heartbeat.rs`). Each one had renewed its session on
//!    the active controller (`BrokerSessions::record_heartbeat` in `quorum/sessions.rs`).
//! 2. The controller checks the sessions ten times a second (`Quorum::check_sessions` in
//!    `quorum/active.rs`). After `broker.session.timeout.ms`, 1.5 s by default, broker 1 is due
//!    to be *fenced*. Had its process died, the closed connection would cut that to 0.3 seconds.
//! 3. `MetadataDelta::set_broker_state` (`controller/brokers.rs`) records the fencing, and passes
//!    every partition through `change_partition` (`controller/partitions.rs`). That takes broker 1
//!    out of the ISR, elects broker 2, the first replica of the assignment that is still in sync
//!    (`PartitionChangeBuilder::elect_leader`), and raises the leader epoch to 5.
//! 4. `Quorum::propose` (`quorum/mod.rs`) commits those records as one Raft entry, and
//!    `quorum/state_machine.rs` applies them to the image.
//! 5. The new image wakes the heartbeats that were waiting in `Quorum::handle_heartbeat`
//!    (`quorum/handlers.rs`). Their responses carry the records to brokers 2 and 3.
//! 6. Each applies them and publishes its image (`ControllerClient::apply_update`). The partition
//!    manager, in `partition/`, watches that image. It makes broker 2 the leader, and has broker 3
//!    fetch from it. Clients find the new leader with their next Metadata request.
//! 7. If broker 1 wakes up, it still takes itself for the leader. It cannot acknowledge an
//!    `acks=all` write, since nobody fetches from it and only the controller can shrink its ISR.
//!    It may still acknowledge `acks=1` writes, and those are lost. Its next heartbeat brings it
//!    the new image, so it follows broker 2, whose Fetch response tells it where to truncate. The
//!    controller unfences it, and broker 2 asks for its return to the ISR once it has caught up
//!    (`alter_partition` in `controller/elections.rs`).
//! 8. If broker 1 died, its new process registers under a new broker epoch (`node/broker.rs`), and
//!    names the replicas that may have lost records. `register_broker` (`controller/brokers.rs`)
//!    makes it active at once, with no unfencing. It then truncates and returns to the ISR as in
//!    step 7.
//!
//! If broker 1 was the active controller too, Raft first elects another
//! (`quorum/raft_failover.rs`), and the brokers find it (`ControllerClient::find_controller`). If
//! no member of the ISR is left in step 3, see the order of elections in
//! `controller/partitions.rs`.
//!
//! # Modules
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `metadata` | The image of the cluster, and the records that change it |
//! | `client` | Connections to other nodes, with pooling, TLS and authentication |
//! | `access` | ACLs, quotas and the audit log |
//! | `controller` | The controller's decisions, as pure functions |
//! | `quorum` | Raft, and the active controller's timers and broker sessions |
//! | `controller_client` | A node's heartbeats and calls to the active controller |

pub(crate) mod access;
pub(crate) mod client;
pub(crate) mod controller;
pub(crate) mod controller_client;
pub(crate) mod metadata;
pub(crate) mod quorum;
