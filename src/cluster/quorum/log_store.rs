//! Raft's log, vote and snapshot, in a store of their own.
//!
//! Invariant: whatever Raft's safety rests on is synced to disk before openraft hears that it is
//! written.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Bound, ControlFlow, RangeBounds};
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotOf, VoteOf};
use openraft::{EntryPayload, LogState, RaftLogReader};

use super::Types;
use super::format::Stored;
use crate::base::env::{Env, when_testing_without};
use crate::base::types::{BrokerId, TopicId};
use crate::cluster::metadata::{Changes, Image};
use crate::storage::store::{Family, Store, WriteBatch};

// Keys of the `state` family. The `log` family holds each entry under its big-endian index.
const RAFT_ID: &[u8] = b"raft-id";
const JOINED: &[u8] = b"joined";
const REPLACED: &[u8] = b"replaced";
const VOTE: &[u8] = b"vote";
const COMMITTED: &[u8] = b"committed";
const PURGED: &[u8] = b"purged";
pub(super) const SNAPSHOT: &[u8] = b"snapshot";

#[derive(Clone)]
pub(super) struct RaftStore {
    env: Env,
    pub(super) store: Arc<dyn Store>,
}

impl RaftStore {
    pub(super) fn new(env: Env, store: Arc<dyn Store>) -> Self {
        Self { env, store }
    }

    /// This store's Raft id, which is drawn at random on first use.
    pub(super) async fn raft_id(&self, node: BrokerId) -> io::Result<u64> {
        if let Some(id) = self.get(RAFT_ID).await? {
            return Ok(id);
        }
        let mut id = self.env.random() as u64;
        when_testing_without!(FreshRaftId, { id = node.0 as u64 });
        self.put(RAFT_ID, &id).await?;
        Ok(id)
    }

    /// Whether this Raft id has ever been a voter.
    pub(super) async fn has_joined(&self) -> io::Result<bool> {
        Ok(self.get::<u64>(JOINED).await?.is_some())
    }

    pub(super) async fn note_joined(&self) -> io::Result<()> {
        self.put(JOINED, &1).await
    }

    /// Whether a recovery is known to have formed a new quorum without this Raft id.
    pub(super) async fn is_replaced(&self) -> io::Result<bool> {
        Ok(self.get::<u64>(REPLACED).await?.is_some())
    }

    pub(super) async fn note_replaced(&self) -> io::Result<()> {
        self.put(REPLACED, &1).await
    }

    pub(super) async fn get<T: Stored>(&self, key: &'static [u8]) -> io::Result<Option<T>> {
        self.run(move |store| {
            store.get(Family::State, key)?.map(|bytes| T::decode(&bytes)).transpose()
        })
        .await
    }

    pub(super) async fn put(
        &self,
        key: &'static [u8],
        value: &(impl Stored + Sync),
    ) -> io::Result<()> {
        self.write_synced(state_write(key, value)).await
    }

    pub(super) async fn flush(&self) -> io::Result<()> {
        self.run(|store| store.flush()).await
    }

