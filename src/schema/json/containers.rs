//! The part of the comparison that steps into arrays and objects.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cases::{At, Case, cases};
use super::compatibility::Comparison;
use super::graph::ANYTHING;

const OPEN_OBJECT: &str = "the reader restricts this property, and the writer's object is open, so \
                           it may send anything under that name; with additionalProperties false \
                           in the writer, a property can be added";

impl<'a> Comparison<'a> {
    pub(super) fn check_array(&mut self, reader: At<'a>, case: &Case<'a>) {
        let item = |node: At<'a>, position: usize| {
            node.to(node.prefix_items.get(position).copied().unwrap_or(node.items))
        };
        let nodes = || case.nodes.iter().chain([&reader]);
        // The last position stands for all later ones.
        let last = nodes().map(|node| node.prefix_items.len()).max().unwrap_or(0);
        let length = case.value.and_then(Value::as_array).map(Vec::len);
        let mut longest = length.or(case.lowest("maxItems").map(|it| it as usize));
        for position in (0..=last).take(longest.unwrap_or(usize::MAX)) {
            let written = Vec::from_iter(case.nodes.iter().map(|&node| item(node, position)));
            if self.is_impossible(&written) {
                longest = Some(position);
                break;
            }
            let name = if position == last { "[]".to_owned() } else { format!("[{position}]") };
            self.compare_part(&name, item(reader, position), &written);
        }
        self.check_size(reader, case, ["minItems", "maxItems"], (length, longest));
        let is_unique = longest.is_some_and(|it| it <= 1)
            || case.nodes.iter().any(|node| node.has_unique_items);
        self.require(is_unique || !reader.has_unique_items, "uniqueItems", true);

