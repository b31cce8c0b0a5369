//! Structured logs on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use clap::ValueEnum;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::base::types::BrokerId;
use crate::cluster::access::audit;
use crate::cluster::metadata::Image;
use crate::config::LoggerLevels;

/// Lines that are logged while a node starts are held back, up to this size. That lets the first
/// line of the log say where to connect.
const MAX_HELD_BYTES: usize = 1 << 20;

static HELD: Mutex<Option<Vec<u8>>> = Mutex::new(Some(Vec::new()));

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// One line of text with `name=value` fields
    Text,
    /// One JSON object a line
    Json,
}

/// Changes which lines are written.
pub(super) struct Levels {
    /// The value of `--log-level`.
    at_start: LevelFilter,
    filter: reload::Handle<Targets, Registry>,
}

pub(super) fn init(format: Format, level: LevelFilter) -> Levels {
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| HeldStderr)
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    let (filter, handle) = reload::Layer::new(targets(level, &LoggerLevels::default()));
    tracing_subscriber::registry().with(filter).with(lines).init();
    Levels { at_start: level, filter: handle }
}

fn targets(at_start: LevelFilter, set_by_clients: &LoggerLevels) -> Targets {
    // Libraries log only if the node starts at the debug level. openraft describes every election at
    // length, and its faults reach klamm as errors anyway.
    let libraries = if at_start > LevelFilter::INFO { LevelFilter::INFO } else { LevelFilter::OFF };
    // The audit log stays on at every level but `off`, and no client can turn it off.
    let audit = if at_start == LevelFilter::OFF { at_start } else { LevelFilter::INFO };
    Targets::new()
        .with_default(libraries)
        .with_targets(
            set_by_clients.filters(at_start).map(|(logger, level)| (logger.target, level)),
        )
        .with_target(audit::TARGET, audit)
}

impl Levels {
    /// Applies the levels that clients set for this broker, until the node stops.
    pub(super) async fn follow(&self, broker: BrokerId, mut images: watch::Receiver<Arc<Image>>) {
        let mut applied = LoggerLevels::default();
        loop {
            let levels = images.borrow_and_update().logger_levels(broker).unwrap_or_default();
            if levels != applied {
                // This fails only if the subscriber is gone, and then nothing is logged anyway.
                let _ = self.filter.reload(targets(self.at_start, &levels));
                applied = levels;
            }
            if images.changed().await.is_err() {
                return;
            }
        }
    }
}

/// Stops holding lines back. What `first` logs comes before the lines that were held.
pub(super) fn release(first: impl FnOnce()) {
    let held = HELD.lock().take().unwrap_or_default();
    first();
    let _ = io::stderr().write_all(&held);
}

/// Writes to `HELD` until `release`, and then to standard error.
struct HeldStderr;

impl Write for HeldStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match HELD.lock().as_mut() {
            Some(held) if held.len() < MAX_HELD_BYTES => held.write(line),
            _ => io::stderr().write_all(line).map(|()| line.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
