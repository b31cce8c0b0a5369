//! An operator's commands for mirrors. `mirrored_topics` has what follows from the source.

use super::partitions::PartitionChange;
use super::{MetadataDelta, TopicError, check_topic_name};
use crate::base::java_regex;
use crate::base::types::{LeaderEpoch, ProducerId, TopicId};
use crate::cluster::metadata::{Mirror, Origin, Record};
use crate::protocol::mirror::{ChangeKind, NewMirror, Promotion, Stage};

const MAX_MIRRORS: usize = 32;
const MAX_PATTERN_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MirrorError {
    #[error("there is no mirror named {0:.249}")]
    Unknown(String),
    #[error("{0}")]
    Invalid(String),
}

impl From<TopicError> for MirrorError {
    fn from(error: TopicError) -> Self {
        Self::Invalid(error.to_string())
    }
}

pub(super) fn require(holds: bool, otherwise: &str) -> Result<(), MirrorError> {
    if holds { Ok(()) } else { Err(MirrorError::Invalid(otherwise.to_owned())) }
}

/// Selects topics by name.
pub(crate) struct TopicPattern(Option<regex::Regex>);

impl TopicPattern {
    /// Without a `pattern`, every topic is selected.
    pub(crate) fn new(pattern: Option<&str>) -> Result<Self, MirrorError> {
        let is_short = pattern.is_none_or(|it| it.len() <= MAX_PATTERN_BYTES);
        require(is_short, "the pattern is longer than 64 KiB")?;
        let regex = pattern.map(java_regex::whole).transpose();
        Ok(Self(regex.map_err(|why| MirrorError::Invalid(why.to_string()))?))
    }

    pub(crate) fn selects(&self, topic: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(topic))
    }
}

impl MetadataDelta {
    pub(crate) fn change_mirror(
        &mut self,
        name: &str,
        change: ChangeKind,
    ) -> Result<(), MirrorError> {
        if let ChangeKind::Create(new) = change {
            return self.create_mirror(name, new);
        }
        let mirror = self.image.mirrors.get(name).ok_or(MirrorError::Unknown(name.to_owned()))?;
        let mut mirror = Mirror::clone(mirror);
        match change {
            ChangeKind::Create(_) => unreachable!("it is handled above"),
            ChangeKind::Delete(with_topics) => return self.delete_mirror(&mirror, with_topics),
            ChangeKind::Promote(promotion) => self.promote(&mut mirror, &promotion)?,
            _ if mirror.stage() == Stage::Promoted => {
                return require(false, "the mirror is promoted, and copies nothing any more");
            }
            ChangeKind::SetSource(source) => mirror.settings.source = source,
            ChangeKind::SetThrottle(rate) => mirror.settings.throttle = rate,
            ChangeKind::Pause(()) => mirror.is_paused = true,
            ChangeKind::Resume(()) => {
                mirror.is_paused = false;
                mirror.set_stage(Stage::Following);
                for topic in self.topics_in(&mirror, |_, stage| stage == Stage::Draining) {
                    self.set_stage(topic, Stage::Following);
                }
            }
        }
        self.put_mirror(mirror);
        Ok(())
    }

    fn create_mirror(&mut self, name: &str, new: NewMirror) -> Result<(), MirrorError> {
        if let Some(existing) = self.image.mirrors.get(name) {
            return require(existing.id == new.id, "a mirror of this name exists already");
        }
        require(self.image.level >= 2, "mirrors can be used once every node has been upgraded")?;
        require(
            check_topic_name(name).is_ok(),
            "a mirror's name has 1 to 249 ASCII letters, digits, '.', '_' and '-'",
        )?;
        require(self.image.mirrors.len() < MAX_MIRRORS, "a cluster can have at most 32 mirrors")?;
        require(self.image.mirrors.values().all(|it| it.id != new.id), "the mirror's id is taken")?;
        TopicPattern::new(new.settings.topics.as_deref())?;

        // Every cluster counts producer ids up from 0. From now on this one uses a range far away,
        // at a random distance so that two copies of one source get different ranges.
        let distance = ProducerId::RANGE_DISTANCE + (new.id >> 18) as i64;
        let first = self.image.next_producer_id.0.checked_add(distance).filter(|&it| it < 1 << 62);
        let first = first.ok_or(MirrorError::Invalid("producer ids have run out".to_owned()))?;
        self.push(Record::NextProducerId(ProducerId(first)));
        let NewMirror { id, settings, source_cluster } = new;
        let name = name.to_owned();
        self.put_mirror(Mirror { name, id, settings, source_cluster, ..Mirror::default() });
        Ok(())
    }

