//! A Kafka client for operators: it finds the right broker, retries, and gives plain results.
//!
//! Invariant: all that it knows comes over the Kafka protocol, in the name of one user. So it can do
//! nothing that the same user could not do with Kafka's own tools.
//!
//! A method named `ask_*` makes one attempt, and its caller decides whether to `retry`.

mod acls;
mod balance;
mod error;
mod groups;
mod offsets;
mod pool;
mod problems;
mod reader;
mod records;
mod reset;
mod settings;
mod status;
mod topics;
mod users;
mod writer;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::{Request, StrBytes};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::base::env::Env;
use crate::base::types::Address;
use crate::cluster::client::ClientConfig;
pub(crate) use acls::{Acl, AclFilter, OPERATIONS};
pub(crate) use balance::{Balance, BrokerLoad, ReplicaMove};
use error::check;
pub(crate) use error::{Error, Result};
pub(crate) use groups::GroupSummary;
pub(crate) use offsets::Position;
use pool::Pool;
pub(crate) use problems::Severity;
pub(crate) use reader::{Fetched, Reader};
pub(crate) use records::{Data, NewRecord, RecordHeader, StoredRecord};
pub(crate) use reset::Move;
pub(crate) use status::Status;
pub(crate) use topics::{NewTopic, Topic, TopicSummary};
pub(crate) use writer::Writer;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How often `retry_briefly` asks before it gives up.
const BRIEF_ATTEMPTS: u32 = 6;

pub(crate) struct Admin {
    pool: Pool,
    /// For one operation with all of its retries.
    timeout: Duration,
    /// Where a request for any broker goes. The one that answered last is first, so that a caller
    /// sees its own changes.
    entries: Mutex<Vec<Address>>,
    /// As of the latest metadata.
    brokers: Mutex<BTreeMap<i32, Address>>,
    /// A broker's id, and an address to use in place of the one that it advertises.
    shortcut: Option<(i32, Address)>,
}

impl Admin {
    /// Connects only when it is first used.
    pub(crate) fn new(
        env: Env,
        guest: ClientConfig,
        bootstrap: Vec<Address>,
        timeout: Duration,
    ) -> Self {
        let (pool, entries) = (Pool::new(env, guest), Mutex::new(bootstrap));
        Self { pool, timeout, entries, brokers: Mutex::default(), shortcut: None }
    }

    /// For use inside a broker, which may not be able to reach the address that it advertises.
    pub(crate) fn with_shortcut(self, broker: i32, address: Address) -> Self {
        Self { shortcut: Some((broker, address)), ..self }
    }

    /// Waits until some broker answers, which shows that the login works.
    pub(crate) async fn check_login(&self) -> Result<()> {
        self.retry(|| self.ask_for_brokers()).await.map(drop)
    }

    /// Repeats `attempt` while its error is retriable and there is time left.
    async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        retry_for(self.timeout, attempt).await
    }

    /// Like `retry`, for what a display can do without. It gives up sooner, with `None`.
    async fn retry_briefly<T, F>(&self, mut attempt: impl FnMut() -> F) -> Option<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempts = 0;
        let outcome = retry_for(self.patience(), || {
            attempts += 1;
            let is_last = attempts == BRIEF_ATTEMPTS;
            let asking = attempt();
            async move {
                match asking.await {
                    Err(_) if is_last => Ok(None),
                    outcome => outcome.map(Some),
                }
            }
        });
        outcome.await.ok().flatten()
    }

    /// `call_any` with retries. `read` checks each reply, and takes the result out of it.
    async fn retry_any<Q: Request, T>(
        &self,
        request: &Q,
        read: impl Fn(Q::Response) -> Result<T>,
    ) -> Result<T> {
        self.retry(|| async { read(self.call_any(request).await?) }).await
    }

    /// Sends `request` to some broker, in the latest version that both sides have.
    async fn call_any<Q: Request>(&self, request: &Q) -> Result<Q::Response> {
        let entries = self.entries.lock().clone();
        let mut first_failure = None;
        for address in entries {
            let outcome = self.pool.call(&address, request, self.patience()).await;
            let mut entries = self.entries.lock();
            entries.retain(|entry| *entry != address);
            match outcome {
                Err(error @ Error::Unreachable(_)) => {
                    entries.push(address);
                    first_failure.get_or_insert(error);
                }
                outcome => {
                    entries.insert(0, address);
                    return outcome;
                }
            }
        }
        Err(first_failure.unwrap_or(Error::Invalid("no broker's address is given".to_owned())))
    }

    /// Like `call_any`, to the broker with this id.
    async fn call<Q: Request>(&self, broker: i32, request: &Q) -> Result<Q::Response> {
        if !self.brokers.lock().contains_key(&broker) {
            self.ask_for_brokers().await?;
        }
        let address = self.brokers.lock().get(&broker).cloned();
        let address = address.ok_or(Error::Unreachable(format!("broker {broker} is down")))?;
        let outcome = self.pool.call(&address, request, self.patience()).await;
        if outcome.is_err() {
            // It may come back at another address.
            self.brokers.lock().remove(&broker);
        }
        outcome
    }

    /// The ids of the brokers that are not fenced.
    async fn ask_for_brokers(&self) -> Result<Vec<i32>> {
        let reply = self.metadata(MetadataRequest::default().with_topics(Some(Vec::new()))).await?;
        Ok(reply.brokers.iter().map(|broker| broker.node_id.0).collect())
    }

    async fn metadata(&self, request: MetadataRequest) -> Result<MetadataResponse> {
        let reply = self.call_any(&request.with_allow_auto_topic_creation(false)).await?;
        let brokers = reply.brokers.iter().map(|broker| match &self.shortcut {
            Some((id, address)) if *id == broker.node_id.0 => (*id, address.clone()),
            _ => {
                let (host, port) = (broker.host.to_string(), broker.port as u16);
                (broker.node_id.0, Address { host, port })
            }
        });
        let brokers: BTreeMap<_, _> = brokers.collect();
        let mut entries = self.entries.lock();
        for address in brokers.values() {
            if !entries.contains(address) && entries.len() < pool::MAX_ADDRESSES {
                entries.push(address.clone());
            }
        }
        *self.brokers.lock() = brokers;
        Ok(reply)
    }

    async fn coordinator(&self, group: &str) -> Result<i32> {
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![wire(group)]);
        let found = only(self.call_any(&request).await?.coordinators)?;
        check(found.error_code, None)?;
        Ok(found.node_id.0)
    }

    /// How long one broker may be silent, which leaves time to try another.
    fn patience(&self) -> Duration {
        self.timeout / 2
    }

    /// How long a broker may work on a request.
    fn timeout_ms(&self) -> i32 {
        (self.patience().as_millis() * 3 / 4).try_into().unwrap_or(i32::MAX)
    }
}

async fn retry_for<T, F>(limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (deadline, mut pause) = (Instant::now() + limit, FIRST_PAUSE);
    let mut last = Error::Unreachable(format!("no answer within {limit:?}"));
    loop {
        match timeout_at(deadline, attempt()).await {
            Ok(Err(error)) if error.is_retriable() => last = error,
            Ok(outcome) => return outcome,
            Err(_) => return Err(last),
        }
        if Instant::now() + pause >= deadline {
            return Err(last);
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// `text` as one of the protocol's string types.
fn wire<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// The result for the one thing that a request named.
fn only<T>(results: Vec<T>) -> Result<T> {
    let message = "the broker's reply is empty".to_owned();
    results.into_iter().next().ok_or(Error::Refused { code: Code::UnknownServerError, message })
}
