//! Reads Avro's binary encoding, to check it or to show it as JSON.
//!
//! The JSON is the plain kind: a union is just its value, and a decimal is a string of digits. Other
//! bytes are a string with one character for each, as in Avro's defaults.

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::{Avro, Field, Type, TypeIndex, decimal};
use crate::schema::MAX_VALUE_DEPTH;

/// A null or an empty record takes no bytes, so a few bytes could stand for any number of values.
const FREE_VALUES: usize = 1024;
const VALUES_PER_BYTE: usize = 32;
/// The JSON repeats the names of the fields for each record, so it needs a limit of its own.
const MAX_JSON_BYTES: usize = 32 << 20;

struct Decoder<'a> {
    types: &'a [Type],
    rest: &'a [u8],
    values_left: usize,
    /// `None` if the record is only checked.
    json: Option<Vec<u8>>,
}

impl Avro {
    pub(in crate::schema) fn check(&self, payload: &[u8]) -> anyhow::Result<()> {
        self.read(payload, None).map(drop)
    }

    pub(in crate::schema) fn decode(&self, payload: &[u8]) -> anyhow::Result<String> {
        Ok(String::from_utf8(self.read(payload, Some(Vec::new()))?.unwrap_or_default())?)
    }

    fn read(&self, payload: &[u8], json: Option<Vec<u8>>) -> anyhow::Result<Option<Vec<u8>>> {
        let values_left = FREE_VALUES + VALUES_PER_BYTE * payload.len();
        let mut decoder = Decoder { types: &self.types, rest: payload, values_left, json };
        decoder.value(self.root, 0)?;
        ensure!(decoder.rest.is_empty(), "{} bytes follow the value", decoder.rest.len());
        Ok(decoder.json)
    }
}

impl<'a> Decoder<'a> {
    fn value(&mut self, index: TypeIndex, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= MAX_VALUE_DEPTH, "it nests deeper than {MAX_VALUE_DEPTH} levels");
        self.values_left =
            self.values_left.checked_sub(1).context("it has too many empty values")?;
        match &self.types[index] {
            Type::Null => self.show(()),
            Type::Boolean => match self.array()? {
                [byte @ (0 | 1)] => self.show(byte == 1),
                _ => bail!("a boolean is neither 0 nor 1"),
            },
            Type::Int => {
                let number = i32::try_from(self.long()?).ok().context("an int is out of range")?;
                self.show(number)
            }
            Type::Long => self.long().and_then(|number| self.show(number)),
            Type::Float => self.array().and_then(|it| self.show_float(f32::from_le_bytes(it))),
            Type::Double => self.array().and_then(|it| self.show_float(f64::from_le_bytes(it))),
            Type::Bytes { scale } => self.sized().and_then(|bytes| self.show_bytes(bytes, *scale)),
            Type::Fixed { size, scale, .. } => {
                self.take(*size).and_then(|bytes| self.show_bytes(bytes, *scale))
            }
            Type::String => self.string(),
            Type::Enum { symbols, .. } => {
                let symbol = self.choice(symbols).context("an enum has no such symbol")?;
                self.show(symbol)
            }
            Type::Union(branches) => {
                let &branch = self.choice(branches).context("a union has no such branch")?;
                self.value(branch, depth)
            }
            Type::Array(items) => self.blocks(*items, false, depth + 1),
            Type::Map(values) => self.blocks(*values, true, depth + 1),
            Type::Record { fields, .. } => self.record(fields, depth + 1),
        }
    }

    fn record(&mut self, fields: &[Field], depth: usize) -> anyhow::Result<()> {
        self.punctuate(b'{');
        for field in fields {
            self.separate();
            self.show(&field.name)?;
            self.punctuate(b':');
            self.value(field.type_index, depth).with_context(|| format!("in {}", field.name))?;
        }
        self.punctuate(b'}');
        Ok(())
    }

    /// An array or a map, which come in blocks up to an empty one.
    fn blocks(&mut self, inner: TypeIndex, is_map: bool, depth: usize) -> anyhow::Result<()> {
        self.punctuate(if is_map { b'{' } else { b'[' });
        loop {
            let count = self.long()?;
            if count == 0 {
                break;
            }
            if count < 0 {
                let _block_bytes = self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.separate();
                if is_map {
                    self.string()?;
                    self.punctuate(b':');
                }
                self.value(inner, depth)?;
            }
        }
        self.punctuate(if is_map { b'}' } else { b']' });
        Ok(())
    }

    fn string(&mut self) -> anyhow::Result<()> {
        let text = str::from_utf8(self.sized()?).ok().context("a string is not UTF-8")?;
        self.show(text)
    }

    fn choice<'b, T>(&mut self, among: &'b [T]) -> Option<&'b T> {
        among.get(usize::try_from(self.long().ok()?).ok()?)
    }

    fn long(&mut self) -> anyhow::Result<i64> {
        let zigzag = prost::encoding::decode_varint(&mut self.rest);
        let zigzag = zigzag.ok().context("a number is cut short or too long")?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn sized(&mut self) -> anyhow::Result<&'a [u8]> {
        let length = usize::try_from(self.long()?).ok().context("a length is negative")?;
        self.take(length)
    }

    fn take(&mut self, length: usize) -> anyhow::Result<&'a [u8]> {
        self.rest.split_off(..length).context("it is cut short")
    }

    fn array<const N: usize>(&mut self) -> anyhow::Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    fn show(&mut self, value: impl Serialize) -> anyhow::Result<()> {
        if let Some(json) = &mut self.json {
            ensure!(json.len() < MAX_JSON_BYTES, "its JSON is too large");
            serde_json::to_writer(json, &value)?;
        }
        Ok(())
    }

    /// JSON has no number for these three, so they are strings, as in Avro's own JSON.
    fn show_float(&mut self, number: impl Serialize + Into<f64> + Copy) -> anyhow::Result<()> {
        match number.into() {
            f64::INFINITY => self.show("Infinity"),
            f64::NEG_INFINITY => self.show("-Infinity"),
            wide if wide.is_nan() => self.show("NaN"),
            _ => self.show(number),
        }
    }

    fn show_bytes(&mut self, bytes: &[u8], scale: Option<u32>) -> anyhow::Result<()> {
        if self.json.is_none() {
            return Ok(());
        }
        let as_decimal = scale.and_then(|scale| decimal::to_text(bytes, scale));
        self.show(as_decimal.unwrap_or_else(|| bytes.iter().copied().map(char::from).collect()))
    }

    fn punctuate(&mut self, sign: u8) {
        if let Some(json) = &mut self.json {
            json.push(sign);
        }
    }

    /// Writes the comma that comes before each member but the first.
    fn separate(&mut self) {
        if self.json.as_ref().is_some_and(|json| !matches!(json.last(), Some(b'[' | b'{'))) {
            self.punctuate(b',');
        }
    }
}
