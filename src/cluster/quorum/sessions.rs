//! What the active controller knows of brokers beyond the image: when it last heard of each.
//!
//! None of this is stored. A new controller gives every live broker a whole session to find it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::calls::{Heartbeat, Refusal};
use crate::base::types::BrokerId;
use crate::cluster::controller::LogEnd;
use crate::cluster::metadata::{Broker, BrokerState, Image};

/// A running broker whose connection has closed is back within this time. A dead one is not.
pub(super) const RECONNECT_GRACE: Duration = Duration::from_millis(300);

pub(super) struct Sessions {
    timeout: Duration,
    by_broker: BTreeMap<BrokerId, Session>,
    /// The epochs of the registrations that this controller has made.
    registered: BTreeMap<BrokerId, u64>,
}

struct Session {
    epoch: u64,
    deadline: Instant,
    /// When its last heartbeat came, and the version that it had then.
    heard: Option<(Instant, u64)>,
    /// Cancelled once the connection of the last heartbeat closes.
    connection: Option<CancellationToken>,
    /// The version that a fenced broker must reach, and whether it has.
    return_at: Option<(u64, bool)>,
    /// Another process that wants this id, and since when.
    rival: Option<(u64, Instant)>,
    log_ends: Vec<LogEnd>,
}

/// The changes of status that are due, as brokers with their epochs.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Due {
    pub(super) fence: Vec<(BrokerId, u64)>,
    pub(super) unfence: Vec<(BrokerId, u64)>,
}

