//! The last step of a promotion: makes the sealing topics writable once their leaders have aborted
//! all open transactions.

use std::time::Duration;

use tokio::time::sleep;

use crate::cluster::metadata::Image;
use crate::mirror::Context;
use crate::protocol::mirror::{ReportRequest, Stage, TopicEpochs, Update};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) async fn run(cx: &Context) {
    let mut views = cx.broker.partitions.watch_views();
    while let Some(mut image) = views.next().await.map(|view| view.image.clone()) {
        while image.topics_of(cx.id).any(|(_, origin)| origin.stage() == Stage::Sealing) {
            promote_sealed(cx, &image).await;
            sleep(POLL_INTERVAL).await;
            image = cx.broker.image();
        }
    }
}

async fn promote_sealed(cx: &Context, image: &Image) {
    let Some(mirror) = cx.mirror_in(image) else { return };
    let reports = cx.broker.gather(mirror, ReportRequest::default()).await;
    let sealed = image.topics_of(cx.id).filter_map(|(topic, _)| {
        let reports = topic.partitions_by_id().map(|(id, _)| reports.partitions.get(&id));
        let epochs = reports.map(|it| it.filter(|it| it.is_sealed).map(|it| it.leader_epoch));
        Some(TopicEpochs { topic: topic.id.into(), leader_epochs: epochs.collect::<Option<_>>()? })
    });
    let sealed = Vec::from_iter(sealed);
    if !sealed.is_empty() {
        // Without a controller the topics stay as they are, and the caller tries again.
        let _ = cx.update(Update { sealed, ..Update::default() }).await;
    }
}
