//! Writes JSON in Avro's binary encoding.
//!
//! It takes the JSON that `decode` shows. A union's value may also be wrapped as in Avro's own JSON,
//! such as `{"long": 5}`, which chooses the branch. A field that is left out gets its default.

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use super::{Avro, Field, Type, TypeIndex, by_name, decimal};
use crate::schema::MAX_VALUE_DEPTH;

/// Unions are tried branch by branch, and defaults have defaults, so the work needs a limit.
const FREE_STEPS: usize = 100_000;
const STEPS_PER_BYTE: usize = 16;
/// Each of a reader's fields may have its default checked, so that gets fewer.
const STEPS_PER_DEFAULT: usize = 1000;

struct Encoder<'a> {
    types: &'a [Type],
    out: &'a mut Vec<u8>,
    steps_left: usize,
    /// A default gives a decimal as its bytes, where a record gives its digits.
    is_in_default: bool,
}

impl Avro {
    pub(in crate::schema) fn encode(&self, json: &[u8], out: &mut Vec<u8>) -> anyhow::Result<()> {
        let value = serde_json::from_slice(json).context("it is not JSON")?;
        let steps_left = FREE_STEPS + STEPS_PER_BYTE * json.len();
        let mut encoder = Encoder { types: &self.types, out, steps_left, is_in_default: false };
        encoder.value(self.root, &value, 0)
    }

    /// Whether a reader can fill in this field where the writer lacks it.
    pub(super) fn has_usable_default(&self, field: &Field) -> bool {
        let (types, out) = (&self.types, &mut Vec::new());
        let mut encoder =
            Encoder { types, out, steps_left: STEPS_PER_DEFAULT, is_in_default: true };
        let Some(default) = &field.default else { return false };
        encoder.value(field.type_index, default, 0).is_ok()
    }
}

