//! Raft's state machine, whose state is the metadata image.
//!
//! The image lives in memory, and a restart rebuilds it from the last snapshot and the log. The
//! most recent changes are kept beside it, so that a broker can be sent only those that it lacks.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use tokio::sync::{Mutex, watch};

use super::Types;
use super::calls::MetadataUpdate;
use super::log_store::{self, RaftStore, SNAPSHOT};
use crate::cluster::metadata::{Changes, Image};
use crate::storage::store::{Store, damaged};

type Snapshot = SnapshotOf<Types, Changes>;

/// A broker that is further behind than this many records gets a snapshot of the whole image.
const MAX_RECENT_RECORDS: usize = 20_000;

/// The image, and the changes that led up to it.
#[derive(Clone, Default)]
pub(super) struct AppliedState {
    pub(super) image: Arc<Image>,
    /// Oldest first, each with the version of the image that it applies to.
    recent: imbl::Vector<(u64, Arc<Changes>)>,
    recent_records: usize,
}

impl AppliedState {
    /// The update that brings a broker's image up to date. `None` if it is up to date already.
    pub(super) fn update_from(&self, broker_version: Option<u64>) -> Option<MetadataUpdate> {
        let version = self.image.version;
        if broker_version >= Some(version) {
            return None;
        }
        let first = broker_version.and_then(|broker_version| {
            self.recent.binary_search_by_key(&broker_version, |&(from, _)| from).ok()
        });
        let changes = match first {
            Some(first) => {
                self.recent.skip(first).iter().map(|(_, changes)| Changes::clone(changes)).collect()
            }
            None => vec![Changes::snapshot_of(&self.image)],
        };
        Some(MetadataUpdate { is_snapshot: first.is_none(), changes, version })
    }

    fn advance(&mut self, image: Image, changes: Changes) {
        self.recent_records += changes.len();
        self.recent.push_back((self.image.version, Arc::new(changes)));
        self.image = Arc::new(image);
        while self.recent_records > MAX_RECENT_RECORDS
            && let Some((_, oldest)) = self.recent.pop_front()
        {
            self.recent_records -= oldest.len();
        }
    }
}

pub(super) struct StateMachine {
    snapshots: Snapshots,
    applied: SnapshotMetaOf<Types>,
    state: watch::Sender<AppliedState>,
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

impl StateMachine {
    pub(super) async fn open(store: RaftStore) -> io::Result<Self> {
        let snapshots = Snapshots { store, stored: Arc::default() };
        let mut machine =
            Self { snapshots, applied: Default::default(), state: Default::default() };
        if let Some(snapshot) = machine.get_current_snapshot().await? {
            machine.restore(snapshot)?;
        }
        Ok(machine)
    }

    pub(super) fn watch(&self) -> watch::Receiver<AppliedState> {
        self.state.subscribe()
    }

    fn image(&self) -> Arc<Image> {
        self.state.borrow().image.clone()
    }

    fn restore(&mut self, snapshot: Snapshot) -> io::Result<()> {
        let (image, meta) = unpack(snapshot)?;
        self.applied = meta;
        self.state.send_replace(AppliedState { image: Arc::new(image), ..AppliedState::default() });
        Ok(())
    }

    /// Returns whether the decision applied. It is skipped if the image has changed since it was
    /// made, which can happen around a change of Raft leader.
    fn apply_decision(&self, changes: Changes, index: u64) -> io::Result<bool> {
        let Some(next) = next_image(&self.image(), changes.clone(), index)? else {
            return Ok(false);
        };
        self.state.send_modify(|state| state.advance(next, changes));
        Ok(true)
    }
}

/// The image's version is that of its last change, which can be older than the snapshot's last
/// entry.
fn unpack(Snapshot { meta, snapshot }: Snapshot) -> io::Result<(Image, SnapshotMetaOf<Types>)> {
    let version = snapshot.base_version.unwrap_or(meta.last_log_id.map_or(0, |id| id.index));
    Ok((snapshot.apply_to(Image::default(), version).map_err(damaged)?, meta))
}

/// `None` if the changes were decided against another version of the image.
fn next_image(image: &Image, changes: Changes, index: u64) -> io::Result<Option<Image>> {
    if changes.base_version.is_some_and(|version| version != image.version) {
        return Ok(None);
    }
    changes.apply_to(image.clone(), index).map(Some).map_err(damaged)
}

/// The image after every entry of a store, committed or not. No node may have the store open.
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

impl RaftStateMachine<Types> for StateMachine {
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
                EntryPayload::Normal(changes) => {
                    self.apply_decision(changes, entry.log_id.index)?
                }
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
        let snapshot =
            Snapshot { meta: self.meta.clone(), snapshot: Changes::snapshot_of(&self.image) };
        self.snapshots.save(&snapshot).await?;
        Ok(snapshot)
    }
}
