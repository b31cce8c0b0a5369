//! What the `config` and `alter` commands of topics, groups and brokers have in common.

use super::connect::assignment;
use super::output::{Output, optional};
use crate::admin::{Setting, SettingChanges};

// The command that includes these defines the argument group `change`.
#[derive(clap::Args)]
pub(super) struct Changes {
    /// A setting to change
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, group = "change")]
    config: Vec<(String, String)>,
    /// A setting to take back to its default
    #[arg(long, value_name = "NAME", group = "change")]
    delete_config: Vec<String>,
}

impl Changes {
    pub(super) fn by_name(self) -> SettingChanges {
        let deleted = self.delete_config.into_iter().map(|name| (name, None));
        deleted.chain(self.config.into_iter().map(|(name, value)| (name, Some(value)))).collect()
    }
}

/// Without `all`, shows only the settings whose source is `own_source`.
pub(super) fn show(
    output: Output,
    mut settings: Vec<Setting>,
    own_source: &str,
    all: bool,
) -> anyhow::Result<()> {
    settings.retain(|setting| all || setting.source == own_source);
    tabulate(output, &settings)
}

pub(super) fn tabulate(output: Output, settings: &[Setting]) -> anyhow::Result<()> {
    let rows = settings
        .iter()
        .map(|it| [it.name.clone(), optional(it.value.as_ref()), it.source.to_owned()]);
    output.show(&settings, |text| text.table(["SETTING", "VALUE", "SOURCE"], rows))
}
