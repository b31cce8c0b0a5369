//! The records of `__transaction_state`, in Kafka's format, so that its tools can print them.

use std::io;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::{Buf, BufMut};

use super::{Transaction, TransactionState};
use crate::base::types::{Producer, ProducerId, Timestamp};
use crate::coordinator::runtime::KeyValue;
use crate::coordinator::runtime::fields::{
    array, buffer, compact_string, millis, numbers, put_array, put_compact, put_millis, put_string,
    put_tags, string, tags,
};
use crate::protocol::batch::TransactionResult::{Abort, Commit};
use crate::protocol::extensions::LAST_EPOCH_TAG;
use crate::storage::store::damaged;

const KEY_VERSION: i16 = 0;
const VALUE_VERSION: i16 = 1;
const PREVIOUS_PRODUCER_ID_TAG: u64 = 0;
const NEXT_PRODUCER_ID_TAG: u64 = 1;

/// The states, in the order of their numbers in a record.
const STATES: [TransactionState; 6] = [
    TransactionState::Empty,
    TransactionState::Ongoing,
    TransactionState::Prepare(Commit),
    TransactionState::Prepare(Abort),
    TransactionState::Complete(Commit),
    TransactionState::Complete(Abort),
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub(super) id: Arc<str>,
    /// `None` makes the record a tombstone.
    pub(super) transaction: Option<Transaction>,
}

impl Record {
    pub(super) fn encode(&self) -> KeyValue {
        let mut key = KEY_VERSION.to_be_bytes().to_vec();
        put_string(&mut key, &self.id);
        (key, self.transaction.as_ref().map(encode_value))
    }

    pub(super) fn decode(mut key: &[u8], value: Option<&[u8]>) -> io::Result<Self> {
        let mut decode = || {
            ensure!(key.try_get_i16()? == KEY_VERSION, "its kind is unknown");
            Ok(Self {
                id: string(&mut key)?.into(),
                transaction: value.map(decode_value).transpose()?,
            })
        };
        decode().map_err(|error| damaged(format!("a transaction's record: {error}")))
    }
}

fn encode_value(transaction: &Transaction) -> Vec<u8> {
    let mut out = buffer();
    out.put_i16(VALUE_VERSION);
    out.put_i64(transaction.producer.id.0);
    out.put_i16(transaction.producer.epoch);
    put_millis(&mut out, transaction.timeout);
    out.put_u8(STATES.iter().take_while(|&&phase| phase != transaction.state).count() as u8);
    put_array(&mut out, &transaction.partitions, |out, (topic, indexes)| {
        put_compact(out, topic.as_bytes());
        put_array(out, indexes, |out, &index| out.put_i32(index));
        put_tags(out, &[]);
    });
    out.put_i64(transaction.updated.0);
    out.put_i64(transaction.started.unwrap_or(Timestamp::NONE).0);
    let [previous_producer_id, next_producer_id] =
        [transaction.previous_producer_id, transaction.next_producer_id]
            .map(|id| id.map(|id| id.0.to_be_bytes()));
    let last_epoch = transaction.last_epoch.map(i16::to_be_bytes);
    let tagged = [
        previous_producer_id.as_ref().map(|bytes| (PREVIOUS_PRODUCER_ID_TAG, &bytes[..])),
        next_producer_id.as_ref().map(|bytes| (NEXT_PRODUCER_ID_TAG, &bytes[..])),
        last_epoch.as_ref().map(|bytes| (LAST_EPOCH_TAG, &bytes[..])),
    ];
    put_tags(&mut out, &tagged.into_iter().flatten().collect::<Vec<_>>());
    out
}

fn decode_value(mut value: &[u8]) -> anyhow::Result<Transaction> {
    let value = &mut value;
    ensure!(value.try_get_i16()? == VALUE_VERSION, "its version is unknown");
    let producer = Producer { id: ProducerId(value.try_get_i64()?), epoch: value.try_get_i16()? };
    let timeout = millis(value)?;
    let phase = *STATES.get(usize::from(value.try_get_u8()?)).context("its state is unknown")?;
    let members = array(value, |value| {
        let topic = compact_string(value)?.into();
        let indexes = numbers(value)?;
        tags(value)?;
        Ok((topic, indexes))
    })?;
    let updated = Timestamp(value.try_get_i64()?);
    let started = Timestamp(value.try_get_i64()?);
    let mut tags = tags(value)?;
    let mut id = |tag| tags.get_mut(&tag).map(|it| it.try_get_i64().map(ProducerId)).transpose();
    Ok(Transaction {
        previous_producer_id: id(PREVIOUS_PRODUCER_ID_TAG)?,
        next_producer_id: id(NEXT_PRODUCER_ID_TAG)?,
        last_epoch: tags.get_mut(&LAST_EPOCH_TAG).map(Buf::try_get_i16).transpose()?,
        started: (started != Timestamp::NONE).then_some(started),
        producer,
        timeout,
        state: phase,
        partitions: members,
        updated,
    })
}
