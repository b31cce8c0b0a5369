//! Counts what each client does on this broker, and keeps track of the open connections.
//!
//! Invariant: memory has a fixed bound. When a table is full, its least busy quarter is forgotten, so a
//! client that floods the broker stays in it however many others come and go.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Peer;
use crate::base::rate::Rates;
use crate::base::types::TopicId;
use crate::cluster::metadata::Image;
use crate::protocol::activity::{Client, ClientUsage, Connections, Measure, Usage};

const MAX_CLIENTS: usize = 2048;
const MAX_TOPICS_PER_CLIENT: usize = 128;
/// A user's name or a client id is cut to this many characters.
const MAX_NAME_CHARS: usize = 200;
/// By then, what is left of a rate is under 1%.
const FORGET_AFTER: Duration = Duration::from_secs(25);
/// When busy clients are told from idle ones, a request counts as much as this many bytes.
const BYTES_PER_REQUEST: f64 = 1024.0;

/// The fields of [`Usage`], in their order.
type UsageRates = Rates<5, 5>;

/// What one request has done in one topic.
#[derive(Clone, Copy, Default)]
pub(in crate::api) struct Work {
    /// `None` if the request carried no records, or if the topic is unknown.
    pub(in crate::api) topic: Option<TopicId>,
    pub(in crate::api) produced_bytes: usize,
    pub(in crate::api) fetched_bytes: usize,
    pub(in crate::api) has_failed: bool,
}

#[derive(Default)]
pub(crate) struct Clients {
    accounts: Mutex<BTreeMap<ClientKey, Arc<Account>>>,
    connections: Mutex<BTreeMap<Ends, Weak<Peer>>>,
}

/// The user, the client id and the host.
type ClientKey = (String, String, IpAddr);
/// A connection's local and remote address.
type Ends = (SocketAddr, SocketAddr);

/// One client's use of this broker, over all of its connections.
#[derive(Default)]
struct Account {
    by_topic: Mutex<BTreeMap<Option<TopicId>, UsageRates>>,
    /// It has left the table, so its connections must ask for a new one.
    is_forgotten: AtomicBool,
}

/// A connection's place in [`Clients`], from its first request on.
pub(crate) struct Membership {
    clients: Arc<Clients>,
    ends: Ends,
    opened_at: Instant,
    /// The client id of the latest request, and its account.
    current: Mutex<(String, Arc<Account>)>,
}

impl Drop for Membership {
    fn drop(&mut self) {
        let mut connections = self.clients.connections.lock();
        // A login replaces the peer, and then the entry is its successor's.
        if connections.get(&self.ends).is_some_and(|peer| peer.strong_count() == 0) {
            connections.remove(&self.ends);
        }
    }
}

impl Peer {
    /// Counts a request, once for each topic. It does nothing for a peer that is not counted.
    pub(in crate::api) fn record(&self, works: impl IntoIterator<Item = Work>) {
        let Some(membership) = self.membership.get() else { return };
        let now = Instant::now();
        let mut throttled_ms = self.throttle.take_muted_time().as_secs_f64() * 1000.0;
        let current = membership.current.lock();
        let mut by_topic = current.1.by_topic.lock();
        let mut works = works.into_iter();
        for work in [works.next().unwrap_or_default()].into_iter().chain(works) {
            if by_topic.len() >= MAX_TOPICS_PER_CLIENT && !by_topic.contains_key(&work.topic) {
                forget_least_busy(&mut by_topic, |rates| busyness(rates, now));
            }
            let [produced, fetched] = [work.produced_bytes, work.fetched_bytes].map(|it| it as f64);
            let errors = f64::from(u8::from(work.has_failed));
            let amounts = [produced, fetched, 1.0, errors, std::mem::take(&mut throttled_ms)];
            by_topic.entry(work.topic).or_insert_with(|| Rates::new(now)).add(amounts, now);
        }
    }
}

impl Clients {
    /// Has the peer's next requests count for `client_id`.
    pub(in crate::api) fn note_request(self: &Arc<Self>, peer: &Arc<Peer>, client_id: &str) {
        let account = || (client_id.to_owned(), self.account(client_key(peer, client_id)));
        let membership = peer.membership.get_or_init(|| {
            let ends = (peer.local, peer.remote);
            self.connections.lock().insert(ends, Arc::downgrade(peer));
            let current = Mutex::new(account());
            Membership { clients: self.clone(), ends, opened_at: Instant::now(), current }
        });
        let mut current = membership.current.lock();
        if current.0 != client_id || current.1.is_forgotten.load(Ordering::Relaxed) {
            *current = account();
        }
    }

