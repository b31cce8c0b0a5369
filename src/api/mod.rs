//! Kafka's APIs. [`table`] lists them all. Each has a thin handler, in the folder of its subject,
//! which converts the request, calls down, and converts the result back.
//!
//! A request has two stages. The first is the handler's own `async fn`. It ends before the
//! connection reads its next request, so requests take effect in order. It returns the second, a
//! [`PendingReply`], which waits for the result. A connection can have many of those.
//!
//! # One Produce, from the socket to the disk and back
//!
//! 1. `server::connection::read_requests` reads a frame, and takes a `Lease` on its memory from the
//!    broker's budget (`protocol::wire`).
//! 2. [`dispatch`] finds the API's row in the table, reads the header, and charges the client's
//!    quota. The row decodes the body. Its records remain slices of the frame.
//! 3. `data::produce::handle` is the first stage. For each partition it checks ACLs and leadership,
//!    and the batch against the topic's settings. A batch that begins a transaction in its
//!    partition is verified with the coordinator (`txn::verification`).
//! 4. `Partition::append` passes the batch to the log in `storage`, which checks its sequence
//!    numbers, assigns its offsets, and queues it for writing. The connection now reads its next
//!    request.
//! 5. The directory's writer stores the batch (`storage/write/group_commit.rs`).
//!    `LogInner::note_stored` publishes the new log end offset, which wakes the followers' fetches.
//! 6. Each follower appends the batch (`partition/replication/apply.rs`), waits until it is stored,
//!    and fetches again. On the leader, that fetch reaches `Leadership::record_fetch` through
//!    `partition/fetch/plan.rs`, and `Log::limit_high_watermark` lets the high watermark rise.
//! 7. `data::produce::acknowledge` is the second stage. It waits for step 5, and with `acks=all`
//!    until the high watermark has passed the batch.
//! 8. `server::connection::write_replies` writes the replies, in the order of their requests.
//!
//! # Requests for the controller
//!
//! A row that names `decide` in place of `handle` runs on the active controller. [`forward`]
//! carries the request there, and [`admin_context`] lets its handler change the metadata.
//!
//! Tools can also call a controller directly ([`controller_listener`]). It serves those rows, and
//! the ones that name `respond`, which any node answers from its own metadata ([`local_context`]).
//!
//! # Errors
//!
//! A handler that returns `Err` closes the connection, as Kafka does for a request that it cannot
//! parse. Every other failure is an error code in the reply. [`errors`] has the code for each.

mod activity;
mod bucket;
mod cluster;
mod config;
mod data;
mod group;
mod mirror;
mod registry;
mod security;
mod share;
mod share_state;
mod telemetry;
mod topic;
mod txn;

mod admin_context;
mod api_error;
mod controller_listener;
mod convert;
mod denied_replies;
mod dispatch;
mod endpoint;
mod errors;
mod features;
mod forward;
mod local_context;
mod metrics;
mod outdated_clients;
mod peer;
mod reply;
mod request;
mod request_log;
mod row;
mod services;
mod table;
mod throttle;
mod throttle_time;

pub(crate) use activity::Clients;
pub(crate) use dispatch::{PendingReply, SaslRequest};
pub(crate) use endpoint::Endpoint;
pub(crate) use outdated_clients::Outdated;
pub(crate) use peer::{Peer, PeerRole};
pub(crate) use services::{Coordinators, Services};
pub(crate) use telemetry::{ClientInstances, Report};
pub(crate) use throttle::Throttle;
