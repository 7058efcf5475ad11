"""What the parts of compare.py share: the data, the check of answers and the saved results."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import Command, Failure, run

HERE = Path(__file__).resolve().parent
QUERIES = [f"q{number}" for number in range(24)]
KAFKA_QUERIES = ["filter", "count", "join"]

# One measurement. That of a peer may hold a "failure" in place of its figures.
Figures = dict[str, Any]


@dataclass(frozen=True)
class Lab:
    binary: Path
    work: Path
    events: int
    checked_events: int
    seed: int
    cores: int
    runs: int
    timeout: int

    def data(self, events: int | None = None) -> Path:
        """Nexmark's files. Of two sizes, the smaller is the start of the larger."""
        events = events or self.events
        folder = self.work / f"nexmark-{events}-seed-{self.seed}"
        if not (folder / "side_input.jsonl").exists():
            shape = ["--events", str(events), "--seed", str(self.seed)]
            run([self.binary, "bench", "nexmark", *shape, "--generate", folder])
            # Writing back gigabytes would disturb the next measurement.
            os.sync()
        return folder

    def check(self, data: Path, query: str, result: Path) -> None:
        command: Command = [sys.executable, HERE / "check.py", data, query, result]
        try:
            run(command)
        except Failure as failure:
            if "MISMATCH" in failure.output:
                raise Failure(command, "Its answer is wrong", failure.output) from None
            raise


class Results:
    """Measurements by series and name, in a file that is saved after each one.

    Each has a stamp that names what was measured: a build of millrace, or a peer's version.
    """

    def __init__(self, path: Path, setup: dict[str, Any]) -> None:
        self.path, self.setup = path, setup
        saved = json.loads(path.read_text()) if path.exists() else {"setup": setup}
        if saved.get("setup") != setup:
            sys.exit(
                f"{path} is for {saved.get('setup')}, not {setup}; give other --results"
            )
        self.series: dict[str, dict[str, Figures]] = saved.get("series", {})
        self.measures_again = False

    def lacks(self, series: str, name: str, stamp: str) -> bool:
        saved = self.series.get(series, {}).get(name, {})
        return self.measures_again or saved.get("stamp") != stamp

    def ensure(
        self, series: str, name: str, stamp: str, measure: Callable[[], Figures]
    ) -> None:
        if not self.lacks(series, name, stamp):
            return
        print(f"{series}: {name}", file=sys.stderr, flush=True)
        figures = {**measure(), "stamp": stamp}
        self.series.setdefault(series, {})[name] = figures
        part = self.path.with_name(self.path.name + ".part")
        part.write_text(
            json.dumps({"setup": self.setup, "series": self.series}, indent=1)
        )
        part.replace(self.path)

    def get(self, series: str) -> dict[str, Figures]:
        """The measurements that have figures, with queries in their order."""
        saved = self.series.get(series, {})
        names = dict.fromkeys([*QUERIES, *KAFKA_QUERIES, *saved])
        return {n: saved[n] for n in names if n in saved and "failure" not in saved[n]}

    def failures(self, series: str) -> dict[str, str]:
        saved = self.series.get(series, {}).items()
        return {name: it["failure"] for name, it in saved if "failure" in it}

    def ratios(self, above: str, below: str, figure: str) -> dict[str, float]:
        """One series' figure over another's, for each name that both have."""
        ours, theirs = self.get(above), self.get(below)
        return {n: ours[n][figure] / theirs[n][figure] for n in ours if n in theirs}


def tolerating_failure(measure: Callable[[], Figures]) -> Figures:
    try:
        return measure()
    except Failure as failure:
        print(failure, file=sys.stderr)
        return {"failure": failure.cause}


def least(runs: Iterable[Figures]) -> Figures:
    """The best of each figure."""
    first, *others = runs
    return {name: min(it[name] for it in [first, *others]) for name in first}


def printed_figures(output: str) -> list[Figures]:
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def compile_java(folder: Path, work: Path, jars: list[Path]) -> str:
    """Compiles the Job.java of `folder`, unless that is done. Gives the class path."""
    source = folder / "Job.java"
    classes = work / f"{folder.name}-classes" / digest(source)
    class_path = os.pathsep.join(map(str, [classes, *jars]))
    if not (classes / "Job.class").exists():
        run(["javac", "-proc:none", "-cp", class_path, "-d", classes, source])
    return class_path
