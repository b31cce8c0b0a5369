//! What the bucket holds beside records. A *document* is a Protocol Buffers message, followed by its
//! CRC-32C. Add fields, and never reuse a tag.

use anyhow::{Context, ensure};
use bytes::Bytes;
use prost::Message;

use super::Backups;
use crate::cluster::metadata::{Changes, Image, Record, SecurityRecord, SnapshotId};
use crate::storage::remote::{Folder, checksum};

#[derive(Message)]
pub(super) struct Snapshot {
    /// In milliseconds since 1970.
    #[prost(int64, tag = "1")]
    pub(super) time: i64,
    #[prost(message, required, tag = "2")]
    pub(super) records: Changes,
}

/// The records of `image` that a restore uses. Whoever can read the bucket can read these, so they
/// have no password, key or token. A SCRAM user is there as a salted hash.
pub(super) fn saved_records(image: &Image) -> Vec<Record> {
    let mut records = image.to_records();
    records.retain(|record| match record {
        Record::Security(record) => matches!(
            record,
            SecurityRecord::Credential(..) | SecurityRecord::Acl(_) | SecurityRecord::Quotas(..)
        ),
        _ => matches!(
            record,
            Record::Level(_)
                | Record::Cluster(_)
                | Record::BrokerSettings(None, _)
                | Record::GroupSettings(..)
                | Record::Subscription(..)
                | Record::Topic { .. }
                | Record::Partition(..)
                | Record::RemoteLog(_)
        ),
    });
    records
}

pub(super) fn snapshot_key(folder: Folder, id: SnapshotId) -> String {
    format!("{}/{:012}-{:016x}", folder.snapshots(), id.number, id.nonce)
}

fn parse_snapshot_name(name: &str) -> Option<SnapshotId> {
    let (number, nonce) = name.split_once('-')?;
    Some(SnapshotId { number: number.parse().ok()?, nonce: u64::from_str_radix(nonce, 16).ok()? })
}

impl Backups {
    /// Oldest first.
    pub(super) async fn list_snapshots(&self, folder: Folder) -> anyhow::Result<Vec<SnapshotId>> {
        let names = self.bucket.list(&folder.snapshots()).await?;
        Ok(names.iter().filter_map(|name| parse_snapshot_name(name)).collect())
    }

    /// `build` runs on a thread that serves no requests.
    pub(super) async fn put_document<M: Message>(
        &self,
        key: &str,
        build: impl FnOnce() -> M + Send + 'static,
    ) -> anyhow::Result<()> {
        let pieces = self.env.side_job(|| {
            let body = build().encode_to_vec();
            let trailer = Bytes::copy_from_slice(&checksum(&body).to_be_bytes());
            vec![body.into(), trailer]
        });
        Ok(self.bucket.put(key, pieces.await).await?)
    }

    /// The outer error is the store's, and the inner one says that the document is damaged.
    pub(super) async fn get_document<M: Message + Default + 'static>(
        &self,
        key: &str,
    ) -> std::io::Result<anyhow::Result<M>> {
        let bytes = self.bucket.get(key, None).await?;
        let document = self.env.side_job(move || {
            let (body, trailer) = bytes.split_last_chunk().context("it is too short")?;
            ensure!(checksum(body).to_be_bytes() == *trailer, "its checksum does not match");
            Ok(M::decode(body)?)
        });
        Ok(document.await.with_context(|| format!("{key} is damaged")))
    }
}
