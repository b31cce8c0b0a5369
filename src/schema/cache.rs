//! Keeps parsed schemas, since parsing one takes far longer than reading a record with it.

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// A parsed schema takes roughly ten times the memory of its text.
const MAX_TEXT_BYTES: usize = 4 << 20;
/// What an entry counts for beside its text.
const BYTES_PER_ENTRY: usize = 1024;

/// A cache that starts afresh when it is full. Few schemas are in use at a time, so that is rare.
pub(crate) struct ParsedCache<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    by_key: BTreeMap<K, V>,
    text_bytes: usize,
}

impl<K, V> Default for ParsedCache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { by_key: BTreeMap::new(), text_bytes: 0 }))
    }
}

impl<K: Ord, V: Clone> ParsedCache<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.0.lock().by_key.get(key).cloned()
    }

    /// `text_bytes` is the size of the schema with all that it refers to.
    pub(crate) fn insert(&self, key: K, value: V, text_bytes: usize) {
        let mut entries = self.0.lock();
        if entries.text_bytes > MAX_TEXT_BYTES {
            *entries = Entries { by_key: BTreeMap::new(), text_bytes: 0 };
        }
        entries.text_bytes += text_bytes + BYTES_PER_ENTRY;
        entries.by_key.insert(key, value);
    }
}
