#!/usr/bin/env python3
"""Measures what it costs to watch all three streams of the dynamic catalog."""

import os
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from threading import Event, Thread

from common import argument_parser, measure, positive, print_header, print_row
from serve import TOTALS, Server, count_lines, serve

STREAMS = ["tcq_queries", "tcq_operators", "tcq_queues"]
USERS = """
    CREATE TABLE users (id BIGINT PRIMARY KEY, name STRING)
      WITH (KAFKA_TOPIC='users', FORMAT='JSON', PARTITIONS=1);"""
NAMED = """
    CREATE STREAM named AS
      SELECT e.id, e.v, u.name FROM events e LEFT JOIN users u ON e.id = u.id;"""
TITLES = ["CPU s", "Watched", "Ratio", "wall s", "Watched", "Ratio"]

# CPU seconds and wall seconds.
Times = tuple[float, float]


def print_comparison(label: str, runs: list[tuple[Times, Times]]) -> None:
    cells = [label]
    for part in range(2):
        alone, watched = (min(run[side][part] for run in runs) for side in range(2))
        cells += [f"{alone:.2f}", f"{watched:.2f}", f"{watched / alone:.2f}"]
    print_row(cells)


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def serve_once(options: Namespace, batch: int, streams: list[str]) -> Times:
    with serve(options.bin) as server:
        server.execute(TOTALS + USERS + NAMED)
        queries = (f"SELECT * FROM {name} EMIT CHANGES;" for name in streams)
        clients = {server.subscribe(sql): 0 for sql in queries}
        stop = Event()
        reader = Thread(target=count_lines, args=(clients, 1 << 62, stop))
        reader.start()
        try:
            cpu, start = cpu_seconds(server), time.perf_counter()
            server.load(min(options.records, batch * options.requests), batch)
            wall = time.perf_counter() - start
            time.sleep(0.5)  # The last events are still on their way.
            cpu = cpu_seconds(server) - cpu
        finally:
            stop.set()
            reader.join()
        if streams and list(clients.values())[-1] == 0:
            raise SystemExit("no queue event reached its client")
        return cpu, wall


def in_serve(options: Namespace) -> None:
    """A push client for each stream reads every row."""
    print_header(["`serve`: records a request", *TITLES])
    for batch in options.batches:
        runs = [
            (serve_once(options, batch, []), serve_once(options, batch, STREAMS))
            for _ in range(options.runs)
        ]
        print_comparison(f"{batch:,}", runs)


def in_run(options: Namespace) -> None:
    """A query copies each stream to a file."""
    print_header(["`run`: records", *TITLES])
    with tempfile.TemporaryDirectory(prefix="millrace-bench-") as name:
        folder = Path(name)
        with (folder / "events.jsonl").open("w") as file:
            ids = (n % 100_000 for n in range(options.records * 4))
            file.writelines(f'{{"id":{n},"v":1}}\n' for n in ids)
        sql = "CREATE STREAM events (id BIGINT KEY, v BIGINT);" + TOTALS + USERS + NAMED
        copies = (f"CREATE STREAM {it}_copy AS SELECT * FROM {it};" for it in STREAMS)
        (folder / "alone.sql").write_text(sql)
        (folder / "watched.sql").write_text(sql + "".join(copies))

        def times(script: str) -> Times:
            files = ["--input", f"events={folder}/events.jsonl", "--output", name]
            cost = measure([options.bin, "run", folder / script, *files])
            return cost.cpu_seconds, cost.wall_seconds

        runs = [(times("alone.sql"), times("watched.sql")) for _ in range(options.runs)]
        if not (folder / "tcq_queues_copy.jsonl").stat().st_size:
            raise SystemExit("no queue event reached its file")
    print_comparison(f"{options.records * 4:,}", runs)


def main() -> None:
    parts = {"serve": in_serve, "run": in_run}
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    add("--records", type=positive, default=2_000_000, help="four times this in run")
    add("--requests", type=positive, default=10_000, help="the most for one server")
    add("--batches", nargs="+", type=positive, default=[5_000, 100, 1])
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)
        print()


if __name__ == "__main__":
    main()
