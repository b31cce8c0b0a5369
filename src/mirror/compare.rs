//! Compares a part of a mirrored log with the same offsets at the source, for `klamm mirror check`.
//!
//! Each side compacts its own log. So in a compacted topic only the records that both sides still
//! have can be compared. In any other topic the batches must be the same, byte for byte.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use super::Mirrors;
use super::source::End;
use crate::admin::{check_code, only_result, wire};
use crate::base::types::Offset;
use crate::cluster::metadata::Mirror;
use crate::protocol::batch::{Batch, BatchError};
use crate::protocol::mirror::{CompareRequest, Comparison};

/// How much one call reads from each side.
const PART_BYTES: i32 = 4 << 20;

impl Mirrors {
    pub(crate) async fn compare(
        self: &Arc<Self>,
        mirror: &Mirror,
        CompareRequest { topic, index, from }: CompareRequest,
    ) -> anyhow::Result<Comparison> {
        let _permit = self.inspections.acquire().await;
        let view = self.partitions.view();
        let copy = view.image.topic(&topic).context("there is no such topic")?;
        let origin = copy.origin.as_ref().filter(|origin| origin.mirror_id == mirror.id);
        let origin = origin.context("the topic is not this mirror's")?;
        let partition = view.partition(copy, index)?;
        let high_watermark = partition.high_watermark()?;

        let source = self.context(mirror).source().await?;
        let layout = source.layout(Some(vec![&topic])).await?;
        let leader = layout.original_of(copy, origin).and_then(|it| it.leader_of(index));
        let (leader, epoch) = leader.map_err(|reason| anyhow!(reason))?;
        // What was written since a promotion has later epochs than the source's.
        let copied_end = partition.end_of_epoch(epoch).filter(|_| !copy.follows_source());
        let high_watermark = copied_end.map_or(high_watermark, |(_, end)| end.min(high_watermark));
        let asked = [(copy.name.clone(), index, epoch)];
        let end_at_source = async |end| {
            let found = source.offsets(leader, &asked, end).await?.into_values().next();
            found.context("its leader at the source has changed")
        };
        let source_start = end_at_source(End::Earliest).await?;
        // This is read after the end here, so that it cannot be the lower for a copy in good order.
        let source_end = end_at_source(End::Latest).await?;
        let end = high_watermark.min(source_end);
        let from = Offset(from).max(source_start).max(partition.log_start_offset());
        let mut comparison = Comparison {
            next: from.max(end).0,
            high_watermark: high_watermark.0,
            source_end: source_end.0,
            ..Comparison::default()
        };
        if from >= end {
            return Ok(comparison);
        }

        let asked = FetchPartition::default()
            .with_partition(index)
            .with_current_leader_epoch(epoch.0)
            .with_fetch_offset(from.0)
            .with_partition_max_bytes(PART_BYTES);
        let asked = FetchTopic::default().with_topic(wire(&topic)).with_partitions(vec![asked]);
        let request = FetchRequest::default().with_max_bytes(PART_BYTES).with_topics(vec![asked]);
        let reply = source.admin.call(leader, &request).await?;
        let reply = only_result(only_result(reply.responses)?.partitions)?;
        check_code(reply.error_code, None)?;
        let theirs = Batch::from_fetch(reply.records.unwrap_or_default())?;
        let ours = partition.read(from, PART_BYTES as usize).await?.batches;

        let read_to = |batches: &[Batch]| batches.last().map(|it| it.header.last_offset().next());
        let next = read_to(&theirs).context("the source sends no records")?;
        let next = next.min(read_to(&ours).unwrap_or(end)).min(end);
        comparison.next = next.0;
        let is_compacted = partition.is_compacted();
        let compare = move || {
            compare_batches([ours, theirs], next, is_compacted, &mut comparison)
                .map(|()| comparison)
        };
        Ok(self.env.side_job(compare).await?)
    }
}

