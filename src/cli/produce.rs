//! `klamm produce`: writes standard input to a topic. A thread turns the input into batches, while
//! the batches before them are being sent.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::connect::{Options, assignment};
use super::output::{count, note, size};
use super::terminal::Progress;
use crate::admin::{Admin, Data, Encoder, NewRecord, Outbox, RecordHeader, Writer};
use crate::protocol::batch::Codec;
use crate::schema::Part;

/// The default of `socket.request.max.bytes`, so no broker takes a larger record by default.
const MAX_RECORD_BYTES: u64 = 100 << 20;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    topic: String,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    schemas: Schemas,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Codec,
    #[command(flatten)]
    options: Options,
}

fn codec(name: &str) -> anyhow::Result<Codec> {
    let named = if name == "none" { Some(Codec::None) } else { Codec::from_name(name) };
    named.context("expected none, gzip, snappy, lz4 or zstd")
}

#[derive(clap::Args)]
struct Source {
    /// How standard input is cut into records
    #[arg(long, value_enum, default_value = "lines")]
    input: Input,
    /// The key of every record that has none
    #[arg(short, long)]
    key: Option<String>,
    /// What comes before this in a line is its key
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["key", "input"], value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// A header for every record
    #[arg(short = 'H', long, value_name = "NAME=VALUE", value_parser = assignment)]
    header: Vec<(String, String)>,
    /// [default: the one that a JSON line names, or else by the key, as in Kafka's Java client]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
}

#[derive(clap::Args)]
struct Schemas {
    /// Values are JSON, to be encoded with this subject's schema [default: TOPIC-value]
    #[arg(long, value_name = "SUBJECT", num_args = 0..=1, require_equals = true)]
    schema: Option<Option<String>>,
    /// The version of that subject
    #[arg(long, value_name = "N", default_value = "latest", requires = "schema")]
    schema_version: String,
    /// Which message of a Protobuf schema the values are [default: the first]
    #[arg(long, value_name = "NAME", requires = "schema")]
    message: Option<String>,
    /// Keys are JSON, to be encoded with this subject's latest schema [default: TOPIC-key]
    #[arg(long, value_name = "SUBJECT", num_args = 0..=1, require_equals = true)]
    key_schema: Option<Option<String>>,
}

