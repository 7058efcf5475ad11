"""Runs a Nexmark query in Flink SQL: streaming mode, the same files, a blackhole sink.

Every socket is bound to loopback, and the JVM makes no DNS queries.
"""

import json
import os
import socket
import sys
import tempfile
from pathlib import Path

from common import Command, run
from flink_queries import QUERIES, TABLES
from lab import HERE, Figures, Lab, compile_java, printed_figures

VERSION = "2.3.0"
ADDRESSES = """rest.address rest.bind-address jobmanager.rpc.address jobmanager.bind-host
    taskmanager.host taskmanager.bind-host"""
SETTINGS = {
    "execution.runtime-mode": "streaming",
    "table.local-time-zone": "UTC",
    # The tuning of Flink's own Nexmark suite, but with heap state in place of RocksDB,
    # and no checkpoints.
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "2s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.distinct-agg.split.enabled": "true",
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "security.delegation.tokens.enabled": "false",
    "rest.bind-port": "0",
    **dict.fromkeys(ADDRESSES.split(), "127.0.0.1"),
}
OPENED_PACKAGES = ["lang", "util", "time", "util.concurrent.atomic"]

# Collecting a changelog is far slower than dropping it, so answers come from less data.
CHECKED_EVENTS = 100_000


class Flink:
    def __init__(self, lab: Lab, heap: str) -> None:
        """Fetches Flink and compiles the driver, where that is not yet done."""
        self.lab, self.heap = lab, heap
        site = lab.work / f"flink-{VERSION}"
        if not site.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            run([*pip, "--target", site, f"apache-flink-libraries=={VERSION}"])
        jars = [it for it in site.glob("pyflink/lib/*.jar") if "scala" not in it.name]
        self.class_path = compile_java(HERE / "flink", lab.work, sorted(jars))

    def measure(self, query: str) -> Figures:
        """Checks the answer, and then runs the job twice in one JVM.

        The times are those of the second job. The peak is that at the end of the first.
        """
        data = self.lab.data(min(CHECKED_EVENTS, self.lab.checked_events))
        with tempfile.TemporaryDirectory(dir=self.lab.work) as scratch:
            result = Path(scratch, "result.jsonl")
            self.job(query, data, out=str(result))
            self.lab.check(data, query, result)
        return printed_figures(self.job(query, self.lab.data()))[-1]

    def start_up(self) -> Figures:
        """The time until the simplest query is submitted to a local cluster."""
        return printed_figures(self.job("q0", self.lab.data(1000), only_start=True))[-1]

    def job(self, query: str, data: Path, **mode: object) -> str:
        def table(name: str, columns: str) -> str:
            path = f"file://{data / name}.jsonl".replace("'", "''")
            return f"""CREATE TABLE {name} ({columns},
                ts AS TO_TIMESTAMP_LTZ(date_time, 3),
                WATERMARK FOR ts AS ts - INTERVAL '4' SECOND)
            WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '{path}')"""

        spec = {
            "settings": {**SETTINGS, "parallelism.default": self.lab.cores},
            "tables": [table(name, columns) for name, columns in TABLES.items()],
            "query": QUERIES[query],
            "side_input": os.fspath(data / "side_input.jsonl"),
            **mode,
        }
        with tempfile.TemporaryDirectory(dir=self.lab.work) as scratch:
            hosts = Path(scratch, "hosts")
            hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
            java: Command = [
                *("java", f"-Xmx{self.heap}", "-cp", self.class_path),
                *("-XX:+UseParallelGC", "-XX:+ExitOnOutOfMemoryError"),
                *(
                    f"--add-opens=java.base/java.{it}=ALL-UNNAMED"
                    for it in OPENED_PACKAGES
                ),
                f"-Djava.io.tmpdir={scratch}",
                f"-Djdk.net.hosts.file={hosts}",
                "-Djava.net.preferIPv4Stack=true",
            ]
            return run([*java, "Job", json.dumps(spec)], self.lab.timeout)
