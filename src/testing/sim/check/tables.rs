//! Each replica of a compacted partition must show the last value of every key, and no other.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomaly, Findings};
use crate::base::types::Offset;
use crate::testing::sim::history::{Event, Value};

fn last_by_key<'a>(
    records: impl Iterator<Item = &'a (Offset, Value)>,
) -> BTreeMap<(u32, u32), (Offset, Value)> {
    let mut records = Vec::from_iter(records.copied());
    records.sort();
    records.into_iter().map(|(offset, value)| (value.key(), (offset, value))).collect()
}

pub(super) fn check(events: &[&Event], found: &mut Findings) {
    // `transactions` judges these.
    let enlisted = events.iter().filter_map(|event| match event {
        Event::Enlisted { values, .. } => Some(values),
        _ => None,
    });
    let enlisted: BTreeSet<_> = enlisted.flatten().collect();
    for event in events {
        let Event::Table { partition: table, broker, records } = event else { continue };
        let acknowledged = events.iter().filter_map(|event| match event {
            Event::Acked { partition, records } if partition == table => Some(records),
            _ => None,
        });
        let shown = last_by_key(records.iter());
        for (key, (offset, value)) in
            last_by_key(acknowledged.flatten().filter(|it| !enlisted.contains(&it.1)))
        {
            let anomaly = match shown.get(&key) {
                Some(&(at, _)) if at < offset => Anomaly::Resurrection,
                None if !value.is_tombstone() => Anomaly::LostWrite,
                _ => continue,
            };
            let last = shown.get(&key);
            found.add(
                anomaly,
                format!("{table} on {broker}: {last:?} stands for {value:?} at {offset}"),
            );
        }
    }
}
