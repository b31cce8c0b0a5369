//! Reads a request of the REST API: its path, its query and its body.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::Result;
use crate::protocol::registry::RestRequest;
use crate::registry::MAX_REQUEST_BYTES;
use crate::registry::error::{ErrorCode, Refusal};

const MAX_TARGET_BYTES: usize = 8 << 10;

pub(in crate::registry) struct Request {
    pub(in crate::registry) original: RestRequest,
    /// The parts of the path, decoded. A subject may hold an encoded slash.
    pub(super) segments: Vec<String>,
    pub(super) query: Vec<(String, String)>,
}

impl Request {
    pub(in crate::registry) fn parse(original: RestRequest) -> Result<Self> {
        if original.target.len() > MAX_TARGET_BYTES || original.body.len() > MAX_REQUEST_BYTES {
            return Err(Refusal::new(ErrorCode::TooLarge, "the request is too large"));
        }
        let (path, query) = original.target.split_once('?').unwrap_or((&original.target, ""));
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        let segments = segments.map(|it| percent_decode_str(it).decode_utf8().map(Into::into));
        let segments = segments.collect::<std::result::Result<_, _>>();
        let segments =
            segments.map_err(|_| Refusal::new(ErrorCode::BadRequest, "the path is not UTF-8"))?;
        let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Ok(Self { original, segments, query })
    }

    /// Whether the answer is a stored schema as it is, so that it takes no parsing.
    pub(in crate::registry) fn is_plain_lookup_by_id(&self) -> bool {
        let is_by_id =
            matches!(&self.segments[..], [first, kind, _] if first == "schemas" && kind != "types");
        is_by_id && self.original.method == "GET" && self.text("format").is_none()
    }

    /// Whether doing it twice has the same effect as doing it once.
    pub(in crate::registry) fn is_repeatable(&self) -> bool {
        self.original.method != "DELETE"
    }

    /// A parameter of the query. An empty one counts as missing.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Python's client writes `True`.
    pub(super) fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The part of `items` that the parameters `offset` and `limit` ask for.
    pub(super) fn page<T>(&self, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
        let mut numbers = BTreeMap::new();
        for name in ["offset", "limit"] {
            let number = self.text(name).unwrap_or("-1").parse::<i64>();
            let bad = |_| Refusal::new(ErrorCode::BadRequest, format!("{name} is not a number"));
            numbers.insert(name, usize::try_from(number.map_err(bad)?).ok());
        }
        Ok(items
            .skip(numbers["offset"].unwrap_or(0))
            .take(numbers["limit"].unwrap_or(usize::MAX))
            .collect())
    }

    /// `code` is the error for a body that is JSON, but not a `T`.
    pub(super) fn body<T: DeserializeOwned>(&self, code: ErrorCode) -> Result<T> {
        // Editors on Windows begin a file with a byte order mark.
        let body = &self.original.body;
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).map_err(
            |error| {
                let code = if error.is_data() { code } else { ErrorCode::BadRequest };
                Refusal::new(
                    code,
                    format_args!("the request's body is not valid: {:.500}", error.to_string()),
                )
            },
        )
    }
}
