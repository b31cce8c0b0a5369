//! The remote tier of a log: older records in an object store. Nothing here knows of leaders.
//!
//! A *segment* holds a range of one log's offsets. It is a row of *pages*, each with whole batches,
//! and then an index. An *object* holds one large segment, or small ones of many partitions, so the
//! number of requests follows the bytes and not the partitions. It is stored as *parts* of 16 MiB,
//! each under its own key.
//!
//! ```text
//! object   | segment of orders-0         | segment of orders-1  | segment of clicks-7 ...
//! segment  | page | page | page | index  | page | page | index  |
//! keys     | NAME.0                  | NAME.1                  | NAME.2 ...
//! ```
//!
//! The cluster's metadata has a [`RemoteLog`] for each partition, which lists its segments. An object
//! counts only once it is listed there, and never changes. The list has each index's checksum, and
//! an index has each page's, so a read checks every byte that it returns.
//!
//! | File | Holds |
//! |---|---|
//! | `catalog` | [`RemoteLog`] and [`Segment`], as the metadata stores them |
//! | `index` | A segment's pages and its aborted transactions |
//! | `bucket` | The store with its keys, its metrics and its faults |
//! | `write` | Building segments, and uploading objects |
//! | `cache` | The downloaded blocks, and who gets room for more |
//! | `read` | Reads by offset and by time, and prefetching |
//! | `rewrite` | Merging and compacting segments |

mod bucket;
mod cache;
mod catalog;
mod index;
mod read;
mod rewrite;
mod write;

pub(crate) use bucket::{Bucket, Work};
pub(crate) use cache::Download;
pub(crate) use catalog::{Folder, ObjectId, RemoteCompaction, RemoteLog, Segment};
pub(crate) use index::checksum;
pub(crate) use read::{RemoteChunk, RemoteError, RemoteRead};
#[cfg(test)]
pub(crate) use rewrite::RemoteRound;
pub(crate) use write::{ObjectWriter, SegmentWriter};
