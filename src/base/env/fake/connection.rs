//! A simulated TCP connection: two ordered streams with delay, and the ways in which they end.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

use super::network::{Network, Route, Traffic};
use crate::base::env::{Socket, SocketWriter};

enum Segment {
    Data(Bytes),
    Finish,
    Reset,
}

/// One direction.
struct Stream {
    route: Route,
    /// Each with the time at which it arrives, unless the route is cut or an earlier one is late.
    segments: VecDeque<(Instant, Segment)>,
    reader: Option<Waker>,
    arrival: Pin<Box<Sleep>>,
    /// The sending end will add no data.
    finished: bool,
    /// The receiving end is gone, and its host answers data with a reset.
    unheard: bool,
    was_reset: bool,
}

impl Stream {
    fn send(&mut self, network: &Network, segment: Segment) {
        let due = Instant::now() + network.latency(self.route);
        self.segments.push_back((due, segment));
        // Passing the reader's waker on to the timer spares it a poll that would find nothing.
        if let Some(reader) = self.reader.take()
            && self.poll_arrival(&mut Context::from_waker(&reader)).is_ready()
        {
            reader.wake();
        }
    }

    fn poll_arrival(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match self.segments.front() {
            None => {
                self.reader = Some(cx.waker().clone());
                Poll::Pending
            }
            Some(&(due, _)) if due <= Instant::now() => Poll::Ready(()),
            Some(&(due, _)) => {
                self.arrival.as_mut().reset(due);
                self.arrival.as_mut().poll(cx)
            }
        }
    }
}

pub(super) struct End {
    network: Arc<Network>,
    outgoing: Arc<Mutex<Stream>>,
    incoming: Arc<Mutex<Stream>>,
}

impl End {
    pub(super) fn pair(network: &Arc<Network>, out: Route, back: Route) -> (Arc<Self>, Arc<Self>) {
        let [out, back] = [out, back].map(|route| {
            Arc::new(Mutex::new(Stream {
                route,
                segments: VecDeque::new(),
                reader: None,
                arrival: Box::pin(sleep_until(route.dialled_at)),
                finished: false,
                unheard: false,
                was_reset: false,
            }))
        });
        let end = |outgoing, incoming| Self { network: network.clone(), outgoing, incoming };
        (Arc::new(end(out.clone(), back.clone())), Arc::new(end(back, out)))
    }

    pub(super) fn into_socket(self: Arc<Self>, local: SocketAddr, peer: SocketAddr) -> Socket {
        let (reader, writer) = (Box::new(Reader(self.clone())), Box::new(Writer(self)));
        Socket { reader, writer, local, peer }
    }

    fn finish(&self) {
        let mut outgoing = self.outgoing.lock();
        if !std::mem::replace(&mut outgoing.finished, true) {
            outgoing.send(&self.network, Segment::Finish);
        }
    }

    /// What was written still arrives, however late.
    pub(super) fn close(&self) {
        self.finish();
        self.incoming.lock().unheard = true;
    }

    pub(super) fn reset(&self) {
        for stream in [&self.outgoing, &self.incoming] {
            let mut stream = stream.lock();
            stream.segments.clear();
            stream.unheard = true;
            stream.send(&self.network, Segment::Reset);
        }
    }

    /// The host has lost power. The peer hears of it only by sending, once the host is back.
    pub(super) fn vanish(&self) {
        let (mut outgoing, mut incoming) = (self.outgoing.lock(), self.incoming.lock());
        let on_the_wire = self.network.dice.roll(..=outgoing.segments.len());
        outgoing.segments.truncate(on_the_wire);
        (outgoing.finished, incoming.unheard) = (true, true);
        if !incoming.segments.is_empty() {
            outgoing.send(&self.network, Segment::Reset);
        }
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.close();
    }
}

struct Reader(Arc<End>);

impl AsyncRead for Reader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let stream = &mut *self.0.incoming.lock();
        ready!(stream.poll_arrival(cx));
        let (_, segment) = &mut stream.segments[0];
        let traffic =
            if matches!(segment, Segment::Reset) { Traffic::Reset } else { Traffic::Data };
        if !self.0.network.is_open(stream.route, traffic, cx.waker()) {
            return Poll::Pending;
        }
        match segment {
            Segment::Data(bytes) => {
                buffer.put_slice(&bytes.split_to(bytes.len().min(buffer.remaining())));
                if bytes.is_empty() {
                    stream.segments.pop_front();
                }
            }
            Segment::Finish => {}
            Segment::Reset => {
                stream.was_reset = true;
                return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
            }
        }
        Poll::Ready(Ok(()))
    }
}

struct Writer(Arc<End>);

impl SocketWriter for Writer {}

impl AsyncWrite for Writer {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let End { network, outgoing, incoming } = &*self.0;
        let (mut outgoing, mut incoming) = (outgoing.lock(), incoming.lock());
        if outgoing.finished || incoming.was_reset {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        let size = slices.iter().map(|slice| slice.len()).sum();
        if outgoing.unheard {
            incoming.send(network, Segment::Reset);
        } else if size > 0 {
            let mut bytes = Vec::with_capacity(size);
            slices.iter().for_each(|slice| bytes.extend_from_slice(slice));
            outgoing.send(network, Segment::Data(bytes.into()));
        }
        Poll::Ready(Ok(size))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.finish();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.finish();
    }
}
