//! Kafka's wire format: frames and record batches.

pub(crate) mod batch;
pub(crate) mod wire;
