//! The last part of a thorough round: finds out whether anything of the source is missing here, and
//! lets the draining topics be sealed if nothing is.
//!
//! Kafka cannot tell whether a topic still has producers. So the source counts as quiet when its logs
//! have not grown for [`QUIET_TIME`], and no transaction is stuck half way through its commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use kafka_protocol::messages::ListTransactionsRequest;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Step, Sync};
use crate::admin::{check_code, wire};
use crate::base::env::when_testing_without;
use crate::base::internal_topics::TRANSACTIONS_TOPIC;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::cluster::metadata::{Image, Mirror};
use crate::mirror::report::Reports;
use crate::mirror::source::{End, LedPartition, Source};
use crate::protocol::mirror::{Drained, Remark, ReportRequest, Stage, Update};

const QUIET_TIME: Duration = Duration::from_secs(2);
/// How long a round waits for the logs here to reach the ends that the source's had at its start.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// For each partition here: the source's leader epoch and high watermark, or why those are unknown.
type SourceEnds = BTreeMap<PartitionId, Result<(LeaderEpoch, Offset), &'static str>>;

impl Sync {
    /// Returns whether everything that the source had at the start of the round is here.
    pub(super) async fn drain(&mut self, source: &Source) -> bool {
        let image = self.cx.broker.image();
        let Some(mirror) = self.cx.mirror_in(&image).filter(|_| self.has_reached_source()) else {
            self.waiting_for = Some("the source to answer".to_owned());
            return false;
        };
        let ends = self.source_ends(source, &image).await;
        let quiet_at = Instant::now() + QUIET_TIME;
        let reports = self.await_ends(mirror, &ends).await;

        let draining = image.topics_of(mirror.id).filter(|(_, it)| it.stage() == Stage::Draining);
        let draining = BTreeSet::from_iter(draining.map(|(topic, _)| topic.id));
        let is_whole_mirror = mirror.stage() == Stage::Draining;
        let mut draining_ends = ends.clone();
        draining_ends.retain(|id, _| draining.contains(&id.topic));
        let mut drained = None;
        if is_whole_mirror || !draining.is_empty() {
            drained = Some(match first_missing(&image, &draining_ends, &reports) {
                Some(missing) => Err(missing),
                None => self.await_quiet(source, &image, &draining_ends, quiet_at).await,
            });
        }

        self.groups.resend();
        let findings = self.run_step(source, Step::Groups).await;
        self.record(Step::Groups, findings);
        let missing = first_missing(&image, &ends, &reports).or(self.first_problem(|_| true));
        let Some(drained) = drained else {
            self.waiting_for = missing;
            return self.waiting_for.is_none();
        };

        // A problem of another topic holds up only the promotion of the whole mirror.
        let problem = self.first_problem(|subject| {
            let is_other_topic = self.layout.topics.contains_key(subject)
                && image.topic(subject).is_none_or(|topic| !draining.contains(&topic.id));
            is_whole_mirror || !is_other_topic
        });
        self.waiting_for = drained.err().or(problem).or_else(|| {
            when_testing_without!(DrainBeforePromotion, { return None });
            let is_clamped = self.groups.has_unsent_offsets_in(&draining);
            is_clamped.then(|| "the groups' offsets to be copied".to_owned())
        });
        if self.waiting_for.is_none() {
            let topics = draining.into_iter().map(Into::into).collect();
            let update =
                Update { drained: Some(Drained { topics, is_whole_mirror }), ..Update::default() };
            self.waiting_for = self.cx.update(update).await.err().map(|error| format!("{error:#}"));
        }
        missing.is_none()
    }

    fn first_problem(&self, is_relevant: impl Fn(&str) -> bool) -> Option<String> {
        let mut problems = self.steps.values().flat_map(|(_, findings)| &findings.problems);
        let Remark { subject, message } = problems.find(|it| is_relevant(&it.subject))?;
        Some(format!("{subject}: {message}"))
    }

