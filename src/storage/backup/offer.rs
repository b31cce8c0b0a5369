//! How `klamm storage backup` gets a snapshot from a running node.
//!
//! The node listens on an abstract Unix socket for each data directory. For each caller in turn it
//! makes a snapshot inside its directories, names those, and removes them when the caller hangs up.
//! Invariant: only the node's own user and root are served, and the node writes nowhere else.

use std::io::{self, BufRead, BufReader, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use futures_util::future::select_all;
use rustix::process::geteuid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::spawn_blocking;

use super::snapshot::snapshot;
use crate::storage::log::LogDir;
use crate::storage::store::{Disk, LocalDisk, Store};

const SNAPSHOT: &str = "snapshot";

/// One line of JSON.
type Answer = Result<Vec<PathBuf>, String>;

/// The socket is named after the directory's inode, so that every path to the directory finds it.
fn address(dir: &Path) -> io::Result<SocketAddr> {
    let status = dir.metadata()?;
    SocketAddr::from_abstract_name(format!("klamm-backup-{}-{}", status.dev(), status.ino()))
}

/// The result serves callers until it is dropped. `raft` lies in the first directory.
pub(crate) fn offer(
    dirs: Vec<Arc<LogDir>>,
    raft: Option<Arc<dyn Store>>,
) -> io::Result<impl Future<Output = io::Error>> {
    let mut listeners = Vec::new();
    let mut pairs = Vec::new();
    for dir in dirs {
        let listener = net::UnixListener::bind_addr(&address(dir.path())?)?;
        listener.set_nonblocking(true)?;
        listeners.push(UnixListener::from_std(listener)?);
        let copy = path::absolute(dir.path().join(SNAPSHOT))?;
        pairs.push((dir, copy));
    }
    let source = Arc::new(Source { pairs, raft });
    Ok(async move {
        loop {
            // Remove the last snapshot. On the first pass, that is one which a crash may have left.
            let cleared = source.clone();
            if let Ok(Err(error)) = spawn_blocking(move || cleared.clear()).await {
                return error;
            }
            match select_all(listeners.iter().map(|it| Box::pin(it.accept()))).await.0 {
                Ok((caller, _)) => {
                    let _caller_went_away = source.clone().serve(caller).await;
                }
                Err(error) => return error,
            }
        }
    })
}

struct Source {
    /// Each directory, and where its snapshot goes.
    pairs: Vec<(Arc<LogDir>, PathBuf)>,
    raft: Option<Arc<dyn Store>>,
}

impl Source {
    async fn serve(self: Arc<Self>, mut caller: UnixStream) -> io::Result<()> {
        let is_allowed = [0, geteuid().as_raw()].contains(&caller.peer_cred()?.uid());
        let answer: Answer = if is_allowed {
            tracing::info!("making a snapshot for a backup");
            spawn_blocking(move || self.make()).await?.map_err(|error| error.to_string())
        } else {
            Err("only the user that it runs as, or root, may back it up".to_owned())
        };
        caller.write_all(format!("{}\n", serde_json::to_string(&answer)?).as_bytes()).await?;
        if answer.is_ok() {
            let _hung_up = caller.read(&mut [0]).await?;
        }
        Ok(())
    }

    fn make(&self) -> io::Result<Vec<PathBuf>> {
        snapshot(&self.pairs)?;
        // Copy the metadata last, since a node refuses to start with metadata that is older than
        // its records.
        if let Some(raft) = &self.raft {
            raft.copy_to(&self.pairs[0].1.join("raft"))?;
        }
        Ok(self.pairs.iter().map(|(_, copy)| copy.clone()).collect())
    }

    fn clear(&self) -> io::Result<()> {
        let mut copies = self.pairs.iter().map(|(_, copy)| copy).filter(|copy| copy.exists());
        copies.try_for_each(|copy| LocalDisk.remove_dir(copy))
    }
}

/// A snapshot, which lasts as long as this does.
pub(super) struct Lease {
    pub(super) dirs: Vec<PathBuf>,
    connection: net::UnixStream,
}

impl Lease {
    /// Fails if the node has ended, whose next run would remove the snapshot.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        self.connection.set_nonblocking(true)?;
        let read = (&self.connection).read(&mut [0]);
        let is_open = read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        ensure!(is_open, "the node has stopped during the backup; make a new one");
        Ok(())
    }
}

/// `None` if no node that this process can reach serves the directory.
pub(super) fn ask(dir: &Path) -> anyhow::Result<Option<Lease>> {
    let Ok(connection) = address(dir).and_then(|it| net::UnixStream::connect_addr(&it)) else {
        return Ok(None);
    };
    // Anyone can take a free name in the abstract namespace.
    let server = rustix::net::sockopt::socket_peercred(&connection)?.uid.as_raw();
    ensure!(
        [0, dir.join("db").metadata()?.uid()].contains(&server),
        "a process of user {server} poses as the node of {}",
        dir.display()
    );
    let mut line = String::new();
    BufReader::new(&connection).read_line(&mut line)?;
    let answer: Answer = serde_json::from_str(&line).context("the node has stopped")?;
    let dirs = answer.map_err(|why| anyhow!("the node makes no snapshot: {why}"))?;
    Ok(Some(Lease { dirs, connection }))
}
