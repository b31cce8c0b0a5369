//! What a node does about a damaged store: it sets the store aside and copies it again from other nodes.
//!
//! Invariant: logs are set aside only while every partition that may be among them is led by another
//! running broker, which does not count on this one. The metadata is set aside only while the other
//! voters have a leader. A voter never goes on under a Raft id whose votes it may have forgotten.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::base::env::{Env, Tasks};
use crate::base::types::{BrokerId, ClusterId, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Image, PartitionState};
use crate::cluster::quorum;
use crate::config::Config;
use crate::storage::store::{Disk, StoreOptions};
use crate::storage::{LockedDirectory, Log, LogDir};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// Brokers that have restarted at the same moment in vain spread their next tries over this long.
const RETRY_SPREAD_MS: u64 = 10_000;
/// With fewer, the others are no majority.
pub(super) const VOTERS_TO_REPLACE_ONE: usize = 3;
const ADVICE: &str =
    "restore a backup, or see what `klamm storage check` finds and `klamm storage repair` can save";

/// Cancels `restart` once the directory is damaged, and other brokers hold all that is in it.
pub(super) async fn watch(
    env: Env,
    dir: Arc<LogDir>,
    controller_client: Arc<ControllerClient>,
    own: BrokerId,
    restart: CancellationToken,
) -> anyhow::Result<()> {
    let (cause, path) = (dir.damage().await, dir.path().display().to_string());
    let claim = dir.claim().clone();
    let has_restarted_in_vain = env.blocking(move || claim.noted_damage().is_some()).await;
    if has_restarted_in_vain {
        sleep(Duration::from_millis(env.random() as u64 % RETRY_SPREAD_MS)).await;
    }
    // An eligible replica is not enough: it may have left the ISR because it is damaged too.
    let is_elsewhere = |state: &PartitionState| state.isr.iter().any(|&broker| broker != own);
    let can_spare = |image: &Arc<Image>| {
        dir.logs().iter().all(|log| image.partition(log.partition()).is_none_or(is_elsewhere))
    };
    if !can_spare(&controller_client.image()) {
        tracing::error!(
            dir = path,
            cause,
            "the data directory is damaged, and holds records that no other broker has; {ADVICE}"
        );
        // The damage cannot be tied to one partition, so any that has no other replica may have lost.
        let image = controller_client.image();
        let is_sole_copy = |log: &Log| {
            let state = image.partition(log.partition());
            log.log_end_offset() > log.log_start_offset()
                && state.is_some_and(|state| state.replicas == [own])
        };
        controller_client
            .report_losses(dir.logs().into_iter().filter(is_sole_copy).map(|log| log.partition()));
        controller_client.watch_image().wait_for(can_spare).await?;
    }
    tracing::error!(
        dir = path,
        cause,
        "the data directory is damaged; restarting to copy it from other brokers"
    );
    let claim = dir.claim().clone();
    match env.blocking(move || claim.note_damage(&cause)).await {
        Ok(()) => restart.cancel(),
        Err(error) => tracing::error!(dir = path, %error, "cannot write there; replace the disk"),
    }
    Ok(())
}

/// A leader that has died just now still looks alive for a session's length.
pub(super) fn proof_of_life(config: &Config) -> Duration {
    config.cluster.session_timeout + Duration::from_secs(1)
}

/// Waits until other brokers lead all that may be in the damaged directories. `sound` are the others.
pub(super) async fn wait_for_other_leaders(
    config: &Config,
    controller_client: &ControllerClient,
    damaged: &[(LockedDirectory, String)],
    sound: &[Arc<LogDir>],
) -> anyhow::Result<()> {
    let Some((first, cause)) = damaged.first() else { return Ok(()) };
    let (own, path) = (config.node_id, first.path.display());
    let held = BTreeSet::from_iter(sound.iter().flat_map(LogDir::logs).map(|log| log.partition()));
    let is_at_stake = |(id, state): &(PartitionId, &PartitionState)| {
        state.replicas.contains(&own) && !held.contains(id)
    };
    let (mut safe_since, mut reported) = (Instant::now(), Instant::now());
    loop {
        let image = controller_client.image();
        let at_stake: Vec<_> = image.partitions().filter(is_at_stake).collect();
        let name = |id: PartitionId| format!("{}-{}", image.topics[&id.topic].name, id.index);
        if let Some(&(id, _)) = at_stake.iter().find(|(_, state)| state.replicas == [own]) {
            bail!("cannot open {path}: {cause}; no other broker has {}, so {ADVICE}", name(id));
        }
        let needed = at_stake.iter().find(|(_, it)| it.leader.is_none() || it.isr.contains(&own));
        if needed.is_some() || !controller_client.is_attached() {
            safe_since = Instant::now();
        } else if at_stake.is_empty() || safe_since.elapsed() >= proof_of_life(config) {
            return Ok(());
        }
        if let Some(&(id, _)) = needed.filter(|_| reported.elapsed() >= REPORT_EVERY) {
            reported = Instant::now();
            tracing::warn!(dir = %path, cause, partition = name(id), "the data directory is damaged; waiting for another broker to lead. If none can, {ADVICE}");
        }
        sleep(LOOK_EVERY).await;
    }
}

/// Gives a directory an empty store. It keeps its id, and so counts as an old copy of itself.
pub(super) async fn set_aside(
    env: &Env,
    claim: LockedDirectory,
    cause: &str,
) -> anyhow::Result<()> {
    let path = claim.path.display().to_string();
    let kept_as = env.blocking(move || claim.replace_store(|_| Ok(()))).await;
    let kept_as = kept_as.with_context(|| format!("cannot set {path} aside"))?;
    tracing::warn!(
        dir = path,
        cause,
        kept_as = %kept_as.display(),
        "the data directory is damaged; it is set aside, and copied anew from other brokers"
    );
    Ok(())
}

/// Whether the other voters have a leader within that time, and so hold all metadata that was ever
/// committed.
pub(super) async fn other_voters_have_leader(
    env: &Env,
    config: &Arc<Config>,
    home: Option<ClusterId>,
    within: Duration,
) -> bool {
    let tasks = Tasks::default();
    let controller_client =
        ControllerClient::start(env.clone(), config.clone(), None, home, &tasks);
    let has_answered = timeout(within, controller_client.image_at(0)).await.is_ok();
    tasks.stop().await;
    has_answered
}

/// Puts an empty Raft store in place of the one at `path`. Returns where that is kept, if there was one.
pub(super) fn replace_raft_store(
    disk: &dyn Disk,
    path: &Path,
    kept_as_extension: &str,
) -> io::Result<Option<PathBuf>> {
    let new = path.with_extension("new");
    disk.remove_dir(&new)?;
    let options = StoreOptions { families: quorum::FAMILIES, create: true, accept_loss: false };
    disk.open_store(&new, options)?;
    let mut kept_as = None;
    if disk.list(path).is_ok() {
        disk.rename(
            path,
            kept_as.insert(disk.unused_name(&path.with_extension(kept_as_extension))),
        )?;
    }
    disk.rename(&new, path)?;
    Ok(kept_as)
}
