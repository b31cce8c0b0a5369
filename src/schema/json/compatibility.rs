//! Whether a reader's JSON Schema accepts every value that a writer's allows.
//!
//! In general that cannot be decided in reasonable time. So this looks for a proof, keyword by
//! keyword, and where it finds none the change counts as incompatible.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::cases::{At, Case, Kind, are_equal, cases};
use super::graph::{Node, ROOT};
use super::{JsonSchema, MAX_REGEX_BYTES};
use crate::schema::Findings;

/// What compiling a pattern counts for, against the limit on the work.
const STEPS_PER_PATTERN: usize = 2000;

pub(super) struct Comparison<'a> {
    pub(super) findings: &'a mut Findings,
    /// Each reader's node with the writer's nodes that it was compared with, or is being compared
    /// with. The latter count as compatible meanwhile, which ends the recursion.
    visited: IndexSet<Vec<*const Node>>,
    patterns: BTreeMap<&'a str, Option<Regex>>,
}

impl JsonSchema {
    pub(in crate::schema) fn compare(&self, writer: &Self, findings: &mut Findings) {
        let mut comparison =
            Comparison { findings, visited: IndexSet::new(), patterns: BTreeMap::new() };
        comparison.compare(At(&self.graph, ROOT), &[At(&writer.graph, ROOT)]);
    }
}

