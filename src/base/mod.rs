//! What every other folder builds on: ids and offsets, the table of internal topics, the seams to
//! the outside world, the clock, locks, Java's patterns, moving averages, the wording of amounts, and the metrics registry.

pub(crate) mod clock;
pub(crate) mod env;
pub(crate) mod internal_topics;
pub(crate) mod java_regex;
pub(crate) mod metrics;
pub(crate) mod rate;
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod types;
