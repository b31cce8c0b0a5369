//! Records what a mirror's brokers have found at the source, and how far a promotion has come.
//!
//! Invariant: a mirrored partition's leader epoch is above the epoch of every batch in its log. The
//! batches keep the source's epochs, and clients and followers refuse an epoch from the future.

use std::collections::BTreeSet;

use prost::Message;

use super::mirrors::{MirrorError, require};
use super::partitions::PartitionChange;
use super::{Layout, MetadataDelta, NewTopic};
use crate::base::types::{LeaderEpoch, PartitionId, Timestamp, TopicId};
use crate::cluster::metadata::{
    Changes, Image, Mirror, Origin, Record, SecurityRecord, Truncation,
};
use crate::config::{AUTOMATIC_REPLICATION_FACTOR, stays_local};
use crate::protocol::mirror::{
    Drained, Lineage, NewEpoch, OffsetRange, Remark, SourceTopic, Stage, TopicEpochs, Update,
};

/// How far above the source's leader epoch a new one begins. The source can then change its leader
/// this often before the copy has to wait for the controller.
const EPOCH_HEADROOM: i32 = 100;
/// This leaves room for promotions and elections after it.
const MAX_SOURCE_EPOCH: i32 = 2_000_000_000;
/// For each partition.
const KEPT_TRUNCATIONS: usize = 4;

/// What a mirror does with one of the source's topics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TopicPlan {
    Create,
    Follow,
    /// The source's topic was promoted from this cluster's, which now becomes its copy in turn.
    TakeOver,
    /// This mirror has promoted the topic.
    Leave,
}

impl Image {
    /// Fails if this cluster has a topic of the same name that cannot be a copy of `source`.
    pub(crate) fn plan_for(
        &self,
        mirror_id: u64,
        source: &SourceTopic,
    ) -> Result<TopicPlan, MirrorError> {
        let Some(topic) = self.topic(&source.name) else { return Ok(TopicPlan::Create) };
        let origin = topic.origin.as_deref();
        if let Some(origin) = origin.filter(|origin| origin.mirror_id == mirror_id) {
            if !topic.follows_source() {
                return Ok(TopicPlan::Leave);
            }
            require(
                origin.lineage.source_topic == source.id,
                "the source has created it again; delete it here to copy the new one",
            )?;
            return Ok(TopicPlan::Follow);
        }
        require(!topic.is_read_only(), "another mirror copies a topic of this name")?;
        let own_promotions = origin.map_or(0, |origin| origin.lineage.promotions);
        let is_successor = source.lineage.is_some_and(|lineage| {
            lineage.source_topic.id() == topic.id && lineage.promotions > own_promotions
        });
        require(is_successor, "this cluster has a topic of this name; delete that to copy it")?;
        // The mirror might have to truncate records that are in the bucket.
        require(
            self.tiers.logs_of(topic.id).next().is_none(),
            "it has records in the bucket here; delete it to copy it anew",
        )?;
        require(
            topic.partitions.len() <= source.leader_epochs.len(),
            "it has more partitions here; add them at the source, or delete it here",
        )?;
        Ok(TopicPlan::TakeOver)
    }
}

impl MetadataDelta {
    /// Does as much of `update` as it can, and returns the reasons for the rest.
    pub(crate) fn update_mirror(
        &mut self,
        name: &str,
        update: Update,
        now: Timestamp,
        new_topic_id: impl Fn() -> TopicId,
    ) -> Result<Vec<Remark>, MirrorError> {
        let mirror = self.image.mirrors.get(name).filter(|mirror| mirror.id == update.mirror_id);
        let mut mirror = Mirror::clone(mirror.ok_or(MirrorError::Unknown(name.to_owned()))?);
        let mut refused = Vec::new();
        if mirror.stage() < Stage::Promoted && !mirror.is_paused {
            for topic in update.topics {
                if let Err(error) = self.follow_topic(&mirror, &topic, now, new_topic_id()) {
                    refused.push(Remark::new(topic.name, error));
                }
            }
            if let Some(security) = update.security {
                refused.extend(self.follow_security(&mut mirror, &security));
            }
            if let Some(drained) = update.drained {
                self.begin_sealing(&mut mirror, &drained);
            }
        }
        for request in update.new_epochs {
            if let Err(error) = self.grant_epoch(&request) {
                refused.push(Remark::new(self.image.topic_name(request.topic.id()), error));
            }
        }
        self.edit_origins(&update.gaps, |origin, gaps| {
            origin.gaps.extend(gaps.iter().map(|gap| (gap.index, *gap)));
        });
        self.edit_origins(&update.truncations, |origin, all| add_truncations(origin, all, now));
        for sealed in update.sealed {
            self.finish_promotion(&sealed);
        }
        self.put_mirror(mirror);
        Ok(refused)
    }

