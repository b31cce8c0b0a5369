//! Connections within one process, so that a node calls its own controller as it calls any other.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, mpsc};

use super::{Listener, Socket};

const BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: usize = 64;
const NOWHERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Clone)]
pub(crate) struct Pipe(mpsc::Sender<Socket>);

struct PipeListener(Mutex<mpsc::Receiver<Socket>>);

impl Pipe {
    pub(crate) fn new() -> (Self, Box<dyn Listener>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self(sender), Box::new(PipeListener(Mutex::new(receiver))))
    }

    pub(crate) async fn connect(&self) -> io::Result<Socket> {
        let socket = |stream| {
            let (reader, writer) = tokio::io::split(stream);
            Socket {
                reader: Box::new(reader),
                writer: Box::new(writer),
                local: NOWHERE,
                peer: NOWHERE,
            }
        };
        let (near, far) = tokio::io::duplex(BUFFER_BYTES);
        self.0.send(socket(far)).await.map_err(|_| io::ErrorKind::ConnectionRefused)?;
        Ok(socket(near))
    }
}

impl Listener for PipeListener {
    fn local_address(&self) -> SocketAddr {
        NOWHERE
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>> {
        Box::pin(async {
            match self.0.lock().await.recv().await {
                Some(socket) => Ok(socket),
                None => std::future::pending().await,
            }
        })
    }
}
