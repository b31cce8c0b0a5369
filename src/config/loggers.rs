//! A broker's loggers, whose levels clients set at run time (KIP-412).
//!
//! The levels are stored among the broker's dynamic settings, as `logger.EPOCH.NAME`. Only those
//! with the broker's current epoch count, so that a restart resets them, as it does in Kafka.

use tracing::level_filters::LevelFilter;

use super::{Config, Described, Kind, Layer, Overrides, Source};

const PREFIX: &str = "logger.";
const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Logger {
    name: &'static str,
    /// The `tracing` target whose events it filters.
    pub(crate) target: &'static str,
    /// `None` follows the root logger.
    own_default: Option<&'static str>,
}

const fn layer(name: &'static str, target: &'static str) -> Logger {
    Logger { name, target, own_default: None }
}

const LOGGERS: &[Logger] = &[
    Logger::ROOT,
    layer("klamm.api", "klamm::api"),
    layer("klamm.cluster", "klamm::cluster"),
    layer("klamm.coordinator", "klamm::coordinator"),
    layer("klamm.node", "klamm::node"),
    layer("klamm.partition", "klamm::partition"),
    layer("klamm.security", "klamm::security"),
    layer("klamm.server", "klamm::server"),
    layer("klamm.storage", "klamm::storage"),
    // It writes a line for each request, so raising the root logger does not turn it on.
    Logger { name: "kafka.request.logger", target: Logger::REQUESTS, own_default: Some("WARN") },
];

impl Logger {
    pub(crate) const ROOT: Self = layer("root", "klamm");
    /// The target of the request log.
    pub(crate) const REQUESTS: &str = "klamm::requests";

    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let logger = LOGGERS.iter().find(|logger| logger.name == name);
        logger.copied().ok_or_else(|| format!("Logger {name:.200} does not exist!"))
    }
}

/// Whether this entry of a broker's dynamic settings is the level of a logger.
pub(crate) fn is_logger_entry(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The levels that clients have set since a broker started. The default has none.
#[derive(Default, PartialEq)]
pub(crate) struct LoggerLevels {
    prefix: String,
    entries: Overrides,
}

impl LoggerLevels {
    /// `settings` are the dynamic settings of the broker that is registered under `broker_epoch`.
    pub(crate) fn new(settings: Option<&Overrides>, broker_epoch: u64) -> Self {
        let prefix = format!("{PREFIX}{broker_epoch}.");
        let own = settings.into_iter().flatten().filter(|(name, _)| name.starts_with(&prefix));
        let entries = own.map(|(name, level)| (name.clone(), level.clone())).collect();
        Self { prefix, entries }
    }

    /// A `level` of `None` restores the default.
    pub(crate) fn set(&mut self, logger: Logger, level: Option<&str>) -> Result<(), String> {
        let entry = self.entry_of(logger);
        match level {
            None => self.entries.remove(&entry),
            Some(level) if LEVELS.contains(&level) => self.entries.insert(entry, level.to_owned()),
            Some(level) => {
                return Err(format!(
                    "The log level {level:.200} is not one of {}",
                    LEVELS.join(", ")
                ));
            }
        };
        Ok(())
    }

    pub(crate) fn into_entries(self) -> Overrides {
        self.entries
    }

    /// The level in effect of each logger. `root` is the one that the node was started with.
    pub(crate) fn filters(&self, root: LevelFilter) -> impl Iterator<Item = (Logger, LevelFilter)> {
        // klamm logs nothing above ERROR, so FATAL lets nothing through.
        let filter = |level: String| level.parse().unwrap_or(LevelFilter::OFF);
        LOGGERS.iter().map(move |&logger| (logger, filter(self.level_of(logger, root))))
    }

    pub(crate) fn describe(&self, config: &Config) -> Vec<Described<'static>> {
        let describe = |&logger: &Logger| {
            let mut layer = Layer::by_default(logger.name, self.level_of(logger, config.log_level));
            layer.source = Source::Logger;
            Described {
                name: logger.name.into(),
                kind: Kind::Text,
                documentation: String::new(),
                is_read_only: false,
                layers: vec![layer],
            }
        };
        LOGGERS.iter().map(describe).collect()
    }

    fn level_of(&self, logger: Logger, root: LevelFilter) -> String {
        let set = |logger| self.entries.get(&self.entry_of(logger)).map(String::as_str);
        let level = set(logger).or(logger.own_default).or(set(Logger::ROOT));
        level.map_or_else(|| root.to_string().to_uppercase(), str::to_owned)
    }

    fn entry_of(&self, logger: Logger) -> String {
        format!("{}{}", self.prefix, logger.name)
    }
}
