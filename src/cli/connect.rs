//! The options that all commands which call a cluster share, and the admin client built from them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};

use super::output::{self, Output};
use crate::admin::Admin;
use crate::base::env::System;
use crate::base::types::Address;
use crate::cluster::client::ClientConfig;
use crate::config::{ClientProperties, Sources};

const DEFAULT_BROKER: &str = "127.0.0.1:9092";

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub(super) struct Options {
    /// Brokers to ask first, separated by commas [default: 127.0.0.1:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,
    /// A file of Kafka's client properties, for TLS and SASL
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// A client property that beats the file
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = assignment)]
    command_property: Vec<(String, String)>,
    /// How long each step may take, with its retries
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Options {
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
        let mut sources = Sources::default();
        if let Some(file) = &self.command_config {
            sources.add_file(file)?;
        }
        for (name, value) in &self.command_property {
            sources.add_override(&format!("{name}={value}"))?;
        }
        let properties = ClientProperties::new(sources.into_pairs())?;
        warn_of_unused(&properties);
        let bootstrap = self.bootstrap_server.as_deref().or(properties.bootstrap.as_deref());
        let bootstrap = Address::parse_list(bootstrap.unwrap_or(DEFAULT_BROKER))?;
        let client_config = ClientConfig::load("klamm-cli", properties)?;
        Ok(Admin::new(
            System::env(),
            client_config,
            bootstrap,
            Duration::from_secs(self.timeout.into()),
        ))
    }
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
