//! A properties file. Its lines are also tried as variables, and as changes at run time.

use crate::config::{Config, Sources, check_broker_overrides, check_overrides};

pub(super) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let pairs = || text.lines().filter_map(|line| line.split_once('='));

    let (mut file, mut variables) = (Sources::default(), Sources::default());
    let is_read = file.add_properties(input, "file").is_ok();
    let as_variable = |(name, value): (&str, &str)| {
        (format!("KAFKA_{}", name.replace('.', "_").to_uppercase()), value.to_owned())
    };
    variables.add_environment(&pairs().map(as_variable).collect::<Vec<_>>());

    let requested = || pairs().map(|(name, value)| (name.into(), Some(value.into()))).collect();
    let topic = check_overrides(requested()).unwrap_or_default();
    let own = check_broker_overrides(requested()).unwrap_or_default();
    let dynamic = crate::config::DynamicConfig { own, shared: Default::default() };
    for sources in is_read.then_some(file).into_iter().chain([variables]) {
        // What has passed its checks must be safe to read.
        if let Ok(config) = Config::new(sources) {
            config.for_topic(&topic, &dynamic);
            let _refused = config.check_group_overrides(requested());
        }
    }
}
