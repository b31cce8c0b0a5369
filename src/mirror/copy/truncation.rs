//! Truncates the logs that have diverged from the source's, and empties those whose end is out of
//! the source's range.
//!
//! Invariant: the metadata records a truncation before it is made, since the log will not show it afterwards.

use super::fetcher::Fetcher;
use super::replica::Hindrance;
use crate::base::types::Offset;
use crate::mirror::source::{End, Source};
use crate::protocol::mirror::{OffsetRange, Update};

impl Fetcher {
    pub(super) async fn truncate_diverged(&mut self) -> anyhow::Result<()> {
        let diverged = std::mem::take(&mut self.diverged);
        if diverged.is_empty() {
            return Ok(());
        }
        let mut truncations = Vec::new();
        for (id, offset) in &diverged {
            let partition = &self.replicas[id].route.partition;
            let (topic, end) = (partition.id().topic.into(), partition.end_and_epoch().0);
            truncations.push(OffsetRange { topic, index: id.index, start: offset.0, end: end.0 });
        }
        self.cx.update(Update { truncations, ..Update::default() }).await?;
        let image = self.cx.broker.image();
        for (id, offset) in diverged {
            let partition = &self.replicas[&id].route.partition;
            if let Err(error) = partition.truncate_mirrored(&image, offset).await {
                self.handle(id, error.into());
            }
        }
        Ok(())
    }

    /// Has each log that ends outside the source's begin again, where that loses no record unnoticed.
    pub(super) async fn resolve_out_of_range(&mut self, source: &Source) -> anyhow::Result<()> {
        let ids = std::mem::take(&mut self.out_of_range);
        if ids.is_empty() {
            return Ok(());
        }
        let routes = ids.iter().map(|id| &self.replicas[id].route);
        let asked = routes.map(|it| (it.topic.clone(), it.source.index, it.source_epoch));
        let asked = Vec::from_iter(asked);
        let starts = source.offsets(self.broker, &asked, End::Earliest).await?;
        let ends = source.offsets(self.broker, &asked, End::Latest).await?;

        let mut restarts = Vec::new();
        let mut gaps = Vec::new();
        for (id, (topic, index, _)) in ids.into_iter().zip(asked) {
            let key = (topic, index);
            let partition = &self.replicas[&id].route.partition;
            let (end, _) = partition.end_and_epoch();
            let is_empty = partition.log_start_offset() == end;
            match starts.get(&key).zip(ends.get(&key)) {
                Some((&start, _)) if start > end => {
                    let topic = partition.id().topic.into();
                    let gap = OffsetRange { topic, index, start: end.0, end: start.0 };
                    gaps.extend(Some(gap).filter(|_| end > Offset(0)));
                    restarts.push((id, start));
                }
                Some((&start, &source_end)) if is_empty && source_end < end => {
                    restarts.push((id, start));
                }
                _ => {
                    let problem = "the source's leader does not know this log's last record; if \
                                   the source was restored from a backup, delete the topic here \
                                   to copy it again";
                    self.is_outdated.notify_one();
                    self.handle(id, Hindrance::stopped(problem));
                }
            }
        }
        if !gaps.is_empty() {
            let partitions = gaps.len();
            self.cx.update(Update { gaps, ..Update::default() }).await?;
            let mirror = &self.cx.name;
            tracing::warn!(
                mirror,
                partitions,
                "the source deleted records before they were copied"
            );
        }
        for (id, start) in restarts {
            if let Err(error) = self.replicas[&id].route.partition.restart_mirrored(start).await {
                self.handle(id, error.into());
            }
        }
        Ok(())
    }
}
