//! Random appends, transactions, truncations, retention, compaction, moves and restarts, against a
//! plain list.

mod compare;
mod list;
mod rebuild;
mod remote;

use super::*;
use crate::base::types::{Producer, ProducerId};
use crate::config::Retention;
use crate::protocol::batch::{BatchBuilder, Codec, Marker, TransactionResult};
use compare::{batches, compare};
use list::{Model, Row};

const LOGS: i32 = 3;
const STEPS: usize = 250;
const CODECS: [Codec; 7] =
    [Codec::None, Codec::None, Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

struct Run {
    /// Each log is in one of the two.
    rigs: [Rig; 2],
    memory: Option<Arc<MemoryDisk>>,
    dirs: [Arc<LogDir>; 2],
    logs: Vec<Log>,
    models: Vec<Model>,
    random: StdRng,
}

impl Run {
    async fn new(seed: u64, first: Rig, memory: Option<Arc<MemoryDisk>>) -> Self {
        let threshold = first.settings.extent_threshold_bytes;
        let second =
            Rig::new(first.env.clone(), first.disk.clone(), first.path.join("second"), threshold);
        let dirs = [first.open(), second.open()];
        let partitions = (0..LOGS).map(|index| PartitionId { topic: TopicId(Uuid::nil()), index });
        let logs = dirs[0].create(partitions.collect(), 0).await.unwrap();
        let models = logs.iter().map(|_| Model::default()).collect();
        let run = Self {
            rigs: [first, second],
            memory,
            dirs,
            logs,
            models,
            random: StdRng::seed_from_u64(seed),
        };
        run.enter().await;
        run
    }

    async fn enter(&self) {
        for (log, model) in self.logs.iter().zip(&self.models) {
            log.enter_epoch(model.epoch).await;
            log.limit_high_watermark(model.epoch, Some(Offset(model.committed)));
        }
    }

    async fn step(mut self) -> Self {
        // The first log is busy, and the last is quiet.
        let place = [0, 0, 0, 0, 1, 1, 2][self.random.random_range(0..7)];
        let (log, model, random) =
            (self.logs[place].clone(), &mut self.models[place], &mut self.random);
        let mut target = CleanupOffsets::default();
        match random.random_range(0..100) {
            0..45 => append_some(&log, model, random).await,
            45..62 => {
                model.committed = model.boundary(model.committed, model.end(), random);
                log.limit_high_watermark(model.epoch, Some(Offset(model.committed)));
            }
            62..67 => {
                let cut = model.boundary(model.committed, model.end(), random);
                model.epoch.0 += 1;
                log.enter_epoch(model.epoch).await;
                log.truncate(model.epoch, Offset(cut)).await.unwrap();
                model.truncate(cut);
            }
            67..70 => target.log_start_offset = Offset(random.random_range(0..=model.committed)),
            70..73 => target.log_start_offset = retain(&log, model, random).await,
            73..82 => {
                target.first_dirty_offset =
                    Offset(model.boundary(0, model.last_stable_offset(), random))
            }
            82..87 => {
                target.tombstone_horizon =
                    Offset(random.random_range(0..=model.marks.first_dirty_offset.0))
            }
            87..93 => log.dir.collect_garbage().await.unwrap(),
            93..96 => {
                let other = &self.dirs[usize::from(log.is_in(&self.dirs[0]))];
                let relocation = LogDirMove::begin(log.clone(), other).await.unwrap();
                relocation.catch_up().await.unwrap();
                append_some(&log, model, random).await;
                self.logs[place] = relocation.finish().await.unwrap();
                self.enter().await;
            }
            _ => {
                drop(log);
                return self.restart().await;
            }
        }
        bring_to(&self.logs[place], target).await;
        self.models[place].bring_to(target);
        self.compare(place).await;
        self
    }

    async fn restart(mut self) -> Self {
        let is_clean = self.random.random_bool(0.3);
        let run = self.stop_and_open(is_clean, |_, _| {}).await;
        for place in 0..run.logs.len() {
            run.compare(place).await;
        }
        run
    }

    /// `while_stopped` is called for each directory.
    async fn stop_and_open(
        self,
        is_clean: bool,
        while_stopped: impl Fn(&Rig, &mut StdRng),
    ) -> Self {
        let Self { mut rigs, mut memory, dirs, logs, models, mut random } = self;
        drop(logs);
        for dir in dirs {
            if is_clean {
                dir.close().await.unwrap();
            }
            while Arc::strong_count(&dir) > 1 {
                tokio::task::yield_now().await;
            }
        }
        if let Some(disk) = &mut memory {
            *disk = Arc::new(disk.after_power_loss(&mut random));
            rigs.iter_mut().for_each(|rig| rig.disk = disk.clone());
        }
        rigs.iter().for_each(|rig| while_stopped(rig, &mut random));
        let dirs = rigs.each_ref().map(Rig::open);
        let mut logs: Vec<_> = dirs.iter().flat_map(LogDir::logs).collect();
        logs.sort_by_key(Log::partition);
        let run = Self { rigs, memory, dirs, logs, models, random };
        assert_eq!(run.logs.len(), LOGS as usize);
        run.enter().await;
        run
    }

    async fn compare(&self, place: usize) {
        compare(&self.logs[place], &self.models[place]).await;
    }
}

async fn append_some(log: &Log, model: &mut Model, random: &mut StdRng) {
    for _ in 0..random.random_range(1..=6) {
        let (mut builder, base) = (BatchBuilder::default(), model.end());
        let end = base + random.random_range(1..=6);
        for offset in base..end {
            let spread = if random.random_bool(0.1) { 5000 } else { 50 };
            let (time, key) =
                (offset + random.random_range(0..spread), vec![random.random_range(0..40)]);
            let size = random.random_range(0..300);
            let value = random
                .random_bool(0.85)
                .then(|| (0..size).map(|_| random.random()).collect::<Vec<u8>>());
            builder.push(Timestamp(time), Some(&key), value.as_deref());
            model.rows.push(Row { offset, time, key, value });
        }
        let mut batch =
            builder.finish().unwrap().compressed(CODECS[random.random_range(0..CODECS.len())]);
        let producer = Producer { id: ProducerId(random.random_range(0..3)), epoch: 0 };
        if random.random_bool(0.4) {
            batch = batch.in_transaction_of(producer, -1);
            model.write_in_transaction(producer.id, base..end);
        }
        let origin = AppendOrigin::Coordinator(VerificationGuard::Waived);
        assert_eq!(log.append(batch, origin, model.epoch, SYNCED, None).unwrap().base.0, base);
        model.ends.push(end);

        if random.random_bool(0.4) {
            let result = TransactionResult::from_wire(random.random());
            let marker = Marker { producer, result, coordinator_epoch: 0 }.to_batch(Timestamp(end));
            log.append(marker, AppendOrigin::Marker(None), model.epoch, SYNCED, None).unwrap();
            model.end_transaction(producer.id, result);
        }
    }
    log.await_stored(Offset(model.end())).await.unwrap();
}

/// Checks where retention would start the log, and returns that.
async fn retain(log: &Log, model: &Model, random: &mut StdRng) -> Offset {
    let (size, oldest) = (log.offsets().size(), random.random_range(0..=model.end()));
    let limit = random.random_range(size / 2..=size * 2);
    // Every batch has an old timestamp, and has arrived within the last hour.
    let hours_later = if oldest % 4 == 0 { 2 } else { 0 };
    let now = Timestamp(log.dir.env.wall_clock().0 + hours_later * 3_600_000);
    let now = Time { stamp: now, trusted: Some(now) };
    let retention = Retention { age: Some(Duration::from_secs(3600)), bytes: Some(limit) };
    let (mut expected, mut left) = (model.marks.log_start_offset, size);
    for batch in batches(log, model.marks.log_start_offset).await {
        left -= batch.size() as u64;
        if batch.header.last_offset().0 >= model.committed || (oldest % 4 != 0 && left < limit) {
            break;
        }
        expected = batch.header.last_offset().next();
    }
    assert_eq!(log.first_retained(retention, now, Offset::MAX).await.unwrap(), expected);
    expected
}

async fn walk(seed: u64, rig: Rig, memory: Option<Arc<MemoryDisk>>) {
    println!("seed {seed}, threshold {:?}", rig.settings.extent_threshold_bytes);
    let mut run = Run::new(seed, rig, memory).await;
    for _ in 0..STEPS {
        run = run.step().await;
    }
    let run = run.restart().await;
    assert!(run.models[0].marks.first_dirty_offset > Offset(0));

    for dir in &run.dirs {
        dir.remove(&run.logs).await.unwrap();
        dir.collect_garbage().await.unwrap();
    }
    // Only the journal's last extent stays, with the frames that removed the others.
    for rig in &run.rigs {
        assert!(rig.extents().list().unwrap().len() <= 1 && rig.extent_bytes() < 2000);
    }
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = number("MODEL_FROM", 0);
    first..first + number("MODEL_SEEDS", usual)
}

#[tokio::test]
async fn a_log_in_memory_matches_the_model_through_power_cuts() {
    for seed in seeds(12) {
        let disk = Arc::default();
        walk(seed, Rig::in_memory(&disk, THRESHOLDS[seed as usize % 3]), Some(disk.clone())).await;
    }
}

#[tokio::test]
async fn a_log_on_rocksdb_matches_the_model() {
    for seed in seeds(3) {
        let (home, threshold) = (tempfile::tempdir().unwrap(), THRESHOLDS[seed as usize % 3]);
        walk(
            seed,
            Rig::new(System::env(), Arc::new(LocalDisk), home.path().into(), threshold),
            None,
        )
        .await;
    }
}
