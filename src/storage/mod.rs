//! Data directories, and the partition logs that they hold.

pub(crate) mod backup;
pub(crate) mod log;
pub(crate) mod rescue;
pub(crate) mod store;

pub(crate) use log::salvage::{SetAside, StoredLog, Uncommitted};
pub(crate) use log::*;
