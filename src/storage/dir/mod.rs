//! The components of a data directory. Each keeps its own locks private and states its invariant.
//! `LogDir`, in `log/`, puts them together.

mod alarm;
mod catalog;
mod edits;
mod garbage;
mod health;
mod identity;
mod metrics;
mod producer_limit;
mod settings;
mod space;
mod work_queue;

pub(crate) use alarm::Alarm;
pub(crate) use catalog::Catalog;
pub(crate) use edits::{EditKind, Edits};
pub(crate) use garbage::Garbage;
pub(crate) use health::{Damage, Health};
pub(crate) use identity::{DirectoryIdentity, LockedDirectory, NEW_STORE, REPLACED_STORE, STORE};
pub(crate) use metrics::DirMetrics;
pub(crate) use producer_limit::ProducerLimit;
pub(crate) use settings::DirSettings;
pub(crate) use space::FreeSpace;
pub(crate) use work_queue::WorkQueue;
