//! Takes a change to the leader of `_schemas`, and appends it there.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tokio::time::{sleep, timeout};

use super::catalog::Catalog;
use super::error::{ErrorCode, Refusal};
use super::rest::{API, Change, Decision, Request};
use super::tail::RETRY_AFTER;
use super::{PATIENCE, REQUEST_TIMEOUT, Registry};
use crate::base::env::when_testing_without;
use crate::base::internal_topics::SCHEMAS_TOPIC;
use crate::cluster::access::{Identity, audit};
use crate::cluster::controller_client::creatable_topic;
use crate::cluster::quorum::calls::Sender;
use crate::partition::{Partition, PartitionError};
use crate::protocol::batch::BatchBuilder;
use crate::protocol::extensions::PrivateApi;
use crate::protocol::registry::{self, Call, RestReply, RestRequest};
use crate::storage::AppendOrigin;

/// A frozen leader is replaced within this time, which leaves enough to try the next one.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(5);

/// A decision, with the catalog that it was made against.
type Decided = (Arc<Catalog>, Decision);

impl Registry {
    /// This goes on until it has an answer, so the caller must limit its time.
    pub(super) async fn write(
        &self,
        client: &Arc<Identity>,
        request: &Arc<Request>,
        decided: Decided,
    ) -> Result<RestReply, Refusal> {
        let mut decided = Some(decided);
        loop {
            let reply = self.write_once(client, request, decided.take()).await;
            let may_retry = match &reply {
                Ok(reply) => reply.status == ErrorCode::NotLeader.status(),
                Err(Refusal { code: ErrorCode::Unavailable, .. }) => request.is_repeatable(),
                Err(refusal) => refusal.code == ErrorCode::NotLeader,
            };
            if !may_retry {
                // The client's next request to this broker must see its change.
                let _ = timeout(PATIENCE, self.sync()).await;
                return reply;
            }
            sleep(RETRY_AFTER).await;
        }
    }

    async fn write_once(
        &self,
        client: &Arc<Identity>,
        request: &Arc<Request>,
        decided: Option<Decided>,
    ) -> Result<RestReply, Refusal> {
        let image = self.partitions.view().image.clone();
        let Some(topic) = image.topic(SCHEMAS_TOPIC) else {
            self.create_topics(vec![creatable_topic(&self.config, SCHEMAS_TOPIC)]).await;
            return Err(not_leader());
        };
        let leader = topic.partition(0).and_then(|it| it.leader).ok_or_else(not_leader)?;
        if leader == self.config.node_id {
            return self.write_as_leader(client, request, decided).await;
        }
        let call = Call {
            request: Some(registry::Request::Rest(request.original.clone())),
            sender: Some(Sender::of(client, API).encode_to_vec().into()),
        };
        let call = (PrivateApi::Registry, &call);
        match self
            .broker_client
            .call_private::<RestReply>(&image, leader, call, FORWARD_TIMEOUT)
            .await
        {
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionRefused => {
                Err(not_leader())
            }
            Err(_) => Err(Refusal::unavailable()),
            Ok(reply) if reply.status == ErrorCode::Unavailable.status() => {
                Err(Refusal::unavailable())
            }
            Ok(reply) => Ok(reply),
        }
    }

    /// The leader's side of a request that another broker has forwarded.
    pub(crate) async fn answer_forwarded(
        &self,
        client: &Arc<Identity>,
        request: RestRequest,
    ) -> RestReply {
        let answer =
            async { self.write_as_leader(client, &Arc::new(Request::parse(request)?), None).await };
        let answer = timeout(REQUEST_TIMEOUT, answer).await;
        answer.unwrap_or_else(|_| Err(Refusal::unavailable())).unwrap_or_else(RestReply::from)
    }

    async fn write_as_leader(
        &self,
        client: &Arc<Identity>,
        request: &Arc<Request>,
        decided: Option<Decided>,
    ) -> Result<RestReply, Refusal> {
        let _turn = self.writing.lock().await;
        // If the leader epoch ends after this, the append fails.
        let partition = self.led_partition()?;
        // An earlier write may have been given up before its commit, here or under the last leader.
        partition.await_all_committed().await.map_err(|_| not_leader())?;
        let catalog = self.sync().await;
        let Decision { reply, change } = match decided {
            Some((earlier, decision)) if Arc::ptr_eq(&earlier, &catalog) => decision,
            _ => self.decide(client, request, catalog).await?,
        };
        if let Some(change) = change {
            self.commit(&partition, &change).await?;
            audit::change(client, API, change.description);
        }
        Ok(reply)
    }

    fn led_partition(&self) -> Result<Partition, Refusal> {
        let view = self.partitions.view();
        let topic = view.image.topic(SCHEMAS_TOPIC).ok_or_else(not_leader)?;
        let partition = view.partition(topic, 0).map_err(|_| not_leader())?;
        if topic.is_read_only() {
            let message = "the topic _schemas is a mirror's, so the registry is read-only until that is promoted";
            return Err(Refusal::new(ErrorCode::NotPermitted, message));
        }
        if topic.partitions.len() > 1 || partition.config().retention.is_some() {
            let message = "the topic _schemas needs one partition and cleanup.policy=compact, or schemas would be lost";
            return Err(Refusal::new(ErrorCode::Store, message));
        }
        Ok(partition.clone())
    }

    async fn commit(&self, partition: &Partition, change: &Change) -> Result<(), Refusal> {
        let mut builder = BatchBuilder::default();
        let now = self.env.wall_clock();
        for record in &change.records {
            let (key, value) =
                record.encode().map_err(|error| Refusal::new(ErrorCode::Internal, error))?;
            builder.push(now, Some(&key), value.as_deref());
        }
        let Some(batch) = builder.finish() else { return Ok(()) };
        partition.check_enough_replicas().map_err(|_| not_leader())?;
        let appended =
            partition.append(batch, AppendOrigin::default(), None).map_err(
                |error| match error {
                    PartitionError::NotLeader => not_leader(),
                    _ => Refusal::new(
                        ErrorCode::Store,
                        format_args!("cannot write to _schemas: {error}"),
                    ),
                },
            )?;
        when_testing_without!(CommitSchemasFirst, { return Ok(()) });
        partition.await_high_watermark(appended.end).await.map_err(|_| Refusal::unavailable())
    }
}

fn not_leader() -> Refusal {
    Refusal::new(ErrorCode::NotLeader, "this broker cannot write to _schemas now")
}
