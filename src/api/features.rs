//! The table of features that ApiVersions announces (KIP-584).
//!
//! In Kafka an operator raises a feature's finalized level once every broker supports it. klamm has
//! no UpdateFeatures: each feature has one level, which is both the supported and the finalized
//! one.

pub(super) struct Feature {
    pub(super) name: &'static str,
    pub(super) level: i16,
}

pub(super) const FEATURES: &[Feature] = &[
    // At level 2, clients let brokers add partitions to a transaction, and get a new producer epoch
    // for each transaction (KIP-890).
    Feature { name: "transaction.version", level: 2 },
];
