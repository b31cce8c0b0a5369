//! Calls to the transaction coordinator that several handlers share.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kafka_protocol::protocol::StrBytes;

use crate::api::Services;
use crate::api::convert::name;
use crate::base::types::{Producer, ProducerId};
use crate::coordinator::txn::{Step, Transactions, TxnError};

pub(in crate::api) fn transactional_id(text: &StrBytes) -> anyhow::Result<Arc<str>> {
    Ok(name(text)?.into())
}

pub(super) fn producer(id: kafka_protocol::messages::ProducerId, epoch: i16) -> Producer {
    Producer { id: ProducerId(id.0), epoch }
}

impl Services {
    /// Queues a command for the coordinator of `id`, and returns a future of its result. If the
    /// id's last transaction is still ending, the command runs once all its markers are written.
    pub(super) async fn submit_transaction_command<T, F>(
        &self,
        id: &Arc<str>,
        command: F,
    ) -> BoxFuture<'static, Result<T, TxnError>>
    where
        T: Send + 'static,
        F: FnOnce(&mut Transactions, &mut Step, &Arc<str>) -> Result<T, TxnError> + Send + 'static,
    {
        if id.is_empty() {
            return async { Err(TxnError::EmptyId) }.boxed();
        }
        let index = self.transactions.partition_of(id);
        let id = id.clone();
        let answer = self.transactions.submit(index, move |machine, step, responder| {
            machine.when_complete(step, &id.clone(), move |machine, step| {
                let reply = command(machine, step, &id);
                step.reply(responder, reply);
            });
        });
        answer.await.result().boxed()
    }

    /// The same for a command that may need a new producer id, for a new transactional id or an
    /// exhausted epoch. The coordinator cannot call the controller, so the command first runs
    /// without one. If it answers `NeedsProducerId`, it runs again with one.
    pub(super) async fn submit_with_new_producer_id<T, F>(
        self: &Arc<Self>,
        id: Arc<str>,
        command: F,
    ) -> BoxFuture<'static, Result<T, TxnError>>
    where
        T: Send + 'static,
        F: Fn(&mut Transactions, &mut Step, &Arc<str>, Option<ProducerId>) -> Result<T, TxnError>,
        F: Copy + Send + Sync + 'static,
    {
        let with = move |new_producer_id| {
            move |machine: &mut Transactions, step: &mut Step, id: &Arc<str>| {
                command(machine, step, id, new_producer_id)
            }
        };
        let first = self.submit_transaction_command(&id, with(None)).await;
        let services = self.clone();
        let answer = async move {
            match first.await {
                Err(TxnError::NeedsProducerId) => {
                    let new_producer_id = services.new_producer_id().await;
                    services.submit_transaction_command(&id, with(new_producer_id)).await.await
                }
                answer => answer,
            }
        };
        answer.boxed()
    }
}
