//! OffsetFetch. v2 can ask for all of a group's offsets, v7 for none that an open transaction may
//! change (KIP-447), and v8 for many groups (KIP-709). v9 checks the epoch of a member that names
//! itself (KIP-848), and v10 names topics by id.

use anyhow::ensure;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::{limit_repeats, name, optional_name, topic_name, topic_ref, wire};
use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::LeaderEpoch;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{CommittedOffset, GroupError, Groups};
use crate::partition::TopicRef;

/// Partitions by topic. `None` asks for all that have an offset.
type Requested = Option<Vec<(TopicRef, Vec<i32>)>>;
/// The id and epoch of the member that asks.
type Member = (Option<String>, i32);
type Found = Result<Option<CommittedOffset>, Code>;
type Offsets = Vec<(TopicRef, Vec<(i32, Found)>)>;

/// Builds the partitions of one topic of the reply. Before and after v8 they have the same fields,
/// in different types.
macro_rules! partitions {
    ($partitions:expr, $partition:ty) => {{
        let partitions = $partitions.into_iter().map(|(index, found): (i32, Found)| {
            let answer =
                <$partition>::default().with_partition_index(index).with_committed_offset(-1);
            let committed = match found {
                Ok(Some(committed)) => committed,
                Ok(None) => return answer,
                Err(code) => return answer.with_error_code(code.code()),
            };
            answer
                .with_committed_offset(committed.offset.0)
                .with_committed_leader_epoch(LeaderEpoch::to_wire(committed.leader_epoch))
                .with_metadata(Some(wire(committed.metadata)))
        });
        partitions.collect()
    }};
}

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: OffsetFetchRequest,
) -> HandlerResult {
    if cx.version() < 8 {
        return one_group(cx, &access, request).await;
    }
    limit_repeats(request.groups.iter().map(|group| &group.group_id))?;
    let by_id = names_topics_by_id(&cx);
    let mut answers = Vec::new();
    for group in request.groups {
        let id = name(&group.group_id)?;
        let member = (optional_name(&group.member_id)?, group.member_epoch);
        let requested = group.topics.map(|all| {
            all.into_iter()
                .map(|each| {
                    Ok((topic_ref(by_id, &each.name, each.topic_id)?, each.partition_indexes))
                })
                .collect::<anyhow::Result<_>>()
        });
        let requested = requested.transpose()?;
        answers.push((
            id.clone(),
            ask(&cx, &access, id, member, requested, request.require_stable).await?,
        ));
    }
    cx.reply_later(async {
        let mut response = OffsetFetchResponse::default();
        for (id, answer) in answers {
            let result = answer.await;
            let group = OffsetFetchResponseGroup::default()
                .with_group_id(wire(id))
                .with_error_code(error_code(&result));
            let topics = result.unwrap_or_default().into_iter().map(|(topic, found)| {
                let answer = OffsetFetchResponseTopics::default()
                    .with_partitions(partitions!(found, OffsetFetchResponsePartitions));
                match topic {
                    TopicRef::Id(id) => answer.with_topic_id(id.0),
                    TopicRef::Name(name) => answer.with_name(wire(name)),
                }
            });
            response.groups.push(group.with_topics(topics.collect()));
        }
        response
    })
}

fn names_topics_by_id(cx: &Request<'_>) -> bool {
    cx.version() >= 10
}

