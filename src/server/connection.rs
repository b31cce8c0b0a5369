//! One connection: requests take effect in order, wait side by side, and are answered in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::Server;
use crate::api::{Peer, Pending};
use crate::env::Socket;
use crate::quorum::Misaddressed;
use crate::wire::{FrameError, FrameReader};

/// How many Produce requests may await their replies.
const PIPELINE_DEPTH: usize = 256;
/// Any other request counts as this many, because its reply can be large.
const OTHER_REQUEST_WEIGHT: u32 = 16;
/// Once no more requests are read, the replies that are under way get this long.
const LAST_REPLIES: Duration = Duration::from_secs(1);

type InFlight<'a> = (Pending, SemaphorePermit<'a>);

pub(super) async fn serve(server: &Server, peer: &Arc<Peer>, socket: Socket) {
    let pipeline = Semaphore::new(PIPELINE_DEPTH);
    let (queue, queued) = mpsc::channel(PIPELINE_DEPTH);
    let (mut reader, mut writer) = (socket.reader, socket.writer);
    let reading = async {
        let read = server
            .stopping
            .run_until_cancelled(read_requests(server, peer, &mut reader, &pipeline, queue))
            .await;
        peer.closed.cancel();
        report(server, peer, read.unwrap_or(Ok(())));
        tokio::time::sleep(LAST_REPLIES).await;
    };
    let writing = async { report(server, peer, write_replies(server, &mut writer, queued).await) };
    tokio::select! {
        biased;
        () = reading => {}
        () = writing => {}
    }
}

async fn read_requests<'a>(
    server: &Server,
    peer: &Arc<Peer>,
    socket: impl AsyncRead + Unpin,
    pipeline: &'a Semaphore,
    queue: mpsc::Sender<InFlight<'a>>,
) -> anyhow::Result<()> {
    let endpoint = &server.endpoint;
    let mut frames =
        FrameReader::new(socket, endpoint.budget().clone(), endpoint.config().max_request_bytes);
    while let Some(frame) = frames.next().await? {
        server.received_bytes.increment(frame.bytes.len() as u64);
        let pending = endpoint.dispatch(peer, frame).await?;
        let place = pipeline
            .acquire_many(if pending.is_produce() { 1 } else { OTHER_REQUEST_WEIGHT })
            .await?;
        if queue.send((pending, place)).await.is_err() {
            break;
        }
    }
    Ok(())
}

async fn write_replies(
    server: &Server,
    socket: &mut (impl AsyncWrite + Unpin),
    mut queued: mpsc::Receiver<InFlight<'_>>,
) -> anyhow::Result<()> {
    let max_idle = server.endpoint.config().max_idle.unwrap_or(Duration::MAX);
    while let Ok(Some((pending, _place))) = tokio::time::timeout(max_idle, queued.recv()).await {
        if let Some(frame) = pending.reply().await? {
            server.sent_bytes.increment(frame.size() as u64);
            frame.write_to(socket).await?;
        }
    }
    Ok(())
}

/// Clients drop connections all the time. Only the faults of one are worth a line.
fn report(server: &Server, peer: &Peer, result: anyhow::Result<()>) {
    if let Err(error) = result
        && !matches!(error.downcast_ref(), Some(FrameError::Io(_)))
        && !error.is::<Misaddressed>()
    {
        server.refused.increment(1);
        // As a string field it is quoted and escaped, whatever of the client's it holds.
        let reason = format!("{error:#}");
        tracing::warn!(peer = %peer.remote, reason = reason.trim_end(), "closing connection");
    }
}
