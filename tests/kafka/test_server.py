"""`serve --kafka`: statements, queries and the topics that others share with it."""

import json
from concurrent.futures import ThreadPoolExecutor

from application import Application
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from kafka_broker import TIMEOUT, Record, row
from serving import EARLIEST, Server, launch
from stand_in_registry import Registry

CLICKS = "CREATE STREAM clicks (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@clicks', VALUE_FORMAT='JSON');"
TOTALS = "CREATE TABLE totals WITH (KAFKA_TOPIC='@totals') AS SELECT k, SUM(n) AS total FROM clicks GROUP BY k;"
COPY = "CREATE STREAM copy WITH (KAFKA_TOPIC='@copy') AS SELECT * FROM clicks;"


def numbers(app: Application, topic: str) -> list[int]:
    return [record.json()["N"] for record in app.read(topic)]


def test_topics_are_checked_created_listed_and_deleted(app: Application) -> None:
    server, broker = Server(app), app.broker
    server.refuses(CLICKS, 400, "does not exist")
    app.define("", clicks=3, other=1)
    server.refuses(CLICKS.replace("');", "', PARTITIONS=2);"), 400, "exists with 3")
    too_many = TOTALS.replace("')", "', REPLICAS=5)")
    server.refuses(CLICKS + COPY + too_many, 400, "eplication factor")
    assert broker.partition_count(app.topic("copy")) == 0

    server.execute(CLICKS + COPY + TOTALS)
    assert broker.partition_count(app.topic("totals")) == 3
    assert broker.config(app.topic("totals"), "cleanup.policy") == "compact"
    assert broker.config(app.topic("copy"), "cleanup.policy") == "delete"
    listed = server.execute("SHOW TOPICS;")[0]["topics"]
    assert {"name": app.topic("other"), "replicaInfo": [1]} in listed
    server.execute("ASSERT TOPIC '@clicks' WITH (PARTITIONS=3);")
    info = json.load(server.request("/info"))["KsqlServerInfo"]
    assert (info["ksqlServiceId"], info["kafkaClusterId"][:8]) == (app.id, "bWlsbHJh")

    server.execute("INSERT INTO clicks VALUES ('ann', 1);")
    server.execute("DROP TABLE totals DELETE TOPIC; ASSERT NOT EXISTS TOPIC '@totals';")
    assert broker.partition_count(app.topic("totals")) == 0
    server.execute(TOTALS.replace("')", "', PARTITIONS=1)"))
    server.execute("INSERT INTO clicks VALUES ('bob', 2);")
    assert server.rows("SELECT * FROM totals;") == [["bob", 2]]
    assert [record.key for record in app.read("totals")] == [b"bob"]


def test_an_acknowledged_row_is_in_kafka_and_in_every_query(app: Application) -> None:
    app.define("", clicks=2)
    server = Server(app)
    server.execute(CLICKS + COPY + TOTALS.replace("clicks", "copy"))
    for n in range(1, 6):
        server.execute("INSERT INTO clicks VALUES ('ann', 1);")
        assert server.rows("SELECT total FROM totals WHERE k = 'ann';") == [[n]]
    lines = '{"target": "clicks"}\n{"k": "bob", "n": 7}\n{"k": "bob", "n": 8}\n'
    acks = [json.loads(line) for line in server.request("/inserts-stream", lines)]
    assert [ack["status"] for ack in acks] == ["ok", "ok"]
    assert server.rows("SELECT * FROM totals;") == [["ann", 5], ["bob", 15]]
    assert sorted(numbers(app, "clicks")) == [1, 1, 1, 1, 1, 7, 8]
    assert len(app.read("totals")) == 7
    server.process.wait_until(
        lambda: (
            sum(app.broker.committed(f"_millrace-{app.id}", app.topic("clicks"))) == 7
        )
    )


def test_others_records_reach_every_kind_of_select(app: Application) -> None:
    app.define("", clicks=2, raw=1)
    app.send("clicks", row("old", 10, 1, n=1))
    app.send("raw", Record(b"key", b"text"))
    server = Server(app)
    server.execute(CLICKS + TOTALS)
    places = "SELECT n, ROWPARTITION AS p, ROWOFFSET AS o FROM clicks"
    tap = server.push(f"{places} EMIT CHANGES LIMIT 1;")
    whole = server.push(f"{places} EMIT CHANGES LIMIT 2;", EARLIEST)
    sums = server.push("SELECT k, SUM(n) FROM clicks GROUP BY k EMIT CHANGES LIMIT 1;")
    app.send("clicks", row("new", 20, 1, n=2))
    assert list(tap) == [[2, 1, 1]]
    assert list(whole) == [[1, 1, 0], [2, 1, 1]]
    assert list(sums) == [["new", 2]]
    assert server.rows(f"{places};") == [[1, 1, 0], [2, 1, 1]]
    server.wait_for_rows("SELECT * FROM totals;", [["new", 2]])
    printed = server.rows("PRINT '@raw' FROM BEGINNING LIMIT 1;")
    assert "key: key, value: text" in json.dumps(printed)


