//! Structured logs on standard error.

use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cluster::access::audit;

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

pub(super) fn init(format: Format, level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(|| HeldStderr)
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    // Libraries log only at the debug level. openraft describes every election at length, and its
    // faults reach klamm as errors anyway.
    let libraries = if level > LevelFilter::INFO { LevelFilter::INFO } else { LevelFilter::OFF };
    // The audit log stays on at every level but `off`.
    let audit = if level == LevelFilter::OFF { level } else { LevelFilter::INFO };
    tracing_subscriber::registry()
        .with(lines)
        .with(
            Targets::new()
                .with_default(libraries)
                .with_target("klamm", level)
                .with_target(audit::TARGET, audit),
        )
        .init();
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
