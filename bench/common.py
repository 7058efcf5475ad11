"""What the benchmarks share: their options, how they run commands, and how they print."""

import argparse
import os
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
MEASURES = ["CPU s", "wall s", "peak MB"]

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float

    def cells(self) -> list[str]:
        return [
            f"{self.cpu_seconds:.2f}",
            f"{self.wall_seconds:.2f}",
            f"{self.peak_megabytes:.0f}",
        ]


class Failure(Exception):
    """A command did not succeed. `cause` says so in a few words."""

    def __init__(self, command: Sequence[str | Path], cause: str, output: str) -> None:
        words = " ".join(str(word)[:200] for word in command)
        super().__init__(f"{output[-4000:]}\n{cause}: {words}")
        self.cause = cause
        self.output = output


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--bin",
        type=Path,
        default=REPOSITORY / "target/release/millrace",
        help="the binary to measure (default: the release build)",
    )
    parser.add_argument(
        "--runs", type=positive, default=3, help="report the best of so many runs"
    )
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def run(command: Sequence[str | Path], timeout: int | None = None) -> str:
    """What `command` prints."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, check=False, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise Failure(command, f"It did not end in {timeout:,} s", "") from None
    if done.returncode != 0:
        output = done.stdout + done.stderr
        if "OutOfMemoryError" in output:
            raise Failure(command, "It ran out of heap", output)
        raise Failure(command, f"It ended with status {done.returncode}", output)
    return done.stdout


def measure(command: Command) -> Cost:
    """The cost of a whole process, start-up and compilation included."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - started
    if code := os.waitstatus_to_exitcode(status):
        raise Failure(command, f"It ended with status {code}", messages)
    return Cost(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024)


def best(costs: list[Cost]) -> Cost:
    return Cost(*map(min, zip(*map(astuple, costs))))


def print_header(titles: list[str]) -> None:
    """Starts a Markdown table of a label and some numbers."""
    print_row(titles)
    print("|---|" + "--:|" * (len(titles) - 1), flush=True)


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
