//! The options that all commands which call a cluster share, and the admin client built from them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::output::{self, Output};
use super::profile::Profiles;
use crate::admin::Admin;
use crate::base::env::System;
use crate::base::types::Address;
use crate::cluster::client::ClientConfig;
use crate::config::{ClientProperties, Sources};

pub(super) const DEFAULT_BROKER: &str = "127.0.0.1:9092";

/// How to reach a cluster, as flags, the environment or a profile say.
#[derive(Default, PartialEq, clap::Args, Deserialize, Serialize)]
#[command(next_help_heading = "Common options")]
pub(super) struct Connection {
    /// Brokers to ask first, separated by commas [default: $KLAMM_BOOTSTRAP_SERVER, or 127.0.0.1:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    pub(super) bootstrap_server: Option<String>,
    /// A file of Kafka's client properties, for TLS and SASL [default: $KLAMM_COMMAND_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) command_config: Option<PathBuf>,
    /// A client property that beats the file
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = assignment)]
    command_property: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(super) struct Options {
    #[command(flatten)]
    connection: Connection,
    /// A connection that `klamm profile` has saved [default: $KLAMM_PROFILE]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// How long each step may take, with its retries
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Connection {
    fn names_a_cluster(&self) -> bool {
        let has_property =
            self.command_property.iter().any(|(name, _)| name.trim() == "bootstrap.servers");
        self.bootstrap_server.is_some() || self.command_config.is_some() || has_property
    }
}

impl Options {
    /// `command` with the flags by which it reaches the same cluster as this one. Other properties are left
    /// out, since they may be passwords.
    pub(super) fn aimed(&self, command: &str) -> String {
        let Connection { bootstrap_server, command_config, command_property } = &self.connection;
        let property =
            command_property.iter().rfind(|(name, _)| name.trim() == "bootstrap.servers");
        let flags = [
            ("profile", self.profile.as_deref()),
            (
                "bootstrap-server",
                bootstrap_server.as_deref().or(property.map(|(_, value)| value.as_str())),
            ),
            ("command-config", command_config.as_deref().and_then(Path::to_str)),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| {
            Some(format!(" --{flag}={}", shlex::try_quote(value?).ok()?))
        });
        // Nothing after `--` would count as a flag. These may also follow the command's first word.
        let first_word_end = command.match_indices(' ').nth(1).filter(|_| command.contains(" -- "));
        let (before, after) = command.split_at(first_word_end.map_or(command.len(), |(at, _)| at));
        format!("{before}{}{after}", String::from_iter(flags))
    }

    /// Runs `command` with a client of the cluster.
    pub(super) fn run<T>(
        &self,
        command: impl AsyncFnOnce(&Admin, Output) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context("cannot start threads")?;
        let output = Output { is_json: self.json };
        let outcome = runtime.block_on(async { command(&self.admin()?, output).await });
        // A DNS lookup cannot be cancelled, and dropping the runtime would wait for it.
        runtime.shutdown_background();
        outcome
    }

    fn admin(&self) -> anyhow::Result<Admin> {
        let properties = properties(self.fallbacks()?.iter().chain([&self.connection]))?;
        warn_of_unused(&properties);
        let bootstrap =
            Address::parse_list(properties.bootstrap.as_deref().unwrap_or(DEFAULT_BROKER))?;
        let client_config = ClientConfig::load("klamm-cli", properties)?;
        Ok(Admin::new(
            System::env(),
            client_config,
            bootstrap,
            Duration::from_secs(self.timeout.into()),
        ))
    }

    /// What the flags are laid over, weakest first.
    fn fallbacks(&self) -> anyhow::Result<Vec<Connection>> {
        if let Some(name) = &self.profile {
            return Ok(vec![Profiles::load()?.take(name)?]);
        }
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let environment = Connection {
            bootstrap_server: variable("KLAMM_BOOTSTRAP_SERVER"),
            command_config: variable("KLAMM_COMMAND_CONFIG").map(PathBuf::from),
            command_property: Vec::new(),
        };
        // The current profile's password must not be sent to a cluster that is named some other way.
        let is_unnamed = !environment.names_a_cluster() && !self.connection.names_a_cluster();
        let profile = match variable("KLAMM_PROFILE") {
            Some(name) => Some(Profiles::load()?.take(&name)?),
            None if is_unnamed => Profiles::load()?.take_current(),
            None => None,
        };
        Ok(profile.into_iter().chain([environment]).collect())
    }
}

/// A later connection's properties beat an earlier one's.
pub(super) fn properties<'a>(
    connections: impl IntoIterator<Item = &'a Connection>,
) -> anyhow::Result<ClientProperties> {
    let mut sources = Sources::default();
    for Connection { bootstrap_server, command_config, command_property } in connections {
        if let Some(file) = command_config {
            sources.add_file(file)?;
        }
        for (name, value) in command_property {
            sources.add_override(&format!("{name}={value}"))?;
        }
        if let Some(servers) = bootstrap_server {
            sources.add_override(&format!("bootstrap.servers={servers}"))?;
        }
    }
    ClientProperties::new(sources.into_pairs())
}

pub(super) fn warn_of_unused(properties: &ClientProperties) {
    if !properties.unused.is_empty() {
        let names = properties.unused.join(", ");
        output::note(format_args!("warning: these properties have no effect: {names}"));
    }
}

/// Parses a flag's `NAME=VALUE`.
pub(super) fn assignment(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    ensure!(!name.is_empty(), "expected NAME=VALUE");
    Ok((name.to_owned(), value.to_owned()))
}
