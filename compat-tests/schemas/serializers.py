"""Three clients that serialize an order, whose schema refers to that of a customer.

The two other languages run as programs that read a JSON object from each line, and print a line of
JSON for it. With an `order` they register the schemas and print the record in Base64. With a
`record` they print what it holds. Every request gets a new registry client, so none is answered
from a cache.
"""

import io
import json
import os
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet

PREPARE = Path(__file__).with_name("prepare")
FORMATS = "AVRO", "JSON", "PROTOBUF"

AVRO_CUSTOMER = {
    "type": "record",
    "name": "Customer",
    "namespace": "shop",
    "fields": [{"name": "name", "type": "string"}],
}
AVRO_ORDER = {
    "type": "record",
    "name": "shop.Order",
    "fields": [{"name": "id", "type": "int"}, {"name": "customer", "type": "shop.Customer"}],
}
JSON_CUSTOMER = {"type": "object", "properties": {"name": {"type": "string"}}}
JSON_ORDER = {
    "title": "Order",
    "type": "object",
    "properties": {"id": {"type": "integer"}, "customer": {"$ref": "customer.json"}},
}
PROTO = 'syntax = "proto3"; package shop; '
# For each format: what the order calls the customer's schema, that schema, and the order's.
SCHEMAS = {
    "AVRO": ("shop.Customer", json.dumps(AVRO_CUSTOMER), json.dumps(AVRO_ORDER)),
    "JSON": ("customer.json", json.dumps(JSON_CUSTOMER), json.dumps(JSON_ORDER)),
    "PROTOBUF": (
        "shop/customer.proto",
        PROTO + "message Customer { string name = 1; }",
        PROTO
        + 'import "shop/customer.proto"; message Order { int32 id = 1; Customer customer = 2; }',
    ),
}
# The same two files, as protoc would compile them.
FILES = text_format.Parse(
    """
    file { name: "shop/customer.proto" package: "shop" syntax: "proto3" message_type {
      name: "Customer"
      field { name: "name" number: 1 label: LABEL_OPTIONAL type: TYPE_STRING json_name: "name" } } }
    file { name: "shop/order.proto" package: "shop" syntax: "proto3"
      dependency: "shop/customer.proto"
      message_type { name: "Order"
        field { name: "id" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 json_name: "id" }
        field { name: "customer" number: 2 label: LABEL_OPTIONAL type: TYPE_MESSAGE
                type_name: ".shop.Customer" json_name: "customer" } } }
    """,
    FileDescriptorSet(),
)
ORDER_CLASS = message_factory.GetMessages(FILES.file, descriptor_pool.DescriptorPool())[
    "shop.Order"
]


def customer_subject(format: str) -> str:
    """The Protobuf serializers name this subject after the file."""
    return SCHEMAS[format][0]


def parsed_avro(texts: list[str]) -> Any:
    named: dict[str, Any] = {}
    return [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]


class Python:
    def __init__(self, urls: str, **settings: Any):
        # By default a client tries a dead address for seconds, in each request, before the next.
        self._settings = {"url": urls, "max.retries": 0, **settings}

    def serialize(
        self, format: str, topic: str, order: Any, headers: Any = None, **conf: Any
    ) -> bytes:
        client = SchemaRegistryClient(self._settings)
        context = SerializationContext(topic, MessageField.VALUE, headers)
        if format == "PROTOBUF":
            message = json_format.ParseDict(order, ORDER_CLASS())
            return bytes(ProtobufSerializer(ORDER_CLASS, client, conf)(message, context))
        name, customer, text = SCHEMAS[format]
        client.register_schema(customer_subject(format), Schema(customer, format))
        schema = Schema(text, format, [SchemaReference(name, customer_subject(format), 1)])
        if format == "AVRO":
            return bytes(AvroSerializer(client, schema, conf=conf)(order, context))
        return bytes(JSONSerializer(schema, client, conf=conf)(order, context))

    def deserialize(self, format: str, topic: str, record: bytes, headers: Any = None) -> Any:
        client = SchemaRegistryClient(self._settings)
        context = SerializationContext(topic, MessageField.VALUE, headers)
        if format == "PROTOBUF":
            deserializer = ProtobufDeserializer(ORDER_CLASS, schema_registry_client=client)
            return json_format.MessageToDict(deserializer(record, context))
        if format == "AVRO":
            return AvroDeserializer(client)(record, context)
        return JSONDeserializer(None, schema_registry_client=client)(record, context)

    def close(self) -> None:
        pass


class Program:
    def __init__(self, name: str, urls: str):
        self._process = subprocess.Popen(
            [PREPARE, name, urls],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"no_proxy": "*"},
        )

    def ask(self, format: str, topic: str, **fields: Any) -> Any:
        name, customer, order = SCHEMAS[format]
        request = {
            "format": format,
            "topic": topic,
            "reference": {"name": name, "subject": customer_subject(format)},
            "customer_schema": customer,
            "order_schema": order,
            "descriptors": b64encode(FILES.SerializeToString()).decode(),
        }
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request | fields), file=self._process.stdin, flush=True)
        assert (line := self._process.stdout.readline()), "the client has failed"
        return json.loads(line)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


class JavaScript(Program):
    def __init__(self, urls: str):
        super().__init__("javascript", urls)

    def serialize(self, format: str, topic: str, order: Any) -> bytes:
        return b64decode(self.ask(format, topic, order=order))

    def deserialize(self, format: str, topic: str, record: bytes) -> Any:
        return self.ask(format, topic, record=b64encode(record).decode())


class FranzGo(Program):
    def __init__(self, urls: str):
        super().__init__("franz-go", urls)

    def serialize(self, format: str, topic: str, order: Any) -> bytes:
        payload = io.BytesIO()
        if format == "AVRO":
            fastavro.schemaless_writer(payload, parsed_avro(list(SCHEMAS[format][1:])), order)
        elif format == "JSON":
            payload.write(json.dumps(order).encode())
        else:
            payload.write(json_format.ParseDict(order, ORDER_CLASS()).SerializeToString())
        return b64decode(self.ask(format, topic, payload=b64encode(payload.getvalue()).decode()))

    def deserialize(self, format: str, topic: str, record: bytes) -> Any:
        answer = self.ask(format, topic, record=b64encode(record).decode())
        payload, (customer, order) = b64decode(answer["payload"]), answer["schemas"]
        if format == "AVRO":
            return fastavro.schemaless_reader(io.BytesIO(payload), parsed_avro([customer, order]))
        if format == "JSON":
            assert (json.loads(customer), json.loads(order)) == (JSON_CUSTOMER, JSON_ORDER)
            return json.loads(payload)
        assert "string name = 1;" in customer and "Customer customer = 2;" in order
        return json_format.MessageToDict(ORDER_CLASS.FromString(payload))
