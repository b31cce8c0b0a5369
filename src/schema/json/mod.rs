//! JSON Schema, from draft 4 to 2020-12. The crate jsonschema checks schemas and records.
//!
//! | Module | Holds |
//! |---|---|
//! | `graph` | A schema in the form in which it is compared |
//! | `cases` | The alternatives that a writer's schema allows |
//! | `compatibility`, `containers` | Whether a reader accepts all that a writer may send |

mod cases;
mod compatibility;
mod containers;
mod graph;

use std::error::Error;

use anyhow::{Context, anyhow};
use jsonschema::{Draft, PatternOptions, Registry, Retrieve, Uri, Validator};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Dependency;
use graph::Graph;

/// What a schema without `$schema` is taken for, as in Confluent's registry.
const DEFAULT_DRAFT: Draft = Draft::Draft7;
/// Where a schema without `$id` counts as lying. Relative references start from here.
const BASE_URI: &str = "json-schema:///";
const MAX_BACKTRACKS: usize = 10_000;
const MAX_REGEX_BYTES: usize = 1 << 20;

pub(crate) struct JsonSchema {
    /// The text without its spaces. The order of properties is kept, since generated code shows it.
    compact: String,
    title: Option<String>,
    validator: Validator,
    graph: Graph,
}

/// Answers a `$ref` to another document from the schema's references alone.
struct References(Vec<(String, Value)>);

impl Retrieve for References {
    /// A reference's name is usually relative, and the URI has been resolved against an `$id`. So the
    /// longest name with which the URI ends is taken.
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let is_named = |name: &str| {
            let name = name.trim_start_matches(['.', '/']).trim_end_matches('#');
            uri.as_str().strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with('/'))
        };
        let named = self.0.iter().filter(|(name, _)| is_named(name));
        let (_, document) =
            named.max_by_key(|(name, _)| name.len()).ok_or("no reference has it")?;
        Ok(document.clone())
    }
}

impl JsonSchema {
    pub(super) fn parse(text: &str, dependencies: &[Dependency]) -> anyhow::Result<Self> {
        let root: Value = serde_json::from_str(text).context("it is not JSON")?;
        let mut references = Vec::new();
        for Dependency { name, text } in dependencies {
            let document = serde_json::from_str(text);
            references
                .push((name.clone(), document.with_context(|| format!("{name} is not JSON"))?));
        }
        let draft = draft_of(&root, DEFAULT_DRAFT);
        let registry = Registry::new().draft(draft).retriever(References(references));
        let registry = registry.add(BASE_URI, draft.create_resource_ref(&root))?.prepare();
        let registry = registry.map_err(|error| anyhow!("{error}"))?;
        // This comes first, since it refuses the schemas that would validate without end.
        let resolver = registry.resolver(jsonschema::uri::from_str(BASE_URI)?);
        let graph = Graph::new(&root, resolver, draft)?;

        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
        let validator = jsonschema::options()
            .with_draft(draft)
            .with_base_uri(BASE_URI)
            .with_registry(&registry)
            .offline()
            // Most serializers take a format for a mere annotation.
            .should_validate_formats(false)
            .with_pattern_options(patterns.size_limit(MAX_REGEX_BYTES))
            .build(&root)
            .map_err(|error| anyhow!("at {}, {error:.300}", place(error.instance_path())))?;
        let title = root.get("title").and_then(Value::as_str).map(str::to_owned);
        Ok(Self { compact: without_spaces(text), title, validator, graph })
    }

    pub(super) fn text(&self, normalize: bool) -> String {
        let sorted = || serde_json::from_str::<Value>(&self.compact).ok();
        normalize.then(sorted).flatten().map_or_else(|| self.compact.clone(), |it| it.to_string())
    }

    pub(super) fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    pub(super) fn check(&self, payload: &[u8]) -> anyhow::Result<()> {
        let value: Value = serde_json::from_slice(payload).context("it is not JSON")?;
        if self.validator.is_valid(&value) {
            return Ok(());
        }
        // The message reaches logs, so it leaves out the record's content.
        let explain = |error: jsonschema::ValidationError<'_>| {
            anyhow!("at {}, {}", place(error.instance_path()), error.masked())
        };
        self.validator.validate(&value).map_err(explain)
    }
}

/// A `$schema` that names no known draft counts for nothing.
fn draft_of(schema: &Value, otherwise: Draft) -> Draft {
    Some(otherwise.detect(schema)).filter(|&draft| draft != Draft::Unknown).unwrap_or(otherwise)
}

fn place(pointer: &jsonschema::paths::Location) -> &str {
    if pointer.as_str().is_empty() { "the top level" } else { pointer.as_str() }
}

pub(super) fn one_line(payload: &[u8]) -> anyhow::Result<String> {
    let text = str::from_utf8(payload).context("it is not JSON")?;
    serde_json::from_str::<IgnoredAny>(text).context("it is not JSON")?;
    Ok(without_spaces(text))
}

/// Unlike a round through `Value`, this keeps the order of members and the digits of numbers.
fn without_spaces(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let keeps = |&character: &char| {
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_in_string || !character.is_ascii_whitespace()
    };
    json.chars().filter(keeps).collect()
}
