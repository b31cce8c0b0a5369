//! Prints the options of a file, a message or a field.

use std::fmt::Write;

use prost_reflect::{DynamicMessage, Kind, Value};

/// Each option as `NAME = VALUE`. A repeated one comes once for each of its values.
pub(super) fn list(options: &DynamicMessage) -> Vec<String> {
    let standard = options.fields().map(|(field, it)| (field.name().to_owned(), field.kind(), it));
    let custom = options.extensions();
    let custom = custom.map(|(field, it)| (format!("({})", field.full_name()), field.kind(), it));
    let mut printed = Vec::new();
    for (name, kind, value) in standard.chain(custom) {
        for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            printed.push(format!("{name} = {}", constant(&kind, value)));
        }
    }
    printed
}

fn constant(kind: &Kind, value: &Value) -> String {
    match value {
        Value::Bool(it) => it.to_string(),
        Value::I32(it) => it.to_string(),
        Value::I64(it) => it.to_string(),
        Value::U32(it) => it.to_string(),
        Value::U64(it) => it.to_string(),
        Value::F32(it) => format!("{it:?}").to_lowercase(),
        Value::F64(it) => format!("{it:?}").to_lowercase(),
        Value::String(it) => quoted(it),
        Value::Bytes(it) => format!("\"{}\"", it.escape_ascii()),
        Value::EnumNumber(number) => {
            let named = kind.as_enum().and_then(|it| it.get_value(*number));
            named.map_or(number.to_string(), |it| it.name().to_owned())
        }
        Value::Message(message) => aggregate(message),
        // Only a message's field can be one of these.
        Value::List(_) | Value::Map(_) => String::new(),
    }
}

/// A message in the text format. The crate's own printer would give a map's entries in a new order
/// each time, and the schema would never be the same twice.
fn aggregate(message: &DynamicMessage) -> String {
    let mut members = Vec::new();
    let own = message.fields().map(|(field, it)| (field.name().to_owned(), field.kind(), it));
    let extended = message.extensions();
    let extended =
        extended.map(|(field, it)| (format!("[{}]", field.full_name()), field.kind(), it));
    for (name, kind, value) in own.chain(extended) {
        match (value, kind.as_message()) {
            (Value::Map(map), Some(entry)) => {
                let (keys, values) = (entry.map_entry_key_field(), entry.map_entry_value_field());
                let mut entries = Vec::from_iter(map.iter());
                entries.sort_by_key(|&(key, _)| key);
                for (key, value) in entries {
                    let key = constant(&keys.kind(), &key.clone().into());
                    let value = constant(&values.kind(), value);
                    members.push(format!("{name}: {{ key: {key}, value: {value} }}"));
                }
            }
            (Value::List(items), _) => {
                members.extend(items.iter().map(|it| format!("{name}: {}", constant(&kind, it))));
            }
            _ => members.push(format!("{name}: {}", constant(&kind, value))),
        }
    }
    format!("{{ {} }}", members.join(", "))
}

pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_ascii_control() => {
                let _never_fails = write!(quoted, "\\{:03o}", character as u8);
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