    async fn source_ends(&self, source: &Source, image: &Image) -> SourceEnds {
        let mut ends = SourceEnds::new();
        let mut by_leader = BTreeMap::<i32, (Vec<PartitionId>, Vec<LedPartition>)>::new();
        for (topic, origin) in image.topics_of(self.cx.id).filter(|it| it.0.follows_source()) {
            let original = self.layout.original_of(topic, origin);
            for (id, _) in topic.partitions_by_id() {
                match original.and_then(|original| original.leader_of(id.index)) {
                    Ok((leader, epoch)) => {
                        let (ids, asked) = by_leader.entry(leader).or_default();
                        ids.push(id);
                        asked.push((topic.name.clone(), id.index, epoch));
                    }
                    Err(reason) => ends.extend([(id, Err(reason))]),
                }
            }
        }
        for (leader, (ids, asked)) in by_leader {
            let found = source.offsets(leader, &asked, End::Latest).await.unwrap_or_default();
            for (id, (name, index, epoch)) in ids.into_iter().zip(asked) {
                let end = found.get(&(name, index)).map(|&end| (epoch, end));
                ends.insert(id, end.ok_or("its leader at the source does not answer"));
            }
        }
        ends
    }

    /// Returns the brokers' reports once they show `ends`, or after [`CATCH_UP_TIME`].
    async fn await_ends(&self, mirror: &Arc<Mirror>, ends: &SourceEnds) -> Reports {
        let deadline = Instant::now() + CATCH_UP_TIME;
        let mut known = ends.clone();
        known.retain(|_, end| end.is_ok());
        loop {
            let reports = self.cx.broker.gather(mirror, ReportRequest::default()).await;
            let image = self.cx.broker.image();
            if first_missing(&image, &known, &reports).is_none() || Instant::now() >= deadline {
                return reports;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Fails with the reason, unless the source still has these `ends` at `quiet_at`.
    async fn await_quiet(
        &self,
        source: &Source,
        image: &Image,
        ends: &SourceEnds,
        quiet_at: Instant,
    ) -> Result<(), String> {
        let check = async {
            let committing = self.committing_transactions(source).await?;
            sleep_until(quiet_at).await;
            let still_committing = self.committing_transactions(source).await?;
            // Sealing would abort such a transaction here, in the partitions that lack its marker.
            if let Some(id) = committing.intersection(&still_committing).next() {
                bail!("the source to finish the commit of transaction {id}");
            }
            // A deposed leader or coordinator would give the same old answers both times.
            for &broker in self.layout.brokers.keys() {
                let is_same = source.layout_at(broker).await? == self.layout;
                ensure!(is_same, "the source's topics and leaders to stop changing");
            }
            let later = self.source_ends(source, image).await;
            for (&id, end) in ends {
                let partition = || image.partition_name(id);
                ensure!(later.get(&id) == Some(end), "the producers of {} to stop", partition());
            }
            Ok(())
        };
        check.await.map_err(|error| format!("{error:#}"))
    }

    async fn committing_transactions(&self, source: &Source) -> anyhow::Result<BTreeSet<String>> {
        let request =
            ListTransactionsRequest::default().with_state_filters(vec![wire("PrepareCommit")]);
        let has_coordinators = self.layout.has_coordinators_in(TRANSACTIONS_TOPIC);
        ensure!(has_coordinators, "a transaction coordinator of the source to come back");
        let mut ids = BTreeSet::new();
        for &broker in self.layout.brokers.keys() {
            let reply = source.admin.call(broker, &request).await?;
            check_code(reply.error_code, None)?;
            ids.extend(reply.transaction_states.iter().map(|it| it.transactional_id.to_string()));
        }
        Ok(ids)
    }
}

/// Says which partition here does not reach its end in `ends`, if there is one.
fn first_missing(image: &Image, ends: &SourceEnds, reports: &Reports) -> Option<String> {
    when_testing_without!(DrainBeforePromotion, { return None });
    ends.iter().find_map(|(&id, &end)| {
        let report = reports.partitions.get(&id);
        let reason = match (end, report) {
            (Err(reason), _) => reason,
            (_, None) => "its leader here does not answer",
            (Ok((epoch, end)), Some(report)) => match &report.problem {
                Some(problem) => problem,
                None if report.matched_epoch >= Some(epoch.0) && report.high_watermark >= end.0 => {
                    return None;
                }
                None => "records are still being copied",
            },
        };
        Some(format!("{}: {reason}", image.partition_name(id)))
    })
}
