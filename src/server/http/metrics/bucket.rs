//! The series of tiered storage that are computed at each scrape. A broker has them if it has a
//! bucket, or should have one.

use super::page::{Labels, Page, gauge};
use crate::base::types::BrokerId;
use crate::cluster::metadata::Image;
use crate::protocol::bucket::BrokerStatus;
use crate::storage::remote::Work;

pub(super) fn write(page: &mut Page, status: &BrokerStatus, image: &Image) {
    if status.url.is_none() && status.faults.is_empty() {
        return;
    }
    let kinds = Work::ALL.map(Work::name).into_iter().chain(["damage"]);
    page.family(
        gauge("klamm_remote_failing", "1 while this kind of work with the object store fails."),
        kinds.map(|kind| {
            let is_failing = status.faults.iter().any(|fault| fault.kind == kind);
            (Labels::of("kind", kind), u8::from(is_failing).into())
        }),
    );
    page.one(
        gauge(
            "klamm_remote_pending_bytes",
            "About how much the led partitions have yet to upload.",
        ),
        status.pending_bytes as f64,
    );
    page.one(
        gauge("klamm_remote_pending_seconds", "How long the oldest of that has waited."),
        status.pending_ms as f64 / 1000.0,
    );
    let own = Some(BrokerId(status.broker));
    let led = image
        .tiers
        .logs
        .iter()
        .filter(|(id, _)| image.partition(**id).is_some_and(|it| it.leader == own));
    page.one(
        gauge("klamm_remote_bytes", "The size of the led partitions in the bucket."),
        led.map(|(_, log)| log.bytes()).sum::<u64>() as f64,
    );
    page.one(
        gauge("klamm_remote_segments", "The remote segments of the whole cluster."),
        image.tiers.segment_count as f64,
    );
}
