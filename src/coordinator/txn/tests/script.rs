//! Runs a scenario. It stands in for the driver and the marker sender, and owns the clock and the
//! log.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::base::types::{Producer, ProducerId, Timestamp};
use crate::config::Config;
use crate::coordinator::runtime::{KeyValue, Machine};
use crate::coordinator::txn::decisions::Decision;
use crate::coordinator::txn::*;
use crate::protocol::batch::TransactionResult;

const ID: &str = "id";
const TIMEOUT: Duration = Duration::from_secs(60);

struct Scenario {
    machine: Transactions,
    log: Vec<KeyValue>,
    started: Instant,
    now: Instant,
    last_id: ProducerId,
    replies: mpsc::Sender<String>,
    collected: oneshot::Receiver<Result<Vec<Decision>, TxnError>>,
}

#[track_caller]
pub(super) fn check(script: &str) {
    let (machine, now) =
        (Transactions::new(Config::with(&[]).unwrap().transactions), Instant::now());
    let (replies, released) = mpsc::channel();
    let mut scenario = Scenario {
        machine,
        log: Vec::new(),
        started: now,
        now,
        last_id: ProducerId(0),
        replies,
        collected: oneshot::channel().1,
    };
    scenario.poll_decisions();
    for line in script.lines() {
        let (command, expected) = line.split_once("->").unwrap_or((line, ""));
        scenario.run(&Vec::from_iter(command.split_whitespace()));
        let replies = Vec::from_iter(released.try_iter());
        assert_eq!(replies.join(", "), expected.trim(), "at `{}`", command.trim());
    }
    scenario.restart();
}

fn producer(word: &str) -> Producer {
    let (id, epoch) = word.split_once('.').unwrap();
    Producer { id: ProducerId(id.parse().unwrap()), epoch: epoch.parse().unwrap() }
}

fn show(Producer { id, epoch }: Producer) -> String {
    format!("{}.{epoch}", id.0)
}

fn show_with(head: &str, producer: Producer, members: &TopicPartitions) -> String {
    let names =
        members.iter().flat_map(|(topic, all)| all.iter().map(move |it| format!(" {topic}{it}")));
    format!("{head} {}{}", show(producer), String::from_iter(names))
}

impl Scenario {
    fn run(&mut self, words: &[&str]) {
        let new_producer_id = Some(ProducerId(self.last_id.0 + 1));
        match *words {
            ["init", ref expected @ ..] => {
                let expected = expected.first().copied().map(producer);
                let request = InitRequest { timeout: TIMEOUT, current: expected };
                self.ask(move |machine, step, id| {
                    machine.init(step, id, request, new_producer_id).map(show)
                });
            }
            ["add", sender, list] => {
                let (sender, mut members) = (producer(sender), TopicPartitions::new());
                for (topic, index) in list.split(',').map(|word| word.split_at(1)) {
                    members.entry(topic.into()).or_default().insert(index.parse().unwrap());
                }
                self.ask(move |it, step, id| {
                    it.add(step, id, sender, members).map(|()| "ok".into())
                });
            }
            [verb @ ("commit" | "commit2" | "abort" | "abort2"), sender] => {
                let request = EndRequest {
                    producer: producer(sender),
                    result: TransactionResult::from_wire(verb.starts_with("commit")),
                    protocol: if verb.ends_with('2') {
                        TransactionVersion::V2
                    } else {
                        TransactionVersion::V1
                    },
                };
                self.ask(move |machine, step, id| {
                    machine.end(step, id, request, new_producer_id).map(show)
                });
            }
            ["markers"] => self.deliver_markers(),
            ["advance", time] => {
                self.advance(Duration::from_secs(time.trim_end_matches('s').parse().unwrap()));
            }
            ["sweep"] => {
                self.step(Transactions::sweep);
                self.advance(Duration::ZERO);
            }
            ["restart"] => self.restart(),
            ["set-epoch", epoch] => self.step(|machine, step| {
                let mut current = machine.ids[ID].clone();
                current.producer.epoch = epoch.parse().unwrap();
                machine.store(step, &ID.into(), current);
            }),
            ["show"] => {
                let current = self.machine.get(ID);
                let text =
                    current.map(|it| show_with(it.state.name(), it.producer, &it.partitions));
                self.replies.send(text.unwrap_or("none".into())).unwrap();
            }
            _ => panic!("unknown command {words:?}"),
        }
        self.last_id = self.machine.get(ID).map_or(self.last_id, |current| current.producer.id);
    }

    fn step(&mut self, command: impl FnOnce(&mut Transactions, &mut Step)) {
        let wall_clock = Timestamp((self.now - self.started).as_millis() as i64);
        let mut step = Step::new(self.now, wall_clock, Arc::default());
        step.position.1.0 = self.log.len() as i64;
        command(&mut self.machine, &mut step);
        step.apply_to(&mut self.machine);
        self.log.extend(step.applied);
        for send in step.replies {
            send();
        }
    }

    fn ask<F>(&mut self, command: F)
    where
        F: FnOnce(&mut Transactions, &mut Step, &Arc<str>) -> Result<String, TxnError>,
        F: Send + 'static,
    {
        let replies = self.replies.clone();
        self.step(|machine, step| {
            machine.when_complete(step, &ID.into(), move |machine, step| {
                let reply = command(machine, step, &ID.into());
                replies.send(reply.unwrap_or_else(|error| format!("{error:?}"))).unwrap();
            });
        });
    }

    fn poll_decisions(&mut self) {
        let marker_sender;
        (marker_sender, self.collected) = Responder::new();
        self.step(|machine, step| machine.poll_decisions(step, marker_sender));
    }

    fn deliver_markers(&mut self) {
        let Ok(decisions) = self.collected.try_recv() else { return };
        for Decision { id, marker, position, partitions } in decisions.unwrap() {
            let result = format!("{:?}", marker.result);
            self.replies.send(show_with(&result, marker.producer, &partitions)).unwrap();
            self.step(|machine, step| machine.complete(step, &id, position));
        }
        self.poll_decisions();
    }

    fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(deadline) = self.machine.next_deadline().filter(|&at| at <= end) {
            self.now = deadline.max(self.now);
            self.step(Transactions::expire);
        }
        self.now = end;
    }

    /// Loads the log, and checks that it gives the state that was live.
    fn restart(&mut self) {
        let mut loaded = Transactions::new(self.machine.config.clone());
        for (key, value) in &self.log {
            loaded.apply(Transactions::decode(key, value.as_deref()).unwrap());
        }
        assert_eq!(loaded.ids, self.machine.ids);
        self.machine = loaded;
        self.step(Transactions::on_loaded);
        self.poll_decisions();
    }
}
