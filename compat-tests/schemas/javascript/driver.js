// Runs Confluent's serializers for JavaScript. `serializers.py` describes the lines that it reads and prints.

const readline = require("node:readline");
const sr = require("@confluentinc/schemaregistry");
const { createFileRegistry, fromBinary, fromJson, toJson } = require("@bufbuild/protobuf");
const { FileDescriptorSetSchema } = require("@bufbuild/protobuf/wkt");

const VALUE = sr.SerdeType.VALUE;
const SERIALIZERS = { AVRO: sr.AvroSerializer, JSON: sr.JsonSerializer };
const DESERIALIZERS = { AVRO: sr.AvroDeserializer, JSON: sr.JsonDeserializer, PROTOBUF: sr.ProtobufDeserializer };

/** What generated code would hold. */
function orderType({ descriptors }) {
  const files = fromBinary(FileDescriptorSetSchema, Buffer.from(descriptors, "base64"));
  return createFileRegistry(files).getMessage("shop.Order");
}

async function serialize(client, request) {
  const { format: schemaType, topic, order } = request;
  if (schemaType === "PROTOBUF") {
    const serializer = new sr.ProtobufSerializer(client, VALUE, { autoRegisterSchemas: true });
    const type = orderType(request);
    serializer.registry.add(type);
    return serializer.serialize(topic, fromJson(type, order));
  }
  const { name, subject } = request.reference;
  await client.register(subject, { schemaType, schema: request.customer_schema }, false);
  const references = [{ name, subject, version: 1 }];
  await client.register(`${topic}-value`, { schemaType, schema: request.order_schema, references }, false);
  return new SERIALIZERS[schemaType](client, VALUE, { useLatestVersion: true }).serialize(topic, order);
}

async function answer(request) {
  const client = new sr.SchemaRegistryClient({ baseURLs: process.argv[2].split(","), maxRetries: 0 });
  if (request.order) return (await serialize(client, request)).toString("base64");
  const deserializer = new DESERIALIZERS[request.format](client, VALUE, {});
  const order = await deserializer.deserialize(request.topic, Buffer.from(request.record, "base64"));
  return request.format === "PROTOBUF" ? toJson(orderType(request), order) : order;
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
}

main();