impl<'a> Comparison<'a> {
    /// Reports what `reader` refuses of the values that match all of `writers`.
    pub(super) fn compare(&mut self, reader: At<'a>, writers: &[At<'a>]) {
        // A node that recursion lists twice would make a longer key on each round, without end.
        let mut writers = writers.to_vec();
        writers.sort_by_key(|it| it.1);
        writers.dedup_by_key(|it| it.1);
        let key = [reader].iter().chain(&writers).map(|it| &raw const *it.node()).collect();
        if reader.is_anything() || !self.visited.insert(key) {
            return;
        }
        let mark = self.findings.mark();
        for case in cases(&writers, self.findings) {
            self.check(reader, &case);
            if self.findings.has_any_since(mark) {
                break;
            }
        }
    }

    /// Whether `attempt` finds no problem. If it finds some, they are not reported.
    pub(super) fn holds(&mut self, attempt: impl FnOnce(&mut Self)) -> bool {
        let (mark, visited) = (self.findings.mark(), self.visited.len());
        attempt(self);
        let holds = !self.findings.has_any_since(mark);
        if !holds {
            self.findings.forget_since(mark);
            self.visited.truncate(visited);
        }
        holds
    }

    pub(super) fn includes(&mut self, outer: At<'a>, inner: At<'a>) -> bool {
        self.holds(|this| this.compare(outer, &[inner]))
    }

    pub(super) fn are_alike(&mut self, one: At<'a>, other: At<'a>) -> bool {
        self.includes(one, other) && self.includes(other, one)
    }

    /// `None` if the pattern needs more than this engine has, such as a lookahead.
    pub(super) fn matches(&mut self, pattern: &'a str, text: &str) -> Option<bool> {
        let steps = if self.patterns.contains_key(pattern) { 1 } else { STEPS_PER_PATTERN };
        if !self.findings.spend(steps) {
            return None;
        }
        let compile = || RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build().ok();
        Some(self.patterns.entry(pattern).or_insert_with(compile).as_ref()?.is_match(text))
    }

    pub(super) fn check(&mut self, reader: At<'a>, case: &Case<'a>) {
        if !self.findings.enter() {
            return;
        }
        if case.kind.is_allowed_by(&reader) {
            self.check_values(reader, case);
            match case.kind {
                Kind::Null | Kind::Boolean => {}
                Kind::Integer | Kind::Fraction => self.check_number(reader, case),
                Kind::String => self.check_string(reader, case),
                Kind::Array => self.check_array(reader, case),
                Kind::Object => self.check_object(reader, case),
            }
            self.check_applied(reader, case);
        } else if reader.types.is_some_and(|types| types.is_empty()) {
            self.findings.report("the writer may send this, and the reader forbids it");
        } else {
            let kind = case.kind.described();
            self.findings
                .report(format_args!("the writer may send {kind}, which the reader refuses"));
        }
        self.findings.leave();
    }

    fn check_values(&mut self, reader: At<'a>, case: &Case<'a>) {
        let Some(values) = &reader.values else { return };
        self.findings.spend(values.len() / 8);
        let has = |value: &Value| values.iter().any(|own| are_equal(own, value));
        match (case.value, case.kind) {
            (Some(value), _) if has(value) => {}
            (Some(value), _) => {
                self.findings.report(format_args!("the reader's enum or const lacks {value}"));
            }
            (None, Kind::Null) if has(&Value::Null) => {}
            (None, Kind::Boolean) if has(&true.into()) && has(&false.into()) => {}
            (None, _) => {
                self.findings.report("the reader has an enum or const, and the writer none")
            }
        }
    }

    fn check_number(&mut self, reader: At<'a>, case: &Case<'a>) {
        let value = case.value.and_then(Value::as_f64);
        let is_integer = case.kind == Kind::Integer;
        // An upper limit is a lower one for the negated numbers.
        for (sign, inclusive, exclusive) in
            [(1.0, "minimum", "exclusiveMinimum"), (-1.0, "maximum", "exclusiveMaximum")]
        {
            let tightest = |keyword| case.limits(keyword).map(|it| it * sign).reduce(f64::max);
            let mut at_least =
                value.map(|it| it * sign).into_iter().chain(tightest(inclusive)).reduce(f64::max);
            let above = tightest(exclusive);
            if is_integer {
                let lowest = [at_least.map(f64::ceil), above.map(|it| it.floor() + 1.0)];
                at_least = lowest.into_iter().flatten().reduce(f64::max);
            }
            for keyword in [inclusive, exclusive] {
                let Some(limit) = reader.limits.get(keyword).map(|it| it * sign) else { continue };
                let is_kept = above >= Some(limit)
                    || at_least > Some(limit)
                    || (at_least == Some(limit) && keyword == inclusive);
                self.require(is_kept, keyword, limit * sign);
            }
        }
        if let Some(&step) = reader.limits.get("multipleOf") {
            let mut steps = case.limits("multipleOf").chain(value).chain(is_integer.then_some(1.0));
            self.require(steps.any(|own| (own / step).fract() == 0.0), "multipleOf", step);
        }
    }

    fn check_string(&mut self, reader: At<'a>, case: &Case<'a>) {
        let text = case.value.and_then(Value::as_str);
        let length = text.map(|text| text.chars().count());
        self.check_size(reader, case, ["minLength", "maxLength"], (length, length));
        if let Some(pattern) = &reader.node().pattern {
            let is_kept = case.nodes.iter().any(|node| node.pattern.as_ref() == Some(pattern))
                || text.is_some_and(|text| self.matches(pattern, text) == Some(true));
            self.require(is_kept, "pattern", pattern);
        }
    }

    /// `known` are the least and the greatest size that follow from other keywords.
    pub(super) fn check_size(
        &mut self,
        reader: At<'a>,
        case: &Case<'a>,
        [min, max]: [&str; 2],
        known: (Option<usize>, Option<usize>),
    ) {
        if let Some(&limit) = reader.limits.get(min) {
            let least = case.highest(min).unwrap_or(0.0).max(known.0.unwrap_or(0) as f64);
            self.require(least >= limit, min, limit);
        }
        if let Some(&limit) = reader.limits.get(max) {
            let mut greatest = case.lowest(max).into_iter().chain(known.1.map(|it| it as f64));
            self.require(greatest.any(|size| size <= limit), max, limit);
        }
    }

    pub(super) fn require(&mut self, is_kept: bool, keyword: &str, value: impl std::fmt::Display) {
        if !is_kept {
            let problem =
                format_args!("the reader has {keyword} {value}, which the writer may break");
            self.findings.report(problem);
        }
    }

    /// The keywords that apply other schemas to the same value.
    fn check_applied(&mut self, reader: At<'a>, case: &Case<'a>) {
        let node = reader.node();
        for &inner in &node.all_of {
            self.check(reader.to(inner), case);
        }
        if !node.any_of.is_empty() {
            self.find_branch(reader, &node.any_of, case);
        }
        if !node.one_of.is_empty()
            && let Some(found) = self.find_branch(reader, &node.one_of, case)
        {
            let mut others = node.one_of.iter().enumerate().filter(|&(at, _)| at != found);
            // If all values match a branch that none can match, then the case has no values.
            if !others.all(|(_, &other)| self.never_matches(reader.to(other), case))
                && !self.never_matches(reader.to(node.one_of[found]), case)
            {
                self.findings.report("a value of the writer may match two branches of oneOf");
            }
        }
        if let Some(not) = node.not
            && !self.never_matches(reader.to(not), case)
        {
            self.findings.report("the writer may send what the reader's \"not\" forbids");
        }
        if let Some(condition) = node.condition {
            self.check_condition(condition.map(|index| reader.to(index)), case);
        }
    }

    /// The position of a branch that accepts the whole case. If there is none, this reports why the
    /// likeliest one does not.
    fn find_branch(&mut self, at: At<'a>, branches: &[usize], case: &Case<'a>) -> Option<usize> {
        let found = branches.iter().position(|&it| self.holds(|this| this.check(at.to(it), case)));
        if found.is_none() {
            let likely = branches.iter().find(|&&it| !self.is_apart(at.to(it), case));
            let mark = self.findings.mark();
            self.check(at.to(*likely.unwrap_or(&branches[0])), case);
            if !self.findings.has_any_since(mark) {
                self.findings
                    .report("no branch of the reader accepts all that the writer may send");
            }
        }
        found
    }

    fn check_condition(&mut self, [test, then, otherwise]: [At<'a>; 3], case: &Case<'a>) {
        let is_implied = |this: &mut Self, node: At<'a>| {
            let Some(own) = node.condition.map(|it| it.map(|index| node.to(index))) else {
                return false;
            };
            this.are_alike(test, own[0])
                && this.includes(then, own[1])
                && this.includes(otherwise, own[2])
        };
        if case.nodes.iter().any(|&node| is_implied(self, node)) {
            return;
        }
        if !self.never_matches(test, case) {
            self.check(then, case);
        }
        if !self.holds(|this| this.check(test, case)) {
            self.check(otherwise, case);
        }
    }

    fn never_matches(&mut self, schema: At<'a>, case: &Case<'a>) -> bool {
        self.is_apart(schema, case) || case.excluded.iter().any(|&it| self.includes(it, schema))
    }

    /// Whether the kind of value, a constant, or a required property tells `schema` from `case`.
    fn is_apart(&mut self, schema: At<'a>, case: &Case<'a>) -> bool {
        cases(&[schema], self.findings).iter().all(|other| {
            differ(case, other)
                || (case.kind == Kind::Object
                    && (self.lacks_required(case, other) || self.lacks_required(other, case)))
        })
    }

    /// Whether `case` requires a property that `other` forbids, or allows only with other values.
    fn lacks_required(&mut self, case: &Case<'a>, other: &Case<'a>) -> bool {
        case.nodes.iter().flat_map(|node| &node.node().required).any(|name| {
            let own = cases(&self.written_property(case, name), self.findings);
            let others = cases(&self.written_property(other, name), self.findings);
            self.findings.spend(own.len() * others.len() / 8)
                && own.iter().all(|one| others.iter().all(|other| differ(one, other)))
        })
    }
}

fn differ(one: &Case<'_>, other: &Case<'_>) -> bool {
    one.kind != other.kind || one.value.zip(other.value).is_some_and(|(a, b)| !are_equal(a, b))
}