impl Encoder<'_> {
    fn value(&mut self, index: TypeIndex, value: &Value, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= MAX_VALUE_DEPTH, "it nests deeper than {MAX_VALUE_DEPTH} levels");
        self.steps_left = self.steps_left.checked_sub(1).context("it is too complex")?;
        let expected = &self.types[index];
        let mismatch = || format!("expected {expected}, not {}", describe(value));
        match (expected, value) {
            (Type::Union(branches), _) => self.union(branches, value, depth)?,
            (Type::Null, Value::Null) => {}
            (Type::Boolean, Value::Bool(flag)) => self.out.push((*flag).into()),
            (Type::Int, _) => {
                let number = value.as_i64().filter(|&it| i32::try_from(it).is_ok());
                self.long(number.with_context(mismatch)?);
            }
            (Type::Long, _) => self.long(value.as_i64().with_context(mismatch)?),
            (Type::Float, _) => {
                self.out.extend((float(value).with_context(mismatch)? as f32).to_le_bytes());
            }
            (Type::Double, _) => {
                self.out.extend(float(value).with_context(mismatch)?.to_le_bytes())
            }
            (Type::String, Value::String(text)) => self.sized(text.as_bytes()),
            (Type::Bytes { scale }, _) => {
                self.sized(&self.bytes(value, *scale, None).with_context(mismatch)?);
            }
            (Type::Fixed { size, scale, .. }, _) => {
                self.out.extend(self.bytes(value, *scale, Some(*size)).with_context(mismatch)?);
            }
            (Type::Enum { symbols, .. }, Value::String(text)) => {
                let position = symbols.iter().position(|symbol| symbol == text);
                self.long(position.with_context(mismatch)? as i64);
            }
            (Type::Array(inner), Value::Array(items)) => {
                self.block(items.iter().map(|item| (None, item)), *inner, depth + 1)?;
            }
            (Type::Map(inner), Value::Object(entries)) => {
                self.block(entries.iter().map(|(key, it)| (Some(&**key), it)), *inner, depth + 1)?;
            }
            (Type::Record { fields, .. }, Value::Object(members)) => {
                self.record(fields, members, depth + 1)?;
            }
            _ => bail!(mismatch()),
        }
        Ok(())
    }

    fn union(&mut self, branches: &[TypeIndex], value: &Value, depth: usize) -> anyhow::Result<()> {
        let types = self.types;
        let wrapped = value.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next());
        let named = wrapped.and_then(|(name, inner)| {
            Some((branches.iter().position(|&it| types[it].branch_name() == name)?, inner))
        });
        let mut plain = Vec::from_iter((0..branches.len()).map(|position| (position, value)));
        // A float would take any number and round it, so it is the last resort.
        plain.sort_by_key(|&(position, _)| match types[branches[position]] {
            Type::Float => 2,
            Type::Double => 1,
            _ => 0,
        });
        let start = self.out.len();
        let mut first_error = None;
        for (position, value) in named.into_iter().chain(plain) {
            self.long(position as i64);
            let Err(error) = self.value(branches[position], value, depth) else { return Ok(()) };
            self.out.truncate(start);
            // That a value is not null explains nothing.
            if !matches!(types[branches[position]], Type::Null) {
                first_error.get_or_insert(error);
            }
            ensure!(self.steps_left > 0, "it is too complex");
        }
        Err(first_error.unwrap_or_else(|| anyhow::anyhow!("no branch of the union fits")))
    }

    fn record(
        &mut self,
        fields: &[Field],
        members: &Map<String, Value>,
        depth: usize,
    ) -> anyhow::Result<()> {
        let mut used = 0;
        for Field { name, type_index, default, .. } in fields {
            let given = members.get(name);
            used += usize::from(given.is_some());
            let value = given.or(default.as_ref()).with_context(|| format!("{name} is missing"))?;
            let was_in_default = self.is_in_default;
            self.is_in_default |= given.is_none();
            let written = self.value(*type_index, value, depth);
            self.is_in_default = was_in_default;
            written.with_context(|| format!("in {name}"))?;
        }
        // A misspelt name would otherwise lose its value without a word.
        if used < members.len() && !self.is_in_default {
            let known = by_name(fields);
            let unknown = members.keys().find(|name| !known.contains_key(name.as_str()));
            bail!("the schema has no field {:.100}", unknown.map_or("", String::as_str));
        }
        Ok(())
    }

    /// An array, or with keys a map.
    fn block<'v>(
        &mut self,
        items: impl ExactSizeIterator<Item = (Option<&'v str>, &'v Value)>,
        inner: TypeIndex,
        depth: usize,
    ) -> anyhow::Result<()> {
        if items.len() > 0 {
            self.long(items.len() as i64);
        }
        for (key, value) in items {
            if let Some(key) = key {
                self.sized(key.as_bytes());
            }
            self.value(inner, value, depth)?;
        }
        self.long(0);
        Ok(())
    }

    fn bytes(&self, value: &Value, scale: Option<u32>, size: Option<usize>) -> Option<Vec<u8>> {
        match (value, scale.filter(|_| !self.is_in_default)) {
            (Value::Number(number), Some(scale)) => {
                decimal::from_text(&number.to_string(), scale, size)
            }
            (Value::String(text), Some(scale)) => decimal::from_text(text, scale, size),
            (Value::String(text), None) => {
                let bytes: Vec<u8> =
                    text.chars().map(|it| it.try_into().ok()).collect::<Option<_>>()?;
                size.is_none_or(|size| size == bytes.len()).then_some(bytes)
            }
            _ => None,
        }
    }

    fn long(&mut self, number: i64) {
        prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, self.out);
    }

    fn sized(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.out.extend_from_slice(bytes);
    }
}

fn float(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(text @ ("NaN" | "Infinity" | "-Infinity")) => text.parse().ok(),
        _ => value.as_f64(),
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        Value::String(text) => format!("{:?}", format!("{text:.60}")),
        _ => value.to_string(),
    }
}
