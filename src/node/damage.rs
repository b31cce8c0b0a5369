//! What a node does about a damaged data directory. It restarts, and rebuilds the directory's store
//! by itself if it can. Otherwise it sets the store aside, and copies what is missing from other
//! brokers. `storage/repair/mod.rs` says which damage leads to which.
//!
//! Invariant: a store is set aside only while every partition that may be in it is led by another
//! running broker, and this broker is outside its ISR.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::base::env::Env;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Image, PartitionState};
use crate::config::Config;
use crate::storage::store::is_damage;
use crate::storage::{Damage, LockedDirectory, Log, LogDir};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// Replicas that all restart for damage at once leave no leader to copy from. Each then waits a
/// random part of this before its next restart.
const RETRY_SPREAD_MS: u64 = 10_000;
const ADVICE: &str =
    "restore a backup, or see what `klamm storage check` finds and `klamm storage repair` can save";

/// Cancels `restart` once the directory has damage that a restart can repair.
pub(super) async fn watch(
    env: Env,
    dir: Arc<LogDir>,
    controller_client: Arc<ControllerClient>,
    own: BrokerId,
    restart: CancellationToken,
) -> anyhow::Result<()> {
    let damage = dir.damage().await;
    let path = dir.path().display().to_string();
    match &damage {
        Damage::Store(cause) => {
            tracing::error!(
                dir = path,
                cause,
                "the data directory's index is damaged; restarting to rebuild it"
            );
        }
        Damage::Logs(cause) => {
            wait_for_other_replicas(&env, &dir, &controller_client, own, cause).await?;
            tracing::error!(
                dir = path,
                cause,
                "the data directory is damaged; restarting to copy it from other brokers"
            );
        }
    }
    let locked = dir.locked_directory().clone();
    match env.blocking(move || locked.note_damage(&damage)).await {
        Ok(()) => restart.cancel(),
        Err(error) => tracing::error!(dir = path, %error, "cannot write there; replace the disk"),
    }
    Ok(())
}

/// Waits until other brokers hold all that is in the directory.
async fn wait_for_other_replicas(
    env: &Env,
    dir: &Arc<LogDir>,
    controller_client: &ControllerClient,
    own: BrokerId,
    cause: &str,
) -> anyhow::Result<()> {
    let path = dir.path().display().to_string();
    let locked = dir.locked_directory().clone();
    let has_restarted_for_it_before = env.blocking(move || locked.noted_damage().is_some()).await;
    if has_restarted_for_it_before {
        sleep(Duration::from_millis(env.random() as u64 % RETRY_SPREAD_MS)).await;
    }
    // An eligible replica is not enough: it may have left the ISR because it is damaged too.
    let is_elsewhere = |state: &PartitionState| state.isr.iter().any(|&broker| broker != own);
    let is_all_elsewhere = |image: &Arc<Image>| {
        dir.logs().iter().all(|log| image.partition(log.partition()).is_none_or(is_elsewhere))
    };
    if !is_all_elsewhere(&controller_client.image()) {
        tracing::error!(
            dir = path,
            cause,
            "the data directory is damaged, and holds records that no other broker has; {ADVICE}"
        );
        // The damage cannot be tied to one partition, so every partition without another
        // replica may have lost records.
        let image = controller_client.image();
        let is_sole_copy = |log: &Log| {
            let state = image.partition(log.partition());
            log.head_offset() > log.log_start_offset()
                && state.is_some_and(|state| state.replicas == [own])
        };
        controller_client
            .report_losses(dir.logs().into_iter().filter(is_sole_copy).map(|log| log.partition()));
        controller_client.watch_image().wait_for(is_all_elsewhere).await?;
    }
    Ok(())
}

