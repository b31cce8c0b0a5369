//! Checks and repairs the data directories of a node that is not running.
//!
//! Invariant: a repair changes no file. It builds a new store, and keeps the old one beside it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use crate::log::{self, Claim, Findings, Salvage};
use crate::quorum;
use crate::store::{Disk, LocalDisk, Store, StoreOptions, Wreck};
use crate::types::TopicId;

pub(crate) const OLD_STORE: &str = "db.damaged";
const NEW_STORE: &str = "db.new";

pub(crate) struct Examined<'a> {
    pub(crate) claim: &'a Claim,
    /// Why the store cannot be trusted to hold all that was synced.
    pub(crate) store_damage: Option<String>,
    pub(crate) findings: Findings,
    store: Arc<dyn Store>,
}

/// The names of the topics if one of the directories holds the metadata, or the damage there.
pub(crate) fn read_names(claims: &[Claim]) -> io::Result<BTreeMap<TopicId, Arc<str>>> {
    match claims.iter().find(|claim| claim.identity.is_some_and(|it| it.holds_metadata)) {
        Some(home) => {
            quorum::topic_names(&*LocalDisk::inspect(&home.path.join("raft"), quorum::FAMILIES)?)
        }
        None => Ok(BTreeMap::new()),
    }
}

/// Reads every batch. It changes nothing, except that it undoes a repair that was cut short.
pub(crate) fn examine(claim: &Claim) -> anyhow::Result<Examined<'_>> {
    let examined = || {
        let db = claim.path.join("db");
        // A repair was cut short between its two renames.
        if !db.exists() && claim.path.join(NEW_STORE).exists() {
            LocalDisk.rename(&claim.path.join(OLD_STORE), &db)?;
        }
        let (store, store_damage) = open(&db)?;
        let store_damage = store_damage.or(claim.noted_damage());
        let is_sound = store_damage.is_none();
        let findings = Salvage { claim, old: &*store, is_sound, new: None }.run()?;
        io::Result::Ok(Examined { claim, store_damage, findings, store })
    };
    examined().with_context(|| format!("cannot check {}", claim.path.display()))
}

fn open(db: &Path) -> io::Result<(Arc<dyn Store>, Option<String>)> {
    // A lack of rights is no damage.
    for file in std::fs::read_dir(db)? {
        std::fs::File::open(file?.path())?;
    }
    match LocalDisk::inspect(db, log::FAMILIES) {
        Ok(store) => Ok((store, None)),
        Err(error) => Ok((Arc::new(Wreck::open(db, log::FAMILIES)?), Some(error.to_string()))),
    }
}

impl Examined<'_> {
    pub(crate) fn is_damaged(&self) -> bool {
        self.store_damage.is_some() || !self.findings.losses.is_empty()
    }

    pub(crate) fn repair(self) -> anyhow::Result<()> {
        let Self { claim, store, store_damage, .. } = self;
        let [db, old, new] = ["db", OLD_STORE, NEW_STORE].map(|name| claim.path.join(name));
        let repaired = || {
            LocalDisk.remove_dir(&new)?;
            let options =
                StoreOptions { families: log::FAMILIES, create: true, accept_loss: false };
            let (fresh, is_sound) = (LocalDisk.open_store(&new, options)?, store_damage.is_none());
            Salvage { claim, old: &*store, is_sound, new: Some(&*fresh) }.run()?;
            drop((fresh, store));
            LocalDisk.remove_dir(&old)?;
            LocalDisk.rename(&db, &old)?;
            LocalDisk.rename(&new, &db)?;
            claim.noted_damage().map_or(Ok(()), |_| claim.forget_damage())
        };
        repaired().with_context(|| format!("cannot repair {}", claim.path.display()))
    }
}
