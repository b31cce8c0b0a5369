//! Mirrors: their status, the commands that change them, and the comparison with their source.

use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::MetadataRequest;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::topics::leader_of;
use super::{Admin, Error, Result, check_code, only_result, wire};
use crate::base::types::Address;
use crate::protocol::extensions::{LINEAGE_TAG, PrivateApi};
use crate::protocol::mirror::{
    Call, Change, ChangeKind, CompareRequest, MirrorSettings, MirrorStatus, NewMirror, Preview,
    Reply, ReportRequest, Request,
};

/// The time left is estimated from two statuses that are this far apart.
const SAMPLE_TIME: Duration = Duration::from_secs(1);

/// What `check` has found in one partition.
#[derive(Default, Serialize)]
pub(crate) struct CheckedPartition {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) matching: u64,
    /// Records that compaction has removed from one side only.
    pub(crate) compacted: u64,
    /// How many offsets the source had beyond the end here, when the check began.
    pub(crate) lag: u64,
    pub(crate) difference: Option<String>,
}

impl Admin {
    /// The status of one mirror, or with `None` of all. If there is lag, this takes a second, to see
    /// how fast that shrinks.
    pub(crate) async fn mirrors(&self, name: Option<&str>) -> Result<Vec<MirrorStatus>> {
        let began = Instant::now();
        let earlier = self.mirror_statuses(name, false).await?;
        if !earlier.iter().flat_map(|it| &it.topics).any(|topic| topic.lag > Some(0)) {
            return Ok(earlier);
        }
        sleep(SAMPLE_TIME).await;
        let elapsed = began.elapsed();
        let mut statuses = self.mirror_statuses(name, false).await?;
        for status in &mut statuses {
            if let Some(earlier) = earlier.iter().find(|it| it.name == status.name) {
                estimate_time_left(status, earlier, elapsed);
            }
        }
        Ok(statuses)
    }

    /// The status at once. See [`ReportRequest::refreshes`].
    pub(crate) async fn mirror(&self, name: &str, refreshes: bool) -> Result<MirrorStatus> {
        only_result(self.mirror_statuses(Some(name), refreshes).await?)
    }

    pub(super) async fn mirror_statuses(
        &self,
        name: Option<&str>,
        refreshes: bool,
    ) -> Result<Vec<MirrorStatus>> {
        let request = Request::Status(ReportRequest { refreshes });
        Ok(self.call_mirror(name.unwrap_or_default(), request).await?.statuses)
    }

    pub(crate) async fn preview_mirror(&self, settings: MirrorSettings) -> Result<Preview> {
        Ok(self.call_mirror("", Request::Preview(settings)).await?.preview.unwrap_or_default())
    }

    pub(crate) async fn create_mirror(&self, name: &str, settings: MirrorSettings) -> Result<()> {
        let id = (self.pool.env.random() as u64).max(1);
        let new = NewMirror { id, settings, source_cluster: String::new() };
        self.change_mirror(name, ChangeKind::Create(new)).await
    }

    pub(crate) async fn change_mirror(&self, name: &str, change: ChangeKind) -> Result<()> {
        self.call_mirror(name, Request::Change(Change { kind: Some(change) })).await?;
        Ok(())
    }

    /// Compares one partition with the source's, up to where both ended when this began.
    pub(crate) async fn check_mirrored(
        &self,
        mirror: &str,
        topic: &str,
        index: i32,
    ) -> Result<CheckedPartition> {
        let mut checked =
            CheckedPartition { topic: topic.to_owned(), partition: index, ..Default::default() };
        let mut from = 0;
        let mut end = None;
        loop {
            let request = CompareRequest { topic: topic.to_owned(), index, from };
            let call = Call { mirror: mirror.to_owned(), request: Some(Request::Compare(request)) };
            let reply = self.retry(|| async {
                let described = self.ask_for_topic(topic).await?.select(&[index])?;
                let address = self.address_of(leader_of(&described.partitions[0])?).await?;
                self.ask_about_mirror(&address, &call).await
            });
            let part = reply.await?.comparison.unwrap_or_default();
            if end.is_none() {
                checked.lag = part.source_end.saturating_sub(part.high_watermark).max(0) as u64;
                if part.high_watermark > part.source_end {
                    let ends =
                        format!("{} here, and {} there", part.high_watermark, part.source_end);
                    checked.difference =
                        Some(format!("the log ends after the source's: at {ends}"));
                }
            }
            checked.matching += part.matching;
            checked.compacted += part.compacted;
            let end = *end.get_or_insert(part.high_watermark.min(part.source_end));
            if part.difference.is_some() || part.next >= end || part.next <= from {
                checked.difference = part.difference.or(checked.difference);
                return Ok(checked);
            }
            from = part.next;
        }
    }

    async fn call_mirror(&self, name: &str, request: Request) -> Result<Reply> {
        let call = Call { mirror: name.to_owned(), request: Some(request) };
        self.retry(|| async {
            let has_mirrors = self.has_private_apis().await?;
            let address = self.addresses.lock()[0].clone();
            if !has_mirrors {
                let message =
                    format!("{address} has no mirrors; name a broker of the klamm cluster");
                return Err(Error::Refused { code: Code::UnsupportedVersion, message });
            }
            self.ask_about_mirror(&address, &call).await
        })
        .await
    }

    /// Another kind of broker would close the connection on a private API, without a reason.
    pub(super) async fn has_private_apis(&self) -> Result<bool> {
        let request = MetadataRequest::default()
            .with_topics(Some(Vec::new()))
            .with_unknown_tagged_field(LINEAGE_TAG, Default::default());
        Ok(self.metadata(request).await?.unknown_tagged_fields.contains_key(&LINEAGE_TAG))
    }

    async fn ask_about_mirror(&self, address: &Address, call: &Call) -> Result<Reply> {
        let call = (PrivateApi::Mirror, call);
        let reply: Reply = self.pool.call_private(address, call, self.timeout).await?;
        check_code(reply.error_code as i16, Some(&wire(&reply.error_message)))?;
        Ok(reply)
    }
}

/// Fills in each topic's time left, from how far its lag has shrunk in the time since `earlier`.
pub(crate) fn estimate_time_left(
    status: &mut MirrorStatus,
    earlier: &MirrorStatus,
    since: Duration,
) {
    for topic in &mut status.topics {
        // Both lists are sorted by name.
        let found = earlier.topics.binary_search_by(|it| it.name.cmp(&topic.name));
        let earlier_lag = found.ok().and_then(|position| earlier.topics[position].lag);
        topic.seconds_left = match topic.lag.zip(earlier_lag) {
            Some((lag, earlier_lag)) if 0 < lag && lag < earlier_lag => {
                Some((since.as_secs_f64() * lag as f64 / (earlier_lag - lag) as f64).ceil() as u64)
            }
            _ => None,
        };
    }
}
