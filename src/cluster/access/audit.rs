//! The audit log: logins, denials and changes, as lines of the ordinary log.
//!
//! Invariant: whatever a client chose is a string field, which the log quotes and escapes. A flood
//! of one kind of line is cut short and counted, and hides no other kind. No change is left out.

use std::net::IpAddr;

use parking_lot::Mutex;

use super::{Bucket, Identity, Privilege, Resource, changes};
use crate::cluster::metadata::{Image, Operation, Record};
use crate::security::Principal;

pub(crate) const TARGET: &str = "klamm::audit";

const LINES_PER_SECOND: f64 = 200.0;
const LINES_AT_ONCE: f64 = 2000.0;
const MAX_NAME_BYTES: usize = 512;

/// One kind of line, and how many of them were dropped since the last.
struct Flow(&'static str, Mutex<(Bucket, u64)>);

static LOGINS: Flow = Flow::new("login");
static FAILURES: Flow = Flow::new("login_failed");
static DENIALS: Flow = Flow::new("denied");

impl Flow {
    const fn new(event: &'static str) -> Self {
        Self(event, Mutex::new((Bucket::FULL, 0)))
    }

    fn has_room(&self) -> bool {
        let (bucket, dropped) = &mut *self.1.lock();
        if !bucket.try_take(LINES_PER_SECOND, LINES_AT_ONCE) {
            *dropped += 1;
            return false;
        }
        if let count @ 1.. = std::mem::take(dropped) {
            tracing::info!(target: TARGET, event = "suppressed", kind = self.0, count, "audit");
        }
        true
    }
}

fn short(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

macro_rules! log {
    ($event:expr, $who:expr, $($fields:tt)*) => {
        tracing::info!(
            target: TARGET,
            event = $event,
            principal = short($who.principal.as_str()),
            host = $who.host.to_string(),
            listener = &*$who.listener,
            $($fields)*,
            "audit"
        )
    };
}

pub(crate) fn login(who: &Identity, mechanism: &str) {
    if LOGINS.has_room() {
        log!(LOGINS.0, who, mechanism);
    }
}

pub(crate) fn login_failed(
    host: IpAddr,
    listener: &str,
    mechanism: &str,
    user: Option<&str>,
    reason: &str,
) {
    if FAILURES.has_room() {
        let (host, user, mechanism) = (host.to_string(), user.map(short), short(mechanism));
        tracing::info!(target: TARGET, event = FAILURES.0, user, host, listener, mechanism, reason = short(reason), "audit");
    }
}

pub(crate) fn denied(who: &Identity, api: &str, operation: Operation, resource: Resource<'_>) {
    if DENIALS.has_room() {
        let resource = format!("{:?}:{}", resource.0, short(resource.1));
        log!(DENIALS.0, who, api, operation = format!("{operation:?}"), resource);
    }
}

/// Where nobody logs in and nothing is denied, there is nothing to account for.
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
        changes::describe(before, after, records).iter().for_each(|line| change(who, api, line));
    }
}
