//! Conversions between kafka-protocol's values and klamm's, and the limits on what a request may
//! name.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use indexmap::IndexMap;
use kafka_protocol::protocol::StrBytes;

use crate::base::types::{BrokerId, TopicId};
use crate::coordinator::group::MemberIdentity;
use crate::partition::{Isolation, TopicRef};

/// How often a request may name the same topic, partition or group. See [`limit_repeats`].
const MAX_REPEATS: usize = 4;

/// Copies text into any of kafka-protocol's string types.
pub(super) fn wire<T: From<StrBytes>>(text: impl ToString) -> T {
    StrBytes::from_string(text.to_string()).into()
}

/// Copies a name out of the request's frame, which it would otherwise keep alive.
///
/// A flexible version can carry a string that is too long for the 16-bit length of older versions
/// and of stored records. Kafka refuses that too.
pub(super) fn name(text: &StrBytes) -> anyhow::Result<String> {
    ensure!(text.len() <= i16::MAX as usize, "a string is longer than {} bytes", i16::MAX);
    Ok(text.as_str().to_owned())
}

/// As Java's `trim` sees it.
pub(super) fn is_blank(text: &StrBytes) -> bool {
    text.chars().all(|c| c <= ' ')
}

pub(super) fn optional_name(text: &Option<StrBytes>) -> anyhow::Result<Option<String>> {
    text.as_ref().map(name).transpose()
}

pub(super) fn caller(
    member_id: &StrBytes,
    instance_id: &Option<StrBytes>,
) -> anyhow::Result<MemberIdentity> {
    Ok(MemberIdentity { member_id: name(member_id)?, instance_id: optional_name(instance_id)? })
}

/// Copies a topic's name. An invalid name gets an error code later. One far above Kafka's limit
/// closes the connection, because a name is looked up once for each of its partitions.
pub(super) fn topic_name(name: &str) -> anyhow::Result<Arc<str>> {
    ensure!(name.len() <= 1024, "a topic's name has {} bytes", name.len());
    Ok(name.into())
}

pub(super) fn topic_ref(by_id: bool, name: &str, id: uuid::Uuid) -> anyhow::Result<TopicRef> {
    Ok(if by_id { TopicRef::Id(TopicId(id)) } else { TopicRef::Name(topic_name(name)?) })
}

pub(super) fn broker_ids(raw: &[kafka_protocol::messages::BrokerId]) -> Vec<BrokerId> {
    raw.iter().map(|id| BrokerId(id.0)).collect()
}

pub(super) fn wire_ids<'a>(
    ids: impl IntoIterator<Item = &'a BrokerId>,
) -> Vec<kafka_protocol::messages::BrokerId> {
    ids.into_iter().map(|id| id.0.into()).collect()
}

/// `None` for a negative number.
pub(super) fn millis(raw: i32) -> Option<Duration> {
    raw.try_into().ok().map(Duration::from_millis)
}

pub(super) fn isolation(raw: i8) -> Isolation {
    if raw == 1 { Isolation::ReadCommitted } else { Isolation::ReadUncommitted }
}

/// A negative size counts as 0.
pub(super) fn size(raw: i32) -> usize {
    raw.try_into().unwrap_or(0)
}

/// Fails if a request names one thing too often. Kafka answers each mention, and an answer can be
/// far larger than the name, so without a limit a small request could ask for gigabytes.
pub(super) fn limit_repeats<K: Hash + Eq>(
    subjects: impl IntoIterator<Item = K>,
) -> anyhow::Result<()> {
    let subjects = subjects.into_iter();
    let mut counts = HashMap::with_capacity(subjects.size_hint().0);
    for subject in subjects {
        let count: &mut usize = counts.entry(subject).or_default();
        *count += 1;
        ensure!(*count <= MAX_REPEATS, "it names one subject more than {MAX_REPEATS} times");
    }
    Ok(())
}

/// The first item for each key, in order, each with whether its key occurs more than once.
pub(super) fn distinct<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = (T, bool)> {
    let mut seen = IndexMap::new();
    for item in items {
        seen.entry(key(&item))
            .and_modify(|(_, is_repeated)| *is_repeated = true)
            .or_insert((item, false));
    }
    seen.into_values()
}
