//! The messages that nodes exchange with a controller, apart from Raft's own.
//!
//! They are Protocol Buffers, sent as `PrivateApi::Controller`. Nodes of different releases read
//! them, so add fields and never reuse a tag.

use std::net::Ipv4Addr;

use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::base::clock::Consensus;
use crate::base::types::{ClusterId, Timestamp};
use crate::cluster::access::{Identity, Privilege};
use crate::cluster::client::Connection;
use crate::cluster::controller::{DiskReport, IsrProposal, LogEnd, TierCall};
use crate::cluster::metadata::stored::{PartitionKey, StoredRecord};
use crate::cluster::metadata::{BrokerState, Changes};
use crate::config::SecurityConfig;
use crate::protocol::extensions::PrivateApi;
use crate::security::Principal;

/// A heartbeat that reaches a standby controller waits this long for it to become the active one.
pub(crate) const STANDBY_WAIT: Duration = Duration::from_secs(1);

#[derive(Message)]
pub(crate) struct Call {
    /// The caller's cluster, unless it has none yet.
    #[prost(string, optional, tag = "1")]
    pub(crate) cluster: Option<String>,
    #[prost(oneof = "Request", tags = "2, 3, 4, 5, 6, 7, 8, 9, 10")]
    pub(crate) request: Option<Request>,
}

#[derive(Oneof)]
pub(crate) enum Request {
    /// Asks a controller who it is. Any controller answers this, and only the active one answers
    /// the rest.
    #[prost(message, tag = "2")]
    Probe(()),
    #[prost(message, tag = "3")]
    JoinQuorum(JoinQuorum),
    #[prost(message, tag = "4")]
    BrokerRegistration(BrokerRegistration),
    #[prost(message, tag = "5")]
    Heartbeat(Heartbeat),
    #[prost(message, tag = "6")]
    AlterPartition(AlterPartition),
    #[prost(message, tag = "7")]
    AllocateProducerIds(()),
    #[prost(message, tag = "8")]
    Forward(Forward),
    #[prost(message, tag = "9")]
    ReportDisks(DiskReport),
    #[prost(message, tag = "10")]
    Tiers(TierCall),
}

/// A member of the Raft quorum.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Member {
    #[prost(int32, tag = "1")]
    pub(crate) node: i32,
    #[prost(fixed64, tag = "2")]
    pub(crate) raft_id: u64,
    /// `HOST:PORT` of its controller listener.
    #[prost(string, tag = "3")]
    pub(crate) address: String,
}

/// Every controller sends this when it starts, to announce its address or to become a voter.
#[derive(Message)]
pub(crate) struct JoinQuorum {
    #[prost(message, required, tag = "1")]
    pub(crate) member: Member,
    #[prost(bool, tag = "2")]
    pub(crate) wants_vote: bool,
}

#[derive(Message)]
pub(crate) struct BrokerRegistration {
    #[prost(message, required, tag = "1")]
    pub(crate) broker: StoredRecord,
    /// The partitions of which the broker may have lost records.
    #[prost(message, repeated, tag = "2")]
    pub(crate) incomplete: Vec<PartitionKey>,
}

/// Identifies one run of a broker, by the values that it registered.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct BrokerProcess {
    #[prost(int32, tag = "1")]
    pub(crate) broker: i32,
    #[prost(uint64, tag = "2")]
    pub(crate) epoch: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) incarnation: u64,
}

/// Shows that a broker is alive, and fetches the metadata that it lacks.
#[derive(Clone, Message)]
pub(crate) struct Heartbeat {
    /// `None` before the broker registers.
    #[prost(message, optional, tag = "1")]
    pub(crate) sender: Option<BrokerProcess>,
    /// `Active`, unless the broker is shutting down.
    #[prost(enumeration = "BrokerState", tag = "2")]
    pub(crate) desired_state: i32,
    /// The version of the broker's image. `None` if it has none yet.
    #[prost(uint64, optional, tag = "3")]
    pub(crate) version: Option<u64>,
    /// How long the controller may hold the response while it has no newer image.
    #[prost(uint32, tag = "4")]
    pub(crate) wait_ms: u32,
    /// Where the broker's replicas end, for the partitions that wait for an unclean recovery.
    #[prost(message, repeated, tag = "5")]
    pub(crate) log_ends: Vec<LogEnd>,
    /// The broker's replicas in a failed directory. They are repeated until its image shows them as
    /// offline.
    #[prost(message, repeated, tag = "6")]
    pub(crate) offline: Vec<PartitionKey>,
    #[prost(message, optional, tag = "7")]
    pub(crate) clock: Option<ClockReading>,
    /// Partitions with corrupt committed records that no replica can repair. They are repeated
    /// until the broker's image shows the loss.
    #[prost(message, repeated, tag = "8")]
    pub(crate) losses: Vec<PartitionKey>,
}

