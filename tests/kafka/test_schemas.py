"""Records with schemas, written and read by confluent-kafka's own serializers."""

import json
from collections.abc import Callable
from typing import Any

import pytest
from application import Application
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory
from kafka_broker import Record
from stand_in_registry import Json, Registry, compile_proto

ORDER = {
    "item": "thé",
    "units": 3,
    "price": 2.5,
    "tags": ["a", "b"],
    "buyer": {"city": "Oslo"},
}
RESULT = {"ITEM": "THÉ", "TOTAL": 7.5, "TAGS": ["a", "b"], "PLACE": {"CITY": "Oslo"}}


def avro_record(name: str, **fields: Any) -> Json:
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": k, "type": v} for k, v in fields.items()],
    }


def json_object(**properties: Any) -> Json:
    return {"title": "Order", "type": "object", "properties": properties}


# In each language: an order, the name that it imports its buyer by, and the buyer.
SCHEMAS = {
    "AVRO": (
        json.dumps(
            avro_record(
                "Order",
                item="string",
                units="int",
                price="double",
                tags={"type": "array", "items": "string"},
                buyer="Buyer",
            )
        ),
        "Buyer",
        json.dumps(avro_record("Buyer", city="string")),
    ),
    "JSON": (
        json.dumps(
            json_object(
                item={"type": "string"},
                units={"type": "integer"},
                price={"type": "number"},
                tags={"type": "array", "items": {"type": "string"}},
                buyer={"$ref": "buyer.json"},
            )
        ),
        "buyer.json",
        json.dumps(json_object(city={"type": "string"})),
    ),
    "PROTOBUF": (
        """syntax = "proto3"; import "buyer.proto";
        message Order {
          string item = 1; int32 units = 2; double price = 3; repeated string tags = 4;
          Buyer buyer = 5;
        }""",
        "buyer.proto",
        'syntax = "proto3"; message Buyer { string city = 1; }',
    ),
}

ITEMS = """
    CREATE STREAM orders (item STRING, units INT) WITH (KAFKA_TOPIC='@orders', VALUE_FORMAT='AVRO');
    CREATE TABLE totals WITH (KAFKA_TOPIC='@totals', KEY_FORMAT='AVRO') AS
      SELECT item, SUM(units) AS units FROM orders GROUP BY item;
"""


