//! The table of features that ApiVersions announces (KIP-584).
//!
//! In Kafka an operator raises a feature's finalized level once every broker supports it. In klamm
//! each feature has one level, which is both the only supported one and the finalized one.

use kafka_protocol::ResponseError as Code;

use super::Services;
use super::errors::HandlerError;
use crate::cluster::metadata::Image;

const SHARE_VERSION: &str = "share.version";
const STREAMS_VERSION: &str = "streams.version";

pub(super) struct Feature {
    pub(super) name: &'static str,
    /// At level 0 a feature is off, and ApiVersions leaves it out.
    pub(super) level: i16,
}

impl Feature {
    /// Share groups and Streams groups are supported but not finalized while a cluster is being
    /// upgraded to them.
    pub(super) fn is_finalized(&self, image: &Image) -> bool {
        ![SHARE_VERSION, STREAMS_VERSION].contains(&self.name) || image.has_all_group_kinds()
    }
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
    // Share groups (KIP-932), and at level 2 their dead letters (KIP-1191).
    Feature { name: SHARE_VERSION, level: 2 },
    // Streams groups (KIP-1071).
    Feature { name: STREAMS_VERSION, level: 1 },
];

impl Services {
    pub(super) fn check_has_all_group_kinds(&self) -> Result<(), HandlerError> {
        let reason = "This kind of group can be used once every node has been upgraded.";
        let is_upgraded = self.controller_client.image().has_all_group_kinds();
        if is_upgraded { Ok(()) } else { Err(HandlerError(Code::UnsupportedVersion, reason)) }
    }
}
