//! Positions in a partition as a user names them, such as `earliest` or `15m`, and the ListOffsets
//! calls that turn them into offsets.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use parking_lot::Mutex;
use prost::Message;

use super::topics::{Topic, leader_of};
use super::{Admin, Error, Result, check_code, wire};
use crate::base::types::TopicId;
use crate::protocol::activity::PartitionDetails;
use crate::protocol::extensions::DETAILS_TAG;

// The special timestamps of ListOffsets.
pub(super) const EARLIEST: i64 = -2;
pub(super) const LATEST: i64 = -1;

/// What the leaders have answered, by topic and partition.
type Offsets = BTreeMap<(TopicId, i32), Found>;

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) offset: i64,
    /// These come with the latest offset, from klamm.
    pub(super) details: Option<PartitionDetails>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Position {
    Earliest,
    Latest,
    Offset(i64),
    /// This many offsets before the end.
    Last(i64),
    /// The first record from this time on, in milliseconds since 1970.
    Time(i64),
    /// The first record that is at most this old.
    Ago(Duration),
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let position = match text {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => parse_offset(text)
                .or_else(|| parse_duration(text).map(Self::Ago))
                .or_else(|| parse_time(text)),
        };
        position.ok_or_else(|| {
            "expected earliest, latest, an offset, -N for the last N, an age such as 15m, or a \
             time such as 2026-01-31T12:00:00Z"
                .to_owned()
        })
    }
}

fn parse_count(digits: &str) -> Option<i64> {
    digits.parse().ok().filter(|&number| number >= 0)
}

/// Such as `17`, or `-5` for the last five.
fn parse_offset(text: &str) -> Option<Position> {
    match text.strip_prefix('-') {
        Some(digits) => parse_count(digits).map(Position::Last),
        None => parse_count(text).map(Position::Offset),
    }
}

/// Such as `15m`.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    for (unit, seconds) in [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)] {
        if let Some(digits) = text.strip_suffix(unit) {
            let millis = parse_count(digits)?.checked_mul(seconds * 1000)?;
            return Some(Duration::from_millis(millis as u64));
        }
    }
    None
}

fn parse_time(text: &str) -> Option<Position> {
    let time = chrono::DateTime::parse_from_rfc3339(text).ok()?;
    Some(Position::Time(time.timestamp_millis()))
}

impl TryFrom<String> for Position {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

/// The offset that a [`Position`] stands for in one partition. It lies between that partition's log
/// start offset and its end offset.
#[derive(Clone, Copy)]
pub(crate) struct ResolvedPosition {
    pub(crate) start: i64,
    pub(crate) offset: i64,
    pub(crate) end: i64,
}

impl Admin {
    /// Where `position` is in each partition that `topic` holds.
    pub(crate) async fn locate(
        &self,
        topic: &Topic,
        position: Position,
    ) -> Result<BTreeMap<i32, ResolvedPosition>> {
        let indexes: Vec<_> = topic.partitions.iter().map(|it| it.partition).collect();
        let time = match position {
            Position::Time(time) => Some(time),
            Position::Ago(age) => Some(self.pool.env.wall_clock().0 - age.as_millis() as i64),
            _ => None,
        };
        self.retry(|| async {
            let topics = [self.ask_for_topic(&topic.name).await?.select(&indexes)?];
            let starts = Mutex::<Offsets>::default();
            let ends = Mutex::<Offsets>::default();
            let timed = Mutex::<Offsets>::default();
            self.ask_for_offsets(&topics, EARLIEST, &starts).await?;
            // A time that no record matches stands for the end. Ask for the end first, or a record
            // that arrives between the two calls would be skipped.
            self.ask_for_offsets(&topics, LATEST, &ends).await?;
            if let Some(time) = time {
                self.ask_for_offsets(&topics, time.max(0), &timed).await?;
            }
            let starts = starts.into_inner();
            let timed = timed.into_inner();
            let resolved = ends.into_inner().into_iter().map(|(key, Found { offset: end, .. })| {
                let start = starts.get(&key).map_or(end, |start| start.offset.min(end));
                let offset = match position {
                    Position::Earliest => start,
                    Position::Latest => end,
                    Position::Offset(offset) => offset,
                    Position::Last(count) => end.saturating_sub(count),
                    Position::Time(_) | Position::Ago(_) => {
                        timed.get(&key).map_or(end, |it| it.offset)
                    }
                };
                (key.1, ResolvedPosition { start, offset: offset.clamp(start, end), end })
            });
            Ok(resolved.collect())
        })
        .await
    }

