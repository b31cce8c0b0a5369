//! Lists open transactions, tells which of them hang, and aborts them.

use std::collections::BTreeSet;

use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, InitProducerIdRequest, WriteTxnMarkersRequest,
};
use serde::Serialize;

use super::topics::leader_of;
use super::{Admin, Error, Result, check_code, only_result, wire};
use crate::base::internal_topics::CoordinatorType;
use crate::protocol::activity::{CoordinatedTransaction, LoggedTransaction, Reply, Request};

#[derive(Default, Serialize)]
pub(crate) struct OpenTransactions {
    /// Those that a coordinator knows, oldest first. It aborts them when they time out.
    pub(crate) coordinated: Vec<CoordinatedTransaction>,
    /// Those that no coordinator knows, so that nothing will ever end them.
    pub(crate) hanging: Vec<LoggedTransaction>,
    /// Whether every coordinator has answered. If not, no transaction counts as hanging.
    pub(crate) is_complete: bool,
}

impl OpenTransactions {
    fn of(replies: &[(i32, Reply)]) -> Self {
        let all = || replies.iter().map(|(_, reply)| &reply.transactions);
        let answered: u32 = all().map(|it| it.answered_coordinators).sum();
        let is_complete = all().all(|it| it.coordinators == answered);
        let mut coordinated = Vec::from_iter(all().flat_map(|it| it.coordinated.clone()));
        coordinated.sort_by_key(|it| std::cmp::Reverse(it.age_ms));
        let known = coordinated
            .iter()
            .flat_map(|it| it.partitions.iter().map(|name| (it.producer_id, name.as_str())));
        let known = BTreeSet::from_iter(known);
        let is_unknown = |it: &&LoggedTransaction| {
            is_complete
                && !known.contains(&(it.producer_id, &format!("{}-{}", it.topic, it.partition)))
        };
        let hanging = all().flat_map(|it| &it.logged).filter(is_unknown).cloned().collect();
        Self { coordinated, hanging, is_complete }
    }
}

impl Admin {
    pub(crate) async fn open_transactions(&self) -> Result<OpenTransactions> {
        let replies = self.ask_each_broker(Request::Transactions(())).await?;
        self.confirm_hanging(&replies.rows).await
    }

    /// A transaction that begins or ends while the brokers answer can look as if it hung. So one
    /// counts as hanging only if it still does when they are asked again.
    pub(super) async fn confirm_hanging(
        &self,
        replies: &[(i32, Reply)],
    ) -> Result<OpenTransactions> {
        let place = |it: &LoggedTransaction| (it.topic.clone(), it.partition, it.start_offset);
        let mut open = OpenTransactions::of(replies);
        for _ in 0..2 {
            if open.hanging.is_empty() {
                break;
            }
            let suspects = BTreeSet::from_iter(open.hanging.iter().map(place));
            open =
                OpenTransactions::of(&self.ask_each_broker(Request::Transactions(())).await?.rows);
            open.hanging.retain(|it| suspects.contains(&place(it)));
        }
        Ok(open)
    }

    /// Aborts the open transaction of this id in all of its partitions, and fences its producer.
    pub(crate) async fn abort_transaction(&self, id: &str) -> Result<()> {
        let coordinator = || self.coordinator_of(CoordinatorType::Transaction, id);
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![wire(id)]);
        let described = self.retry(|| async {
            let state =
                only_result(self.call(coordinator().await?, &request).await?.transaction_states)?;
            check_code(state.error_code, None).map(|()| state)
        });
        let described = described.await?;
        if described.transaction_state.as_str() != "Ongoing" {
            let state = described.transaction_state.as_str();
            return Err(Error::Invalid(format!(
                "the transaction of {id} is {state}, and only one that is Ongoing can be aborted"
            )));
        }
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(wire(id)))
            .with_transaction_timeout_ms(described.transaction_timeout_ms);
        self.retry(|| async {
            check_code(self.call(coordinator().await?, &request).await?.error_code, None)
        })
        .await
    }

    /// Refuses a transaction that a coordinator knows: a marker in only one of its partitions would
    /// let it commit in part.
    pub(crate) async fn hanging_transaction(
        &self,
        topic: &str,
        partition: i32,
        start_offset: i64,
    ) -> Result<LoggedTransaction> {
        let open = self.open_transactions().await?;
        if !open.is_complete {
            return Err(Error::Invalid(
                "some coordinators do not answer, so it is not certain that it hangs".to_owned(),
            ));
        }
        let mut hanging = open.hanging.into_iter();
        hanging.find(|it| (&*it.topic, it.partition, it.start_offset) == (topic, partition, start_offset)).ok_or_else(|| {
            Error::NotFound(format!("no transaction hangs at offset {start_offset} of {topic}-{partition}; see `klamm transaction list`"))
        })
    }

    pub(crate) async fn abort_hanging(&self, hanging: &LoggedTransaction) -> Result<()> {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(wire(&hanging.topic))
            .with_partition_indexes(vec![hanging.partition]);
        // With a higher epoch, the partition would take the real coordinator for an outdated one.
        let marker = WritableTxnMarker::default()
            .with_producer_id(hanging.producer_id.into())
            .with_producer_epoch(hanging.producer_epoch as i16)
            .with_coordinator_epoch(hanging.coordinator_epoch.unwrap_or(0))
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        self.retry(|| async {
            let partition = only_result(
                self.ask_for_topic(&hanging.topic).await?.select(&[hanging.partition])?.partitions,
            )?;
            let marker = only_result(self.call(leader_of(&partition)?, &request).await?.markers)?;
            check_code(only_result(only_result(marker.topics)?.partitions)?.error_code, None)
        })
        .await
    }
}
