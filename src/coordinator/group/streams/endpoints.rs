//! Tells an application which of its instances has the state of each partition, so that it can
//! route interactive queries.

use std::collections::BTreeMap;

use super::topology::inputs;
use super::{StreamsGroup, Task, TaskRole, Topology, by_subtopology};
use crate::cluster::metadata::Image;

/// Partitions by topic.
type Partitions = BTreeMap<String, Vec<i32>>;

/// The input partitions of one member's tasks.
pub(crate) struct EndpointPartitions {
    pub(crate) endpoint: (String, u16),
    pub(crate) active: Partitions,
    pub(crate) standby: Partitions,
}

impl StreamsGroup {
    /// One entry for each member that has an endpoint.
    pub(super) fn endpoint_partitions(
        &self,
        topology: &Topology,
        image: &Image,
    ) -> Vec<EndpointPartitions> {
        let entries = self.members.iter().filter_map(|(member_id, member)| {
            let endpoint = member.endpoint.clone()?;
            let tasks = || self.current_assignment(member_id).assigned.keys();
            Some(EndpointPartitions {
                endpoint,
                active: input_partitions(tasks(), TaskRole::Active, topology, image),
                standby: input_partitions(tasks(), TaskRole::Standby, topology, image),
            })
        });
        entries.collect()
    }
}

fn input_partitions<'a>(
    tasks: impl Iterator<Item = &'a Task>,
    role: TaskRole,
    topology: &Topology,
    image: &Image,
) -> Partitions {
    let mut partitions = Partitions::new();
    for (id, indexes) in by_subtopology(tasks, role) {
        let names = topology.subtopology(id).into_iter().flat_map(inputs);
        for topic in names.filter_map(|name| image.topic(name)) {
            // An input may have fewer partitions than its subtopology has tasks.
            for &index in indexes.iter().filter(|&&index| topic.partition(index).is_some()) {
                partitions.entry(topic.name.to_string()).or_default().push(index);
            }
        }
    }
    partitions
}
