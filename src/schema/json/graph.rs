//! A JSON Schema as a list of nodes, in which each `$ref` is resolved and every draft looks alike.
//!
//! Invariant: following `$ref`, `allOf` and the like from any node, without stepping into the value,
//! ends within [`MAX_APPLIED_DEPTH`] steps and [`MAX_APPLIED_NODES`] nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{anyhow, ensure};
use jsonschema::{Draft, JsonType, JsonTypeSet};
use referencing::Resolver;
use serde_json::{Map, Value};

use super::draft_of;

pub(super) type NodeIndex = usize;

/// The schema `true`, which is also what a keyword that is left out means.
pub(super) const ANYTHING: NodeIndex = 0;
pub(super) const ROOT: NodeIndex = 1;
const MAX_APPLIED_DEPTH: usize = 32;
const MAX_APPLIED_NODES: usize = 10_000;
const MAX_NODES: usize = 100_000;

pub(super) struct Graph(pub(super) Vec<Node>);

/// The keywords that restrict a value. Annotations, and `format`, are left out.
#[derive(Default)]
pub(super) struct Node {
    /// `None` allows every type.
    pub(super) types: Option<JsonTypeSet>,
    /// `enum` and `const`
    pub(super) values: Option<Vec<Value>>,
    /// The keywords that give a number, such as `maxLength`.
    pub(super) limits: BTreeMap<&'static str, f64>,
    pub(super) pattern: Option<String>,
    pub(super) has_unique_items: bool,
    pub(super) prefix_items: Vec<NodeIndex>,
    pub(super) items: NodeIndex,
    pub(super) properties: BTreeMap<String, NodeIndex>,
    pub(super) pattern_properties: BTreeMap<String, NodeIndex>,
    pub(super) additional_properties: NodeIndex,
    pub(super) required: BTreeSet<String>,
    /// Each property that requires another, with that one.
    pub(super) dependent_required: BTreeSet<(String, String)>,
    /// With the target of `$ref`.
    pub(super) all_of: Vec<NodeIndex>,
    pub(super) any_of: Vec<NodeIndex>,
    pub(super) one_of: Vec<NodeIndex>,
    pub(super) not: Option<NodeIndex>,
    /// `if`, `then` and `else`
    pub(super) condition: Option<[NodeIndex; 3]>,
    pub(super) dependent_schemas: BTreeMap<String, NodeIndex>,
    pub(super) contains: Option<NodeIndex>,
    pub(super) property_names: NodeIndex,
    unevaluated_properties: NodeIndex,
    unevaluated_items: NodeIndex,
}

const LIMITS: [&str; 13] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];

/// Where a schema lies, which decides what its `$ref` means.
#[derive(Clone)]
struct Place<'r> {
    resolver: Resolver<'r>,
    draft: Draft,
}

struct Builder<'r> {
    /// Each schema that has a node, in the order of the nodes from [`ROOT`] on.
    schemas: Vec<(&'r Value, Place<'r>)>,
    indexes: BTreeMap<*const Value, NodeIndex>,
}

