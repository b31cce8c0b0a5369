//! Follows the source's topics: new ones, added partitions, and settings.

use std::collections::BTreeMap;

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::Findings;
use crate::admin::{check_code, wire};
use crate::cluster::controller::{MAX_PARTITIONS_PER_REQUEST, TopicPattern, TopicPlan};
use crate::cluster::metadata::{Image, Topic};
use crate::config::{MirroredSettings, Overrides, SourceSetting, stays_local};
use crate::mirror::source::{Layout, Source};
use crate::mirror::{Context, Mirrors};
use crate::protocol::mirror::{MirrorSettings, Remark, SourceTopic, Update};

const TOPICS_PER_REQUEST: usize = 500;
// Kafka's codes for a topic as a config resource, and for a value that is set on the topic itself.
const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;

/// The source's topics that a mirror with `settings` is for, without their settings.
pub(in crate::mirror) fn selected_topics(
    settings: &MirrorSettings,
    layout: &Layout,
) -> anyhow::Result<Vec<SourceTopic>> {
    let pattern = TopicPattern::new(settings.topics.as_deref())?;
    let topics = layout.topics.iter().filter(|(name, it)| !it.is_internal && pattern.selects(name));
    let topics = topics.map(|(name, topic)| SourceTopic {
        name: name.to_string(),
        id: topic.id.into(),
        lineage: topic.lineage,
        leader_epochs: topic.leaders.iter().map(|leader| leader.epoch.0).collect(),
        ..SourceTopic::default()
    });
    Ok(topics.collect())
}

/// Creates the missing topics, adds partitions, and keeps the leader epochs above the source's.
pub(super) async fn follow_topics(
    cx: &Context,
    source: &Source,
    layout: &Layout,
) -> anyhow::Result<Findings> {
    let image = cx.broker.image();
    let items = layout.topics.values().map(|topic| topic.leaders.len()).sum();
    let mut findings = Findings { items, ..Findings::default() };
    let mut new = Vec::new();
    let mut outgrown = Vec::new();
    for topic in selected_topics(&cx.settings, layout)? {
        match (image.plan_for(cx.id, &topic), image.topic(&topic.name)) {
            (Ok(TopicPlan::Follow), Some(copy)) if has_outgrown(&topic, copy) => {
                outgrown.push(SourceTopic { settings: mirrored_settings(copy), ..topic });
            }
            (Ok(TopicPlan::Follow | TopicPlan::Leave), _) => {}
            (Ok(TopicPlan::Create | TopicPlan::TakeOver), _) => new.push(topic),
            (Err(error), _) => findings.problems.push(Remark::new(topic.name, error)),
        }
    }
    outgrown.extend(read_settings(&cx.broker, source, new, &mut findings).await?);
    // The step for settings repeats these warnings for as long as they hold.
    findings.warnings.clear();
    findings.problems.extend(send(cx, &image, outgrown).await?);
    Ok(findings)
}

pub(super) async fn follow_settings(
    cx: &Context,
    source: &Source,
    layout: &Layout,
) -> anyhow::Result<Findings> {
    let image = cx.broker.image();
    let mut topics = selected_topics(&cx.settings, layout)?;
    topics.retain(|topic| image.plan_for(cx.id, topic) == Ok(TopicPlan::Follow));
    let mut findings = Findings { items: topics.len(), ..Findings::default() };
    let mut topics = read_settings(&cx.broker, source, topics, &mut findings).await?;
    topics.retain(|it| {
        image.topic(&it.name).is_some_and(|copy| mirrored_settings(copy) != it.settings)
    });
    findings.problems.extend(send(cx, &image, topics).await?);
    Ok(findings)
}

fn has_outgrown(topic: &SourceTopic, copy: &Topic) -> bool {
    let mut epochs = topic.leader_epochs.iter().zip(&copy.partitions);
    topic.leader_epochs.len() > copy.partitions.len()
        || epochs.any(|(&at_source, here)| at_source >= here.leader_epoch.0)
}

fn mirrored_settings(copy: &Topic) -> Overrides {
    copy.overrides.clone().into_iter().filter(|(name, _)| !stays_local(name)).collect()
}

/// Returns those of `topics` whose settings can be read, with them filled in. A copy without its
/// settings could later delete records that the original would keep.
pub(in crate::mirror) async fn read_settings(
    broker: &Mirrors,
    source: &Source,
    topics: Vec<SourceTopic>,
    findings: &mut Findings,
) -> anyhow::Result<Vec<SourceTopic>> {
    let dynamic = broker.image().dynamic_settings(broker.config.node_id);
    let mirrored = MirroredSettings::new(&broker.config, &dynamic);
    let mut complete = Vec::new();
    for chunk in topics.chunks(TOPICS_PER_REQUEST) {
        let resources = chunk.iter().map(|topic| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(wire(&topic.name))
                .with_configuration_keys(None)
        });
        let request = DescribeConfigsRequest::default().with_resources(resources.collect());
        let reply = source.admin.call_any(&request).await?;
        let results = reply.results.iter().map(|result| (result.resource_name.as_str(), result));
        let results = BTreeMap::from_iter(results);
        for topic in chunk {
            let described = results.get(&*topic.name).ok_or("the source left it out".to_owned());
            let described = described.and_then(|it| match check_code(it.error_code, None) {
                Ok(()) => Ok(it),
                Err(error) => Err(error.to_string()),
            });
            let described = match described {
                Ok(described) => described,
                Err(why) => {
                    let problem = format!("cannot read its settings at the source: {why}");
                    findings.problems.push(Remark::new(&topic.name, problem));
                    continue;
                }
            };
            let (settings, left_out) =
                mirrored.for_copy(described.configs.iter().filter_map(|it| {
                    let is_set_on_topic = it.config_source == SET_ON_TOPIC;
                    Some(SourceSetting {
                        name: &it.name,
                        value: it.value.as_ref()?,
                        is_set_on_topic,
                    })
                }));
            findings.warnings.extend(left_out.into_iter().map(|setting| {
                Remark::new(&topic.name, format!("the setting {setting} is not copied"))
            }));
            complete.push(SourceTopic { settings, ..topic.clone() });
        }
    }
    Ok(complete)
}

/// Has the controller follow `topics`, and returns its refusals.
async fn send(
    cx: &Context,
    image: &Image,
    topics: Vec<SourceTopic>,
) -> anyhow::Result<Vec<Remark>> {
    let mut updates = Vec::<Update>::new();
    let mut room = 0;
    for mut topic in topics {
        // A topic with more partitions than one request may add gets the rest in later rounds.
        let existing = image.topic(&topic.name).map_or(0, |copy| copy.partitions.len());
        topic.leader_epochs.truncate(existing + MAX_PARTITIONS_PER_REQUEST);
        topic.replication_factor = cx.broker.config.cluster.given_replicas().map(Into::into);
        let size = topic.leader_epochs.len().clamp(1, MAX_PARTITIONS_PER_REQUEST);
        if size > room {
            updates.push(Update::default());
            room = MAX_PARTITIONS_PER_REQUEST;
        }
        room -= size;
        updates.last_mut().expect("one was added").topics.push(topic);
    }
    let mut refused = Vec::new();
    for update in updates {
        refused.extend(cx.update(update).await?);
    }
    Ok(refused)
}
