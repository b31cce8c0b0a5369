//! Which changes to a Protobuf file let a reader read all that a writer may write.
//!
//! Fields are matched by number, so they may be added, removed and renamed, and enums may change
//! freely. A record names its message, so the reader must have each of the writer's.

use std::collections::{BTreeMap, BTreeSet};

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};

use super::Protobuf;
use crate::schema::Findings;

struct Comparison<'a> {
    findings: &'a mut Findings,
    /// The writer's messages that are compared already or wait for it, by their full names.
    seen: BTreeSet<String>,
    /// Pairs of a reader's message and a writer's. Fields add those of imported files.
    waiting: Vec<(MessageDescriptor, MessageDescriptor)>,
}

impl Protobuf {
    pub(in crate::schema) fn compare(&self, writer: &Self, findings: &mut Findings) {
        let (package, written) = (self.0.package_name(), writer.0.package_name());
        if package != written {
            let problem =
                format!("the reader's package is {package:?}, and the writer's {written:?}");
            return findings.report(problem);
        }
        let mut comparison = Comparison { findings, seen: BTreeSet::new(), waiting: Vec::new() };
        let mut declared = Vec::from_iter(writer.0.messages());
        while let Some(message) = declared.pop() {
            declared.extend(message.child_messages().filter(|child| !child.is_map_entry()));
            match self.0.parent_pool().get_message_by_name(message.full_name()) {
                Some(own) => comparison.enqueue(own, message),
                None => {
                    let problem = format!("the reader lacks the message {}", message.full_name());
                    comparison.findings.report(problem);
                }
            }
        }
        while let Some((reader, writer)) = comparison.waiting.pop() {
            comparison.findings.push_name(writer.name());
            comparison.compare_messages(&reader, &writer);
            comparison.findings.pop_name();
        }
    }
}

impl Comparison<'_> {
    fn enqueue(&mut self, reader: MessageDescriptor, writer: MessageDescriptor) {
        if self.seen.insert(writer.full_name().to_owned()) {
            self.waiting.push((reader, writer));
        }
    }

    fn report(&mut self, field: &FieldDescriptor, problem: &str) {
        self.findings.push_name(field.name());
        self.findings.report(format_args!("field {} {problem}", field.number()));
        self.findings.pop_name();
    }

    fn compare_messages(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        let oneofs = BTreeSet::from_iter(reader.oneofs().map(|it| it.name().to_owned()));
        for written in writer.fields() {
            let has_its_oneof = oneof_of(&written).is_some_and(|it| oneofs.contains(it.name()));
            match reader.get_field(written.number()) {
                Some(field) => self.compare_fields(&field, &written),
                None if written.is_required() => {
                    self.report(&written, "is required by the writer, and the reader lacks it");
                }
                // The reader could not tell this choice from no choice at all.
                None if has_its_oneof => {
                    self.report(&written, "is in a oneof, and the reader's oneof lacks it");
                }
                None => {}
            }
        }
        for field in reader.fields().filter(FieldDescriptor::is_required) {
            if !writer.get_field(field.number()).is_some_and(|written| written.is_required()) {
                self.report(&field, "is required by the reader, and the writer may leave it out");
            }
        }
        for oneof in reader.oneofs() {
            self.check_oneof(&oneof, writer);
        }
    }

    /// A reader keeps only one field of a oneof, so the writer must be unable to set two of them.
    fn check_oneof(&mut self, oneof: &OneofDescriptor, writer: &MessageDescriptor) {
        let mut by_choice = BTreeMap::new();
        for written in oneof.fields().filter_map(|field| writer.get_field(field.number())) {
            let choice =
                oneof_of(&written).map_or(written.name().to_owned(), |it| it.name().into());
            by_choice.entry(choice).or_insert(written);
        }
        if let [first, second, ..] = Vec::from_iter(by_choice.values())[..] {
            let (other, oneof) = (first.name(), oneof.name());
            let problem =
                format!("shares the oneof {oneof} with {other}, but the writer may set both");
            self.report(second, &problem);
        }
    }

    fn compare_fields(&mut self, field: &FieldDescriptor, written: &FieldDescriptor) {
        let (kind, written_kind) = (field.kind(), written.kind());
        let is_readable = match (&kind, &written_kind) {
            _ if field.is_map() != written.is_map() || field.is_group() != written.is_group() => {
                false
            }
            // A map's entry takes its name from the field, which may be renamed.
            (Kind::Message(own), Kind::Message(other)) => {
                let is_same = field.is_map() || own.full_name() == other.full_name();
                if is_same {
                    self.enqueue(own.clone(), other.clone());
                }
                is_same
            }
            (Kind::Enum(own), Kind::Enum(other)) => own.full_name() == other.full_name(),
            _ => encoding(&kind).is_some() && encoding(&kind) == encoding(&written_kind),
        };
        // Repeated numbers may be packed into one field, which a single number's reader cannot read.
        let is_numeric = !matches!(kind, Kind::String | Kind::Bytes | Kind::Message(_));
        if !is_readable || (is_numeric && field.is_list() != written.is_list()) {
            let (own, other) = (describe(field), describe(written));
            self.report(field, &format!("is {own} in the reader, and {other} in the writer"));
        }
    }
}

/// Not the hidden oneof of a field that is `optional` in proto3.
fn oneof_of(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|oneof| !oneof.is_synthetic())
}

/// Scalars that share an encoding can stand for each other.
fn encoding(kind: &Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool => "varint",
        Kind::Sint32 | Kind::Sint64 => "zigzag",
        Kind::Fixed32 | Kind::Sfixed32 => "fixed32",
        Kind::Fixed64 | Kind::Sfixed64 => "fixed64",
        Kind::String | Kind::Bytes => "bytes",
        Kind::Float => "float",
        Kind::Double => "double",
        Kind::Message(_) | Kind::Enum(_) => return None,
    })
}

fn describe(field: &FieldDescriptor) -> String {
    let label = if field.is_list() { "repeated " } else { "" };
    match field.kind() {
        _ if field.is_map() => "a map".to_owned(),
        Kind::Message(message) => format!("{label}{}", message.full_name()),
        Kind::Enum(enumeration) => format!("{label}enum {}", enumeration.full_name()),
        scalar => format!("{label}{scalar:?}").to_lowercase(),
    }
}
