//! One connection to a node: requests and responses in Kafka's framing, one call at a time.

use std::io;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use futures_util::FutureExt;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};

use super::Caller;
use crate::base::env::{Env, Socket, SocketWriter};
use crate::base::types::{Address, BrokerId};
use crate::cluster::metadata::Image;
use crate::protocol::extensions::{CALLER_TAG, PrivateApi};
use crate::protocol::wire;

/// The client id of one node's calls to another.
pub(crate) const NODE_CLIENT_ID: &str = "klamm";
/// The client id of a mirror's calls to its source.
pub(crate) const MIRROR_CLIENT_ID: &str = "klamm-mirror";

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A response's buffer starts no larger than this, and grows as the bytes arrive.
const FIRST_ALLOCATION_BYTES: usize = 16 << 20;
/// A request is written in pieces of this size, each with a stall timeout of its own.
const WRITE_PIECE_BYTES: usize = 256 << 10;

/// Where a method takes a `stall_timeout`, it fails once the peer has taken or sent nothing for
/// that long. A large frame that keeps moving may take longer.
pub(crate) struct Connection {
    reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn SocketWriter>,
    correlation_id: i32,
    client_id: &'static str,
    caller: Option<Caller>,
}

impl From<Socket> for Connection {
    fn from(socket: Socket) -> Self {
        Self {
            reader: BufReader::new(socket.reader),
            writer: socket.writer,
            correlation_id: 0,
            client_id: NODE_CLIENT_ID,
            caller: None,
        }
    }
}

impl Connection {
    pub(crate) async fn open(env: &Env, address: &Address) -> io::Result<Self> {
        Ok(within(CONNECT_TIMEOUT, env.connect(address)).await?.into())
    }

    pub(super) fn with_client_id(self, client_id: &'static str) -> Self {
        Self { client_id, ..self }
    }

    /// Makes all further requests name their [`Caller`]: the process that `image` shows as broker
    /// `own_id`.
    pub(super) fn set_caller(&mut self, image: &Image, own_id: BrokerId) {
        self.caller = image.brokers.get(&own_id).map(Caller::new);
    }

    /// Gives back the two halves of the socket. Between calls, that loses no buffered bytes, since
    /// the peer sends nothing unasked.
    pub(super) fn into_halves(self) -> (Box<dyn AsyncRead + Send + Unpin>, Box<dyn SocketWriter>) {
        (self.reader.into_inner(), self.writer)
    }

    /// Sends a request of one of Kafka's APIs, and waits for its response.
    pub(crate) async fn call<Q: Request>(
        &mut self,
        request: &Q,
        version: i16,
        stall_timeout: Duration,
    ) -> io::Result<Q::Response> {
        self.send(request, version, stall_timeout).await?;
        self.receive::<Q>(version, stall_timeout).await
    }

    /// Sends all of the requests before it reads a response. So the responses must be small, or each
    /// side would wait for the other to read.
    pub(crate) async fn call_each<Q: Request>(
        &mut self,
        requests: &[Q],
        version: i16,
        stall_timeout: Duration,
    ) -> io::Result<Vec<Q::Response>> {
        let before = self.correlation_id;
        for request in requests {
            self.send(request, version, stall_timeout).await?;
        }
        // The responses have the same ids, in the same order.
        self.correlation_id = before;
        let mut responses = Vec::new();
        for _ in requests {
            self.next_correlation_id();
            responses.push(self.receive::<Q>(version, stall_timeout).await?);
        }
        Ok(responses)
    }

    /// Like [`Self::call`], for one of klamm's own APIs, whose bodies are Protocol Buffers.
    pub(crate) async fn call_private<R: Message + Default>(
        &mut self,
        api: PrivateApi,
        request: &impl Message,
        stall_timeout: Duration,
    ) -> io::Result<R> {
        let mut frame = vec![0; 4];
        frame.put_i16(api as i16);
        frame.put_i16(0); // The API version.
        frame.put_i32(self.next_correlation_id());
        request.encode(&mut frame)?;
        self.write_frame(frame, stall_timeout).await?;
        // The response's header is only the correlation id.
        let body = self.read_frame(stall_timeout).await?.split_off(4);
        Ok(R::decode(body)?)
    }

    /// The first half of [`Self::call`].
    pub(crate) async fn send<Q: Request>(
        &mut self,
        request: &Q,
        version: i16,
        stall_timeout: Duration,
    ) -> io::Result<()> {
        let mut header = RequestHeader::default()
            .with_request_api_key(Q::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.next_correlation_id())
            .with_client_id(Some(self.client_id.into()));
        if let Some(caller) = self.caller {
            header.unknown_tagged_fields.insert(CALLER_TAG, caller.encode());
        }
        let mut frame = vec![0; 4];
        header.encode(&mut frame, Q::header_version(version)).map_err(io::Error::other)?;
        request.encode(&mut frame, version).map_err(io::Error::other)?;
        self.write_frame(frame, stall_timeout).await
    }

    /// Waits until a response begins or the connection ends. Dropping this wait loses no bytes.
    pub(crate) async fn readable(&mut self) {
        // The read that follows meets any error again, and reports it.
        let _ = self.reader.fill_buf().await;
    }

    /// The second half of [`Self::call`].
    pub(crate) async fn receive<Q: Request>(
        &mut self,
        version: i16,
        stall_timeout: Duration,
    ) -> io::Result<Q::Response> {
        let mut frame = self.read_frame(stall_timeout).await?;
        wire::decode_message::<ResponseHeader>(&mut frame, Q::Response::header_version(version))
            .map_err(io::Error::other)?;
        wire::decode_message(&mut frame, version).map_err(io::Error::other)
    }

    /// The peer sends nothing unasked, so an idle connection is readable only if it was closed.
    pub(super) fn is_closed_while_idle(&mut self) -> bool {
        self.readable().now_or_never().is_some()
    }

    fn next_correlation_id(&mut self) -> i32 {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        self.correlation_id
    }

    /// The caller leaves the first four bytes of `frame` free for its size.
    async fn write_frame(&mut self, mut frame: Vec<u8>, stall_timeout: Duration) -> io::Result<()> {
        let size = i32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        for piece in frame.chunks(WRITE_PIECE_BYTES) {
            within(stall_timeout, self.writer.write_all(piece)).await?;
        }
        within(stall_timeout, self.writer.flush()).await
    }

    /// Returns the frame without its size, so that it begins with the correlation id.
    async fn read_frame(&mut self, stall_timeout: Duration) -> io::Result<Bytes> {
        let size = within(stall_timeout, self.reader.read_i32()).await?;
        let size = usize::try_from(size).map_err(io::Error::other)?;
        let mut frame = Vec::with_capacity(size.min(FIRST_ALLOCATION_BYTES));
        while frame.len() < size {
            let missing = size - frame.len();
            let mut room = (&mut frame).limit(missing);
            if within(stall_timeout, self.reader.read_buf(&mut room)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if (&frame[..]).try_get_i32().ok() != Some(self.correlation_id) {
            return Err(io::Error::other("the reply is not for our request"));
        }
        Ok(frame.into())
    }
}

async fn within<T>(limit: Duration, io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(limit, io).await?.map_err(|error| match error.kind() {
        // Drop the long message that rustls has for a peer that is simply gone.
        kind @ io::ErrorKind::UnexpectedEof => kind.into(),
        _ => error,
    })
}
