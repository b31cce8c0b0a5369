//! What each broker knows of a mirror, and the status that their reports make together.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;

use super::{Mirrors, syncing_broker};
use crate::base::types::PartitionId;
use crate::cluster::metadata::{Image, Mirror, Truncation};
use crate::protocol::mirror::{
    BrokerReport, Call, MirrorStatus, PartitionReport, Remark, ReportRequest, Request, Stage,
    SyncReport, TopicStatus,
};

/// A status has at most this many problems, and as many warnings.
const MAX_REMARKS: usize = 100;
/// A remark names at most this many of the partitions or topics that it is about.
const NAMED_SUBJECTS: usize = 3;

/// The reports of all brokers that have answered.
#[derive(Default)]
pub(super) struct Reports {
    /// Only from each partition's current leader.
    pub(super) partitions: BTreeMap<PartitionId, PartitionReport>,
    sync: Option<SyncReport>,
}

/// This broker's part of one mirror's metrics.
pub(crate) struct Figures {
    pub(crate) mirror: String,
    pub(crate) is_paused: bool,
    pub(crate) partitions: usize,
    pub(crate) stopped_partitions: usize,
    /// `None` while it is not known for some partition.
    pub(crate) lag: Option<u64>,
    pub(crate) copied_bytes: u64,
    /// `None` unless this broker runs the sync.
    pub(crate) sync_problems: Option<usize>,
}

impl Mirrors {
    /// For a sealing topic, this also has the leaders here abort its open transactions.
    pub(crate) fn report(&self, mirror: &Mirror, request: ReportRequest) -> BrokerReport {
        let view = self.partitions.view();
        let activity = self.activity(mirror.id);
        let mut report = BrokerReport::default();
        for (topic, origin) in view.image.topics_of(mirror.id).filter(|it| it.0.is_read_only()) {
            for (id, _) in topic.partitions_by_id() {
                let Ok(partition) = view.partition(topic, id.index) else { continue };
                let Ok(high_watermark) = partition.high_watermark() else { continue };
                let progress = activity.progress.lock().get(&id).cloned();
                let is_copying = topic.follows_source() && !mirror.is_paused;
                let progress = progress.filter(|_| is_copying).unwrap_or_default();
                let matched = progress.matched.filter(|&(own, _)| own == partition.epoch());
                let now = self.env.wall_clock();
                let sealed = (origin.stage() == Stage::Sealing).then(|| partition.seal(now));
                let seal_problem = sealed.and_then(Result::err).map(|error| error.to_string());
                report.partitions.push(PartitionReport {
                    topic: topic.id.into(),
                    index: id.index,
                    leader_epoch: partition.epoch().0,
                    log_start_offset: partition.log_start_offset().0,
                    high_watermark: high_watermark.0,
                    source_end: progress.source_end.map(|end| end.0),
                    matched_epoch: matched.map(|(_, source_epoch)| source_epoch.0),
                    problem: progress.problem.map(|it| it.to_string()).or(seal_problem),
                    is_sealed: sealed == Some(Ok(true)),
                });
            }
        }
        if syncing_broker(&view.image) == Some(self.config.node_id) {
            if request.refreshes {
                activity.refresh.notify_one();
            }
            let sync = activity.sync.lock();
            let caught_up_ms_ago = sync.caught_up_at.map(|at| at.elapsed().as_millis() as u64);
            report.sync = sync.report.clone().map(|it| SyncReport { caught_up_ms_ago, ..it });
        }
        report
    }

    pub(super) async fn gather(&self, mirror: &Mirror, request: ReportRequest) -> Reports {
        let image = self.image();
        let call =
            Call { mirror: mirror.name.clone(), request: Some(Request::BrokerReport(request)) };
        let others = image.live_brokers().filter(|broker| broker.id != self.config.node_id);
        let replies = join_all(others.map(|broker| self.ask_broker(broker.id, &call))).await;
        let others = replies.into_iter().filter_map(|reply| reply.ok()?.report);
        let mut reports = Reports::default();
        for report in others.chain([self.report(mirror, request)]) {
            reports.sync = report.sync.or(reports.sync);
            for partition in report.partitions {
                let id = partition.topic.partition(partition.index);
                if image.partition(id).is_some_and(|it| it.leader_epoch.0 <= partition.leader_epoch)
                {
                    reports.partitions.insert(id, partition);
                }
            }
        }
        reports
    }

