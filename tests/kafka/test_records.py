"""What millrace reads from topics, and the bytes that it writes to them."""

import json
import random
import struct
import subprocess
from dataclasses import replace

import pytest
from application import Application
from confluent_kafka import TopicPartition
from kafka_broker import SCRIPT, TIMEOUT, Record, row

SOURCE = "CREATE STREAM input (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@input', VALUE_FORMAT='JSON');"
COPY = (
    SOURCE
    + "CREATE STREAM output WITH (KAFKA_TOPIC='@out', PARTITIONS=1) AS SELECT * FROM input;"
)


def numbers(records: list[Record]) -> list[int]:
    return [record.json()["N"] for record in records]


def run_java(source: str, *arguments: str, lines: str = "") -> str:
    class_path = subprocess.check_output([SCRIPT, "fetch"], text=True).strip()
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path]
    command = [*java, str(SCRIPT.with_name(source)), *arguments]
    return subprocess.check_output(command, input=lines, text=True)


def java_partitions(keys: list[bytes], count: int) -> list[int]:
    lines = "".join(f"{key.hex()}\n" for key in keys)
    printed = run_java("Placement.java", str(count), lines=lines)
    return [int(line) for line in printed.split()]


def test_keys_have_ksqldbs_bytes_and_javas_partitions(app: Application) -> None:
    app.define(
        """
        CREATE STREAM input (k BYTES KEY, n INT) WITH (KAFKA_TOPIC='@input', VALUE_FORMAT='JSON');
        CREATE STREAM copy WITH (KAFKA_TOPIC='@copy') AS SELECT * FROM input;
        CREATE TABLE minutes WITH (KAFKA_TOPIC='@minutes') AS
          SELECT k, COUNT(*) AS n FROM input WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k;
        CREATE TABLE visits WITH (KAFKA_TOPIC='@visits') AS
          SELECT k, COUNT(*) AS n FROM input WINDOW SESSION (1 MINUTE) GROUP BY k;
        """,
        input=7,
    )
    generator = random.Random(1)
    keys = sorted({generator.randbytes(length % 20) for length in range(400)})
    app.send("input", *(Record(key, b'{"n": 1}', 61_000) for key in keys))
    app.run()

    placed = list(zip(keys, java_partitions(keys, 7)))
    # A window follows the key, and has no say in its partition.
    windows = {
        "copy": b"",
        "minutes": struct.pack(">q", 60_000),
        "visits": struct.pack(">qq", 61_000, 61_000),
    }
    for topic, window in windows.items():
        written = {record.key: record.partition for record in app.read(topic)}
        assert written == {key + window: partition for key, partition in placed}


def test_a_session_key_has_its_end_before_its_start_both_ways(app: Application) -> None:
    app.define(
        """
        CREATE TABLE visits (k STRING PRIMARY KEY, n INT)
          WITH (KAFKA_TOPIC='@visits', VALUE_FORMAT='JSON', WINDOW_TYPE='SESSION');
        CREATE TABLE spans WITH (KAFKA_TOPIC='@spans') AS
          SELECT k, WINDOWEND - WINDOWSTART AS n FROM visits;
        """,
        visits=1,
    )
    key = b"ann" + struct.pack(">qq", 900, 200)
    app.send("visits", Record(key, b'{"n": 1}', 900))
    app.run()
    assert app.read("spans") == [Record(key, b'{"N":700}', 900)]


def test_headers_tombstones_and_timestamps(app: Application) -> None:
    app.define(
        """
        CREATE TABLE users (k STRING PRIMARY KEY, n INT, trace BYTES HEADER('trace'))
          WITH (KAFKA_TOPIC='@users', VALUE_FORMAT='JSON');
        CREATE TABLE traced WITH (KAFKA_TOPIC='@traced') AS
          SELECT k, n, FROM_BYTES(trace, 'utf8') AS t FROM users;
        """,
        users=1,
    )
    headers = [("trace", b"old"), ("empty", b""), ("null", None), ("trace", b"new")]
    app.send(
        "users", replace(row("ann", 10, n=1), headers=headers), Record(b"ann", None, 20)
    )
    app.run()
    assert app.read("traced") == [
        Record(b"ann", b'{"N":1,"T":"new"}', 10, headers=headers),
        Record(b"ann", None, 20),
    ]


def test_only_committed_records_are_read_and_markers_are_no_lag(
    app: Application,
) -> None:
    app.define(COPY, input=1)
    producer = app.broker.producer(transactional_id=app.topic("upstream"))
    producer.init_transactions(TIMEOUT)
    for n, end in enumerate(
        [producer.commit_transaction, producer.abort_transaction] * 2
    ):
        producer.begin_transaction()
        app.broker.send(app.topic("input"), [row("k", n=n)], producer)
        end(TIMEOUT)
    producer.begin_transaction()
    app.broker.send(app.topic("input"), [row("k", n=4)], producer)
    app.run()
    assert numbers(app.read("out")) == [0, 2]
    assert app.broker.committed(app.id, app.topic("input")) == [8]

    producer.commit_transaction(TIMEOUT)
    process = app.start()
    process.wait_until(lambda: numbers(app.read("out")) == [0, 2, 4])


