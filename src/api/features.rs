//! The table of features that ApiVersions announces (KIP-584).
//!
//! In Kafka an operator raises a feature's finalized level once every broker supports it. In klamm
//! each feature has one level, which is both the only supported one and the finalized one.

pub(super) struct Feature {
    pub(super) name: &'static str,
    /// At level 0 a feature is off, and ApiVersions leaves it out.
    pub(super) level: i16,
}

pub(super) const FEATURES: &[Feature] = &[
    // Kafka's 4.4-IV2. Tools show this as the cluster's version, so it names the release whose APIs
    // klamm follows. It says nothing of klamm's stored metadata, which has `METADATA_LEVEL`.
    Feature { name: "metadata.version", level: 33 },
    // Voters can be added and removed (KIP-853).
    Feature { name: "kraft.version", level: 1 },
    // At level 2, clients let brokers add partitions to a transaction, and get a new producer epoch
    // for each transaction (KIP-890).
    Feature { name: "transaction.version", level: 2 },
    // The consumer protocol (KIP-848).
    Feature { name: "group.version", level: 1 },
    // KIP-966.
    Feature { name: "eligible.leader.replicas.version", level: 1 },
    Feature { name: "share.version", level: 0 },
    Feature { name: "streams.version", level: 0 },
];