impl Sessions {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, by_broker: BTreeMap::new(), registered: BTreeMap::new() }
    }

    fn of(&mut self, broker: &Broker, now: Instant) -> &mut Session {
        if self.by_broker.get(&broker.id).is_some_and(|session| session.epoch != broker.epoch) {
            self.by_broker.remove(&broker.id);
        }
        self.by_broker.entry(broker.id).or_insert(Session {
            epoch: broker.epoch,
            deadline: now + self.timeout,
            heard: None,
            connection: None,
            return_at: None,
            rival: None,
            log_ends: Vec::new(),
        })
    }

    /// For a broker that is known to have been silent already.
    pub(super) fn shorten(&mut self, broker: &Broker, now: Instant, left: Duration) {
        self.of(broker, now).deadline = now + left;
    }

    /// The controller itself was held up for `gap`, and could hear nobody meanwhile.
    pub(super) fn excuse(&mut self, gap: Duration) {
        self.by_broker.values_mut().for_each(|session| session.deadline += gap);
    }

    pub(super) fn hear(
        &mut self,
        broker: &Broker,
        beat: &Heartbeat,
        connection: &CancellationToken,
        version: u64,
        now: Instant,
    ) {
        let deadline = now + self.timeout;
        let session = self.of(broker, now);
        session.deadline = deadline;
        session.heard = beat.version.map(|version| (now, version));
        session.connection = Some(connection.clone());
        session.log_ends.clone_from(&beat.log_ends);
        // It takes two heartbeats to return, which shows that the broker can hear us too.
        session.return_at = (broker.status == BrokerState::Fenced
            && beat.wish() == BrokerState::Active)
            .then(|| {
                session
                    .return_at
                    .map_or((version, false), |(needed, _)| (needed, beat.version >= Some(needed)))
            });
    }

    /// Holds back a broker at a new address while the image shows others as running of which this
    /// controller has never heard. The cluster may be a restored copy, and their addresses those of
    /// the original. Within a session's length each of them has been heard, or is fenced.
    pub(super) fn check_addresses(&self, image: &Image, new: &Broker) -> Result<(), Refusal> {
        let is_where_it_was = (image.brokers.get(&new.id))
            .is_some_and(|known| known.endpoints == new.endpoints && known.host == new.host);
        let is_confirmed = |broker: &Broker| {
            self.registered.get(&broker.id) == Some(&broker.epoch)
                || self.last_heard(broker.id).is_some()
        };
        let mut others = image.live_brokers().filter(|broker| broker.id != new.id);
        if is_where_it_was || others.all(is_confirmed) { Ok(()) } else { Err(Refusal::Unavailable) }
    }

    pub(super) fn note_registration(&mut self, broker: &Broker) {
        self.registered.insert(broker.id, broker.epoch);
    }

    /// Whether `new` may take the place of `known`, which has the same id.
    pub(super) fn admit(
        &mut self,
        known: &Broker,
        new: &Broker,
        now: Instant,
    ) -> Result<(), Refusal> {
        let timeout = self.timeout;
        let session = self.of(known, now);
        let is_connected = session.connection.as_ref().is_some_and(|closed| !closed.is_cancelled());
        let has_its_disk = new.has_any_of(&known.directories);
        if known.status == BrokerState::Fenced
            || known.incarnation == new.incarnation
            || (has_its_disk && !is_connected)
        {
            return Ok(());
        }
        // Either the old process is about to be fenced, or it goes on sending heartbeats.
        let since = session
            .rival
            .filter(|&(rival, _)| rival == new.incarnation)
            .map_or(now, |(_, since)| since);
        session.rival = Some((new.incarnation, since));
        let has_outlasted = is_connected && session.deadline > since + 2 * timeout;
        Err(if has_outlasted { Refusal::Duplicate } else { Refusal::Unavailable })
    }

    /// `own` is this node's id. Its broker cannot be silent while this code runs.
    pub(super) fn due(&mut self, image: &Image, own: BrokerId, now: Instant) -> Due {
        self.by_broker.retain(|id, _| image.brokers.contains_key(id));
        self.registered.retain(|id, _| image.brokers.contains_key(id));
        let mut due = Due::default();
        for broker in image.brokers.values() {
            let session = self.of(broker, now);
            if session.connection.take_if(|closed| closed.is_cancelled()).is_some() {
                session.deadline = session.deadline.min(now + RECONNECT_GRACE);
            }
            let is_alive =
                now < session.deadline || (broker.id == own && session.connection.is_some());
            if !is_alive {
                (session.return_at, session.rival) = (None, None);
            }
            match broker.status {
                BrokerState::Fenced if matches!(session.return_at, Some((_, true))) => {
                    due.unfence.push((broker.id, broker.epoch))
                }
                BrokerState::Active | BrokerState::Stopping if !is_alive => {
                    due.fence.push((broker.id, broker.epoch))
                }
                _ => {}
            }
        }
        due
    }

    pub(super) fn last_heard(&self, broker: BrokerId) -> Option<(Instant, u64)> {
        self.by_broker.get(&broker)?.heard
    }

    /// What the brokers of `image` have reported since they last started.
    pub(super) fn log_ends(&self, image: &Image) -> Vec<(BrokerId, LogEnd)> {
        let current = self.by_broker.iter().filter(|(id, session)| {
            image.brokers.get(id).is_some_and(|broker| broker.epoch == session.epoch)
        });
        current
            .flat_map(|(&id, session)| session.log_ends.iter().map(move |&log| (id, log)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::base::types::DirectoryId;
    use crate::cluster::metadata::Record;

    const TIMEOUT: Duration = Duration::from_secs(3);

    struct Rig {
        sessions: Sessions,
        image: Image,
        broker: Broker,
        start: Instant,
        connection: CancellationToken,
    }

    fn process(incarnation: u64, disk: u128) -> Broker {
        Broker {
            incarnation,
            directories: vec![DirectoryId(Uuid::from_u128(disk))],
            ..Broker::default()
        }
    }

    impl Rig {
        fn new(status: BrokerState) -> Self {
            let (mut image, broker) = (Image::default(), Broker { status, ..process(1, 1) });
            image.apply(Record::Broker(broker.clone())).unwrap();
            let (sessions, connection) = (Sessions::new(TIMEOUT), CancellationToken::new());
            Self { sessions, image, broker, start: Instant::now(), connection }
        }

        fn at(&self, ms: u64) -> Instant {
            self.start + Duration::from_millis(ms)
        }

        fn beat(&mut self, ms: u64, version: u64) {
            let beat = Heartbeat { version: Some(version), ..Heartbeat::default() };
            self.sessions.hear(&self.broker, &beat, &self.connection, 7, self.at(ms));
        }

        /// Whether the broker is to be fenced, and whether it is to be unfenced.
        fn due(&mut self, ms: u64) -> (bool, bool) {
            let due = self.sessions.due(&self.image, BrokerId(9), self.at(ms));
            (!due.fence.is_empty(), !due.unfence.is_empty())
        }

        fn admit(&mut self, ms: u64, new: Broker) -> Result<(), Refusal> {
            self.sessions.admit(&self.broker, &new, self.at(ms))
        }
    }

    #[test]
    fn silence_fences_after_the_timeout_unless_the_controller_was_held_up() {
        let mut rig = Rig::new(BrokerState::Active);
        rig.beat(0, 7);
        assert_eq!((rig.due(2999), rig.due(3000)), ((false, false), (true, false)));
        rig.sessions.excuse(Duration::from_secs(1));
        assert_eq!(rig.due(3000), (false, false));
    }

    #[test]
    fn a_closed_connection_fences_at_once_unless_the_broker_comes_back() {
        for comes_back in [false, true] {
            let mut rig = Rig::new(BrokerState::Active);
            rig.beat(0, 7);
            std::mem::take(&mut rig.connection).cancel();
            assert_eq!(rig.due(10), (false, false));
            if comes_back {
                rig.beat(20, 7);
            }
            assert_eq!(rig.due(310), (!comes_back, false));
        }
    }

    #[test]
    fn a_fenced_broker_returns_once_it_has_the_metadata() {
        let mut rig = Rig::new(BrokerState::Fenced);
        for (ms, version, returns) in [(0, 7, false), (10, 6, false), (20, 7, true)] {
            rig.beat(ms, version);
            assert_eq!(rig.due(ms), (false, returns));
        }
    }

    #[test]
    fn a_broker_at_a_new_address_waits_until_the_others_are_heard_or_fenced() {
        let moved = Broker { id: BrokerId(2), host: "elsewhere".into(), ..process(2, 2) };
        let mut rig = Rig::new(BrokerState::Active);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Err(Refusal::Unavailable));
        rig.beat(0, 7);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Ok(()));
        let rig = Rig::new(BrokerState::Fenced);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Ok(()));
    }

    #[test]
    fn a_second_process_is_refused_only_while_the_first_is_heard() {
        let mut rig = Rig::new(BrokerState::Active);
        assert_eq!(rig.admit(0, process(2, 1)), Ok(()));
        assert_eq!(rig.admit(0, process(2, 2)), Err(Refusal::Unavailable));
        rig.beat(100, 7);
        assert_eq!(rig.admit(3050, process(2, 1)), Err(Refusal::Unavailable));
        rig.beat(3090, 7);
        assert_eq!(rig.admit(3100, process(2, 1)), Err(Refusal::Duplicate));
    }
}