def test_every_compression_is_read_and_written(app: Application) -> None:
    """Java's client and librdkafka frame some of them differently."""
    codecs, topic = ["none", "gzip", "snappy", "lz4", "zstd"], app.topic("input")
    app.define(COPY, input=1)
    run_java("Compressed.java", app.broker.address, topic, "1000", *codecs)
    for start, codec in enumerate(codecs, len(codecs)):
        records = [row("k" * 100, n=1000 * start + n) for n in range(1000)]
        app.broker.send(topic, records, app.broker.producer(compression_type=codec))
        app.variables["MILLRACE_KAFKA_COMPRESSION_TYPE"] = codec
        app.run()
    assert numbers(app.read("out")) == list(range(10_000))


def test_the_time_may_be_the_brokers_or_zero(app: Application) -> None:
    app.define(COPY)
    app.broker.create(app.topic("input"), message_timestamp_type="LogAppendTime")
    app.send("input", row("k", 5, n=0), row("k", 9, n=1))
    app.run()
    times = [record.timestamp for record in app.read("input")]
    assert [record.timestamp for record in app.read("out")] == times != [5, 9]

    timed = COPY.replace("'JSON'", "'JSON', TIMESTAMP='n'").replace("n INT", "n BIGINT")
    app.define(timed.replace("@out", "@timed"))
    app.millrace(
        "run", "app.sql", "--kafka", app.broker.address, "--stop-at-end"
    ).succeeds()
    assert [record.timestamp for record in app.read("timed")] == [0, 1]


@pytest.mark.parametrize("time_column", [False, True])
def test_a_backlog_is_merged_by_event_time(app: Application, time_column: bool) -> None:
    app.define(
        COPY.replace("'JSON'", "'JSON', TIMESTAMP='n'").replace("n INT", "n BIGINT")
        if time_column
        else COPY,
        input=4,
    )
    generator = random.Random(2)
    times = range(1, 5000)
    records = [
        row("k", 1 if time_column else n, generator.randrange(3), n=n) for n in times
    ]
    app.send("input", *sorted(records, key=lambda record: record.partition))
    # Each partition needs many fetches, and runs dry while the others have records at hand.
    app.variables["MILLRACE_KAFKA_MAX_PARTITION_FETCH_BYTES"] = "1000"
    app.run()
    assert numbers(app.read("out")) == list(times)


def test_idle_partitions_hold_nothing_back_and_added_ones_are_read(
    app: Application,
) -> None:
    app.define(COPY, input=2)
    app.variables["MILLRACE_KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS"] = "200"
    process = app.start()
    app.send("input", row("k", n=1))
    process.wait_until(lambda: numbers(app.read("out")) == [1])
    app.broker.grow(app.topic("input"), 3)
    app.send("input", row("k", partition=2, n=2))
    process.wait_until(lambda: numbers(app.read("out")) == [1, 2])
    process.terminate()

    app.broker.grow(app.topic("input"), 4)
    app.send("input", row("k", partition=3, n=3))
    app.run()
    assert numbers(app.read("out")) == [1, 2, 3]
    assert app.broker.committed(app.id, app.topic("input")) == [1, 0, 1, 1]


def test_a_rejected_record_is_named_by_its_offset(app: Application) -> None:
    app.define(COPY, input=2)
    app.send("input", row("k", partition=1, n=1), Record(b"k", b"{", partition=1))
    process = app.run("--dead-letter", "dead.jsonl")
    assert f"topic {app.topic('input')}, partition 1, offset 1" in process.messages()
    letter = json.loads((app.directory / "dead.jsonl").read_text())
    assert (letter["partition"], letter["offset"], letter["raw"]) == (1, 1, "{")
    assert numbers(app.read("out")) == [1]


def test_a_result_that_is_too_large_stops_the_run_and_commits_nothing(
    app: Application,
) -> None:
    query = "CREATE STREAM big WITH (KAFKA_TOPIC='@out') AS SELECT k, LPAD('', n, 'x') AS text FROM input;"
    app.define(SOURCE + query, input=1)
    app.send("input", row("k", n=1), row("k", n=2_000_000))
    app.start("--stop-at-end").fails(f"cannot write to topic `{app.topic('out')}`")
    assert app.read("out") == []


def test_a_first_run_starts_at_the_offsets_of_its_group(app: Application) -> None:
    app.define(COPY, input=1)
    app.send("input", *(row("k", n=n) for n in range(4)))
    consumer = app.broker.consumer(app.id)
    consumer.commit(
        offsets=[TopicPartition(app.topic("input"), 0, 2)], asynchronous=False
    )
    consumer.close()
    app.run()
    assert numbers(app.read("out")) == [2, 3]


def test_latest_leaves_out_only_what_came_before_the_first_run(
    app: Application,
) -> None:
    app.define("SET 'auto.offset.reset'='latest';" + COPY, input=1)
    app.send("input", row("k", n=1))
    app.run()
    app.send("input", row("k", n=2))
    app.run()
    assert numbers(app.read("out")) == [2]


def test_a_sink_reaches_its_readers_once_and_not_through_its_topic(
    app: Application,
) -> None:
    total = "CREATE TABLE total WITH (KAFKA_TOPIC='@total') AS SELECT SUM(n) AS n FROM output;"
    app.define(COPY + total, input=1, out=1)
    app.send("out", row("outsider", n=100))
    for n in (1, 2):
        app.send("input", row("k", n=n))
        app.run()
    assert numbers(app.read("total")) == [0, 1, 3]
