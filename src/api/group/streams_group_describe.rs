//! StreamsGroupDescribe (KIP-1071). v1 adds the assignor's name, and a description of the topology's
//! nodes (KIP-1331).

use kafka_protocol::messages::streams_group_describe_response::{
    Assignment, DescribedGroup, Endpoint, KeyValue, Member, Subtopology, TaskIds, TaskOffset,
    TopicInfo, Topology,
};
use kafka_protocol::messages::{
    StreamsGroupDescribeRequest, StreamsGroupDescribeResponse, streams_group_heartbeat_request,
};

use super::describe_each::describe_each;
use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Image;
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{
    Groups, StreamsDescription, StreamsMemberDescription, TaskOffsets, TaskRole, Tasks,
    by_subtopology,
};
use crate::protocol::wire::decode_message;

const ASSIGNOR: &str = "sticky";
// Values of `topology_description_status`.
const NOT_STORED: i8 = 1;
const AVAILABLE: i8 = 3;
/// From this version on, the reply encodes a topology's nodes as a member sends them.
const NODES_VERSION: i16 = 1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: StreamsGroupDescribeRequest,
) -> HandlerResult {
    let results =
        describe_each(&cx, &access, &request.group_ids, Groups::describe_streams_group, described)
            .await?;
    let with_operations = request.include_authorized_operations;
    let with_nodes = request.include_topology_description;
    cx.reply_later(async move {
        let groups = results.await.into_iter().map(|(id, result)| {
            let mut group = match result {
                Ok(group) if !with_nodes => group.with_topology_description(None),
                Ok(group) if group.topology_description.is_some() => {
                    group.with_topology_description_status(AVAILABLE)
                }
                Ok(group) => group.with_topology_description_status(NOT_STORED),
                Err(error) => DescribedGroup::default()
                    .with_error_code(error.code())
                    .with_error_message(error.message()),
            };
            if with_operations && group.error_code == 0 {
                group.authorized_operations = access.operations(Resource::group(&id));
            }
            group.with_group_id(wire(id))
        });
        StreamsGroupDescribeResponse::default().with_groups(groups.collect())
    })
}

/// As in Kafka, one topic that the caller may not describe hides the whole group.
fn described(
    access: &Access,
    image: &Image,
    group: StreamsDescription,
) -> Result<DescribedGroup, Denied> {
    group.topology.topics().try_for_each(|topic| access.check(Describe, Resource::topic(topic)))?;
    let topics = |topics: &[streams_group_heartbeat_request::TopicInfo]| {
        let infos = topics.iter().map(|topic| {
            let existing = image.topic(&topic.name).filter(|_| group.is_validated);
            let mut settings =
                Vec::from_iter(topic.topic_configs.iter().map(|it| key_value(&it.key, &it.value)));
            settings.sort_by(|one, other| one.key.cmp(&other.key));
            TopicInfo::default()
                .with_name(topic.name.clone())
                .with_partitions(existing.map_or(topic.partitions, |it| it.partitions.len() as i32))
                .with_replication_factor(topic.replication_factor)
                .with_topic_configs(settings)
        });
        infos.collect()
    };
    let subtopologies = group.topology.subtopologies().map(|part| {
        let [sources, sinks] = [&part.source_topics, &part.repartition_sink_topics].map(|names| {
            let mut names = names.clone();
            names.sort();
            names
        });
        Subtopology::default()
            .with_subtopology_id(part.subtopology_id.clone())
            .with_source_topics(sources)
            .with_repartition_sink_topics(sinks)
            .with_state_changelog_topics(topics(&part.state_changelog_topics))
            .with_repartition_source_topics(topics(&part.repartition_source_topics))
    });
    let topology = Topology::default()
        .with_epoch(group.topology.epoch())
        .with_subtopologies(Some(subtopologies.collect()));
    Ok(DescribedGroup::default()
        .with_group_state(group.state.into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.target_epoch)
        .with_assignor_name(Some(ASSIGNOR.into()))
        .with_topology_description(
            group.nodes.and_then(|mut it| decode_message(&mut it, NODES_VERSION).ok()),
        )
        .with_topology(Some(topology))
        .with_members(group.members.into_iter().map(member).collect()))
}

fn member(member: StreamsMemberDescription) -> Member {
    let profile = member.profile;
    let endpoint = profile
        .endpoint
        .map(|(host, port)| Endpoint::default().with_host(wire(host)).with_port(port));
    Member::default()
        .with_member_id(wire(member.id))
        .with_member_epoch(member.epoch)
        .with_instance_id(profile.instance_id.map(wire))
        .with_rack_id(profile.rack.map(wire))
        .with_client_id(wire(profile.client_id))
        .with_client_host(wire(profile.client_host))
        .with_topology_epoch(profile.topology_epoch)
        .with_process_id(wire(profile.process_id))
        .with_user_endpoint(endpoint)
        .with_client_tags(profile.tags.iter().map(|(key, value)| key_value(key, value)).collect())
        .with_task_offsets(task_offsets(member.report.offsets))
        .with_task_end_offsets(task_offsets(member.report.end_offsets))
        .with_assignment(assignment(&member.assigned))
        .with_target_assignment(assignment(&member.target))
}

fn key_value(key: &str, value: &str) -> KeyValue {
    KeyValue::default().with_key(wire(key)).with_value(wire(value))
}

fn task_offsets(offsets: TaskOffsets) -> Vec<TaskOffset> {
    let offsets = offsets.into_iter().map(|(id, offset)| {
        TaskOffset::default()
            .with_subtopology_id(wire(id.subtopology))
            .with_partition(id.partition)
            .with_offset(offset)
    });
    offsets.collect()
}

fn assignment(tasks: &Tasks) -> Assignment {
    let in_role = |role| {
        let lists = by_subtopology(tasks, role).into_iter();
        lists
            .map(|(id, partitions)| {
                TaskIds::default().with_subtopology_id(wire(id)).with_partitions(partitions)
            })
            .collect()
    };
    Assignment::default()
        .with_active_tasks(in_role(TaskRole::Active))
        .with_standby_tasks(in_role(TaskRole::Standby))
}