impl Graph {
    pub(super) fn new<'r>(
        root: &'r Value,
        resolver: Resolver<'r>,
        draft: Draft,
    ) -> anyhow::Result<Self> {
        let resolver = resolver.in_subresource(draft.create_resource_ref(root))?;
        let schemas = vec![(root, Place { resolver, draft })];
        let mut builder = Builder { schemas, indexes: BTreeMap::from([(&raw const *root, ROOT)]) };
        let mut graph = Self(vec![Node::default()]);
        while let Some((schema, place)) = builder.schemas.get(graph.0.len() - ROOT).cloned() {
            ensure!(graph.0.len() < MAX_NODES, "it has more than {MAX_NODES} subschemas");
            graph.0.push(builder.node(schema, &place)?);
        }
        let mut sizes = vec![None; graph.0.len()];
        for index in 0..graph.0.len() {
            graph.measure(index, 0, &mut sizes)?;
        }
        graph.spell_out_unevaluated();
        Ok(graph)
    }

    /// How many nodes apply to a value together with `index`, and how deep they go.
    fn measure(
        &self,
        index: NodeIndex,
        depth: usize,
        sizes: &mut [Option<(usize, usize)>],
    ) -> anyhow::Result<(usize, usize)> {
        let (mut count, mut height) = sizes[index].unwrap_or((1, 0));
        ensure!(
            depth + height <= MAX_APPLIED_DEPTH,
            "its $ref, allOf and the like form a loop, or a chain longer than {MAX_APPLIED_DEPTH}"
        );
        if sizes[index].is_none() {
            for inner in self.0[index].applied() {
                let (inner_count, inner_height) = self.measure(inner, depth + 1, sizes)?;
                (count, height) = (count + inner_count, height.max(inner_height + 1));
            }
        }
        ensure!(
            count <= MAX_APPLIED_NODES,
            "over {MAX_APPLIED_NODES} subschemas apply to one value"
        );
        Ok(*sizes[index].insert((count, height)))
    }

    /// Rewrites `unevaluatedProperties` as `additionalProperties`, beside every property that the
    /// applied nodes name, and likewise for items. A branch that a value does not take is counted too.
    fn spell_out_unevaluated(&mut self) {
        for index in 0..self.0.len() {
            let Node { unevaluated_properties, unevaluated_items, .. } = self.0[index];
            if (unevaluated_properties, unevaluated_items) == (ANYTHING, ANYTHING) {
                continue;
            }
            let mut applied = vec![index];
            let mut next = 0;
            while let Some(&node) = applied.get(next) {
                applied.extend(self.0[node].applied());
                next += 1;
            }
            let nodes = || applied.iter().map(|&node| &self.0[node]);
            let names = Vec::from_iter(nodes().flat_map(|it| it.properties.keys().cloned()));
            let patterns =
                Vec::from_iter(nodes().flat_map(|it| it.pattern_properties.keys().cloned()));
            let prefix = nodes().map(|node| node.prefix_items.len()).max().unwrap_or(0);
            let has_additional = nodes().any(|node| node.additional_properties != ANYTHING);
            let has_items = nodes().any(|node| node.items != ANYTHING || node.contains.is_some());

            let node = &mut self.0[index];
            if !has_additional && unevaluated_properties != ANYTHING {
                node.additional_properties = unevaluated_properties;
                for name in names {
                    node.properties.entry(name).or_insert(ANYTHING);
                }
                for pattern in patterns {
                    node.pattern_properties.entry(pattern).or_insert(ANYTHING);
                }
            }
            if !has_items && unevaluated_items != ANYTHING {
                node.items = unevaluated_items;
                node.prefix_items.resize(prefix, ANYTHING);
            }
        }
    }
}

impl Node {
    /// The nodes that look at the same value as this one.
    fn applied(&self) -> impl Iterator<Item = NodeIndex> {
        let lists = self.all_of.iter().chain(&self.any_of).chain(&self.one_of);
        let others = self.not.iter().chain(self.condition.iter().flatten());
        lists.chain(others).chain(self.dependent_schemas.values()).copied()
    }
}

impl<'r> Builder<'r> {
    /// The index that `schema` has or will get.
    fn index_of(&mut self, schema: &'r Value, place: Place<'r>) -> NodeIndex {
        *self.indexes.entry(schema).or_insert_with(|| {
            self.schemas.push((schema, place));
            self.schemas.len() - 1 + ROOT
        })
    }

    fn child(&mut self, schema: Option<&'r Value>, outer: &Place<'r>) -> anyhow::Result<NodeIndex> {
        let Some(schema) = schema else { return Ok(ANYTHING) };
        let draft = draft_of(schema, outer.draft);
        let resolver = outer.resolver.in_subresource(draft.create_resource_ref(schema))?;
        Ok(self.index_of(schema, Place { resolver, draft }))
    }

    fn list(&mut self, list: Option<&'r Value>, at: &Place<'r>) -> anyhow::Result<Vec<NodeIndex>> {
        let schemas = list.and_then(Value::as_array).into_iter().flatten();
        schemas.map(|schema| self.child(Some(schema), at)).collect()
    }

    fn named(
        &mut self,
        object: Option<&'r Value>,
        at: &Place<'r>,
    ) -> anyhow::Result<BTreeMap<String, NodeIndex>> {
        let schemas = members(object).filter(|(_, schema)| !schema.is_array());
        schemas.map(|(name, schema)| Ok((name.clone(), self.child(Some(schema), at)?))).collect()
    }

