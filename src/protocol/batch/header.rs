//! The 61 bytes that open every batch.

use crc_fast::{CrcAlgorithm, Digest};

use super::{BatchError, Codec};
use crate::base::types::{LeaderEpoch, Offset, Producer, ProducerId, Timestamp};

pub(crate) const HEADER_BYTES: usize = 61;

// Where each field starts.
const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;

/// The length field counts the bytes after itself.
const UNCOUNTED_BYTES: usize = LEADER_EPOCH;
/// The least that the length field can say in any of Kafka's formats.
const SHORTEST_LENGTH: i32 = 14;
const FORMAT: u8 = 2;

// Bits of the low byte of the attributes.
const FLAGS: usize = ATTRIBUTES + 1;
const CODEC_MASK: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub(crate) [u8; HEADER_BYTES]);

/// The size of the batch that opens `bytes`, or `None` if not all of it is there.
pub(super) fn framed_size(bytes: &[u8]) -> Result<Option<usize>, BatchError> {
    let Some(&length) = bytes.get(LENGTH..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
    let length = i32::from_be_bytes(length);
    if length < SHORTEST_LENGTH {
        return Err(BatchError::Corrupt("its length is impossible"));
    }
    if bytes.get(MAGIC).is_some_and(|&magic| magic > FORMAT) {
        return Err(BatchError::Corrupt("its format is unknown"));
    }
    let size = UNCOUNTED_BYTES + length as usize;
    Ok((size <= bytes.len()).then_some(size))
}

impl Header {
    pub(super) fn parse(batch: &[u8]) -> Result<Self, BatchError> {
        if batch.get(MAGIC) != Some(&FORMAT) {
            return Err(BatchError::Invalid("message formats 0 and 1 are not supported"));
        }
        batch
            .first_chunk()
            .copied()
            .map(Self)
            .ok_or(BatchError::Corrupt("it is shorter than a header"))
    }

    /// A header for `count` uncompressed records. Its length and CRC are unset until
    /// [`Self::seal`].
    pub(super) fn new(count: i32, base_timestamp: Timestamp) -> Self {
        let mut header = Self([0; HEADER_BYTES]);
        header.0[MAGIC] = FORMAT;
        header.set(LAST_OFFSET_DELTA, (count - 1).to_be_bytes());
        header.set(BASE_TIMESTAMP, base_timestamp.0.to_be_bytes());
        header.set(RECORD_COUNT, count.to_be_bytes());
        header.set_producer(Producer::NONE, -1);
        header
    }

    fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[at + i])
    }

    fn set<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&value);
    }

    pub(crate) fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(self.get(BASE_OFFSET)))
    }

    pub(crate) fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.get(LAST_OFFSET_DELTA))
    }

    pub(crate) fn last_offset(&self) -> Offset {
        Offset(self.base_offset().0.saturating_add(self.last_offset_delta().into()))
    }

    /// The size of the whole batch.
    pub(crate) fn size(&self) -> usize {
        UNCOUNTED_BYTES + u32::from_be_bytes(self.get(LENGTH)) as usize
    }

    pub(crate) fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.get(LEADER_EPOCH)))
    }

    pub(crate) fn codec(&self) -> Result<Codec, BatchError> {
        Codec::from_id(self.0[FLAGS] & CODEC_MASK)
            .ok_or(BatchError::Invalid("its codec is unknown"))
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.0[FLAGS] & TRANSACTIONAL != 0
    }

    pub(crate) fn is_control(&self) -> bool {
        self.0[FLAGS] & CONTROL != 0
    }

    /// The time that the broker gave to all records of the batch, if it did.
    pub(crate) fn log_append_time(&self) -> Option<Timestamp> {
        (self.0[FLAGS] & LOG_APPEND_TIME != 0).then(|| self.max_timestamp())
    }

    pub(super) fn base_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(BASE_TIMESTAMP)))
    }

    pub(crate) fn max_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(MAX_TIMESTAMP)))
    }

    pub(crate) fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.get(RECORD_COUNT))
    }

    /// How many offsets the batch spans. After compaction it may have fewer records.
    pub(crate) fn offset_count(&self) -> i32 {
        self.last_offset_delta().saturating_add(1)
    }

    pub(super) fn set_record_count(&mut self, count: i32) {
        self.set(RECORD_COUNT, count.to_be_bytes());
    }

    pub(crate) fn producer(&self) -> Option<Producer> {
        let id = i64::from_be_bytes(self.get(PRODUCER_ID));
        (id >= 0).then(|| Producer {
            id: ProducerId(id),
            epoch: i16::from_be_bytes(self.get(PRODUCER_EPOCH)),
        })
    }

    /// The sequence number of the batch's first record.
    pub(crate) fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.get(BASE_SEQUENCE))
    }

    /// Sets the base offset and the leader epoch. The CRC does not cover these two fields.
    pub(crate) fn place(&mut self, base_offset: Offset, epoch: LeaderEpoch) {
        self.set(BASE_OFFSET, base_offset.0.to_be_bytes());
        self.set(LEADER_EPOCH, epoch.0.to_be_bytes());
    }

    pub(super) fn set_producer(&mut self, producer: Producer, base_sequence: i32) {
        self.set(PRODUCER_ID, producer.id.0.to_be_bytes());
        self.set(PRODUCER_EPOCH, producer.epoch.to_be_bytes());
        self.set(BASE_SEQUENCE, base_sequence.to_be_bytes());
    }

    pub(super) fn set_transactional(&mut self, is_transactional: bool) {
        self.0[FLAGS] &= !TRANSACTIONAL;
        self.0[FLAGS] |= if is_transactional { TRANSACTIONAL } else { 0 };
    }

    pub(super) fn set_control(&mut self) {
        self.0[FLAGS] |= CONTROL;
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        self.0[FLAGS] = self.0[FLAGS] & !CODEC_MASK | codec as u8;
    }

    pub(super) fn set_max_timestamp(&mut self, timestamp: Timestamp) {
        self.set(MAX_TIMESTAMP, timestamp.0.to_be_bytes());
    }

    pub(super) fn set_log_append_time(&mut self, now: Timestamp) {
        self.0[FLAGS] |= LOG_APPEND_TIME;
        self.set_max_timestamp(now);
    }

    pub(super) fn clear_log_append_time(&mut self) {
        self.0[FLAGS] &= !LOG_APPEND_TIME;
    }

    pub(super) fn crc(&self) -> u32 {
        u32::from_be_bytes(self.get(CRC))
    }

    /// Whether the header's CRC is that of a batch with this body.
    pub(crate) fn matches(&self, body: &[u8]) -> bool {
        self.crc() == self.compute_crc(body)
    }

    fn compute_crc(&self, body: &[u8]) -> u32 {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.0[ATTRIBUTES..]);
        digest.update(body);
        digest.finalize() as u32
    }

    pub(super) fn seal(&mut self, body: &[u8]) {
        self.set(LENGTH, ((HEADER_BYTES - UNCOUNTED_BYTES + body.len()) as u32).to_be_bytes());
        self.set(CRC, self.compute_crc(body).to_be_bytes());
    }
}
