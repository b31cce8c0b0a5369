//! The parsers of the three schema formats, and all that is done with a schema that they accept.
//!
//! An input is up to three parts, divided by bytes of 0xfe: a schema, a second one, and a record.

use crate::schema::{Dependency, Format, Framed, Schema};

/// Returns whether the first schema is valid.
pub(super) fn run(format: Format, input: &[u8]) -> bool {
    let mut parts = input.splitn(3, |&byte| byte == 0xfe);
    let [first, second, record] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let [first, second] = [first, second].map(String::from_utf8_lossy);
    let other = Schema::parse(format, &second, &[]).ok();
    let dependency =
        other.as_ref().map(|_| Dependency { name: "other".into(), text: second.into() });
    let parse = |text: &str| Schema::parse(format, text, dependency.as_slice());
    let Ok(schema) = parse(&first) else { return false };

    // What the registry stores must parse again, and be stored the same way then.
    for normalize in [false, true] {
        let text = schema.text(normalize);
        let again = parse(&text).unwrap_or_else(|error| panic!("{error:#} in {text}"));
        assert_eq!(again.text(normalize), text);
    }
    if let Some(serialized) = schema.serialized() {
        assert_eq!(parse(&serialized).unwrap().text(false), schema.text(false));
    }
    if let Some(other) = other {
        schema.problems_reading(&other);
        other.problems_reading(&schema);
    }

    // The record is tried as JSON to encode, and as bytes to decode.
    if let Ok(encoded) = schema.encode(1, record, None) {
        let _may_have_too_many_empty_values = read(&schema, &encoded);
    }
    read(&schema, &[&[0, 0, 0, 0, 1], record].concat());
    true
}

fn read(schema: &Schema, record: &[u8]) -> bool {
    let framed = Framed::with_prefix(record).unwrap();
    if let Ok(json) = schema.decode(framed) {
        serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap();
    }
    schema.record_name(framed);
    schema.check(framed).is_ok()
}

#[test]
fn the_corpora_hold_valid_schemas() {
    for (name, format) in
        [("avro", Format::Avro), ("json-schema", Format::Json), ("protobuf", Format::Protobuf)]
    {
        assert!(
            super::corpus(name).iter().filter(|input| run(format, input)).count() >= 20,
            "{name}"
        );
    }
}
