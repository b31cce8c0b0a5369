//! One connection to a broker. `None` is a timeout or a broken connection: the outcome is unknown.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::Client;
use crate::base::env::{Environment, Socket};
use crate::base::types::BrokerId;
use crate::coordinator::txn::TransactionVersion;
use crate::testing::sim::layout::{CLIENT_PORT, host};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

fn version_of<R: Request>(protocol: TransactionVersion) -> i16 {
    match ApiKey::try_from(R::KEY).unwrap() {
        ApiKey::Produce if protocol == TransactionVersion::V1 => 11,
        ApiKey::EndTxn | ApiKey::TxnOffsetCommit if protocol == TransactionVersion::V2 => 5,
        ApiKey::EndTxn | ApiKey::TxnOffsetCommit | ApiKey::AddOffsetsToTxn => 4,
        ApiKey::AddPartitionsToTxn => 3,
        ApiKey::Produce | ApiKey::Metadata => 13,
        ApiKey::Fetch => 17,
        ApiKey::OffsetCommit => 8,
        ApiKey::ListOffsets | ApiKey::OffsetFetch | ApiKey::CreateTopics => 7,
        ApiKey::DeleteTopics => 6,
        ApiKey::InitProducerId => 4,
        ApiKey::DeleteRecords | ApiKey::AlterReplicaLogDirs => 2,
        ApiKey::FindCoordinator => 3,
        ApiKey::ElectLeaders | ApiKey::DescribeQuorum => 2,
        ApiKey::AlterPartitionReassignments | ApiKey::ConsumerGroupHeartbeat => 1,
        ApiKey::IncrementalAlterConfigs | ApiKey::ShareGroupHeartbeat => 1,
        ApiKey::ShareFetch | ApiKey::ShareAcknowledge => 2,
        ApiKey::DescribeShareGroupOffsets => 0,
        ApiKey::ListPartitionReassignments | ApiKey::UnregisterBroker => 0,
        other => panic!("choose a version of {other:?}"),
    }
}

pub(in crate::testing::sim) struct Connection {
    pub(super) broker: BrokerId,
    pub(in crate::testing::sim) request_timeout: Duration,
    pub(super) protocol: TransactionVersion,
    socket: Socket,
    sent: i32,
    received: i32,
}

impl Client {
    pub(in crate::testing::sim) async fn connect(&self, broker: BrokerId) -> Option<Connection> {
        let address = host(broker).at(CLIENT_PORT).into();
        let socket = timeout(CONNECT_TIMEOUT, self.process.connect(&address)).await.ok()?.ok()?;
        Some(Connection {
            broker,
            request_timeout: REQUEST_TIMEOUT,
            protocol: TransactionVersion::V2,
            socket,
            sent: 0,
            received: 0,
        })
    }

    /// One call on a connection of its own.
    pub(in crate::testing::sim) async fn ask<R: Request>(
        &self,
        broker: BrokerId,
        request: &R,
    ) -> Option<R::Response> {
        self.connect(broker).await?.call(request).await
    }
}

impl Connection {
    pub(super) async fn call<R: Request>(&mut self, request: &R) -> Option<R::Response> {
        self.send(request).await?;
        self.receive::<R>().await
    }

    pub(super) async fn send<R: Request>(&mut self, request: &R) -> Option<()> {
        let version = version_of::<R>(self.protocol);
        self.sent += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.sent);
        let mut frame = BytesMut::with_capacity(256);
        frame.put_u32(0);
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        self.socket.writer.write_all(&frame).await.ok()
    }

    pub(super) async fn receive<R: Request>(&mut self) -> Option<R::Response> {
        let reader = &mut self.socket.reader;
        let read = async {
            let mut frame = vec![0; reader.read_u32().await? as usize];
            reader.read_exact(&mut frame).await.map(|_| Bytes::from(frame))
        };
        let mut frame = timeout(self.request_timeout, read).await.ok()?.ok()?;
        let version = version_of::<R>(self.protocol);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
        self.received += 1;
        assert_eq!(header.unwrap().correlation_id, self.received, "replies are out of order");
        Some(R::Response::decode(&mut frame, version).unwrap())
    }
}
