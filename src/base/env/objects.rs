//! An object store, such as S3, as far as tiered storage needs one.
//!
//! There are no conditional writes, since some servers ignore the conditions. A key has `/` between
//! its parts, and is relative to the store's URL.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub(crate) type StoreCall<T> = BoxFuture<'static, io::Result<T>>;

/// A call that fails may have taken effect, or may still do so. No error contains a secret.
pub(crate) trait ObjectStore: Send + Sync {
    /// Stores the concatenation of `pieces`, durably and all at once.
    fn put(&self, key: &str, pieces: Vec<Bytes>) -> StoreCall<()>;

    /// Reads `range` of an object, or with `None` all of it. A range that passes the object's end is
    /// cut short or fails. Only a missing object gives `NotFound`.
    fn get(&self, key: &str, range: Option<Range<u64>>) -> StoreCall<Bytes>;

    /// The names of the objects and the folders directly in `folder`, which is empty for the top.
    fn list(&self, folder: &str) -> StoreCall<Vec<String>>;

    /// A missing object is no error.
    fn delete(&self, keys: Vec<String>) -> StoreCall<()>;
}