        if let Some(contains) = reader.contains {
            let counts = |node: At<'a>| {
                ["minContains", "maxContains"].map(|it| node.limits.get(it).copied())
            };
            let is_kept = case.nodes.iter().any(|&node| {
                let own = node.contains.filter(|_| counts(node) == counts(reader));
                own.is_some_and(|own| self.are_alike(reader.to(contains), node.to(own)))
            });
            self.require(is_kept, "a rule under", "contains");
        }
    }

    pub(super) fn check_object(&mut self, reader: At<'a>, case: &Case<'a>) {
        let node = reader.node();
        for name in node.required.iter().filter(|name| !case.requires(name)) {
            self.findings.push_name(name);
            self.findings
                .report("the reader requires this property, and the writer may leave it out");
            self.findings.pop_name();
        }
        let written = case.nodes.iter().flat_map(|node| node.node().properties.keys());
        let names = BTreeSet::from_iter(node.properties.keys().chain(written));
        if !self.findings.spend(names.len()) {
            return;
        }
        for &name in &names {
            self.check_property(reader, case, name);
        }
        self.check_other_properties(reader, case);

        let required = BTreeSet::from_iter(case.nodes.iter().flat_map(|it| &it.node().required));
        let closed = case.nodes.iter().filter(|&&node| self.is_closed(node));
        let most = closed.map(|node| node.properties.len()).min();
        self.check_size(
            reader,
            case,
            ["minProperties", "maxProperties"],
            (Some(required.len()), most),
        );
        if node.property_names != ANYTHING {
            let written = Vec::from_iter(case.nodes.iter().map(|it| it.to(it.property_names)));
            self.compare_part("propertyNames", reader.to(node.property_names), &written);
        }
        self.check_dependencies(reader, case);
    }

    fn check_property(&mut self, reader: At<'a>, case: &Case<'a>, name: &str) {
        let written = self.written_property(case, name);
        // Where a pattern cannot be tried, the reader is taken to apply it.
        for schema in self.property(reader, name, true) {
            if !written.is_empty() {
                self.compare_part(name, schema, &written);
            } else if !self.holds(|this| this.compare(schema, &[])) {
                self.findings.push_name(name);
                self.findings.report(OPEN_OBJECT);
                self.findings.pop_name();
            }
        }
    }

    /// The properties that neither side names. One of the writer's nodes must restrict them enough.
    fn check_other_properties(&mut self, reader: At<'a>, case: &Case<'a>) {
        let node = reader.node();
        let patterns = node.pattern_properties.iter().map(|(pattern, &it)| (Some(pattern), it));
        for (pattern, schema) in patterns.chain([(None, node.additional_properties)]) {
            let schema = reader.to(schema);
            let restricts = |this: &mut Self, writer: At<'a>| {
                if let Some(&same) = pattern.and_then(|it| writer.pattern_properties.get(it)) {
                    return this.includes(schema, writer.to(same));
                }
                // A name that matches one of the reader's own patterns is not an additional one.
                let is_shared =
                    |it: &String| pattern.is_none() && node.pattern_properties.contains_key(it);
                let own = writer.node().pattern_properties.iter().filter(|(it, _)| !is_shared(it));
                let mut own = own.map(|(_, &index)| index).chain([writer.additional_properties]);
                own.all(|index| this.includes(schema, writer.to(index)))
            };
            if !self.holds(|this| this.compare(schema, &[]))
                && !case.nodes.iter().any(|&writer| restricts(self, writer))
            {
                let keyword = pattern.map_or("additionalProperties", String::as_str);
                self.findings.report(format_args!(
                    "the writer may send further properties, which the reader's {keyword} refuses"
                ));
            }
        }
    }

    fn check_dependencies(&mut self, reader: At<'a>, case: &Case<'a>) {
        let is_absent = |this: &mut Self, name: &str| {
            let written = this.written_property(case, name);
            this.is_impossible(&written)
        };
        for pair @ (name, other) in &reader.node().dependent_required {
            let is_kept = case.requires(other)
                || case.nodes.iter().any(|node| node.dependent_required.contains(pair))
                || is_absent(self, name);
            self.require(is_kept, "the dependency", format_args!("of {name} on {other}"));
        }
        for (name, &schema) in &reader.node().dependent_schemas {
            let schema = reader.to(schema);
            let mut own =
                case.nodes.iter().filter_map(|it| Some(it.to(*it.dependent_schemas.get(name)?)));
            if !is_absent(self, name) && !own.any(|own| self.includes(schema, own)) {
                self.check(schema, case);
            }
        }
    }

    fn compare_part(&mut self, name: &str, reader: At<'a>, writers: &[At<'a>]) {
        let writers = Vec::from_iter(writers.iter().copied().filter(|it| !it.is_anything()));
        self.findings.push_name(name);
        self.compare(reader, &writers);
        self.findings.pop_name();
    }

    /// The schemas that the property `name` is known to match in `case`.
    pub(super) fn written_property(&mut self, case: &Case<'a>, name: &str) -> Vec<At<'a>> {
        case.nodes.iter().flat_map(|&node| self.property(node, name, false)).collect()
    }

    /// The schemas that `node` applies to the property `name`. With `includes_doubtful`, also those
    /// that depend on a pattern which cannot be tried.
    fn property(&mut self, node: At<'a>, name: &str, includes_doubtful: bool) -> Vec<At<'a>> {
        let mut schemas = Vec::from_iter(node.properties.get(name).copied());
        let mut is_additional = schemas.is_empty();
        for (pattern, &schema) in &node.node().pattern_properties {
            let matches = self.matches(pattern, name);
            is_additional &= !matches.unwrap_or(!includes_doubtful);
            schemas.extend(matches.unwrap_or(includes_doubtful).then_some(schema));
        }
        schemas.extend(is_additional.then_some(node.additional_properties));
        schemas.into_iter().filter(|&it| it != ANYTHING).map(|it| node.to(it)).collect()
    }

    fn is_closed(&mut self, node: At<'a>) -> bool {
        node.pattern_properties.is_empty()
            && self.is_impossible(&[node.to(node.additional_properties)])
    }

    fn is_impossible(&mut self, schemas: &[At<'a>]) -> bool {
        cases(schemas, self.findings).is_empty()
    }
}
