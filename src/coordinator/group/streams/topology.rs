//! The topology of a Streams application: its subtopologies, and the topics that each one uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::streams_group_heartbeat_request::{
    self as wire, CopartitionGroup, Subtopology, TopicInfo,
};
use kafka_protocol::protocol::Encodable;

use crate::coordinator::group::GroupError;
use crate::protocol::wire::decode_message;

/// Kafka stores a topology just as this version of StreamsGroupHeartbeat carries it.
const VERSION: i16 = 0;
const MAX_SUBTOPOLOGIES: usize = 1000;
const MAX_BYTES: usize = 1 << 20;
/// Each task repeats its subtopology's id. Kafka Streams uses small numbers.
const MAX_ID_BYTES: usize = 64;

/// A topology that has passed the checks of [`Self::new`]. Its subtopologies are sorted by id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topology {
    encoded: Bytes,
    decoded: Arc<wire::Topology>,
}

/// The topics that a subtopology reads.
pub(super) fn inputs(part: &Subtopology) -> impl Iterator<Item = &str> {
    let repartitioned = part.repartition_source_topics.iter().map(|topic| topic.name.as_str());
    part.source_topics.iter().map(|name| name.as_str()).chain(repartitioned)
}

/// The source topics and the repartition topics of one group that must be partitioned alike. `None`
/// if an index is out of range.
pub(super) fn copartitioned<'a>(
    part: &'a Subtopology,
    group: &CopartitionGroup,
) -> Option<(Vec<&'a str>, Vec<&'a TopicInfo>)> {
    fn pick<'a, T>(all: &'a [T], indexes: &[i16]) -> Option<Vec<&'a T>> {
        indexes.iter().map(|&index| all.get(usize::try_from(index).ok()?)).collect()
    }
    let sources = pick(&part.source_topics, &group.source_topics)?;
    let repartitioned = pick(&part.repartition_source_topics, &group.repartition_source_topics)?;
    Some((sources.into_iter().map(|name| name.as_str()).collect(), repartitioned))
}

impl Topology {
    /// The result holds a copy, and so does not keep the request's frame alive.
    pub(crate) fn new(mut topology: wire::Topology) -> Result<Self, GroupError> {
        let parts = &mut topology.subtopologies;
        parts.sort_by(|one, other| one.subtopology_id.cmp(&other.subtopology_id));
        let changelogs = || parts.iter().flat_map(|part| &part.state_changelog_topics);
        let repartitioned = || parts.iter().flat_map(|part| &part.repartition_source_topics);
        let has_bad_index = |part: &Subtopology| {
            part.copartition_groups.iter().any(|it| copartitioned(part, it).is_none())
        };
        let faults = [
            (parts.len() > MAX_SUBTOPOLOGIES, "it has more than 1,000 subtopologies"),
            (
                parts.iter().any(|part| part.subtopology_id.len() > MAX_ID_BYTES),
                "a subtopology's id has more than 64 bytes",
            ),
            (
                parts.windows(2).any(|pair| pair[0].subtopology_id == pair[1].subtopology_id),
                "two subtopologies have the same id",
            ),
            (
                parts.iter().any(|part| inputs(part).next().is_none()),
                "a subtopology reads no topic",
            ),
            (changelogs().any(|it| it.partitions != 0), "a changelog topic has a partition count"),
            (repartitioned().any(|it| it.partitions < 0), "a partition count is negative"),
            (
                parts.iter().any(has_bad_index),
                "a copartition group names a topic that is not there",
            ),
        ];
        if let Some((_, reason)) = faults.into_iter().find(|&(is_faulty, _)| is_faulty) {
            return Err(GroupError::InvalidTopology(reason));
        }
        let mut encoded = BytesMut::new();
        let fits = topology.encode(&mut encoded, VERSION).is_ok() && encoded.len() <= MAX_BYTES;
        let topology = fits.then(|| Self::decode(encoded.freeze()).ok()).flatten();
        let topology = topology.ok_or(GroupError::InvalidTopology("it is larger than 1 MiB"))?;
        let counts = topology.repartition_counts(|_| 1);
        let is_counted = |topic: &TopicInfo| counts.contains_key(topic.name.as_str());
        if !topology
            .subtopologies()
            .flat_map(|part| &part.repartition_source_topics)
            .all(is_counted)
        {
            return Err(GroupError::InvalidTopology(
                "no source topic leads to a repartition topic",
            ));
        }
        Ok(topology)
    }

    pub(crate) fn decode(encoded: Bytes) -> anyhow::Result<Self> {
        Ok(Self { decoded: Arc::new(decode_message(&mut encoded.clone(), VERSION)?), encoded })
    }

    pub(crate) fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.decoded.epoch
    }

    pub(crate) fn subtopologies(&self) -> impl Iterator<Item = &Subtopology> {
        self.decoded.subtopologies.iter()
    }

    pub(super) fn subtopology(&self, id: &str) -> Option<&Subtopology> {
        let parts = &self.decoded.subtopologies;
        parts.get(parts.binary_search_by(|part| part.subtopology_id.as_str().cmp(id)).ok()?)
    }

    /// The repartition and changelog topics, which the broker creates.
    pub(super) fn internal_topics(&self) -> impl Iterator<Item = &TopicInfo> {
        self.subtopologies().flat_map(|part| {
            part.repartition_source_topics.iter().chain(&part.state_changelog_topics)
        })
    }

    /// Every topic that it names. A topic may be repeated.
    pub(crate) fn topics(&self) -> impl Iterator<Item = &str> {
        let named = self
            .subtopologies()
            .flat_map(|it| it.source_topics.iter().chain(&it.repartition_sink_topics));
        named.chain(self.internal_topics().map(|topic| &topic.name)).map(|name| name.as_str())
    }

    /// A repartition topic without a count of its own gets as many partitions as the largest input
    /// of the subtopology that writes it. One that no source topic leads to is left out.
    pub(super) fn repartition_counts(
        &self,
        source_count: impl Fn(&str) -> i32,
    ) -> BTreeMap<&str, i32> {
        let topics = self.subtopologies().flat_map(|part| &part.repartition_source_topics);
        let fixed = topics.filter(|topic| topic.partitions > 0);
        let mut counts = BTreeMap::from_iter(fixed.map(|it| (it.name.as_str(), it.partitions)));
        let mut waiting = Vec::from_iter(self.subtopologies());
        loop {
            let waiting_before = waiting.len();
            waiting.retain(|part| {
                let upstream = part.repartition_source_topics.iter();
                let upstream =
                    upstream.filter_map(|topic| counts.get(topic.name.as_str()).copied());
                let sources = part.source_topics.iter().map(|name| source_count(name));
                let Some(count) = sources.chain(upstream).max() else { return true };
                for sink in &part.repartition_sink_topics {
                    counts.entry(sink.as_str()).or_insert(count);
                }
                false
            });
            if waiting.len() == waiting_before {
                return counts;
            }
        }
    }
}
