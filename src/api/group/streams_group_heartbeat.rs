//! StreamsGroupHeartbeat (KIP-1071). v1 widens the acceptable recovery lag, can report missing
//! client tags, and can ask for a description of the topology (KIP-1331).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::streams_group_heartbeat_request::{TaskOffset, TopicInfo};
use kafka_protocol::messages::streams_group_heartbeat_response::{
    Endpoint, EndpointToPartitions, Status, TaskIds, TopicPartition,
};
use kafka_protocol::messages::{StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::Services;
use crate::api::api_error::ApiError;
use crate::api::convert::{caller, is_blank, millis, name, optional_name, wire};
use crate::api::errors::{HandlerError, KafkaError};
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::InternalTopic;
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::check_topic_name;
use crate::cluster::controller_client::default_replicas;
use crate::cluster::metadata::Operation::Describe;
use crate::cluster::quorum::calls::Sender;
use crate::coordinator::group::{
    EndpointPartitions, GroupError, StatusCode, StreamsHeartbeat, StreamsHeartbeatResult, Task,
    TaskId, TaskOffsets, TaskRole, Tasks, Topology, by_subtopology,
};

/// The rebalance timeout of a heartbeat that does not change it.
const UNCHANGED: i32 = -1;
/// Tasks are assigned in the heartbeat after the one that has had the internal topics created. That
/// one is asked for this soon, where Kafka lets the member wait for a whole interval.
const INTERVAL_AFTER_CREATION: Duration = Duration::from_millis(100);
// Kafka's defaults, which it has no public settings for.
const TASK_OFFSET_INTERVAL_MS: i32 = 60_000;
const ACCEPTABLE_RECOVERY_LAG: i64 = 10_000;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    mut request: StreamsGroupHeartbeatRequest,
) -> HandlerResult {
    let topology = match check(&cx, &access, &mut request) {
        Ok(topology) => topology,
        Err(error) => return cx.reply(refused(&error)),
    };
    let heartbeat = convert(&cx, &request, topology)?;
    let member_id = wire(&heartbeat.caller.member_id);
    let (services, sender, version) = (cx.services.clone(), cx.sender(), cx.version());
    let index = services.groups.partition_of(&heartbeat.group);
    let answer =
        services.groups.ask(index, |groups, step| groups.streams_heartbeat(step, heartbeat)).await;
    cx.reply_later(async move {
        let mut result = match answer.result().await {
            Ok(result) => result,
            Err(error) => return refused(&error),
        };
        if !result.missing_topics.is_empty() {
            create_internal_topics(&services, sender, &mut result).await;
        }
        result.statuses.retain(|&(code, _)| version >= 1 || code != StatusCode::MissingClientTags);
        result.wants_nodes &= version >= 1;
        accepted(result).with_member_id(member_id)
    })
}

/// Takes the topology out of a valid request.
fn check(
    cx: &Request<'_>,
    access: &Access,
    request: &mut StreamsGroupHeartbeatRequest,
) -> Result<Option<Topology>, ApiError> {
    cx.services.check_has_all_group_kinds()?;
    if let Some(reason) = validate(request) {
        return Err(HandlerError(Code::InvalidRequest, reason).into());
    }
    let topology = request.topology.take().map(Topology::new).transpose()?;
    for topic in topology.iter().flat_map(Topology::topics) {
        if InternalTopic::named(topic).is_some() || check_topic_name(topic).is_err() {
            return Err(GroupError::InvalidTopology("a topic's name is invalid or reserved").into());
        }
        access.check(Describe, Resource::topic(topic))?;
    }
    Ok(topology)
}

/// Returns the reason if the request is invalid.
fn validate(request: &StreamsGroupHeartbeatRequest) -> Option<&'static str> {
    let epoch = request.member_epoch;
    let is_join = epoch == 0;
    let owned = [&request.active_tasks, &request.standby_tasks, &request.warmup_tasks];
    let owns_nothing = owned.iter().all(|tasks| tasks.as_ref().is_some_and(Vec::is_empty));
    let mut parts = request.topology.iter().flat_map(|topology| &topology.subtopologies);
    let checks = [
        (is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.instance_id.as_ref().is_some_and(is_blank), "The instance id is empty."),
        (request.rack_id.as_ref().is_some_and(is_blank), "The rack is empty."),
        (is_join && request.rebalance_timeout_ms == UNCHANGED, "A join needs a rebalance timeout."),
        (is_join && !owns_nothing, "A join needs empty lists of owned tasks."),
        (is_join != request.topology.is_some(), "A join needs a topology, and only a join."),
        (epoch == -2 && request.instance_id.is_none(), "Epoch -2 needs an instance id."),
        (epoch < -2, "The member epoch is below -2."),
        (
            owned.iter().any(|it| it.is_some() != owned[0].is_some()),
            "A list of owned tasks is missing.",
        ),
        (
            parts.any(|part| !part.source_topic_regex.is_empty()),
            "A topology that subscribes by pattern needs group.protocol=classic.",
        ),
    ];
    checks.into_iter().find_map(|(is_invalid, reason)| is_invalid.then_some(reason))
}