    async fn write_synced(&self, write: WriteBatch) -> io::Result<()> {
        self.run(move |store| store.write_synced(&write)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(Arc<dyn Store>) -> T + Send + 'static,
    ) -> T {
        let store = self.store.clone();
        self.env.blocking(move || job(store)).await
    }
}

/// The name of every topic that a store mentions, for the tools that read data directories while
/// the node is stopped.
pub(crate) fn topic_names(
    store: &(dyn Store + 'static),
) -> io::Result<BTreeMap<TopicId, Arc<str>>> {
    let mut names = BTreeMap::new();
    if let Some(snapshot) = read_snapshot(store)? {
        names.extend(snapshot.snapshot.new_topics());
    }
    for_each_entry(store, None, |entry| {
        if let EntryPayload::Normal(changes) = entry.payload {
            names.extend(changes.new_topics());
        }
        Ok(())
    })?;
    Ok(names)
}

/// The metadata in a store, for the tools that read a backup.
pub(crate) fn stored_image(store: &(dyn Store + 'static)) -> io::Result<Image> {
    Ok(super::state_machine::replay(store)?.0)
}

pub(super) fn read_snapshot(store: &dyn Store) -> io::Result<Option<SnapshotOf<Types, Changes>>> {
    store.get(Family::State, SNAPSHOT)?.map(|bytes| Stored::decode(&bytes)).transpose()
}

pub(super) fn for_each_entry(
    store: &(dyn Store + 'static),
    after: Option<LogIdOf<Types>>,
    mut visit: impl FnMut(EntryOf<Types>) -> io::Result<()>,
) -> io::Result<()> {
    store.try_scan(Family::Log, &index_after(after)[..]..&[0xff; 8], |_, value| {
        visit(Stored::decode(value)?).map(ControlFlow::Continue)
    })
}

/// Replaces everything in a store with `snapshot`, for the recovery of a quorum. The store takes
/// the Raft id of the leader that wrote the last entry of the snapshot.
pub(super) fn start_over(
    store: &(dyn Store + 'static),
    snapshot: &SnapshotOf<Types, Changes>,
) -> io::Result<()> {
    let last = snapshot.meta.last_log_id.ok_or(io::ErrorKind::InvalidInput)?;
    let term = last.leader_id.term;
    let raft_id = last.leader_id.node_id;
    let mut write = WriteBatch::default();
    write.delete_range(Family::Log, &[0; 8][..]..&[0xff; 8]);
    write.delete(Family::State, REPLACED);
    for (key, value) in [
        (RAFT_ID, raft_id.encode()),
        (JOINED, 1.encode()),
        (VOTE, VoteOf::<Types>::new(term, raft_id).encode()),
        (COMMITTED, last.encode()),
        (PURGED, last.encode()),
        (SNAPSHOT, snapshot.encode()),
    ] {
        write.put(Family::State, key, &[&value]);
    }
    store.write_synced(&write)
}

fn state_write(key: &[u8], value: &impl Stored) -> WriteBatch {
    let mut write = WriteBatch::default();
    write.put(Family::State, key, &[&value.encode()]);
    write
}

fn index_after(id: Option<LogIdOf<Types>>) -> [u8; 8] {
    id.map_or(0, |id| id.index + 1).to_be_bytes()
}

impl RaftLogReader<Types> for RaftStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(&index) => index,
            Bound::Excluded(&index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&index) => index.saturating_add(1),
            Bound::Excluded(&index) => index,
            Bound::Unbounded => u64::MAX,
        };
        self.run(move |store| {
            let mut entries = Vec::new();
            store.try_scan(
                Family::Log,
                &start.to_be_bytes()[..]..&end.to_be_bytes(),
                |_, value| {
                    entries.push(Stored::decode(value)?);
                    Ok(ControlFlow::Continue(()))
                },
            )?;
            Ok(entries)
        })
        .await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.get(VOTE).await
    }
}

impl RaftLogStorage<Types> for RaftStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.get(PURGED).await?;
        let last = self.run(|store| store.last(Family::Log, &[0; 8][..]..&[0xff; 8])).await?;
        let last = last.map(|bytes| EntryOf::<Types>::decode(&bytes)).transpose()?;
        Ok(LogState {
            last_purged_log_id,
            last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.put(VOTE, vote).await
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        let Some(committed) = committed else { return Ok(()) };
        // This write needs no sync. If it is lost, the node restarts with an older image. As a
        // leader it confirms its image with a majority before anyone sees it.
        let write = state_write(COMMITTED, &committed);
        self.run(move |store| store.write(&write)).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        self.get(COMMITTED).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let mut write = WriteBatch::default();
        for entry in entries {
            write.put(Family::Log, &entry.log_id.index.to_be_bytes(), &[&entry.encode()]);
        }
        self.write_synced(write).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        let last = self.get_log_state().await?.last_log_id;
        let mut write = WriteBatch::default();
        write.delete_range(Family::Log, &index_after(last_kept)[..]..&index_after(last));
        self.write_synced(write).await
    }

    async fn purge(&mut self, last_purged: LogIdOf<Types>) -> io::Result<()> {
        let earlier = self.get(PURGED).await?;
        let mut write = state_write(PURGED, &last_purged);
        write.delete_range(Family::Log, &index_after(earlier)[..]..&index_after(Some(last_purged)));
        self.write_synced(write).await
    }
}
