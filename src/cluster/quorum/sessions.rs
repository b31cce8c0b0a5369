//! Broker sessions: when the active controller last heard from each broker, and what follows from
//! that. Kafka's counterpart is BrokerHeartbeatManager.
//!
//! None of this is stored. A new controller gives every unfenced broker a full session in which to
//! find it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::calls::{Heartbeat, Refusal};
use crate::base::types::BrokerId;
use crate::cluster::controller::LogEnd;
use crate::cluster::metadata::{Broker, BrokerState, Image};

/// What is left of a session once its connection closes. A running broker reconnects within this
/// time, so there is no need to wait out the whole session for a dead one.
pub(super) const RECONNECT_GRACE: Duration = Duration::from_millis(300);

pub(super) struct BrokerSessions {
    timeout: Duration,
    by_broker: BTreeMap<BrokerId, BrokerSession>,
    /// The broker epochs of the registrations that this controller has accepted.
    registered: BTreeMap<BrokerId, u64>,
}

struct BrokerSession {
    broker_epoch: u64,
    /// When the session expires, unless a heartbeat renews it.
    deadline: Instant,
    /// When the last heartbeat came, and the version of the broker's image at that time.
    last_heartbeat: Option<(Instant, u64)>,
    /// Cancelled once the connection of the last heartbeat closes.
    connection: Option<CancellationToken>,
    /// Set while a fenced broker asks to be active again.
    unfencing: Option<Unfencing>,
    contender: Option<Contender>,
    log_ends: Vec<LogEnd>,
}

/// A fenced broker must first catch up with the metadata. That takes at least two heartbeats, which
/// also shows that it can hear the controller.
#[derive(Clone, Copy)]
struct Unfencing {
    /// The version of the controller's image at the first of those heartbeats.
    needed_version: u64,
    has_caught_up: bool,
}

/// Another process that tries to register with the same broker id.
#[derive(Clone, Copy)]
struct Contender {
    incarnation: u64,
    first_tried_at: Instant,
}

/// The brokers whose state must change now, each with its broker epoch.
#[derive(Debug, Default, PartialEq)]
pub(super) struct DueChanges {
    pub(super) fence: Vec<(BrokerId, u64)>,
    pub(super) unfence: Vec<(BrokerId, u64)>,
}