async fn one_group(cx: Request<'_>, access: &Access, request: OffsetFetchRequest) -> HandlerResult {
    let has_group_error = cx.version() >= 2;
    ensure!(has_group_error || request.topics.is_some(), "it must name its topics");
    let requested = request.topics.map(|all| {
        all.into_iter()
            .map(|each| Ok((TopicRef::Name(topic_name(&each.name)?), each.partition_indexes)))
            .collect::<anyhow::Result<_>>()
    });
    let requested: Requested = requested.transpose()?;
    let answer = ask(
        &cx,
        access,
        name(&request.group_id)?,
        (None, -1),
        requested.clone(),
        request.require_stable,
    )
    .await?;
    cx.reply_later(async move {
        let result = answer.await;
        let code = error_code(&result);
        // v1 has no error code for the group, so each partition carries it.
        let offsets = result.unwrap_or_else(|error| {
            let requested =
                if has_group_error { Vec::new() } else { requested.unwrap_or_default() };
            requested
                .into_iter()
                .map(|topic| for_each_partition(topic, |_| Err(error.kind())))
                .collect()
        });
        let topics = offsets.into_iter().map(|(topic, found)| {
            let TopicRef::Name(name) = topic else { unreachable!("topic ids begin with v10") };
            OffsetFetchResponseTopic::default()
                .with_name(wire(name))
                .with_partitions(partitions!(found, OffsetFetchResponsePartition))
        });
        OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(code)
    })
}

async fn ask(
    cx: &Request<'_>,
    access: &Access,
    group: String,
    (member_id, epoch): Member,
    requested: Requested,
    needs_stable: bool,
) -> anyhow::Result<BoxFuture<'static, Result<Offsets, ApiError>>> {
    let topics = requested.as_deref().unwrap_or_default();
    limit_repeats(
        topics.iter().flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, index))),
    )?;

    if let Err(denied) = access.check(Describe, Resource::group(&group)) {
        return Ok(async move { Err(denied.into()) }.boxed());
    }
    let groups = &cx.services.groups;
    let access = access.clone();
    let by_id = names_topics_by_id(cx);
    let answer = groups.ask(groups.partition_of(&group), move |groups, step| {
        groups.check_fetch(&group, member_id.as_deref(), epoch)?;
        let requested =
            requested.unwrap_or_else(|| all_committed(groups, &step.image, &access, &group, by_id));
        Ok::<_, GroupError>(look_up(groups, &step.image, &access, &group, requested, needs_stable))
    });
    Ok(answer.await.result().err_into().boxed())
}

/// The partitions for which the group has an offset, of the topics that the caller may describe.
fn all_committed(
    groups: &Groups,
    image: &Image,
    access: &Access,
    group: &str,
    by_id: bool,
) -> Vec<(TopicRef, Vec<i32>)> {
    let visible =
        groups.committed_partitions(image, group).into_iter().filter_map(|(name, indexes)| {
            let topic =
                image.topic(&name).filter(|_| access.allows(Describe, Resource::topic(&name)))?;
            Some((
                if by_id { TopicRef::Id(topic.id) } else { TopicRef::Name(topic.name.clone()) },
                indexes,
            ))
        });
    visible.collect()
}

/// As in Kafka, the topics that are refused come last.
fn look_up(
    groups: &Groups,
    image: &Image,
    access: &Access,
    group: &str,
    requested: Vec<(TopicRef, Vec<i32>)>,
    needs_stable: bool,
) -> Offsets {
    let mut offsets = Vec::new();
    let mut refused = Vec::new();
    for topic in requested {
        match allowed_name(image, access, &topic.0) {
            Ok(name) => offsets.push(for_each_partition(topic, |index| {
                if needs_stable && groups.is_unstable(group, &name, index) {
                    return Err(Code::UnstableOffsetCommit);
                }
                Ok(groups.committed(image, group, &name, index))
            })),
            Err(code) => refused.push(for_each_partition(topic, |_| Err(code))),
        }
    }
    offsets.extend(refused);
    offsets
}

/// A name that no topic has is no error: it just has no offsets. An unknown id is one.
fn allowed_name(image: &Image, access: &Access, topic: &TopicRef) -> Result<String, Code> {
    let name = topic.name_in(image).map_err(|error| error.kind())?;
    access.check(Describe, Resource::topic(name)).map_err(|denied| denied.kind())?;
    Ok(name.to_owned())
}

fn for_each_partition(
    (topic, indexes): (TopicRef, Vec<i32>),
    find: impl Fn(i32) -> Found,
) -> (TopicRef, Vec<(i32, Found)>) {
    (topic, indexes.into_iter().map(|index| (index, find(index))).collect())
}