    /// The offsets at `time`, for display. A partition whose leader does not answer soon is left
    /// out.
    pub(super) async fn known_offsets(&self, topics: &[Topic], time: i64) -> Offsets {
        let found = Mutex::default();
        let mut led = topics.to_vec();
        for topic in &mut led {
            topic.partitions.retain(|it| it.leader.is_some());
        }
        // Retry, since a leader learns of a new partition a moment after the broker that created
        // it.
        self.retry_briefly(|| self.ask_for_offsets(&led, time, &found)).await;
        found.into_inner()
    }

    /// Asks the leaders for the offsets at `time` that `found` still lacks, and adds them to it.
    /// That holds even if other partitions fail. A partition with no record at that time adds
    /// nothing.
    async fn ask_for_offsets(
        &self,
        topics: &[Topic],
        time: i64,
        found: &Mutex<Offsets>,
    ) -> Result<()> {
        let mut by_leader: BTreeMap<i32, BTreeMap<&str, Vec<_>>> = BTreeMap::new();
        for topic in topics {
            for it in &topic.partitions {
                if !found.lock().contains_key(&(topic.id, it.partition)) {
                    let asked = ListOffsetsPartition::default().with_partition_index(it.partition);
                    let topics = by_leader.entry(leader_of(it)?).or_default();
                    topics.entry(&topic.name).or_default().push(asked.with_timestamp(time));
                }
            }
        }
        let ids = &BTreeMap::from_iter(topics.iter().map(|topic| (topic.name.as_str(), topic.id)));
        let mut calls = Vec::new();
        for (leader, topics) in by_leader {
            let topics = topics.into_iter().map(|(name, partitions)| {
                ListOffsetsTopic::default().with_name(wire(name)).with_partitions(partitions)
            });
            let mut request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_timeout_ms(self.timeout_ms())
                .with_topics(topics.collect());
            if time == LATEST {
                request.unknown_tagged_fields.insert(DETAILS_TAG, Default::default());
            }
            calls.push(async move {
                let mut outcome = Ok::<_, Error>(());
                for topic in self.call(leader, &request).await?.topics {
                    let Some(&id) = ids.get(topic.name.as_str()) else { continue };
                    for it in topic.partitions {
                        outcome = outcome.and(check_code(it.error_code, None));
                        if it.error_code == 0 && it.offset >= 0 {
                            let details = it.unknown_tagged_fields.get(&DETAILS_TAG);
                            let details =
                                details.and_then(|bytes| PartitionDetails::decode(&bytes[..]).ok());
                            found.lock().insert(
                                (id, it.partition_index),
                                Found { offset: it.offset, details },
                            );
                        }
                    }
                }
                outcome
            });
        }
        join_all(calls).await.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_position_is_read() {
        for (text, expected) in [
            ("earliest", Some(Position::Earliest)),
            ("17", Some(Position::Offset(17))),
            ("-5", Some(Position::Last(5))),
            ("2h", Some(Position::Ago(Duration::from_hours(2)))),
            ("1970-01-01T01:00:01.5+01:00", Some(Position::Time(1500))),
            ("1970-01-01T01:00:01", None),
            ("-2h", None),
            ("--5", None),
            ("9223372036854775807d", None),
            ("", None),
        ] {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }
}
