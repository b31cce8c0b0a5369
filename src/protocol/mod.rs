//! Kafka's wire format: frames, record batches, and what klamm adds to them.

pub(crate) mod batch;
pub(crate) mod extensions;
pub(crate) mod wire;
