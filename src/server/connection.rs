//! Serves one connection. Its requests take effect in order and are answered in order. Their writes
//! are stored and replicated side by side.
//!
//! Two loops share the connection's task. [`read_requests`] runs each request's first stage and
//! queues its [`PendingReply`]. [`write_replies`] awaits those one by one, and writes them. Unlike
//! Kafka, the broker thus works on a connection's next Produce while the last one is still being
//! replicated.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::io::AsyncRead;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, timeout_at};

use super::Server;
use super::login::{FrameAction, SaslSession};
use crate::api::{Outdated, Peer, PendingReply};
use crate::base::env::{Socket, SocketWriter};
use crate::cluster::quorum::Misaddressed;
use crate::protocol::wire::{Frame, FrameError, FrameReader};

/// How many Produce requests may await their replies.
const PIPELINE_DEPTH: usize = 256;
/// Any other request counts as this many, because its reply can be large.
const OTHER_REQUEST_WEIGHT: u32 = 16;
/// Once the connection reads no more requests, its pending replies have this long to be sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Anyone can cause connection errors at will. Beyond this rate they are counted, but not logged.
const LOGGED_ERRORS_PER_SECOND: f64 = 100.0;
const LOGGED_ERRORS_BURST: f64 = 2000.0;

type InFlight<'a> = (PendingReply, SemaphorePermit<'a>);

pub(super) async fn serve(
    server: &Server,
    peer: &Arc<Peer>,
    socket: Socket,
    login_deadline: Instant,
) {
    // The writing loop may be the first to end.
    let _closed = peer.closed.clone().drop_guard();
    let pipeline = Semaphore::new(PIPELINE_DEPTH);
    let (queue, queued) = mpsc::channel(PIPELINE_DEPTH);
    let mut reader = socket.reader;
    let mut writer = socket.writer;
    let reading = async {
        // Each poll of a token takes its lock, so each connection has a child token of its own.
        let read = server
            .stopping
            .child_token()
            .run_until_cancelled(read_requests(
                server,
                peer.clone(),
                login_deadline,
                &mut reader,
                &pipeline,
                queue,
            ))
            .await;
        peer.closed.cancel();
        log_error(server, peer, read.unwrap_or(Ok(())));
        tokio::time::sleep(DRAIN_TIMEOUT).await;
    };
    let writing =
        async { log_error(server, peer, write_replies(server, &mut *writer, queued).await) };
    tokio::select! {
        biased;
        () = reading => {}
        () = writing => {}
    }
}

async fn read_requests<'a>(
    server: &Server,
    mut peer: Arc<Peer>,
    login_deadline: Instant,
    socket: impl AsyncRead + Unpin,
    pipeline: &'a Semaphore,
    queue: mpsc::Sender<InFlight<'a>>,
) -> anyhow::Result<()> {
    let queue = &queue;
    let enqueue = |pending: PendingReply| async move {
        let weight = if pending.is_produce() { 1 } else { OTHER_REQUEST_WEIGHT };
        let slot = pipeline.acquire_many(weight).await?;
        anyhow::Ok(queue.send((pending, slot)).await.is_ok())
    };
    let budget = server.endpoint.budget();
    let max_bytes = server.endpoint.config().max_request_bytes;
    let mut frames = FrameReader::new(socket, budget.clone(), max_bytes);
    let sasl = server.credentials.sasl();
    let mut session = sasl.map(|sasl| SaslSession::new(server, sasl, login_deadline));
    loop {
        // Until it has logged in, a peer has a deadline, a small frame limit, and a memory budget
        // apart from that of the clients who have.
        if let Some(session) = &mut session
            && let Some(deadline) = session.deadline()
        {
            frames.set_limits(
                server.login_budget.with_own_small_pool(),
                session.max_frame_bytes().min(max_bytes),
            );
            let login_step = async {
                let frame = if session.expects_raw_token() {
                    Some(frames.next_token().await.map_err(FrameError::before_login)?)
                } else {
                    frames.next().await.map_err(FrameError::before_login)?
                };
                let Some(frame) = frame else { return Ok(false) };
                handle_frame(server, &mut peer, Some(session), frame, &enqueue).await
            };
            let late = "the login took longer than connections.login.timeout.ms";
            if !timeout_at(deadline, login_step).await.context(late)?? {
                return Ok(());
            }
            frames.set_limits(budget.clone(), max_bytes);
            continue;
        }
        // A throttled peer's request stays in its socket, where it holds no budget (KIP-219).
        if !frames.has_next().await? {
            return Ok(());
        }
        peer.throttle.until_unmuted().await;
        let Some(frame) = frames.next().await? else { return Ok(()) };
        if !handle_frame(server, &mut peer, session.as_mut(), frame, &enqueue).await? {
            return Ok(());
        }
    }
}

/// Runs the first stage of a request, and queues its reply. Returns whether to go on reading.
async fn handle_frame<F: Future<Output = anyhow::Result<bool>>>(
    server: &Server,
    peer: &mut Arc<Peer>,
    session: Option<&mut SaslSession<'_>>,
    frame: Frame,
    enqueue: impl Fn(PendingReply) -> F,
) -> anyhow::Result<bool> {
    server.received_bytes.increment(frame.bytes.len() as u64);
    let action = match session {
        Some(session) => session.handle_frame(peer, frame).await?,
        None => FrameAction::Dispatch(frame),
    };
    match action {
        FrameAction::Dispatch(frame) => enqueue(server.endpoint.dispatch(peer, frame).await?).await,
        FrameAction::Reply(pending) => enqueue(pending).await,
        FrameAction::Continue => Ok(true),
        FrameAction::Close(Some(last)) => enqueue(last).await.map(|_| false),
        FrameAction::Close(None) => Ok(false),
    }
}

async fn write_replies(
    server: &Server,
    socket: &mut dyn SocketWriter,
    mut queued: mpsc::Receiver<InFlight<'_>>,
) -> anyhow::Result<()> {
    let max_idle = server.endpoint.config().max_idle;
    // One timer is reused. Postponing it takes no lock, while a new one would take the runtime's.
    let mut idle = pin!(sleep(Duration::ZERO));
    loop {
        let idle_at = max_idle.and_then(|max_idle| Instant::now().checked_add(max_idle));
        if let Some(idle_at) = idle_at {
            idle.as_mut().reset(idle_at);
        }
        let next = tokio::select! {
            biased;
            next = queued.recv() => next,
            () = &mut idle, if idle_at.is_some() => None,
        };
        let Some((pending, _slot)) = next else { return Ok(()) };
        if let Some(frame) = pending.reply().await? {
            server.sent_bytes.increment(frame.size() as u64);
            frame.write_to(socket).await?;
        }
    }
}

/// Logs why a connection is closed. I/O errors are left out, since clients drop connections all the
/// time.
fn log_error(server: &Server, peer: &Peer, result: anyhow::Result<()>) {
    if let Err(error) = result
        && !matches!(error.downcast_ref(), Some(FrameError::Io(_)))
        && !error.is::<Misaddressed>()
    {
        server.connection_errors.increment(1);
        if error.is::<Outdated>()
            || !server
                .error_log_limit
                .lock()
                .try_take(LOGGED_ERRORS_PER_SECOND, LOGGED_ERRORS_BURST)
        {
            return;
        }
        // The error may contain text from the client. As a string field it is quoted and escaped.
        let reason = format!("{error:#}");
        tracing::warn!(peer = %peer.remote, reason = reason.trim_end(), "closing connection");
    }
}
