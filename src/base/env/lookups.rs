//! Turns host names into addresses, however slow the name servers are.
//!
//! Invariant: a host has at most one lookup under way. A lookup cannot be cancelled, so callers
//! that give up and try again would otherwise take one thread after another.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::threads::Threads;

/// So many hosts can be slow before the first lookup of another one has to wait.
const THREADS: usize = 128;
const MAX_HOSTS: usize = 1024;
/// Once a lookup has taken this long, callers use the addresses that the host had before.
const SLOW_LOOKUP: Duration = Duration::from_millis(200);

type Addresses = Vec<SocketAddr>;

pub(super) struct Lookups {
    look_up: fn(&str) -> io::Result<Addresses>,
    threads: Threads,
    hosts: Mutex<BTreeMap<String, watch::Sender<Host>>>,
}

#[derive(Default)]
struct Host {
    /// When the lookup that is under way began.
    asked_at: Option<Instant>,
    /// From the latest lookup that succeeded.
    addresses: Addresses,
    /// Of the latest lookup.
    failure: Option<Arc<io::Error>>,
}

impl Lookups {
    pub(super) fn new() -> Self {
        Self::using(|host| Ok((host, 0).to_socket_addrs()?.collect()))
    }

    fn using(look_up: fn(&str) -> io::Result<Addresses>) -> Self {
        Self { look_up, threads: Threads::new("klamm-lookup", THREADS), hosts: Mutex::default() }
    }

    pub(super) async fn resolve(&self, name: &str, port: u16) -> io::Result<Addresses> {
        if let Ok(ip) = name.parse::<IpAddr>() {
            return Ok(vec![(ip, port).into()]);
        }
        let (mut host, asked_at) = self.ask(name)?;
        let is_answered = |host: &Host| host.asked_at != Some(asked_at);
        let is_slow = timeout_at(asked_at + SLOW_LOOKUP, host.wait_for(is_answered)).await.is_err();
        let uses_earlier_answer = is_slow && !host.borrow().addresses.is_empty();
        if !uses_earlier_answer {
            let answered = host.wait_for(is_answered).await.map_err(io::Error::other)?;
            if let Some(failure) = &answered.failure {
                return Err(io::Error::new(failure.kind(), failure.clone()));
            }
        }
        let mut addresses = host.borrow().addresses.clone();
        for address in &mut addresses {
            address.set_port(port);
        }
        Ok(addresses)
    }

    /// Starts a lookup unless one is under way, and returns when that began.
    fn ask(&self, name: &str) -> io::Result<(watch::Receiver<Host>, Instant)> {
        let mut hosts = self.hosts.lock();
        if hosts.len() >= MAX_HOSTS && !hosts.contains_key(name) {
            hosts.retain(|_, host| host.borrow().asked_at.is_some());
            if hosts.len() >= MAX_HOSTS {
                return Err(io::Error::other("too many name lookups are under way"));
            }
        }
        let host = hosts.entry(name.to_owned()).or_default();
        if let Some(asked_at) = host.borrow().asked_at {
            return Ok((host.subscribe(), asked_at));
        }
        let now = Instant::now();
        host.send_modify(|host| host.asked_at = Some(now));
        let (look_up, name, waiting) = (self.look_up, name.to_owned(), host.clone());
        self.threads.spawn(move || {
            let answer = look_up(&name);
            waiting.send_modify(|host| host.note(answer));
        });
        Ok((host.subscribe(), now))
    }
}

impl Host {
    fn note(&mut self, answer: io::Result<Addresses>) {
        self.asked_at = None;
        match answer {
            Ok(addresses) => {
                self.addresses = addresses;
                self.failure = None;
            }
            Err(failure) => self.failure = Some(Arc::new(failure)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

    use futures_util::FutureExt;

    use super::*;

    fn address(last_byte: u8, port: u16) -> Addresses {
        vec![([127, 0, 0, last_byte], port).into()]
    }

    fn hang() -> ! {
        loop {
            std::thread::park();
        }
    }

    #[tokio::test]
    async fn callers_that_give_up_share_one_lookup_and_hold_up_no_other_host() {
        static HUNG: AtomicUsize = AtomicUsize::new(0);
        let lookups = Lookups::using(|name| {
            if name == "slow" {
                HUNG.fetch_add(1, Ordering::SeqCst);
                hang();
            }
            Ok(address(2, 0))
        });
        for _ in 0..2 * THREADS {
            assert!(lookups.resolve("slow", 1).now_or_never().is_none());
        }
        assert_eq!(lookups.resolve("quick", 9).await.unwrap(), address(2, 9));
        assert!(HUNG.load(Ordering::SeqCst) <= 1);
    }

    #[tokio::test]
    async fn a_slow_lookup_is_stood_in_for_by_the_latest_answer() {
        static CALLS: AtomicU8 = AtomicU8::new(0);
        let lookups = Lookups::using(|_| match CALLS.fetch_add(1, Ordering::SeqCst) {
            0 => Err(io::Error::other("no such host")),
            call @ (1 | 2) => Ok(address(call, 0)),
            _ => hang(),
        });
        assert_eq!(lookups.resolve("moving", 9).await.unwrap_err().to_string(), "no such host");
        assert_eq!(lookups.resolve("moving", 9).await.unwrap(), address(1, 9));
        while CALLS.load(Ordering::SeqCst) <= 3 {
            lookups.resolve("moving", 9).await.unwrap();
            tokio::task::yield_now().await;
        }
        assert_eq!(lookups.resolve("moving", 9).await.unwrap(), address(2, 9));
    }
}
