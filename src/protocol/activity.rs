//! The messages of `PrivateApi::Activity`, by which operators ask one broker who uses it, and what is
//! going wrong there. They are Protocol Buffers. Add fields, and never reuse a tag.

use prost::{Enumeration, Message, Oneof};
use serde::{Deserialize, Serialize};

#[derive(Clone, Message)]
pub(crate) struct Call {
    #[prost(oneof = "Request", tags = "1, 2, 3, 4")]
    pub(crate) request: Option<Request>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Request {
    #[prost(message, tag = "1")]
    Clients(ClientQuery),
    #[prost(message, tag = "2")]
    Connections(()),
    /// All open transactions, however young.
    #[prost(message, tag = "3")]
    Transactions(()),
    /// What has gone wrong for at least `status.patience.ms`.
    #[prost(message, tag = "4")]
    Symptoms(()),
}

#[derive(Clone, Message)]
pub(crate) struct ClientQuery {
    #[prost(string, optional, tag = "1")]
    pub(crate) topic: Option<String>,
    /// Decides which rows are left out, if there are too many.
    #[prost(enumeration = "Measure", tag = "2")]
    pub(crate) busiest_by: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[repr(i32)]
pub(crate) enum Measure {
    Bytes = 0,
    Requests = 1,
    Errors = 2,
    Throttled = 3,
}

/// A reply has an error, or else the fields that belong to its request.
#[derive(Message)]
pub(crate) struct Reply {
    /// One of Kafka's error codes.
    #[prost(int32, tag = "1")]
    pub(crate) error_code: i32,
    #[prost(string, tag = "2")]
    pub(crate) error_message: String,
    #[prost(message, repeated, tag = "3")]
    pub(crate) clients: Vec<ClientUsage>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) connections: Vec<Connections>,
    #[prost(message, required, tag = "5")]
    pub(crate) transactions: Transactions,
    #[prost(message, repeated, tag = "6")]
    pub(crate) groups: Vec<GroupSymptom>,
    /// The busiest partitions that the broker leads.
    #[prost(message, repeated, tag = "7")]
    pub(crate) partitions: Vec<PartitionRate>,
    /// One for each data directory, in the order of `log.dirs`.
    #[prost(message, repeated, tag = "8")]
    pub(crate) forecasts: Vec<DiskForecast>,
    /// `status.patience.ms`
    #[prost(uint64, tag = "9")]
    pub(crate) patience_ms: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message, Serialize)]
