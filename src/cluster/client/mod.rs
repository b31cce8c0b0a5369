//! Calls to other nodes, in Kafka's framing, one at a time.
//!
//! After an error, or a call that was dropped half way, a connection is good only for closing.

mod broker_client;
mod caller;
mod client_config;
mod secured;

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::base::env::{Env, Socket, SocketWriter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::Image;
use crate::protocol::extensions::{CALLER_TAG, PrivateApi};
use crate::protocol::wire;
pub(crate) use broker_client::BrokerClient;
pub(crate) use caller::Caller;
pub(crate) use client_config::ClientConfig;
pub(crate) use secured::secured;

/// The client id of one node's calls to another.
pub(crate) const NODE_CLIENT_ID: &str = "klamm";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A reply's buffer starts no larger than this, and grows as the bytes arrive.
const FIRST_ALLOCATION_BYTES: usize = 16 << 20;

pub(crate) struct Connection {
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn SocketWriter>,
    correlation_id: i32,
    client_id: &'static str,
    caller: Option<Caller>,
}

impl From<Socket> for Connection {
    fn from(socket: Socket) -> Self {
        let (reader, writer) = (BufReader::new(socket.reader), socket.writer);
        Self { reader, writer, correlation_id: 0, client_id: NODE_CLIENT_ID, caller: None }
    }
}

/// Wherever a call takes `patience`, that is how long the peer may move no byte.
impl Connection {
    pub(crate) async fn open(env: &Env, address: &Address) -> io::Result<Self> {
        Ok(within(CONNECT_TIMEOUT, env.connect(address)).await?.into())
    }

    /// From now on requests name their sender: the process that `image` shows as broker `own`.
    pub(crate) fn speak_for(&mut self, image: &Image, own: BrokerId) {
        self.caller = image.brokers.get(&own).map(Caller::new);
    }

    pub(crate) async fn call<R: Message + Default>(
        &mut self,
        api: PrivateApi,
        request: &impl Message,
        patience: Duration,
    ) -> io::Result<R> {
        let mut frame = vec![0; 4];
        frame.put_i16(api as i16);
        frame.put_i16(0);
        frame.put_i32(self.next_id());
        request.encode(&mut frame)?;
        self.write(frame, patience).await?;
        Ok(R::decode(self.read(patience).await?.split_off(4))?)
    }

    pub(crate) async fn send<Q: Request>(
        &mut self,
        request: &Q,
        version: i16,
        patience: Duration,
    ) -> io::Result<()> {
        let mut header = RequestHeader::default()
            .with_request_api_key(Q::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.next_id())
            .with_client_id(Some(self.client_id.into()));
        if let Some(caller) = self.caller {
            header.unknown_tagged_fields.insert(CALLER_TAG, caller.encode());
        }
        let mut frame = vec![0; 4];
        header.encode(&mut frame, Q::header_version(version)).map_err(io::Error::other)?;
        request.encode(&mut frame, version).map_err(io::Error::other)?;
        self.write(frame, patience).await
    }

    /// Waits until a reply begins or the connection ends. This wait may be dropped.
    pub(crate) async fn readable(&mut self) {
        let _seen_again_by_the_read = self.reader.fill_buf().await;
    }

    pub(crate) async fn receive<Q: Request>(
        &mut self,
        version: i16,
        patience: Duration,
    ) -> io::Result<Q::Response> {
        let mut frame = self.read(patience).await?;
        wire::decode::<ResponseHeader>(&mut frame, Q::Response::header_version(version), true)
            .and_then(|_| wire::decode(&mut frame, version, Q::header_version(version) >= 2))
            .map_err(io::Error::other)
    }

    fn next_id(&mut self) -> i32 {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        self.correlation_id
    }

    /// The first four bytes of `frame` are left for its size.
    async fn write(&mut self, mut frame: Vec<u8>, patience: Duration) -> io::Result<()> {
        let size = i32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        for piece in frame.chunks(256 << 10) {
            within(patience, self.writer.write_all(piece)).await?;
        }
        within(patience, self.writer.flush()).await
    }

    async fn read(&mut self, patience: Duration) -> io::Result<Bytes> {
        let size = usize::try_from(within(patience, self.reader.read_i32()).await?)
            .map_err(io::Error::other)?;
        let mut frame = Vec::with_capacity(size.min(FIRST_ALLOCATION_BYTES));
        while frame.len() < size {
            let missing = size - frame.len();
            if within(patience, self.reader.read_buf(&mut (&mut frame).limit(missing))).await? == 0
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if (&frame[..]).try_get_i32().ok() != Some(self.correlation_id) {
            return Err(io::Error::other("the reply is not for our request"));
        }
        Ok(frame.into())
    }
}

async fn within<T>(patience: Duration, io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    // rustls has a long message for a peer that is simply gone.
    tokio::time::timeout(patience, io).await?.map_err(|error| match error.kind() {
        kind @ io::ErrorKind::UnexpectedEof => kind.into(),
        _ => error,
    })
}