/// Compares the batches of the two sides that end before `end`, up to the first difference.
fn compare_batches(
    sides: [Vec<Batch>; 2],
    end: Offset,
    is_compacted: bool,
    comparison: &mut Comparison,
) -> Result<(), BatchError> {
    let mut pairs = BTreeMap::<Offset, [Option<Batch>; 2]>::new();
    for (side, batches) in sides.into_iter().enumerate() {
        for batch in batches.into_iter().filter(|batch| batch.header.last_offset() < end) {
            let pair = pairs.entry(batch.header.base_offset()).or_default();
            pair[side] = Some(batch);
        }
    }
    let hasher = RandomState::new();
    for (offset, [ours, theirs]) in pairs {
        let difference = match (&ours, &theirs) {
            (Some(ours), Some(theirs)) if ours == theirs => {
                comparison.matching += ours.header.record_count().max(0) as u64;
                continue;
            }
            _ if is_compacted => {
                let ours = digests(ours.as_ref(), &hasher)?;
                let theirs = digests(theirs.as_ref(), &hasher)?;
                let shared = Vec::from_iter(ours.iter().filter(|(it, _)| theirs.contains_key(it)));
                comparison.compacted += (ours.len() + theirs.len() - 2 * shared.len()) as u64;
                comparison.matching += shared.len() as u64;
                let differing = shared.into_iter().find(|&(it, digest)| theirs[it] != *digest);
                let Some((offset, _)) = differing else { continue };
                format!("the records at offset {offset} differ")
            }
            (Some(_), Some(_)) => format!("the batches at offset {offset} differ"),
            (None, _) => format!("the batch at offset {offset} is missing here"),
            (_, None) => format!("the source has no batch at offset {offset}"),
        };
        comparison.difference = Some(difference);
        break;
    }
    Ok(())
}

/// A hash of each record of a batch, by its offset.
fn digests(
    batch: Option<&Batch>,
    hasher: &RandomState,
) -> Result<BTreeMap<Offset, u64>, BatchError> {
    let mut digests = BTreeMap::new();
    let Some(batch) = batch else { return Ok(digests) };
    batch.for_each_record(|record| {
        let content =
            (record.timestamp, record.key, record.value, Vec::from_iter(record.headers()));
        digests.insert(batch.offset_of(&record), hasher.hash_one(content));
        Ok(())
    })?;
    Ok(digests)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::types::{LeaderEpoch, Timestamp};
    use crate::protocol::batch::BatchBuilder;

    /// A batch at each offset, with a record for each letter.
    fn log(batches: &[(i64, &str)]) -> Vec<Batch> {
        let batch = |&(offset, values): &(i64, &str)| {
            let mut builder = BatchBuilder::default();
            for value in values.bytes() {
                builder.push(Timestamp(1), Some(b"key"), Some(&[value]));
            }
            let mut batch = builder.finish().unwrap();
            batch.header.place(Offset(offset), LeaderEpoch(0));
            batch
        };
        batches.iter().map(batch).collect()
    }

    #[test]
    fn only_compaction_excuses_a_record_that_one_side_lacks() {
        let ours = [(0, "ab"), (2, "c"), (3, "de")];
        for (theirs, is_compacted, expected) in [
            (&ours[..], false, Ok((5, 0))),
            (&[(0, "ab"), (3, "de")], false, Err("the source has no batch at offset 2")),
            (&[(0, "ab"), (2, "x"), (3, "de")], false, Err("the batches at offset 2 differ")),
            (&[(0, "a"), (3, "de")], true, Ok((3, 2))),
            (&[(0, "a"), (3, "dx")], true, Err("the records at offset 4 differ")),
        ] {
            let mut found = Comparison::default();
            compare_batches([log(&ours), log(theirs)], Offset(5), is_compacted, &mut found)
                .unwrap();
            let outcome =
                found.difference.as_deref().map_or(Ok((found.matching, found.compacted)), Err);
            assert_eq!(outcome, expected);
        }
    }
}
