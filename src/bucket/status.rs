//! The state of tiered storage on one broker, for `klamm status`, `klamm storage status` and the
//! metrics.

use super::Backups;
use crate::base::types::BrokerId;
use crate::cluster::metadata::{Image, Topic};
use crate::config::is_tiered;
use crate::protocol::bucket::{BrokerStatus, Fault, TieredPartition, TieredTopic};
use crate::storage::remote::Work;

/// Uploads count as failing once records have waited for this many upload intervals.
const MAX_WAITING_INTERVALS: u32 = 3;
/// Nor do they sooner than this, however short the interval is.
const MIN_WAIT: std::time::Duration = std::time::Duration::from_secs(10);

/// `backups` is `None` on a broker that has no bucket.
pub(crate) fn status(
    broker: BrokerId,
    backups: Option<&Backups>,
    image: &Image,
    has_topics: bool,
) -> BrokerStatus {
    let tiered = || image.topics.values().filter(|topic| is_tiered(&topic.overrides));
    let mut status = BrokerStatus {
        broker: broker.0,
        backup: image.tiers.folder.as_ref().map(|state| state.folder().to_string()),
        ..BrokerStatus::default()
    };
    if has_topics {
        status.topics = tiered().map(|topic| describe_topic(image, topic)).collect();
        status.topics.sort_by(|one, other| one.name.cmp(&other.name));
    }
    let fault = |kind: &str, cause| Fault { kind: kind.to_owned(), cause };
    let Some(Backups { settings, uploads, bucket, .. }) = backups else {
        // No topic is tiered unless some broker has had a bucket.
        if image.tiers.folder.is_some() && tiered().next().is_some() {
            let cause = "topics are tiered, but the broker has no remote.log.storage.url";
            status.faults.push(fault(Work::Upload.name(), cause.to_owned()));
        }
        return status;
    };

    let backlog = uploads.backlog();
    let waited = backlog.since.map(|since| since.elapsed()).unwrap_or_default();
    status.url = Some(settings.url.clone());
    status.pending_bytes = backlog.bytes;
    status.pending_ms = waited.as_millis() as u64;
    let mut faults = bucket.faults();
    if waited > MIN_WAIT.max(settings.upload_interval * MAX_WAITING_INTERVALS) {
        let cause =
            format!("the store is too slow; records have waited for {} s", waited.as_secs());
        faults.entry(Work::Upload).or_insert(cause);
    }
    status.faults.extend(faults.into_iter().map(|(work, cause)| fault(work.name(), cause)));
    // Damage no longer matters once retention or DeleteRecords has passed it.
    if let Some((object, key)) = bucket.damage()
        && let Some((&id, _)) = image
            .tiers
            .logs
            .iter()
            .find(|(_, log)| log.segments.iter().any(|it| it.object == object))
    {
        let cause =
            format!("{key} is damaged or missing, and has records of {}", image.partition_name(id));
        status.faults.push(fault("damage", cause));
    }
    status
}

pub(super) fn describe_topic(image: &Image, topic: &Topic) -> TieredTopic {
    let own_folder = image.tiers.folder.as_ref().map(|state| state.folder());
    let mut described = TieredTopic { name: topic.name.to_string(), ..TieredTopic::default() };
    for (id, _) in topic.partitions_by_id() {
        let log = image.tiers.logs.get(&id).cloned().unwrap_or_default();
        let borrowed = log.segments.iter().filter(|it| Some(it.object.folder()) != own_folder);
        described.bytes += log.bytes();
        described.borrowed_bytes += borrowed.map(|segment| segment.bytes).sum::<u64>();
        let offsets = TieredPartition { partition: id.index, start: log.start.0, end: log.end().0 };
        described.partitions.push(offsets);
    }
    described
}
