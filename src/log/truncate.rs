//! Cuts off the end of a log, and rewinds everything that follows from its entries.

use std::io;
use std::ops::ControlFlow;

use super::format::{Entry, Keys, ReplicaId, put_number, state};
use super::replica::Replica;
use super::summary::Summary;
use super::{Log, LogDir, LogError};
use crate::env::Rule;
use crate::store::{Family, WriteBatch};
use crate::types::{LeaderEpoch, Offset};

impl Log {
    /// Removes every batch that reaches `offset` or further, durably. The caller must not append
    /// meanwhile.
    pub(crate) async fn truncate(
        &self,
        epoch: LeaderEpoch,
        offset: Offset,
    ) -> Result<(), LogError> {
        let turn = self.replica.truncating.clone().lock_owned().await;
        let end = self.replica.head_in(epoch)?.summary.end;
        self.stored_up_to(end).await?;
        if offset >= end {
            return Ok(());
        }
        let replica = self.replica.clone();
        let cut = move |dir: &LogDir| {
            let _turn = turn;
            dir.truncate(&replica, offset)
        };
        self.dir.blocking(cut).await
    }
}

impl LogDir {
    fn truncate(&self, replica: &Replica, offset: Offset) -> io::Result<()> {
        let id = replica.id;
        let _no_checkpoint = self.durability.store_sync.lock();
        self.durability.forget_checkpoint(id);

        // A checkpoint covers committed records only, so just an unclean election cuts below it.
        let mut write = WriteBatch::default();
        let mut summary = Summary::load(&*self.store, id)?;
        if summary.end > offset {
            write.delete(Family::State, &state::checkpoint(id));
            summary = Summary::default();
        }
        let checkpointed = summary.batches;
        let kept = Keys(id.entry_key(summary.end), id.entry_key(offset.max(summary.end)));
        self.store.try_scan(Family::Log, kept.range(), |_, value| {
            let entry = Entry::parse(value)?;
            summary.apply(&entry.header, entry.appended_at);
            Ok(ControlFlow::Continue(()))
        })?;

        delete_after(&mut write, id, &summary);
        let committed = replica.committed().min(summary.end);
        put_number(&mut write, Family::State, state::commit_mark(id), committed.0 as u64);
        self.store.write_synced(&write)?;

        replica.tail.clear();
        let reach = summary.reach();
        let mut head = replica.head.lock();
        if !Rule::RewindProducerState.holds() {
            std::mem::swap(&mut summary.producers, &mut head.summary.producers);
        }
        head.rewind(summary, checkpointed);
        replica.stored.send_modify(|stored| {
            stored.ceiling = Some(committed);
            stored.move_to(reach);
        });
        Ok(())
    }
}

/// Deletes the entries that `summary` does not cover.
pub(super) fn delete_after(write: &mut WriteBatch, id: ReplicaId, summary: &Summary) {
    let end = id.keys().1;
    write.delete_range(Family::Log, Keys(id.entry_key(summary.end), end).range());
    write.delete_range(Family::Time, Keys(id.time_key(summary.max_timestamp), end).range());
}
