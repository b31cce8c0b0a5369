//! Keeps idle connections for the next call.
//!
//! A call takes a connection out of the pool, or opens one, and puts it back only after a complete
//! response. A call that fails or is dropped therefore closes its connection. Calls that overlap
//! each have a connection of their own.

use parking_lot::Mutex;

use super::Connection;

/// `C` is a [`Connection`], or a type that holds one along with facts about it.
pub(crate) struct ConnectionPool<C = Connection> {
    max_idle: usize,
    /// The most recently used connection is last, and is reused first.
    idle: Mutex<Vec<C>>,
}

impl<C> ConnectionPool<C> {
    pub(crate) fn new(max_idle: usize) -> Self {
        Self { max_idle, idle: Mutex::default() }
    }

    /// Takes an idle connection without checking it. If the peer has closed it, the call fails.
    pub(crate) fn take(&self) -> Option<C> {
        self.idle.lock().pop()
    }

    /// Like [`Self::take`], for a pool that holds connections to several peers.
    pub(crate) fn take_where(&self, is_wanted: impl FnMut(&C) -> bool) -> Option<C> {
        let mut idle = self.idle.lock();
        let index = idle.iter().rposition(is_wanted)?;
        Some(idle.remove(index))
    }

    /// Keeps a connection for the next call, or closes it if the pool is full.
    pub(crate) fn put_back(&self, connection: C) {
        let mut idle = self.idle.lock();
        if idle.len() < self.max_idle {
            idle.push(connection);
        }
    }

    pub(crate) fn close_where(&self, mut is_unwanted: impl FnMut(&C) -> bool) {
        self.idle.lock().retain(|connection| !is_unwanted(connection));
    }
}

impl ConnectionPool {
    /// Like [`Self::take`], but discards connections that the peer is known to have closed.
    pub(crate) fn take_open(&self) -> Option<Connection> {
        while let Some(mut connection) = self.take() {
            if !connection.is_closed_while_idle() {
                return Some(connection);
            }
        }
        None
    }
}

#[test]
fn the_latest_connection_is_reused_first_and_a_full_pool_takes_no_more() {
    let pool = ConnectionPool::new(4);
    for connection in 1..=5 {
        pool.put_back(connection);
    }
    assert_eq!(pool.take_where(|connection| connection % 2 == 1), Some(3));
    pool.close_where(|&connection| connection == 2);
    assert_eq!([pool.take(), pool.take(), pool.take()], [Some(4), Some(1), None]);
}
