//! Decides, for one partition of a fetch, whether and how far its sender may read.

use super::isr::Position;
use super::leader::Leadership;
use super::throttle::Throttle;
use super::{
    FetchRedirect, Isolation, Partition, PartitionError, PartitionFetch, PartitionManager, Role,
    View,
};
use crate::base::env::Rule;
use crate::base::types::{BrokerId, Offset};
use crate::storage::{Arrivals, Chunk, LogOffsets};

#[derive(Clone, Debug)]
pub(crate) enum FetchOrigin {
    /// `rack` is `None` for a client that is too old to read from followers, and may be empty.
    Consumer { rack: Option<String>, isolation: Isolation },
    /// Without a broker epoch, its fetches count for nothing.
    Follower { broker: BrokerId, broker_epoch: Option<u64> },
    /// A broker whose own copy is damaged. Any replica serves it all that is stored.
    ReplicaRepairer,
}

impl FetchOrigin {
    pub(crate) fn isolation(&self) -> Isolation {
        match self {
            Self::Consumer { isolation, .. } => *isolation,
            Self::Follower { .. } | Self::ReplicaRepairer => Isolation::ReadUncommitted,
        }
    }
}

/// A partition that passed its checks, and how far it was stored then.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) partition: &'a Partition,
    pub(super) seen: LogOffsets,
    pub(super) last_stable: Offset,
    /// The first offset not to read.
    pub(super) end: Offset,
    pub(super) detour: Option<FetchRedirect>,
    pub(super) throttle: Option<&'a Throttle>,
    /// The reader is a follower outside the ISR.
    pub(super) is_catching_up: bool,
}

impl Source<'_> {
    /// When the batches of `chunk` arrived, for a follower that copies them long after that.
    pub(super) async fn arrivals(&self, chunk: &Chunk) -> Result<Arrivals, PartitionError> {
        match (chunk.batches.first(), chunk.batches.last()) {
            (Some(first), Some(last)) if self.is_catching_up => {
                let offsets = first.header.base_offset()..last.header.last_offset().next();
                Ok(self.partition.log.arrivals(offsets).await?)
            }
            _ => Ok(Arrivals::default()),
        }
    }
}

impl PartitionManager {
    /// A follower's fetch also tells the leader how far that follower has come.
    pub(super) fn source<'a>(
        &'a self,
        view: &'a View,
        reader: &FetchOrigin,
        wanted: &PartitionFetch,
    ) -> Result<Source<'a>, PartitionError> {
        wanted.refusal.map_or(Ok(()), Err)?;
        let partition = view
            .replica(view.topic(&wanted.topic)?, wanted.index)?
            .check_epoch(wanted.current_epoch)?;
        let seen = partition.progress()?;
        let last_stable = partition.log.last_stable().min(seen.high_watermark);
        let end = reader.isolation().end(seen.high_watermark, last_stable);
        let mut source = Source {
            partition,
            seen,
            last_stable,
            end,
            detour: None,
            throttle: None,
            is_catching_up: false,
        };
        match (reader, &partition.role) {
            (FetchOrigin::Consumer { rack, .. }, Role::Leader(leadership)) => {
                source.detour = partition.check_offset(wanted, seen)?;
                let nearer = rack
                    .as_ref()
                    .and_then(|rack| self.nearer_follower(view, leadership, rack, wanted.offset));
                source.detour = source.detour.or(nearer.map(FetchRedirect::Nearer));
            }
            // Only the leader can tell a consumer that is wrong from one that is ahead of us.
            (FetchOrigin::Consumer { rack: Some(_), .. }, Role::Follower { is_in_sync: true })
                if partition.check_offset(wanted, seen) == Ok(None) => {}
            (&FetchOrigin::Follower { broker, broker_epoch }, Role::Leader(leadership))
                if leadership.isr().is_replica(broker) =>
            {
                // As in Kafka, a fetch under another broker epoch than the registered one is refused.
                let registered = view.image.brokers.get(&broker).map(|known| known.epoch);
                if broker_epoch.is_some()
                    && broker_epoch != registered
                    && Rule::RefuseStrangers.holds()
                {
                    return Err(PartitionError::NotLeader);
                }
                source.detour = match wanted.held {
                    Some(_) if wanted.offset < seen.cleanup.log_start_offset => {
                        Some(FetchRedirect::StartsLater)
                    }
                    _ => partition.check_offset(wanted, seen)?,
                };
                let is_counted = source.detour.is_none() && wanted.current_epoch.is_some();
                if let Some(broker_epoch) = broker_epoch.filter(|_| is_counted) {
                    let id = partition.log.partition();
                    // A replica without room would never get the records that it still lacks.
                    let is_stuck =
                        view.image.is_full(broker, id) && wanted.offset < seen.log_end_offset;
                    let is_admissible = view.image.may_join_isr(broker, id) && !is_stuck;
                    leadership.note_fetch(&Position {
                        broker,
                        broker_epoch,
                        offset: wanted.offset,
                        marks: wanted.held.unwrap_or_default(),
                        is_admissible,
                    });
                    source.seen = partition.progress()?;
                }
                source.end = source.seen.log_end_offset;
                source.is_catching_up = !leadership.isr().is_in_sync(broker);
                if source.is_catching_up {
                    source.throttle = self.throttles.of(partition);
                }
            }
            (FetchOrigin::ReplicaRepairer, _) if wanted.offset < seen.cleanup.log_start_offset => {
                return Err(PartitionError::OffsetOutOfRange);
            }
            (FetchOrigin::ReplicaRepairer, _) => source.end = seen.log_end_offset,
            _ => return Err(PartitionError::NotLeader),
        }
        Ok(source)
    }

    /// A follower in a consumer's `rack` that can serve `offset`, unless we are in it (KIP-392).
    fn nearer_follower(
        &self,
        view: &View,
        leadership: &Leadership,
        rack: &str,
        offset: Offset,
    ) -> Option<BrokerId> {
        let is_elsewhere = !rack.is_empty() && self.config.rack.as_deref() != Some(rack);
        if !is_elsewhere || !self.config.cluster.reads_from_followers {
            return None;
        }
        let rack_of = |id: &BrokerId| view.image.brokers.get(id)?.rack.as_deref();
        leadership.isr().holders(offset).find(|id| rack_of(id) == Some(rack))
    }
}

impl Partition {
    fn check_offset(
        &self,
        wanted: &PartitionFetch,
        seen: LogOffsets,
    ) -> Result<Option<FetchRedirect>, PartitionError> {
        let mut detour = None;
        if let Some(last_epoch) = wanted.last_fetched_epoch {
            let (epoch, end) =
                self.end_of_epoch(last_epoch).ok_or(PartitionError::OffsetOutOfRange)?;
            detour = (epoch < last_epoch || end < wanted.offset)
                .then_some(FetchRedirect::Diverges(epoch, end));
        }
        // Offsets between the high watermark and the log's end are in range, but give nothing yet.
        let is_past_end =
            wanted.offset > seen.log_end_offset && wanted.offset > self.log.log_end_offset();
        // What the log said holds only if it has not changed hands since it was seen.
        self.progress()?;
        if wanted.offset < self.log_start_offset() || (is_past_end && detour.is_none()) {
            return Err(PartitionError::OffsetOutOfRange);
        }
        Ok(detour)
    }
}
