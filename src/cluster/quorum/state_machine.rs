//! Raft's state machine: the image. It lives in memory, and a restart rebuilds it from the last
//! snapshot and the log.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use tokio::sync::{Mutex, watch};

use super::Types;
use super::calls::Update;
use super::log_store::{self, RaftStore, SNAPSHOT};
use crate::cluster::metadata::{Changes, Image};
use crate::storage::store::{Store, damaged};

type Snapshot = SnapshotOf<Types, Changes>;

/// A broker that is further behind than this many records gets the whole image.
const RECENT_RECORDS: usize = 20_000;

/// The image, and the changes that led up to it.
#[derive(Clone, Default)]
pub(super) struct Applied {
    pub(super) image: Arc<Image>,
    /// Each with the version that it applies to.
    recent: imbl::Vector<(u64, Arc<Changes>)>,
    recent_records: usize,
}

impl Applied {
    /// What brings an image of version `have` up to date. `None` if it is.
    pub(super) fn update_from(&self, have: Option<u64>) -> Option<Update> {
        let version = self.image.version;
        if have >= Some(version) {
            return None;
        }
        let first =
            have.and_then(|have| self.recent.binary_search_by_key(&have, |&(from, _)| from).ok());
        let changes = match first {
            Some(first) => {
                self.recent.skip(first).iter().map(|(_, changes)| Changes::clone(changes)).collect()
            }
            None => vec![Changes::whole(&self.image)],
        };
        Some(Update { is_whole: first.is_none(), changes, version })
    }

    fn advance(&mut self, image: Image, changes: Changes) {
        self.recent_records += changes.len();
        self.recent.push_back((self.image.version, Arc::new(changes)));
        self.image = Arc::new(image);
        while self.recent_records > RECENT_RECORDS
            && let Some((_, oldest)) = self.recent.pop_front()
        {
            self.recent_records -= oldest.len();
        }
    }
}

pub(super) struct Machine {
    snapshots: Snapshots,
    applied: SnapshotMetaOf<Types>,
    state: watch::Sender<Applied>,
}

#[derive(Clone)]
struct Snapshots {
    store: RaftStore,
    /// The last entry in the stored snapshot.
    stored: Arc<Mutex<Option<LogIdOf<Types>>>>,
}

impl Snapshots {
    /// A snapshot that was being built while a newer one was installed must not replace that one.
    async fn save(&self, snapshot: &Snapshot) -> io::Result<()> {
        let mut stored = self.stored.lock().await;
        if snapshot.meta.last_log_id >= *stored {
            self.store.put(SNAPSHOT, snapshot).await?;
            *stored = snapshot.meta.last_log_id;
        }
        Ok(())
    }
}

impl Machine {
    pub(super) async fn open(store: RaftStore) -> io::Result<Self> {
        let snapshots = Snapshots { store, stored: Arc::default() };
        let mut machine =
            Self { snapshots, applied: Default::default(), state: Default::default() };
        if let Some(snapshot) = machine.get_current_snapshot().await? {
            machine.restore(snapshot)?;
        }
        Ok(machine)
    }

    pub(super) fn watch(&self) -> watch::Receiver<Applied> {
        self.state.subscribe()
    }

    fn image(&self) -> Arc<Image> {
        self.state.borrow().image.clone()
    }

    fn restore(&mut self, snapshot: Snapshot) -> io::Result<()> {
        let (image, meta) = unpack(snapshot)?;
        self.applied = meta;
        self.state.send_replace(Applied { image: Arc::new(image), ..Applied::default() });
        Ok(())
    }

    /// Skips a decision that another leader's has overtaken, and says whether this one applied.
    fn decide(&self, changes: Changes, index: u64) -> io::Result<bool> {
        let Some(next) = next_image(&self.image(), changes.clone(), index)? else {
            return Ok(false);
        };
        self.state.send_modify(|state| state.advance(next, changes));
        Ok(true)
    }
}

fn unpack(Snapshot { meta, snapshot }: Snapshot) -> io::Result<(Image, SnapshotMetaOf<Types>)> {
    let version = snapshot.made_from.unwrap_or(meta.last_log_id.map_or(0, |id| id.index));
    Ok((snapshot.apply_to(Image::default(), version).map_err(damaged)?, meta))
}

/// `None` if the changes were made from another image.
fn next_image(image: &Image, changes: Changes, index: u64) -> io::Result<Option<Image>> {
    if changes.made_from.is_some_and(|version| version != image.version) {
        return Ok(None);
    }
    changes.apply_to(image.clone(), index).map(Some).map_err(damaged)
}

/// The state after every entry of a store that no node has open, committed or not.
pub(super) fn replay(store: &(dyn Store + 'static)) -> io::Result<(Image, SnapshotMetaOf<Types>)> {
    let snapshot = log_store::read_snapshot(store)?;
    let (mut image, mut meta) = snapshot.map(unpack).transpose()?.unwrap_or_default();
    log_store::for_each_entry(store, meta.last_log_id, |entry| {
        meta.last_log_id = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(changes) => {
                if let Some(next) = next_image(&image, changes, entry.log_id.index)? {
                    image = next;
                }
            }
            EntryPayload::Membership(membership) => {
                meta.last_membership = StoredMembership::new(Some(entry.log_id), membership);
            }
        }
        Ok(())
    })?;
    Ok((image, meta))
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Changes;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            let is_applied = match entry.payload {
                EntryPayload::Blank => true,
                EntryPayload::Normal(changes) => self.decide(changes, entry.log_id.index)?,
                EntryPayload::Membership(membership) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), membership);
                    true
                }
            };
            if let Some(responder) = responder {
                responder.send(is_applied);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        let image = self.image();
        SnapshotBuilder { snapshots: self.snapshots.clone(), meta: self.applied.clone(), image }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        image: Changes,
    ) -> io::Result<()> {
        let snapshot = Snapshot { meta: meta.clone(), snapshot: image };
        self.snapshots.save(&snapshot).await?;
        self.restore(snapshot)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.snapshots.store.get(SNAPSHOT).await
    }
}

pub(super) struct SnapshotBuilder {
    snapshots: Snapshots,
    meta: SnapshotMetaOf<Types>,
    image: Arc<Image>,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Changes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let snapshot = Snapshot { meta: self.meta.clone(), snapshot: Changes::whole(&self.image) };
        self.snapshots.save(&snapshot).await?;
        Ok(snapshot)
    }
}
