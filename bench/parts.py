"""The parts of compare.py. Each adds one or two series to the results."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import harmonic_mean
from xml.etree import ElementTree

import flink_peer
from common import REPOSITORY, Command, measure, run
from lab import (
    HERE,
    KAFKA_QUERIES,
    Figures,
    Lab,
    Results,
    digest,
    least,
    printed_figures,
    tolerating_failure,
)

# In the order in which they run. Flink is last, since it takes the longest.
PARTS = [
    "answers",
    "millrace",
    "duckdb",
    "scaling",
    "growth",
    "kafka",
    "exchange",
    "startup",
    "flink",
]

SCALING_RUNS = 5
# These also run as a process on each core. They share nothing, so that is the most that cores give.
CONTROL_QUERIES = ["q0", "q5", "q8", "q12", "q13"]
EXAMPLE_RUNS = 10
BUILD = "millrace build "


class Parts:
    def __init__(
        self, lab: Lab, results: Results, queries: list[str], heap: str, profile: str
    ) -> None:
        self.lab, self.results, self.queries = lab, results, queries
        self.flink_heap, self.profile = heap, profile
        self.build = BUILD + digest(lab.binary)

    def measure(self, parts: list[str]) -> None:
        """No query is timed before this build's answer to it is found right."""
        if {"answers", "millrace", "scaling", "growth"} & set(parts):
            self.each_query("answers", self.answer)
        # These two take turns, so that a busy spell of the machine falls on both.
        for query in self.queries:
            if "millrace" in parts:
                self.results.ensure(
                    "millrace", query, self.build, partial(self.own, query)
                )
            if "duckdb" in parts:
                peer = partial(tolerating_failure, partial(self.duckdb, query))
                self.results.ensure(
                    "duckdb", query, f"DuckDB {version('duckdb')}", peer
                )
        if "scaling" in parts:
            self.each_query("scaling", self.scaling)
        if "growth" in parts:
            for series, events in growth_sizes(self.lab.events).items():
                self.each_query(series, partial(self.own, events=events))
        if "kafka" in parts:
            self.kafka()
        if "exchange" in parts:
            self.results.ensure("exchange", "frames", self.build, self.exchange)
        if {"startup", "flink"} & set(parts):
            self.flink(parts)

    def of_other_builds(self) -> list[str]:
        """The series with a measurement of a millrace that is not this one."""
        return [
            name
            for name, series in self.results.series.items()
            if any(
                it["stamp"].startswith(BUILD) and it["stamp"] != self.build
                for it in series.values()
            )
        ]

    def each_query(self, series: str, part: Callable[[str], Figures]) -> None:
        for query in self.queries:
            self.results.ensure(series, query, self.build, partial(part, query))

    def run_command(self, query: str, data: Path, workers: int) -> Command:
        files = [REPOSITORY / f"examples/nexmark/{it}.sql" for it in ("sources", query)]
        return [
            self.lab.binary,
            "run",
            *files,
            "--input",
            data,
            "--workers",
            str(workers),
        ]

    def answer(self, query: str) -> Figures:
        data = self.lab.data(self.lab.checked_events)
        with tempfile.TemporaryDirectory(dir=self.lab.work) as out:
            command = self.run_command(query, data, self.lab.cores)
            run([*command, "--emit", "final", "--output", out])
            self.lab.check(data, query, Path(out, f"{query}.jsonl"))
        return {"events": self.lab.checked_events}

    def own(self, query: str, events: int | None = None) -> Figures:
        """What `millrace bench` says. Latency is measured at the main size alone."""
        command: Command = [
            *(self.lab.binary, "bench", "nexmark", "--queries", query, "--json"),
            *("--input", self.lab.data(events), "--emit", "batched"),
            *("--workers", str(self.lab.cores), "--runs", str(self.lab.runs)),
            *(["--no-latency"] if events else []),
        ]
        return {**json.loads(run(command))["results"][0], "runs": self.lab.runs}

    def duckdb(self, query: str) -> Figures:
        command: Command = [
            sys.executable,
            HERE / "duckdb_peer.py",
            self.lab.data(),
            query,
        ]
        command.append(str(self.lab.cores))
        runs = (run(command, self.lab.timeout) for _ in range(self.lab.runs))
        return least(json.loads(printed) for printed in runs)

    def scaling(self, query: str) -> Figures:
        """The wall time of the whole process, on one core and on all, in turns."""
        cores = sorted(os.sched_getaffinity(0))

        def seconds(own: list[int]) -> float:
            # This pins the calling thread, and so the process that it starts.
            os.sched_setaffinity(0, own)
            command = self.run_command(query, self.lab.data(), len(own))
            return measure([*command, "--emit", "batched", "--discard"]).wall_seconds

        def side_by_side(*shares: list[int]) -> float:
            with ThreadPoolExecutor(len(shares)) as threads:
                return harmonic_mean(list(threads.map(seconds, shares)))

        ways = {"one": [cores[:1]], "all": [cores]}
        if query in CONTROL_QUERIES:
            ways["apart"] = [[core] for core in cores]
        self.lab.data()
        return least(
            {way: side_by_side(*shares) for way, shares in ways.items()}
            for _ in range(SCALING_RUNS)
        )

    def kafka(self) -> None:
        # The other parts do without Kafka's client.
        from kafka_peer import FOLDER, loaded_broker

        jar = ElementTree.parse(FOLDER / "pom.xml").findtext(
            ".//{*}dependency/{*}version"
        )
        stamps = {"kafka": self.build, "kafka-streams": f"Kafka Streams {jar}"}
        wanted = [(it, query, stamps[it]) for query in KAFKA_QUERIES for it in stamps]
        if not any(self.results.lacks(*measurement) for measurement in wanted):
            return
        print("kafka: starting a broker, and loading it", file=sys.stderr)
        with loaded_broker(self.lab) as contest:
            for series, query, stamp in wanted:
                side = contest.millrace if series == "kafka" else contest.kafka_streams
                self.results.ensure(series, query, stamp, partial(side, query))

    def exchange(self) -> Figures:
        cargo: Command = [
            "cargo",
            "bench",
            "--manifest-path",
            REPOSITORY / "Cargo.toml",
        ]
        cargo += ["--quiet", "--profile", self.profile, "--bench", "exchange"]
        return {"cases": printed_figures(run(cargo))}

    def example(self) -> Figures:
        """The README's first command."""
        shop = REPOSITORY / "examples/shop"
        command: Command = [self.lab.binary, "run", shop / "app.sql"]
        command += ["--input", shop / "data", "--emit", "final"]
        runs = range(EXAMPLE_RUNS)
        return least({"wall_seconds": measure(command).wall_seconds} for _ in runs)

    def flink(self, parts: list[str]) -> None:
        flink = flink_peer.Flink(self.lab, self.flink_heap)
        stamp = f"Flink {flink_peer.VERSION} with a heap of {self.flink_heap}"

        def start_up() -> Figures:
            return least(flink.start_up() for _ in range(self.lab.runs))

        if "startup" in parts:
            self.results.ensure("example", "start", self.build, self.example)
            self.results.ensure("flink-start", "start", stamp, start_up)
        for query in self.queries if "flink" in parts else []:
            peer = partial(tolerating_failure, partial(flink.measure, query))
            self.results.ensure("flink", query, stamp, peer)


def growth_sizes(events: int) -> dict[str, int]:
    """Two sizes that are ten times apart: 2M and 20M around 8M."""
    return {"small": events // 4, "large": events // 4 * 10}