class Client:
    """confluent-kafka's serializers, on one registry."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.client = SchemaRegistryClient({"url": registry.url})

    def register(self, topic: str, language: str) -> int:
        order, name, buyer = SCHEMAS[language]
        self.client.register_schema("the/buyer", Schema(buyer, language))
        schema = Schema(order, language, [SchemaReference(name, "the/buyer", 1)])
        return int(self.client.register_schema(f"{topic}-value", schema))

    def serialize(self, topic: str, value: Json) -> Record:
        """Writes with the newest schema of the topic."""
        schema = self.client.get_latest_version(f"{topic}-value").schema
        settings = {"auto.register.schemas": False, "use.latest.version": True}
        serializer: Callable[..., Any]
        message: Any = value
        if schema.schema_type == "PROTOBUF":
            message = json_format.ParseDict(value, self.message_class(schema)())
            # A client's cache does not tell a schema's text from its serialized form.
            fresh = SchemaRegistryClient({"url": self.registry.url})
            serializer = ProtobufSerializer(type(message), fresh, settings)
        elif schema.schema_type == "JSON":
            serializer = JSONSerializer(schema, self.client, conf=settings)
        else:
            serializer = AvroSerializer(self.client, schema, conf=settings)
        return Record(
            None, serializer(message, SerializationContext(topic, MessageField.VALUE))
        )

    def avro(self, topic: str, schema: Json, value: Json) -> Record:
        """Writes with `schema`, which it registers."""
        serializer = AvroSerializer(self.client, json.dumps(schema))
        return Record(
            None, serializer(value, SerializationContext(topic, MessageField.VALUE))
        )

    def deserialize(
        self, topic: str, data: bytes | None, part: MessageField = MessageField.VALUE
    ) -> Any:
        schema = self.client.get_latest_version(f"{topic}-{part.value}").schema
        context = SerializationContext(topic, part)
        if schema.schema_type == "PROTOBUF":
            message: Any = ProtobufDeserializer(self.message_class(schema))(
                data, context
            )
            return json_format.MessageToDict(message, preserving_proto_field_name=True)
        if schema.schema_type == "JSON":
            return JSONDeserializer(None, schema_registry_client=self.client)(
                data, context
            )
        return AvroDeserializer(self.client)(data, context)

    def message_class(self, schema: Schema) -> Any:
        pool = descriptor_pool.DescriptorPool()
        imports = self.registry.imports(schema.to_dict())
        for name, text in imports.items():
            imported = compile_proto(text, {})
            imported.name = name
            pool.Add(imported)
        file = compile_proto(str(schema.schema_str), imports)
        pool.Add(file)
        return message_factory.GetMessageClass(
            pool.FindMessageTypeByName(file.message_type[0].name)
        )

    def totals(self, app: Application) -> list[tuple[str, int]]:
        topic = app.topic("totals")
        return [
            (
                self.deserialize(topic, it.key, MessageField.KEY),
                self.deserialize(topic, it.value)["UNITS"],
            )
            for it in app.read("totals")
        ]


@pytest.mark.parametrize("language", SCHEMAS)
def test_each_side_reads_what_the_other_writes(
    app: Application, registry: Registry, language: str
) -> None:
    client = Client(registry)
    schema_id = client.register(app.topic("orders"), language)
    app.define(
        f"""
        CREATE STREAM orders
          WITH (KAFKA_TOPIC='@orders', VALUE_FORMAT='{language.replace("JSON", "JSON_SR")}');
        CREATE STREAM results WITH (KAFKA_TOPIC='@results') AS
          SELECT UCASE(item) AS item, units * price AS total, tags,
                 STRUCT(city := buyer->city) AS place
          FROM orders;
        CREATE STREAM pinned WITH (KAFKA_TOPIC='@pinned', VALUE_SCHEMA_ID={schema_id}) AS
          SELECT item AS `item`, units AS `units`, price AS `price`, tags AS `tags`,
                 STRUCT(`city` := buyer->city) AS `buyer`
          FROM orders;
        """,
        orders=1,
    )
    app.send("orders", client.serialize(app.topic("orders"), ORDER))
    flags = ["--schema-registry", registry.url]
    app.millrace("compile", "app.sql", "--out", "plans", *flags).succeeds()
    app.start("--stop-at-end", *flags, source="plans").succeeds()
    for name, expected in {"results": RESULT, "pinned": ORDER}.items():
        assert [
            client.deserialize(app.topic(name), it.value) for it in app.read(name)
        ] == [expected]

    # The plans hold the inferred schema, and so need no registry.
    assert "BUYER" in app.millrace("describe", "plans").succeeds().stdout.read_text()


def test_older_writer_schemas_are_read_and_unknown_ones_rejected(
    app: Application, registry: Registry
) -> None:
    client, topic = Client(registry), app.topic("orders")
    app.define(ITEMS, orders=1)
    app.send(
        "orders",
        client.avro(topic, avro_record("Order", item="string", units="int"), ORDER),
        Record(None, b"\0\0\0\0\x63junk"),
        client.avro(
            topic,
            avro_record("Order", price="double", units="int", item="string"),
            ORDER,
        ),
    )
    assert (
        "there is no schema with id 99"
        in app.run("--schema-registry", registry.url).messages()
    )
    assert client.totals(app) == [("thé", 3), ("thé", 6)]


@pytest.mark.parametrize("status", [None, 503, 404, 401])
def test_a_registry_outage_is_waited_out(
    app: Application, registry: Registry, status: int | None
) -> None:
    client, topic = Client(registry), app.topic("orders")
    app.define(ITEMS, orders=1)
    app.send(
        "orders",
        client.avro(topic, avro_record("Old", item="string", units="int"), ORDER),
    )
    process = app.start("--schema-registry", registry.url, "--on-error", "fail")
    process.wait_until(lambda: len(app.read("totals")) == 1)

    unseen = client.avro(topic, avro_record("New", units="int", item="string"), ORDER)
    registry.failing_status = status
    if status is None:
        registry.stop()
    app.send("orders", unseen)
    process.wait_for_message("waiting and trying again")
    registry.failing_status = None
    if status is None:
        registry.start()
    process.wait_until(lambda: len(app.read("totals")) == 2)
    assert client.totals(app) == [("thé", 3), ("thé", 6)]


def test_credentials_are_sent_and_never_shown(
    app: Application, registry: Registry
) -> None:
    Client(registry).register(app.topic("orders"), "AVRO")
    app.define(
        "CREATE STREAM orders WITH (KAFKA_TOPIC='@orders', VALUE_FORMAT='AVRO');"
    )
    registry.credentials = "ann:open sesame"
    command = ["compile", "app.sql", "--out", "plans", "--schema-registry"]
    refused = app.millrace(
        *command, registry.url.replace("//", "//ann:hunter2@")
    ).fails("denies access")
    assert "hunter2" not in refused.messages()
    assert "no schema is registered" not in refused.messages()

    app.millrace(
        *command, registry.url.replace("//", "//ann:open%20sesame@")
    ).succeeds()
    assert not any(
        "sesame" in it.read_text() for it in app.directory.glob("plans/**/*.*")
    )


def test_what_the_registry_would_refuse_stops_the_run_before_any_change(
    app: Application, registry: Registry
) -> None:
    app.define(ITEMS, orders=1)
    app.start().fails("needs a schema registry")
    registry.frozen_subjects.add(app.topic("totals-value"))
    app.start("--schema-registry", registry.url).fails("the subject is frozen")
    assert registry.subjects == {}
    assert app.broker.partition_count(app.topic("totals")) == 0
