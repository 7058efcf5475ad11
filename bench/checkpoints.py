#!/usr/bin/env python3
"""Measures how fast a checkpoint restores, and what taking checkpoints costs.

The runs that a ratio compares take turns, so that a busy spell falls on both.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from common import (
    MEASURES,
    REPOSITORY,
    Command,
    Cost,
    argument_parser,
    best,
    measure,
    positive,
    print_header,
    print_row,
)

SQL = """
CREATE STREAM updates (id BIGINT, amount BIGINT);
CREATE TABLE totals AS
  SELECT id, COUNT(*) AS n, SUM(amount) AS total FROM updates GROUP BY id;
"""
UPDATES_PER_KEY = 10
QUERIES = ["q4", "q9", "q17"]

# A prime: stepping by it visits every key, and never two neighbours in a row.
STRIDE = 2_654_435_761


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--nexmark", type=Path, help="what `millrace bench nexmark --generate` wrote"
    )
    parser.add_argument("--keys", type=positive, default=10_000_000)
    parser.add_argument(
        "--no-restore", action="store_true", help="measure Nexmark alone"
    )
    parser.add_argument("--workers", type=positive, default=2)
    parser.add_argument(
        "--scratch", type=Path, help="a directory on the disk to measure"
    )
    args = parser.parse_args()
    millrace = [args.bin, "run", "--discard", "--workers", str(args.workers)]
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        if not args.no_restore:
            report_restore(millrace, Path(scratch), args.keys, args.runs)
        if args.nexmark:
            report_overhead(millrace, Path(scratch), args.nexmark, args.runs)


def report_restore(millrace: Command, scratch: Path, keys: int, runs: int) -> None:
    """A run that finds all of its input taken restores its state, and ends."""
    (scratch / "app.sql").write_text(SQL)
    write_updates(scratch / "updates.jsonl", keys)
    replay = [*millrace, scratch / "app.sql", "--input", scratch / "updates.jsonl"]
    data = scratch / "restore"
    restore = [*replay, "--data-dir", data]
    measure(restore)
    turns = [(measure(replay), measure(restore)) for _ in range(runs)]
    replayed, restored = (best(list(costs)) for costs in zip(*turns))

    print_header([f"{keys:,} keys", "CPU s", "wall s", "peak MB"])
    print_row([f"Replay {UPDATES_PER_KEY} updates a key", *replayed.cells()])
    print_row([f"Restore {describe(data)}", *restored.cells()])
    speed = replayed.wall_seconds / restored.wall_seconds
    steady = steady_megabytes(replay)
    print(f"\nRestoring is {speed:.1f}x as fast as replaying. It peaks at", end=" ")
    print(f"{restored.peak_megabytes / steady:.2f}x the steady {steady:.0f} MB.\n")


def steady_megabytes(replay: Command) -> float:
    """The median resident memory of a replay, which has all keys after its first tenth."""
    pages = []
    with subprocess.Popen(replay, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            pages.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]))
            time.sleep(0.02)
    return median(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


def write_updates(path: Path, keys: int) -> None:
    with path.open("w") as file:
        for amount in range(UPDATES_PER_KEY):
            ids = (step * STRIDE % keys for step in range(keys))
            file.writelines(f'{{"id":{key},"amount":{amount}}}\n' for key in ids)


def report_overhead(millrace: Command, scratch: Path, nexmark: Path, runs: int) -> None:
    pairs = [f"{what}{how}" for how in ("", " with checkpoints") for what in MEASURES]
    print_header(["Query", *pairs, "throughput lost", "left on disk"])
    data = scratch / "overhead"
    for query in QUERIES:
        files = [REPOSITORY / f"examples/nexmark/{n}.sql" for n in ("sources", query)]
        command = [*millrace, *files, "--input", nexmark]
        without: list[Cost] = []
        with_them: list[Cost] = []
        for _ in range(runs):
            shutil.rmtree(data, ignore_errors=True)
            without.append(measure(command))
            with_them.append(measure([*command, "--data-dir", data]))
        plain, durable = best(without), best(with_them)
        lost = f"{1 - plain.wall_seconds / durable.wall_seconds:.0%}"
        print_row([query, *plain.cells(), *durable.cells(), lost, describe(data)])


def describe(data: Path) -> str:
    sizes = [path.stat().st_size for path in (data / "checkpoints").iterdir()]
    return f"{sum(sizes) / 2**20:.0f} MB in {len(sizes)} file(s)"


if __name__ == "__main__":
    main()
