//! The sessions of logged-in users. Each has its own Kafka client, which holds the user's password.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::Instant;

use crate::admin::Admin;
use crate::security::random_bytes;

const MAX_SESSIONS: usize = 64;
const MAX_PER_USER: usize = 8;
const MAX_IDLE: Duration = Duration::from_mins(30);
const MAX_AGE: Duration = Duration::from_hours(12);

/// Keyed by the hash of the session token, so that the timing of a lookup reveals nothing about it.
pub(super) struct Sessions<T = Arc<Admin>>(Mutex<BTreeMap<Vec<u8>, Session<T>>>);

struct Session<T> {
    user: String,
    client: T,
    began: Instant,
    used: Instant,
}

fn key(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}

impl<T> Default for Sessions<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Sessions<T> {
    /// Starts a session and returns its token. At a limit, it first ends the session that has been
    /// idle longest, choosing among this user's sessions if there are any.
    pub(super) fn begin(&self, user: &str, client: T) -> String {
        let mut all = self.0.lock();
        let own = all.values().filter(|it| it.user == user).count();
        if own >= MAX_PER_USER || all.len() >= MAX_SESSIONS {
            let idlest = all.iter().min_by_key(|(_, it)| (it.user != user, it.used));
            let idlest = idlest.map(|(key, _)| key.clone()).unwrap_or_default();
            all.remove(&idlest);
        }
        let token = BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>());
        let now = Instant::now();
        all.insert(key(&token), Session { user: user.to_owned(), client, began: now, used: now });
        token
    }

    pub(super) fn find(&self, token: &str) -> Option<T> {
        let mut all = self.0.lock();
        all.retain(|_, it| it.used.elapsed() < MAX_IDLE && it.began.elapsed() < MAX_AGE);
        let session = all.get_mut(&key(token))?;
        session.used = Instant::now();
        Some(session.client.clone())
    }

    pub(super) fn end(&self, token: &str) {
        self.0.lock().remove(&key(token));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_session_ends_when_it_is_idle_or_old() {
        let sessions = Sessions::default();
        let (idle, busy) = (sessions.begin("a", ()), sessions.begin("a", ()));
        for _ in 0..MAX_AGE.as_secs() / 1200 - 1 {
            advance(Duration::from_secs(1200)).await;
            assert!(sessions.find(&busy).is_some());
        }
        assert!(sessions.find(&idle).is_none());
        advance(Duration::from_secs(1200)).await;
        assert!(sessions.find(&busy).is_none());
    }

    #[test]
    fn one_user_cannot_push_others_out_and_all_are_bounded() {
        let sessions = Sessions::default();
        let first = sessions.begin("a", ());
        for _ in 0..100 {
            sessions.begin("b", ());
        }
        assert!(sessions.find(&first).is_some());
        assert_eq!(sessions.0.lock().len(), 1 + MAX_PER_USER);
        for user in 0..100 {
            sessions.begin(&user.to_string(), ());
        }
        assert_eq!(sessions.0.lock().len(), MAX_SESSIONS);
    }
}
