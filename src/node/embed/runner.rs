//! One node on threads of its own.
//!
//! Invariant: once a runner is gone, so are its node's threads, files and connections.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use tokio_util::sync::CancellationToken;

use crate::base::env::System;
use crate::config::Config;
use crate::node::{Ending, Node};
use crate::storage::store::LocalDisk;

pub(super) struct Runner {
    stop: CancellationToken,
    /// Ends the node with no hand-over and no sync.
    abandon: CancellationToken,
    thread: Option<JoinHandle<anyhow::Result<()>>>,
}

/// Reports the outcome of a node's start. If the node's thread ends first, dropping this reports a
/// failure, since the caller would otherwise wait for ever.
struct StartReport(Option<Sender<anyhow::Result<()>>>);

impl StartReport {
    fn send(&mut self, outcome: anyhow::Result<()>) {
        if let Some(started) = self.0.take() {
            let _nobody_waits = started.send(outcome);
        }
    }
}

impl Drop for StartReport {
    fn drop(&mut self) {
        self.send(Err(anyhow!("a node panicked, or could not start its threads")));
    }
}

impl Runner {
    /// Waits until all serve clients. If one fails, none is left running.
    pub(super) fn start_all(
        configs: impl Iterator<Item = Arc<Config>>,
    ) -> anyhow::Result<Vec<Self>> {
        let (started, starts) = mpsc::channel();
        let spawn = |config| Self::spawn(config, StartReport(Some(started.clone())));
        let runners: Vec<_> = configs.map(spawn).collect::<Result<_, _>>()?;
        starts.iter().take(runners.len()).collect::<anyhow::Result<()>>()?;
        Ok(runners)
    }

    fn spawn(config: Arc<Config>, report: StartReport) -> anyhow::Result<Self> {
        let (stop, abandon) = (CancellationToken::new(), CancellationToken::new());
        let life =
            abandon.clone().run_until_cancelled_owned(run_node(config, stop.clone(), report));
        let thread = thread::Builder::new()
            .name("klamm".to_owned())
            .spawn(|| System::runtime()?.block_on(life).unwrap_or(Ok(())));
        Ok(Self { stop, abandon, thread: Some(thread.context("cannot start threads")?) })
    }

    pub(super) fn stop(mut self) -> anyhow::Result<()> {
        self.stop.cancel();
        self.join()
    }

    fn join(&mut self) -> anyhow::Result<()> {
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.map_err(|_| anyhow!("a node panicked; this is a bug in klamm"))?
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.abandon.cancel();
        if let Err(error) = self.join() {
            tracing::error!("a node of a test cluster has failed: {error:#}");
        }
    }
}

async fn run_node(
    config: Arc<Config>,
    stop: CancellationToken,
    mut report: StartReport,
) -> anyhow::Result<()> {
    let id = config.node_id;
    let node = match Node::start(System::env(), Arc::new(LocalDisk), config, stop.clone()).await {
        Ok(node) => node,
        Err(error) => {
            report.send(Err(error.context(format!("node {id} did not start"))));
            return Ok(());
        }
    };
    report.send(Ok(()));
    let outcome = node.ending(&stop).await.and_then(|ending| match ending {
        Ending::Asked => Ok(()),
        Ending::Damaged => Err(anyhow!("its data directory is damaged")),
    });
    let stopped = node.stop().await;
    outcome.and(stopped).with_context(|| format!("node {id} has failed"))
}
