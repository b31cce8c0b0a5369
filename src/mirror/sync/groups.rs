//! Follows the committed offsets of the source's groups. `coordinator/group/mirrored.rs` decides which
//! of them may replace an offset here.
//!
//! Invariant: a copied offset never lies past the records that are here. A consumer that moves early
//! may read some records again, but skips none.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use futures_util::future::join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    ApiKey, CreateTopicsRequest, ListGroupsRequest, OffsetFetchRequest,
};
use kafka_protocol::protocol::Encodable;
use tokio::time::Instant;

use super::Findings;
use crate::admin::check_code;
use crate::base::env::when_testing_without;
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::base::types::{BrokerId, TopicId};
use crate::cluster::controller_client::creatable_topic;
use crate::cluster::quorum::calls::Forward;
use crate::coordinator::group::GroupError;
use crate::mirror::report::Reports;
use crate::mirror::source::{Layout, Source};
use crate::mirror::{CONTROLLER_TIMEOUT, Context, Mirrors};
use crate::protocol::mirror::{
    CopiedOffset, CopiedOffsets, GroupOffsets, Remark, ReportRequest, Request,
};

const GROUPS_PER_REQUEST: usize = 200;
/// Offsets that have not changed are sent again this often, in case they were refused or deleted.
const RESEND_INTERVAL: Duration = Duration::from_secs(60);
const CREATE_TOPICS_VERSION: i16 = 4;

#[derive(Default)]
pub(super) struct GroupCopier {
    /// For each group: the source's offsets, if its coordinator here has got them all unclamped.
    copied: BTreeMap<String, Option<GroupOffsets>>,
    /// The topics in which the last copy had to lower an offset, or leave it out.
    clamped_topics: BTreeSet<TopicId>,
    resend_at: Option<Instant>,
}

impl GroupCopier {
    pub(super) fn count(&self) -> usize {
        self.copied.len()
    }

    pub(super) fn has_unsent_offsets_in(&self, topics: &BTreeSet<TopicId>) -> bool {
        !self.clamped_topics.is_disjoint(topics)
    }

    /// Makes the next copy send every offset.
    pub(super) fn resend(&mut self) {
        self.resend_at = None;
    }

    pub(super) async fn copy(
        &mut self,
        cx: &Context,
        source: &Source,
        layout: &Layout,
    ) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        let image = cx.broker.image();
        let Some(mirror) = cx.mirror_in(&image).filter(|_| !cx.settings.skips_groups) else {
            return Ok(findings);
        };
        let copies = image.topics_of(cx.id).filter(|(topic, origin)| {
            topic.follows_source() && layout.original_of(topic, origin).is_ok()
        });
        let copies = BTreeMap::from_iter(copies.map(|(topic, _)| (&*topic.name, topic.id)));
        let mut groups = Vec::new();
        // One coordinator that is down must not hold up the groups of the others.
        for &broker in layout.brokers.keys() {
            match read_offsets(source, broker, &copies, &mut findings).await {
                Ok(found) => groups.extend(found),
                Err(error) => findings.problems.push(Remark::new("groups", format!("{error:#}"))),
            }
        }
        if !layout.has_coordinators_in(OFFSETS_TOPIC) {
            findings.problems.push(Remark::new("groups", "a coordinator of the source is down"));
        }

        let mut earlier = std::mem::take(&mut self.copied);
        if self.resend_at.is_none_or(|at| at <= Instant::now()) {
            self.resend_at = Some(Instant::now() + RESEND_INTERVAL);
            earlier.clear();
        }
        groups.retain(|group| {
            let known = earlier.remove(&group.group).flatten().filter(|known| known == group);
            let has_changed = known.is_none();
            self.copied.insert(group.group.clone(), known);
            has_changed
        });
        self.clamped_topics.clear();
        if groups.is_empty() {
            return Ok(findings);
        }
        let reports = cx.broker.gather(mirror, ReportRequest::default()).await;
        let clamped = Vec::from_iter(groups.iter().map(|group| self.clamp(group, &reports)));
        findings.warnings.extend(send(cx, &clamped).await?);
        for (group, _) in groups.into_iter().zip(clamped).filter(|(group, sent)| group == sent) {
            self.copied.insert(group.group.clone(), Some(group));
        }
        Ok(findings)
    }

    /// Lowers each offset to the end of what is copied. It is left out while that end is not known.
    fn clamp(&mut self, group: &GroupOffsets, reports: &Reports) -> GroupOffsets {
        let mut offsets = Vec::new();
        for offset in group.offsets.iter().cloned() {
            let id = offset.topic.partition(offset.index);
            let Some(report) = reports.partitions.get(&id).filter(|it| it.matched_epoch.is_some())
            else {
                self.clamped_topics.insert(id.topic);
                continue;
            };
            let mut end = report.high_watermark;
            when_testing_without!(ClampMirroredOffsets, { end = i64::MAX });
            if offset.offset <= end {
                offsets.push(offset);
                continue;
            }
            // A group may commit any offset, also one past the end of the source's own log.
            if report.lag() != Some(0) {
                self.clamped_topics.insert(id.topic);
            }
            offsets.push(CopiedOffset { offset: end, leader_epoch: None, ..offset });
        }
        GroupOffsets { group: group.group.clone(), offsets }
    }
}

