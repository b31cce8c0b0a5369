//! Asks the user for confirmation, and shows progress. Both use standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::output::{Text, escaped};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
/// How often progress is printed if standard error is a file or a pipe.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// Progress is cut to this width, since a line that wraps could not be redrawn.
const MAX_PROGRESS_WIDTH: usize = 78;

#[derive(clap::Args)]
pub(super) struct Confirmation {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    pub(super) fn will_ask(&self) -> bool {
        !self.yes
    }

    /// Prints what `describe` writes, and fails unless the user then agrees.
    pub(super) fn ask(&self, describe: impl FnOnce(&mut Text)) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        let mut text = Text::default();
        describe(&mut text);
        let mut screen = io::stderr();
        screen.write_all(text.as_str().as_bytes())?;
        let is_attended = io::stdin().is_terminal() && screen.is_terminal();
        ensure!(is_attended, "nothing was changed: there is no terminal to ask on, so pass --yes");
        write!(screen, "Go on? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "nothing was changed"
        );
        Ok(())
    }
}

/// A line of progress. On a terminal it is redrawn in place, and erased when this is dropped. Work
/// that ends quickly shows none.
pub(super) struct Progress {
    is_terminal: bool,
    shown_at: Instant,
    needs_erasing: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            is_terminal: io::stderr().is_terminal(),
            shown_at: Instant::now(),
            needs_erasing: false,
        }
    }

    /// This limits its own rate, so it may be called for every step of the work.
    pub(super) fn show(&mut self, line: impl Display) {
        let interval = if self.is_terminal { REDRAW_INTERVAL } else { LOG_INTERVAL };
        if self.shown_at.elapsed() < interval {
            return;
        }
        self.shown_at = Instant::now();
        let line = escaped(line.to_string().as_bytes());
        if self.is_terminal {
            self.needs_erasing = true;
            let _ = write!(io::stderr(), "\r{line:.MAX_PROGRESS_WIDTH$}\x1b[K");
        } else {
            let _ = writeln!(io::stderr(), "{line}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.needs_erasing {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
