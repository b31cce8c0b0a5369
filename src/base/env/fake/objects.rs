//! An object store in memory, which delays calls, fails them, and loses their replies.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::time::sleep;

use super::Dice;
use crate::base::env::{ObjectStore, StoreCall};

type Objects = BTreeMap<String, Bytes>;

/// The first three are percentages of the calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoreFaults {
    pub(crate) refusals: u32,
    /// The caller gets an error, and the call takes effect then or later.
    pub(crate) lost_replies: u32,
    /// One bit of what a read returns is flipped.
    pub(crate) damaged_reads: u32,
    pub(crate) max_delay_ms: u64,
}

impl Default for StoreFaults {
    fn default() -> Self {
        Self { refusals: 0, lost_replies: 0, damaged_reads: 0, max_delay_ms: 30 }
    }
}

#[derive(Clone)]
pub(crate) struct FakeObjects(Arc<Mutex<State>>);

struct State {
    objects: Objects,
    faults: StoreFaults,
    dice: Dice,
}

impl FakeObjects {
    pub(crate) fn new(dice: Dice) -> Self {
        let state = State { objects: Objects::new(), faults: StoreFaults::default(), dice };
        Self(Arc::new(Mutex::new(state)))
    }

    pub(crate) fn set_faults(&self, faults: StoreFaults) {
        self.0.lock().faults = faults;
    }

    pub(crate) fn objects(&self) -> MappedMutexGuard<'_, Objects> {
        MutexGuard::map(self.0.lock(), |state| &mut state.objects)
    }

    fn call<T: Send + 'static>(
        &self,
        effect: impl FnOnce(&mut State) -> io::Result<T> + Send + 'static,
    ) -> StoreCall<T> {
        let State { faults, dice, .. } = &*self.0.lock();
        let [there, back] = [(); 2].map(|()| dice.millis(0..=faults.max_delay_ms));
        let is_refused = dice.roll(0..100) < faults.refusals;
        let is_reply_lost = dice.roll(0..100) < faults.lost_replies;
        let state = self.0.clone();
        // The call belongs to no process, so it arrives even if its caller has been killed.
        let arrival = tokio::spawn(async move {
            sleep(there).await;
            if is_refused {
                return Err(io::Error::other("503 Slow Down"));
            }
            effect(&mut state.lock())
        });
        async move {
            sleep(back).await;
            if is_reply_lost {
                return Err(io::ErrorKind::TimedOut.into());
            }
            arrival.await?
        }
        .boxed()
    }
}

impl ObjectStore for FakeObjects {
    fn put(&self, key: &str, pieces: Vec<Bytes>) -> StoreCall<()> {
        let key = key.to_owned();
        self.call(move |state| {
            state.objects.insert(key, pieces.concat().into());
            Ok(())
        })
    }

    fn get(&self, key: &str, range: Option<Range<u64>>) -> StoreCall<Bytes> {
        let key = key.to_owned();
        self.call(move |State { objects, faults, dice }| {
            let object = objects.get(&key).ok_or(io::ErrorKind::NotFound)?;
            let Range { start, end } = range.unwrap_or(0..u64::MAX);
            let [start, end] = [start, end].map(|bound| object.len().min(bound as usize));
            let mut bytes = object[start..end].to_vec();
            if start < end && dice.roll(0..100) < faults.damaged_reads {
                bytes[dice.roll(0..end - start)] ^= 1;
            }
            Ok(bytes.into())
        })
    }

    fn list(&self, folder: &str) -> StoreCall<Vec<String>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.call(move |state| {
            let inside = state.objects.keys().filter_map(|key| key.strip_prefix(&prefix));
            let names = BTreeSet::from_iter(inside.filter_map(|rest| rest.split('/').next()));
            Ok(names.into_iter().map(str::to_owned).collect())
        })
    }

    fn delete(&self, keys: Vec<String>) -> StoreCall<()> {
        self.call(move |state| {
            for key in &keys {
                state.objects.remove(key);
            }
            Ok(())
        })
    }
}

/// What the real stores and the fake one must all do.
#[tokio::test]
async fn a_directory_and_the_fake_behave_alike() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("file://{}/new", directory.path().display());
    let real = crate::base::env::System::env().open_object_store(&url).unwrap();
    for store in [real, Arc::new(FakeObjects::new(Dice::new(0)))] {
        assert_eq!(store.list("a/b").await.unwrap(), [""; 0]);
        store.put("a/b/c.0", vec!["one".into(), "two".into()]).await.unwrap();
        store.put("a/d", vec!["old".into()]).await.unwrap();
        store.put("a/d", vec!["new".into()]).await.unwrap();
        assert_eq!(store.get("a/d", None).await.unwrap(), "new");
        assert_eq!(store.get("a/b/c.0", Some(2..4)).await.unwrap(), "et");
        assert_eq!(store.get("a/b/c.0", Some(4..9)).await.unwrap(), "wo");
        assert_eq!(store.list("").await.unwrap(), ["a"]);
        assert_eq!(
            BTreeSet::from_iter(store.list("a").await.unwrap()),
            ["b", "d"].map(String::from).into()
        );
        store.delete(vec!["a/missing".into(), "a/d".into()]).await.unwrap();
        assert_eq!(store.get("a/d", None).await.unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