def test_latest_copies_no_history(app: Application) -> None:
    app.define("", clicks=1)
    app.send("clicks", *(row("ann", n=n, pad="x" * 1000) for n in range(2000)))
    server = Server(app)
    server.execute(CLICKS + COPY + "INSERT INTO clicks VALUES ('ann', -1);")
    assert numbers(app, "copy") == [-1]
    files = [it for it in (app.directory / "data").rglob("*") if it.is_file()]
    assert sum(it.stat().st_size for it in files if it.suffix == ".log") < 100_000


def test_a_late_join_merges_history_by_event_time(app: Application) -> None:
    app.define("", clicks=2, users=2)
    app.send("clicks", *(row("ann", t, t // 10 % 2, n=t) for t in (10, 20, 30, 40)))
    app.send("users", row("ann", 35, city="Rome"), row("ann", 15, 1, city="Oslo"))
    server = Server(app)
    users = "CREATE TABLE users (k STRING PRIMARY KEY, city STRING) WITH (KAFKA_TOPIC='@users', VALUE_FORMAT='JSON');"
    join = "SELECT c.k, n, city FROM clicks c LEFT JOIN users u ON c.k = u.k"
    server.execute(CLICKS + users)
    server.execute(f"CREATE STREAM j WITH (KAFKA_TOPIC='@j') AS {join};", EARLIEST)
    cities = [(10, None), (20, "Oslo"), (30, "Oslo"), (40, "Rome")]
    expected = [["ann", n, city] for n, city in cities]
    assert server.rows("SELECT * FROM j;") == expected
    assert server.rows(f"{join} EMIT CHANGES LIMIT 4;", EARLIEST) == expected
    assert server.rows("SELECT * FROM users;") == [["ann", "Rome"]]


def test_a_late_query_joins_a_moving_topic_without_a_gap(app: Application) -> None:
    app.define("", clicks=2)
    server, producer, sent = Server(app), app.broker.producer(), 0
    server.execute(CLICKS)

    def send(count: int) -> None:
        nonlocal sent
        records = [row(None, 1 + n, n % 2, n=n) for n in range(sent, sent + count)]
        app.broker.send(app.topic("clicks"), records, producer)
        sent += count

    send(30_000)
    body = json.dumps({"ksql": COPY, "streamsProperties": EARLIEST})
    with ThreadPoolExecutor() as pool:
        created = pool.submit(server.request, "/ksql", body)
        while not created.done():
            send(20)
    send(20)
    server.wait_for_rows("SELECT COUNT(*) FROM copy;", [[sent]])
    assert sorted(numbers(app, "copy")) == list(range(sent))


def test_a_dropped_query_leaves_all_that_it_wrote(app: Application) -> None:
    app.define("", clicks=1)
    server = Server(app)
    server.execute(CLICKS + COPY)
    tap = server.push("SELECT n FROM clicks WHERE n = 19999 EMIT CHANGES LIMIT 1;")
    app.send("clicks", *(row("ann", n=n) for n in range(20_000)))
    assert list(tap) == [[19_999]]
    server.execute("DROP STREAM copy;")
    server.process.terminate()
    assert numbers(app, "copy") == list(range(20_000))


def test_a_sink_is_shared_with_other_producers(app: Application) -> None:
    app.define("", clicks=1)
    server = Server(app)
    server.execute(CLICKS + COPY + TOTALS.replace("clicks", "copy"))
    app.send("copy", row("ann", n=10))
    server.execute("INSERT INTO clicks VALUES ('ann', 1);")
    assert server.rows("SELECT * FROM totals;") == [["ann", 11]]


def test_pause_new_partitions_and_aborted_transactions(app: Application) -> None:
    app.define("", clicks=1)
    app.variables["MILLRACE_KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS"] = "500"
    server = Server(app)
    server.execute(CLICKS + TOTALS + COPY + "PAUSE CTAS_TOTALS;")
    producer = app.broker.producer(transactional_id=app.id)
    producer.init_transactions(TIMEOUT)
    for n, end in [(100, producer.abort_transaction), (1, producer.commit_transaction)]:
        producer.begin_transaction()
        app.broker.send(app.topic("clicks"), [row("ann", n=n)], producer)
        end(TIMEOUT)
    app.broker.grow(app.topic("clicks"), 2)
    app.send("clicks", row("ann", 2, 1, n=2))
    server.process.wait_until(lambda: sorted(numbers(app, "copy")) == [1, 2])
    server.process.terminate()

    server = Server(app)
    assert server.rows("SELECT * FROM totals;") == []
    server.execute("RESUME CTAS_TOTALS;")
    assert server.rows("SELECT * FROM totals;") == [["ann", 3]]


def test_columns_come_from_the_registry(app: Application, registry: Registry) -> None:
    app.define("", clicks=1)
    client = SchemaRegistryClient({"url": registry.url})
    schema = {"type": "record", "name": "C", "fields": [{"name": "n", "type": "int"}]}
    context = SerializationContext(app.topic("clicks"), MessageField.VALUE)
    value = AvroSerializer(client, json.dumps(schema))({"n": 4}, context)
    app.send("clicks", Record(None, value))
    create = "CREATE STREAM clicks WITH (KAFKA_TOPIC='@clicks', VALUE_FORMAT='AVRO');"
    server = Server(app, "--schema-registry", registry.url)
    registry.frozen_subjects.add(app.topic("clicks") + "-value")
    server.execute(create + COPY, EARLIEST)
    assert server.rows("SELECT * FROM copy;") == [[4]]
    context = SerializationContext(app.topic("copy"), MessageField.VALUE)
    assert AvroDeserializer(client)(app.read("copy")[0].value, context) == {"N": 4}
    server.process.terminate()
    launch(app).fails("--schema-registry")


def test_plans_are_deployed_once(app: Application) -> None:
    app.define(CLICKS + TOTALS + "INSERT INTO clicks VALUES ('bob', 5);")
    app.millrace("compile", "app.sql", "--out", "plans").succeeds()
    launch(app, "--plans", "plans").fails("does not exist")
    app.broker.create(app.topic("clicks"), 2)
    app.send("clicks", row("ann", n=1))
    for _ in range(2):
        server = Server(app, "--plans", "plans")
        server.wait_for_rows("SELECT * FROM totals;", [["ann", 1], ["bob", 5]])
        server.refuses(COPY, 403, "plan directory")
        server.process.terminate()
    assert app.broker.partition_count(app.topic("totals")) == 2
    assert len(app.read("totals")) == 2


def test_the_processing_log_stays_on_the_server(app: Application) -> None:
    app.define("", clicks=1)
    server = Server(app)
    errors = "CREATE STREAM errors WITH (KAFKA_TOPIC='@errors') AS SELECT cause FROM KSQL_PROCESSING_LOG;"
    server.execute(CLICKS + COPY + errors)
    app.send("clicks", Record(None, b"not JSON"))
    server.process.wait_until(lambda: len(app.read("errors")) == 1)
    both = "SELECT * FROM clicks c JOIN KSQL_PROCESSING_LOG l WITHIN 1 HOUR ON c.k = l.cause"
    server.refuses(f"CREATE STREAM j AS {both};", 400, "not supported")


def test_sasl_over_tls_shows_no_secret(app: Application) -> None:
    app.define("", clicks=1)
    (app.directory / "kafka.toml").write_text(f"""
        [kafka]
        bootstrap.servers = "{app.broker.secure_address}"
        security.protocol = "SASL_SSL"
        sasl.mechanism = "PLAIN"
        sasl.username = "alice"
        ssl.ca.location = "{app.broker.directory}/broker.pem"
    """)
    app.variables["MILLRACE_KAFKA_SASL_PASSWORD"] = "hunter2"
    denied = launch(app, "--kafka-config", "kafka.toml").fails("Authentication failed")
    assert "hunter2" not in denied.messages()
    app.variables["MILLRACE_KAFKA_SASL_PASSWORD"] = "wonderland"
    server = Server(app, "--kafka-config", "kafka.toml")
    server.execute(CLICKS + COPY + "INSERT INTO clicks VALUES ('ann', 1);")
    assert numbers(app, "copy") == [1]
    shown = json.dumps(server.execute("SHOW PROPERTIES;"))
    assert "wonderland" not in shown + server.process.terminate().messages()