impl Schemas {
    async fn encoders(self, admin: &Admin, topic: &str) -> anyhow::Result<Vec<Encoder>> {
        let choices = [
            (Part::Key, self.key_schema, "latest", None),
            (Part::Value, self.schema, &*self.schema_version, self.message),
        ];
        let mut encoders = Vec::new();
        for (part, subject, version, message) in choices {
            if let Some(subject) = subject {
                let subject = subject.unwrap_or_else(|| part.subject_for(topic));
                encoders.push(Encoder::new(admin, part, (&subject, version), message).await?);
            }
        }
        Ok(encoders)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Input {
    /// Each line is a value
    Lines,
    /// Each line is a record as `klamm consume --json` prints it; only the value is required
    Json,
    /// All of it is one value
    Whole,
}

#[derive(Deserialize)]
struct JsonLine {
    #[serde(flatten)]
    record: NewRecord,
    /// How many partitions the topic had that the record was read from.
    partition_count: Option<usize>,
}

/// The topic that is written to.
struct Target {
    partition_count: usize,
    has_warned: bool,
    encoders: Vec<Encoder>,
}

impl Target {
    /// A record keeps its partition if this topic has as many as the one that it came from.
    /// Otherwise its key must decide, or a producer's later records with that key would go
    /// elsewhere.
    fn place(&mut self, JsonLine { mut record, partition_count }: JsonLine) -> NewRecord {
        let Some(partition) = record.partition else { return record };
        let partitions = self.partition_count.max(1) as i32;
        let has_same_count = partition_count.is_none_or(|count| count == self.partition_count);
        if has_same_count && (0..partitions).contains(&partition) {
            return record;
        }
        if !self.has_warned {
            self.has_warned = true;
            note(format_args!(
                "warning: the topic has {}, unlike the records' source, so they are placed anew",
                count(partitions, "partition")
            ));
        }
        // Records without a key stay in order, since those of one partition stay together.
        record.partition = record.key.is_none().then_some(partition.rem_euclid(partitions));
        record
    }
}

pub(super) fn run(
    Arguments { topic, source, schemas, compression, options }: Arguments,
) -> anyhow::Result<()> {
    options.run(async |admin, output| {
        let described = admin.topic(&topic).await?;
        described.require(source.partition.as_slice())?;
        let encoders = schemas.encoders(admin, &topic).await?;
        let mut target =
            Target { partition_count: described.partitions.len(), has_warned: false, encoders };
        let mut writer = Writer::open(admin, &topic).await?;
        writer.outbox.compress_with(compression);
        writer.fit_batches_to_topic().await?;
        let mut progress = (!io::stdin().is_terminal()).then(Progress::new);
        if progress.is_none() {
            note("Type the records, and end with Ctrl-D.");
        }
        let (bell, mut rings) = mpsc::channel(1);
        let outbox = writer.outbox.clone();
        let reading = tokio::task::spawn_blocking(move || source.read(&mut target, &outbox, &bell));
        let stopped =
            |writer: &Writer| format!("stopped after {}", count(writer.written, "record"));
        // The records before the end, or before a bad line, are still written.
        let mut has_more = true;
        while has_more {
            has_more = rings.recv().await.is_some();
            writer.flush().await.with_context(|| stopped(&writer))?;
            if let Some(progress) = &mut progress {
                progress.show(count(writer.written, "record"));
            }
        }
        reading.await?.with_context(|| stopped(&writer))?;
        drop(progress);
        let line = format!("Wrote {} to topic {topic}.", count(writer.written, "record"));
        output.show(&json!({ "topic": topic, "written": writer.written }), |text| text.line(line))
    })
}

impl Source {
    /// Reads standard input to its end. It rings as soon as no further line has arrived, so that
    /// records from a slow pipe are not held up.
    fn read(
        &self,
        target: &mut Target,
        outbox: &Outbox,
        bell: &mpsc::Sender<()>,
    ) -> anyhow::Result<()> {
        let mut input = io::BufReader::with_capacity(BUFFER_BYTES, io::stdin());
        for number in 1u64.. {
            let next = self
                .next(&mut input, number, target)
                .with_context(|| format!("cannot read line {number}"));
            let Some(record) = next? else { break };
            let is_full = record.is_some_and(|record| outbox.push(&record));
            if is_full || !input.buffer().contains(&b'\n') {
                let _has_rung_already = bell.try_send(());
                outbox.wait_for_room();
            }
        }
        Ok(())
    }

    /// The record of line `number`, if that has one. The outer `None` is the end of the input.
    fn next(
        &self,
        input: &mut impl BufRead,
        number: u64,
        target: &mut Target,
    ) -> anyhow::Result<Option<Option<NewRecord>>> {
        let mut line = Vec::new();
        let mut input = input.take(MAX_RECORD_BYTES);
        if self.input == Input::Whole && number == 1 {
            input.read_to_end(&mut line)?;
        } else if self.input == Input::Whole || input.read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        ensure!(input.limit() > 0, "a record is longer than {}", size(MAX_RECORD_BYTES));
        if self.input != Input::Whole && line.ends_with(b"\n") {
            line.pop();
        }
        // Files of JSON often end with an empty line, and no schema has such a value.
        if !target.encoders.is_empty() && self.input == Input::Lines && line.trim_ascii().is_empty()
        {
            return Ok(Some(None));
        }
        let mut record = match (self.input, &self.key_separator) {
            (Input::Json, _) => {
                let line: JsonLine = serde_json::from_slice(&line)?;
                if self.partition.is_some() { line.record } else { target.place(line) }
            }
            (_, Some(separator)) => {
                let at = line.windows(separator.len()).position(|it| it == separator.as_bytes());
                let at = at.context("it has no key separator")?;
                let key = line[..at].to_vec();
                let value = line[at + separator.len()..].to_vec();
                NewRecord { key: Some(Data(key)), value: Some(Data(value)), ..NewRecord::default() }
            }
            _ => NewRecord { value: Some(Data(line)), ..NewRecord::default() },
        };
        let data = |text: &String| Data(text.clone().into());
        let headers = self
            .header
            .iter()
            .map(|(name, value)| RecordHeader { name: data(name), value: Some(data(value)) });
        record.headers.extend(headers);
        record.key = record.key.or(self.key.as_ref().map(data));
        record.partition = self.partition.or(record.partition);
        target.encoders.iter().try_for_each(|encoder| encoder.encode(&mut record))?;
        Ok(Some(Some(record)))
    }
}
