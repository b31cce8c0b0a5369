//! OffsetFetch. v2 can ask for all of a group's offsets, v7 for none that an open transaction may
//! change (KIP-447), and v8 for many groups (KIP-709). v9 checks the epoch of a member that names
//! itself (KIP-848).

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
use crate::api::convert::{limit_repeats, name, optional_name, topic_name, wire};
use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::LeaderEpoch;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{CommittedOffset, GroupError, Groups};

/// Partitions by topic. `None` asks for all that have an offset.
type Requested = Option<Vec<(String, Vec<i32>)>>;
/// The id and epoch of the member that asks.
type Member = (Option<String>, i32);
type Found = Result<Option<CommittedOffset>, Code>;
type Offsets = Vec<(String, Vec<(i32, Found)>)>;

/// Builds the topics of the reply. Before and after v8 they have the same fields, in different
/// types.
macro_rules! topics {
    ($offsets:expr, $topic:ty, $partition:ty) => {
        $offsets.into_iter().map(|(name, partitions)| {
            let partitions = partitions.into_iter().map(|(index, found): (i32, Found)| {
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
            <$topic>::default().with_name(wire(name)).with_partitions(partitions.collect())
        })
    };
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
    let mut answers = Vec::new();
    for group in request.groups {
        let id = name(&group.group_id)?;
        let member = (optional_name(&group.member_id)?, group.member_epoch);
        let requested = group.topics.map(|all| {
            all.into_iter().map(|each| (each.name.to_string(), each.partition_indexes)).collect()
        });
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
            let topics = topics!(
                result.unwrap_or_default(),
                OffsetFetchResponseTopics,
                OffsetFetchResponsePartitions
            );
            response.groups.push(group.with_topics(topics.collect()));
        }
        response
    })
}

async fn one_group(cx: Request<'_>, access: &Access, request: OffsetFetchRequest) -> HandlerResult {
    let has_group_error = cx.version() >= 2;
    ensure!(has_group_error || request.topics.is_some(), "it must name its topics");
    let requested: Requested = request.topics.map(|all| {
        all.into_iter().map(|each| (each.name.to_string(), each.partition_indexes)).collect()
    });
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
            for_each_partition(requested, |_, _| Err(error.kind()))
        });
        let topics =
            topics!(offsets, OffsetFetchResponseTopic, OffsetFetchResponsePartition).collect();
        OffsetFetchResponse::default().with_topics(topics).with_error_code(code)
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
    for (topic, _) in topics {
        topic_name(topic)?;
    }
    limit_repeats(
        topics.iter().flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, index))),
    )?;

    if let Err(denied) = access.check(Describe, Resource::group(&group)) {
        return Ok(async move { Err(denied.into()) }.boxed());
    }
    let groups = &cx.services.groups;
    let access = access.clone();
    let answer = groups.ask(groups.partition_of(&group), move |groups, step| {
        groups.check_fetch(&group, member_id.as_deref(), epoch)?;
        Ok::<_, GroupError>(look_up(groups, &step.image, &access, &group, requested, needs_stable))
    });
    Ok(answer.await.result().err_into().boxed())
}

fn look_up(
    groups: &Groups,
    image: &Image,
    access: &Access,
    group: &str,
    requested: Requested,
    needs_stable: bool,
) -> Offsets {
    let requested = requested.unwrap_or_else(|| {
        let all = groups.committed_partitions(image, group).into_iter();
        all.filter(|(topic, _)| access.allows(Describe, Resource::topic(topic))).collect()
    });
    let (allowed, denied): (Vec<_>, _) = requested
        .into_iter()
        .partition(|(topic, _)| access.check(Describe, Resource::topic(topic)).is_ok());
    let mut offsets = for_each_partition(allowed, |topic, index| {
        if needs_stable && groups.is_unstable(group, topic, index) {
            return Err(Code::UnstableOffsetCommit);
        }
        Ok(groups.committed(image, group, topic, index))
    });
    offsets.extend(for_each_partition(denied, |_, _| Err(Code::TopicAuthorizationFailed)));
    offsets
}

fn for_each_partition(
    requested: Vec<(String, Vec<i32>)>,
    find: impl Fn(&str, i32) -> Found,
) -> Offsets {
    let topics = requested.into_iter().map(|(topic, indexes)| {
        let partitions = indexes.into_iter().map(|index| (index, find(&topic, index))).collect();
        (topic, partitions)
    });
    topics.collect()
}
