//! The environment of a real node: the system clock, thread pools and TCP.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context as _;
use futures_util::future::BoxFuture;
use rustix::net::sockopt;
use rustix::process::{Resource, getrlimit};
use tokio::io::Interest;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Handle, Runtime};

use super::lookups::Lookups;
use super::threads::Threads;
use super::{Env, Environment, Listener, Socket, SocketWriter};
use crate::base::types::{Address, Timestamp};

const ACCEPT_BACKLOG: u32 = 4096;
/// Reads and commits run on these. More would only queue at the disks.
const BLOCKING_THREADS: usize = 64;
/// Side jobs mostly compute, so more would only queue at the cores.
const SIDE_THREADS: usize = 16;
/// A peer that has vanished is noticed after two minutes, and firewalls see an idle one's traffic.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_PROBES: u32 = 6;

pub(crate) struct System {
    runtime: Handle,
    side_threads: Threads,
    lookups: Lookups,
}

impl System {
    /// The threads of one node.
    pub(crate) fn runtime() -> anyhow::Result<Runtime> {
        let mut builder = Builder::new_multi_thread();
        builder.max_blocking_threads(BLOCKING_THREADS).thread_name("klamm").enable_all();
        builder.build().context("cannot start threads")
    }

    /// Binds to the tokio runtime of the caller.
    pub(crate) fn env() -> Env {
        Arc::new(Self {
            runtime: Handle::current(),
            side_threads: Threads::new("klamm-side", SIDE_THREADS),
            lookups: Lookups::new(),
        })
    }
}

impl Environment for System {
    fn wall_clock(&self) -> Timestamp {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Timestamp(elapsed.as_millis() as i64)
    }

    fn random(&self) -> u128 {
        rand::random()
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.runtime.spawn_blocking(job);
    }

    fn spawn_side_job(&self, job: Box<dyn FnOnce() + Send>) {
        self.side_threads.spawn(job);
    }

    fn host_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    fn descriptor_limit(&self) -> Option<usize> {
        getrlimit(Resource::Nofile).current?.try_into().ok()
    }

    fn open_object_store(&self, url: &str) -> anyhow::Result<Arc<dyn super::ObjectStore>> {
        Ok(Arc::new(super::cloud::CloudStore::open(url)?))
    }

    fn listen(&self, address: &Address) -> io::Result<Box<dyn Listener>> {
        let candidates: Vec<SocketAddr> = if address.host.is_empty() {
            // The IPv6 wildcard takes IPv4 clients too.
            vec![
                (Ipv6Addr::UNSPECIFIED, address.port).into(),
                (Ipv4Addr::UNSPECIFIED, address.port).into(),
            ]
        } else {
            // Java binds `localhost` to IPv4, and clients have come to rely on that.
            let mut resolved: Vec<_> =
                (address.host.as_str(), address.port).to_socket_addrs()?.collect();
            resolved.sort_by_key(SocketAddr::is_ipv6);
            resolved
        };
        let mut failure = io::Error::other("the host has no address");
        for candidate in candidates {
            match Tcp::bind(candidate) {
                Ok(listener) => return Ok(Box::new(listener)),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async {
            // Given a name, tokio would look it up on a disk thread.
            let candidates = self.lookups.resolve(&address.host, address.port).await?;
            socket(TcpStream::connect(&candidates[..]).await?)
        })
    }
}

struct Tcp {
    listener: TcpListener,
    local: SocketAddr,
}

impl Tcp {
    fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(ACCEPT_BACKLOG)?;
        Ok(Self { local: listener.local_addr()?, listener })
    }
}

impl Listener for Tcp {
    fn local_address(&self) -> SocketAddr {
        self.local
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>> {
        Box::pin(async {
            loop {
                // A client that has reset its connection already is no fault of the listener.
                if let Ok(socket) = socket(self.listener.accept().await?.0) {
                    return Ok(socket);
                }
            }
        })
    }
}

impl SocketWriter for OwnedWriteHalf {
    fn poll_send_file(
        &mut self,
        cx: &mut Context<'_>,
        file: BorrowedFd<'_>,
        range: Range<u64>,
    ) -> Poll<io::Result<usize>> {
        let (stream, length) = (self.as_ref(), (range.end - range.start) as usize);
        let send = || Ok(rustix::fs::sendfile(stream, file, Some(&mut { range.start }), length)?);
        loop {
            ready!(stream.poll_write_ready(cx))?;
            match stream.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

fn socket(stream: TcpStream) -> io::Result<Socket> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, KEEPALIVE_AFTER)?;
    sockopt::set_tcp_keepintvl(&stream, KEEPALIVE_INTERVAL)?;
    sockopt::set_tcp_keepcnt(&stream, KEEPALIVE_PROBES)?;
    let (local, peer) = (stream.local_addr()?, stream.peer_addr()?);
    let (reader, writer) = stream.into_split();
    Ok(Socket { reader: Box::new(reader), writer: Box::new(writer), local, peer })
}

#[test]
fn side_jobs_that_hang_do_not_hold_up_the_disks() {
    let gate = Arc::new(parking_lot::RwLock::new(()));
    let _closed = gate.write();
    System::runtime().unwrap().block_on(async {
        let env = System::env();
        for _ in 0..2 * BLOCKING_THREADS {
            let gate = gate.clone();
            env.spawn_side_job(Box::new(move || drop(gate.try_read_for(Duration::from_secs(60)))));
        }
        tokio::time::timeout(Duration::from_secs(30), env.blocking(|| ())).await.unwrap();
    });
}