    fn follow_topic(
        &mut self,
        mirror: &Mirror,
        source: &SourceTopic,
        now: Timestamp,
        new_id: TopicId,
    ) -> Result<(), MirrorError> {
        let plan = self.image.plan_for(mirror.id, source)?;
        source.leader_epochs.iter().try_for_each(|&epoch| check_source_epoch(epoch))?;
        let partitions = source.leader_epochs.len() as i32;
        let mut settings = source.settings.clone();
        if let Some(existing) = self.image.topic(&source.name) {
            settings.extend(existing.overrides.clone().into_iter().filter(|it| stays_local(&it.0)));
        }
        let settings = Vec::from_iter(settings.into_iter().map(|(name, it)| (name, Some(it))));
        match plan {
            TopicPlan::Leave => return Ok(()),
            TopicPlan::Create => {
                let brokers = self.image.brokers.keys().filter(|&&id| self.takes_replicas(id));
                let automatic = brokers.count().clamp(1, AUTOMATIC_REPLICATION_FACTOR) as i32;
                let replication_factor = source.replication_factor.unwrap_or(automatic) as i16;
                let layout = Layout::Counts { partitions, replication_factor };
                let name = source.name.clone();
                self.create_topic(NewTopic { id: new_id, name, layout, settings })?;
            }
            TopicPlan::Follow | TopicPlan::TakeOver => {
                let overrides = self.check_topic_settings(settings)?;
                let topic = self.image.topic(&source.name).expect("it has a plan").clone();
                if topic.partitions.len() < source.leader_epochs.len() {
                    self.grow_even_if_read_only(&source.name, partitions, None)?;
                }
                if topic.overrides != overrides {
                    self.push(Record::TopicSettings(topic.id, overrides));
                }
            }
        }

        let topic = self.image.topic(&source.name).expect("it exists by now").clone();
        if plan != TopicPlan::Follow {
            let promotions = source.lineage.map_or(0, |lineage| lineage.promotions);
            let origin = Origin {
                mirror_id: mirror.id,
                lineage: Lineage { source_topic: source.id, promotions },
                stage: mirror.stage,
                mirrored_since: now.0,
                gaps: Default::default(),
                truncations: topic.origin.iter().flat_map(|it| it.truncations.clone()).collect(),
            };
            self.push(Record::TopicOrigin(topic.id, origin));
        }
        for ((id, state), &source_epoch) in topic.partitions_by_id().zip(&source.leader_epochs) {
            // A topic that is taken over always gets new epochs, which end its clients' writes.
            if state.leader_epoch.0 <= source_epoch || plan == TopicPlan::TakeOver {
                self.raise_epoch_above(id, source_epoch);
            }
        }
        Ok(())
    }

    fn raise_epoch_above(&mut self, partition: PartitionId, source_epoch: i32) {
        let at_least = LeaderEpoch(source_epoch + EPOCH_HEADROOM);
        self.change_partition(partition, PartitionChange::NewEpoch { at_least });
    }

    fn grant_epoch(&mut self, request: &NewEpoch) -> Result<(), MirrorError> {
        check_source_epoch(request.source_epoch)?;
        let id = request.topic.partition(request.index);
        let state = self.image.partition(id);
        if state.is_some_and(|state| state.leader_epoch.0 == request.current_epoch) {
            self.raise_epoch_above(id, request.source_epoch);
        }
        Ok(())
    }

