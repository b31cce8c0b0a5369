//! Prints the nodes' logs and the history as one stream, by simulated time and host.

use std::fmt;
use std::sync::OnceLock;

use tokio::time::Instant;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::prelude::*;

use crate::base::env::fake::Process;

/// `SIM_LOG` holds a filter such as `klamm=debug,openraft=info`. It applies to this thread.
pub(super) fn if_asked_for() -> Option<DefaultGuard> {
    let filter: Targets = std::env::var("SIM_LOG").ok()?.parse().unwrap();
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_target(false);
    let lines = lines.with_timer(Place::default()).with_test_writer();
    Some(
        tracing_subscriber::registry()
            .with(lines)
            .with(filter.with_default(LevelFilter::OFF))
            .set_default(),
    )
}

#[derive(Default)]
struct Place {
    started: OnceLock<Instant>,
}

impl FormatTime for Place {
    fn format_time(&self, line: &mut Writer<'_>) -> fmt::Result {
        let seconds = self.started.get_or_init(Instant::now).elapsed().as_secs_f64();
        let host = Process::current().map_or(String::new(), |process| process.host.0.to_string());
        write!(line, "{seconds:8.3} {host:>3}")
    }
}
