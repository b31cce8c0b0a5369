//! Data directories, and the partition logs that they hold.

pub(crate) mod backup;
pub(crate) mod log;
pub(crate) mod rescue;
pub(crate) mod store;
