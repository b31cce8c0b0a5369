//! DescribeShareGroupOffsets (KIP-932). v1 adds the lag: the records that the group has yet to finish
//! (KIP-1226).

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as GroupResult,
    DescribeShareGroupOffsetsResponsePartition as PartitionResult,
    DescribeShareGroupOffsetsResponseTopic as TopicResult,
};
use kafka_protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse,
};

use crate::api::Services;
use crate::api::convert::{limit_repeats, name, topic_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::types::PartitionId;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{GroupError, by_topic};
use crate::coordinator::share::wire::offset_to_wire;
use crate::coordinator::share::{StateError, Summarize, Summary};
use crate::partition::{Lag, lag_client};
use crate::protocol::queues::QueueReport;

/// Topics by name, each with the indexes of its partitions.
type Topics = Vec<(Arc<str>, Vec<i32>)>;
/// A partition's summary, with what its leader has measured from the start offset on.
type Found = Result<(Summary, Option<Lag>), StateError>;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeShareGroupOffsetsRequest,
) -> HandlerResult {
    limit_repeats(request.groups.iter().map(|group| &group.group_id))?;
    let mut groups = Vec::new();
    for group in request.groups {
        let topics = group.topics.map(|topics| {
            let topics = topics.into_iter();
            topics.map(|it| anyhow::Ok((topic_name(&it.topic_name)?, it.partitions))).collect()
        });
        let topics: Option<Topics> = topics.transpose()?;
        groups.push((Arc::<str>::from(name(&group.group_id)?), topics));
    }
    let services = cx.services.clone();
    cx.reply_later(async move {
        let mut response = DescribeShareGroupOffsetsResponse::default();
        for (group, topics) in groups {
            let result = GroupResult::default().with_group_id(wire(&group));
            let topics = match (access.check(Describe, Resource::group(&group)), topics) {
                (Err(denied), _) => Err((denied.code(), denied.message())),
                (_, Some(topics)) => Ok(topics),
                (_, None) => {
                    let all = all_topics(&services, &access, &group).await;
                    all.map_err(|error| (error.code(), error.message()))
                }
            };
            response.groups.push(match topics {
                Ok(topics) => {
                    result.with_topics(describe(&services, &access, &group, topics).await)
                }
                Err((code, message)) => result.with_error_code(code).with_error_message(message),
            });
        }
        response
    })
}

/// The partitions in which the group has state, of the topics that the caller may describe.
async fn all_topics(
    services: &Services,
    access: &Access,
    group: &Arc<str>,
) -> Result<Topics, GroupError> {
    let id = group.clone();
    let answer = services.groups.ask(services.groups.partition_of(group), move |groups, step| {
        let topics = by_topic(&groups.initialized_partitions(&id)).into_iter();
        let named = topics
            .filter_map(|(id, indexes)| Some((step.image.topics.get(&id)?.name.clone(), indexes)));
        Ok::<Topics, GroupError>(named.collect())
    });
    let mut topics = answer.await.result().await?;
    topics.retain(|(name, _)| access.allows(Describe, Resource::topic(name)));
    Ok(topics)
}

async fn describe(
    services: &Services,
    access: &Access,
    group: &Arc<str>,
    topics: Topics,
) -> Vec<TopicResult> {
    let image = services.partitions.view().image.clone();
    let mut wanted = BTreeMap::new();
    let mut resolved = Vec::new();
    for (name, indexes) in topics {
        let allowed = access.check(Describe, Resource::topic(&name));
        let topic = image.topic(&name).filter(|_| allowed.is_ok()).map(|topic| topic.id);
        for &index in &indexes {
            let id = topic.map(|topic| PartitionId { topic, index });
            wanted.extend(id.filter(|&id| image.partition(id).is_some()).map(|id| (id, Summarize)));
        }
        resolved.push((name, indexes, allowed, topic));
    }
    let found = look_up(services, group, wanted.into_iter().collect()).await;
    let results = resolved.into_iter().map(|(name, indexes, allowed, topic)| {
        let partitions = indexes.into_iter().map(|index| {
            let result =
                PartitionResult::default().with_partition_index(index).with_start_offset(-1);
            let failed = |result: PartitionResult, error: &dyn KafkaError| {
                result.with_error_code(error.code()).with_error_message(error.message())
            };
            match (allowed, topic.and_then(|topic| found.get(&PartitionId { topic, index }))) {
                (Err(denied), _) => failed(result, &denied),
                // As in Kafka, a partition that does not exist is one without an offset.
                (_, None | Some(Err(StateError::Uninitialized | StateError::UnknownPartition))) => {
                    result
                }
                (_, Some(Err(error))) => failed(result, error),
                (_, Some(Ok((summary, lag)))) => with_summary(result, summary, *lag),
            }
        });
        TopicResult::default()
            .with_topic_name(wire(name))
            .with_topic_id(topic.map(|topic| topic.0).unwrap_or_default())
            .with_partitions(partitions.collect())
    });
    results.collect()
}

fn with_summary(result: PartitionResult, summary: &Summary, lag: Option<Lag>) -> PartitionResult {
    let report = QueueReport { counts: summary.counts, oldest_age_ms: lag.map(|lag| lag.millis) };
    result
        .with_start_offset(offset_to_wire(summary.start_offset))
        .with_leader_epoch(summary.leader_epoch.0)
        .with_lag(lag.and_then(|lag| summary.lag(lag.records)).map_or(-1, |lag| lag as i64))
        .with_unknown_tagged_fields(report.to_tags())
}

async fn look_up(
    services: &Services,
    group: &Arc<str>,
    calls: Vec<(PartitionId, Summarize)>,
) -> BTreeMap<PartitionId, Found> {
    let summaries = services.shares.states.call_all(group, calls).await;
    let starts = summaries.iter().filter_map(|(&id, it)| Some((id, it.ok()?.start_offset?)));
    let starts = Vec::from_iter(starts);
    let view = services.partitions.view();
    let plan = lag_client::plan(&view.image, starts.iter().copied());
    let node = services.config.node_id;
    let lags = lag_client::measure(&services.env, &services.broker_client, &view, node, plan).await;
    let lags =
        BTreeMap::from_iter(starts.iter().map(|&(id, _)| id).zip(lags.in_order(starts.len())));
    let with_lag = |id, summary: Summary| {
        (
            Summary { counts: summary.counts_in(&view.image, id), ..summary },
            lags.get(&id).copied().flatten(),
        )
    };
    summaries.into_iter().map(|(id, summary)| (id, summary.map(|it| with_lag(id, it)))).collect()
}
