//! Compares a topology with the topics that exist. That gives the partition counts of its internal
//! topics, and the number of tasks in each subtopology.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::messages::streams_group_heartbeat_request::TopicInfo;

use super::topology::{copartitioned, inputs};
use super::{StatusCode, TaskId, Topology};
use crate::cluster::metadata::Image;

const MAX_TASKS: i64 = 100_000;
/// A status names at most this many topics.
const MAX_NAMED_TOPICS: usize = 10;

pub(super) enum Layout {
    /// Every topic exists and fits. This has each subtopology's tasks.
    Ready(BTreeMap<Arc<str>, Shape>),
    /// The internal topics to create, with their partition counts filled in.
    Incomplete(Vec<TopicInfo>),
    /// The user must create or repair some topics, as the text says.
    Unusable(StatusCode, String),
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) task_count: i32,
    /// Only a task with a changelog can have standby copies.
    pub(super) is_stateful: bool,
}

/// The partition counts of a topology's topics. Those that exist come from the image.
struct Counts<'a> {
    image: &'a Image,
    internal: BTreeMap<&'a str, i32>,
}

fn existing_count(image: &Image, topic: &str) -> Option<i32> {
    image.topic(topic).map(|topic| topic.partitions.len() as i32)
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(names.into_iter().take(MAX_NAMED_TOPICS)).join(", ")
}

impl Layout {
    pub(super) fn new(topology: &Topology, image: &Image) -> Self {
        let sources = topology.subtopologies().flat_map(|part| &part.source_topics);
        let sources = sources.map(|name| name.as_str());
        let missing = BTreeSet::from_iter(sources.filter(|name| image.topic(name).is_none()));
        if !missing.is_empty() {
            let detail = format!("Create the source topics {}.", listed(missing));
            return Self::Unusable(StatusCode::MissingSourceTopics, detail);
        }
        Self::with_sources(topology, image).unwrap_or_else(|detail| {
            Self::Unusable(StatusCode::IncorrectlyPartitionedTopics, detail)
        })
    }

    fn with_sources(topology: &Topology, image: &Image) -> Result<Self, String> {
        let internal = topology.repartition_counts(|name| existing_count(image, name).unwrap_or(0));
        let mut counts = Counts { image, internal };
        for part in topology.subtopologies() {
            for (sources, repartitioned) in
                part.copartition_groups.iter().filter_map(|it| copartitioned(part, it))
            {
                counts.copartition(&sources, &repartitioned)?;
            }
        }
        let mut shapes = BTreeMap::new();
        for part in topology.subtopologies() {
            let task_count = inputs(part).map(|name| counts.of(name)).max().unwrap_or(0);
            for changelog in &part.state_changelog_topics {
                let count = counts.internal.entry(changelog.name.as_str()).or_default();
                *count = task_count.max(*count);
            }
            let is_stateful = !part.state_changelog_topics.is_empty();
            shapes.insert(part.subtopology_id.as_str().into(), Shape { task_count, is_stateful });
        }
        if shapes.values().map(|shape| i64::from(shape.task_count)).sum::<i64>() > MAX_TASKS {
            return Err(format!("The topics' partitions give more than {MAX_TASKS} tasks."));
        }
        let mut missing = BTreeMap::new();
        for topic in topology.internal_topics() {
            let name = topic.name.as_str();
            let wanted = counts.internal.get(name).copied().unwrap_or(0);
            match existing_count(image, name) {
                None => drop(missing.insert(name, topic.clone().with_partitions(wanted))),
                Some(count) if count == wanted => {}
                Some(count) => {
                    return Err(format!("{name} has {count} partitions, and needs {wanted}."));
                }
            }
        }
        Ok(if missing.is_empty() {
            Self::Ready(shapes)
        } else {
            Self::Incomplete(missing.into_values().collect())
        })
    }

    /// Why no tasks can be assigned.
    pub(super) fn status(&self) -> Option<(StatusCode, String)> {
        match self {
            Self::Ready(_) => None,
            Self::Incomplete(topics) => {
                let names = listed(topics.iter().map(|topic| topic.name.as_str()));
                Some((
                    StatusCode::MissingInternalTopics,
                    format!("Internal topics are missing: {names}."),
                ))
            }
            Self::Unusable(code, detail) => Some((*code, detail.clone())),
        }
    }

    /// Whether the topology is known to have no such task.
    pub(super) fn lacks(&self, task: &TaskId) -> bool {
        matches!(self, Self::Ready(shapes)
            if shapes.get(&task.subtopology).is_none_or(|it| !(0..it.task_count).contains(&task.partition)))
    }

    /// Each task, with whether it is stateful. There are none until the layout is ready.
    pub(super) fn tasks(&self) -> Vec<(TaskId, bool)> {
        let Self::Ready(shapes) = self else { return Vec::new() };
        let tasks = shapes.iter().flat_map(|(id, shape)| {
            let task =
                move |partition| (TaskId { subtopology: id.clone(), partition }, shape.is_stateful);
            (0..shape.task_count).map(task)
        });
        tasks.collect()
    }
}

impl<'a> Counts<'a> {
    fn of(&self, topic: &str) -> i32 {
        existing_count(self.image, topic).or(self.internal.get(topic).copied()).unwrap_or(0)
    }

    /// Gives the repartition topics of a join the count of its other topics. Source topics, and
    /// repartition topics with a count of their own, cannot change and so must agree.
    fn copartition(
        &mut self,
        sources: &[&'a str],
        repartitioned: &[&'a TopicInfo],
    ) -> Result<(), String> {
        let fixed = repartitioned.iter().filter(|it| it.partitions > 0).map(|it| it.name.as_str());
        let fixed = Vec::from_iter(sources.iter().copied().chain(fixed));
        if fixed.windows(2).any(|pair| self.of(pair[0]) != self.of(pair[1])) {
            return Err(format!(
                "These topics need the same number of partitions: {}.",
                listed(fixed)
            ));
        }
        let largest = repartitioned.iter().map(|topic| self.of(&topic.name)).max();
        let count = fixed.first().map(|name| self.of(name)).or(largest).unwrap_or(0);
        let flexible = repartitioned.iter().filter(|topic| topic.partitions == 0);
        self.internal.extend(flexible.map(|topic| (topic.name.as_str(), count)));
        Ok(())
    }
}
