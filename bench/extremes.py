#!/usr/bin/env python3
"""Measures how the cost of deleting a group's least row grows with the group.

An update deletes the least row of a table and inserts a new greatest, so the table
keeps its size. millrace reads from a pipe, and the clock starts once it has answered
the last row of the load. Every deletion must get its own, right answer.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from common import argument_parser, positive, print_header, print_row

TABLE = "CREATE TABLE numbers (id BIGINT PRIMARY KEY, grp INT, n BIGINT);"


@dataclass(frozen=True)
class Query:
    name: str
    select: str
    # Deleting the least number, n, brings n + kept into the result.
    kept: int


QUERIES = [
    Query("MIN", "SELECT grp, MIN(n) AS n FROM numbers GROUP BY grp", 1),
    Query("LIMIT 10", "SELECT id, n FROM numbers ORDER BY n LIMIT 10", 10),
    Query(
        "ROW_NUMBER <= 10",
        "SELECT id, n FROM numbers"
        " QUALIFY ROW_NUMBER() OVER (PARTITION BY grp ORDER BY n) <= 10",
        10,
    ),
]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--rows", type=positive, nargs=2, default=[100_000, 1_000_000], metavar="N"
    )
    parser.add_argument("--updates", type=positive, default=50_000)
    args = parser.parse_args()
    if min(args.rows) <= max(query.kept for query in QUERIES):
        parser.error("--rows must be more than a top-N keeps")

    sizes = [f"CPU µs an update, {rows:,} rows" for rows in args.rows]
    print_header(["Query, and how updates arrive", *sizes, "Growth"])
    for query in QUERIES:
        runs = [
            [measure(args.bin, query, rows, args.updates) for rows in args.rows]
            for _ in range(args.runs)
        ]
        for pace in runs[0][0]:
            small, large = (min(run[size][pace] for run in runs) for size in (0, 1))
            costs = [f"{seconds * 1e6:.1f}" for seconds in (small, large)]
            print_row([f"{query.name}, {pace}", *costs, f"{large / small:.2f}x"])


def measure(binary: Path, query: Query, rows: int, updates: int) -> dict[str, float]:
    """The CPU seconds of one update, at each pace."""

    def update(n: int) -> bytes:
        return b'{"id":%d,"_deleted":true}\n' % key(n) + row(n + rows)

    with tempfile.NamedTemporaryFile("w", suffix=".sql") as script:
        print(TABLE, f"CREATE TABLE least AS {query.select};", file=script, flush=True)
        command = [str(binary), "run", script.name, "--input=numbers=-", "--output=-"]
        with Engine([*command, "--emit=every-change", "--workers=1"]) as engine:
            # 0 comes last, so its answer shows that the load is over.
            load = [*random.Random(1).sample(range(1, rows), rows - 1), 0]
            engine.stream(b"".join(map(row, load)), [0])
            loaded = engine.cpu_seconds()

            # Each in a batch of its own, so work that is done once a batch shows.
            for n in range(updates):
                engine.send(update(n))
                engine.wait_for(n + query.kept)
            stepped = engine.cpu_seconds()

            # Without the cost of a batch, which could hide a smaller growth.
            burst = range(updates, 2 * updates)
            engine.stream(b"".join(map(update, burst)), (n + query.kept for n in burst))
            return {
                "one at a time": (stepped - loaded) / updates,
                "in bulk": (engine.cpu_seconds() - stepped) / updates,
            }


def row(n: int) -> bytes:
    return b'{"id":%d,"grp":1,"n":%d}\n' % (key(n), n)


def key(n: int) -> int:
    """Scatters the keys, so that their order says nothing about the numbers'."""
    return n * 2_654_435_761 % 2**32


class Engine(subprocess.Popen[bytes]):
    """A run of millrace between two pipes."""

    def __init__(self, command: list[str]) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, rows: bytes) -> None:
        assert self.stdin
        self.stdin.write(rows)
        self.stdin.flush()

    def wait_for(self, n: int) -> None:
        assert self.stdout
        wanted = b'"N":%d}' % n
        if not any(wanted in line for line in self.stdout):
            sys.exit(f"millrace ended before {n} entered the result")

    def stream(self, rows: bytes, answers: Iterable[int]) -> None:
        """Reads while it writes, because either pipe may fill."""
        writer = Thread(target=self.send, args=[rows], daemon=True)
        writer.start()
        for n in answers:
            self.wait_for(n)
        writer.join()

    def cpu_seconds(self) -> float:
        # Linux's clock_getcpuclockid(pid), which Python does not wrap.
        return time.clock_gettime(~self.pid << 3 | 2)


if __name__ == "__main__":
    main()
