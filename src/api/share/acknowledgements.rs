//! What ShareFetch and ShareAcknowledge have in common: the member, and its acknowledgements.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;

use crate::api::Services;
use crate::api::api_error::ApiError;
use crate::api::data::leader_hints::LeaderHints;
use crate::api::errors::KafkaError;
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Read;
use crate::partition::{PartitionError, TopicRef};
use crate::share::{AcknowledgeType, Acknowledgement, Receipt, Session, SessionKey, ShareError};

/// The first offset, the last one, and one type for all of them or one for each.
pub(super) type WireBatch<'a> = (i64, i64, &'a [i8]);
/// A partition without acknowledgements has no receipt.
pub(super) type Receipts = BTreeMap<PartitionId, Result<Option<Receipt>, ShareError>>;

/// A member id is a UUID in one of its two forms. Kafka checks only the length.
pub(super) fn check_member_id(id: &str) -> Result<(), ShareError> {
    if !(1..=36).contains(&id.encode_utf16().count()) {
        return Err(ShareError::Invalid("A member id must have 1 to 36 characters."));
    }
    Ok(())
}

pub(super) fn session_key(
    services: &Services,
    access: &Access,
    (group, member): (&Option<GroupId>, &Option<StrBytes>),
) -> Result<SessionKey, ApiError> {
    services.check_has_all_group_kinds()?;
    let group = group.as_ref().filter(|group| group.len() <= i16::MAX as usize);
    let group = group.ok_or(ShareError::Invalid("The group id is missing or too long."))?;
    access.check(Read, Resource::group(group))?;
    let member = member.as_deref().unwrap_or_default();
    check_member_id(member)?;
    Ok(SessionKey { group: group.as_str().into(), member: member.into() })
}

pub(super) fn authorize_topic(
    access: &Access,
    image: &Image,
    topic: TopicId,
) -> Result<(), PartitionError> {
    let topic = image.topics.get(&topic).ok_or(PartitionError::UnknownTopicId)?;
    access.check(Read, Resource::topic(&topic.name)).map_err(|_| PartitionError::Forbidden)
}

pub(super) fn lock_timeout_ms(services: &Services, session: &Session) -> i32 {
    let image = services.partitions.view().image.clone();
    let settings = image.group_settings.get(&*session.key.group);
    services.config.groups.share.delivery(settings).lock_duration.as_millis() as i32
}

/// `may_renew` is the request's `is_renew_ack`.
pub(super) fn parse<'a>(
    batches: impl Iterator<Item = WireBatch<'a>>,
    may_renew: bool,
) -> Result<Vec<Acknowledgement>, ShareError> {
    let mut all: Vec<Acknowledgement> = Vec::new();
    for (first, last, types) in batches {
        let (start, end) = (Offset(first), Offset(last).next());
        if first < 0 || first > last || all.last().is_some_and(|(before, _)| start < before.end) {
            return Err(ShareError::Invalid(
                "The acknowledged offsets are not in ascending order.",
            ));
        }
        if types.len() != 1 && types.len() as i64 - 1 != last - first {
            return Err(ShareError::Invalid("A batch needs one type, or one for each offset."));
        }
        let mut next = start;
        for run in types.chunk_by(|one, next| one == next) {
            let kind = match run[0] {
                0 => AcknowledgeType::Gap,
                1 => AcknowledgeType::Accept,
                2 => AcknowledgeType::Release,
                3 => AcknowledgeType::Reject,
                4 if may_renew => AcknowledgeType::Renew,
                _ => return Err(ShareError::Invalid("An acknowledgement has an invalid type.")),
            };
            let run_end = if types.len() == 1 {
                end
            } else {
                Offset(next.0.saturating_add(run.len() as i64))
            };
            all.push((next..run_end, kind));
            next = run_end;
        }
    }
    Ok(all)
}

/// As in Kafka, if a partition is named twice, the last one counts.
pub(super) fn apply(
    services: &Services,
    access: &Access,
    session: &Session,
    parsed: BTreeMap<PartitionId, Result<Vec<Acknowledgement>, ShareError>>,
) -> Receipts {
    let image = services.partitions.view().image.clone();
    let apply_one = |id: PartitionId, parsed: Result<Vec<_>, _>| {
        TopicRef::Id(id.topic).find_in(&image)?;
        let acknowledgements = parsed?;
        authorize_topic(access, &image, id.topic)?;
        image.partition(id).ok_or(PartitionError::Unknown)?;
        if acknowledgements.is_empty() {
            return Ok(None);
        }
        services.shares.acknowledge(session, id, &acknowledgements).map(Some)
    };
    parsed.into_iter().map(|(id, parsed)| (id, apply_one(id, parsed))).collect()
}

pub(super) async fn stored(receipts: Receipts) -> Vec<(PartitionId, Result<(), ShareError>)> {
    let wait = |(id, receipt): (_, Result<Option<Receipt>, _>)| async move {
        match receipt {
            Ok(Some(receipt)) => (id, receipt.stored().await),
            other => (id, other.map(drop)),
        }
    };
    join_all(receipts.into_iter().map(wait)).await
}

/// The id and the epoch of the partition's leader, if `error` sends the client there. Each is -1 if
/// this broker does not know.
pub(super) fn new_leader(
    hints: &mut LeaderHints<'_>,
    id: PartitionId,
    error: ShareError,
) -> Option<(i32, i32)> {
    if error.kind() != PartitionError::NotLeader.kind() {
        return None;
    }
    let leader = hints.leader(&TopicRef::Id(id.topic), id.index, PartitionError::NotLeader);
    Some(leader.map_or((-1, -1), |(leader, epoch)| (leader.0, epoch.0)))
}