/// Opens a directory with `open`, after rebuilding its store if that is damaged and the node can do
/// so by itself. This blocks.
///
/// A directory whose logs are noted as damaged fails to open, unless `despite_noted_damage`.
pub(super) fn open_or_rebuild(
    locked: &LockedDirectory,
    despite_noted_damage: bool,
    open: impl Fn() -> io::Result<Arc<LogDir>>,
) -> io::Result<Arc<LogDir>> {
    let cause = match locked.noted_damage() {
        None => {
            return match open() {
                Err(error) if is_damage(&error) && rebuild(locked, &error.to_string()) => open(),
                opened => opened,
            };
        }
        Some(Damage::Store(cause)) if rebuild(locked, &cause) => return open(),
        Some(Damage::Logs(cause)) if !despite_noted_damage => {
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        Some(Damage::Store(cause) | Damage::Logs(cause)) => cause,
    };
    // Serve what can be read, until other brokers can replace the rest.
    let dir = open()?;
    dir.note_damage(Damage::Logs(cause));
    Ok(dir)
}

/// Returns whether the store has been rebuilt.
fn rebuild(locked: &LockedDirectory, cause: &str) -> bool {
    let dir = locked.path.display();
    match locked.rebuild_store() {
        Ok(Some(lost_ranges)) => {
            tracing::warn!(%dir, cause, lost_ranges, "the data directory's index was damaged, and is rebuilt");
            true
        }
        Ok(None) => false,
        Err(error) => {
            tracing::error!(%dir, cause, %error, "cannot rebuild the data directory's index");
            false
        }
    }
}

/// How long other brokers must be seen to lead before this one relies on them. A leader that has
/// just died still looks alive until its session ends.
pub(super) fn time_to_confirm_leaders(config: &Config) -> Duration {
    config.cluster.session_timeout + Duration::from_secs(1)
}

/// Waits until other brokers lead all that may be in the damaged directories. `sound` are the
/// others.
pub(super) async fn wait_for_other_leaders(
    config: &Config,
    controller_client: &ControllerClient,
    damaged: &[(LockedDirectory, String)],
    sound: &[Arc<LogDir>],
) -> anyhow::Result<()> {
    let Some((first, cause)) = damaged.first() else { return Ok(()) };
    let own = config.node_id;
    let path = first.path.display();
    let held = BTreeSet::from_iter(sound.iter().flat_map(LogDir::logs).map(|log| log.partition()));
    let may_be_in_damaged_dir = |(id, state): &(PartitionId, &PartitionState)| {
        state.replicas.contains(&own) && !held.contains(id)
    };
    let mut safe_since = Instant::now();
    let mut reported = Instant::now();
    loop {
        let image = controller_client.image();
        let affected: Vec<_> = image.partitions().filter(may_be_in_damaged_dir).collect();
        let name = |id| image.partition_name(id);
        if let Some(&(id, _)) = affected.iter().find(|(_, state)| state.replicas == [own]) {
            bail!("cannot open {path}: {cause}; no other broker has {}, so {ADVICE}", name(id));
        }
        let needed = affected.iter().find(|(_, it)| it.leader.is_none() || it.isr.contains(&own));
        if needed.is_some() || !controller_client.has_active_controller() {
            safe_since = Instant::now();
        } else if affected.is_empty() || safe_since.elapsed() >= time_to_confirm_leaders(config) {
            return Ok(());
        }
        if let Some(&(id, _)) = needed
            && reported.elapsed() >= REPORT_EVERY
        {
            reported = Instant::now();
            tracing::warn!(dir = %path, cause, partition = name(id), "the data directory is damaged; waiting for another broker to lead. If none can, {ADVICE}");
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Gives a directory a new store. It keeps its id, and so counts as an old copy of itself.
pub(super) async fn set_aside(
    env: &Env,
    locked: LockedDirectory,
    cause: &str,
) -> anyhow::Result<()> {
    let path = locked.path.display().to_string();
    let kept_as = env.blocking(move || locked.set_store_aside()).await;
    let kept_as = kept_as.with_context(|| format!("cannot set {path} aside"))?;
    tracing::warn!(
        dir = path,
        cause,
        kept_as = %kept_as.display(),
        "the data directory is damaged; it is set aside, and what it lacks is copied from other brokers"
    );
    Ok(())
}