/// The groups that one broker of the source coordinates, as far as the mirror's user may see them.
pub(in crate::mirror) async fn list_groups(
    source: &Source,
    broker: i32,
) -> anyhow::Result<Vec<ListedGroup>> {
    let reply = source.admin.call(broker, &ListGroupsRequest::default()).await?;
    check_code(reply.error_code, None)?;
    Ok(reply.groups)
}

/// The offsets in `copies`, which has the id here for each topic's name, of one broker's groups.
async fn read_offsets(
    source: &Source,
    broker: i32,
    copies: &BTreeMap<&str, TopicId>,
    findings: &mut Findings,
) -> anyhow::Result<Vec<GroupOffsets>> {
    let mut listed = list_groups(source, broker).await?;
    listed.retain(|group| !group.group_type.eq_ignore_ascii_case("share"));
    let mut groups = Vec::new();
    for chunk in listed.chunks(GROUPS_PER_REQUEST) {
        let asked = chunk.iter().map(|it| {
            OffsetFetchRequestGroup::default().with_group_id(it.group_id.clone()).with_topics(None)
        });
        let request = OffsetFetchRequest::default().with_groups(asked.collect());
        for group in source.admin.call(broker, &request).await?.groups {
            let id = group.group_id.to_string();
            if group.error_code == Code::GroupAuthorizationFailed.code() {
                let warning = "no ACL at the source lets the mirror describe this group";
                findings.warnings.push(Remark::new(id, warning));
                continue;
            }
            check_code(group.error_code, None)?;
            findings.items += 1 + group.topics.iter().map(|it| it.partitions.len()).sum::<usize>();
            let mut offsets = Vec::new();
            for topic in &group.topics {
                let Some(&copy) = copies.get(topic.name.as_str()) else { continue };
                for it in topic.partitions.iter().filter(|it| it.committed_offset >= 0) {
                    offsets.push(CopiedOffset {
                        topic: copy.into(),
                        index: it.partition_index,
                        offset: it.committed_offset,
                        leader_epoch: Some(it.committed_leader_epoch).filter(|&epoch| epoch >= 0),
                        metadata: it.metadata.as_deref().unwrap_or_default().to_owned(),
                    });
                }
            }
            offsets.sort_by_key(|it| it.topic.partition(it.index));
            groups.extend((!offsets.is_empty()).then_some(GroupOffsets { group: id, offsets }));
        }
    }
    Ok(groups)
}

/// Hands each group to its coordinator here. Returns the groups that have refused for good.
async fn send(cx: &Context, groups: &[GroupOffsets]) -> anyhow::Result<Vec<Remark>> {
    let broker = &cx.broker;
    broker.create_offsets_topic().await?;
    let image = broker.image();
    let mut by_coordinator = BTreeMap::<BrokerId, Vec<GroupOffsets>>::new();
    for group in groups.iter().filter(|group| !group.offsets.is_empty()) {
        let index = broker.groups.partition_of(&group.group);
        let state =
            image.topic(OFFSETS_TOPIC).zip(index).and_then(|(it, index)| it.partition(index));
        let leader = state.and_then(|state| state.leader).context("a coordinator here is down")?;
        by_coordinator.entry(leader).or_default().push(group.clone());
    }
    let mut refused = Vec::new();
    for (coordinator, groups) in by_coordinator {
        for chunk in groups.chunks(GROUPS_PER_REQUEST) {
            let offsets = CopiedOffsets { groups: chunk.to_vec() };
            refused.extend(if coordinator == broker.config.node_id {
                broker.copy_offsets(offsets).await?
            } else {
                let call = cx.call(Request::CopyOffsets(offsets));
                broker.ask_broker(coordinator, &call).await?.refused
            });
        }
    }
    Ok(refused)
}

impl Mirrors {
    /// For groups that this broker coordinates. Returns those that will never take the offsets.
    pub(crate) async fn copy_offsets(&self, offsets: CopiedOffsets) -> anyhow::Result<Vec<Remark>> {
        let copies = offsets.groups.into_iter().map(|offsets| async move {
            let group = offsets.group.clone();
            let index = self.groups.partition_of(&group);
            let answer = self.groups.ask(index, |groups, step| groups.copy_offsets(step, offsets));
            (group, answer.await.result().await)
        });
        let mut refused = Vec::new();
        let results = tokio::time::timeout(CONTROLLER_TIMEOUT, join_all(copies)).await;
        for (group, result) in results.context("a coordinator here cannot commit")? {
            let Err(error) = result else { continue };
            ensure!(!matches!(error, GroupError::Coordinator(_)), "a coordinator here has moved");
            refused.push(Remark::new(group, format!("its offsets are not copied: {error}")));
        }
        Ok(refused)
    }

    async fn create_offsets_topic(&self) -> anyhow::Result<()> {
        if self.image().topic(OFFSETS_TOPIC).is_some() {
            return Ok(());
        }
        let topics = vec![creatable_topic(&self.config, OFFSETS_TOPIC)];
        let mut body = Vec::new();
        CreateTopicsRequest::default()
            .with_topics(topics)
            .encode(&mut body, CREATE_TOPICS_VERSION)?;
        self.forward(Forward {
            api_key: ApiKey::CreateTopics as i32,
            version: CREATE_TOPICS_VERSION.into(),
            body: body.into(),
            sender: None,
        })
        .await?;
        Ok(())
    }
}