    pub(crate) async fn status(&self, mirror: &Mirror, request: ReportRequest) -> MirrorStatus {
        let Reports { partitions, sync } = self.gather(mirror, request).await;
        let image = self.image();
        let mirror = image.mirrors.get(&mirror.name).map_or(mirror, |latest| latest);
        let sync = sync.unwrap_or_default();
        let mut problems = sync.problems;
        let mut warnings = sync.warnings;
        let mut topics = topic_statuses(&image, mirror, &partitions, &mut problems);
        topics.sort_by(|one, other| one.name.cmp(&other.name));
        for (topic, origin) in image.topics_of(mirror.id) {
            warnings.extend(origin.gaps.values().map(|gap| {
                let (first, last) = (gap.start, gap.end - 1);
                let message =
                    format!("the source deleted offsets {first} to {last} before they were copied");
                Remark::new(format!("{}-{}", topic.name, gap.index), message)
            }));
            let truncations =
                origin.truncations.iter().filter(|it| it.time >= origin.mirrored_since);
            warnings.extend(truncations.map(|Truncation { offsets, .. }| {
                let (first, last) = (offsets.start, offsets.end - 1);
                let message = format!(
                    "the source lacks the records that were at offsets {first} to {last} here; they \
                     are saved in the folder `truncated` of each replica's data directory"
                );
                Remark::new(format!("{}-{}", topic.name, offsets.index), message)
            }));
        }
        let is_sealing = topics.iter().any(|topic| topic.stage() == Stage::Sealing);
        let stage = match mirror.stage() {
            Stage::Promoted if is_sealing => Stage::Sealing,
            stage => stage,
        };
        MirrorStatus {
            name: mirror.name.clone(),
            source: mirror.settings.source.bootstrap.clone(),
            pattern: mirror.settings.topics.clone(),
            throttle: Some(mirror.settings.throttle).filter(|&rate| rate > 0),
            stage: stage.into(),
            paused: mirror.is_paused && stage < Stage::Sealing,
            topics,
            groups: sync.groups,
            problems: merged(problems),
            warnings: merged(warnings),
            caught_up_ms_ago: sync.caught_up_ms_ago,
            waiting_for: sync.waiting_for,
        }
    }

    pub(crate) fn figures(&self) -> Vec<Figures> {
        let image = self.image();
        let figures = image.mirrors.values().map(|mirror| {
            let BrokerReport { partitions, sync } = self.report(mirror, ReportRequest::default());
            Figures {
                mirror: mirror.name.clone(),
                is_paused: mirror.is_paused && mirror.stage() < Stage::Promoted,
                partitions: partitions.len(),
                stopped_partitions: partitions.iter().filter(|it| it.problem.is_some()).count(),
                lag: total_lag(partitions.iter().map(Some)),
                copied_bytes: self.activity(mirror.id).copied_bytes.load(Ordering::Relaxed),
                sync_problems: sync.map(|sync| sync.problems.len()),
            }
        });
        figures.collect()
    }
}

/// `None` unless every partition's lag is known, since a partial sum would look like progress.
fn total_lag<'a>(mut reports: impl Iterator<Item = Option<&'a PartitionReport>>) -> Option<u64> {
    reports.try_fold(0, |total: u64, report| Some(total.saturating_add(report?.lag()?)))
}

fn topic_statuses(
    image: &Image,
    mirror: &Mirror,
    reports: &BTreeMap<PartitionId, PartitionReport>,
    problems: &mut Vec<Remark>,
) -> Vec<TopicStatus> {
    let statuses = image.topics_of(mirror.id).map(|(topic, origin)| {
        let mut status = TopicStatus {
            name: topic.name.to_string(),
            stage: origin.stage,
            partitions: topic.partitions.len() as u32,
            lag: total_lag(topic.partitions_by_id().map(|(id, _)| reports.get(&id))),
            ..TopicStatus::default()
        };
        for (id, state) in topic.partitions_by_id().filter(|_| topic.is_read_only()) {
            let report = reports.get(&id);
            let span = report.map_or(0, |it| it.high_watermark - it.log_start_offset);
            status.copied = status.copied.saturating_add(span.max(0) as u64);
            let problem = match report {
                _ if state.leader.is_none() => Some("it has no leader here; see `klamm status`"),
                Some(report) => report.problem.as_deref(),
                None => None,
            };
            if let Some(problem) = problem {
                status.stopped_partitions += 1;
                problems.push(Remark::new(image.partition_name(id), problem));
            }
        }
        status
    });
    statuses.collect()
}

/// Makes one remark of all those with the same message.
pub(super) fn merged(remarks: Vec<Remark>) -> Vec<Remark> {
    let mut by_message = BTreeMap::<String, Vec<String>>::new();
    for Remark { subject, message } in remarks {
        by_message.entry(message).or_default().push(subject);
    }
    let omitted = by_message.len().saturating_sub(MAX_REMARKS);
    let merged = by_message.into_iter().take(MAX_REMARKS).map(|(message, mut subjects)| {
        subjects.sort();
        subjects.dedup();
        let mut subject = subjects[..subjects.len().min(NAMED_SUBJECTS)].join(", ");
        if subjects.len() > NAMED_SUBJECTS {
            subject += &format!(" and {} more", subjects.len() - NAMED_SUBJECTS);
        }
        Remark { subject, message }
    });
    let rest =
        (omitted > 0).then(|| Remark::new("others", format!("{omitted} more are not shown")));
    merged.chain(rest).collect()
}
