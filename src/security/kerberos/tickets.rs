//! Keeps a ticket for each host that this process calls, and renews it when it is next needed.
//!
//! Invariant: at most one request to the KDC is under way. It runs as a task of its own, so it
//! finishes even if its caller gives up. No caller waits for it while the old ticket is valid.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::kdc::{Kdc, Ticket};
use super::krb5_conf::Krb5Conf;
use super::name::Name;
use super::{keytab, ticket_cache};
use crate::base::env::{self, Env};
use crate::config::{InitiatorConfig, KerberosSource};
use crate::security::seconds_now;

const MAX_HOSTS: usize = 1024;
/// Callers retry at once, which must not flood the KDC.
const RETRY_SECONDS: i64 = 2;

pub(super) struct Tickets {
    source: Source,
    conf: Krb5Conf,
    service_name: String,
    renewal_factor: f64,
    relogin_delay: Duration,
    by_host: Mutex<BTreeMap<String, Slot>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// Its file is read for each new ticket, so that new keys need no restart.
enum Source {
    Keytab(PathBuf, Name),
    TicketCache(PathBuf),
}

#[derive(Clone, Default)]
struct Slot {
    ticket: Option<Arc<Ticket>>,
    renew_at: i64,
    asked_at: i64,
    /// Why the last request to the KDC has failed, if it has.
    failure: Option<String>,
}

impl Slot {
    fn valid_ticket(&self, now: i64) -> Option<Arc<Ticket>> {
        self.ticket.clone().filter(|ticket| now < ticket.ends_at)
    }
}

impl Tickets {
    /// Reads `krb5.conf` and checks the keytab or the ticket cache, so it blocks.
    pub(super) fn load(config: InitiatorConfig) -> anyhow::Result<Self> {
        let conf = Krb5Conf::load()?;
        let source = match config.source {
            KerberosSource::Keytab(given) => {
                let principal = Name::parse(&given.principal, conf.default_realm())?;
                keytab::read(&given.path, &principal)?;
                Source::Keytab(given.path, principal)
            }
            KerberosSource::TicketCache(given) => {
                let path = ticket_cache::locate(given)?;
                ticket_cache::read(&path)?;
                Source::TicketCache(path)
            }
        };
        Ok(Self {
            source,
            conf,
            service_name: config.service_name,
            renewal_factor: config.renewal_factor,
            relogin_delay: config.relogin_delay,
            by_host: Mutex::default(),
            turn: Arc::default(),
        })
    }

    pub(super) async fn get(
        self: &Arc<Self>,
        env: &Env,
        host: &str,
    ) -> anyhow::Result<Arc<Ticket>> {
        let renew =
            |turn| tokio::spawn(env::owned(self.clone().renew(env.clone(), host.into(), turn)));
        let (slot, now) = (self.slot(host), seconds_now(env));
        if let Some(ticket) = slot.valid_ticket(now) {
            if now >= slot.renew_at
                && let Ok(turn) = self.turn.clone().try_lock_owned()
            {
                renew(turn);
            }
            return Ok(ticket);
        }

        let turn = self.turn.clone().lock_owned().await;
        // Another caller may have asked the KDC in the meantime.
        let (slot, now) = (self.slot(host), seconds_now(env));
        let has_just_failed =
            slot.failure.is_some() && now.abs_diff(slot.asked_at) < RETRY_SECONDS as u64;
        if slot.valid_ticket(now).is_none() && !has_just_failed {
            renew(turn).await?;
        }
        let slot = self.slot(host);
        slot.valid_ticket(now).ok_or_else(|| {
            anyhow!(slot.failure.unwrap_or("the KDC's ticket has expired; check the clocks".into()))
        })
    }

    /// Renews the ticket soon, because `host` has refused it. That host may have new keys.
    pub(super) fn distrust(&self, host: &str) {
        if let Some(slot) = self.by_host.lock().get_mut(host) {
            slot.renew_at = slot.renew_at.min(slot.asked_at + RETRY_SECONDS);
        }
    }

    fn slot(&self, host: &str) -> Slot {
        self.by_host.lock().get(host).cloned().unwrap_or_default()
    }

    async fn renew(self: Arc<Self>, env: Env, host: String, _turn: OwnedMutexGuard<()>) {
        let fetched = self.fetch(&env, &host).await;
        let (old, now) = (self.slot(&host), seconds_now(&env));
        let slot = match fetched {
            Ok(ticket) => Slot {
                renew_at: now + ((ticket.ends_at - now) as f64 * self.renewal_factor) as i64,
                ticket: Some(Arc::new(ticket)),
                asked_at: now,
                failure: None,
            },
            Err(error) => {
                let reason = format!("{error:#}");
                if old.valid_ticket(now).is_some() {
                    tracing::warn!(
                        host,
                        reason,
                        "cannot renew a Kerberos ticket, which is still valid"
                    );
                }
                let renew_at = now + self.relogin_delay.as_secs() as i64;
                Slot { renew_at, asked_at: now, failure: Some(reason), ..old }
            }
        };
        let mut by_host = self.by_host.lock();
        if by_host.len() >= MAX_HOSTS && !by_host.contains_key(&host) {
            by_host.pop_first();
        }
        by_host.insert(host, slot);
    }

    async fn fetch(&self, env: &Env, host: &str) -> anyhow::Result<Ticket> {
        let kdc = Kdc { env, conf: &self.conf };
        let mut granting = match &self.source {
            Source::Keytab(path, client) => {
                let (path, principal) = (path.clone(), client.clone());
                let keys = env.side_job(move || keytab::read(&path, &principal)).await?;
                kdc.log_in(client, &keys).await?
            }
            Source::TicketCache(path) => {
                let path = path.clone();
                env.side_job(move || ticket_cache::read(&path)).await?
            }
        };
        let host = host.to_ascii_lowercase();
        let own_realm = granting.client.realm.clone();
        let realm =
            self.conf.realm_of_host(&host).or(self.conf.default_realm()).unwrap_or(&own_realm);
        if realm != own_realm {
            let bridge = kdc.ticket_for(&Name::ticket_granting(realm, &own_realm), &granting).await;
            granting = bridge.with_context(|| format!("{host} is in the realm {realm}"))?;
        }
        kdc.ticket_for(&Name::service(&self.service_name, &host, realm), &granting).await
    }
}
