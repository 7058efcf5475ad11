"""Runs millrace and Kafka Streams from Kafka to Kafka, exactly once, on one broker."""

import json
import os
import shutil
import struct
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import REPOSITORY, Command, measure, run
from confluent_kafka import Producer
from confluent_kafka.cimpl import KafkaError, TopicPartition
from lab import HERE, Figures, Lab, compile_java, least, printed_figures

sys.path.append(str(REPOSITORY / "tests/kafka"))
from kafka_broker import TIMEOUT, Broker, free_ports

FOLDER = HERE / "kafka-streams"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


@contextmanager
def loaded_broker(lab: Lab) -> Iterator["Contest"]:
    # The user's own settings would lead millrace to the user's own cluster.
    for name in [name for name in os.environ if name.startswith("MILLRACE_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(dir=lab.work) as scratch:
        broker = Broker(Path(scratch, "broker"), free_ports(3))
        try:
            broker.start()
            load(broker, lab)
            yield Contest(lab, broker, Path(scratch))
        finally:
            broker.stop()


def load(broker: Broker, lab: Lab) -> None:
    """Every lot is older than every bid, so a join's answer does not hang on timing."""
    producer = broker.producer(
        partitioner="murmur2", compression_type="lz4", linger_ms=100
    )
    broker.create("lot", lab.cores)
    broker.create("bid", lab.cores)
    with (lab.data() / "auction.jsonl").open("rb") as auctions:
        for auction in map(json.loads, auctions):
            lot = {name: auction[name] for name in ("seller", "category")}
            send(producer, "lot", auction["id"], json.dumps(lot).encode(), 1)
    with (lab.data() / "bid.jsonl").open("rb") as bids:
        for line in bids:
            bid = json.loads(line)
            send(producer, "bid", bid["auction"], line.rstrip(), bid["date_time"])
    # A record that was lost would show in the answers.
    producer.flush(TIMEOUT)


def send(producer: Producer, topic: str, key: int, value: bytes, time: int) -> None:
    while True:
        try:
            return producer.produce(
                topic, value, struct.pack(">q", key), timestamp=time
            )
        except BufferError:
            producer.poll(0.1)


class Contest:
    """Each method gives the best of `lab.runs` passes, and checks the last one's output."""

    def __init__(self, lab: Lab, broker: Broker, scratch: Path) -> None:
        self.lab, self.broker, self.scratch = lab, broker, scratch

    def millrace(self, query: str) -> Figures:
        """The cost of the whole process, start-up included."""
        outputs, costs = self.new_topics(self.lab.runs), []
        for output in outputs:
            command: Command = [
                *(
                    self.lab.binary,
                    "run",
                    FOLDER / "sources.sql",
                    FOLDER / f"{query}.sql",
                ),
                *("--define", f"output={output}", "--workers", str(self.lab.cores)),
                *("--kafka", self.broker.address, "--application-id", output),
                *("--data-dir", self.scratch / output, "--checkpoint-interval", "1s"),
                *("--guarantee", "exactly-once", "--emit", "batched", "--stop-at-end"),
            ]
            cost = measure(command)
            costs.append(
                {"cpu_seconds": cost.cpu_seconds, "wall_seconds": cost.wall_seconds}
            )
        self.check(query, outputs[-1])
        return least(costs)

    def kafka_streams(self, query: str) -> Figures:
        """The cost without start-up, after a whole pass to warm the JVM."""
        outputs = self.new_topics(1 + self.lab.runs)
        command: Command = [
            *("java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", self.install()),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            *("Job", self.broker.address, query, str(self.lab.cores)),
            self.scratch / "streams",
            *outputs,
        ]
        _, *warm = printed_figures(run(command, self.lab.timeout))
        self.check(query, outputs[-1])
        return least(warm)

    def install(self) -> str:
        jars, pom = self.lab.work / "kafka-streams-jars", FOLDER / "pom.xml"
        fetched = jars / pom.name
        if not fetched.exists() or fetched.read_text() != pom.read_text():
            shutil.rmtree(jars, ignore_errors=True)
            maven: Command = ["mvn", "--batch-mode", "--quiet", "--file", pom]
            run([*maven, f"-DoutputDirectory={jars}", COPY_JARS])
            shutil.copy(pom, fetched)
        return compile_java(FOLDER, self.lab.work, sorted(jars.glob("*.jar")))

    def new_topics(self, count: int) -> list[str]:
        names = [f"results-{uuid.uuid4().hex[:8]}" for _ in range(count)]
        for name in names:
            self.broker.create(name, self.lab.cores)
        return names

    def check(self, query: str, topic: str) -> None:
        """A stream's rows are all of its records. A windowed table's are each key's last."""
        result, windows = self.scratch / "result.jsonl", {}
        with result.open("wb") as file:
            for key, value in self.committed(topic):
                if len(key) == 8:
                    file.write(
                        b'{"auction":%d,%b\n' % (*struct.unpack(">q", key), value[1:])
                    )
                else:
                    windows[struct.unpack(">qq", key)] = value
            for window, value in windows.items():
                file.write(b'{"auction":%d,"starttime":%d,%b\n' % (*window, value[1:]))
        self.lab.check(self.lab.data(), query, result)

    def committed(self, topic: str) -> Iterator[tuple[Any, Any]]:
        """Like `Broker.read`, but it does not hold the records."""
        consumer, unfinished = (
            self.broker.consumer("reader"),
            set(range(self.lab.cores)),
        )
        consumer.assign([TopicPartition(topic, index, 0) for index in unfinished])
        while unfinished:
            message = consumer.poll(TIMEOUT)
            assert message is not None, f"the broker does not answer for {topic}"
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                unfinished.discard(message.partition() or 0)
            else:
                yield message.key(), message.value()
        consumer.close()
