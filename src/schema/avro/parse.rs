//! Reads an Avro schema from JSON, and writes it out again in a fixed layout while doing so.
//!
//! Defaults are not checked against their types. Confluent's registry does not check them either,
//! so schemas with wrong ones are common.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use super::{Avro, Field, Name, Type, TypeIndex, split_name};
use crate::schema::Dependency;

type Object = Map<String, Value>;

/// Each use of a name repeats its namespace, so long names would multiply a schema's size.
const MAX_NAME_BYTES: usize = 512;

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    /// The named types, by their full names.
    defined: BTreeMap<String, TypeIndex>,
    /// The names that the present text has defined. It may repeat a definition from a dependency.
    defined_here: BTreeSet<String>,
    text: String,
}

impl Avro {
    pub(in crate::schema) fn parse(
        text: &str,
        dependencies: &[Dependency],
    ) -> anyhow::Result<Self> {
        let mut parser = Parser::default();
        for Dependency { name, text } in dependencies {
            parser.document(text).with_context(|| format!("in the reference {name}"))?;
        }
        let root = parser.document(text)?;
        Ok(Self { types: parser.types, root, text: parser.text })
    }
}

impl Parser {
    fn document(&mut self, text: &str) -> anyhow::Result<TypeIndex> {
        self.text.clear();
        self.defined_here.clear();
        self.schema(&serde_json::from_str(text).context("it is not JSON")?, "")
    }

    fn add(&mut self, new: Type) -> TypeIndex {
        self.types.push(new);
        self.types.len() - 1
    }

