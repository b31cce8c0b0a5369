//! Remembers the authenticators that have been accepted, so that a recorded login cannot be played
//! again (RFC 4120, 3.2.3).
//!
//! Invariant: no authenticator is admitted twice, even after it had to be forgotten.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use ring::digest::{SHA256, digest};

use super::name::Name;

/// About 10 MB. With the usual clock skew of five minutes, it takes 800 logins a second to fill.
const CAPACITY: usize = 250_000;
const SWEEP_INTERVAL_SECONDS: i64 = 10;

pub(in crate::security) struct ReplayCache {
    clients: BTreeMap<Name, History>,
    /// Counts each client's authenticators, and the client itself.
    size: usize,
    capacity: usize,
    /// All that expired before this time is forgotten. It stays if the clock is set back.
    swept_at: i64,
}

#[derive(Default)]
struct History {
    /// When each authenticator becomes too old to be accepted, and its hash.
    seen: BTreeSet<(i64, [u8; 16])>,
    /// Authenticators that expire by this time may have been forgotten, so all are refused.
    forgotten_until: i64,
}

impl Default for ReplayCache {
    fn default() -> Self {
        Self { clients: BTreeMap::new(), size: 0, capacity: CAPACITY, swept_at: 0 }
    }
}

impl ReplayCache {
    /// `authenticator` is the encrypted form, which nobody can vary without the session key.
    pub(super) fn admit(
        &mut self,
        client: &Name,
        authenticator: &[u8],
        expires_at: i64,
        now: i64,
    ) -> anyhow::Result<()> {
        if now >= self.swept_at + SWEEP_INTERVAL_SECONDS {
            self.sweep(now);
        }
        ensure!(expires_at >= self.swept_at, "this node's clock has been set back");
        if self.size >= self.capacity {
            self.make_room().context("too many principals have logged in within minutes")?;
        }
        let history = self.clients.entry(client.clone()).or_insert_with(|| {
            self.size += 1;
            History::default()
        });
        ensure!(
            expires_at > history.forgotten_until,
            "the principal logs in too often for a replay to be ruled out"
        );
        let hash = *digest(&SHA256, authenticator).as_ref().first_chunk().expect("it has 32 bytes");
        ensure!(history.seen.insert((expires_at, hash)), "the request is a replay");
        self.size += 1;
        Ok(())
    }

    fn sweep(&mut self, now: i64) {
        self.clients.retain(|_, history| {
            history.seen = history.seen.split_off(&(now, [0; 16]));
            !history.seen.is_empty() || history.forgotten_until >= now
        });
        self.size = self.clients.values().map(|history| 1 + history.seen.len()).sum();
        self.swept_at = now;
    }

    /// Forgets the older half of the busiest client's logins. So a client that floods the cache
    /// can lock out only itself.
    fn make_room(&mut self) -> Option<()> {
        let busiest = self.clients.values_mut().max_by_key(|history| history.seen.len())?;
        let count = Some(busiest.seen.len() / 2).filter(|&count| count > 0)?;
        for _ in 0..count {
            (busiest.forgotten_until, _) = busiest.seen.pop_first()?;
        }
        self.size -= count;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(
        cache: &mut ReplayCache,
        client: &str,
        login: i64,
        expires_at: i64,
        now: i64,
    ) -> bool {
        let client = Name::parse(client, Some("REALM")).unwrap();
        cache.admit(&client, &login.to_be_bytes(), expires_at, now).is_ok()
    }

    #[test]
    fn a_login_is_admitted_once_and_forgotten_when_it_is_too_old() {
        let cache = &mut ReplayCache::default();
        assert!(admits(cache, "alice", 1, 400, 100) && admits(cache, "alice", 2, 400, 100));
        assert!(!admits(cache, "alice", 1, 400, 400));
        assert!(admits(cache, "bob", 3, 710, 410));
        assert_eq!(cache.size, 2);
        assert!(!admits(cache, "alice", 1, 400, 100), "setting the clock back allows a replay");
    }

    #[test]
    fn a_flood_stays_within_the_bound_and_allows_no_replay() {
        let cache = &mut ReplayCache { capacity: 20, ..ReplayCache::default() };
        assert!(admits(cache, "alice", 0, 400, 100));
        for login in 1..200 {
            assert!(admits(cache, "flood", login, 400 + login, 100));
            assert!(cache.size <= 20);
        }
        assert!((1..200).all(|login| !admits(cache, "flood", login, 400 + login, 100)));
        assert!(!admits(cache, "alice", 0, 400, 100));
        assert!(admits(cache, "alice", 1000, 400, 100));
    }

    #[test]
    fn too_many_principals_are_refused() {
        let cache = &mut ReplayCache { capacity: 20, ..ReplayCache::default() };
        let admitted = (0..50).filter(|&id| admits(cache, &format!("user-{id}"), id, 400, 100));
        assert_eq!(admitted.count(), 10);
    }
}