impl BrokerSessions {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, by_broker: BTreeMap::new(), registered: BTreeMap::new() }
    }

    /// Starts a full session if this registration of the broker has none yet.
    fn session_of(&mut self, broker: &Broker, now: Instant) -> &mut BrokerSession {
        if let Some(session) = self.by_broker.get(&broker.id)
            && session.broker_epoch != broker.epoch
        {
            self.by_broker.remove(&broker.id);
        }
        self.by_broker.entry(broker.id).or_insert(BrokerSession {
            broker_epoch: broker.epoch,
            deadline: now + self.timeout,
            last_heartbeat: None,
            connection: None,
            unfencing: None,
            contender: None,
            log_ends: Vec::new(),
        })
    }

    /// Leaves only `remaining` of its session to a broker that is known to have been silent
    /// already.
    pub(super) fn shorten(&mut self, broker: &Broker, now: Instant, remaining: Duration) {
        self.session_of(broker, now).deadline = now + remaining;
    }

    /// Makes up for a `pause` of the controller itself, during which it could hear nobody.
    pub(super) fn extend_all(&mut self, pause: Duration) {
        for session in self.by_broker.values_mut() {
            session.deadline += pause;
        }
    }

    /// Renews a broker's session. `image_version` is the version of the controller's image.
    pub(super) fn record_heartbeat(
        &mut self,
        broker: &Broker,
        heartbeat: &Heartbeat,
        connection: &CancellationToken,
        image_version: u64,
        now: Instant,
    ) {
        let deadline = now + self.timeout;
        let session = self.session_of(broker, now);
        session.deadline = deadline;
        session.last_heartbeat = heartbeat.version.map(|version| (now, version));
        session.connection = Some(connection.clone());
        session.log_ends.clone_from(&heartbeat.log_ends);

        let asks_to_return = broker.status == BrokerState::Fenced
            && heartbeat.desired_state() == BrokerState::Active;
        if !asks_to_return {
            session.unfencing = None;
        } else if let Some(unfencing) = &mut session.unfencing {
            unfencing.has_caught_up = heartbeat.version >= Some(unfencing.needed_version);
        } else {
            session.unfencing =
                Some(Unfencing { needed_version: image_version, has_caught_up: false });
        }
    }

    /// Delays the registration of a broker at a new address, while the image lists other brokers as
    /// running that this controller has never heard from.
    ///
    /// The cluster may be a restored copy. The addresses in its image are then those of the
    /// original cluster's brokers, which the new broker must not call. The delay is at most one
    /// session, after which each of the others has sent a heartbeat or is fenced.
    pub(super) fn check_addresses(&self, image: &Image, new: &Broker) -> Result<(), Refusal> {
        if let Some(known) = image.brokers.get(&new.id)
            && known.endpoints == new.endpoints
            && known.host == new.host
        {
            return Ok(());
        }
        let has_been_heard = |broker: &Broker| {
            self.registered.get(&broker.id) == Some(&broker.epoch)
                || self.last_heartbeat(broker.id).is_some()
        };
        let mut others = image.live_brokers().filter(|broker| broker.id != new.id);
        if others.all(has_been_heard) { Ok(()) } else { Err(Refusal::Unavailable) }
    }

    pub(super) fn record_registration(&mut self, broker: &Broker) {
        self.registered.insert(broker.id, broker.epoch);
    }

    /// Checks whether the process `new` may take the place of `known`, which has the same broker
    /// id.
    pub(super) fn check_takeover(
        &mut self,
        known: &Broker,
        new: &Broker,
        now: Instant,
    ) -> Result<(), Refusal> {
        let timeout = self.timeout;
        let session = self.session_of(known, now);
        let is_connected = session.connection.as_ref().is_some_and(|closed| !closed.is_cancelled());
        let is_retry = known.incarnation == new.incarnation;
        let is_restart = new.has_any_directory_of(&known.directories) && !is_connected;
        if known.status == BrokerState::Fenced || is_retry || is_restart {
            return Ok(());
        }

        // The new process must try again until the matter is clear. Either the old one is dead and
        // will be fenced, or it goes on sending heartbeats for longer than a session.
        let first_tried_at = match session.contender {
            Some(contender) if contender.incarnation == new.incarnation => contender.first_tried_at,
            _ => now,
        };
        session.contender = Some(Contender { incarnation: new.incarnation, first_tried_at });
        let is_old_one_alive = is_connected && session.deadline > first_tried_at + 2 * timeout;
        Err(if is_old_one_alive { Refusal::Duplicate } else { Refusal::Unavailable })
    }

    /// Finds the brokers to fence and to unfence. `own_id` is the id of this node.
    pub(super) fn due_changes(
        &mut self,
        image: &Image,
        own_id: BrokerId,
        now: Instant,
    ) -> DueChanges {
        self.by_broker.retain(|id, _| image.brokers.contains_key(id));
        self.registered.retain(|id, _| image.brokers.contains_key(id));
        let mut due = DueChanges::default();
        for broker in image.brokers.values() {
            let session = self.session_of(broker, now);
            if session.connection.as_ref().is_some_and(CancellationToken::is_cancelled) {
                session.connection = None;
                session.deadline = session.deadline.min(now + RECONNECT_GRACE);
            }
            // The broker in this very process is alive, however late its heartbeats are.
            let is_in_process = broker.id == own_id && session.connection.is_some();
            let is_alive = now < session.deadline || is_in_process;
            if !is_alive {
                session.unfencing = None;
                session.contender = None;
            }
            if broker.status == BrokerState::Fenced {
                if session.unfencing.is_some_and(|unfencing| unfencing.has_caught_up) {
                    due.unfence.push((broker.id, broker.epoch));
                }
            } else if !is_alive {
                due.fence.push((broker.id, broker.epoch));
            }
        }
        due
    }

    /// When a broker's last heartbeat came, and the version of its image at that time.
    pub(super) fn last_heartbeat(&self, broker: BrokerId) -> Option<(Instant, u64)> {
        self.by_broker.get(&broker)?.last_heartbeat
    }

    /// The log ends that the brokers of `image` have reported since they last started.
    pub(super) fn log_ends(&self, image: &Image) -> Vec<(BrokerId, LogEnd)> {
        let mut log_ends = Vec::new();
        for (&id, session) in &self.by_broker {
            if image.brokers.get(&id).is_some_and(|broker| broker.epoch == session.broker_epoch) {
                log_ends.extend(session.log_ends.iter().map(|&log_end| (id, log_end)));
            }
        }
        log_ends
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
        sessions: BrokerSessions,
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
            let broker = Broker { status, ..process(1, 1) };
            let mut image = Image::default();
            image.apply(Record::Broker(broker.clone())).unwrap();
            let sessions = BrokerSessions::new(TIMEOUT);
            let connection = CancellationToken::new();
            Self { sessions, image, broker, start: Instant::now(), connection }
        }

        fn at(&self, ms: u64) -> Instant {
            self.start + Duration::from_millis(ms)
        }

        fn heartbeat(&mut self, ms: u64, version: u64) {
            let heartbeat = Heartbeat { version: Some(version), ..Heartbeat::default() };
            self.sessions.record_heartbeat(
                &self.broker,
                &heartbeat,
                &self.connection,
                7,
                self.at(ms),
            );
        }

        /// Whether the broker is to be fenced, and whether it is to be unfenced.
        fn due(&mut self, ms: u64) -> (bool, bool) {
            let due = self.sessions.due_changes(&self.image, BrokerId(9), self.at(ms));
            (!due.fence.is_empty(), !due.unfence.is_empty())
        }

        fn check_takeover(&mut self, ms: u64, new: Broker) -> Result<(), Refusal> {
            self.sessions.check_takeover(&self.broker, &new, self.at(ms))
        }
    }

    #[test]
    fn silence_fences_after_the_timeout_unless_the_controller_was_held_up() {
        let mut rig = Rig::new(BrokerState::Active);
        rig.heartbeat(0, 7);
        assert_eq!((rig.due(2999), rig.due(3000)), ((false, false), (true, false)));
        rig.sessions.extend_all(Duration::from_secs(1));
        assert_eq!(rig.due(3000), (false, false));
    }

    #[test]
    fn a_closed_connection_fences_at_once_unless_the_broker_comes_back() {
        for comes_back in [false, true] {
            let mut rig = Rig::new(BrokerState::Active);
            rig.heartbeat(0, 7);
            std::mem::take(&mut rig.connection).cancel();
            assert_eq!(rig.due(10), (false, false));
            if comes_back {
                rig.heartbeat(20, 7);
            }
            assert_eq!(rig.due(310), (!comes_back, false));
        }
    }

    #[test]
    fn a_fenced_broker_returns_once_it_has_the_metadata() {
        let mut rig = Rig::new(BrokerState::Fenced);
        for (ms, version, returns) in [(0, 7, false), (10, 6, false), (20, 7, true)] {
            rig.heartbeat(ms, version);
            assert_eq!(rig.due(ms), (false, returns));
        }
    }

    #[test]
    fn a_broker_at_a_new_address_waits_until_the_others_are_heard_or_fenced() {
        let moved = Broker { id: BrokerId(2), host: "elsewhere".into(), ..process(2, 2) };
        let mut rig = Rig::new(BrokerState::Active);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Err(Refusal::Unavailable));
        rig.heartbeat(0, 7);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Ok(()));
        let rig = Rig::new(BrokerState::Fenced);
        assert_eq!(rig.sessions.check_addresses(&rig.image, &moved), Ok(()));
    }

    #[test]
    fn a_second_process_is_refused_only_while_the_first_is_heard() {
        let mut rig = Rig::new(BrokerState::Active);
        assert_eq!(rig.check_takeover(0, process(2, 1)), Ok(()));
        assert_eq!(rig.check_takeover(0, process(2, 2)), Err(Refusal::Unavailable));
        rig.heartbeat(100, 7);
        assert_eq!(rig.check_takeover(3050, process(2, 1)), Err(Refusal::Unavailable));
        rig.heartbeat(3090, 7);
        assert_eq!(rig.check_takeover(3100, process(2, 1)), Err(Refusal::Duplicate));
    }
}