    /// Calls `edit` for each topic that has some of the `ranges`.
    fn edit_origins(&mut self, ranges: &[OffsetRange], edit: impl Fn(&mut Origin, &[OffsetRange])) {
        for of_topic in ranges.chunk_by(|one, next| one.topic == next.topic) {
            let id = of_topic[0].topic.id();
            let Some(known) = self.image.topics.get(&id).and_then(|it| it.origin.as_deref()) else {
                continue;
            };
            let mut origin = known.clone();
            edit(&mut origin, of_topic);
            if origin != *known {
                self.push(Record::TopicOrigin(id, origin));
            }
        }
    }

    fn begin_sealing(&mut self, mirror: &mut Mirror, drained: &Drained) {
        // The topics are sealed together or not at all, since transactions may span them.
        let draining = self.topics_in(mirror, |_, stage| stage == Stage::Draining);
        if !draining.iter().copied().eq(drained.topics.iter().map(|key| key.id())) {
            return;
        }
        for topic in draining {
            self.set_stage(topic, Stage::Sealing);
        }
        if drained.is_whole_mirror && mirror.stage() == Stage::Draining {
            mirror.set_stage(Stage::Promoted);
        }
    }

    fn finish_promotion(&mut self, sealed: &TopicEpochs) {
        let Some(topic) = self.image.topics.get(&sealed.topic.id()) else { return };
        let epochs = topic.partitions.iter().map(|state| &state.leader_epoch.0);
        if topic.mirror_stage() == Some(Stage::Sealing) && epochs.eq(&sealed.leader_epochs) {
            self.set_stage(topic.id, Stage::Promoted);
        }
    }

    /// Gives this cluster the source's ACLs and quotas, and removes those that the source has
    /// dropped. Whatever was set here stays as it is.
    fn follow_security(&mut self, mirror: &mut Mirror, encoded: &[u8]) -> Vec<Remark> {
        let Ok(wanted) = Changes::decode(encoded) else { return Vec::new() };
        let mut old_acls = BTreeSet::new();
        let mut old_quotas = BTreeSet::new();
        for record in security_records(mirror.copied_security.clone()) {
            match record {
                SecurityRecord::Acl(acl) => old_acls.extend([acl]),
                // A quota that was changed here since has become this cluster's own.
                SecurityRecord::Quotas(entity, rates)
                    if self.image.security.quotas.get(&entity) == Some(&rates) =>
                {
                    old_quotas.insert(entity);
                }
                _ => {}
            }
        }

        let mut copied = Vec::new();
        let mut refused = BTreeSet::new();
        for record in security_records(wanted) {
            let known = &self.image.security;
            let (subject, outcome) = match &record {
                SecurityRecord::Acl(acl) if old_acls.remove(acl) || !known.acls.contains(acl) => {
                    ("ACLs", self.create_acl(acl.clone()))
                }
                SecurityRecord::Quotas(entity, rates)
                    if old_quotas.remove(entity) || !known.quotas.contains_key(entity) =>
                {
                    ("quotas", self.replace_quotas(entity, rates))
                }
                _ => continue,
            };
            match outcome {
                Ok(()) => copied.push(Record::Security(record)),
                Err(error) => refused.extend([Remark::new(subject, error)]),
            }
        }
        for acl in old_acls {
            self.delete_acl(&acl);
        }
        for entity in old_quotas {
            self.push_security(SecurityRecord::Quotas(entity, Default::default()));
        }
        mirror.copied_security = Changes::new(copied, 0);
        refused.into_iter().collect()
    }
}

fn add_truncations(origin: &mut Origin, ranges: &[OffsetRange], now: Timestamp) {
    let mut all = std::mem::take(&mut origin.truncations);
    all.extend(ranges.iter().map(|&offsets| Truncation { offsets, time: now.0 }));
    all.sort_by_key(|truncation| truncation.offsets.index);
    for of_partition in all.chunk_by(|one, next| one.offsets.index == next.offsets.index) {
        origin
            .truncations
            .extend(&of_partition[of_partition.len().saturating_sub(KEPT_TRUNCATIONS)..]);
    }
}

fn check_source_epoch(epoch: i32) -> Result<(), MirrorError> {
    require(epoch <= MAX_SOURCE_EPOCH, "the source's leader epochs are too high to go on from")
}

fn security_records(changes: Changes) -> impl Iterator<Item = SecurityRecord> {
    changes.into_records().filter_map(|record| match record {
        Ok(Record::Security(record)) => Some(record),
        _ => None,
    })
}
