//! Keeps one future running for each entry of a map that changes over time.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::future::abortable;
use futures_util::stream::{FuturesUnordered, Stream, StreamExt};

/// Runs `start(value)` for each entry of the latest map from `wanted`, until that stream ends. A
/// future is dropped when its entry goes, and replaced when the entry's value changes.
///
/// All of them run on the caller's task. So a future is never polled once its successor has started,
/// which a cancelled task of its own could not promise.
pub(super) async fn supervise<K: Ord, V: Clone + PartialEq, F: Future<Output = ()>>(
    wanted: impl Stream<Item = BTreeMap<K, V>>,
    start: impl Fn(V) -> F,
) {
    let mut wanted = pin!(wanted);
    let mut futures = FuturesUnordered::new();
    let mut running = BTreeMap::new();
    loop {
        let next = tokio::select! {
            biased;
            next = wanted.next() => next,
            Some(_) = futures.next() => continue,
        };
        let Some(next) = next else { return };
        let mut earlier = std::mem::take(&mut running);
        for (key, value) in next {
            let unchanged = earlier.get(&key).is_some_and(|(known, _)| *known == value);
            let entry = if unchanged { earlier.remove(&key) } else { None };
            let entry = entry.unwrap_or_else(|| {
                let (future, handle) = abortable(start(value.clone()));
                futures.push(future);
                (value, handle)
            });
            running.insert(key, entry);
        }
        for (_, handle) in earlier.values() {
            handle.abort();
        }
    }
}
