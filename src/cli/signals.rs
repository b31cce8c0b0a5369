//! Which signals stop a command that serves.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Cancelled by SIGTERM or Ctrl-C, or when the terminal that shows the log is closed.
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

/// Log rotators and certificate renewers send SIGHUP too, to ask for a reload.
async fn terminal_closed(mut hangup: Signal, had_terminal: bool) {
    while hangup.recv().await.is_some() {
        // A terminal that has hung up no longer answers as one.
        if had_terminal && !io::stderr().is_terminal() {
            return;
        }
        tracing::info!(
            "ignoring SIGHUP; keys and certificates reload by themselves, and the settings file at a restart"
        );
    }
}