    /// A keyword of the wrong form is skipped here. Building the validator reports it.
    fn node(&mut self, schema: &'r Value, at: &Place<'r>) -> anyhow::Result<Node> {
        let Some(keywords) = schema.as_object() else {
            return Ok(Node {
                types: (schema == false).then(JsonTypeSet::empty),
                ..Node::default()
            });
        };
        let get = |name: &str| keywords.get(name).filter(|_| at.draft.is_known_keyword(name));
        let mut node = Node::default();
        for name in ["$ref", "$dynamicRef", "$recursiveRef"] {
            if let Some(reference) = get(name).and_then(Value::as_str) {
                let target = at.resolver.lookup(reference).map_err(|error| anyhow!("{error}"))?;
                let (target, resolver, draft) = target.into_inner();
                node.all_of.push(self.index_of(target, Place { resolver, draft }));
            }
        }
        // Until draft 7, the keywords beside a `$ref` count for nothing.
        if !node.all_of.is_empty() && at.draft <= Draft::Draft7 {
            return Ok(node);
        }
        read_plain_keywords(&mut node, keywords, at.draft);
        node.all_of.extend(self.list(get("allOf"), at)?);
        node.any_of = self.list(get("anyOf"), at)?;
        node.one_of = self.list(get("oneOf"), at)?;
        node.not = get("not").map(|it| self.child(Some(it), at)).transpose()?;
        if get("if").is_some() {
            let [test, then, otherwise] = ["if", "then", "else"].map(|it| self.child(get(it), at));
            node.condition = Some([test?, then?, otherwise?]);
        }
        let (prefix, rest) = match get("items") {
            tuple @ Some(Value::Array(_)) => (tuple, get("additionalItems")),
            items => (get("prefixItems"), items),
        };
        node.prefix_items = self.list(prefix, at)?;
        node.items = self.child(rest, at)?;
        node.contains = get("contains").map(|it| self.child(Some(it), at)).transpose()?;
        node.unevaluated_items = self.child(get("unevaluatedItems"), at)?;
        node.properties = self.named(get("properties"), at)?;
        node.pattern_properties = self.named(get("patternProperties"), at)?;
        node.additional_properties = self.child(get("additionalProperties"), at)?;
        node.unevaluated_properties = self.child(get("unevaluatedProperties"), at)?;
        node.property_names = self.child(get("propertyNames"), at)?;
        node.dependent_schemas = self.named(get("dependentSchemas"), at)?;
        node.dependent_schemas.extend(self.named(keywords.get("dependencies"), at)?);
        Ok(node)
    }
}

/// Reads the keywords that hold no schemas.
fn read_plain_keywords(node: &mut Node, keywords: &Map<String, Value>, draft: Draft) {
    let get = |name: &str| keywords.get(name).filter(|_| draft.is_known_keyword(name));
    node.types = get("type").map(|types| {
        let names = types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice);
        let types = names.iter().filter_map(|name| name.as_str()?.parse::<JsonType>().ok());
        types.fold(JsonTypeSet::empty(), JsonTypeSet::insert)
    });
    node.values = get("enum").and_then(Value::as_array).cloned();
    if let Some(constant) = get("const") {
        let is_listed = node.values.as_ref().is_none_or(|values| values.contains(constant));
        node.values = Some(Vec::from_iter(is_listed.then(|| constant.clone())));
    }
    node.limits.extend(LIMITS.iter().filter_map(|&name| Some((name, get(name)?.as_f64()?))));
    // In draft 4 these two are flags on the inclusive limits.
    for (flag, limit) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag).is_some_and(|it| it == true)
            && let Some(limit) = node.limits.remove(limit)
        {
            node.limits.insert(flag, limit);
        }
    }
    node.pattern = get("pattern").and_then(Value::as_str).map(str::to_owned);
    node.has_unique_items = get("uniqueItems").is_some_and(|it| it == true);
    node.required = strings(get("required")).collect();
    for (name, others) in
        members(get("dependentRequired")).chain(members(keywords.get("dependencies")))
    {
        node.dependent_required.extend(strings(Some(others)).map(|other| (name.clone(), other)));
    }
}

fn members(object: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    object.and_then(Value::as_object).into_iter().flatten()
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = String> {
    let items = list.and_then(Value::as_array).into_iter().flatten();
    items.filter_map(|item| Some(item.as_str()?.to_owned()))
}
