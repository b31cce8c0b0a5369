//! Finds and cuts off the tails that a power cut has torn in a store's write-ahead logs and
//! manifest.
//!
//! Invariant: no file of the store changes until a trial without those tails has shown that it
//! holds all that is known to have been synced.

use std::path::Path;
use std::{fs, io};

use super::rocks::Rocks;
use super::scratch::Scratch;
use super::synced_sequence::SyncedSequence;
use super::wal::{self, Flaw};
use super::{Family, damaged};

/// A file's name, and how many of its bytes precede its torn tail.
type Tear = (String, usize);

#[derive(Default)]
pub(super) struct TornTails {
    /// The names of all write-ahead logs, oldest first.
    logs: Vec<String>,
    torn_logs: Vec<Tear>,
    torn_manifest: Option<Tear>,
    /// The greatest sequence number that the torn logs themselves name as synced.
    synced: u64,
}

impl TornTails {
    /// Fails for a flaw that no power cut leaves.
    pub(super) fn find(dir: &Path) -> io::Result<Self> {
        let mut tails = Self::default();
        for entry in fs::read_dir(dir)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.ends_with(".log") {
                tails.logs.push(name);
            }
        }
        tails.logs.sort_by_key(|name| (name.len(), name.clone()));
        for name in &tails.logs {
            let bytes = fs::read(dir.join(name))?;
            // RocksDB itself forgives a log that is only cut short.
            if let Some((at, Flaw::Zeroed)) = find_tear(&dir.join(name), &bytes)? {
                tails.torn_logs.push((name.clone(), at));
                tails.synced = tails.synced.max(wal::greatest_synced(&bytes));
            }
        }
        if let Some((name, bytes)) = read_manifest(dir) {
            tails.torn_manifest = find_tear(&dir.join(&name), &bytes)?.map(|(at, _)| (name, at));
        }
        Ok(tails)
    }

    /// Opens the store as it would be without these tails, and changes nothing in it.
    pub(super) fn try_without(&self, dir: &Path, families: &'static [Family]) -> io::Result<Rocks> {
        let scratch = Scratch::beside(dir);
        let store = if self.tears().next().is_none() {
            Rocks::open_to_read(dir, families, None)?
        } else {
            if self.torn_manifest.is_some() {
                self.check_logs_continue_tables(dir, families, &scratch)?;
            }
            let copy = scratch.copy(dir, "trial")?;
            self.cut(&copy)?;
            Rocks::open_to_read(&copy, families, Some(scratch))?
        };
        SyncedSequence::check(dir, store.last_sequence(), self.synced)?;
        Ok(store)
    }

    /// Cuts the tails off, durably.
    pub(super) fn cut(&self, dir: &Path) -> io::Result<()> {
        for (name, intact_bytes) in self.tears() {
            let file = fs::File::options().write(true).open(dir.join(name))?;
            file.set_len(*intact_bytes as u64)?;
            file.sync_all()?;
        }
        Ok(())
    }

    pub(super) fn tears(&self) -> impl Iterator<Item = &Tear> {
        self.torn_logs.iter().chain(&self.torn_manifest)
    }

    /// RocksDB deletes a write-ahead log only after the manifest has synced the table that replaces
    /// it. So a gap between the tables and the oldest log shows that the manifest's tail was
    /// synced.
    fn check_logs_continue_tables(
        &self,
        dir: &Path,
        families: &'static [Family],
        scratch: &Scratch,
    ) -> io::Result<()> {
        let Some(oldest) = self.logs.first() else { return Ok(()) };
        let Some(first_logged) = wal::first_sequence(&fs::read(dir.join(oldest))?) else {
            return Ok(());
        };
        let copy = scratch.copy(dir, "tables")?;
        self.cut(&copy)?;
        self.logs.iter().try_for_each(|name| fs::remove_file(copy.join(name)))?;
        if Rocks::open_leniently(&copy, families)?.last_sequence() + 1 < first_logged {
            return Err(damaged(format!("the manifest in {} has lost its end", dir.display())));
        }
        Ok(())
    }
}

fn find_tear(file: &Path, bytes: &[u8]) -> io::Result<Option<(usize, Flaw)>> {
    match wal::find_flaw(bytes) {
        Some((at, Flaw::Damaged)) => {
            Err(damaged(format!("the record at byte {at} of {}", file.display())))
        }
        tear => Ok(tear),
    }
}

/// The name and content of the manifest in use. If there is none, RocksDB says why.
fn read_manifest(dir: &Path) -> Option<(String, Vec<u8>)> {
    let name = fs::read_to_string(dir.join("CURRENT")).ok()?.trim_end().to_owned();
    let bytes = fs::read(dir.join(&name)).ok()?;
    Some((name, bytes))
}
