//! Avro, as its specification 1.12 defines it.
//!
//! A schema is a list of types that refer to each other by index, so a recursive type is no special
//! case. klamm has its own parser and reader, because those of the crate apache-avro have no bounds
//! that fit a client's input: they copy a record for each of its aliases, and recurse as deeply as a
//! record asks.

mod compatibility;
mod decimal;
mod decode;
mod encode;
mod parse;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

type TypeIndex = usize;

pub(crate) struct Avro {
    types: Vec<Type>,
    root: TypeIndex,
    /// The layout is that of Java's `Schema.toString`, with other properties sorted by name.
    pub(super) text: String,
}

enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// With a `scale` it is a decimal.
    Bytes {
        scale: Option<u32>,
    },
    String,
    Array(TypeIndex),
    Map(TypeIndex),
    Union(Vec<TypeIndex>),
    Record {
        name: Name,
        fields: Vec<Field>,
    },
    Enum {
        name: Name,
        symbols: Vec<String>,
        has_default: bool,
    },
    Fixed {
        name: Name,
        size: usize,
        scale: Option<u32>,
    },
}

#[derive(Clone)]
struct Name {
    /// With its namespace, as are the aliases.
    full: String,
    aliases: Vec<String>,
}

struct Field {
    name: String,
    aliases: Vec<String>,
    type_index: TypeIndex,
    default: Option<Value>,
}

impl Avro {
    pub(super) fn name(&self) -> Option<&str> {
        Some(&self.types[self.root].name()?.full)
    }
}

impl Type {
    fn name(&self) -> Option<&Name> {
        match self {
            Self::Record { name, .. } | Self::Enum { name, .. } | Self::Fixed { name, .. } => {
                Some(name)
            }
            _ => None,
        }
    }

    fn keyword(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes { .. } => "bytes",
            Self::String => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record { .. } => "record",
            Self::Enum { .. } => "enum",
            Self::Fixed { .. } => "fixed",
        }
    }

    /// What tells the branches of a union apart.
    fn branch_name(&self) -> &str {
        self.name().map_or(self.keyword(), |name| &name.full)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{} {}", self.keyword(), name.full),
            None => f.write_str(self.keyword()),
        }
    }
}

/// A full name's namespace, which may be empty, and the rest.
fn split_name(full: &str) -> (&str, &str) {
    full.rsplit_once('.').unwrap_or(("", full))
}

fn by_name(fields: &[Field]) -> BTreeMap<&str, &Field> {
    fields.iter().map(|field| (&*field.name, field)).collect()
}
