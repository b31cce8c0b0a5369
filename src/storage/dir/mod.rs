//! The parts of a data directory.

mod alarm;
mod identity;
mod metrics;
mod producer_limit;
mod space;

pub(crate) use alarm::Alarm;
pub(crate) use identity::{DirectoryIdentity, LockedDirectory, NEW_STORE, STORE};
pub(crate) use metrics::DirMetrics;
pub(crate) use producer_limit::ProducerLimit;
pub(crate) use space::DiskWatch;
