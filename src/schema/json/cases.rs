//! Splits what a writer's schema allows into cases, each of one kind of value and without choices.
//!
//! Invariant: every value that the schema allows is in some case. A case may hold more than that,
//! which can only make a compatible change look incompatible.

use std::ops::Deref;

use jsonschema::JsonType;
use serde_json::Value;

use super::graph::{ANYTHING, Graph, Node, NodeIndex};
use crate::schema::Findings;

/// A node, with the graph in which its indexes count.
#[derive(Clone, Copy)]
pub(super) struct At<'a>(pub(super) &'a Graph, pub(super) NodeIndex);

impl<'a> At<'a> {
    pub(super) fn node(self) -> &'a Node {
        &self.0.0[self.1]
    }

    pub(super) fn to(self, index: NodeIndex) -> Self {
        Self(self.0, index)
    }

    pub(super) fn is_anything(self) -> bool {
        self.1 == ANYTHING
    }
}

impl Deref for At<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Integer,
    /// A number that is no integer.
    Fraction,
    String,
    Array,
    Object,
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Null,
        Self::Boolean,
        Self::Integer,
        Self::Fraction,
        Self::String,
        Self::Array,
        Self::Object,
    ];

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(it) if it.as_f64().is_some_and(|it| it.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Fraction,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    pub(super) fn is_allowed_by(self, node: &Node) -> bool {
        let has = |kind| node.types.is_none_or(|types| types.contains(kind));
        match self {
            Self::Null => has(JsonType::Null),
            Self::Boolean => has(JsonType::Boolean),
            Self::Integer => has(JsonType::Integer) || has(JsonType::Number),
            Self::Fraction => has(JsonType::Number),
            Self::String => has(JsonType::String),
            Self::Array => has(JsonType::Array),
            Self::Object => has(JsonType::Object),
        }
    }

    pub(super) fn described(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Fraction => "a number with a fraction",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        }
    }
}

/// Values of one kind, which meet the plain keywords of all of `nodes`.
#[derive(Clone)]
pub(super) struct Case<'a> {
    pub(super) kind: Kind,
    /// The only value, if the case comes from an `enum` or a `const`.
    pub(super) value: Option<&'a Value>,
    pub(super) nodes: Vec<At<'a>>,
    /// Schemas that no value matches: those under `not`, and the other branches of a `oneOf`.
    pub(super) excluded: Vec<At<'a>>,
}

/// The cases of the values that match all of `schemas`.
pub(super) fn cases<'a>(schemas: &[At<'a>], findings: &mut Findings) -> Vec<Case<'a>> {
    let of_kind = |kind| Case { kind, value: None, nodes: Vec::new(), excluded: Vec::new() };
    let mut cases = Vec::from(Kind::ALL.map(of_kind));
    for &schema in schemas {
        cases = narrow(cases, schema, findings);
    }
    cases
}

/// Keeps of `cases` what also matches `schema`.
fn narrow<'a>(mut cases: Vec<Case<'a>>, schema: At<'a>, findings: &mut Findings) -> Vec<Case<'a>> {
    let node = schema.node();
    cases.retain(|case| case.kind.is_allowed_by(node));
    let size =
        cases.iter().map(|case| 1 + (case.nodes.len() + case.excluded.len()) / 8).sum::<usize>();
    let choices = 1 + node.values.as_ref().map_or(0, Vec::len) + node.any_of.len();
    if cases.is_empty() || !findings.spend(size * (choices + node.one_of.len().pow(2) / 8)) {
        return Vec::new();
    }
    for case in &mut cases {
        case.nodes.push(schema);
        case.excluded.extend(node.not.map(|not| schema.to(not)));
    }
    if let Some(values) = &node.values {
        let fits = |case: &Case<'_>, value: &Value| {
            Kind::of(value) == case.kind && case.value.is_none_or(|own| are_equal(own, value))
        };
        let pairs = cases.iter().flat_map(|case| values.iter().map(move |value| (case, value)));
        let pairs = pairs.filter(|&(case, value)| fits(case, value));
        cases = pairs.map(|(case, value)| Case { value: Some(value), ..case.clone() }).collect();
    }
    for &inner in &node.all_of {
        cases = narrow(cases, schema.to(inner), findings);
    }
    for (branches, is_exclusive) in [(&node.any_of, false), (&node.one_of, true)] {
        if branches.is_empty() {
            continue;
        }
        let mut of_branches = Vec::new();
        for (position, &branch) in branches.iter().enumerate() {
            for mut case in narrow(cases.clone(), schema.to(branch), findings) {
                let others = (0..branches.len()).filter(|&it| is_exclusive && it != position);
                case.excluded.extend(others.map(|other| schema.to(branches[other])));
                of_branches.push(case);
            }
        }
        cases = of_branches;
    }
    cases
}

/// In JSON Schema, 1 and 1.0 are the same number.
pub(super) fn are_equal(one: &Value, other: &Value) -> bool {
    jsonschema::json::cmp::equal(one, other)
}

impl Case<'_> {
    /// The greatest value of the limit `keyword` among the nodes.
    pub(super) fn highest(&self, keyword: &str) -> Option<f64> {
        self.limits(keyword).reduce(f64::max)
    }

    pub(super) fn lowest(&self, keyword: &str) -> Option<f64> {
        self.limits(keyword).reduce(f64::min)
    }

    pub(super) fn limits(&self, keyword: &str) -> impl Iterator<Item = f64> {
        self.nodes.iter().filter_map(move |node| node.limits.get(keyword).copied())
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node.required.contains(name))
            || self.value.is_some_and(|object| object.get(name).is_some())
    }
}
