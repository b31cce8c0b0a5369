//! Counts how many members of a group have each value of some property, such as a protocol or a
//! subscription. A request can then learn about all members without visiting them.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// A multiset. Invariant: no key has a count of zero.
#[derive(Debug, PartialEq)]
pub(super) struct Counts<K>(BTreeMap<K, usize>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone> Counts<K> {
    pub(super) fn add(&mut self, key: &K) {
        match self.0.get_mut(key) {
            Some(count) => *count += 1,
            None => {
                self.0.insert(key.clone(), 1);
            }
        }
    }

    pub(super) fn subtract(&mut self, key: &K) {
        let count = self.0.get_mut(key).expect("only a key that was added is subtracted");
        *count -= 1;
        if *count == 0 {
            self.0.remove(key);
        }
    }

    pub(super) fn of<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// The distinct keys, in order.
    pub(super) fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.0.keys()
    }

    /// The stored key that is equal to `key`.
    pub(super) fn stored_key(&self, key: &K) -> Option<&K> {
        self.0.get_key_value(key).map(|(stored, _)| stored)
    }
}
