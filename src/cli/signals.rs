//! Which signals stop a command that serves.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A token that is cancelled by SIGTERM or Ctrl-C, or when the terminal that shows the log is
/// closed.
pub(super) fn stop_signal() -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;
    let had_terminal = io::stderr().is_terminal();
    let stop = CancellationToken::new();
    let cancel = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = terminal_closed(hangup, had_terminal) => {}
        }
        drop(cancel);
    });
    Ok(stop)
}

/// Completes at a SIGHUP that comes from a closed terminal. Any other SIGHUP is ignored: log
/// rotators and certificate renewers send it to ask for a reload, and must not stop the node.
async fn terminal_closed(mut hangup: Signal, had_terminal: bool) {
    while hangup.recv().await.is_some() {
        // Once a terminal has hung up, `is_terminal` is false for it.
        if had_terminal && !io::stderr().is_terminal() {
            return;
        }
        tracing::info!(
            "ignoring SIGHUP; keys and certificates reload by themselves, and the settings file at a restart"
        );
    }
}
