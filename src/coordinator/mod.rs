//! The group coordinator and the transaction coordinator, and the runtime that drives both.

pub(crate) mod group;
pub(crate) mod runtime;
pub(crate) mod txn;
