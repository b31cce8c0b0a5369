//! `klamm cluster`: a local cluster of real processes.

use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use futures_util::future::select_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio_util::sync::CancellationToken;

use super::serve::{READY, announce};
use super::service::STATE_DIRECTORY;
use super::signals::stop_signal;
use crate::node::local::{Layout, MAX_NODES};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// How many nodes to run; the first five are controllers too
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_NODES)))]
    brokers: u16,
    /// Holds a directory for each node; a second run goes on with the same data
    #[arg(long, value_name = "DIR", default_value = "./klamm-cluster")]
    data_dir: PathBuf,
    /// The first port; each node takes three in a row, for clients, controller and HTTP; 0 picks free ones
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
    let (mut nodes, mut readiness, mut relays) = (Vec::new(), Vec::new(), Vec::new());
    for id in 1..=arguments.brokers {
        let mut node = command(layout.settings(id, &arguments.data_dir, &arguments.overrides)?)?
            .spawn()
            .context("cannot start a node")?;
        let ready = CancellationToken::new();
        relays.extend(node.stderr.take().map(|log| tokio::spawn(relay(id, log, ready.clone()))));
        readiness.push(ready.cancelled_owned());
        nodes.push(node);
    }

    let outcome = tokio::select! {
        () = stop.cancelled() => Ok(()),
        outcome = async {
            tokio::select! {
                _ = futures_util::future::join_all(readiness) => {}
                (_, place, _) = select_all(nodes.iter_mut().map(|node| Box::pin(node.wait()))) => {
                    bail!("node {} did not start; its log is above", place + 1)
                }
            }
            announce(&layout.bootstrap_servers())?;
            // Killing a node is a fair thing to try, so the others go on.
            for node in &mut nodes {
                node.wait().await?;
            }
            bail!("every node has ended")
        } => outcome,
    };
    let stopped = stop_all(&mut nodes).await;
    futures_util::future::join_all(relays).await;
    outcome.and(stopped)
}

fn command(settings: Vec<String>) -> anyhow::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("serve").stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    // A trial cluster is no service, even inside the image.
    command.env_remove(STATE_DIRECTORY);
    command.args(settings.iter().map(|assignment| format!("--override={assignment}")));
    Ok(command)
}

/// Passes a node's log on, and notices when it is ready.
async fn relay(id: u16, log: ChildStderr, ready: CancellationToken) {
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        let _ = writeln!(std::io::stderr(), "node {id} | {line}");
        if line.contains(READY) {
            ready.cancel();
        }
    }
}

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
