//! Prints a compiled file as text, without its comments.
//!
//! Invariant: messages keep their order, also among the hidden ones that map fields stand for. A
//! record names its message by position.

use std::fmt::Display;
use std::ops::Range;

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{
    DynamicMessage, EnumDescriptor, ExtensionDescriptor, FieldDescriptor, FileDescriptor, Kind,
    MessageDescriptor, ServiceDescriptor, Syntax,
};

use super::options::{self, quoted};

struct Printer<'a> {
    file: &'a FileDescriptor,
    /// Whether to sort imports, fields and the values of enums.
    normalize: bool,
    text: String,
    indent: usize,
}

pub(super) fn file(file: &FileDescriptor, normalize: bool) -> String {
    let mut printer = Printer { file, normalize, text: String::new(), indent: 0 };
    printer.file();
    printer.text
}

impl Printer<'_> {
    fn file(&mut self) {
        let file = self.file;
        let syntax = if file.syntax() == Syntax::Proto3 { "proto3" } else { "proto2" };
        self.line(format_args!("syntax = \"{syntax}\";"));
        if !file.package_name().is_empty() {
            self.line(format_args!("package {};", file.package_name()));
        }
        let proto = file.file_descriptor_proto();
        let mut imports = Vec::from_iter(proto.dependency.iter().zip(0..).map(|(name, index)| {
            let public = if proto.public_dependency.contains(&index) { "public " } else { "" };
            format!("import {public}{};", quoted(name))
        }));
        if self.normalize {
            imports.sort();
        }
        for import in imports {
            self.line(import);
        }
        self.option_lines(&file.options());
        let groups = Vec::from_iter(file.extensions().filter_map(|it| group_of_extension(&it)));
        for message in file.messages().filter(|message| !groups.contains(message)) {
            self.text.push('\n');
            self.message(&message);
        }
        for enumeration in file.enums() {
            self.text.push('\n');
            self.enumeration(&enumeration);
        }
        for extension in file.extensions() {
            self.extension(&extension, file.package_name());
        }
        for service in file.services() {
            self.text.push('\n');
            self.service(&service);
        }
    }

    fn message(&mut self, message: &MessageDescriptor) {
        self.open(format_args!("message {}", message.name()));
        self.message_body(message);
        self.close();
    }

    fn message_body(&mut self, message: &MessageDescriptor) {
        self.option_lines(&message.options());
        self.reserved(message.reserved_ranges().map(widen), message.reserved_names());
        for range in message.extension_ranges() {
            self.line(format_args!("extensions {};", numbers(widen(range))));
        }
        let declared = message.descriptor_proto().field.iter();
        let mut fields =
            Vec::from_iter(declared.filter_map(|it| message.get_field(it.number() as u32)));
        let is_implied = |it: &FieldDescriptor| it.is_map() || it.is_group();
        let implied = fields.iter().filter(|it| is_implied(it));
        let mut implied = Vec::from_iter(implied.filter_map(|it| it.kind().as_message().cloned()));
        // Sorting the fields would reorder the messages that they stand for.
        if self.normalize && implied.len() <= 1 {
            fields.sort_by_key(FieldDescriptor::number);
        }
        implied.extend(message.child_extensions().filter_map(|it| group_of_extension(&it)));

        let mut children = message.child_messages();
        let mut printed_oneofs = std::collections::BTreeSet::new();
        for field in &fields {
            let oneof = field.containing_oneof().filter(|oneof| !oneof.is_synthetic());
            match oneof {
                Some(oneof) if printed_oneofs.insert(oneof.name().to_owned()) => {
                    self.open(format_args!("oneof {}", oneof.name()));
                    self.option_lines(&oneof.options());
                    let mut members = Vec::from_iter(oneof.fields());
                    if self.normalize {
                        members.sort_by_key(FieldDescriptor::number);
                    }
                    for member in &members {
                        self.field(member, "");
                    }
                    self.close();
                }
                Some(_) => {}
                None => {
                    if let Some(own) = field.kind().as_message().filter(|_| is_implied(field)) {
                        self.children(children.by_ref().take_while(|it| it != own), &implied);
                    }
                    self.field(field, self.label(field.field_descriptor_proto()));
                }
            }
        }
        self.children(children, &implied);
        for enumeration in message.child_enums() {
            self.enumeration(&enumeration);
        }
        for extension in message.child_extensions() {
            self.extension(&extension, message.full_name());
        }
    }

    fn children(
        &mut self,
        children: impl Iterator<Item = MessageDescriptor>,
        implied: &[MessageDescriptor],
    ) {
        for child in children.filter(|child| !child.is_map_entry() && !implied.contains(child)) {
            self.message(&child);
        }
    }

    fn label(&self, field: &FieldDescriptorProto) -> &'static str {
        match field.label() {
            Label::Repeated => "repeated ",
            Label::Required => "required ",
            Label::Optional if self.file.syntax() == Syntax::Proto2 => "optional ",
            Label::Optional if field.proto3_optional() => "optional ",
            Label::Optional => "",
        }
    }

    fn field(&mut self, field: &FieldDescriptor, label: &str) {
        let scope = field.parent_message().full_name();
        let (proto, kind) = (field.field_descriptor_proto(), field.kind());
        self.declaration(label, proto, &kind, &field.options(), scope);
    }

    fn extension(&mut self, extension: &ExtensionDescriptor, scope: &str) {
        let extended = self.name_in(scope, extension.containing_message().full_name());
        self.open(format_args!("extend {extended}"));
        let proto = extension.field_descriptor_proto();
        self.declaration(self.label(proto), proto, &extension.kind(), &extension.options(), scope);
        self.close();
    }

    fn declaration(
        &mut self,
        label: &str,
        field: &FieldDescriptorProto,
        kind: &Kind,
        options: &DynamicMessage,
        scope: &str,
    ) {
        let (name, number) = (field.name(), field.number());
        let mut options = options::list(options);
        match (&field.default_value, field.r#type()) {
            (Some(text), Type::String) => options.push(format!("default = {}", quoted(text))),
            // A descriptor holds this one with its escapes.
            (Some(text), Type::Bytes) => options.push(format!("default = \"{text}\"")),
            (Some(text), _) => options.push(format!("default = {text}")),
            (None, _) => {}
        }
        if let Some(json_name) = field.json_name.as_ref().filter(|&it| *it != camel_case(name)) {
            options.push(format!("json_name = {}", quoted(json_name)));
        }
        let options = bracketed(&options);
        match kind {
            Kind::Message(entry) if entry.is_map_entry() => {
                let key = self.type_in(scope, &entry.map_entry_key_field().kind());
                let value = self.type_in(scope, &entry.map_entry_value_field().kind());
                self.line(format_args!("map<{key}, {value}> {name} = {number}{options};"));
            }
            Kind::Message(group) if field.r#type() == Type::Group && is_child(group, scope) => {
                self.open(format_args!("{label}group {} = {number}{options}", group.name()));
                self.message_body(group);
                self.close();
            }
            _ => {
                let kind = self.type_in(scope, kind);
                self.line(format_args!("{label}{kind} {name} = {number}{options};"));
            }
        }
    }

    fn enumeration(&mut self, enumeration: &EnumDescriptor) {
        self.open(format_args!("enum {}", enumeration.name()));
        self.option_lines(&enumeration.options());
        let reserved = enumeration.reserved_ranges();
        let reserved = reserved.map(|it| i64::from(*it.start())..i64::from(*it.end()) + 1);
        self.reserved(reserved, enumeration.reserved_names());
        let declared = enumeration.enum_descriptor_proto().value.iter();
        let mut values =
            Vec::from_iter(declared.filter_map(|it| enumeration.get_value_by_name(it.name())));
        // The first value is the default, so it stays first.
        if let Some(rest) = values.get_mut(1..).filter(|_| self.normalize) {
            rest.sort_by_key(|value| value.number());
        }
        for value in values {
            let options = bracketed(&options::list(&value.options()));
            self.line(format_args!("{} = {}{options};", value.name(), value.number()));
        }
        self.close();
    }

    fn service(&mut self, service: &ServiceDescriptor) {
        self.open(format_args!("service {}", service.name()));
        self.option_lines(&service.options());
        for method in service.methods() {
            let side = |message: MessageDescriptor, is_stream| {
                let stream = if is_stream { "stream " } else { "" };
                format!("({stream}.{})", message.full_name())
            };
            let input = side(method.input(), method.is_client_streaming());
            let output = side(method.output(), method.is_server_streaming());
            self.open(format_args!("rpc {}{input} returns {output}", method.name()));
            self.option_lines(&method.options());
            self.close();
        }
        self.close();
    }

    fn reserved<'n>(
        &mut self,
        ranges: impl Iterator<Item = Range<i64>>,
        names: impl Iterator<Item = &'n str>,
    ) {
        for item in ranges.map(numbers).chain(names.map(quoted)) {
            self.line(format_args!("reserved {item};"));
        }
    }

    fn type_in(&self, scope: &str, kind: &Kind) -> String {
        match kind {
            Kind::Message(message) => self.name_in(scope, message.full_name()),
            Kind::Enum(enumeration) => self.name_in(scope, enumeration.full_name()),
            scalar => format!("{scalar:?}").to_lowercase(),
        }
    }

    /// A type's name as it is written in `scope`. Only a capitalized name that is declared in `scope`
    /// itself or at the top of this file is shortened, and only if nothing hides it.
    fn name_in(&self, scope: &str, full: &str) -> String {
        let (parent, short) = full.rsplit_once('.').unwrap_or(("", full));
        let pool = self.file.parent_pool();
        let mut outer = scope;
        while short.starts_with(char::is_uppercase) {
            if outer == parent {
                return short.to_owned();
            }
            let Some(message) = pool.get_message_by_name(outer) else { break };
            let rival = format!("{outer}.{short}");
            let is_hidden = pool.get_message_by_name(&rival).is_some()
                || pool.get_enum_by_name(&rival).is_some()
                || message.get_field_by_name(short).is_some();
            if is_hidden {
                break;
            }
            outer = outer.rsplit_once('.').map_or("", |(rest, _)| rest);
        }
        format!(".{full}")
    }

    fn option_lines(&mut self, options: &DynamicMessage) {
        for option in options::list(options) {
            self.line(format_args!("option {option};"));
        }
    }

    fn open(&mut self, head: impl Display) {
        self.line(format_args!("{head} {{"));
        self.indent += 1;
    }

    fn close(&mut self) {
        self.indent -= 1;
        self.line('}');
    }

    fn line(&mut self, line: impl Display) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.indent));
    }
}

/// A descriptor could name any message as a group, even the one that holds it.
fn is_child(message: &MessageDescriptor, scope: &str) -> bool {
    message.full_name().rsplit_once('.').map_or("", |(parent, _)| parent) == scope
}

fn group_of_extension(extension: &ExtensionDescriptor) -> Option<MessageDescriptor> {
    extension.kind().as_message().filter(|_| extension.is_group()).cloned()
}

fn widen(range: Range<u32>) -> Range<i64> {
    range.start.into()..range.end.into()
}

fn numbers(Range { start, end }: Range<i64>) -> String {
    if end == start + 1 { start.to_string() } else { format!("{start} to {}", end - 1) }
}

fn bracketed(options: &[String]) -> String {
    if options.is_empty() { String::new() } else { format!(" [{}]", options.join(", ")) }
}

/// The JSON name that a field has by default.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut characters = word.chars();
        camel.extend(characters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(characters);
    }
    camel
}
