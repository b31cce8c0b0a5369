//! Kafka's wire format: frames (`wire`), record batches (`batch`), the metrics that clients push
//! (`otlp`), and what klamm adds to the protocol (`extensions`, and the messages in the other files).
//!
//! The kafka-protocol crate encodes and decodes the messages. klamm works around it in the places
//! below. Each has tests that fail if the crate stops behaving as the workaround expects.
//!
//! | The crate | Workaround |
//! |---|---|
//! | Bounds an array by the frame's size alone | `wire/decode.rs` limits the number of fields |
//! | Copies records into the reply | `wire/encode.rs` splices them in at a placeholder |
//! | Has no common setter for `throttle_time_ms` | `api/throttle_time.rs` patches the encoded reply |
//! | Has no common getter for error codes | `api/reply.rs` lists where each reply has them |
//! | Lacks Kafka's names for errors | `api/metrics.rs` derives them from the variants |

pub(crate) mod activity;
pub(crate) mod batch;
pub(crate) mod bucket;
pub(crate) mod extensions;
pub(crate) mod mirror;
pub(crate) mod otlp;
pub(crate) mod queues;
pub(crate) mod registry;
pub(crate) mod wire;
