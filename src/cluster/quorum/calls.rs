//! What nodes ask of a controller, beside Raft's own calls. Add fields; never reuse a tag.

use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::base::clock::Consensus;
use crate::base::types::{ClusterId, Timestamp};
use crate::cluster::access::Privilege;
use crate::cluster::client::Connection;
use crate::cluster::controller::{DiskReport, IsrProposal, LogEnd};
use crate::cluster::metadata::stored::{PartitionKey, StoredRecord};
use crate::cluster::metadata::{BrokerState, Changes};
use crate::protocol::extensions::PrivateApi;

/// A heartbeat that reaches a standby controller waits this long for it to become the active one.
pub(crate) const STANDBY_WAIT: Duration = Duration::from_secs(1);

#[derive(Message)]
pub(crate) struct Call {
    /// The caller's cluster, unless it has none yet.
    #[prost(string, optional, tag = "1")]
    pub(crate) cluster: Option<String>,
    #[prost(oneof = "Ask", tags = "2, 3, 4, 5, 6, 7, 8, 9")]
    pub(crate) ask: Option<Ask>,
}

#[derive(Oneof)]
pub(crate) enum Ask {
    /// Who are you? Unlike the others, this is for any controller.
    #[prost(message, tag = "2")]
    Probe(()),
    #[prost(message, tag = "3")]
    Join(Join),
    #[prost(message, tag = "4")]
    Register(Register),
    #[prost(message, tag = "5")]
    Heartbeat(Heartbeat),
    #[prost(message, tag = "6")]
    ChangeIsr(ChangeIsr),
    #[prost(message, tag = "7")]
    ProducerIds(()),
    #[prost(message, tag = "8")]
    Forward(Forward),
    #[prost(message, tag = "9")]
    ReportDisks(DiskReport),
}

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

/// Every controller sends this when it starts.
#[derive(Message)]
pub(crate) struct Join {
    #[prost(message, required, tag = "1")]
    pub(crate) member: Member,
    #[prost(bool, tag = "2")]
    pub(crate) wants_vote: bool,
}

#[derive(Message)]
pub(crate) struct Register {
    #[prost(message, required, tag = "1")]
    pub(crate) broker: StoredRecord,
    /// The partitions of which the broker may have lost records.
    #[prost(message, repeated, tag = "2")]
    pub(crate) incomplete: Vec<PartitionKey>,
}

/// One process of a broker.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Incarnation {
    #[prost(int32, tag = "1")]
    pub(crate) broker: i32,
    #[prost(uint64, tag = "2")]
    pub(crate) epoch: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) nonce: u64,
}

/// Shows that a broker is alive, and fetches the metadata that it lacks.
#[derive(Clone, Message)]
pub(crate) struct Heartbeat {
    /// `None` before the broker registers.
    #[prost(message, optional, tag = "1")]
    pub(crate) sender: Option<Incarnation>,
    #[prost(enumeration = "BrokerState", tag = "2")]
    pub(crate) wish: i32,
    /// The version of the broker's image.
    #[prost(uint64, optional, tag = "3")]
    pub(crate) version: Option<u64>,
    /// How long the reply may wait for a newer one.
    #[prost(uint32, tag = "4")]
    pub(crate) wait_ms: u32,
    #[prost(message, repeated, tag = "5")]
    pub(crate) log_ends: Vec<LogEnd>,
    /// Its replicas in a failed directory, until its image shows them.
    #[prost(message, repeated, tag = "6")]
    pub(crate) offline: Vec<PartitionKey>,
    #[prost(message, optional, tag = "7")]
    pub(crate) clock: Option<ClockReading>,
    /// Partitions whose committed records are damaged beyond mending, until its image shows that.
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

/// What the controller makes of the nodes' clocks. It is empty while too few have been heard.
#[derive(Clone, Copy, Message)]
pub(crate) struct ClockComparison {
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

#[derive(Message)]
pub(crate) struct ChangeIsr {
    #[prost(int32, tag = "1")]
    pub(crate) leader: i32,
    #[prost(message, repeated, tag = "2")]
    pub(crate) proposals: Vec<IsrProposal>,
}

/// A client's admin request.
#[derive(Message)]
#[prost(skip_debug)]
pub(crate) struct Forward {
    #[prost(int32, tag = "1")]
    pub(crate) api_key: i32,
    #[prost(int32, tag = "2")]
    pub(crate) version: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) body: Bytes,
    /// `None` if the broker asks for itself.
    #[prost(message, optional, tag = "4")]
    pub(crate) sender: Option<Sender>,
}

/// The body may hold a salted password.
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
    /// By the broker's settings. One that cannot be read counts as the strictest.
    #[prost(enumeration = "Privilege", tag = "4")]
    pub(crate) privilege: i32,
    #[prost(string, tag = "5")]
    pub(crate) client_id: String,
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
    #[prost(message, repeated, tag = "4")]
    pub(crate) voters: Vec<Member>,
    #[prost(oneof = "Answer", tags = "5, 6, 7, 8")]
    pub(crate) answer: Option<Answer>,
    /// In the reply to a heartbeat, from releases of level 2 on.
    #[prost(message, optional, tag = "9")]
    pub(crate) clocks: Option<ClockComparison>,
}

#[derive(Oneof)]
pub(crate) enum Answer {
    #[prost(message, tag = "5")]
    Probed(Probed),
    #[prost(message, tag = "6")]
    Update(Update),
    #[prost(message, tag = "7")]
    ProducerIds(ProducerIds),
    /// The body of the reply to the client.
    #[prost(bytes = "bytes", tag = "8")]
    Forwarded(Bytes),
}

#[derive(Message)]
pub(crate) struct Probed {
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

#[derive(Message)]
pub(crate) struct Update {
    /// Whether the changes apply to an empty image rather than to the broker's.
    #[prost(bool, tag = "1")]
    pub(crate) is_whole: bool,
    #[prost(message, repeated, tag = "2")]
    pub(crate) changes: Vec<Changes>,
    #[prost(uint64, tag = "3")]
    pub(crate) version: u64,
}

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
    /// Try again, perhaps elsewhere. A change may have been made even so.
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
    pub(crate) fn new(cluster: Option<ClusterId>, ask: Ask) -> Self {
        Self { cluster: cluster.map(|id| id.to_string()), ask: Some(ask) }
    }

    pub(crate) async fn send(
        &self,
        connection: &mut Connection,
        patience: Duration,
    ) -> io::Result<Reply> {
        connection.call_private(PrivateApi::Controller, self, patience).await
    }
}

impl Reply {
    pub(crate) fn refused(&self) -> Option<Refusal> {
        self.refusal.map(|_| self.refusal())
    }
}