    /// `namespace` is that of the enclosing record.
    fn schema(&mut self, schema: &Value, namespace: &str) -> anyhow::Result<TypeIndex> {
        match schema {
            Value::String(name) => self.by_name(name, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(object) => self.object(object, namespace),
            _ => bail!("{:.100} is not a type", schema.to_string()),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> anyhow::Result<TypeIndex> {
        if let Some(primitive) = primitive(name, &Object::new()) {
            write!(self.text, "\"{name}\"")?;
            return Ok(self.add(primitive));
        }
        let found = self.defined.get_key_value(&full_name(name, namespace));
        let found = found.or_else(|| self.defined.get_key_value(name));
        let (full, &index) = found.with_context(|| format!("the type {name:.200} is undefined"))?;
        write!(self.text, "{}", Value::from(relative_name(full, namespace)))?;
        Ok(index)
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> anyhow::Result<TypeIndex> {
        let mut indexes = Vec::new();
        let mut names = BTreeSet::new();
        self.text.push('[');
        for branch in branches {
            self.separate();
            let index = self.schema(branch, namespace)?;
            let branch = &self.types[index];
            ensure!(!matches!(branch, Type::Union(_)), "a union holds another union");
            ensure!(names.insert(branch.branch_name().to_owned()), "a union has {branch} twice");
            indexes.push(index);
        }
        self.text.push(']');
        Ok(self.add(Type::Union(indexes)))
    }

    fn object(&mut self, object: &Object, namespace: &str) -> anyhow::Result<TypeIndex> {
        let keyword = text_of(object, "type")?;
        let own_keys: &[_] = match keyword {
            "record" | "error" => &["name", "namespace", "doc", "aliases", "fields"],
            "enum" => &["name", "namespace", "doc", "aliases", "symbols", "default"],
            "fixed" => &["name", "namespace", "doc", "aliases", "size"],
            "array" => &["items"],
            "map" => &["values"],
            _ if object.len() > 1 && primitive(keyword, object).is_some() => &[],
            _ => return self.by_name(keyword, namespace),
        };
        write!(self.text, "{{\"type\":\"{keyword}\"")?;
        let index = match primitive(keyword, object) {
            Some(primitive) => self.add(primitive),
            None if matches!(keyword, "array" | "map") => {
                let key = own_keys[0];
                write!(self.text, ",\"{key}\":")?;
                let inner = self.schema(member(object, key)?, namespace)?;
                self.add(if keyword == "array" { Type::Array(inner) } else { Type::Map(inner) })
            }
            None => self.named(keyword, object, namespace)?,
        };
        self.write_others(object, own_keys)?;
        if let Some(name) = self.types[index].name().filter(|name| !name.aliases.is_empty()) {
            let (own_namespace, _) = split_name(&name.full);
            let aliases = name.aliases.iter().map(|alias| relative_name(alias, own_namespace));
            write!(self.text, ",\"aliases\":{}", Value::from_iter(aliases))?;
        }
        self.text.push('}');
        Ok(index)
    }

    fn named(&mut self, keyword: &str, object: &Object, outer: &str) -> anyhow::Result<TypeIndex> {
        let name = read_name(object, outer)?;
        let full = name.full.clone();
        ensure!(self.defined_here.insert(full.clone()), "the type {full} is defined twice");
        let (namespace, short) = split_name(&full);
        write!(self.text, ",\"name\":\"{short}\"")?;
        if namespace != outer {
            write!(self.text, ",\"namespace\":{}", Value::from(namespace))?;
        }
        self.write_member(object, "doc")?;
        // A record's fields may refer to the record, so it is defined before they are read.
        let index = self.add(Type::Record { name: name.clone(), fields: Vec::new() });
        self.defined.insert(full.clone(), index);
        let parsed = match keyword {
            "enum" => self.enumeration(name, object),
            "fixed" => self.fixed(name, object),
            _ => self.fields(object, namespace).map(|fields| Type::Record { name, fields }),
        };
        self.types[index] = parsed.with_context(|| format!("in {full}"))?;
        Ok(index)
    }

    fn enumeration(&mut self, name: Name, object: &Object) -> anyhow::Result<Type> {
        let symbols = texts_of(member(object, "symbols")?).context("bad \"symbols\"")?;
        let mut seen = BTreeSet::new();
        for symbol in &symbols {
            check_name(symbol)?;
            ensure!(seen.insert(&**symbol), "the symbol {symbol} comes twice");
        }
        let default = object.get("default").and_then(Value::as_str);
        ensure!(default.is_none_or(|it| seen.contains(it)), "the default is not a symbol");
        self.write_member(object, "symbols")?;
        self.write_member(object, "default")?;
        Ok(Type::Enum { name, has_default: default.is_some(), symbols })
    }

    fn fixed(&mut self, name: Name, object: &Object) -> anyhow::Result<Type> {
        let size = member(object, "size")?.as_u64().filter(|&size| size <= i32::MAX as u64);
        let size = size.context("\"size\" is not a number of bytes")? as usize;
        self.write_member(object, "size")?;
        Ok(Type::Fixed { name, size, scale: decimal_scale(object) })
    }

    fn fields(&mut self, record: &Object, namespace: &str) -> anyhow::Result<Vec<Field>> {
        let listed = member(record, "fields")?.as_array().context("\"fields\" is not a list")?;
        let mut fields = Vec::new();
        let mut names = BTreeSet::new();
        self.text.push_str(",\"fields\":[");
        for field in listed {
            let field = field.as_object().context("a field is not an object")?;
            let name = text_of(field, "name")?;
            check_name(name)?;
            ensure!(names.insert(name), "the field {name} comes twice");
            self.separate();
            fields.push(self.field(name, field, namespace).context(format!("in field {name}"))?);
        }
        self.text.push(']');
        Ok(fields)
    }

    fn field(&mut self, name: &str, field: &Object, namespace: &str) -> anyhow::Result<Field> {
        write!(self.text, "{{\"name\":\"{name}\",\"type\":")?;
        let type_index = self.schema(member(field, "type")?, namespace)?;
        self.write_member(field, "doc")?;
        // A null is a default like any other.
        let default = field.get("default").cloned();
        if let Some(default) = &default {
            write!(self.text, ",\"default\":{default}")?;
        }
        if field.get("order").is_some_and(|order| order != "ascending") {
            self.write_member(field, "order")?;
        }
        let aliases = read_aliases(field)?;
        if !aliases.is_empty() {
            self.write_member(field, "aliases")?;
        }
        self.write_others(field, &["name", "doc", "default", "order", "aliases"])?;
        self.text.push('}');
        Ok(Field { name: name.to_owned(), aliases, type_index, default })
    }

    /// Writes the comma that comes before each item of a list but the first.
    fn separate(&mut self) {
        if !self.text.ends_with('[') {
            self.text.push(',');
        }
    }

    fn write_member(&mut self, object: &Object, key: &str) -> std::fmt::Result {
        match object.get(key) {
            None | Some(Value::Null) => Ok(()),
            Some(value) => write!(self.text, ",\"{key}\":{value}"),
        }
    }

    /// Writes the properties that Avro leaves to applications.
    fn write_others(&mut self, object: &Object, own_keys: &[&str]) -> std::fmt::Result {
        for (key, value) in object {
            if key != "type" && !own_keys.contains(&key.as_str()) {
                write!(self.text, ",{}:{value}", Value::from(key.as_str()))?;
            }
        }
        Ok(())
    }
}

fn primitive(name: &str, properties: &Object) -> Option<Type> {
    Some(match name {
        "null" => Type::Null,
        "boolean" => Type::Boolean,
        "int" => Type::Int,
        "long" => Type::Long,
        "float" => Type::Float,
        "double" => Type::Double,
        "bytes" => Type::Bytes { scale: decimal_scale(properties) },
        "string" => Type::String,
        _ => return None,
    })
}

/// As the specification asks, a logical type with bad properties is ignored.
fn decimal_scale(properties: &Object) -> Option<u32> {
    let precision = properties.get("precision")?.as_u64()?;
    let scale = properties.get("scale").map_or(Some(0), Value::as_u64)?;
    let is_decimal = properties.get("logicalType")? == "decimal" && scale <= precision;
    (is_decimal && scale <= super::decimal::MAX_DIGITS).then_some(scale as u32)
}

fn read_name(object: &Object, outer: &str) -> anyhow::Result<Name> {
    let namespace = object.get("namespace").and_then(Value::as_str).unwrap_or(outer);
    let full = full_name(text_of(object, "name")?, namespace);
    let (namespace, short) = split_name(&full);
    // Namespaces are not held to the rule for names. Debezium puts hyphens into them.
    check_name(short)?;
    ensure!(full.len() <= MAX_NAME_BYTES, "a name is longer than {MAX_NAME_BYTES} bytes");
    ensure!(primitive(&full, object).is_none(), "{full} is the name of a primitive type");
    let aliases = read_aliases(object)?.iter().map(|alias| full_name(alias, namespace)).collect();
    Ok(Name { full, aliases })
}

fn read_aliases(object: &Object) -> anyhow::Result<Vec<String>> {
    object.get("aliases").map_or(Ok(Vec::new()), texts_of).context("bad \"aliases\"")
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.strip_prefix('.') {
        Some(without_namespace) => without_namespace.to_owned(),
        None if name.contains('.') || namespace.is_empty() => name.to_owned(),
        None => format!("{namespace}.{name}"),
    }
}

/// How `full` is written within `namespace`.
fn relative_name(full: &str, namespace: &str) -> String {
    match split_name(full) {
        (own, short) if own == namespace && primitive(short, &Object::new()).is_none() => {
            short.to_owned()
        }
        ("", short) => format!(".{short}"),
        _ => full.to_owned(),
    }
}

/// Java allows the letters and digits of every script, so this does too.
fn check_name(name: &str) -> anyhow::Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|each| each.is_alphanumeric() || each == '_');
    ensure!(is_valid, "{:?} is not a valid name", format!("{name:.200}"));
    Ok(())
}

fn member<'a>(object: &'a Object, key: &str) -> anyhow::Result<&'a Value> {
    object.get(key).with_context(|| format!("{key:?} is missing"))
}

fn text_of<'a>(object: &'a Object, key: &str) -> anyhow::Result<&'a str> {
    member(object, key)?.as_str().with_context(|| format!("{key:?} is not a string"))
}

fn texts_of(list: &Value) -> anyhow::Result<Vec<String>> {
    Ok(serde::Deserialize::deserialize(list)?)
}
