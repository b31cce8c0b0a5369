//! `klamm cluster`: runs a cluster on this machine, with a `klamm serve` process for each node.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures_util::future::{join_all, select_all};
use http_body_util::Empty;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::sleep;

use super::serve::announce;
use super::service::STATE_DIRECTORY;
use super::signals::stop_signal;
use crate::node::local::{Layout, MAX_NODES};

const READINESS_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How many nodes to run; the first five are controllers too
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_NODES)))]
    brokers: u16,
    /// Holds a directory for each node; a second run goes on with the same data
    #[arg(long, value_name = "DIR", default_value = "./klamm-cluster")]
    data_dir: PathBuf,
    /// The first port; each node takes three in a row, for clients, controller and HTTP; 0 picks
    /// free ones
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// A setting for every node; see `klamm settings`
    #[arg(long = "override", value_name = "NAME=VALUE")]
    overrides: Vec<String>,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start threads")?.block_on(supervise(arguments))
}

async fn supervise(arguments: Arguments) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let layout = match arguments.port {
        0 => Layout::on_free_ports(arguments.brokers)?,
        first => Layout::from_port(first, arguments.brokers)
            .context("--port leaves too few ports above it")?,
    };
    let mut nodes = Vec::new();
    let mut readiness = Vec::new();
    let mut log_relays = Vec::new();
    for id in 1..=arguments.brokers {
        let settings = layout.settings(id, &arguments.data_dir, &arguments.overrides)?;
        let http_address = layout.http_address(id);
        let is_port_taken = TcpStream::connect(http_address).await.is_ok();
        let mut node = serve_command(settings)?.spawn().context("cannot start a node")?;
        if let Some(log) = node.stderr.take() {
            log_relays.push(tokio::spawn(relay_log(id, log)));
        }
        readiness.push(until_ready(http_address, is_port_taken));
        nodes.push(node);
    }

    let run_nodes = async {
        let first_exit = select_all(nodes.iter_mut().map(|node| Box::pin(node.wait())));
        tokio::select! {
            _ = join_all(readiness) => {}
            (_, index, _) = first_exit => bail!("node {} did not start; its log is above", index + 1),
        }
        announce(&layout.bootstrap_servers())?;
        // A user may kill a node to see what happens, so the others keep running.
        for node in &mut nodes {
            node.wait().await?;
        }
        bail!("every node has ended")
    };
    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        outcome = run_nodes => outcome,
    };
    let stopped = stop_all(&mut nodes).await;
    join_all(log_relays).await;
    outcome.and(stopped)
}

fn serve_command(settings: Vec<String>) -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("serve").stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    // A trial cluster may keep its data anywhere, even when it runs in klamm's container image.
    command.env_remove(STATE_DIRECTORY);
    command.args(settings.iter().map(|assignment| format!("--override={assignment}")));
    Ok(command)
}

/// Polls a node's `/readyz` until it succeeds.
///
/// If the port was taken before the node started, the answers would be another program's, such as
/// a cluster that is still running. Then this never completes, and the node exits on failing to
/// bind.
async fn until_ready(http_address: SocketAddr, was_port_taken: bool) {
    if was_port_taken {
        return std::future::pending().await;
    }
    while !matches!(get_readyz(http_address).await, Ok(StatusCode::OK)) {
        sleep(READINESS_POLL_INTERVAL).await;
    }
}

async fn get_readyz(address: SocketAddr) -> anyhow::Result<StatusCode> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    // This task does the I/O. It ends when `sender` and the response are dropped.
    tokio::spawn(connection);
    let request = Request::get("/readyz").header(header::HOST, address.to_string());
    Ok(sender.send_request(request.body(Empty::<Bytes>::new())?).await?.status())
}

/// Copies a node's log to standard error, with the node's id before each line.
async fn relay_log(id: u16, log: ChildStderr) {
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let _ = writeln!(std::io::stderr(), "node {id} | {}", String::from_utf8_lossy(&line));
    }
}

/// Sends SIGTERM to the nodes that still run, and waits for them.
async fn stop_all(nodes: &mut [Child]) -> anyhow::Result<()> {
    let running: Vec<_> = nodes
        .iter_mut()
        .filter_map(|node| node.try_wait().ok()?.is_none().then_some(node))
        .collect();
    for pid in running.iter().filter_map(|node| Pid::from_raw(node.id()? as i32)) {
        let _already_gone = kill_process(pid, Signal::TERM);
    }
    let mut all_clean = true;
    for node in running {
        all_clean &= node.wait().await?.success();
    }
    ensure!(all_clean, "a node did not stop cleanly; its log is above");
    Ok(())
}
