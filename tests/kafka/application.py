"""Runs the millrace binary as a user would."""

import os
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from kafka_broker import TIMEOUT, Broker, Record

REPOSITORY = Path(__file__).parents[2]
BINARY = Path(
    os.environ.get("MILLRACE_BIN", REPOSITORY / "target/debug/millrace")
).resolve()


def wait_until(is_true: Callable[[], object], pause: float = 0.1) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not is_true():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


class Process:
    def __init__(
        self, arguments: list[str], directory: Path, variables: dict[str, str]
    ) -> None:
        self.stdout, self.stderr = (
            directory / f"{uuid.uuid4().hex}.{it}" for it in ("out", "err")
        )
        # The user's own settings would lead to the user's own cluster.
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith("MILLRACE_")
        }
        with self.stdout.open("w") as stdout, self.stderr.open("w") as stderr:
            self.child = subprocess.Popen(
                [BINARY, *arguments],
                cwd=directory,
                env=inherited | variables,
                stdout=stdout,
                stderr=stderr,
            )

    def messages(self) -> str:
        return self.stderr.read_text()

    def wait_until(self, is_true: Callable[[], object], pause: float = 0.1) -> None:
        """Like the function, but it fails at once if the process ends."""

        def check() -> object:
            assert self.child.poll() is None, self.messages()
            return is_true()

        wait_until(check, pause)

    def wait_for_message(self, text: str) -> None:
        self.wait_until(lambda: text in self.messages())

    def succeeds(self) -> "Process":
        assert self.child.wait(TIMEOUT) == 0, self.messages()
        return self

    def fails(self, text: str) -> "Process":
        assert self.child.wait(TIMEOUT) == 1, self.messages()
        assert text in self.messages()
        return self

    def terminate(self) -> "Process":
        self.child.terminate()
        return self.succeeds()

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


class Application:
    """One test's SQL, data directory and topics. In the SQL, `@` makes a topic's name unique."""

    def __init__(self, broker: Broker, directory: Path) -> None:
        self.broker = broker
        self.directory = directory
        self.id = uuid.uuid4().hex[:8]
        self.variables: dict[str, str] = {}
        self.processes: list[Process] = []

    def topic(self, name: str) -> str:
        return f"{self.id}-{name}"

    def define(self, sql: str, **partitions: int) -> None:
        """Sets the SQL, and creates topics with so many partitions."""
        (self.directory / "app.sql").write_text(sql.replace("@", self.topic("")))
        for name, count in partitions.items():
            self.broker.create(self.topic(name), count)

    def send(self, name: str, *records: Record) -> None:
        self.broker.send(self.topic(name), records)

    def read(self, name: str) -> list[Record]:
        return self.broker.read(self.topic(name))

    def millrace(self, *arguments: str) -> Process:
        self.processes.append(Process(list(arguments), self.directory, self.variables))
        return self.processes[-1]

    def start(
        self, *flags: str, data: str = "data", source: str = "app.sql"
    ) -> Process:
        """Starts a run that writes every change exactly once."""
        kafka = ["--kafka", self.broker.address, "--application-id", self.id]
        checkpoints = ["--data-dir", data, "--checkpoint-interval", "50ms"]
        return self.millrace(
            "run", source, "--emit", "every-change", *kafka, *checkpoints, *flags
        )

    def run(self, *flags: str) -> Process:
        """Runs to the end of what the topics hold."""
        return self.start("--stop-at-end", *flags).succeeds()
