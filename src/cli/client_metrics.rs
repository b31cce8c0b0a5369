//! `klamm client-metrics`: manages the subscriptions to clients' own metrics (KIP-714).

use anyhow::ensure;
use serde_json::json;

use super::connect::Options;
use super::output::optional;
use super::settings;
use crate::admin::Configurable::Subscription;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the subscriptions with their settings
    List,
    /// Create or change a subscription; its settings are metrics, interval.ms and match
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        name: String,
        #[command(flatten)]
        changes: settings::Changes,
    },
    /// Delete a subscription
    Delete { name: String },
}

pub(super) fn run(Arguments { command, options }: Arguments) -> anyhow::Result<()> {
    options.run(async |admin, output| {
        let (name, changes, verb) = match command {
            Command::List => {
                let mut listed = std::collections::BTreeMap::new();
                for name in admin.subscriptions().await? {
                    let settings = admin.settings_of(Subscription(&name)).await?;
                    listed.insert(name, settings);
                }
                let rows = listed.iter().flat_map(|(name, settings)| {
                    settings
                        .iter()
                        .map(|it| [name.clone(), it.name.clone(), optional(it.value.as_ref())])
                });
                return output
                    .show(&listed, |text| text.table(["SUBSCRIPTION", "SETTING", "VALUE"], rows));
            }
            Command::Alter { name, changes } => (name, changes.by_name(), "Changed"),
            Command::Delete { name } => {
                ensure!(
                    admin.subscriptions().await?.contains(&name),
                    "subscription {name} does not exist"
                );
                // A subscription exists for as long as it has a setting.
                let settings = admin.settings_of(Subscription(&name)).await?;
                (name, settings.into_iter().map(|it| (it.name, None)).collect(), "Deleted")
            }
        };
        admin.change_settings_of(Subscription(&name), &changes).await?;
        output.show(&json!({ "name": name, "settings": changes }), |text| {
            text.line(format_args!("{verb} subscription {name}."))
        })
    })
}
