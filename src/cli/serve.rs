//! `klamm serve`: runs one node in this process.

use std::collections::BTreeMap;
use std::env;
use std::future::pending;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::timeout;
use tracing::level_filters::LevelFilter;

use super::signals::stop_signal;
use super::{logging, service};
use crate::base::env::System;
use crate::config::{Config, DynamicConfig, Kind, Source, Sources};
use crate::node::local::scratch_dir;
use crate::node::{CalledOff, Ending, Node};
use crate::storage::backup;
use crate::storage::store::LocalDisk;

/// A start that takes longer than this says what it is waiting for.
const QUIET_START: Duration = Duration::from_secs(3);

/// Where a node's settings come from.
#[derive(clap::Args)]
pub(super) struct Settings {
    /// A Java properties file with Kafka's setting names; see `klamm settings`
    #[arg(value_name = "server.properties")]
    file: Option<PathBuf>,
    /// A setting that beats the file and the KAFKA_* and KLAMM_* variables
    #[arg(long = "override", value_name = "NAME=VALUE")]
    overrides: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// For tests: take a free port, keep the data in a temporary directory that goes at the end,
    /// and print bootstrap.servers=HOST:PORT on standard output when ready
    #[arg(long)]
    ephemeral: bool,
    /// Check the settings without starting, and print those that were given, as JSON
    #[arg(long)]
    check: bool,
    /// How logs are written to standard error
    #[arg(long, value_enum, default_value = "text")]
    log_format: logging::Format,
    /// One of off, error, warn, info, debug
    #[arg(long, default_value = "info")]
    log_level: LevelFilter,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<()> {
    let scratch = arguments.ephemeral.then(scratch_dir).transpose()?;
    let mut config = match &scratch {
        Some(scratch) => arguments.settings.load_ephemeral(scratch.path())?,
        None => arguments.settings.load()?,
    };
    if !arguments.ephemeral {
        service::check_data_will_last(&config.log_dirs)?;
    }
    config.log_level = arguments.log_level;
    let levels = logging::init(arguments.log_format, arguments.log_level);
    if arguments.check {
        logging::release(|| log_remarks(&config));
        return print_given(&config);
    }
    raise_open_file_limit();
    let serving = serve(Arc::new(config), levels, arguments.ephemeral);
    let must_restart = System::runtime()?.block_on(serving)?;
    drop(scratch);
    if must_restart {
        // `exec` keeps the process id, so this works with any supervisor, or with none.
        let failure = Command::new(env::current_exe()?).args(env::args_os().skip(1)).exec();
        return Err(failure).context("cannot restart");
    }
    Ok(())
}

impl Settings {
    pub(super) fn load(&self) -> anyhow::Result<Config> {
        self.load_over(Sources::default())
    }

    fn load_ephemeral(&self, dir: &Path) -> anyhow::Result<Config> {
        let mut defaults = Sources::default();
        let log_dir = format!("log.dir={}", dir.display());
        for assignment in ["listeners=PLAINTEXT://127.0.0.1:0", "http.listener=", &log_dir] {
            defaults.add_assignment(assignment, "--ephemeral")?;
        }
        let config = self.load_over(defaults)?;
        ensure!(
            config.log_dirs == [dir],
            "--ephemeral makes a data directory of its own; unset log.dirs and log.dir, and metadata.log.dir"
        );
        ensure!(
            config.cluster.is_broker && config.cluster.bootstrap_controllers.len() <= 1,
            "--ephemeral runs a lone broker; for several, use `klamm cluster --port 0`"
        );
        Ok(config)
    }

    /// Adds the file, the environment and the overrides to `sources`, in rising precedence.
    fn load_over(&self, mut sources: Sources) -> anyhow::Result<Config> {
        if let Some(file) = &self.file {
            sources.add_file(file)?;
        }
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        sources.add_environment(
            &env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect::<Vec<_>>(),
        );
        for assignment in &self.overrides {
            sources.add_override(assignment)?;
        }
        Config::new(sources)
    }
}

/// Prints the settings that were given, or that follow from an image's variables.
fn print_given(config: &Config) -> anyhow::Result<()> {
    let mut given = BTreeMap::new();
    for setting in config.describe_broker(&DynamicConfig::default()) {
        if let Some(layer) = setting.layers.first().filter(|it| it.source == Source::Broker) {
            let is_secret = matches!(setting.kind, Kind::Password);
            let value = if is_secret { "[hidden]".into() } else { layer.value() };
            given.insert(setting.name.to_string(), value.into_owned());
        }
    }
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&given)?)?)
}

/// Raises the soft limit on open files to the hard one, if it can. The usual 1,024 allow too few
/// connections.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Tells the program that started this one where to connect.
pub(super) fn announce(servers: &str) -> io::Result<()> {
    writeln!(io::stdout(), "bootstrap.servers={servers}")
}

/// Runs a node until it stops. Returns whether it must start again, to replace a damaged directory.
async fn serve(
    config: Arc<Config>,
    levels: logging::Levels,
    should_announce: bool,
) -> anyhow::Result<bool> {
    let stop = stop_signal()?;
    let mut start =
        pin!(Node::start(System::env(), Arc::new(LocalDisk), config.clone(), stop.clone()));
    let started = match timeout(QUIET_START, &mut start).await {
        Ok(started) => started,
        Err(_) => {
            logging::release(|| tracing::info!(node = config.node_id.0, "klamm is starting"));
            start.await
        }
    };
    logging::release(|| {
        if let Ok(node) = &started {
            log_startup(node, &config);
        }
    });
    let node = match started {
        Err(error) if error.is::<CalledOff>() => {
            tracing::info!("stopped before the start was complete");
            return Ok(false);
        }
        started => started?,
    };
    if should_announce {
        announce(&node.kafka_addresses[0].to_string())?;
    }

    if let Some(images) = node.watch_image() {
        let broker = config.node_id;
        tokio::spawn(async move { levels.follow(broker, images).await });
    }
    let ending = tokio::select! {
        ending = node.ending(&stop) => ending,
        never = offer_backups(&node) => never,
    };
    tracing::info!("stopping");
    let stopped = node.stop().await;
    // Restart even if the stop has failed, since a damaged directory may well fail to close.
    if ending? == Ending::Damaged && !stop.is_cancelled() {
        return Ok(true);
    }
    stopped?;
    tracing::info!("stopped cleanly");
    Ok(false)
}

/// Serves `klamm storage backup` for the running node. This never completes.
async fn offer_backups<T>(node: &Node) -> T {
    let error = match backup::offer(node.dirs.clone(), node.raft_store()) {
        Ok(offer) => offer.await,
        Err(error) => error,
    };
    tracing::warn!(%error, "this node cannot be backed up while it runs");
    pending().await
}

fn log_startup(node: &Node, config: &Config) {
    let kafka = node.kafka_addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    let http = node.http_address.as_ref().map(tracing::field::display);
    let version = env!("CARGO_PKG_VERSION");
    let controller = node.controller_address.as_ref().map(tracing::field::display);
    if config.cluster.is_broker {
        tracing::info!(%kafka, http, controller, node = config.node_id.0, %version, "klamm is ready for clients");
    } else {
        tracing::info!(controller, http, node = config.node_id.0, %version, "klamm is ready for brokers");
    }

    log_remarks(config);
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

fn log_remarks(config: &Config) {
    if !config.remarks.without_effect.is_empty() {
        tracing::info!(
            settings = config.remarks.without_effect.join(","),
            "these Kafka settings have no effect here"
        );
    }
    for warning in config.remarks.unknown.iter().chain(&config.remarks.warnings) {
        tracing::warn!("{warning}");
    }
}
