//! The schema registry, with Confluent's REST API and the format of its topic `_schemas`.
//!
//! The topic is the only truth. A broker reads it into a [`Catalog`] when it is first asked, and
//! before each answer it fetches what the leader has committed since. So no task runs while the
//! registry is idle, and the records may as well come from a mirror.
//!
//! ```text
//!  any broker                                   the leader of _schemas
//!     │ brings its catalog up to date ────────► │ serves committed batches
//!     │ decides. A read, a refusal or a schema  │
//!     │ that is registered already ends here.   │
//!     │ forwards any other request ───────────► │ takes the write lock, and waits for earlier writes
//!     │                                         │ decides again, appends, and waits for the commit
//!     │ ◄────────────── reply ───────────────── │
//! ```
//!
//! Invariant: a change is decided against every record before it in the log, and is answered only
//! once it is committed. So no id is given twice.
//!
//! | Module | Holds |
//! |---|---|
//! | `error` | The API's error codes |
//! | `record` | The records of `_schemas` |
//! | `catalog` | What those records add up to |
//! | `parsed` | Parses a stored schema with its references |
//! | `rest` | What each request of the API answers and changes. It does no I/O. |
//! | `tail` | Keeps this broker's catalog up to date |
//! | `write` | Takes a change to the leader, and appends it there |
//! | `validation` | Checks produced records against the catalog |

mod catalog;
mod error;
mod parsed;
mod record;
mod rest;
mod tail;
mod validation;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use metrics::Counter;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;

use crate::base::env::{Env, Tasks};
use crate::base::metrics::Metrics;
use crate::cluster::access::{Access, Identity};
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::config::Config;
use crate::partition::PartitionManager;
use crate::protocol::registry::{RestReply, RestRequest};
use catalog::Catalog;
pub(crate) use error::{ErrorCode, Refusal};
use parsed::Parser;
pub(crate) use record::{Definition, Reference, VersionRecord};
use rest::{Context, Decision, Request};
use tail::Tail;

/// A request's body holds a schema as a JSON string, whose escapes can double its size.
pub(crate) const MAX_REQUEST_BYTES: usize = 9 << 20;
/// Long enough for a failover, and shorter than the clients' timeouts.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// After this long without the leader, a read is answered from what this broker has.
const PATIENCE: Duration = Duration::from_millis(500);
/// Parsing and comparing take a side thread each, which logins need too.
const MAX_CONCURRENT_DECISIONS: usize = 2;

pub(crate) struct Registry {
    env: Env,
    config: Arc<Config>,
    controller_client: Arc<ControllerClient>,
    partitions: PartitionManager,
    broker_client: BrokerClient,
    tasks: Tasks,
    tail: Tail,
    parser: Arc<Parser>,
    decisions: Arc<Semaphore>,
    /// Held on the leader from before a change is decided until it is committed.
    writing: Mutex<()>,
    answered: Counter,
    refused: Counter,
    failed: Counter,
    invalid_records: Counter,
}

impl Registry {
    /// The connections of `env` must be ready for requests to brokers.
    pub(crate) fn new(
        env: Env,
        config: Arc<Config>,
        (controller_client, partitions): (Arc<ControllerClient>, PartitionManager),
        metrics: &Metrics,
        tasks: Tasks,
    ) -> Self {
        let requests = |outcome| {
            let help = "Requests to the schema registry.";
            metrics.counter("klamm_registry_requests_total", help, &[("outcome", outcome)])
        };
        Self {
            broker_client: BrokerClient::new(env.clone(), config.clone()),
            env,
            config,
            controller_client,
            partitions,
            tasks,
            tail: Tail::new(metrics),
            parser: Arc::default(),
            decisions: Arc::new(Semaphore::new(MAX_CONCURRENT_DECISIONS)),
            writing: Mutex::new(()),
            answered: requests("answered"),
            refused: requests("refused"),
            failed: requests("failed"),
            invalid_records: metrics.counter(
                "klamm_schema_validation_failures_total",
                "Produced batches that were refused for a record's schema.",
                &[],
            ),
        }
    }

    pub(crate) async fn answer(&self, client: &Arc<Identity>, request: RestRequest) -> RestReply {
        let reply = self.try_answer(client, request).await.unwrap_or_else(RestReply::from);
        match reply.status {
            ..400 => self.answered.increment(1),
            400..500 => self.refused.increment(1),
            _ => self.failed.increment(1),
        }
        reply
    }

    async fn try_answer(
        &self,
        client: &Arc<Identity>,
        request: RestRequest,
    ) -> Result<RestReply, Refusal> {
        if !self.config.registry.is_enabled {
            return Err(Refusal::new(ErrorCode::NotFound, "schema.registry.enable is false"));
        }
        let request = Arc::new(Request::parse(request)?);
        // An id never changes its meaning, so it needs no word from the leader.
        if request.is_plain_lookup_by_id()
            && let Some(catalog) = self.tail.recent()
            && let Ok(decision) = self.context(client, catalog).decide(&request)
        {
            return Ok(decision.reply);
        }
        // Boxed, so that lookups by id do not hold memory for this.
        let answer = Box::pin(timeout(REQUEST_TIMEOUT, self.answer_in_full(client, request)));
        answer.await.unwrap_or_else(|_| Err(Refusal::unavailable()))
    }

    async fn answer_in_full(
        &self,
        client: &Arc<Identity>,
        request: Arc<Request>,
    ) -> Result<RestReply, Refusal> {
        let mut catalog = match timeout(PATIENCE, self.sync()).await {
            Ok(catalog) => catalog,
            Err(_) => {
                // Clients must be able to start during a failover. That something is missing,
                // though, only the leader can say.
                if let Some(stale) = self.tail.latest()
                    && let Ok(decision) = self.decide(client, &request, stale).await
                    && decision.change.is_none()
                {
                    return Ok(decision.reply);
                }
                self.sync().await
            }
        };
        let decision = match self.decide(client, &request, catalog.clone()).await {
            // Serializers do not retry after this answer, so it must be certain.
            Err(refusal) if refusal.is_about_a_missing_schema() => {
                catalog = self.sync_for_certain().await;
                self.decide(client, &request, catalog.clone()).await?
            }
            decision => decision?,
        };
        if decision.change.is_none() {
            return Ok(decision.reply);
        }
        self.write(client, &request, (catalog, decision)).await
    }

    fn context(&self, client: &Arc<Identity>, catalog: Arc<Catalog>) -> Context {
        let access =
            Access::new(client, (rest::API, rest::NEEDS), || self.controller_client.image());
        Context {
            catalog,
            access,
            parser: self.parser.clone(),
            limits: self.config.registry.limits,
        }
    }

    async fn decide(
        &self,
        client: &Arc<Identity>,
        request: &Arc<Request>,
        catalog: Arc<Catalog>,
    ) -> Result<Decision, Refusal> {
        let (context, request) = (self.context(client, catalog), request.clone());
        let permit = self.decisions.clone().acquire_owned().await;
        let job = self.env.side_job(move || {
            let _held_even_if_the_client_leaves = permit;
            // The parsers are other people's code, and their input is a client's.
            catch_unwind(AssertUnwindSafe(|| context.decide(&request)))
        });
        let bug =
            |_| Err(Refusal::new(ErrorCode::Internal, "a parser panicked; this is a bug in klamm"));
        job.await.unwrap_or_else(bug)
    }
}
