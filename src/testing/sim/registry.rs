//! Clients register and delete schemas on all brokers at once, while the leader of `_schemas` fails.
//!
//! No id may be given to two schemas, and every broker must serve each id that was acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::{Client, OPERATOR};
use super::cluster::Cluster;
use super::groups::disable;
use super::history::{Event, History};
use super::layout::{CLIENT_PORT, Layout, host};
use super::seeds::{for_each_seed, variable};
use super::world::{self, World};
use crate::base::env::fake::Dice;
use crate::base::env::{Env, Rule};
use crate::base::internal_topics::SCHEMAS_TOPIC;
use crate::base::types::BrokerId;
use crate::cluster::client::Connection;
use crate::protocol::extensions::PrivateApi;
use crate::protocol::registry::{Call, Request, RestReply, RestRequest};

const ROUNDS: usize = 5;
const LEAST_SEEDS: u64 = 3;
const PROOF_SEEDS: u64 = 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);

/// The acknowledged ids. Each schema is a fixed whose size is its number, in a subject of its own.
struct Ledger {
    history: History,
    /// The schema of each id, and whether a client has tried to delete it.
    ids: Mutex<BTreeMap<i64, (u64, bool)>>,
}

/// `None` if the outcome is unknown. Otherwise the status and the body.
async fn call(
    env: &Env,
    broker: BrokerId,
    method: &str,
    target: String,
    body: Value,
) -> Option<(u32, Value)> {
    let request = RestRequest { method: method.into(), target, body: body.to_string().into() };
    let call = Call { request: Some(Request::Rest(request)), sender: None };
    let mut connection = Connection::open(env, &host(broker).at(CLIENT_PORT).into()).await.ok()?;
    let reply: RestReply =
        connection.call_private(PrivateApi::Registry, &call, REQUEST_TIMEOUT).await.ok()?;
    (reply.status < 500).then(|| (reply.status, serde_json::from_slice(&reply.body).unwrap()))
}

impl Ledger {
    fn fail(&self, anomaly: String) {
        self.history.record(Event::Failed(anomaly));
    }

    /// Registers schemas at `broker`, and reads each at once from one of `brokers`.
    async fn work(self: Arc<Self>, env: Env, dice: Dice, broker: BrokerId, brokers: Vec<BrokerId>) {
        for number in (broker.0 as u64..).step_by(brokers.len()) {
            sleep(dice.millis(0..dice.pick(&[5, 400]))).await;
            let schema = json!({ "type": "fixed", "name": "F", "size": number }).to_string();
            let target = format!("/subjects/{number}/versions");
            let Some((200, reply)) =
                call(&env, broker, "POST", target, json!({ "schema": schema })).await
            else {
                continue;
            };
            let id = reply["id"].as_i64().unwrap();
            let is_deleted = dice.one_in(8);
            if let Some((other, _)) = self.ids.lock().insert(id, (number, is_deleted)) {
                self.fail(format!("the schemas {other} and {number} both have the id {id}"));
            }
            self.check(&env, dice.pick(&brokers), id, number).await;
            for query in ["", "?permanent=true"].into_iter().filter(|_| is_deleted) {
                call(&env, broker, "DELETE", format!("/subjects/{number}{query}"), Value::Null)
                    .await;
            }
        }
    }

    /// `None` if the broker gives no answer.
    async fn check(&self, env: &Env, broker: BrokerId, id: i64, number: u64) -> Option<()> {
        let (status, body) =
            call(env, broker, "GET", format!("/schemas/ids/{id}/schema"), Value::Null).await?;
        if body["size"] != number {
            self.fail(format!(
                "broker {broker} answers {status} {body} for the id {id} of schema {number}"
            ));
        }
        Some(())
    }
}

async fn script(world: World) {
    let layout = Layout::new(&[1, 2, 3], &[1, 2, 3]);
    let client = Client::new(&world, OPERATOR, &layout.brokers, Arc::default());
    let cluster = Cluster::new(world, layout);
    cluster.heal();
    if timeout(Duration::from_mins(15), play(&cluster, &client)).await.is_err() {
        cluster.world.history.record(Event::Stalled("the run does not end".to_owned()));
    }
    cluster.switch_off(&[client]);
}

async fn play(cluster: &Arc<Cluster>, client: &Client) -> Option<()> {
    let World { dice, history, .. } = &cluster.world;
    let (env, brokers): (Env, _) = (client.process.clone(), &cluster.layout.brokers);
    let ledger = Arc::new(Ledger { history: history.clone(), ids: Mutex::default() });
    let stop = CancellationToken::new();
    cluster.become_whole(client).await?;
    for &broker in brokers {
        let work = ledger.clone().work(env.clone(), dice.clone(), broker, brokers.clone());
        let stop = stop.clone();
        client.process.spawn(async move { stop.run_until_cancelled(work).await.unwrap_or(()) });
    }
    for _ in 0..ROUNDS {
        let goal = ledger.ids.lock().len() + 5;
        let leader = client.retry(|| async {
            let image = cluster.image(brokers[0]).filter(|_| ledger.ids.lock().len() >= goal)?;
            image.topic(SCHEMAS_TOPIC)?.partition(0)?.leader
        });
        disable(cluster, client.expect("further registrations", leader).await?).await;
        sleep(dice.millis(0..6000)).await;
        cluster.heal();
        cluster.become_whole(client).await?;
    }
    stop.cancel();
    let kept = Vec::from_iter(
        ledger.ids.lock().clone().into_iter().filter(|(_, (_, is_deleted))| !is_deleted),
    );
    for (id, (number, _)) in kept {
        let broker = dice.pick(brokers);
        client.expect("a schema", client.retry(|| ledger.check(&env, broker, id, number))).await?;
    }
    Some(())
}

fn anomalies(seed: u64, without: &[Rule]) -> Vec<Event> {
    let events = world::run(seed, without, script).into_iter().map(|entry| entry.event);
    events.filter(|event| !matches!(event, Event::Fault(_))).collect()
}

/// Shows that the runs notice if `rule` is broken.
pub(super) fn prove(rule: Rule) {
    let is_caught = |seed| anomalies(seed, &[rule]).iter().any(|it| matches!(it, Event::Failed(_)));
    assert!((0..PROOF_SEEDS).any(is_caught), "without {rule:?} there is no anomaly");
}

#[test]
fn ids_stay_unique_and_served_through_failovers() {
    let first = variable("SIM_FROM").unwrap_or(0);
    let seeds = variable::<u64>("SIM_SEEDS").map_or(0, |seeds| seeds / 20).max(LEAST_SEEDS);
    for_each_seed(first..first + seeds, |seed| {
        assert_eq!(anomalies(seed, &[]), [], "replay: scripts/simulate --from {seed} --seeds 1");
    });
}
