//! Streams groups with many members and tasks, where Kafka's assignor would choose otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::messages::streams_group_heartbeat_request::{
    self as wire, Subtopology, TopicInfo,
};
use kafka_protocol::protocol::StrBytes;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::rig::{GROUP, Rig};
use crate::coordinator::group::TaskRole::{Active, Standby};
use crate::coordinator::group::{
    GroupError, MemberIdentity, StreamsHeartbeat, TaskId, TaskRole, Tasks, Topology,
};

const NO_DELAY: &str = "group.streams.initial.rebalance.delay.ms=0";
const ONE_STANDBY: &str = "group.streams.num.standby.replicas=1";

/// Members are named by their process and a thread, such as `a1`. Processes `a` and `b` are in one
/// zone, and all others in a second.
struct Application {
    rig: Rig,
    /// Each member's epoch, and the tasks that it was last given.
    members: BTreeMap<String, (i32, Tasks)>,
}

/// Subtopology `0` reads `in` and has the changelog `store`. Subtopology `1` reads `other`.
fn topology() -> Topology {
    let name = |name| StrBytes::from_static_str(name).into();
    let part = |id: &'static str, source| {
        Subtopology::default().with_subtopology_id(id.into()).with_source_topics(vec![name(source)])
    };
    let store = vec![TopicInfo::default().with_name(name("store"))];
    let parts = vec![part("0", "in").with_state_changelog_topics(store), part("1", "other")];
    Topology::new(wire::Topology::default().with_subtopologies(parts)).unwrap()
}

impl Application {
    fn new(partitions: i32, settings: &[&str]) -> Self {
        let mut rig = Rig::new(settings);
        for topic in ["in", "store", "other"] {
            rig.grow_topic(topic, partitions);
        }
        Self { rig, members: BTreeMap::new() }
    }

    /// A heartbeat in which the member owns exactly what it was last given.
    fn request(&self, id: &str) -> StreamsHeartbeat {
        let (epoch, owned) = self.members.get(id).cloned().unwrap_or_default();
        let zone = if id < "c" { "east" } else { "west" };
        StreamsHeartbeat {
            group: GROUP.to_owned(),
            caller: MemberIdentity { member_id: id.to_owned(), instance_id: None },
            epoch,
            client_id: "client".into(),
            client_host: "/host".into(),
            wants_shutdown: false,
            endpoints_epoch: 0,
            rack: None,
            rebalance_timeout: Some(Duration::from_secs(30)),
            topology: (epoch == 0).then(topology),
            owned: Some(owned),
            process_id: Some(id[..1].to_owned()),
            endpoint: Some((id.to_owned(), 80)),
            tags: Some([("zone".to_owned(), zone.to_owned())].into()),
            offsets: None,
            end_offsets: None,
        }
    }

    fn send(&mut self, request: StreamsHeartbeat) -> Result<(), GroupError> {
        let id = request.caller.member_id.clone();
        let result = self.rig.step(|groups, step| groups.streams_heartbeat(step, request))?;
        let (epoch, tasks) = self.members.entry(id).or_default();
        *epoch = result.epoch;
        *tasks = result.assignment.unwrap_or(tasks.clone());
        self.members.retain(|_, (epoch, _)| *epoch > 0);
        self.check_owners();
        Ok(())
    }

    fn beat(&mut self, id: &str) {
        self.send(self.request(id)).unwrap();
    }

    fn leave(&mut self, id: &str) {
        self.send(StreamsHeartbeat { epoch: -1, ..self.request(id) }).unwrap();
    }

    /// Has `ids` join, and all members beat until the group is stable.
    fn settle(&mut self, ids: &[&str]) {
        ids.iter().for_each(|id| self.beat(id));
        for _ in 0..4 {
            for id in Vec::from_iter(self.members.keys().cloned()) {
                self.beat(&id);
            }
        }
        assert_eq!(self.rig.groups.describe_streams_group(GROUP).unwrap().state, "Stable");
    }

    fn check_owners(&self) {
        let (mut active, mut in_process) = (BTreeSet::new(), BTreeSet::new());
        for (id, (_, tasks)) in &self.members {
            for task in tasks {
                assert!(task.role != Active || active.insert(&task.id), "{task:?} is active twice");
                assert!(
                    in_process.insert((&id[..1], &task.id)),
                    "{id}'s process has {task:?} twice"
                );
            }
        }
    }