fn convert(
    cx: &Request<'_>,
    request: &StreamsGroupHeartbeatRequest,
    topology: Option<Topology>,
) -> anyhow::Result<StreamsHeartbeat> {
    let endpoint = request.user_endpoint.as_ref().map(|it| anyhow::Ok((name(&it.host)?, it.port)));
    let tags = request.client_tags.as_ref().map(|tags| {
        tags.iter().map(|tag| anyhow::Ok((name(&tag.key)?, name(&tag.value)?))).collect()
    });
    Ok(StreamsHeartbeat {
        group: name(&request.group_id)?,
        caller: caller(&request.member_id, &request.instance_id)?,
        epoch: request.member_epoch,
        client_id: name(&cx.client_id)?,
        client_host: cx.peer.client_host(),
        wants_shutdown: request.shutdown_application,
        endpoints_epoch: request.endpoint_information_epoch,
        rack: optional_name(&request.rack_id)?,
        rebalance_timeout: (request.rebalance_timeout_ms != UNCHANGED)
            .then(|| millis(request.rebalance_timeout_ms).unwrap_or_default()),
        topology,
        owned: owned_tasks(request),
        process_id: optional_name(&request.process_id)?,
        endpoint: endpoint.transpose()?,
        tags: tags.transpose()?,
        offsets: request.task_offsets.as_deref().map(task_offsets),
        end_offsets: request.task_end_offsets.as_deref().map(task_offsets),
    })
}

fn owned_tasks(request: &StreamsGroupHeartbeatRequest) -> Option<Tasks> {
    let mut owned = Tasks::new();
    for (role, lists) in [
        (TaskRole::Active, &request.active_tasks),
        (TaskRole::Standby, &request.standby_tasks),
        (TaskRole::Warmup, &request.warmup_tasks),
    ] {
        for list in lists.as_ref()? {
            let subtopology = Arc::<str>::from(list.subtopology_id.as_str());
            let task = |&partition| Task {
                role,
                id: TaskId { subtopology: subtopology.clone(), partition },
            };
            owned.extend(list.partitions.iter().map(task));
        }
    }
    Some(owned)
}

fn task_offsets(offsets: &[TaskOffset]) -> TaskOffsets {
    let id = |it: &TaskOffset| TaskId {
        subtopology: it.subtopology_id.as_str().into(),
        partition: it.partition,
    };
    offsets.iter().map(|it| (id(it), it.offset)).collect()
}

/// The topics are created with the member's own rights. A refusal goes into its status.
async fn create_internal_topics(
    services: &Services,
    sender: Sender,
    result: &mut StreamsHeartbeatResult,
) {
    let default_replicas = default_replicas(&services.config);
    let topics = std::mem::take(&mut result.missing_topics).into_iter().map(|topic: TopicInfo| {
        let settings = topic.topic_configs.into_iter();
        let settings = settings
            .map(|it| CreatableTopicConfig::default().with_name(it.key).with_value(Some(it.value)));
        CreatableTopic::default()
            .with_name(topic.name)
            .with_num_partitions(topic.partitions)
            .with_replication_factor(if topic.replication_factor > 0 {
                topic.replication_factor
            } else {
                default_replicas
            })
            .with_configs(settings.collect())
    });
    let created = services.create_topics(Some(sender), topics.collect()).await.topics;
    let mut failures = created.iter().filter_map(|topic| {
        let code = Code::try_from_code(topic.error_code)
            .filter(|&code| code != Code::TopicAlreadyExists)?;
        let reason = topic.error_message.as_ref().map_or(code.to_string(), StrBytes::to_string);
        Some(format!(" Cannot create {}: {reason}", topic.name.as_str()))
    });
    let status = result.statuses.iter_mut().find(|it| it.0 == StatusCode::MissingInternalTopics);
    match (failures.next(), status) {
        (Some(failure), Some((_, detail))) => detail.push_str(&failure),
        _ => result.heartbeat_interval = result.heartbeat_interval.min(INTERVAL_AFTER_CREATION),
    }
}

fn accepted(result: StreamsHeartbeatResult) -> StreamsGroupHeartbeatResponse {
    let statuses = result.statuses.into_iter();
    let statuses = statuses.map(|(code, detail)| {
        Status::default().with_status_code(code as i8).with_status_detail(wire(detail))
    });
    let response = StreamsGroupHeartbeatResponse::default()
        .with_member_epoch(result.epoch)
        .with_status(Some(statuses.collect()));
    if result.epoch < 0 {
        return response;
    }
    let tasks = |role| {
        let lists = by_subtopology(result.assignment.as_ref()?, role).into_iter();
        Some(
            lists
                .map(|(id, partitions)| {
                    TaskIds::default().with_subtopology_id(wire(id)).with_partitions(partitions)
                })
                .collect(),
        )
    };
    response
        .with_heartbeat_interval_ms(result.heartbeat_interval.as_millis() as i32)
        .with_task_offset_interval_ms(TASK_OFFSET_INTERVAL_MS)
        .with_acceptable_recovery_lag(ACCEPTABLE_RECOVERY_LAG)
        .with_active_tasks(tasks(TaskRole::Active))
        .with_standby_tasks(tasks(TaskRole::Standby))
        .with_warmup_tasks(tasks(TaskRole::Warmup))
        .with_topology_description_required(result.wants_nodes)
        .with_endpoint_information_epoch(result.endpoints_epoch)
        .with_partitions_by_user_endpoint(
            result.endpoints.map(|all| all.into_iter().map(endpoint_to_wire).collect()),
        )
}

fn endpoint_to_wire(
    EndpointPartitions { endpoint: (host, port), active, standby }: EndpointPartitions,
) -> EndpointToPartitions {
    let topics = |partitions: BTreeMap<String, Vec<i32>>| {
        let topics = partitions.into_iter();
        topics
            .map(|(name, indexes)| {
                TopicPartition::default().with_topic(wire(name)).with_partitions(indexes)
            })
            .collect()
    };
    EndpointToPartitions::default()
        .with_user_endpoint(Endpoint::default().with_host(wire(host)).with_port(port))
        .with_active_partitions(topics(active))
        .with_standby_partitions(topics(standby))
}

fn refused(error: &impl KafkaError) -> StreamsGroupHeartbeatResponse {
    StreamsGroupHeartbeatResponse::default()
        .with_error_code(error.code())
        .with_error_message(error.message())
}
