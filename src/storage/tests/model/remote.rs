//! Random uploads, merges, compaction and retention of a remote tier, beside the walk of its log. The
//! store fails, delays, loses replies and flips bits.

use std::ops::Range;

use super::compare::{as_consumer, assert_same, rows};
use super::*;
use crate::base::env::fake::{Dice, FakeObjects, StoreFaults};
use crate::config::RemoteStorageConfig;
use crate::storage::remote::{
    Bucket, Folder, ObjectId, ObjectWriter, RemoteChunk, RemoteLog, RemoteRead, RemoteRound,
    SegmentWriter,
};

const STEPS: usize = 120;
const FAULTS: StoreFaults =
    StoreFaults { refusals: 10, lost_replies: 10, damaged_reads: 10, max_delay_ms: 3000 };

struct Tier {
    bucket: Arc<Bucket>,
    log: RemoteLog,
    /// What the tier should hold. Its rows are the log's as they were at their upload.
    model: Model,
    random: StdRng,
}

/// Repeats what the store has failed, as a broker does.
async fn persist<T, E>(mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    for _ in 0..1000 {
        if let Ok(done) = attempt().await {
            return done;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    panic!("it fails for good");
}

impl Tier {
    fn new(seed: u64) -> Self {
        let store = FakeObjects::new(Dice::new(seed));
        store.set_faults(FAULTS);
        let config = RemoteStorageConfig {
            url: String::new(),
            task_interval: Duration::ZERO,
            upload_interval: Duration::ZERO,
            upload_buffer_bytes: 32 << 20,
            // This is room for one to four blocks, so that readers compete for it.
            cache_bytes: (1 + seed as usize % 4) << 16,
        };
        let (metrics, tasks) = (Metrics::default(), Tasks::default());
        let bucket = Bucket::new(fake::env(seed), Arc::new(store), &config, &metrics, tasks);
        let random = StdRng::seed_from_u64(seed);
        Self { bucket, log: RemoteLog::default(), model: Model::default(), random }
    }

    fn new_object(&mut self) -> ObjectWriter {
        ObjectWriter::new(self.bucket.clone(), ObjectId::new(Folder(1), 0, self.random.random()))
    }

    async fn step(&mut self, log: &Log, model: &Model) {
        match self.random.random_range(0..100) {
            0..50 => self.upload(log, model).await,
            50..65 => self.merge().await,
            65..92 => self.compact().await,
            _ => {
                let start = self.random.random_range(0..=self.log.end().0);
                self.delete_before(Offset(start));
            }
        }
        self.compare().await;
    }

    fn delete_before(&mut self, start: Offset) {
        self.log.delete_before(start);
        self.model.bring_to(CleanupOffsets::starting_at(start));
    }

    async fn upload(&mut self, log: &Log, model: &Model) {
        // A broker raises the log start offset before it lets local records go that are not uploaded.
        if log.log_start_offset() > self.log.end() {
            self.delete_before(log.log_start_offset());
        }
        let from = self.log.end();
        let end = Offset(model.boundary(from.0, model.last_stable_offset(), &mut self.random));
        let upload = async || {
            let mut object = self.new_object();
            let mut writer = SegmentWriter::new(&mut object, from);
            let mut next = from;
            while let limit = ReadLimit::new(end, self.random.random_range(0..4000))
                && let batches = log.read(next, limit).await.unwrap().batches
                && let Some(last) = batches.last()
            {
                let aborted = log.aborted(next..last.header.last_offset().next()).await.unwrap();
                writer.add(batches, &aborted).await?;
                next = writer.end();
            }
            let mut segment = writer.finish(Timestamp(0)).await?;
            segment.object_bytes = object.bytes();
            object.finish().await.map(|()| segment)
        };
        let segment = persist(upload).await;
        if segment.bytes > 0 {
            self.model.take_over(model, from.0..segment.offsets().end.0);
            self.log.insert(segment);
        }
    }

    async fn rewrite(&mut self, offsets: Range<Offset>, round: Option<&Arc<RemoteRound>>) {
        let log = self.log.clone();
        for group in log.overlapping(offsets).chunks(self.random.random_range(1..=4)) {
            let rewrite = async || {
                let mut object = self.new_object();
                let mut segment = self.bucket.rewrite(&log, group, round, &mut object).await?;
                segment.object_bytes = object.bytes();
                object.finish().await?;
                anyhow::Ok(segment)
            };
            let segment = persist(rewrite).await;
            self.log.insert(segment);
        }
    }

    async fn merge(&mut self) {
        let from = self.random.random_range(0..=self.log.end().0);
        self.rewrite(Offset(from)..Offset::MAX, None).await;
    }

    async fn compact(&mut self) {
        let marks = self.model.marks;
        let end = Offset(self.random.random_range(0..=self.log.end().0));
        let tombstone_horizon = Offset(self.random.random_range(0..=marks.first_dirty_offset.0));
        let tombstone_horizon = tombstone_horizon.max(marks.tombstone_horizon);
        let bounds = (end, tombstone_horizon);
        // The map has room for some of the 40 keys, so a round may end early.
        let begin =
            async || self.bucket.begin_round(&self.log, bounds, 2500, Default::default()).await;
        let round = Arc::new(persist(begin).await);
        self.rewrite(round.swept.clone(), Some(&round)).await;
        self.log.compaction = round.outcome(&self.log.compaction, Timestamp(0));
        let first_dirty_offset = self.log.compaction.first_dirty_offset();
        assert!(first_dirty_offset > marks.first_dirty_offset || end <= first_dirty_offset);
        // A segment can begin inside its first batch. A round that ends before it leaves it alone.
        if !round.swept.is_empty() && !self.log.overlapping(round.swept.clone()).is_empty() {
            self.model.drop_aborted_batch_around(round.swept.end.0);
        }
        self.model.bring_to(CleanupOffsets { first_dirty_offset, tombstone_horizon, ..marks });
    }

    async fn compare(&mut self) {
        let Self { bucket, log, model, random } = self;
        let (mut all, mut committed, mut with_markers) = (Vec::new(), Vec::new(), Vec::new());
        let mut from = log.start;
        while from < log.end() {
            let limit = ReadLimit::new(Offset::MAX, random.random_range(0..20_000));
            let prefetch_to = random.random_bool(0.5).then_some(Offset::MAX);
            let read = RemoteRead { from, limit, wanted_end: Offset::MAX, prefetch_to };
            let RemoteChunk { chunk, aborted } =
                persist(async || bucket.read(log, read).await).await;
            let span = from.0..i64::MAX;
            all.extend(rows(chunk.batches.iter().filter(|it| !it.header.is_control()), &span));
            with_markers.extend(rows(chunk.batches.iter(), &span));
            committed.extend(as_consumer(&chunk.batches, aborted, span));
            from = chunk.batches.last().expect("a reader gets on").header.last_offset().next();
        }
        assert_same(&all, &model.rows);
        all.retain(|row| !model.is_aborted(row));
        assert_same(&committed, &all);

        let latest = with_markers.iter().map(|row| row.time).max().unwrap_or(-1);
        assert_eq!(persist(async || bucket.max_timestamp(log).await).await, Timestamp(latest));
        let time = random.random_range(0..=log.end().0 + 50);
        let find = async || bucket.find_by_time(log, Timestamp(time), log.start..log.end()).await;
        let found = persist(find).await.map(|it| (it.offset.0, it.timestamp.0));
        assert_eq!(
            found,
            with_markers.iter().find(|it| it.time >= time).map(|it| (it.offset, it.time))
        );
    }
}

async fn walk(seed: u64) -> RemoteLog {
    let disk = Arc::default();
    let rig = Rig::in_memory(&disk, THRESHOLDS[seed as usize % 3]);
    let mut run = Run::new(seed, rig, Some(disk.clone())).await;
    let mut tier = Tier::new(seed);
    for step in 0..STEPS {
        run = run.step().await;
        if step % 3 == 0 {
            tier.step(&run.logs[0], &run.models[0]).await;
        }
    }
    tier.log
}

/// A segment ends just before an abort marker, and the next has that transaction with a later start.
#[tokio::test(start_paused = true)]
async fn a_transaction_that_a_merged_segment_has_twice_stays_aborted() {
    walk(8317).await;
}

#[test]
fn a_remote_tier_matches_the_model_though_its_store_fails() {
    let mut compacted = 0;
    for seed in seeds(12) {
        println!("seed {seed}");
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let log = runtime.unwrap().block_on(walk(seed));
        compacted += usize::from(log.compaction.tombstone_horizon() > Offset(0));
    }
    assert!(
        compacted > seeds(12).count() / 2,
        "only {compacted} walks have got to remove tombstones"
    );
}
