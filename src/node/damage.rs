//! What a node does about a damaged store: it drops the store and copies it again from other nodes.
//!
//! Invariant: logs are dropped only while every partition that may be among them is led by another
//! running broker, which does not count on this one. A voter never goes on under a Raft id whose
//! votes it may have forgotten.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::env::Env;
use crate::link::Link;
use crate::log::{Claim, LogDir};
use crate::metadata::{Image, PartitionState};
use crate::store::{Disk, Store, StoreOptions, is_damage};
use crate::types::{BrokerId, PartitionId};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_secs(10);
/// With fewer, the others are no majority.
const VOTERS_TO_REPLACE_ONE: usize = 3;
const ADVICE: &str =
    "restore a backup, or see what `klamm storage check` finds and `klamm storage repair` can save";

/// Cancels `restart` once the directory is damaged, and other brokers hold all that is in it.
pub(super) async fn watch(
    env: Env,
    dir: Arc<LogDir>,
    link: Arc<Link>,
    own: BrokerId,
    restart: CancellationToken,
) -> anyhow::Result<()> {
    let (cause, path) = (dir.damage().await, dir.path().display().to_string());
    let is_elsewhere = |state: &PartitionState| {
        state.isr.iter().chain(&state.eligible).any(|&broker| broker != own)
    };
    let can_spare = |image: &Arc<Image>| {
        dir.logs().iter().all(|log| image.partition(log.partition()).is_none_or(is_elsewhere))
    };
    if !can_spare(&link.image()) {
        tracing::error!(
            dir = path,
            cause,
            "the data directory is damaged, and holds records that no other broker has; {ADVICE}"
        );
        link.watch_image().wait_for(can_spare).await?;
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

/// Empties the damaged directories once that is safe. `sound` are the others.
pub(super) async fn discard(
    env: &Env,
    config: &Config,
    link: &Link,
    damaged: &[(Claim, String)],
    sound: &[Arc<LogDir>],
) -> anyhow::Result<()> {
    let Some((first, cause)) = damaged.first() else { return Ok(()) };
    let (own, path) = (config.node_id, first.path.display());
    let held = BTreeSet::from_iter(sound.iter().flat_map(LogDir::logs).map(|log| log.partition()));
    let is_at_stake = |(id, state): &(PartitionId, &PartitionState)| {
        state.replicas.contains(&own) && !held.contains(id)
    };
    // A leader that has died just now still looks alive for a session's length.
    let proof_of_life = config.cluster.session_timeout + Duration::from_secs(1);
    let (mut safe_since, mut reported) = (Instant::now(), Instant::now());
    loop {
        let image = link.image();
        let at_stake: Vec<_> = image.partitions().filter(is_at_stake).collect();
        let name = |id: PartitionId| format!("{}-{}", image.topics[&id.topic].name, id.index);
        if let Some(&(id, _)) = at_stake.iter().find(|(_, state)| state.replicas == [own]) {
            bail!("cannot open {path}: {cause}; no other broker has {}, so {ADVICE}", name(id));
        }
        let needed = at_stake.iter().find(|(_, it)| it.leader.is_none() || it.isr.contains(&own));
        if needed.is_some() || !link.is_attached() {
            safe_since = Instant::now();
        } else if at_stake.is_empty() || safe_since.elapsed() >= proof_of_life {
            break;
        }
        if let Some(&(id, _)) = needed.filter(|_| reported.elapsed() >= REPORT_EVERY) {
            reported = Instant::now();
            tracing::warn!(dir = %path, cause, partition = name(id), "the data directory is damaged; waiting for another broker to lead. If none can, {ADVICE}");
        }
        sleep(LOOK_EVERY).await;
    }
    for (claim, cause) in damaged.iter().cloned() {
        let path = claim.path.display().to_string();
        tracing::warn!(
            dir = path,
            cause,
            "the data directory is damaged; emptying it, to copy it from other brokers"
        );
        let discarded = env.blocking(move || claim.discard_logs(&cause)).await;
        discarded.with_context(|| format!("cannot empty {path}"))?;
    }
    Ok(())
}

/// Opens the Raft store. Where the other voters can replace a damaged one, that is set aside.
pub(super) fn open_raft_store(
    disk: &dyn Disk,
    path: &Path,
    options: StoreOptions,
    voters: usize,
) -> io::Result<Arc<dyn Store>> {
    if voters < VOTERS_TO_REPLACE_ONE {
        return disk.open_store(path, options);
    }
    let (aside, create) =
        (path.with_extension("damaged"), StoreOptions { create: true, ..options });
    // A crash may have come between setting it aside and creating the new one.
    let is_replaced = disk.list(&aside).is_ok_and(|files| !files.is_empty());
    let opened = disk.open_store(path, if is_replaced { create } else { options });
    match opened.and_then(|store| store.verify().map(|()| store)) {
        Err(error) if is_damage(&error) => {
            tracing::error!(%error, kept_as = %aside.display(), "the metadata is damaged; joining anew, to copy it from the other voters");
            disk.remove_dir(&aside)?;
            disk.rename(path, &aside)?;
            disk.open_store(path, create)
        }
        opened => opened,
    }
}
