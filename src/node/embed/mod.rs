//! A cluster inside the process of a test.

mod runner;

use std::io;
use std::sync::Arc;

use anyhow::{Context, ensure};
use runner::Runner;
use tempfile::TempDir;

use crate::config::{Config, Sources};
use crate::node::local::{Layout, MAX_NODES};

/// Brokers for a test: in this process, on free ports of 127.0.0.1, and in a temporary directory.
/// Dropping it stops them and deletes their data.
///
/// ```
/// let cluster = klamm::TestCluster::start(1)?;
/// // Give this to any Kafka client.
/// let servers = cluster.bootstrap_servers();
/// # std::net::TcpStream::connect(servers)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Each node has threads of its own, so this works in synchronous and asynchronous tests alike. The
/// methods block. Nodes log through [`tracing`](https://docs.rs/tracing), and read neither a file
/// of settings nor the environment.
pub struct TestCluster {
    // In the order in which they must be dropped.
    nodes: Vec<Slot>,
    layout: Layout,
    _home: TempDir,
}

struct Slot {
    config: Arc<Config>,
    runner: Option<Runner>,
}

impl TestCluster {
    /// Starts from 1 to 32 nodes, and waits until each serves clients. Their ids count from 1, and
    /// the first five are controllers too.
    pub fn start(nodes: u16) -> io::Result<Self> {
        Self::start_with(nodes, &[])
    }

    /// The same, with settings for every node, each as `NAME=VALUE`.
    ///
    /// ```
    /// let mut cluster = klamm::TestCluster::start_with(3, &["min.insync.replicas=2"])?;
    /// cluster.stop_node(2)?;
    /// cluster.restart_stopped()?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// An unknown name or a bad value is refused, and so are the settings for ids, roles, voters,
    /// listeners and directories.
    pub fn start_with(nodes: u16, settings: &[&str]) -> io::Result<Self> {
        let mut cluster = Self::lay_out(nodes, settings).map_err(plain)?;
        cluster.restart_stopped()?;
        Ok(cluster)
    }

    /// The value of a client's `bootstrap.servers`: each node's `HOST:PORT` in the order of their
    /// ids, with commas between. It never changes.
    pub fn bootstrap_servers(&self) -> String {
        self.layout.bootstrap_servers()
    }

    /// Stops a node as SIGTERM would: it hands its leaderships over, and keeps its data and ports.
    ///
    /// # Errors
    ///
    /// If there is no such node, it is stopped already, or it has failed since its start.
    pub fn stop_node(&mut self, id: u16) -> io::Result<()> {
        let slot = usize::from(id).checked_sub(1).and_then(|place| self.nodes.get_mut(place));
        let runner = slot.and_then(|slot| slot.runner.take());
        runner
            .with_context(|| format!("no node {id} is running"))
            .and_then(Runner::stop)
            .map_err(plain)
    }

    /// Starts every stopped node again, and waits until each serves clients. They start together,
    /// since none can serve without a majority of the controllers.
    pub fn restart_stopped(&mut self) -> io::Result<()> {
        let mut stopped = Vec::from_iter(self.nodes.iter_mut().filter(|it| it.runner.is_none()));
        let runners = Runner::start_all(stopped.iter().map(|slot| slot.config.clone()));
        for (slot, runner) in stopped.iter_mut().zip(runners.map_err(plain)?) {
            slot.runner = Some(runner);
        }
        Ok(())
    }

    fn lay_out(nodes: u16, settings: &[&str]) -> anyhow::Result<Self> {
        ensure!((1..=MAX_NODES).contains(&nodes), "a cluster has from 1 to {MAX_NODES} nodes");
        let (layout, home) = (Layout::on_free_ports(nodes)?, crate::node::local::scratch_dir()?);
        let slot = |id| {
            let mut sources = Sources::default();
            for assignment in layout.settings(id, home.path(), settings)? {
                sources.add_assignment(&assignment, "TestCluster")?;
            }
            let config = Config::new(sources)?;
            // A test has no log that anybody reads.
            ensure!(config.remarks.unknown.is_empty(), config.remarks.unknown.join("; "));
            Ok(Slot { config: Arc::new(config), runner: None })
        };
        Ok(Self { nodes: (1..=nodes).map(slot).collect::<Result<_, _>>()?, layout, _home: home })
    }
}

impl std::fmt::Debug for TestCluster {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "TestCluster({})", self.bootstrap_servers())
    }
}

/// Keeps anyhow out of the public API.
fn plain(error: anyhow::Error) -> io::Error {
    io::Error::other(format!("{error:#}"))
}
