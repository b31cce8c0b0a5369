//! The client side of Fetch between brokers, which the fetcher and the repairer share. It builds
//! their requests, and gives the fields of a reply their types.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, ReplicaState};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::base::env::Env;
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::cluster::client::{Connection, connect_to_broker};
use crate::cluster::metadata::Image;
use crate::config::Config;
use crate::partition::fetch::read_cleanup_offsets;
use crate::protocol::batch::{Batch, BatchError};
use crate::protocol::extensions::{ARRIVALS_TAG, PRODUCERS_TAG};
use crate::storage::{Arrivals, CleanupOffsets};

/// The first version of Fetch that carries the sender's broker epoch (KIP-903).
const FETCH_VERSION: i16 = 15;

#[derive(Clone)]
pub(in crate::partition) struct ReplicaFetchClient {
    env: Env,
    config: Arc<Config>,
}

impl ReplicaFetchClient {
    pub(in crate::partition) fn new(env: Env, config: Arc<Config>) -> Self {
        Self { env, config }
    }

    /// Opens a connection for the caller alone, since a fetch may wait a long time for its reply.
    /// A call on it fails if the peer moves no byte for `stall_timeout`.
    pub(super) async fn connect(
        &self,
        image: &Image,
        broker: BrokerId,
        stall_timeout: Duration,
    ) -> io::Result<FetchConnection> {
        let connection = connect_to_broker(&self.env, &self.config, image, broker).await?;
        Ok(FetchConnection::new(connection, FETCH_VERSION, stall_timeout))
    }

    /// A request from this broker that names no partitions yet. Without a `broker_epoch`, its fetch
    /// offsets count neither for the high watermark nor for the ISR.
    pub(super) fn empty_request(&self, broker_epoch: Option<u64>) -> FetchRequest {
        let replica = ReplicaState::default()
            .with_replica_id(self.config.node_id.0.into())
            .with_replica_epoch(broker_epoch.map_or(-1, |epoch| epoch as i64));
        FetchRequest::default().with_replica_state(replica)
    }
}

/// One partition of a request.
pub(super) fn partition_request(index: i32, from: Offset, max_bytes: i32) -> FetchPartition {
    FetchPartition::default()
        .with_partition(index)
        .with_fetch_offset(from.0)
        .with_partition_max_bytes(max_bytes)
}

/// A connection with at most one fetch in flight. Drop it after any error.
pub(crate) struct FetchConnection {
    connection: Connection,
    version: i16,
    stall_timeout: Duration,
}

impl FetchConnection {
    /// `version` must be one that names topics by id.
    pub(crate) fn new(connection: Connection, version: i16, stall_timeout: Duration) -> Self {
        Self { connection, version, stall_timeout }
    }

    pub(crate) async fn send(&mut self, request: &FetchRequest) -> io::Result<()> {
        self.connection.send(request, self.version, self.stall_timeout).await
    }

    /// Waits until the reply begins, to a request that the peer may hold for `max_wait`.
    pub(crate) async fn await_reply(&mut self, max_wait: Duration) -> io::Result<()> {
        Ok(tokio::time::timeout(max_wait + self.stall_timeout, self.connection.readable()).await?)
    }

    /// Fails if the reply has an error for the request as a whole.
    pub(crate) async fn receive(&mut self) -> io::Result<FetchReply> {
        let response =
            self.connection.receive::<FetchRequest>(self.version, self.stall_timeout).await?;
        match ResponseError::try_from_code(response.error_code) {
            Some(error) => Err(io::Error::other(format!("the fetch failed with {error}"))),
            None => Ok(FetchReply(response)),
        }
    }
}

pub(crate) struct FetchReply(FetchResponse);

impl FetchReply {
    /// 0 if the peer keeps no fetch session for this client.
    pub(crate) fn session_id(&self) -> i32 {
        self.0.session_id
    }

    pub(crate) fn into_partitions(
        self,
    ) -> impl Iterator<Item = (PartitionId, Result<PartitionReply, ResponseError>)> {
        self.0.responses.into_iter().flat_map(|response| {
            let topic = TopicId(response.topic_id);
            response.partitions.into_iter().map(move |data| {
                let id = PartitionId { topic, index: data.partition_index };
                match ResponseError::try_from_code(data.error_code) {
                    Some(error) => (id, Err(error)),
                    None => (id, Ok(PartitionReply(data))),
                }
            })
        })
    }
}

/// One partition of a reply, without an error. Its offsets are those of the peer's log.
pub(crate) struct PartitionReply(PartitionData);

impl PartitionReply {
    pub(crate) fn high_watermark(&self) -> Offset {
        Offset(self.0.high_watermark)
    }

    pub(crate) fn cleanup_offsets(&self) -> CleanupOffsets {
        read_cleanup_offsets(self.0.log_start_offset, &self.0.unknown_tagged_fields)
    }

    /// If our log has diverged from the peer's: the peer's greatest epoch up to our last one, and
    /// where that epoch ends in its log.
    pub(crate) fn diverging_epoch(&self) -> Option<(LeaderEpoch, Offset)> {
        let diverging = &self.0.diverging_epoch;
        Some((LeaderEpoch::from_wire(diverging.epoch)?, Offset(diverging.end_offset.max(0))))
    }

    /// If our log ends before the peer's starts: the encoded producer state at that start.
    pub(super) fn producer_state_at_log_start(&self) -> Option<&[u8]> {
        self.0.unknown_tagged_fields.get(&PRODUCERS_TAG).map(|bytes| &bytes[..])
    }

    /// When the batches first arrived. Only a follower that is catching up is told.
    pub(super) fn arrivals(&self) -> Arrivals {
        match self.0.unknown_tagged_fields.get(&ARRIVALS_TAG) {
            Some(bytes) => Arrivals::decode(bytes),
            None => Arrivals::default(),
        }
    }

    pub(crate) fn record_bytes(&self) -> usize {
        self.0.records.as_ref().map_or(0, |records| records.len())
    }

    /// Takes the records out of the reply, splits them into batches, and checks the CRC of each.
    pub(crate) fn take_batches(&mut self) -> Result<Vec<Batch>, BatchError> {
        Batch::from_fetch(self.0.records.take().unwrap_or_default())
    }
}