    fn delete_mirror(&mut self, mirror: &Mirror, with_topics: bool) -> Result<(), MirrorError> {
        let read_only = self.topics_in(mirror, |_, stage| stage < Stage::Promoted);
        require(
            with_topics || read_only.is_empty(),
            "the mirror has topics that are not promoted; promote them, or delete them too with \
             --with-topics",
        )?;
        for topic in read_only {
            self.push(Record::RemoveTopic(topic));
        }
        self.push(Record::RemoveMirror(mirror.name.clone()));
        Ok(())
    }

    fn promote(&mut self, mirror: &mut Mirror, promotion: &Promotion) -> Result<(), MirrorError> {
        let pattern = TopicPattern::new(promotion.topics.as_deref())?;
        require(
            promotion.topics.is_none()
                || !self.topics_in(mirror, |name, _| pattern.selects(name)).is_empty(),
            "the pattern matches none of the mirror's topics",
        )?;
        require(
            promotion.is_forced || !mirror.is_paused,
            "the mirror is paused; resume it, or promote it with --force",
        )?;
        let (topic_stage, mirror_stage) = if promotion.is_forced {
            (Stage::Sealing, Stage::Promoted)
        } else {
            (Stage::Draining, Stage::Draining)
        };
        for topic in self.topics_in(mirror, |name, it| it < topic_stage && pattern.selects(name)) {
            self.set_stage(topic, topic_stage);
        }
        if promotion.topics.is_none() {
            mirror.set_stage(mirror_stage.max(mirror.stage()));
        }
        Ok(())
    }

    pub(super) fn topics_in(
        &self,
        mirror: &Mirror,
        is_wanted: impl Fn(&str, Stage) -> bool,
    ) -> Vec<TopicId> {
        let topics = self.image.topics_of(mirror.id);
        let wanted = topics.filter(|(topic, origin)| is_wanted(&topic.name, origin.stage()));
        wanted.map(|(topic, _)| topic.id).collect()
    }

    /// Sealing and promotion each begin with a jump of the leader epochs. The first puts the abort
    /// markers into an epoch that the source will not reach, so that the two logs can later be told
    /// apart. The second makes the logs forget the source's producers, with those that were aborted.
    pub(super) fn set_stage(&mut self, id: TopicId, stage: Stage) {
        let topic = self.image.topics[&id].clone();
        let mut origin = Origin::clone(topic.origin.as_ref().expect("it is a mirror's topic"));
        origin.set_stage(stage);
        if stage == Stage::Promoted {
            origin.lineage.promotions = origin.lineage.promotions.saturating_add(1);
        }
        self.push(Record::TopicOrigin(id, origin));
        if stage < Stage::Sealing {
            return;
        }
        for (partition, state) in topic.partitions_by_id() {
            let at_least = LeaderEpoch(state.leader_epoch.0 + LeaderEpoch::PROMOTION_JUMP);
            self.change_partition(partition, PartitionChange::NewEpoch { at_least });
        }
    }

    pub(super) fn put_mirror(&mut self, mirror: Mirror) {
        if self.image.mirrors.get(&mirror.name).is_none_or(|known| **known != mirror) {
            self.push(Record::Mirror(mirror));
        }
    }
}
