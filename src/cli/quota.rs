//! `klamm quota`: lists, sets and deletes client quotas.

use anyhow::{Context, ensure};

use super::connect::Options;
use super::output::{Output, optional, size};
use crate::admin::{Quota, QuotaChanges, QuotaOwner};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List all quotas
    List,
    /// Set limits, which each broker enforces by itself; those not named stay
    Set {
        #[command(flatten)]
        entity: Entity,
        #[command(flatten)]
        limits: Limits,
    },
    /// Delete the limits of a user, a client id, a pair of both, or an address
    Delete {
        #[command(flatten)]
        entity: Entity,
        /// Only this limit, such as producer_byte_rate
        #[arg(long, value_name = "NAME")]
        limit: Vec<String>,
    },
}

#[derive(clap::Args)]
#[group(required = true)]
struct Entity {
    /// A principal without `User:`
    #[arg(long, value_name = "NAME", value_parser = user)]
    user: Option<String>,
    /// Each user that has no quota of its own
    #[arg(long, conflicts_with = "user")]
    default_user: bool,
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Each client id that has no quota of its own
    #[arg(long, conflicts_with = "client_id")]
    default_client_id: bool,
    /// An address, for --connection-creation-rate
    #[arg(long, value_name = "ADDRESS")]
    ip: Option<String>,
    /// Each address that has no quota of its own
    #[arg(long, conflicts_with = "ip")]
    default_ip: bool,
}

#[derive(clap::Args)]
#[group(required = true)]
struct Limits {
    /// Bytes produced each second, such as 1048576 or 1MiB
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    producer_byte_rate: Option<f64>,
    /// Bytes fetched each second
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    consumer_byte_rate: Option<f64>,
    /// The share of one thread's time
    #[arg(long, value_name = "PERCENT")]
    request_percentage: Option<f64>,
    /// Partitions created and deleted each second
    #[arg(long, value_name = "RATE")]
    controller_mutation_rate: Option<f64>,
    /// New connections each second
    #[arg(long, value_name = "RATE")]
    connection_creation_rate: Option<f64>,
}

/// A quota for `User:alice` would be accepted, and never apply.
fn user(name: &str) -> anyhow::Result<String> {
    ensure!(!name.starts_with("User:"), "write the name without `User:`");
    Ok(name.to_owned())
}

fn bytes(text: &str) -> anyhow::Result<f64> {
    let units = [("KiB", 10), ("MiB", 20), ("GiB", 30)];
    let scaled =
        units.into_iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((text, 0));
    let number: f64 = digits
        .trim()
        .parse()
        .ok()
        .context("expected a number, which may end in KiB, MiB or GiB")?;
    Ok((number * f64::from(1 << shift)).round())
}

impl Entity {
    fn owner(self) -> QuotaOwner {
        let parts = [
            ("user", self.user, self.default_user),
            ("client-id", self.client_id, self.default_client_id),
            ("ip", self.ip, self.default_ip),
        ];
        let given = parts.into_iter().filter(|(_, name, is_default)| name.is_some() || *is_default);
        given.map(|(kind, name, _)| (kind.to_owned(), name)).collect()
    }
}

impl Limits {
    fn changes(self) -> QuotaChanges {
        let limits = [
            ("producer_byte_rate", self.producer_byte_rate),
            ("consumer_byte_rate", self.consumer_byte_rate),
            ("request_percentage", self.request_percentage),
            ("controller_mutation_rate", self.controller_mutation_rate),
            ("connection_creation_rate", self.connection_creation_rate),
        ];
        limits
            .into_iter()
            .filter(|(_, limit)| limit.is_some())
            .map(|(name, limit)| (name.to_owned(), limit))
            .collect()
    }
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| match command {
        Command::List => show(output, &admin.quotas().await?),
        Command::Set { entity, limits } => {
            let (entity, changes) = (entity.owner(), limits.changes());
            admin.change_quota(&entity, &changes).await?;
            let limits =
                changes.into_iter().filter_map(|(name, limit)| Some((name, limit?))).collect();
            show(output, &[Quota { entity, limits }])
        }
        Command::Delete { entity, limit: names } => {
            let entity = entity.owner();
            let found = admin.quotas().await?.into_iter().find(|it| it.entity == entity);
            let mut limits = found.map(|it| it.limits).unwrap_or_default();
            limits.retain(|name, _| names.is_empty() || names.contains(name));
            ensure!(!limits.is_empty(), "there is no such quota; see `klamm quota list`");
            admin
                .change_quota(&entity, &limits.keys().map(|name| (name.clone(), None)).collect())
                .await?;
            let line = format!("Deleted {}.", Vec::from_iter(limits.keys().cloned()).join(" and "));
            output.show(&[Quota { entity, limits }], |text| text.line(line))
        }
    })
}

fn show(output: Output, quotas: &[Quota]) -> anyhow::Result<()> {
    let rows = quotas.iter().flat_map(|Quota { entity, limits }| {
        limits.iter().map(move |(name, &limit)| {
            let [user, client_id, ip] = ["user", "client-id", "ip"].map(|kind| {
                optional(entity.get(kind).map(|it| it.as_deref().unwrap_or("(default)")))
            });
            let value = if name.ends_with("byte_rate") {
                size(limit as u64) + "/s"
            } else {
                limit.to_string()
            };
            [user, client_id, ip, name.clone(), value]
        })
    });
    output.show(&quotas, |text| text.table(["USER", "CLIENT-ID", "IP", "LIMIT", "VALUE"], rows))
}
