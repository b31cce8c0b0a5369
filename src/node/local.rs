//! The ports and settings of a cluster on this machine.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub(crate) const MAX_NODES: u16 = 32;
/// More voters would only slow each commit down.
const MAX_VOTERS: u16 = 5;
/// For clients, the controller and HTTP.
const PORTS_PER_NODE: usize = 3;
/// These would contradict the settings that each node is given, or lose to them.
const ALSO_PER_NODE: [&str; 5] = [
    "broker.id",
    "log.dir",
    "metadata.log.dir",
    "advertised.listeners",
    "controller.quorum.bootstrap.servers",
];

/// Nodes are numbered from 1.
pub(crate) struct Layout {
    ports: Vec<[u16; PORTS_PER_NODE]>,
    /// These sockets are bound but do not listen. That keeps the kernel from giving their ports to
    /// anyone else, while a node can still listen on them.
    _reservations: Vec<TcpSocket>,
}

impl Layout {
    pub(crate) fn on_free_ports(nodes: u16) -> anyhow::Result<Self> {
        let reserve = |_| {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            Ok((socket.local_addr()?.port(), socket))
        };
        let reserved: io::Result<(Vec<_>, _)> =
            (0..usize::from(nodes) * PORTS_PER_NODE).map(reserve).collect();
        let (ports, _reservations) = reserved.context("cannot find free ports")?;
        Ok(Self { ports: ports.as_chunks().0.to_vec(), _reservations })
    }

    /// `None` if too few ports lie above `first`.
    pub(crate) fn from_port(first: u16, nodes: u16) -> Option<Self> {
        let last = first.checked_add(nodes * PORTS_PER_NODE as u16 - 1)?;
        let ports = Vec::from_iter(first..=last).as_chunks().0.to_vec();
        Some(Self { ports, _reservations: Vec::new() })
    }

    pub(crate) fn bootstrap_servers(&self) -> String {
        Vec::from_iter(self.ports.iter().map(|[port, ..]| format!("127.0.0.1:{port}"))).join(",")
    }

    /// Where a node serves HTTP.
    pub(crate) fn http_address(&self, id: u16) -> SocketAddr {
        let [_, _, http] = self.ports[usize::from(id - 1)];
        (Ipv4Addr::LOCALHOST, http).into()
    }

    /// A node's settings as `NAME=VALUE`, with its data under `home`. `shared` are the user's.
    pub(crate) fn settings(
        &self,
        id: u16,
        home: &Path,
        shared: &[impl AsRef<str>],
    ) -> anyhow::Result<Vec<String>> {
        check_home(home)?;
        let [clients, controller, http] = self.ports[usize::from(id - 1)];
        let voter = |(id, [_, port, _]): (u16, &[u16; 3])| format!("{id}@127.0.0.1:{port}");
        let voters = Vec::from_iter((1..=MAX_VOTERS).zip(&self.ports).map(voter));
        let (roles, raft) = match id {
            ..=MAX_VOTERS => ("broker,controller", format!(",CONTROLLER://127.0.0.1:{controller}")),
            _ => ("broker", String::new()),
        };
        let mut settings = vec![
            format!("node.id={id}"),
            format!("process.roles={roles}"),
            format!("controller.quorum.voters={}", voters.join(",")),
            format!("listeners=PLAINTEXT://127.0.0.1:{clients}{raft}"),
            format!("http.listener=127.0.0.1:{http}"),
            format!("log.dirs={}", home.join(format!("node-{id}")).display()),
        ];
        let is_taken = |given: &&str| {
            ALSO_PER_NODE.contains(given) || settings.iter().any(|own| name(own) == *given)
        };
        let mut given = shared.iter().map(|assignment| name(assignment.as_ref()));
        if let Some(taken) = given.find(is_taken) {
            bail!("cannot set {taken}, which a local cluster sets for each node");
        }
        settings.extend(shared.iter().map(|assignment| assignment.as_ref().to_owned()));
        Ok(settings)
    }
}

/// A new directory, which goes when the result is dropped.
pub(crate) fn scratch_dir() -> anyhow::Result<TempDir> {
    let dir = TempDir::with_prefix("klamm-").context("cannot make a temporary directory")?;
    check_home(dir.path())?;
    Ok(dir)
}

/// The path goes into `log.dirs`, which is a list in text.
fn check_home(home: &Path) -> anyhow::Result<()> {
    let fits = home.to_str().is_some_and(|text| !text.contains(','));
    ensure!(fits, "cannot keep data under {home:?}: the path must be UTF-8 without a comma");
    Ok(())
}

fn name(assignment: &str) -> &str {
    assignment.split('=').next().unwrap_or_default().trim()
}

#[test]
fn a_home_that_would_read_as_two_directories_is_refused() {
    let settings = Layout::from_port(9092, 1).unwrap().settings(1, Path::new("/a,b"), &[""; 0]);
    assert!(settings.unwrap_err().to_string().contains("without a comma"));
}
