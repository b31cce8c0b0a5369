//! Ids, offsets and addresses. Each has its own type, so that one cannot be passed for another.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

macro_rules! number {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub(crate) $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

number! {
    /// A record's position in its partition.
    Offset(i64);
    /// Milliseconds since the Unix epoch.
    Timestamp(i64);
    /// Rises whenever a partition gets a new leader, and also when its leader restarts.
    LeaderEpoch(i32);
    BrokerId(i32);
    ProducerId(i64);
}

/// A producer id with its epoch. A higher epoch fences all lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) id: ProducerId,
    pub(crate) epoch: i16,
}

impl Producer {
    /// How the wire says that there is no producer.
    pub(crate) const NONE: Self = Self { id: ProducerId(-1), epoch: -1 };
}

impl Offset {
    pub(crate) const MAX: Self = Self(i64::MAX);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Timestamp {
    /// The timestamp of a record that has none.
    pub(crate) const NONE: Self = Self(-1);

    pub(crate) fn minus(self, span: std::time::Duration) -> Self {
        Self(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl ProducerId {
    /// A cluster that gets a mirror skips at least this many ids, which is more than any cluster
    /// hands out in its life.
    pub(crate) const RANGE_DISTANCE: i64 = 1 << 40;
}

impl LeaderEpoch {
    /// The promotion of a mirrored partition raises its leader epoch by this much at once. The
    /// source would need as many elections to reach the same epochs.
    pub(crate) const PROMOTION_JUMP: i32 = 100_000;

    /// On the wire, -1 means that the sender has none.
    pub(crate) fn from_wire(raw: i32) -> Option<Self> {
        (raw != -1).then_some(Self(raw))
    }

    pub(crate) fn to_wire(epoch: Option<Self>) -> i32 {
        epoch.map_or(-1, |epoch| epoch.0)
    }
}

macro_rules! random_id {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub(crate) uuid::Uuid);

        /// Kafka writes these ids in URL-safe Base64.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
            }
        }

        impl FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(text: &str) -> anyhow::Result<Self> {
                Ok(Self(uuid::Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text)?)?))
            }
        }
    )*};
}

random_id! {
    /// Distinguishes the processes that share a client id (KIP-714).
    ClientInstanceId;
    ClusterId;
    /// Distinguishes a data directory from a replacement at the same path.
    DirectoryId;
    /// Distinguishes a topic from an earlier one of the same name.
    TopicId;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionId {
    pub(crate) topic: TopicId,
    pub(crate) index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// A host and port. An empty host stands for every interface.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// Reads `HOST:PORT`s that are separated by commas.
    pub(crate) fn parse_list(text: &str) -> anyhow::Result<Vec<Self>> {
        text.split(',').map(|it| it.trim().parse().map_err(anyhow::Error::msg)).collect()
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        matches!(self.host.as_str(), "" | "0.0.0.0" | "::")
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }
}

impl From<std::net::SocketAddr> for Address {
    fn from(socket: std::net::SocketAddr) -> Self {
        Self { host: socket.ip().to_canonical().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not HOST:PORT");
        let (host, port) = text.rsplit_once(':').ok_or_else(invalid)?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        if host.contains(['/', ' ', '"', '\'']) {
            return Err(invalid());
        }
        Ok(Self { host: host.to_owned(), port: port.parse().map_err(|_| invalid())? })
    }
}