    fn owners(&self, role: TaskRole) -> BTreeMap<TaskId, String> {
        let owned =
            self.members.iter().flat_map(|(id, (_, tasks))| tasks.iter().map(move |it| (it, id)));
        owned
            .filter(|(task, _)| task.role == role)
            .map(|(task, id)| (task.id.clone(), id.clone()))
            .collect()
    }
}

#[test]
fn a_new_member_takes_its_share_and_nothing_else_moves() {
    let mut app = Application::new(6, &[NO_DELAY]);
    app.settle(&["a1", "b1"]);
    let before = app.owners(Active);
    app.settle(&["c1"]);
    let moved =
        Vec::from_iter(app.owners(Active).into_iter().filter(|(task, id)| before[task] != *id));
    assert_eq!(
        Vec::from_iter(moved.iter().map(|(task, id)| (&*task.subtopology, &**id))),
        [("0", "c1"), ("0", "c1"), ("1", "c1"), ("1", "c1")]
    );
}

#[test]
fn standbys_are_in_the_other_zone_and_take_over() {
    let tags = "group.streams.rack.aware.assignment.tags=zone";
    let mut app = Application::new(2, &[NO_DELAY, ONE_STANDBY, tags]);
    app.settle(&["a1", "b1", "c1", "d1"]);
    let (active, standby) = (app.owners(Active), app.owners(Standby));
    assert_eq!(standby.len(), 2);
    for (task, id) in &standby {
        assert_ne!(id.as_str() < "c", active[task].as_str() < "c");
    }
    let (task, successor) =
        standby.iter().find(|(_, id)| !standby.keys().any(|it| active[it] == **id)).unwrap();
    app.leave(&active[task]);
    app.settle(&[]);
    assert_eq!(app.owners(Active)[task], *successor);
}

#[test]
fn a_task_goes_where_its_state_is_on_disk() {
    let mut app = Application::new(2, &[]);
    for (id, partition) in [("a1", 1), ("b1", 0)] {
        app.beat(id);
        let offsets = Some([(TaskId { subtopology: "0".into(), partition }, 100)].into());
        app.send(StreamsHeartbeat { offsets, ..app.request(id) }).unwrap();
    }
    assert_eq!(app.owners(Active).len(), 0);
    app.rig.advance(Duration::from_secs(3));
    app.settle(&[]);
    assert_eq!(Vec::from_iter(app.owners(Active).values().take(2)), ["b1", "a1"]);
}

#[test]
fn a_member_that_is_silent_or_does_not_revoke_is_removed() {
    let mut app = Application::new(2, &[NO_DELAY]);
    app.settle(&["a1"]);
    app.beat("b1");
    app.beat("a1");
    app.rig.restart();
    app.rig.advance(Duration::from_secs(31));
    assert_eq!(app.send(app.request("a1")), Err(GroupError::UnknownMember));
    app.members.remove("a1");
    app.settle(&[]);
    assert_eq!(app.owners(Active).len(), 4);
    app.rig.advance(Duration::from_secs(46));
    assert_eq!(app.rig.groups.describe_streams_group(GROUP).unwrap().state, "Empty");
    app.rig.step(|groups, step| groups.delete(step, GROUP)).unwrap();
    app.rig.compact(app.rig.log.len(), false);
    assert_eq!(app.rig.log.len(), 0);
}

#[test]
fn any_order_of_heartbeats_ends_even() {
    for seed in 0..40 {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let partitions = random.random_range(1..8);
        let mut app = Application::new(partitions, &[NO_DELAY, ONE_STANDBY]);
        for _ in 0..100 {
            let id = ["a1", "a2", "a3", "b1", "b2", "c1"][random.random_range(0..6)];
            match random.random_range(0..10) {
                0 if app.members.contains_key(id) => app.leave(id),
                1 => {
                    app.rig.compact(random.random_range(0..=app.rig.log.len()), random.random());
                    app.rig.restart();
                }
                _ => app.beat(id),
            }
        }
        app.settle(&["a1", "b1"]);
        let (active, standby) = (app.owners(Active), app.owners(Standby));
        assert_eq!((active.len(), standby.len()), (2 * partitions as usize, partitions as usize));
        let loads = app.members.keys().map(|id| active.values().filter(|it| *it == id).count());
        assert!(loads.clone().max().unwrap() <= loads.min().unwrap() + 1);
    }
}