#[derive(Clone, Copy, Message)]
pub(crate) struct ClockReading {
    #[prost(int32, tag = "1")]
    pub(crate) node: i32,
    #[prost(int64, tag = "2")]
    pub(crate) wall_clock_ms: i64,
    /// The node does not trust this clock.
    #[prost(bool, tag = "3")]
    pub(crate) is_doubted: bool,
}

/// The outcome of comparing the nodes' wall clocks. Both fields are empty while too few nodes have
/// reported.
#[derive(Clone, Copy, Message)]
pub(crate) struct ClockComparison {
    /// The time that a majority of the clocks agree on.
    #[prost(int64, optional, tag = "1")]
    agreed_ms: Option<i64>,
    /// The latest of the clocks, if they do not agree.
    #[prost(int64, optional, tag = "2")]
    disputed_ms: Option<i64>,
}

impl ClockComparison {
    pub(super) fn new(consensus: Option<Consensus>) -> Self {
        match consensus {
            Some(Consensus::Agreed(time)) => Self { agreed_ms: Some(time.0), disputed_ms: None },
            Some(Consensus::Disputed(time)) => Self { agreed_ms: None, disputed_ms: Some(time.0) },
            None => Self::default(),
        }
    }

    pub(crate) fn consensus(self) -> Option<Consensus> {
        match self.agreed_ms {
            Some(millis) => Some(Consensus::Agreed(Timestamp(millis))),
            None => self.disputed_ms.map(|millis| Consensus::Disputed(Timestamp(millis))),
        }
    }
}

/// A leader's requests to shrink or expand the ISRs of its partitions.
#[derive(Message)]
pub(crate) struct AlterPartition {
    #[prost(int32, tag = "1")]
    pub(crate) leader: i32,
    #[prost(message, repeated, tag = "2")]
    pub(crate) proposals: Vec<IsrProposal>,
}

/// A client's admin request, which a broker passes on as with Kafka's Envelope.
#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct Forward {
    #[prost(int32, tag = "1")]
    pub(crate) api_key: i32,
    #[prost(int32, tag = "2")]
    pub(crate) version: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) body: Bytes,
    /// `None` if the broker makes the request on its own behalf.
    #[prost(message, optional, tag = "4")]
    pub(crate) sender: Option<Sender>,
}

/// Leaves out the body, which may hold a salted password or a token's HMAC.
impl fmt::Debug for Forward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward").field("api_key", &self.api_key).finish_non_exhaustive()
    }
}

/// The client behind a forwarded request.
#[derive(Clone, Message)]
pub(crate) struct Sender {
    /// The name of its principal.
    #[prost(string, tag = "1")]
    pub(crate) user: String,
    #[prost(string, tag = "2")]
    pub(crate) host: String,
    #[prost(string, tag = "3")]
    pub(crate) listener: String,
    /// As the forwarding broker's settings give it. An unknown value counts as the strictest.
    #[prost(enumeration = "Privilege", tag = "4")]
    pub(crate) privilege: i32,
    #[prost(string, tag = "5")]
    pub(crate) client_id: String,
    /// The client has logged in with a delegation token.
    #[prost(bool, tag = "6")]
    pub(crate) is_delegated: bool,
}

#[derive(Message)]
pub(crate) struct Reply {
    #[prost(enumeration = "Refusal", optional, tag = "1")]
    pub(crate) refusal: Option<i32>,
    #[prost(string, optional, tag = "2")]
    pub(crate) cluster: Option<String>,
    /// The version of the controller's image, which shows the outcome of the call.
    #[prost(uint64, tag = "3")]
    pub(crate) version: u64,
    /// Every reply names the voters, so that a caller can find those that its settings lack.
    #[prost(message, repeated, tag = "4")]
    pub(crate) voters: Vec<Member>,
    #[prost(oneof = "Answer", tags = "5, 6, 7, 8, 10")]
    pub(crate) answer: Option<Answer>,
    /// Only in the reply to a heartbeat, and only from releases of metadata level 2 or later.
    #[prost(message, optional, tag = "9")]
    pub(crate) clocks: Option<ClockComparison>,
}

