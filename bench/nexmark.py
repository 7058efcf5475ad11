#!/usr/bin/env python3
"""Checks millrace's Nexmark answers, then measures it beside DuckDB.

The two take turns, so that a busy spell of the machine falls on both.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import geometric_mean

from common import REPOSITORY, argument_parser, positive, print_header, print_row

QUERIES = [f"q{number}" for number in range(24)]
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


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("data", type=Path, help="what the suite's `generate` wrote")
    parser.add_argument("queries", nargs="*", default=QUERIES, help="default: all 24")
    parser.add_argument(
        "--suite",
        type=Path,
        default=REPOSITORY.parent / "shared/nexmark",
        help="the directory that holds `check` and `peers`",
    )
    parser.add_argument("--workers", type=positive, default=2, help="threads for each")
    parser.add_argument("--no-peer", action="store_true", help="measure millrace alone")
    parser.add_argument("--no-check", action="store_true", help="trust the answers")
    args = parser.parse_intermixed_args()
    if unknown := set(args.queries) - set(QUERIES):
        parser.error(f"the queries are q0 to q23, not {', '.join(sorted(unknown))}")

    def millrace(query: str) -> Command:
        files = [REPOSITORY / f"examples/nexmark/{n}.sql" for n in ("sources", query)]
        options = ["--input", args.data, "--workers", str(args.workers)]
        return [args.bin, "run", *files, *options]

    for query in [] if args.no_check else args.queries:
        with tempfile.TemporaryDirectory() as out:
            run([*millrace(query), "--emit", "final", "--output", out])
            result = Path(out, f"{query}.jsonl")
            run([sys.executable, args.suite / "check", args.data, query, result])
        print(f"{query}: the answer is right", file=sys.stderr)

    groups = ["millrace"] if args.no_peer else ["millrace", "DuckDB", "ratio of"]
    print_header(["Query", *(f"{who} {what}" for who in groups for what in MEASURES)])
    all_ratios = []
    for query in args.queries:
        own, peer = [], []
        for _ in range(args.runs):
            own.append(measure([*millrace(query), "--emit", "batched", "--discard"]))
            if not args.no_peer:
                peer.append(duckdb(args.suite, args.data, query, args.workers))
        cells = best(own).cells()
        if peer:
            ratios = [a / b for a, b in zip(astuple(best(own)), astuple(best(peer)))]
            all_ratios.append(ratios)
            cells += best(peer).cells() + [f"{ratio:.2f}" for ratio in ratios]
        print_row([query, *cells])
    if all_ratios:
        means = [f"{geometric_mean(column):.2f}" for column in zip(*all_ratios)]
        print_row(["Geometric mean", *[""] * 2 * len(MEASURES), *means])


def run(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(failure(command, done.stdout + done.stderr))
    return done.stdout


def failure(command: Command, output: str) -> str:
    return f"this failed: {' '.join(map(str, command))}\n{output}"


def measure(command: Command) -> Cost:
    """The cost of a whole process, start-up and compilation included."""
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - started
    if status != 0:
        sys.exit(failure(command, messages))
    return Cost(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024)


def duckdb(suite: Path, data: Path, query: str, cores: int) -> Cost:
    """The cost that the peer reports, which leaves out its start-up."""
    peer = suite / "peers/duckdb"
    report = json.loads(run([sys.executable, peer, data, query, f"--cores={cores}"]))
    return Cost(report["cpu_s"], report["wall_s"], report["peak_rss_mb"])


def best(costs: list[Cost]) -> Cost:
    return Cost(*map(min, zip(*map(astuple, costs))))


if __name__ == "__main__":
    main()
