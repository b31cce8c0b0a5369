//! The table of internal topics, in which coordinators keep their state.
//!
//! To add one, give it a row here and its coordinator a [`CoordinatorType`]. The compiler then
//! points out each `match` that needs its settings: partition count, replication factor and minimum
//! ISR.

/// The compacted topic that holds groups and their committed offsets.
pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
/// The compacted topic that holds the state of each transactional id.
pub(crate) const TRANSACTIONS_TOPIC: &str = "__transaction_state";
/// The compacted topic that holds how far each share group has come in each partition.
pub(crate) const SHARE_STATE_TOPIC: &str = "__share_group_state";

/// The compacted topic that holds the schema registry. It is not in the table, because clients may
/// write to it: other registries keep their state under this name too.
pub(crate) const SCHEMAS_TOPIC: &str = "_schemas";

/// The kinds of coordinator, numbered as the key types of FindCoordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoordinatorType {
    Group = 0,
    Transaction = 1,
    Share = 2,
}

pub(crate) struct InternalTopic {
    pub(crate) name: &'static str,
    pub(crate) coordinator: CoordinatorType,
    /// The topic settings that it is created with.
    pub(crate) settings: &'static [(&'static str, &'static str)],
}

pub(crate) const INTERNAL_TOPICS: &[InternalTopic] = &[
    InternalTopic {
        name: OFFSETS_TOPIC,
        coordinator: CoordinatorType::Group,
        settings: &[
            ("cleanup.policy", "compact"),
            ("compression.type", "producer"),
            ("segment.bytes", "104857600"),
        ],
    },
    InternalTopic {
        name: TRANSACTIONS_TOPIC,
        coordinator: CoordinatorType::Transaction,
        settings: &[
            ("cleanup.policy", "compact"),
            ("compression.type", "uncompressed"),
            ("segment.bytes", "104857600"),
            // An unclean election could lose a PrepareCommit record after some of its markers have
            // been written. The transaction would then be committed in some partitions only.
            ("unclean.leader.election.enable", "false"),
        ],
    },
    InternalTopic {
        name: SHARE_STATE_TOPIC,
        coordinator: CoordinatorType::Share,
        settings: &[
            ("cleanup.policy", "compact"),
            ("compression.type", "producer"),
            ("segment.bytes", "104857600"),
            // An unclean election could lose acknowledgements.
            ("unclean.leader.election.enable", "false"),
        ],
    },
];

impl InternalTopic {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        INTERNAL_TOPICS.iter().find(|topic| topic.name == name)
    }

    /// The topic of the coordinators that FindCoordinator looks up for this key type.
    pub(crate) fn of_key_type(key_type: i8) -> Option<&'static Self> {
        INTERNAL_TOPICS.iter().find(|topic| topic.coordinator as i8 == key_type)
    }
}

/// Clients may read an internal topic, but only brokers write to it.
pub(crate) fn is_internal_topic(name: &str) -> bool {
    InternalTopic::named(name).is_some()
}
