"""The broker under test, as seen through confluent-kafka."""

import json
import random
import socket
import subprocess
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._config import ConfigResource
from confluent_kafka.cimpl import NewPartitions, NewTopic

SCRIPT = Path(__file__).with_name("broker")
TIMEOUT = 120


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    timestamp: int = 1
    partition: int = 0
    headers: list[tuple[str, Any]] = field(default_factory=list)

    def json(self) -> Any:
        return None if self.value is None else json.loads(self.value)


def row(
    key: str | None, timestamp: int = 1, partition: int = 0, **value: Any
) -> Record:
    """A record with a string as its key and a JSON object as its value."""
    key_bytes = None if key is None else key.encode()
    return Record(key_bytes, json.dumps(value).encode(), timestamp, partition)


def free_ports(count: int) -> int:
    """The first of some in a row, below those that outgoing connections take."""
    while True:
        first = random.randrange(20_000, 30_000)
        with suppress(OSError), ExitStack() as sockets:
            for port in range(first, first + count):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


class Broker:
    def __init__(self, directory: Path, port: int, *others: int) -> None:
        """`others` are the ports of other brokers, for clients to turn to."""
        self.directory = directory
        self.port = port
        self.address = ",".join(f"127.0.0.1:{it}" for it in (port, *others))
        self.secure_address = f"127.0.0.1:{port + 1}"
        self.settings: dict[str, Any] = {
            "bootstrap.servers": self.address,
            "reconnect.backoff.max.ms": 500,
            "log_level": 0,
        }
        self.admin = AdminClient(self.settings)

    def start(self) -> None:
        subprocess.run([SCRIPT, "start", self.directory, str(self.port)], check=True)

    def stop(self) -> None:
        subprocess.run([SCRIPT, "stop", self.directory], check=True)

    def create(self, topic: str, partitions: int = 1, **settings: Any) -> None:
        config = {name.replace("_", "."): str(it) for name, it in settings.items()}
        new = NewTopic(topic, partitions, config=config)
        self.admin.create_topics([new])[topic].result(TIMEOUT)

    def grow(self, topic: str, partitions: int) -> None:
        request = NewPartitions(topic, partitions)
        self.admin.create_partitions([request])[topic].result(TIMEOUT)

    def delete_before(self, topic: str, offset: int) -> None:
        """Does to partition 0 what retention would."""
        deletions = self.admin.delete_records([TopicPartition(topic, 0, offset)])
        for deletion in deletions.values():
            deletion.result(TIMEOUT)

    def topics(self) -> Any:
        """In short tries, since one that picks a dead broker waits out its time."""
        for _ in range(TIMEOUT // 2):
            with suppress(KafkaException):
                return self.admin.list_topics(timeout=2).topics
        raise AssertionError("no broker answers")

    def partition_count(self, topic: str) -> int:
        """Zero if there is no such topic."""
        found = self.topics().get(topic)
        return len(found.partitions) if found else 0

    def config(self, topic: str, name: str) -> str:
        resource = ConfigResource("topic", topic)
        entries = self.admin.describe_configs([resource])[resource].result(TIMEOUT)
        return str(entries[name].value)

    def producer(self, **settings: Any) -> Producer:
        dotted = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({**self.settings, "enable.idempotence": True, **dotted})

    def send(
        self, topic: str, records: Iterable[Record], producer: Producer | None = None
    ) -> None:
        sender = self.producer() if producer is None else producer
        errors: list[KafkaError | None] = []
        for record in records:
            sender.produce(
                topic,
                record.value,
                record.key,
                partition=record.partition,
                timestamp=record.timestamp,
                headers=record.headers,
                on_delivery=lambda error, _: errors.append(error),
            )
        assert sender.flush(TIMEOUT) == 0
        assert not any(errors)

    def read(self, topic: str) -> list[Record]:
        """All the committed records, one partition after another."""
        count = self.partition_count(topic)
        consumer = self.consumer("reader")
        consumer.assign([TopicPartition(topic, index, 0) for index in range(count)])
        records: list[Record] = []
        ended: set[int | None] = set()
        while len(ended) < count:
            message = consumer.poll(TIMEOUT)
            assert message is not None
            if error := message.error():
                assert error.code() == KafkaError._PARTITION_EOF, error
                ended.add(message.partition())
                continue
            place = message.timestamp()[1], message.partition() or 0
            headers: Any = message.headers() or []
            records.append(Record(message.key(), message.value(), *place, headers))
        consumer.close()
        return sorted(records, key=lambda record: record.partition)

    def end(self, topic: str) -> int:
        """Where partition 0 ends, with the records of open transactions."""
        own = {"group.id": "reader", "isolation.level": "read_uncommitted"}
        with closing(Consumer(self.settings | own)) as consumer:
            return consumer.get_watermark_offsets(TopicPartition(topic, 0), TIMEOUT)[1]

    def committed(self, group: str, topic: str) -> list[int]:
        """The group's offset in each partition."""
        indexes = range(self.partition_count(topic))
        consumer = self.consumer(group)
        found = consumer.committed([TopicPartition(topic, i) for i in indexes], TIMEOUT)
        consumer.close()
        return [partition.offset for partition in found]

    def consumer(self, group: str) -> Consumer:
        own = {
            "group.id": group,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
        return Consumer(self.settings | own)
