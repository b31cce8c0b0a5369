//! Questions and progress, on standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::output::{Text, escaped};

const REDRAW_EVERY: Duration = Duration::from_millis(200);
/// Where standard error is a file or a pipe.
const LOG_EVERY: Duration = Duration::from_secs(5);
/// A line that wraps could not be redrawn.
const WIDEST_PROGRESS: usize = 78;

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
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

/// One line that a terminal redraws, and that goes when this is dropped. Short work shows none.
pub(super) struct Progress {
    is_terminal: bool,
    last: Instant,
    is_shown: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), last: Instant::now(), is_shown: false }
    }

    /// May be called as often as is handy.
    pub(super) fn show(&mut self, line: impl Display) {
        if self.last.elapsed() < if self.is_terminal { REDRAW_EVERY } else { LOG_EVERY } {
            return;
        }
        let line = escaped(line.to_string().as_bytes());
        (self.last, self.is_shown) = (Instant::now(), self.is_terminal);
        let _ = match self.is_terminal {
            true => write!(io::stderr(), "\r{line:.WIDEST_PROGRESS$}\x1b[K"),
            false => writeln!(io::stderr(), "{line}"),
        };
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
