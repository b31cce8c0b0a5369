//! The `klamm` command. Each subcommand has a file of its own name. `serve` and `cluster` run
//! nodes, `storage` works on data directories, and the others call a cluster through the admin
//! client.

mod acl;
mod balance;
mod broker;
mod client_metrics;
mod cluster;
mod connect;
mod consume;
mod group;
mod logging;
mod mirror;
mod output;
mod partition;
mod produce;
mod profile;
mod quota;
mod schema;
mod serve;
mod service;
mod settings;
mod signals;
mod status;
mod storage;
mod terminal;
mod token;
mod top;
mod topic;
mod transaction;
mod user;
mod voter;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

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
    /// Say what is wrong with a cluster, and what to do about it
    ///
    /// Exits with 0 if all is well, 3 for a warning, 4 if clients fail or records are lost, and 1
    /// if no broker answers.
    Status(status::Arguments),
    /// Show the busiest clients, or the open connections
    Top(top::Arguments),
    /// List, create, change and delete topics
    Topic(topic::Arguments),
    /// List and move partitions, and elect their leaders
    Partition(partition::Arguments),
    /// Show groups and their lag, change their offsets and settings, and resend dead letters
    Group(group::Arguments),
    /// Write standard input to a topic
    Produce(produce::Arguments),
    /// Print the records of topics
    Consume(consume::Arguments),
    /// List open transactions, and abort one
    Transaction(transaction::Arguments),
    /// List, register, compare, check and delete schemas, and import another registry's
    Schema(schema::Arguments),
    /// List, add and delete ACLs
    Acl(acl::Arguments),
    /// List, add and delete SCRAM users
    User(user::Arguments),
    /// List, create, renew and expire delegation tokens
    Token(token::Arguments),
    /// List, set and delete client quotas
    Quota(quota::Arguments),
    /// Choose the metrics that clients push to the brokers
    ClientMetrics(client_metrics::Arguments),
    /// Copy another cluster's topics with their offsets, and switch over to the copies
    Mirror(mirror::Arguments),
    /// Show what each broker holds, what is moving, and what the balancer plans
    Balance(balance::Arguments),
    /// Change a broker's settings and log levels, and drain or remove it
    Broker(broker::Arguments),
    /// List, add and remove the voters of the controller quorum
    Voter(voter::Arguments),
    /// Save how to reach a cluster under a name
    Profile(profile::Arguments),
    /// Check, repair, back up and restore the data directories of a node on this machine
    #[command(subcommand)]
    Storage(storage::Command),
    /// Print every setting, as Markdown
    Settings,
    /// Print the script by which a shell completes these commands
    Completion { shell: clap_complete::Shell },
}

/// Runs the `klamm` command with this process's arguments.
///
/// This must be the whole of a program's `main`: it may install the logger, handle signals, exit,
/// and execute the program anew.
pub fn run() -> ExitCode {
    match dispatch(Arguments::parse().command) {
        Ok(code) => code,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(arguments) => serve::run(arguments)?,
        Command::Cluster(arguments) => cluster::run(arguments)?,
        Command::Status(arguments) => return status::run(arguments),
        Command::Topic(arguments) => topic::run(arguments)?,
        Command::Top(arguments) => top::run(arguments)?,
        Command::Partition(arguments) => partition::run(arguments)?,
        Command::Transaction(arguments) => transaction::run(arguments)?,
        Command::Token(arguments) => token::run(arguments)?,
        Command::Quota(arguments) => quota::run(arguments)?,
        Command::ClientMetrics(arguments) => client_metrics::run(arguments)?,
        Command::Voter(arguments) => voter::run(arguments)?,
        Command::Profile(arguments) => profile::run(arguments)?,
        Command::Group(arguments) => group::run(arguments)?,
        Command::Produce(arguments) => produce::run(arguments)?,
        Command::Consume(arguments) => consume::run(arguments)?,
        Command::Schema(arguments) => return schema::run(arguments),
        Command::Acl(arguments) => acl::run(arguments)?,
        Command::User(arguments) => user::run(arguments)?,
        Command::Mirror(arguments) => return mirror::run(arguments),
        Command::Balance(arguments) => balance::run(arguments)?,
        Command::Broker(arguments) => broker::run(arguments)?,
        Command::Storage(command) => return storage::run(command),
        Command::Settings => output::print(crate::config::manual().as_bytes())?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "klamm", &mut script);
            output::print(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[test]
fn no_flags_contradict_each_other() {
    Arguments::command().debug_assert();
}
