//! A properties file. Its lines are also tried as variables, and as changes at run time. It is
//! also the content of each file that settings can name: a JAAS file, a secret, a provider's file.

use crate::config::{Config, DynamicLimits, Sources, check_broker_overrides, check_overrides};

/// An environment that needs the JAAS file `/f`.
const JAAS_USER: [(&str, &str); 3] = [
    ("KAFKA_LISTENERS", "SASL_PLAINTEXT://:1"),
    ("KAFKA_SASL_ENABLED_MECHANISMS", "PLAIN,SCRAM-SHA-256"),
    ("KAFKA_OPTS", "-Djava.security.auth.login.config=/f"),
];

pub(super) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let pairs = || text.lines().filter_map(|line| line.split_once('='));

    let sources = || Sources::with_files(&[("/f", input), ("/etc/kafka/secrets/f", input)]);
    let (mut file, mut variables, mut jaas) = (sources(), sources(), sources());
    let is_read = file.add_properties(input, "file").is_ok();
    jaas.add_environment(&JAAS_USER.map(|(name, value)| (name.into(), value.into())));
    let as_variable = |(name, value): (&str, &str)| {
        (format!("KAFKA_{}", name.replace('.', "_").to_uppercase()), value.to_owned())
    };
    variables.add_environment(&pairs().map(as_variable).collect::<Vec<_>>());

    let requested = || pairs().map(|(name, value)| (name.into(), Some(value.into()))).collect();
    let topic = check_overrides(requested()).unwrap_or_default();
    let own = check_broker_overrides(requested()).unwrap_or_default();
    let dynamic = crate::config::DynamicConfig { own, shared: Default::default() };
    DynamicLimits::new(&dynamic, "A");
    for sources in is_read.then_some(file).into_iter().chain([variables, jaas]) {
        // What has passed its checks must be safe to read.
        if let Ok(config) = Config::new(sources) {
            config.for_topic(&topic, &dynamic);
            config.describe_broker(&dynamic);
            let _refused = config.check_group_overrides(requested());
        }
    }
}
