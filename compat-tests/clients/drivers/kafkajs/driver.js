// The KafkaJS driver. KafkaJS has no codec but gzip built in.
"use strict";

const fs = require("node:fs");
const { CompressionTypes, Kafka, logLevel, Partitioners } = require("kafkajs");

const CODECS = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };
const ACKS = { 0: 0, 1: 1, all: -1 };

const parseBytes = (field) => (field === "-" ? null : Buffer.from(field.slice(1), "hex"));
const formatBytes = (data) => (data === null ? "-" : `x${data.toString("hex")}`);

function parseRecord(line) {
  const [partition, , timestamp, key, value, ...rest] = line.split(" ");
  const headers = {};
  for (const [name, data] of rest.map((header) => header.split("="))) {
    (headers[name] ??= []).push(parseBytes(data));
  }
  return {
    partition: Number(partition),
    timestamp: Number(timestamp),
    key: parseBytes(key),
    value: parseBytes(value),
    headers,
  };
}

function formatRecord(partition, { offset, timestamp, key, value, headers }) {
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((data) => `${name}=${formatBytes(data)}`),
  );
  return [partition, offset, timestamp, formatBytes(key), formatBytes(value), ...pairs].join(" ");
}

async function produce(kafka, topic, codec, acks) {
  const messages = fs.readFileSync(0, "utf8").trimEnd().split("\n").map(parseRecord);
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages, compression: CODECS[codec], acks: ACKS[acks] });
  await producer.disconnect();
}

async function consume(kafka, topic, groupId, count) {
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  let left = Number(count);
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
    // Only resolved offsets are committed, so the surplus of a batch is not.
    const eachBatch = async ({ batch, resolveOffset }) => {
      for (const message of batch.messages.slice(0, left)) {
        console.log(formatRecord(batch.partition, message));
        resolveOffset(message.offset);
        left -= 1;
      }
      if (left === 0) resolve();
    };
    consumer.run({ eachBatch, eachBatchAutoResolve: false }).catch(reject);
  });
  await consumer.disconnect();
}

const [command, address, ...args] = process.argv.slice(2);
// KafkaJS logs warnings and errors to standard error, and the rest among the records.
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.WARN });
({ produce, consume })[command](kafka, ...args).catch((error) => {
  console.error(error);
  process.exit(1);
});
