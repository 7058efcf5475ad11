"""What needs a cluster of its own: brokers that take over, compact and forget."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from application import Application, wait_until
from kafka_broker import TIMEOUT, Broker, free_ports, row

COPY = """
    CREATE STREAM input (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@input', VALUE_FORMAT='JSON');
    CREATE STREAM output WITH (KAFKA_TOPIC='@output') AS SELECT * FROM input;
"""

SETTINGS = """
    node.id={node}
    process.roles={role}
    listeners={listener}://127.0.0.1:{port}
    controller.quorum.voters=1@127.0.0.1:{controller}
    default.replication.factor=2
    offsets.topic.replication.factor=2
    transaction.state.log.replication.factor=2
    broker.heartbeat.interval.ms=500
    broker.session.timeout.ms=4000
    transactional.id.expiration.ms=5000
    transaction.remove.expired.transaction.cleanup.interval.ms=500
    log.cleaner.enable=true
    log.cleaner.backoff.ms=200
    log.cleaner.dedupe.buffer.size=4194304
"""


@pytest.fixture(scope="module")
def brokers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[list[Broker]]:
    """Two brokers, and a controller apart from them."""
    first, nodes = free_ports(3), []
    for index, role in enumerate(["controller", "broker", "broker"]):
        nodes.append(Broker(tmp_path_factory.mktemp(role), first + index))
        listener = "PLAINTEXT" if role == "broker" else "CONTROLLER"
        own = {"node": index + 1, "port": first + index, "controller": first}
        text = SETTINGS.format(role=role, listener=listener, **own)
        (nodes[-1].directory / "overrides.properties").write_text(text)
    try:
        nodes[0].start()
        with ThreadPoolExecutor() as threads:
            list(threads.map(Broker.start, nodes[1:]))
        yield nodes[1:]
    finally:
        for node in nodes:
            node.stop()


@pytest.fixture
def app(brokers: list[Broker], tmp_path: Path) -> Iterator[Application]:
    application = Application(Broker(tmp_path, *(it.port for it in brokers)), tmp_path)
    yield application
    for process in application.processes:
        process.kill()


def numbers(app: Application, topic: str) -> list[int]:
    values = (record.json() for record in app.read(topic))
    return [value.get("N", value.get("n")) for value in values]


def is_replicated(broker: Broker) -> bool:
    topics = broker.topics().values()
    return all(
        len(it.isrs) == 2 for topic in topics for it in topic.partitions.values()
    )


def test_every_leader_and_coordinator_moves_and_each_record_comes_once(
    app: Application, brokers: list[Broker]
) -> None:
    app.define(COPY, input=4)
    process, sent, is_over = app.start(), 0, threading.Event()
    producer = app.broker.producer(linger_ms=0)

    def feed() -> None:
        nonlocal sent
        while not is_over.wait(0.005):
            record = row(f"k{sent % 7}", n=sent)
            producer.produce(app.topic("input"), record.value, record.key)
            sent += 1

    def catch_up() -> None:
        goal = sent + 100
        process.wait_until(lambda: len(app.read("output")) >= goal, pause=1)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        process.wait_until(lambda: app.broker.partition_count(app.topic("output")))
        catch_up()
        for broker in brokers:
            broker.stop()
            catch_up()
            broker.start()
            wait_until(lambda: is_replicated(app.broker), pause=0.5)
    finally:
        is_over.set()
        feeder.join()
    assert producer.flush(TIMEOUT) == 0
    process.wait_until(lambda: len(app.read("output")) >= sent, pause=1)
    process.terminate()
    copied = numbers(app, "output")
    assert sorted(copied) == list(range(sent))
    for key in range(7):
        assert [n for n in copied if n % 7 == key] == list(range(key, sent, 7))


def test_the_gaps_that_compaction_leaves_are_crossed(app: Application) -> None:
    app.define(COPY)
    topic = app.topic("input")
    app.broker.create(
        topic, cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0
    )
    producer = app.broker.producer(transactional_id=app.topic("upstream"))
    producer.init_transactions(TIMEOUT)
    for turn in range(6):
        # A batch keeps one record of ten, or none if it is aborted.
        keys = ["old"] * 4 + [f"kept{turn}"] + ["old"] * 5
        now = int(time.time() * 1000)
        producer.begin_transaction()
        records = [row(key, now, n=10 * turn + n) for n, key in enumerate(keys)]
        app.broker.send(topic, records, producer)
        (producer.commit_transaction if turn % 3 else producer.abort_transaction)(
            TIMEOUT
        )
        time.sleep(0.2)
    app.send("input", row("last", int(time.time() * 1000), n=60))
    left = [14, 24, 44, 54, 59, 60]
    wait_until(lambda: numbers(app, "input") == left, pause=0.5)
    app.run()
    assert numbers(app, "output") == left


def test_a_run_that_was_idle_until_its_id_and_offsets_expired_goes_on(
    app: Application,
) -> None:
    app.define(COPY, input=1)
    app.send("input", row("k", n=0))
    process = app.start()
    process.wait_until(lambda: numbers(app, "output") == [0])
    app.broker.admin.delete_consumer_groups([app.id])[app.id].result(TIMEOUT)
    time.sleep(8)
    app.send("input", row("k", n=1))
    process.wait_until(lambda: numbers(app, "output") == [0, 1])
    assert "InvalidProducerIdMapping" in process.messages()
