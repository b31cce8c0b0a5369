//! Copies records from other brokers: from its leader to a follower, and from any replica to a log
//! that has corrupt batches.
//!
//! Both use Kafka's Fetch, through `client`. A follower's round is:
//!
//! 1. `fetcher` waits until its last copies are stored, and takes each log's end as its position.
//! 2. `session` puts the positions that have changed into a request, and `client` sends it.
//! 3. `apply` makes each log follow its part of the reply: it appends, truncates, or starts again.
//!
//! The leader serves these requests in the `fetch` module, like those of consumers. A mirror
//! fetches from its source with the same session and the same connection.

mod apply;
mod client;
mod fetcher;
mod repair;
mod session;

use std::ops::Range;

use crate::base::types::Offset;
pub(super) use apply::truncate;
pub(super) use client::ReplicaFetchClient;
pub(crate) use client::{FetchConnection, PartitionReply};
pub(super) use fetcher::ReplicaFetcher;
pub(super) use repair::ReplicaRepairer;
pub(crate) use session::{FetchPosition, FollowerSession};

/// A range of offsets for a log line, as its first and last offset.
fn display_range(offsets: Range<Offset>) -> String {
    format!("{}-{}", offsets.start, offsets.end.0 - 1)
}