pub(crate) struct Client {
    /// The principal without `User:`, as a quota names it.
    #[prost(string, tag = "1")]
    pub(crate) user: String,
    #[prost(string, tag = "2")]
    pub(crate) client_id: String,
    #[prost(string, tag = "3")]
    pub(crate) host: String,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct ClientUsage {
    #[prost(message, required, tag = "1")]
    #[serde(flatten)]
    pub(crate) client: Client,
    /// `None` stands for the requests that carried no topic's records.
    #[prost(string, optional, tag = "2")]
    pub(crate) topic: Option<String>,
    #[prost(message, required, tag = "3")]
    #[serde(flatten)]
    pub(crate) usage: Usage,
}

/// Amounts for each second.
#[derive(Clone, Copy, Message, Serialize)]
pub(crate) struct Usage {
    #[prost(double, tag = "1")]
    pub(crate) produced_bytes: f64,
    #[prost(double, tag = "2")]
    pub(crate) fetched_bytes: f64,
    #[prost(double, tag = "3")]
    pub(crate) requests: f64,
    #[prost(double, tag = "4")]
    pub(crate) errors: f64,
    /// The time for which quotas have muted the client's connections.
    #[prost(double, tag = "5")]
    pub(crate) throttled_ms: f64,
}

impl Usage {
    pub(crate) fn of(&self, measure: Measure) -> f64 {
        match measure {
            Measure::Bytes => self.produced_bytes + self.fetched_bytes,
            Measure::Requests => self.requests,
            Measure::Errors => self.errors,
            Measure::Throttled => self.throttled_ms,
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.produced_bytes += other.produced_bytes;
        self.fetched_bytes += other.fetched_bytes;
        self.requests += other.requests;
        self.errors += other.errors;
        self.throttled_ms += other.throttled_ms;
    }

    /// Sorts the busier one first. Requests break a tie.
    pub(crate) fn rank(&self, other: &Self, by: Measure) -> std::cmp::Ordering {
        other.of(by).total_cmp(&self.of(by)).then(other.requests.total_cmp(&self.requests))
    }
}

/// The open connections of one client, with one software, to one listener.
#[derive(Clone, Message, Serialize)]
pub(crate) struct Connections {
    #[prost(message, required, tag = "1")]
    #[serde(flatten)]
    pub(crate) client: Client,
    #[prost(string, tag = "2")]
    pub(crate) listener: String,
    /// Empty, like `version`, if the client is too old to name itself (KIP-511).
    #[prost(string, tag = "3")]
    pub(crate) software: String,
    #[prost(string, tag = "4")]
    pub(crate) version: String,
    #[prost(uint32, tag = "5")]
    pub(crate) count: u32,
    #[prost(uint64, tag = "6")]
    pub(crate) oldest_ms: u64,
    #[prost(int32, tag = "7")]
    pub(crate) broker: i32,
}

/// Both sides of the open transactions: what the coordinators know, and what the logs hold.
#[derive(Clone, Message)]
pub(crate) struct Transactions {
    #[prost(message, repeated, tag = "1")]
    pub(crate) coordinated: Vec<CoordinatedTransaction>,
    /// For how many partitions of `__transaction_state` that list is complete.
    #[prost(uint32, tag = "2")]
    pub(crate) answered_coordinators: u32,
    /// How many partitions that topic has.
    #[prost(uint32, tag = "3")]
    pub(crate) coordinators: u32,
    #[prost(message, repeated, tag = "4")]
    pub(crate) logged: Vec<LoggedTransaction>,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct CoordinatedTransaction {
    /// `None` if the caller may not describe it.
    #[prost(string, optional, tag = "1")]
    pub(crate) id: Option<String>,
    #[prost(int64, tag = "2")]
    pub(crate) producer_id: i64,
    #[prost(string, tag = "3")]
    pub(crate) state: String,
    #[prost(uint64, tag = "4")]
    pub(crate) age_ms: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) timeout_ms: u64,
    /// Each as `TOPIC-INDEX`.
    #[prost(string, repeated, tag = "6")]
    pub(crate) partitions: Vec<String>,
}

/// A transaction that has records in a partition, and no marker yet.
#[derive(Clone, Message, Serialize)]
pub(crate) struct LoggedTransaction {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) partition: i32,
    #[prost(int64, tag = "3")]
    pub(crate) producer_id: i64,
    #[prost(int32, tag = "4")]
    pub(crate) producer_epoch: i32,
    #[prost(int64, tag = "5")]
    pub(crate) start_offset: i64,
    /// The age of its first batch.
    #[prost(uint64, tag = "6")]
    pub(crate) age_ms: u64,
    /// That of the producer's last marker in the partition.
    #[prost(int32, optional, tag = "7")]
    #[serde(skip)]
    pub(crate) coordinator_epoch: Option<i32>,
}

#[derive(Clone, Message)]
pub(crate) struct GroupSymptom {
    #[prost(string, tag = "1")]
    pub(crate) group: String,
    #[prost(oneof = "Symptom", tags = "2, 3, 4")]
    pub(crate) symptom: Option<Symptom>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Symptom {
    #[prost(message, tag = "2")]
    Rebalancing(Rebalancing),
    /// The group has members, and yet its offset stands still in front of old records.
    #[prost(message, tag = "3")]
    Stalled(Backlog),
    /// Retention will soon delete records that the group has not read.
    #[prost(message, tag = "4")]
    NearRetention(Backlog),
}

#[derive(Clone, Copy, Message)]
pub(crate) struct Rebalancing {
    #[prost(uint32, tag = "1")]
    pub(crate) count: u32,
    #[prost(uint64, tag = "2")]
    pub(crate) within_ms: u64,
}

/// The worst of a group's partitions that have one symptom.
#[derive(Clone, Message)]
pub(crate) struct Backlog {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) partition: i32,
    #[prost(int64, tag = "3")]
    pub(crate) offset: i64,
    #[prost(uint64, tag = "4")]
    pub(crate) records: u64,
    /// How long the group has stood still, or else the age of the first unread record.
    #[prost(uint64, tag = "5")]
    pub(crate) age_ms: u64,
    /// How many other partitions have the symptom.
    #[prost(uint32, tag = "6")]
    pub(crate) others: u32,
    /// The retention setting that will delete the records, with a value that would keep them for
    /// twice as long.
    #[prost(string, tag = "7")]
    pub(crate) longer_retention: String,
}

#[derive(Clone, Message)]
pub(crate) struct PartitionRate {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) partition: i32,
    #[prost(uint64, tag = "3")]
    pub(crate) produced_bytes_per_second: u64,
}

#[derive(Clone, Copy, Message)]
pub(crate) struct DiskForecast {
    /// `None` unless the directory keeps growing.
    #[prost(uint64, optional, tag = "1")]
    pub(crate) seconds_until_full: Option<u64>,
}

/// What ListOffsets adds to a partition, if it is asked with `DETAILS_TAG`.
#[derive(Clone, Copy, Message)]
pub(crate) struct PartitionDetails {
    #[prost(uint64, tag = "1")]
    pub(crate) size_bytes: u64,
    #[prost(int64, tag = "2")]
    pub(crate) last_stable_offset: i64,
    /// This saves a second request.
    #[prost(int64, tag = "3")]
    pub(crate) start_offset: i64,
}
