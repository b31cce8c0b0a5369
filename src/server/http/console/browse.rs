//! Reads one page of a topic's records. The browser holds the cursor, so the broker keeps no state
//! between pages, even for a live tail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Console;
use super::failure::Failure;
use super::merge::{Merge, Order, Shown};
use crate::admin::{Admin, Decoder, Error, Fetched, Filter, Position, Reader, StoredRecord};

const FILTER_BYTES: usize = 256;
/// A search that has looked at every partition returns after this long. The next call resumes it.
const PAGE_TIME: Duration = Duration::from_secs(1);
/// A search returns after this long even if it has not looked at every partition.
const LONGEST_PAGE_TIME: Duration = Duration::from_secs(4);

#[derive(Deserialize)]
pub(super) struct Query {
    topic: String,
    /// Empty for all.
    #[serde(default)]
    partitions: Vec<i32>,
    from: Position,
    /// The previous page's cursor. If it is given, the page begins there and not at `from`.
    cursor: Option<Cursor>,
    /// Text that the key, the value or a header must contain, ignoring case.
    #[serde(default)]
    filter: String,
}

/// The next offset and the end offset of each partition. Without end offsets it is a live tail.
#[derive(Default, Deserialize, Serialize)]
struct Cursor {
    positions: BTreeMap<i32, i64>,
    #[serde(default)]
    ends: BTreeMap<i32, i64>,
}

#[derive(Serialize)]
pub(super) struct Page {
    records: Vec<Shown>,
    cursor: Cursor,
    /// Where the page began in each partition.
    origin: BTreeMap<i32, i64>,
    /// The timestamp of the first record that was looked at in each partition.
    first_times: BTreeMap<i32, i64>,
    /// How many records were looked at.
    scanned: u64,
    /// Whether the cursor has reached its ends, or has none and found no more.
    done: bool,
    /// The partitions in which an open transaction hides the records that come next.
    held_back: Vec<i32>,
    /// Why records that name a schema are shown as bytes.
    schema_error: Option<String>,
}

/// A page that is being read.
struct Search {
    reader: Reader,
    origin: BTreeMap<i32, i64>,
    merge: Merge,
    decoder: Decoder,
    schema_error: Option<String>,
    /// The partitions that may have more records for this page.
    open: BTreeSet<i32>,
    /// The open partitions from which nothing has been fetched yet. They are fetched first.
    unseen: BTreeSet<i32>,
    began: Instant,
}

impl Console {
    pub(super) async fn browse(&self, admin: &Admin, query: Query) -> Result<Page, Failure> {
        let filter = Some(&query.filter).filter(|text| text.len() <= FILTER_BYTES);
        let filter = filter.and_then(|text| Filter::new(text).ok());
        let filter =
            filter.ok_or(Failure::new(StatusCode::BAD_REQUEST, "the filter is too long"))?;
        let mut reader = match query.cursor {
            Some(Cursor { positions, ends }) => {
                let mut reader = Reader::new(&query.topic, positions, true);
                reader.ends = ends;
                reader
            }
            None => Reader::open(admin, &query.topic, &query.partitions, query.from, true).await?,
        };
        if reader.ends.is_empty() && query.partitions.is_empty() {
            reader.add_new_partitions(admin).await?;
        }
        let order = match query.from {
            Position::Offset(_) => Order::Offset,
            _ => Order::Time,
        };
        let mut permit = self.reads.clone().acquire_owned().await.map_err(|_| Failure::busy())?;
        let mut search = Search::new(reader, Merge::new(order, filter));
        while let Some(asked) = search.next_partitions() {
            let before = search.reader.positions.clone();
            let fetched = search.reader.fetch_evenly(admin, &asked).await?;
            loop {
                let fetched = fetched.clone();
                let visited;
                // The job holds the permit, because it keeps running even if the browser disconnects.
                (visited, search, permit) =
                    self.env.side_job(move || (search.visit(fetched), search, permit)).await;
                visited?;
                if !search.decoder.is_waiting() {
                    break;
                }
                if let Err(error) = search.decoder.load(admin).await {
                    search.schema_error = Some(error.to_string());
                }
            }
            search.note_progress(&asked, &before);
        }
        Ok(search.into_page())
    }

