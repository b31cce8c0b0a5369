//! Avro's rules of schema resolution: whether a reader can read all that a writer may write.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::{Avro, Field, Name, Type, TypeIndex, by_name, split_name};
use crate::schema::Findings;

struct Comparison<'a> {
    reader: &'a Avro,
    writer: &'a Avro,
    findings: &'a mut Findings,
    /// The pairs of records that were compared, or are being compared. The latter count as
    /// compatible meanwhile, which ends the recursion.
    visited: IndexSet<(TypeIndex, TypeIndex)>,
}

impl Avro {
    pub(in crate::schema) fn compare(&self, writer: &Self, findings: &mut Findings) {
        let mut comparison =
            Comparison { reader: self, writer, findings, visited: IndexSet::new() };
        comparison.compare(self.root, writer.root);
    }
}

impl Comparison<'_> {
    fn compare(&mut self, reader: TypeIndex, writer: TypeIndex) {
        if self.findings.enter() {
            self.compare_types(reader, writer);
            self.findings.leave();
        }
    }

    fn compare_types(&mut self, reader: TypeIndex, writer: TypeIndex) {
        use Type::*;
        let (reader_type, writer_type) = (&self.reader.types[reader], &self.writer.types[writer]);
        match (reader_type, writer_type) {
            (_, Union(branches)) => {
                for &branch in branches {
                    self.compare(reader, branch);
                }
            }
            (Union(branches), _) => self.find_branch(branches, writer),
            _ if !is_same_kind(reader_type, writer_type) => self.findings.report(format_args!(
                "the reader's type {reader_type} cannot read the writer's type {writer_type}"
            )),
            (Array(reader), Array(writer)) | (Map(reader), Map(writer)) => {
                self.compare(*reader, *writer);
            }
            (Fixed { size, .. }, Fixed { size: written, .. }) if size != written => {
                self.findings.report(format_args!(
                    "{reader_type} has {size} bytes in the reader, and {written} in the writer"
                ));
            }
            (Enum { symbols, has_default: false, .. }, Enum { symbols: written, .. }) => {
                self.compare_symbols(symbols, written);
            }
            (Record { fields, .. }, Record { fields: written, .. })
                if self.visited.insert((reader, writer)) =>
            {
                self.compare_fields(fields, written);
            }
            _ => {}
        }
    }

    /// One branch of the reader's union must read the writer's type.
    fn find_branch(&mut self, branches: &[TypeIndex], writer: TypeIndex) {
        let writer_type = &self.writer.types[writer];
        if !self.findings.spend(branches.len()) {
            return;
        }
        let types = &self.reader.types;
        let mut candidates = branches.iter().filter(|&&it| is_same_kind(&types[it], writer_type));
        let Some(&last) = candidates.next_back() else {
            let problem = format_args!("the reader's union has no branch for {writer_type}");
            return self.findings.report(problem);
        };
        for &candidate in candidates {
            let (mark, visited) = (self.findings.mark(), self.visited.len());
            self.compare(candidate, writer);
            if !self.findings.has_any_since(mark) {
                return;
            }
            self.findings.forget_since(mark);
            self.visited.truncate(visited);
        }
        self.compare(last, writer);
    }

    fn compare_symbols(&mut self, known: &[String], written: &[String]) {
        if !self.findings.spend(known.len() + written.len()) {
            return;
        }
        let known = BTreeSet::from_iter(known);
        for symbol in written.iter().filter(|symbol| !known.contains(symbol)) {
            let problem = format_args!("the reader's enum lacks {symbol}, and has no default");
            self.findings.report(problem);
        }
    }

    fn compare_fields(&mut self, fields: &[Field], written: &[Field]) {
        if !self.findings.spend(fields.len() + written.len()) {
            return;
        }
        let written = by_name(written);
        for field in fields {
            let names = [&field.name].into_iter().chain(&field.aliases);
            let sources = BTreeSet::from_iter(names.filter(|it| written.contains_key(it.as_str())));
            self.findings.push_name(&field.name);
            match Vec::from_iter(sources)[..] {
                [source] => self.compare(field.type_index, written[source.as_str()].type_index),
                [] if self.reader.has_usable_default(field) => {}
                [] if field.default.is_some() => self.findings.report(
                    "the writer lacks this field, and the reader's default is not of its type",
                ),
                [] => self
                    .findings
                    .report("the writer lacks this field, and the reader has no default for it"),
                _ => self.findings.report("the field's aliases match several of the writer's"),
            }
            self.findings.pop_name();
        }
    }
}

/// Whether the two types match before their contents are compared.
fn is_same_kind(reader: &Type, writer: &Type) -> bool {
    use Type::*;
    match (reader, writer) {
        (Long, Int) | (Float, Int | Long) | (Double, Int | Long | Float) => true,
        (Bytes { .. }, String) | (String, Bytes { .. }) => true,
        _ => {
            let names = reader.name().zip(writer.name());
            reader.keyword() == writer.keyword() && names.is_none_or(|(a, b)| answers_to(a, b))
        }
    }
}

/// Namespaces may differ. An alias must be the writer's full name.
fn answers_to(reader: &Name, writer: &Name) -> bool {
    split_name(&reader.full).1 == split_name(&writer.full).1
        || reader.aliases.contains(&writer.full)
}
