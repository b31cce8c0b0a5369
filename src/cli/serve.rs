//! `klamm serve`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use super::logging;
use crate::config::{Config, Sources};
use crate::env::System;
use crate::node::Node;
use crate::store::LocalDisk;

/// Reads and commits run on these. More would only queue at the disks.
const BLOCKING_THREADS: usize = 64;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A Java properties file with Kafka's setting names; see `klamm settings`
    #[arg(value_name = "server.properties")]
    file: Option<PathBuf>,
    /// A setting that beats the file and the KAFKA_* and KLAMM_* variables
    #[arg(long = "override", value_name = "NAME=VALUE")]
    overrides: Vec<String>,
    /// How logs are written to standard error
    #[arg(long, value_enum, default_value = "text")]
    log_format: logging::Format,
    /// One of off, error, warn, info, debug
    #[arg(long, default_value = "info")]
    log_level: LevelFilter,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = Arc::new(load_config(&arguments)?);
    logging::init(arguments.log_format, arguments.log_level);
    raise_open_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_name("klamm")
        .enable_all()
        .build();
    runtime.context("cannot start threads")?.block_on(serve(config))
}

fn load_config(arguments: &Arguments) -> anyhow::Result<Config> {
    let mut sources = Sources::default();
    if let Some(file) = &arguments.file {
        sources.add_file(file)?;
    }
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    sources.add_environment(
        &std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect::<Vec<_>>(),
    );
    arguments.overrides.iter().try_for_each(|assignment| sources.add_override(assignment))?;
    Config::new(sources)
}

/// The usual soft limit of 1,024 is too few connections. If it cannot be raised, it stays.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

async fn serve(config: Arc<Config>) -> anyhow::Result<()> {
    // A signal during the start is kept, and stops the node cleanly once it is up.
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let started = Node::start(System::env(), Arc::new(LocalDisk), config.clone()).await;
    logging::release(|| started.iter().for_each(|node| greet(node, &config)));
    let node = started?;

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        failure = node.failure() => Err(failure),
    };
    tracing::info!("stopping");
    outcome.and(node.stop().await)?;
    tracing::info!("stopped cleanly");
    Ok(())
}

fn greet(node: &Node, config: &Config) {
    let kafka = node.kafka_addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    let http = node.http_address.as_ref().map(tracing::field::display);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(%kafka, http, node = config.node_id.0, %version, "klamm is ready for clients");

    if !config.remarks.without_effect.is_empty() {
        tracing::info!(
            settings = config.remarks.without_effect.join(","),
            "these Kafka settings have no effect here"
        );
    }
    config.remarks.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if config.accept_loss {
        tracing::warn!(
            "log.recovery.accept.loss is set, so damage is dropped without an error; unset it again"
        );
    }
    for dir in &node.dirs {
        let recovered = !dir.stopped_cleanly();
        tracing::info!(dir = %dir.path().display(), partitions = dir.log_count(), recovered, "data directory opened");
    }
}
