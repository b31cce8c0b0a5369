//! Raft's state machine: the image. It lives in memory, and a restart rebuilds it from the last
//! snapshot and the log.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use tokio::sync::{Mutex, watch};

use super::log_store::{RaftStore, SNAPSHOT};
use super::{Changes, Types};
use crate::metadata::Image;
use crate::store::damaged;

type Snapshot = SnapshotOf<Types, Changes>;

pub(super) struct Machine {
    snapshots: Snapshots,
    applied: SnapshotMetaOf<Types>,
    image: watch::Sender<Arc<Image>>,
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
            Self { snapshots, applied: Default::default(), image: Default::default() };
        if let Some(snapshot) = machine.get_current_snapshot().await? {
            machine.restore(snapshot)?;
        }
        Ok(machine)
    }

    pub(super) fn watch_image(&self) -> watch::Receiver<Arc<Image>> {
        self.image.subscribe()
    }

    fn restore(&mut self, snapshot: Snapshot) -> io::Result<()> {
        self.applied = snapshot.meta;
        self.publish(Image::default(), snapshot.snapshot)
    }

    fn publish(&self, mut image: Image, changes: Changes) -> io::Result<()> {
        for record in changes.records {
            record.try_into().and_then(|record| image.apply(record)).map_err(damaged)?;
        }
        image.version = self.applied.last_log_id.map_or(0, |id| id.index);
        self.image.send_replace(Arc::new(image));
        Ok(())
    }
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
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(changes) => {
                    let image = Image::clone(&self.image.borrow());
                    self.publish(image, changes)?;
                }
                EntryPayload::Membership(membership) => {
                    self.applied.last_membership =
                        StoredMembership::new(Some(entry.log_id), membership);
                }
            }
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        let image = self.image.borrow().clone();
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
        let records = self.image.to_records().into_iter().map(Into::into).collect();
        let snapshot = Snapshot { meta: self.meta.clone(), snapshot: Changes { records } };
        self.snapshots.save(&snapshot).await?;
        Ok(snapshot)
    }
}