    /// One record with nothing cut off, to be downloaded.
    pub(super) async fn whole_record(
        &self,
        admin: &Admin,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<StoredRecord, Failure> {
        let permit = self.reads.clone().acquire_owned().await.map_err(|_| Failure::busy())?;
        let mut reader = Reader::new(topic, BTreeMap::from([(partition, offset)]), true);
        let fetched = reader.fetch(admin, Duration::ZERO).await?;
        let found = self.env.side_job(move || {
            let (mut found, _permit) = (None, permit);
            let visited = reader.visit(fetched, |_, at, record| {
                found = (at == offset).then(|| StoredRecord::whole(partition, at, record));
                ControlFlow::Break(())
            });
            visited.map(|_| found)
        });
        found.await?.ok_or(Failure::new(StatusCode::NOT_FOUND, "the record no longer exists"))
    }
}

impl Search {
    fn new(reader: Reader, merge: Merge) -> Self {
        let open = reader.unfinished();
        let decoder = Decoder::default();
        Self {
            origin: reader.positions.clone(),
            reader,
            merge,
            decoder,
            schema_error: None,
            unseen: open.clone(),
            open,
            began: Instant::now(),
        }
    }

    /// `None` once the page is complete, or its time is up.
    fn next_partitions(&self) -> Option<BTreeSet<i32>> {
        let (partitions, limit) = if self.unseen.is_empty() {
            (&self.open, PAGE_TIME)
        } else {
            (&self.unseen, LONGEST_PAGE_TIME)
        };
        (!partitions.is_empty() && self.began.elapsed() < limit).then(|| partitions.clone())
    }

    fn visit(&mut self, fetched: Fetched) -> Result<(), Error> {
        let deadline = self.began + LONGEST_PAGE_TIME;
        let Self { reader, merge, decoder, .. } = self;
        for part in fetched.by_partition() {
            let _stops_only_this_partition = reader.visit_decoded(
                part,
                Some(decoder),
                |partition, offset, record, decoded| {
                    merge.offer(partition, offset, record, decoded);
                    if merge.has_enough_of(partition) || Instant::now() >= deadline {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                },
            )?;
            if decoder.is_waiting() {
                break;
            }
        }
        Ok(())
    }

    /// Updates `open` and `unseen` after a fetch of `asked` that began at the offsets in `before`.
    fn note_progress(&mut self, asked: &BTreeSet<i32>, before: &BTreeMap<i32, i64>) {
        let has_moved = |index: &i32| self.reader.positions.get(index) != before.get(index);
        // A response that reached its size limit omits partitions. So only a wholly empty response
        // proves that the partitions have no more records.
        if !asked.iter().any(has_moved) {
            self.open.retain(|index| !asked.contains(index));
        }
        let unfinished = self.reader.unfinished();
        self.open.retain(|index| unfinished.contains(index) && !self.merge.has_enough_of(*index));
        self.unseen.retain(|index| self.open.contains(index) && !has_moved(index));
    }

    fn into_page(mut self) -> Page {
        let merged = self.merge.finish();
        let is_following = self.reader.ends.is_empty();
        let has_found_no_more = self.open.is_empty() && merged.resume_at.is_empty();
        self.reader.positions.extend(merged.resume_at);
        Page {
            records: merged.records,
            origin: self.origin,
            first_times: merged.first_times,
            scanned: merged.scanned,
            done: if is_following { has_found_no_more } else { self.reader.is_done() },
            held_back: self.reader.held_back().into_keys().collect(),
            schema_error: self.schema_error,
            cursor: Cursor { positions: self.reader.positions, ends: self.reader.ends },
        }
    }
}
