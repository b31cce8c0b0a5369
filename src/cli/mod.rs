//! The command line.

mod cluster;
mod logging;
mod serve;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Kafka-compatible broker: one binary, durable by default.
#[derive(Parser)]
#[command(name = "klamm", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node until SIGTERM or Ctrl-C
    Serve(serve::Arguments),
    /// Run a cluster on this machine until SIGTERM or Ctrl-C
    Cluster(cluster::Arguments),
    /// Print every setting, as Markdown
    Settings,
}

/// Runs the `klamm` command with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Cluster(arguments) => cluster::run(arguments),
        Command::Settings => {
            match std::io::stdout().write_all(crate::config::manual().as_bytes()) {
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(()),
            }
        }
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}
