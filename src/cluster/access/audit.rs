//! The audit log: authentications, denials and changes, as lines of the ordinary log.
//!
//! Invariant: any text that a client chose is a string field, which the log quotes and escapes.
//! Each kind of line that a client can cause at will has a rate limit of its own, so a flood of one
//! kind hides no other. Changes have no limit, and none is left out.

use std::net::IpAddr;

use parking_lot::Mutex;

use super::{Bucket, Identity, Privilege, Resource, changes};
use crate::cluster::metadata::{Image, Operation, Record};
use crate::security::Principal;

pub(crate) const TARGET: &str = "klamm::audit";

const LINES_PER_SECOND: f64 = 200.0;
const LINES_AT_ONCE: f64 = 2000.0;
const MAX_NAME_BYTES: usize = 512;

/// The rate limit for one kind of line.
struct EventLimit {
    event: &'static str,
    state: Mutex<LimitState>,
}

struct LimitState {
    bucket: Bucket,
    /// How many lines were dropped since the last that was written.
    dropped: u64,
}

static LOGINS: EventLimit = EventLimit::new("login");
static FAILURES: EventLimit = EventLimit::new("login_failed");
static DENIALS: EventLimit = EventLimit::new("denied");

impl EventLimit {
    const fn new(event: &'static str) -> Self {
        Self { event, state: Mutex::new(LimitState { bucket: Bucket::FULL, dropped: 0 }) }
    }

    /// Whether a line may be written now. If so, this first logs how many were dropped before it.
    fn admit(&self) -> bool {
        let mut state = self.state.lock();
        if !state.bucket.try_take(LINES_PER_SECOND, LINES_AT_ONCE) {
            state.dropped += 1;
            return false;
        }
        let count = std::mem::take(&mut state.dropped);
        if count > 0 {
            tracing::info!(target: TARGET, event = "suppressed", kind = self.event, count, "audit");
        }
        true
    }
}

fn truncate(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

macro_rules! log {
    ($event:expr, $who:expr, $($fields:tt)*) => {
        tracing::info!(
            target: TARGET,
            event = $event,
            principal = truncate($who.principal.as_str()),
            host = $who.host.to_string(),
            listener = &*$who.listener,
            $($fields)*,
            "audit"
        )
    };
}

pub(crate) fn login(who: &Identity, mechanism: &str, token_id: Option<&str>) {
    if LOGINS.admit() {
        log!(LOGINS.event, who, mechanism, token_id);
    }
}

pub(crate) fn login_failed(
    host: IpAddr,
    listener: &str,
    mechanism: &str,
    user: Option<&str>,
    reason: &str,
) {
    if FAILURES.admit() {
        let host = host.to_string();
        let user = user.map(truncate);
        let mechanism = truncate(mechanism);
        tracing::info!(target: TARGET, event = FAILURES.event, user, host, listener, mechanism, reason = truncate(reason), "audit");
    }
}

pub(crate) fn denied(who: &Identity, api: &str, operation: Operation, resource: Resource<'_>) {
    if DENIALS.admit() {
        let resource = format!("{:?}:{}", resource.0, truncate(resource.1));
        log!(DENIALS.event, who, api, operation = format!("{operation:?}"), resource);
    }
}

/// Changes by an anonymous client of a cluster without an authorizer are not audited.
fn is_accountable(who: &Identity) -> bool {
    who.privilege != Privilege::NoAuthorizer || who.principal != Principal::anonymous()
}

pub(crate) fn change(who: &Identity, api: &str, change: impl std::fmt::Display) {
    if is_accountable(who) {
        log!("change", who, api, change = change.to_string());
    }
}

/// Logs the changes in `records`, which turn `before` into `after`.
pub(crate) fn records(
    who: &Identity,
    api: &str,
    (before, after): (&Image, &Image),
    records: &[Record],
) {
    if is_accountable(who) {
        for line in changes::describe(before, after, records) {
            change(who, api, line);
        }
    }
}