#[derive(Oneof)]
pub(crate) enum Answer {
    #[prost(message, tag = "5")]
    Probe(ProbeResponse),
    #[prost(message, tag = "6")]
    Metadata(MetadataUpdate),
    #[prost(message, tag = "7")]
    ProducerIds(ProducerIds),
    /// The body of the reply to the client.
    #[prost(bytes = "bytes", tag = "8")]
    Forwarded(Bytes),
    /// Why a call about tiered storage was refused.
    #[prost(string, tag = "10")]
    Objection(String),
}

#[derive(Message)]
pub(crate) struct ProbeResponse {
    #[prost(int32, tag = "1")]
    pub(crate) node: i32,
    #[prost(fixed64, tag = "2")]
    pub(crate) raft_id: u64,
    /// Whether its Raft log has never had an entry.
    #[prost(bool, tag = "3")]
    pub(crate) is_empty: bool,
    /// The metadata level of its release.
    #[prost(uint32, tag = "4")]
    pub(crate) level: u32,
    #[prost(bool, tag = "5")]
    pub(crate) is_broker: bool,
}

/// The records that bring a broker's image up to `version`.
#[derive(Message)]
pub(crate) struct MetadataUpdate {
    /// Whether the changes apply to an empty image rather than to the broker's.
    #[prost(bool, tag = "1")]
    pub(crate) is_snapshot: bool,
    #[prost(message, repeated, tag = "2")]
    pub(crate) changes: Vec<Changes>,
    #[prost(uint64, tag = "3")]
    pub(crate) version: u64,
}

/// A block of producer ids. `end` is not in it.
#[derive(Message)]
pub(crate) struct ProducerIds {
    #[prost(int64, tag = "1")]
    pub(crate) start: i64,
    #[prost(int64, tag = "2")]
    pub(crate) end: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration, thiserror::Error)]
#[repr(i32)]
pub(crate) enum Refusal {
    /// Try again, perhaps at another controller. The request may have taken effect even so.
    #[error("No controller is active; a majority of the voters must be running.")]
    Unavailable = 0,
    #[error("The controller belongs to another cluster.")]
    Foreign = 1,
    #[error("Another running process has this node id.")]
    Duplicate = 2,
    #[error("The broker has registered again since.")]
    Stale = 3,
    #[error("The controller cannot read the request.")]
    Malformed = 4,
}

impl Call {
    pub(crate) fn new(cluster: Option<ClusterId>, request: Request) -> Self {
        Self { cluster: cluster.map(|id| id.to_string()), request: Some(request) }
    }

    pub(crate) async fn send(
        &self,
        connection: &mut Connection,
        stall_timeout: Duration,
    ) -> io::Result<Reply> {
        connection.call_private(PrivateApi::Controller, self, stall_timeout).await
    }
}

impl Reply {
    /// `None` on success. The getter that prost generates, `refusal()`, cannot say that.
    pub(crate) fn refused(&self) -> Option<Refusal> {
        self.refusal.map(|_| self.refusal())
    }
}

impl Sender {
    pub(crate) fn of(identity: &Identity, client_id: &str) -> Self {
        Self {
            user: identity.principal.name().to_owned(),
            host: identity.host.to_string(),
            listener: identity.listener.to_string(),
            privilege: identity.privilege.into(),
            client_id: client_id.to_owned(),
            is_delegated: identity.principal.is_delegated,
        }
    }

    /// ACLs apply if either the forwarding broker or this node, by `own`, has an authorizer.
    pub(crate) fn identity(&self, own: &SecurityConfig) -> Identity {
        let principal = Principal::user(&self.user).with_delegation(self.is_delegated);
        let privilege = match self.privilege() {
            Privilege::NoAuthorizer => Privilege::of(&principal, own),
            by_the_broker => by_the_broker,
        };
        let host = self.host.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        Identity { principal, host, listener: self.listener.as_str().into(), privilege }
    }
}
