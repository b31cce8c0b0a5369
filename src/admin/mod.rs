//! The admin client, which the command line and the web console share. It finds the right broker,
//! retries, and returns plain results. A mirror calls its source with it too.
//!
//! Invariant: everything that it knows comes over the Kafka protocol, as one authenticated user. So
//! it can do nothing that the same user could not do with Kafka's own tools.
//!
//! This file routes requests to brokers, and each other file adds the methods for one subject to
//! [`Admin`]. A method named `ask_*` makes one attempt, and its caller decides whether to `retry`.

mod acls;
mod activity;
mod balance;
mod bucket;
mod error;
mod groups;
mod mirrors;
mod offsets;
mod outbox;
mod pool;
mod problems;
mod quotas;
mod reader;
mod reassignments;
mod records;
mod redrive;
mod reset;
mod schemas;
mod serdes;
mod settings;
mod status;
mod symptoms;
mod tokens;
mod topics;
mod transactions;
mod users;
mod voters;
mod writer;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::{Request, StrBytes};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::base::env::Env;
use crate::base::internal_topics::CoordinatorType;
use crate::base::types::Address;
use crate::cluster::client::ClientConfig;
pub(crate) use acls::{Acl, AclFilter, AclText, OPERATIONS};
pub(crate) use activity::{Grouping, Top};
pub(crate) use balance::{Balance, BrokerLiveness, BrokerLoad, ReplicaMove};
pub(crate) use bucket::BucketStatus;
pub(crate) use error::{Error, Result, check_code};
pub(crate) use groups::{Group, GroupSummary, Queue};
pub(crate) use mirrors::{CheckedPartition, estimate_time_left};
pub(crate) use offsets::{Position, parse_duration};
pub(crate) use outbox::Outbox;
use pool::Pool;
pub(crate) use problems::Severity;
pub(crate) use quotas::{Quota, QuotaChanges, QuotaOwner};
pub(crate) use reader::{Fetched, Reader};
pub(crate) use reassignments::Assignment;
pub(crate) use records::{Data, NewRecord, RecordHeader, StoredRecord};
pub(crate) use redrive::{RedriveMode, RedriveReport};
pub(crate) use reset::OffsetReset;
pub(crate) use schemas::{in_path, readable};
pub(crate) use serdes::{Decoded, DecodedParts, Decoder, Encoder, Filter};
pub(crate) use settings::{Configurable, Setting, SettingChanges};
pub(crate) use status::Status;
pub(crate) use tokens::Token;
pub(crate) use topics::{NewTopic, Partition, Topic, TopicSummary};
pub(crate) use transactions::OpenTransactions;
pub(crate) use writer::Writer;

const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const MAX_BACKOFF: Duration = Duration::from_millis(500);
/// How many attempts `retry_briefly` makes.
const BRIEF_ATTEMPTS: u32 = 6;

pub(crate) struct Admin {
    pool: Pool,
    /// The time limit for one operation, with all of its retries.
    timeout: Duration,
    /// The addresses to try, in order, for a request that any broker can serve. The one that
    /// answered last comes first, so that a caller sees its own changes.
    addresses: Mutex<Vec<Address>>,
    /// Each broker's address by id, as of the latest Metadata reply.
    brokers: Mutex<BTreeMap<i32, Address>>,
    /// A broker's id, and an address to use in place of the one that it advertises.
    address_override: Option<(i32, Address)>,
}

impl Admin {
    /// The client connects only when it is first used.
    pub(crate) fn new(
        env: Env,
        client_config: ClientConfig,
        bootstrap: Vec<Address>,
        timeout: Duration,
    ) -> Self {
        Self {
            pool: Pool::new(env, client_config),
            timeout,
            addresses: Mutex::new(bootstrap),
            brokers: Mutex::default(),
            address_override: None,
        }
    }

    /// Reaches `broker` at `address`. This is for a client inside that broker, which may not be
    /// able to reach the address that it advertises.
    pub(crate) fn with_address_override(self, broker: i32, address: Address) -> Self {
        Self { address_override: Some((broker, address)), ..self }
    }

    /// Waits until some broker answers, which shows that authentication works.
    pub(crate) async fn check_login(&self) -> Result<()> {
        self.retry(|| self.ask_for_brokers()).await?;
        Ok(())
    }

    /// Repeats `attempt` while its error is retriable and there is time left.
    async fn retry<T, F>(&self, attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        retry_for(self.timeout, attempt).await
    }

