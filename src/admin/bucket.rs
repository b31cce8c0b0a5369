//! Tiered storage as an operator sees it: its status, and backups in the bucket.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde::Serialize;

use super::reset::OffsetReset;
use super::{Admin, Error, Result, check_code, wire};
use crate::base::types::Address;
use crate::protocol::bucket::{
    Backup, BrokerStatus, Call, GroupOffsets, Reply, Request, RestoreRequest, Restored, TieredTopic,
};
use crate::protocol::extensions::PrivateApi;

#[derive(Default, Serialize)]
pub(crate) struct BucketStatus {
    pub(crate) brokers: Vec<BrokerStatus>,
    pub(crate) topics: Vec<TieredTopic>,
    /// The brokers that count as up, but have not answered.
    pub(crate) unreachable: Vec<i32>,
}

impl Admin {
    pub(crate) async fn bucket_status(&self, has_topics: bool) -> Result<BucketStatus> {
        let brokers = self.klamm_brokers("tiered storage").await?;
        let asking =
            brokers.iter().map(|(_, it)| self.call_bucket(it, Request::Status(has_topics)));
        let mut status = BucketStatus::default();
        for ((id, _), reply) in brokers.iter().zip(join_all(asking).await) {
            match reply {
                Ok(reply) => status.brokers.extend(reply.status),
                Err(Error::Unreachable(_)) => status.unreachable.push(*id),
                Err(error) => return Err(error),
            }
        }
        for broker in &mut status.brokers {
            status.topics = std::mem::take(&mut broker.topics);
        }
        Ok(status)
    }

    /// Brings the backup up to date with all that is committed now.
    pub(crate) async fn sync_bucket(&self) -> Result<()> {
        let brokers = self.klamm_brokers("tiered storage").await?;
        // A new cluster uploads nothing before its first snapshot.
        self.call_bucket(&brokers[0].1, Request::Snapshot(true)).await?;
        let uploads = brokers.iter().map(|(_, it)| self.call_bucket(it, Request::Upload(())));
        join_all(uploads).await.into_iter().try_for_each(|reply| reply.map(drop))?;
        self.call_bucket(&brokers[0].1, Request::Snapshot(false)).await.map(drop)
    }

    pub(crate) async fn list_backups(&self) -> Result<Vec<Backup>> {
        let brokers = self.klamm_brokers("tiered storage").await?;
        Ok(self.call_bucket(&brokers[0].1, Request::ListBackups(())).await?.backups)
    }

    /// The result has the offsets that this call has committed.
    pub(crate) async fn restore_from_bucket(&self, request: RestoreRequest) -> Result<Restored> {
        let brokers = self.klamm_brokers("tiered storage").await?;
        let reply = self.call_bucket(&brokers[0].1, Request::Restore(request)).await?;
        let mut restored = reply.restored.unwrap_or_default();
        for mut group in std::mem::take(&mut restored.groups) {
            match self.restore_group(&mut group).await {
                Ok(()) if group.offsets.is_empty() => {}
                Ok(()) => restored.groups.push(group),
                Err(error) => restored.problems.push(format!("group {}: {error}", group.group)),
            }
        }
        Ok(restored)
    }

    /// Commits the offsets for which the group has none here, and removes the others from `saved`.
    async fn restore_group(&self, saved: &mut GroupOffsets) -> Result<()> {
        let current =
            self.find_group(&saved.group).await?.map(|it| it.partitions).unwrap_or_default();
        let committed = current.iter().filter(|it| it.committed.is_some());
        let committed = BTreeSet::from_iter(committed.map(|it| (&it.topic, it.partition)));
        saved.offsets.retain(|it| !committed.contains(&(&it.topic, it.partition)));
        if saved.offsets.is_empty() {
            return Ok(());
        }
        if saved.is_share_group {
            let moves = saved.offsets.iter().map(|it| OffsetReset {
                topic: it.topic.clone(),
                partition: it.partition,
                from: None,
                to: it.offset,
            });
            return self.reset_share_group(&saved.group, &Vec::from_iter(moves)).await;
        }
        let offsets =
            saved.offsets.iter().map(|it| (&*it.topic, it.partition, it.offset, &*it.metadata));
        self.commit_with_metadata(&saved.group, offsets).await
    }

    async fn call_bucket(&self, address: &Address, request: Request) -> Result<Reply> {
        let call = (PrivateApi::Bucket, &Call { request: Some(request) });
        let reply: Reply = self.pool.call_private(address, call, self.timeout).await?;
        check_code(reply.error_code as i16, Some(&wire(&reply.error_message)))?;
        Ok(reply)
    }
}
