//! Prints records on standard output, in the formats of `klamm consume`.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

use crate::admin::{Decoded, DecodedParts, StoredRecord};
use crate::cli::output::{escaped, json, list, time};
use crate::protocol::batch::Record;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Table,
    /// Only the values, escaped for a terminal.
    Escaped,
    /// Only the values, byte for byte, for a pipe or a file.
    Raw,
}

pub(super) struct Origin<'a> {
    pub(super) topic: &'a str,
    pub(super) partition_count: usize,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'a str>,
    #[serde(flatten)]
    record: StoredRecord,
    /// Tells `klamm produce` whether the record's partition means the same in another topic.
    partition_count: usize,
    /// The bytes stay beside these, so that `klamm produce` can copy the record exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    decoded_key: Option<Decoded>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decoded_value: Option<Decoded>,
}

pub(super) struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    format: Format,
    names_topics: bool,
}

impl Printer {
    pub(super) fn begin(format: Format, names_topics: bool) -> io::Result<Self> {
        let out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
        let mut printer = Self { out, format, names_topics };
        if format == Format::Table {
            printer.row(
                "TOPIC",
                ["PARTITION", "OFFSET", "TIME", "KEY", "HEADERS", "VALUE"].map(str::to_owned),
            )?;
        }
        Ok(printer)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub(super) fn print(
        &mut self,
        origin: &Origin<'_>,
        (partition, offset): (i32, i64),
        record: &Record<'_>,
        decoded: DecodedParts,
    ) -> io::Result<()> {
        let [key, value] = decoded.or_stored(record);
        let text = |bytes: Option<&[u8]>| bytes.map_or("-".to_owned(), escaped);
        match self.format {
            Format::Raw => self
                .out
                .write_all(value.unwrap_or_default())
                .and_then(|()| self.out.write_all(b"\n")),
            Format::Escaped => writeln!(self.out, "{}", escaped(value.unwrap_or_default())),
            Format::Json => {
                let line = JsonLine {
                    topic: self.names_topics.then_some(origin.topic),
                    record: StoredRecord::whole(partition, offset, record),
                    partition_count: origin.partition_count,
                    decoded_key: decoded.decoded_key,
                    decoded_value: decoded.decoded_value,
                };
                writeln!(self.out, "{}", json(&line)?)
            }
            Format::Table => {
                let headers = list(
                    record
                        .headers()
                        .map(|(name, value)| format!("{}={}", escaped(name), text(value))),
                );
                self.row(
                    origin.topic,
                    [
                        partition.to_string(),
                        offset.to_string(),
                        time(record.timestamp.0),
                        text(key),
                        headers,
                        text(value),
                    ],
                )
            }
        }
    }

    /// The widths are fixed, since rows are printed as they arrive.
    fn row(
        &mut self,
        topic: &str,
        [partition, offset, time, key, headers, value]: [String; 6],
    ) -> io::Result<()> {
        if self.names_topics {
            write!(self.out, "{topic:24}  ")?;
        }
        writeln!(
            self.out,
            "{partition:>9}  {offset:>10}  {time:24}  {key:16}  {headers:16}  {value}"
        )
    }
}