    /// Like `retry`, for details that a display can do without. It gives up sooner, with `None`.
    async fn retry_briefly<T, F>(&self, mut attempt: impl FnMut() -> F) -> Option<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempts = 0;
        let outcome = retry_for(self.stall_timeout(), || {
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
    pub(crate) async fn call_any<Q: Request>(&self, request: &Q) -> Result<Q::Response> {
        let addresses = self.addresses.lock().clone();
        let mut first_failure = None;
        for address in addresses {
            let outcome = self.pool.call(&address, request, self.stall_timeout()).await;
            let mut addresses = self.addresses.lock();
            addresses.retain(|known| *known != address);
            match outcome {
                Err(error @ Error::Unreachable(_)) => {
                    addresses.push(address);
                    first_failure.get_or_insert(error);
                }
                outcome => {
                    addresses.insert(0, address);
                    return outcome;
                }
            }
        }
        Err(first_failure.unwrap_or(Error::Invalid("no broker's address is given".to_owned())))
    }

    /// Like `call_any`, to the broker with this id.
    pub(crate) async fn call<Q: Request>(&self, broker: i32, request: &Q) -> Result<Q::Response> {
        only_result(self.call_each(broker, std::slice::from_ref(request)).await?)
    }

    async fn call_each<Q: Request>(&self, broker: i32, requests: &[Q]) -> Result<Vec<Q::Response>> {
        let address = self.address_of(broker).await?;
        let outcome = self.pool.call_each(&address, requests, self.stall_timeout()).await;
        if outcome.is_err() {
            // The broker may come back at another address, so look it up again next time.
            self.brokers.lock().remove(&broker);
        }
        outcome
    }

    async fn address_of(&self, broker: i32) -> Result<Address> {
        if !self.brokers.lock().contains_key(&broker) {
            self.ask_for_brokers().await?;
        }
        let address = self.brokers.lock().get(&broker).cloned();
        address.ok_or(Error::Unreachable(format!("broker {broker} is down")))
    }

    /// The ids of the brokers that are not fenced.
    async fn ask_for_brokers(&self) -> Result<Vec<i32>> {
        let reply = self.metadata(MetadataRequest::default().with_topics(Some(Vec::new()))).await?;
        Ok(reply.brokers.iter().map(|broker| broker.node_id.0).collect())
    }

    /// Sends a Metadata request, and remembers the brokers' addresses from its reply.
    pub(crate) async fn metadata(&self, request: MetadataRequest) -> Result<MetadataResponse> {
        let reply = self.call_any(&request.with_allow_auto_topic_creation(false)).await?;
        let brokers = reply.brokers.iter().map(|broker| match &self.address_override {
            Some((id, address)) if *id == broker.node_id.0 => (*id, address.clone()),
            _ => {
                let address = Address { host: broker.host.to_string(), port: broker.port as u16 };
                (broker.node_id.0, address)
            }
        });
        let brokers: BTreeMap<_, _> = brokers.collect();
        let mut addresses = self.addresses.lock();
        for address in brokers.values() {
            if !addresses.contains(address) && addresses.len() < pool::MAX_ADDRESSES {
                addresses.push(address.clone());
            }
        }
        *self.brokers.lock() = brokers;
        Ok(reply)
    }

    /// The brokers that are up, of which there is at least one. `feature` is what needs them to be
    /// klamm's.
    async fn klamm_brokers(&self, feature: &str) -> Result<Vec<(i32, Address)>> {
        if !self.retry(|| self.has_private_apis()).await? {
            let message = format!("the cluster has no klamm broker that knows {feature}");
            return Err(Error::Refused { code: Code::UnsupportedVersion, message });
        }
        // That reply has also named the brokers.
        let brokers = Vec::from_iter(self.brokers.lock().clone());
        if brokers.is_empty() {
            return Err(Error::Invalid("no broker is up".to_owned()));
        }
        Ok(brokers)
    }

    /// The id of the broker that coordinates `group`.
    async fn coordinator(&self, group: &str) -> Result<i32> {
        self.coordinator_of(CoordinatorType::Group, group).await
    }

    async fn coordinator_of(&self, kind: CoordinatorType, key: &str) -> Result<i32> {
        let request = FindCoordinatorRequest::default()
            .with_key_type(kind as i8)
            .with_coordinator_keys(vec![wire(key)]);
        let found = only_result(self.call_any(&request).await?.coordinators)?;
        check_code(found.error_code, None)?;
        Ok(found.node_id.0)
    }

    /// How long one broker may be silent. It is half of the time limit, to leave time for another.
    fn stall_timeout(&self) -> Duration {
        self.timeout / 2
    }

    /// How long a broker may work on a request. It should answer before the client gives up on it.
    fn timeout_ms(&self) -> i32 {
        (self.stall_timeout().as_millis() * 3 / 4).try_into().unwrap_or(i32::MAX)
    }
}

/// Repeats `attempt` with exponential backoff while its error is retriable, for at most `limit`.
async fn retry_for<T, F>(limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut backoff = FIRST_BACKOFF;
    let mut last_error = Error::Unreachable(format!("no answer within {limit:?}"));
    loop {
        match timeout_at(deadline, attempt()).await {
            Ok(Err(error)) if error.is_retriable() => last_error = error,
            Ok(outcome) => return outcome,
            Err(_) => return Err(last_error),
        }
        if Instant::now() + backoff >= deadline {
            return Err(last_error);
        }
        sleep(backoff).await;
        backoff = (backoff * 2).min(MAX_BACKOFF);
    }
}

/// `text` as one of the protocol's string types.
pub(crate) fn wire<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// The result for the one thing that a request named.
pub(crate) fn only_result<T>(results: Vec<T>) -> Result<T> {
    let message = "the broker's reply is empty".to_owned();
    results.into_iter().next().ok_or(Error::Refused { code: Code::UnknownServerError, message })
}
