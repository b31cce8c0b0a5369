//! Stands in for the driver: it owns the clock, the image and the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ConsumerProtocolSubscription;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition;
use kafka_protocol::protocol::{Encodable, StrBytes};
use tokio::time::Instant;
use uuid::Uuid;

use crate::base::types::{PartitionId, Timestamp, TopicId};
use crate::cluster::metadata::{Image, PartitionState, Record};
use crate::config::Config;
use crate::coordinator::group::{
    GroupKind, Groups, Heartbeat, JoinRequest, MemberIdentity, Partitions, Step, by_topic,
};
use crate::coordinator::runtime::{KeyValue, Machine};

pub(super) const GROUP: &str = "g";
const CLASSIC_SESSION: Duration = Duration::from_secs(10);
const REBALANCE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Rig {
    pub(super) groups: Groups,
    pub(super) image: Arc<Image>,
    pub(super) log: Vec<KeyValue>,
    started: Instant,
    now: Instant,
}

impl Rig {
    pub(super) fn new(settings: &[&str]) -> Self {
        let (groups, now) = (Groups::new(Config::with(settings).unwrap().groups), Instant::now());
        Self { groups, image: Arc::default(), log: Vec::new(), started: now, now }
    }

    pub(super) fn wall_clock(&self) -> Timestamp {
        Timestamp((self.now - self.started).as_millis() as i64)
    }

    pub(super) fn step<T>(&mut self, command: impl FnOnce(&mut Groups, &mut Step) -> T) -> T {
        let mut step = Step::new(self.now, self.wall_clock(), self.image.clone());
        let result = command(&mut self.groups, &mut step);
        step.apply_to(&mut self.groups);
        self.log.extend(step.applied);
        for send in step.replies {
            send();
        }
        self.check_derived_state();
        result
    }

    /// Compares what the groups keep up to date step by step with a computation from scratch.
    fn check_derived_state(&self) {
        for group in self.groups.groups.values() {
            match &group.kind {
                GroupKind::Classic(classic) => classic.members.check_totals(),
                GroupKind::Consumer(consumer) => consumer.check_totals(),
                GroupKind::Streams(_) => {}
            }
            if let Some(deadline) = group.kind.next_deadline() {
                assert!(group.wakeup.is_some_and(|at| at <= deadline), "it wakes up too late");
            }
        }
    }

    pub(super) fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.groups.next_deadline().filter(|&at| at <= end) {
            self.now = deadline.max(self.now);
            self.step(Groups::expire);
        }
        self.now = end;
    }

    /// Cleans the first `length` records, which leaves only the last of each key among them.
    pub(super) fn compact(&mut self, length: usize, keep_tombstones: bool) {
        let tail = self.log.split_off(length);
        let last: BTreeMap<_, _> = self.log.iter().map(|(key, _)| key.clone()).zip(0..).collect();
        let mut places = 0..;
        self.log.retain(|(key, value)| {
            places.next() == Some(last[key]) && (keep_tombstones || value.is_some())
        });
        self.log.extend(tail);
    }

    /// Loads the log, and checks that it gives the state that was live.
    pub(super) fn restart(&mut self) {
        let mut loaded = Groups::new(self.groups.config.clone());
        for (key, value) in &self.log {
            loaded.apply(Groups::decode(key, value.as_deref()).unwrap());
        }
        let live = std::mem::replace(&mut self.groups, loaded);
        for id in Vec::from_iter(live.groups.keys().chain(self.groups.groups.keys())) {
            let [live, loaded] = [&live, &self.groups].map(|groups| {
                let offsets = groups.groups.get(id).map(|group| &group.offsets);
                let consumer = groups.find_consumer_group(id).map(|group| group.durable());
                let streams = groups.find_streams_group(id).map(|group| group.durable());
                (offsets.filter(|offsets| !offsets.is_empty()), consumer, streams)
            });
            assert_eq!(live, loaded);
        }
        assert_eq!(live.share.durable(), self.groups.share.durable());
        for groups in [&live, &self.groups] {
            for id in groups.groups.keys() {
                assert!(!groups.inactive_kinds.contains(id), "it has two protocols");
            }
        }
        self.step(Groups::on_loaded);
    }

    pub(super) fn change_image(&mut self, record: Record) {
        let image = Arc::make_mut(&mut self.image);
        image.apply(record).unwrap();
        image.version += 1;
    }

    /// Creates the topic, or adds partitions to it.
    pub(super) fn grow_topic(&mut self, name: &str, partitions: i32) {
        if self.image.topic(name).is_none() {
            let id = TopicId(Uuid::from_u128(self.image.version.into()));
            self.change_image(Record::Topic { id, name: name.into(), overrides: BTreeMap::new() });
        }
        let topic = self.image.topic(name).unwrap().id;
        for index in 0..partitions {
            let id = PartitionId { topic, index };
            self.change_image(Record::Partition(id, PartitionState::default()));
        }
    }

    pub(super) fn delete_topic(&mut self, name: &str) {
        self.change_image(Record::RemoveTopic(self.image.topic(name).unwrap().id));
        self.step(Groups::forget_deleted_topics);
    }

    /// The metadata of a classic consumer.
    pub(super) fn subscription(&self, topics: &[&str], owned: &Partitions) -> Bytes {
        let text = |text: &str| StrBytes::from_string(text.to_owned());
        let owned = by_topic(owned).into_iter().filter_map(|(id, indexes)| {
            let name = text(&self.image.topics.get(&id)?.name);
            Some(TopicPartition::default().with_topic(name.into()).with_partitions(indexes))
        });
        let mut out = Vec::new();
        out.put_i16(1);
        ConsumerProtocolSubscription::default()
            .with_topics(topics.iter().map(|topic| text(topic)).collect())
            .with_owned_partitions(owned.collect())
            .encode(&mut out, 1)
            .unwrap();
        out.into()
    }
}

/// A first join, which gets the id of `caller`.
pub(super) fn first_join(caller: MemberIdentity, protocols: Vec<(String, Bytes)>) -> JoinRequest {
    JoinRequest {
        group: GROUP.to_owned(),
        caller: MemberIdentity { member_id: String::new(), instance_id: caller.instance_id },
        fresh_id: caller.member_id,
        client_id: "client".into(),
        client_host: "/host".into(),
        session_timeout: Some(CLASSIC_SESSION),
        rebalance_timeout: REBALANCE_TIMEOUT,
        protocol_type: "consumer".into(),
        protocols,
        can_rejoin_with_id: false,
        can_skip_assignment: true,
    }
}

/// A heartbeat that has every field if it gives `topics`, and otherwise none.
pub(super) fn heartbeat(caller: MemberIdentity, epoch: i32, topics: Option<&[&str]>) -> Heartbeat {
    Heartbeat {
        group: GROUP.to_owned(),
        caller,
        epoch,
        client_id: "client".into(),
        client_host: "/host".into(),
        identity: None,
        rack: topics.map(|_| "rack".into()),
        rebalance_timeout: topics.map(|_| REBALANCE_TIMEOUT),
        topics: topics.map(|names| names.iter().map(|&name| name.to_owned()).collect()),
        pattern: None,
        assignor: None,
        owned: (epoch == 0).then(Partitions::new),
    }
}
