//! The embedded protocol of classic consumers: the subscription and the assignment that they put
//! into the opaque bytes of JoinGroup and SyncGroup. The coordinator reads these only to learn
//! which topics a group reads, and to migrate between the two rebalance protocols.

use std::collections::BTreeSet;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::{Partitions, by_topic};
use crate::base::types::PartitionId;
use crate::cluster::metadata::Image;
use crate::protocol::wire;

/// The protocol type of members whose bytes have this format.
pub(super) const CONSUMER: &str = "consumer";
/// The newest version that klamm knows. Later versions only add fields at the end.
const NEWEST: i16 = 3;

pub(super) struct Subscription {
    pub(super) topics: BTreeSet<String>,
    pub(super) rack: Option<String>,
    /// The partitions that a cooperative member keeps during the rebalance (KIP-429).
    pub(super) owned: Partitions,
}

fn decode<T: Decodable>(bytes: &Bytes, newest: i16) -> Option<T> {
    let mut bytes = bytes.clone();
    let version = bytes.try_get_i16().ok().filter(|&version| version >= 0)?;
    wire::decode_message(&mut bytes, version.min(newest)).ok()
}

/// Resolves topic names to ids, and leaves out the partitions that do not exist.
fn existing<'a>(image: &Image, named: impl Iterator<Item = (&'a str, &'a [i32])>) -> Partitions {
    let topics = named.filter_map(|(name, indexes)| Some((image.topic(name)?, indexes)));
    let partitions = topics.flat_map(|(topic, indexes)| {
        let known = indexes.iter().filter(|&&index| topic.partition(index).is_some());
        known.map(|&index| PartitionId { topic: topic.id, index })
    });
    partitions.collect()
}

/// The topics of a subscription. Only the fields of version 0 are read, because every client
/// encodes those correctly.
pub(super) fn subscribed_topics(metadata: &Bytes) -> Option<impl Iterator<Item = String> + use<>> {
    let sent: ConsumerProtocolSubscription = decode(metadata, 0)?;
    Some(sent.topics.into_iter().map(|topic| topic.to_string()))
}

pub(super) fn subscription(image: &Image, metadata: &Bytes) -> Option<Subscription> {
    let sent: ConsumerProtocolSubscription = decode(metadata, NEWEST)?;
    let owned = sent.owned_partitions.iter().map(|it| (it.topic.as_str(), &it.partitions[..]));
    Some(Subscription {
        topics: sent.topics.iter().map(|topic| topic.to_string()).collect(),
        rack: sent.rack_id.as_ref().map(|rack| rack.to_string()).filter(|rack| !rack.is_empty()),
        owned: existing(image, owned),
    })
}

/// Decodes an assignment. `None` if it is malformed, or if it carries a custom assignor's user
/// data, which a server-side assignor could not maintain.
pub(super) fn assigned(image: &Image, assignment: &Bytes) -> Option<Partitions> {
    if assignment.is_empty() {
        return Some(Partitions::new());
    }
    let sent: ConsumerProtocolAssignment = decode(assignment, NEWEST)?;
    let named = sent.assigned_partitions.iter().map(|it| (it.topic.as_str(), &it.partitions[..]));
    sent.user_data.as_ref().is_none_or(Bytes::is_empty).then(|| existing(image, named))
}

/// Encodes an assignment, in the version of the member's subscription, `metadata`.
pub(super) fn assignment(image: &Image, metadata: &Bytes, partitions: &Partitions) -> Bytes {
    let version = metadata.clone().try_get_i16().unwrap_or(0).clamp(0, NEWEST);
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = StrBytes::from_string(image.topics.get(&id)?.name.to_string());
        Some(TopicPartition::default().with_topic(name.into()).with_partitions(indexes))
    });
    let mut out = Vec::new();
    out.put_i16(version);
    ConsumerProtocolAssignment::default()
        .with_assigned_partitions(topics.collect())
        .with_user_data(None)
        .encode(&mut out, version)
        .expect("every version has these fields");
    out.into()
}
