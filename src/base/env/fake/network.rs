//! A simulated network: hosts, their listeners, and what lies between them.
//!
//! As under TCP, a cut loses nothing and tells nobody. What it holds up arrives once it is mended.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Dice;
use super::connection::End;
use crate::base::env::{Listener, Socket};
use crate::base::types::Address;

/// The machine at 10.0.0.N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Host(pub(crate) u8);

impl Host {
    pub(crate) fn at(self, port: u16) -> SocketAddr {
        (Ipv4Addr::new(10, 0, 0, self.0), port).into()
    }
}

/// One direction of one connection.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub(super) from: Host,
    pub(super) to: Host,
    /// The port that was dialled, whichever side dialled it.
    pub(super) port: u16,
    pub(super) dialled_at: Instant,
}

impl Route {
    fn back(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

/// Holds up what one host sends to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub(crate) from: Host,
    pub(crate) to: Host,
    /// Only on the connections that were dialled to this port.
    pub(crate) port: Option<u16>,
    pub(crate) scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    /// Connections can still be made.
    Data,
    /// Later connections work, so that a retry overtakes its original.
    DialledBefore(Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    Handshake,
    /// Once it is on the wire, it no longer needs its sender.
    Data,
    Reset,
}

impl Cut {
    fn blocks(&self, route: Route, traffic: Traffic) -> bool {
        let is_in_scope = match self.scope {
            Scope::Everything => true,
            Scope::Data => traffic != Traffic::Handshake,
            Scope::DialledBefore(time) => route.dialled_at < time,
        };
        (self.from, self.to) == (route.from, route.to)
            && self.port.is_none_or(|port| port == route.port)
            && is_in_scope
    }
}

pub(crate) struct Network {
    pub(super) dice: Dice,
    pub(super) started: Instant,
    /// The one object store, which every host reaches whatever is cut.
    pub(crate) objects: super::FakeObjects,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    listeners: BTreeMap<(Host, u16), mpsc::UnboundedSender<Socket>>,
    sockets: BTreeMap<Host, Vec<Weak<End>>>,
    without_power: BTreeSet<Host>,
    cuts: Vec<Cut>,
    delays_ms: BTreeMap<Host, u64>,
    held_up: Vec<Waker>,
    last_port: u16,
}

impl Network {
    pub(crate) fn new(dice: Dice) -> Arc<Self> {
        let objects = super::FakeObjects::new(dice.clone());
        Arc::new(Self { dice, objects, started: Instant::now(), state: Mutex::default() })
    }

    pub(crate) fn cut(&self, cuts: &[Cut]) {
        self.state.lock().cuts.extend(cuts);
    }

    pub(crate) fn mend(&self, cuts: &[Cut]) {
        self.open_up(|state| state.cuts.retain(|cut| !cuts.contains(cut)));
    }

    pub(crate) fn mend_all(&self) {
        self.open_up(|state| state.cuts.clear());
    }

    /// Makes all that a host sends or is sent take up to this much longer.
    pub(crate) fn set_delay(&self, host: Host, delay: Duration) {
        self.state.lock().delays_ms.insert(host, delay.as_millis() as u64);
    }

    /// What the kernel does for a process that has ended.
    pub(crate) fn close_sockets(&self, host: Host) {
        self.take_sockets(host).iter().for_each(|end| end.close());
        self.stop_listening(host);
    }

    /// What a firewall does that has lost its state. Both ends live on.
    pub(crate) fn reset_connections(&self, host: Host) {
        self.take_sockets(host).iter().for_each(|end| end.reset());
    }

    pub(crate) fn power_off(&self, host: Host) {
        self.state.lock().without_power.insert(host);
        self.take_sockets(host).iter().for_each(|end| end.vanish());
        self.stop_listening(host);
    }

    pub(super) fn power_on(&self, host: Host) {
        self.open_up(|state| _ = state.without_power.remove(&host));
    }

    fn take_sockets(&self, host: Host) -> Vec<Arc<End>> {
        let ends = self.state.lock().sockets.remove(&host).unwrap_or_default();
        ends.iter().filter_map(Weak::upgrade).collect()
    }

    fn stop_listening(&self, host: Host) {
        let closed: Vec<_> =
            self.state.lock().listeners.extract_if(.., |&(at, _), _| at == host).collect();
        // Their backlogs hold sockets, which take the lock to close.
        drop(closed);
    }

    fn open_up(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let held_up = std::mem::take(&mut state.held_up);
        drop(state);
        self.dice.shuffled(held_up).into_iter().for_each(Waker::wake);
    }

    /// If not, `waker` hears when that may have changed.
    pub(super) fn is_open(&self, route: Route, traffic: Traffic, waker: &Waker) -> bool {
        let mut state = self.state.lock();
        let blocked = state.cuts.iter().any(|cut| cut.blocks(route, traffic))
            || (traffic != Traffic::Data && state.without_power.contains(&route.from));
        if blocked && !state.held_up.iter().any(|known| known.will_wake(waker)) {
            state.held_up.push(waker.clone());
        }
        !blocked
    }

    pub(super) fn latency(&self, route: Route) -> Duration {
        let usual = if self.dice.one_in(500) { 100 } else { 1 };
        let state = self.state.lock();
        let delay = |host| state.delays_ms.get(&host).copied().unwrap_or(0);
        self.dice.millis(..=usual + delay(route.from) + delay(route.to))
    }

    pub(super) fn listen(&self, host: Host, port: u16) -> io::Result<Box<dyn Listener>> {
        let listeners = &mut self.state.lock().listeners;
        if listeners.get(&(host, port)).is_some_and(|listener| !listener.is_closed()) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let (sender, backlog) = mpsc::unbounded_channel();
        listeners.insert((host, port), sender);
        Ok(Box::new(Backlog { address: host.at(port), sockets: Mutex::new(backlog) }))
    }

    pub(super) async fn connect(self: &Arc<Self>, from: Host, to: &Address) -> io::Result<Socket> {
        let ip: Ipv4Addr = to.host.parse().map_err(io::Error::other)?;
        let route =
            Route { from, to: Host(ip.octets()[3]), port: to.port, dialled_at: Instant::now() };
        loop {
            poll_fn(|cx| {
                let open = |route| self.is_open(route, Traffic::Handshake, cx.waker());
                if open(route) && open(route.back()) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            sleep(Duration::from_millis(1) + self.latency(route)).await;
            if !self.state.lock().without_power.contains(&route.to) {
                return self.establish(route);
            }
        }
    }

    fn establish(self: &Arc<Self>, route: Route) -> io::Result<Socket> {
        let mut state = self.state.lock();
        let listener = state.listeners.get(&(route.to, route.port)).cloned();
        let listener = listener.ok_or(io::ErrorKind::ConnectionRefused)?;
        state.last_port = state.last_port.wrapping_add(1);
        let (local, peer) = (route.from.at(state.last_port), route.to.at(route.port));
        let (near, far) = End::pair(self, route, route.back());
        state.sockets.entry(route.from).or_default().push(Arc::downgrade(&near));
        state.sockets.entry(route.to).or_default().push(Arc::downgrade(&far));
        drop(state);
        listener.send(far.into_socket(peer, local)).or(Err(io::ErrorKind::ConnectionRefused))?;
        Ok(near.into_socket(local, peer))
    }
}

/// The kernel completes a connection even while its process is paused.
struct Backlog {
    address: SocketAddr,
    sockets: Mutex<mpsc::UnboundedReceiver<Socket>>,
}

impl Listener for Backlog {
    fn local_address(&self) -> SocketAddr {
        self.address
    }

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>> {
        Box::pin(poll_fn(|cx| {
            let accepted = self.sockets.lock().poll_recv(cx);
            accepted.map(|socket| socket.ok_or(io::ErrorKind::NotConnected.into()))
        }))
    }
}