    fn account(&self, key: ClientKey) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        if accounts.len() >= MAX_CLIENTS && !accounts.contains_key(&key) {
            let now = Instant::now();
            let total = |account: &Arc<Account>| {
                account.by_topic.lock().values().map(|rates| busyness(rates, now)).sum()
            };
            for account in forget_least_busy(&mut accounts, total) {
                account.is_forgotten.store(true, Ordering::Relaxed);
            }
        }
        accounts.entry(key).or_default().clone()
    }

    /// The `limit` busiest pairs of a client and a topic, or of a client and `only_topic`.
    pub(crate) fn busiest(
        &self,
        image: &Image,
        only_topic: Option<TopicId>,
        by: Measure,
        limit: usize,
    ) -> Vec<ClientUsage> {
        let (accounts, now) = (self.accounts.lock().clone(), Instant::now());
        let mut rows = Vec::new();
        for (key, account) in &accounts {
            for (&topic, rates) in account.by_topic.lock().iter() {
                if rates.idle_for(now) < FORGET_AFTER
                    && only_topic.is_none_or(|only| topic == Some(only))
                {
                    rows.push((key, topic, usage(rates, now)));
                }
            }
        }
        rows.retain(|(_, topic, _)| topic.is_none_or(|id| image.topics.contains_key(&id)));
        rows.sort_by(|one, other| one.2.rank(&other.2, by));
        let describe = |(key, topic, usage): (&ClientKey, Option<TopicId>, Usage)| ClientUsage {
            client: client(key.clone()),
            topic: topic.map(|id| image.topic_name(id)),
            usage,
        };
        rows.into_iter().take(limit).map(describe).collect()
    }

    /// The `limit` largest sets of connections that have a client and its software in common.
    pub(super) fn connections(&self, broker: i32, limit: usize) -> Vec<Connections> {
        // The peers are upgraded outside the lock, since dropping the last of one takes it.
        let peers = Vec::from_iter(self.connections.lock().values().cloned());
        let mut sets: BTreeMap<_, (u32, Duration)> = BTreeMap::new();
        for peer in peers.iter().filter_map(Weak::upgrade) {
            let Some(membership) = peer.membership.get() else { continue };
            let client = client_key(&peer, &membership.current.lock().0);
            let software = peer.software.get().map(|it| (it.name.clone(), it.version.clone()));
            let (count, oldest) =
                sets.entry((client, peer.identity.listener.clone(), software)).or_default();
            (*count, *oldest) = (*count + 1, membership.opened_at.elapsed().max(*oldest));
        }
        let mut rows =
            Vec::from_iter(sets.into_iter().map(|((key, listener, software), (count, oldest))| {
                let (software, version) = software.unwrap_or_default();
                let (listener, oldest_ms) = (listener.to_string(), oldest.as_millis() as u64);
                Connections {
                    client: client(key),
                    listener,
                    software,
                    version,
                    count,
                    oldest_ms,
                    broker,
                }
            }));
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        rows.truncate(limit);
        rows
    }
}

fn client_key(peer: &Peer, client_id: &str) -> ClientKey {
    let user = peer.identity.principal.name();
    (
        format!("{user:.MAX_NAME_CHARS$}"),
        format!("{client_id:.MAX_NAME_CHARS$}"),
        peer.identity.host,
    )
}

fn client((user, client_id, host): ClientKey) -> Client {
    Client { user, client_id, host: host.to_string() }
}

fn usage(rates: &UsageRates, now: Instant) -> Usage {
    let [produced_bytes, fetched_bytes, requests, errors, throttled_ms] = rates.per_second(now);
    Usage { produced_bytes, fetched_bytes, requests, errors, throttled_ms }
}

fn busyness(rates: &UsageRates, now: Instant) -> f64 {
    let usage = usage(rates, now);
    usage.of(Measure::Bytes) + usage.requests * BYTES_PER_REQUEST
}

/// Removes a quarter of the table at once, so that the cost for each new entry is constant.
fn forget_least_busy<K: Ord + Clone, V>(
    table: &mut BTreeMap<K, V>,
    busyness: impl Fn(&V) -> f64,
) -> Vec<V> {
    let mut ranked = Vec::from_iter(table.iter().map(|(key, value)| (busyness(value), key)));
    let (least, ..) =
        ranked.select_nth_unstable_by(table.len() / 4, |one, other| one.0.total_cmp(&other.0));
    let keys = Vec::from_iter(least.iter().map(|(_, key)| K::clone(key)));
    keys.iter().filter_map(|key| table.remove(key)).collect()
}

#[test]
fn a_busy_client_outlasts_any_number_of_others() {
    let (clients, now) = (Clients::default(), Instant::now());
    let key = |id: usize| (String::new(), id.to_string(), IpAddr::from([127, 0, 0, 1]));
    for id in 0..10 * MAX_CLIENTS {
        let mut rates = Rates::new(now);
        rates.add([if id == 7 { 1e6 } else { 100.0 }, 0.0, 1.0, 0.0, 0.0], now);
        clients.account(key(id)).by_topic.lock().insert(None, rates);
    }
    let rows = clients.busiest(&Image::default(), None, Measure::Bytes, usize::MAX);
    assert_eq!(rows[0].client.client_id, "7");
    assert!((MAX_CLIENTS * 3 / 4..=MAX_CLIENTS).contains(&rows.len()));
}
