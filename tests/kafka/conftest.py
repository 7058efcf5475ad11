"""One broker for the whole session, and an application and a registry for each test."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from application import Application
from kafka_broker import Broker, free_ports
from stand_in_registry import Registry


@pytest.fixture(scope="session")
def broker(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """With TEST_BROKER=DIR:PORT, the one that `broker start DIR PORT` has made, left running."""
    directory, _, port = os.environ.get("TEST_BROKER", "").rpartition(":")
    if directory:
        broker = Broker(Path(directory), int(port))
    else:
        broker = Broker(tmp_path_factory.mktemp("broker"), free_ports(3))
    broker.start()
    yield broker
    if not directory:
        broker.stop()


@pytest.fixture
def app(broker: Broker, tmp_path: Path) -> Iterator[Application]:
    application = Application(broker, tmp_path)
    yield application
    for process in application.processes:
        process.kill()


@pytest.fixture
def registry() -> Iterator[Registry]:
    registry = Registry()
    yield registry
    registry.stop()
