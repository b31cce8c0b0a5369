//! One page of records. The browser holds the cursor, so a live tail keeps nothing here.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use axum::http::StatusCode;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Console;
use super::failure::Failure;
use crate::admin::{Admin, Data, Position, Reader, StoredRecord};
use crate::batch::Record;

const PAGE_RECORDS: usize = 200;
const PAGE_BYTES: usize = 1 << 20;
const RECORD_BYTES: usize = 64 << 10;
const RECORD_HEADERS: usize = 100;
const FILTER_BYTES: usize = 256;
/// A search goes on in the next call after this long.
const PAGE_TIME: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub(super) struct Query {
    topic: String,
    partition: Option<i32>,
    from: Position,
    /// Of the page before. It beats `partition` and `from`.
    cursor: Option<Cursor>,
    /// Text that the key, the value or a header must hold, in any case.
    #[serde(default)]
    filter: String,
}

/// With no ends it follows the topic.
#[derive(Default, Deserialize, Serialize)]
struct Cursor {
    positions: BTreeMap<i32, i64>,
    #[serde(default)]
    ends: BTreeMap<i32, i64>,
}

#[derive(Default, Serialize)]
pub(super) struct Page {
    records: Vec<Shown>,
    cursor: Cursor,
    /// How many records were looked at.
    scanned: u64,
    /// Whether the cursor has reached its ends, or has none and found no more.
    done: bool,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    record: StoredRecord,
    value_bytes: Option<usize>,
    /// Whether a part is left out.
    cut: bool,
}

impl Console {
    pub(super) async fn browse(&self, admin: &Admin, query: Query) -> Result<Page, Failure> {
        let filter = Some(&query.filter).filter(|text| text.len() <= FILTER_BYTES);
        let filter = filter.and_then(|text| {
            RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()
        });
        let filter =
            filter.ok_or(Failure::new(StatusCode::BAD_REQUEST, "the filter is too long"))?;
        let mut reader = match query.cursor {
            Some(Cursor { positions, ends }) => {
                let mut reader = Reader::new(&query.topic, positions, true);
                reader.ends = ends;
                reader
            }
            None => {
                Reader::open(admin, &query.topic, query.partition.as_slice(), query.from, true)
                    .await?
            }
        };
        let mut room = self.reads.clone().acquire_owned().await.map_err(|_| Failure::busy())?;
        let (mut page, deadline) = (Page::default(), Instant::now() + PAGE_TIME);
        loop {
            let before = reader.positions.clone();
            let (fetched, filter) = (reader.fetch(admin, Duration::ZERO).await?, filter.clone());
            let flow;
            // The permit goes along, since this job runs on even if the browser hangs up.
            let visiting = self.env.blocking(move || {
                let flow = reader.visit(fetched, |partition, offset, record| {
                    page.take(partition, offset, record, &filter);
                    let is_full = page.records.len() >= PAGE_RECORDS || page.bytes >= PAGE_BYTES;
                    if is_full || Instant::now() >= deadline {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
                });
                (flow, reader, page, room)
            });
            (flow, reader, page, room) = visiting.await;
            let is_idle = reader.positions == before;
            page.done = reader.is_done() || is_idle && reader.ends.is_empty();
            if flow?.is_break() || page.done || is_idle || Instant::now() >= deadline {
                page.cursor = Cursor { positions: reader.positions, ends: reader.ends };
                return Ok(page);
            }
        }
    }
}

impl Page {
    fn take(&mut self, partition: i32, offset: i64, record: &Record<'_>, filter: &Regex) {
        self.scanned += 1;
        let headers = record.headers().flat_map(|(name, value)| [Some(name), value]);
        let mut parts = [record.key, record.value].into_iter().chain(headers);
        if !parts.any(|part| filter.is_match(part.unwrap_or_default())) {
            return;
        }
        let (mut room, mut cut) = (RECORD_BYTES, record.headers().nth(RECORD_HEADERS).is_some());
        let copy = StoredRecord::copied(partition, offset, record, RECORD_HEADERS, |whole| {
            // No part takes all, so that a large value does not hide the headers.
            let part = beginning(whole, room * 3 / 4);
            (room, cut) = (room - part.len(), cut || part.len() < whole.len());
            Data(part.to_vec())
        });
        self.bytes += RECORD_BYTES - room;
        self.records.push(Shown { record: copy, value_bytes: record.value.map(<[u8]>::len), cut });
    }
}

/// Text is cut between two characters, so that it stays text.
fn beginning(bytes: &[u8], limit: usize) -> &[u8] {
    let Some(part) = bytes.get(..limit).filter(|_| limit < bytes.len()) else { return bytes };
    match str::from_utf8(part) {
        Err(error) if error.error_len().is_none() => &part[..error.valid_up_to()],
        _ => part,
    }
}
