//! `/config` and `/mode`: the compatibility level and the mode, of one subject or by default.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Context, Decision, Request, Result, change, refuse, reply, wrong_method};
use crate::cluster::metadata::Operation::{AlterConfigs, DescribeConfigs};
use crate::registry::catalog::context_of;
use crate::registry::error::{ErrorCode, Refusal};
use crate::registry::record::{Mode, Record};

const LEVELS: &str =
    "NONE, BACKWARD, FORWARD, FULL, BACKWARD_TRANSITIVE, FORWARD_TRANSITIVE and FULL_TRANSITIVE";
const MODES: &str = "READWRITE, READONLY, READONLY_OVERRIDE and IMPORT";

impl Context {
    pub(super) fn decide_on_settings(
        &self,
        request: &Request,
        kind: &str,
        subject: Option<&str>,
    ) -> Result<Decision> {
        let method = request.original.method.as_str();
        self.authorize(if method == "GET" { DescribeConfigs } else { AlterConfigs }, subject)?;
        let inherits = subject.is_none() || request.flag("defaultToGlobal");
        let count = self.catalog.configs.len() + self.catalog.modes.len();
        if method == "PUT" && subject.is_some() && count >= self.limits.versions {
            let message = "the registry has as many settings as schema.registry.max.versions";
            return refuse(ErrorCode::NotPermitted, message);
        }
        match (method, kind) {
            ("GET", "config") if inherits => reply(self.catalog.effective_config(subject)),
            ("GET", "config") => {
                reply(own(&self.catalog.configs, subject, ErrorCode::NoCompatibilityLevel)?)
            }
            ("PUT", "config") => self.set_config(request, subject),
            ("DELETE", "config") => self.delete_config(subject),
            ("GET", _) if inherits => {
                reply(json!({ "mode": self.catalog.effective_mode(subject) }))
            }
            ("GET", _) => {
                reply(json!({ "mode": own(&self.catalog.modes, subject, ErrorCode::NoMode)? }))
            }
            ("PUT", _) => self.set_mode(request, subject),
            ("DELETE", _) => self.delete_mode(subject),
            _ => wrong_method(),
        }
    }

    fn set_config(&self, request: &Request, subject: Option<&str>) -> Result<Decision> {
        let code = ErrorCode::InvalidCompatibilityLevel;
        self.check_writable(subject)?;
        let key = subject.map(str::to_owned);
        let mut config = self.catalog.configs.get(&key).copied().unwrap_or_default();
        let mut body: BTreeMap<String, Value> = request.body(code)?;
        body.retain(|_, value| !value.is_null());
        for (name, value) in &mut body {
            match (name.as_str(), &*value) {
                ("compatibility", _) => {
                    config.compatibility_level = Some(named(value, code, LEVELS)?);
                    *value = json!(config.compatibility_level);
                }
                ("normalize", Value::Bool(normalize)) => config.normalize = Some(*normalize),
                _ => {
                    let message = format_args!(
                        "{name:.100} is not supported; the settings are compatibility and normalize"
                    );
                    return refuse(code, message);
                }
            }
        }
        if body.is_empty() {
            return refuse(code, "the request has neither compatibility nor normalize");
        }
        let description = format!("configure {} with {}", describe(subject), json!(body));
        change(vec![Record::Config { subject: key, config: Some(config) }], description, body)
    }

    fn delete_config(&self, subject: Option<&str>) -> Result<Decision> {
        self.check_writable(subject)?;
        let former = match subject {
            Some(_) => own(&self.catalog.configs, subject, ErrorCode::SubjectNotFound)?,
            None => self.catalog.effective_config(None),
        };
        let record = Record::Config { subject: subject.map(str::to_owned), config: None };
        change(vec![record], format!("reset the configuration of {}", describe(subject)), former)
    }

    fn set_mode(&self, request: &Request, subject: Option<&str>) -> Result<Decision> {
        let body: Value = request.body(ErrorCode::InvalidMode)?;
        let mode = named(&body["mode"], ErrorCode::InvalidMode, MODES)?;
        // A whole context goes by its prefix alone.
        let prefix = subject.unwrap_or_default();
        let mut covered = self.catalog.versions_under(prefix);
        let has_versions = covered
            .any(|it| !it.is_deleted && (context_of(prefix) == prefix || *it.subject == *prefix));
        let begins_import = mode == Mode::Import && self.catalog.effective_mode(subject) != mode;
        if begins_import && has_versions && !request.flag("force") {
            let message = "Cannot import into existing subjects, unless force=true is set";
            return refuse(ErrorCode::NotPermitted, message);
        }
        let record = Record::Mode { subject: subject.map(str::to_owned), mode: Some(mode) };
        let description = format!("set the mode of {} to {}", describe(subject), json!(mode));
        change(vec![record], description, json!({ "mode": mode }))
    }

    fn delete_mode(&self, subject: Option<&str>) -> Result<Decision> {
        let former = match subject {
            Some(_) => own(&self.catalog.modes, subject, ErrorCode::SubjectNotFound)?,
            None => self.catalog.effective_mode(None),
        };
        let record = Record::Mode { subject: subject.map(str::to_owned), mode: None };
        change(
            vec![record],
            format!("reset the mode of {}", describe(subject)),
            json!({ "mode": former }),
        )
    }
}

/// The setting that `subject` has itself.
fn own<T: Copy>(
    all: &imbl::OrdMap<Option<String>, T>,
    subject: Option<&str>,
    code: ErrorCode,
) -> Result<T> {
    let missing =
        || Refusal::new(code, format_args!("{} has no such setting of its own", describe(subject)));
    all.get(&subject.map(str::to_owned)).copied().ok_or_else(missing)
}

/// Reads a level or a mode, in either case.
fn named<T: DeserializeOwned>(value: &Value, code: ErrorCode, valid: &str) -> Result<T> {
    let name = value.as_str().unwrap_or_default().trim().to_ascii_uppercase();
    let invalid =
        |_| Refusal::new(code, format_args!("{:.100} is not one of {valid}", value.to_string()));
    serde_json::from_value(name.into()).map_err(invalid)
}

fn describe(subject: Option<&str>) -> String {
    subject.map_or("the registry".to_owned(), |subject| format!("subject {subject}"))
}
