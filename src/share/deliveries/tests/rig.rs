//! Stands in for the fetches and the driver: it owns the clock, the settings and the log.

use std::ops::Range;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::types::{Offset, Timestamp};
use crate::config::{Config, Overrides};
use crate::coordinator::share::Progress;
use crate::share::deliveries::{Acquired, Appetite, Deliveries, Entry, Now};

pub(super) struct Rig {
    pub(super) deliveries: Deliveries,
    pub(super) now: Now,
    config: Config,
    overrides: Overrides,
    /// The offsets of each batch, and its scheduled records.
    log: Vec<(Range<Offset>, Vec<Entry>)>,
    pub(super) log_start: Offset,
    pub(super) log_end: Offset,
}

impl Rig {
    pub(super) fn new() -> Self {
        let config = Config::with(&[]).unwrap();
        let now = Now { instant: Instant::now(), wall_clock: Timestamp(0) };
        let (progress, settings) =
            (Progress::starting_at(None), config.groups.share.delivery(None));
        Self {
            deliveries: Deliveries::load(&progress, (Offset(0), Offset(0)), settings, now),
            now,
            config,
            overrides: Overrides::new(),
            log: Vec::new(),
            log_start: Offset(0),
            log_end: Offset(0),
        }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.overrides.insert(name.into(), value.into());
        self.deliveries.settings = self.config.groups.share.delivery(Some(&self.overrides));
    }

    /// Appends one batch, with a record for each of the times.
    pub(super) fn append(&mut self, times: &[Option<Timestamp>]) {
        let offsets = self.log_end..Offset(self.log_end.0 + times.len() as i64);
        let records = times.iter().zip(offsets.start.0..);
        let entries = records.filter_map(|(&time, offset)| Some((time?, Offset(offset))));
        self.log_end = offsets.end;
        self.log.push((offsets, entries.collect()));
    }

    pub(super) fn advance(&mut self, time: Duration) {
        self.now.instant += time;
        self.now.wall_clock.0 += time.as_millis() as i64;
        self.deliveries.expire(self.now);
    }

    pub(super) fn truncate(&mut self, log_start: Offset) {
        self.log_start = self.log_start.max(log_start);
        self.deliveries.truncate(self.log_start);
    }

    /// Stores the progress, and loads it as the next leader would.
    pub(super) fn fail_over(&mut self) {
        let progress = self.deliveries.progress(1);
        let bounds = (progress.start_offset.unwrap(), self.log_end);
        let settings = self.deliveries.settings.clone();
        self.deliveries = Deliveries::load(&progress, bounds, settings, self.now);
        self.deliveries.truncate(self.log_start);
    }

    /// Reads one batch for scheduled records. Returns false if none has to be read.
    pub(super) fn scan_once(&mut self) -> bool {
        let Some(wanted) = self.deliveries.offsets_to_scan() else { return false };
        let (offsets, entries) = self.log.iter().find(|it| it.0.end > wanted.start).unwrap();
        self.deliveries.note_scanned(wanted.start..offsets.end, entries);
        self.deliveries.expire(self.now);
        true
    }

    pub(super) fn fetch(&mut self, member: &str, records: usize, is_strict: bool) -> Vec<Acquired> {
        let Self { deliveries, now, log, log_end, .. } = self;
        let mut appetite = Appetite { member: member.into(), records, is_strict };
        let mut acquired: Vec<Acquired> = Vec::new();
        while appetite.records > 0
            && let Some(from) = deliveries.next_offset(&deliveries.census(), *log_end)
            && acquired.last().is_none_or(|last| last.offsets.end <= from)
        {
            let (offsets, entries) = log.iter().find(|it| it.0.end > from).unwrap();
            assert!(deliveries.skip(from..offsets.start));
            deliveries.take_in(offsets.clone(), entries, *now);
            deliveries.acquire(offsets.clone(), &mut appetite, &mut acquired, *now);
        }
        acquired
    }

    /// Finishes the records that wait for their dead letters, and returns them.
    pub(super) fn write_dead_letters(&mut self) -> Vec<(Offset, i16)> {
        let records = self.deliveries.dead_records(usize::MAX);
        records.iter().for_each(|&(offset, _)| self.deliveries.archive(offset));
        records
    }
}
