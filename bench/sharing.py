#!/usr/bin/env python3
"""Measures what many queries cost against one: joins on a table, and filters on a stream."""

import json
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from common import (
    Command,
    argument_parser,
    best,
    measure,
    positive,
    print_header,
    print_row,
)
from serve import Server, serve

USERS = """
    CREATE TABLE users (id BIGINT PRIMARY KEY, name STRING, city STRING, score BIGINT)
      WITH (KAFKA_TOPIC='users', FORMAT='JSON', PARTITIONS=1);"""
JOIN = """
    CREATE STREAM joined_%d AS SELECT e.id, e.v + %d AS v, u.name
      FROM events e JOIN users u ON e.id = u.id;"""
ORDERS = "CREATE STREAM orders (id BIGINT, shop INT, item STRING, price BIGINT);"
FILTER = "CREATE STREAM shop_%d AS SELECT * FROM orders WHERE %s;"
BATCH = 20_000


def load_users(server: Server, rows: int) -> None:
    server.execute(USERS)
    for start in range(0, rows, BATCH):
        ids = range(start, min(start + BATCH, rows))
        users = (
            {
                "key": n,
                "value": {"name": f"user {n}", "city": f"city {n % 997}", "score": n},
            }
            for n in ids
        )
        server.post("/topics/users/records", "\n".join(map(json.dumps, users)))


def add_join(server: Server, number: int) -> float:
    """The seconds until the join has caught up. It reads the stream from its end."""

    def execute(sql: str) -> bytes:
        return server.post("/ksql", json.dumps({"ksql": sql}))

    started = time.perf_counter()
    execute(JOIN % (number, number))
    while True:
        [answer] = json.loads(execute(f"EXPLAIN CSAS_JOINED_{number};"))
        if not answer["queryDescription"]["catchingUp"]:
            return time.perf_counter() - started
        time.sleep(0.002)


def settled_megabytes(server: Server) -> float:
    """The least over some seconds, in which a checkpoint ends and pages go back."""
    samples = []
    for _ in range(30):
        time.sleep(0.1)
        samples.append(server.resident_megabytes())
    return min(samples)


def run_joins(options: Namespace) -> list[float]:
    with serve(options.bin) as server:
        load_users(server, options.rows)
        first = add_join(server, 0)
        one = settled_megabytes(server)
        second, *_ = [add_join(server, n) for n in range(1, options.joins)]
        last = options.rows - 1
        server.append(range(last, last + 1))
        for n in range(options.joins):
            sql = json.dumps({"sql": f"SELECT * FROM joined_{n};"})
            row = server.post("/query-stream", sql).splitlines()[1]
            assert json.loads(row) == [last, 1 + n, f"user {last}"]
        return [one, settled_megabytes(server), first, second]


def joins(options: Namespace) -> None:
    runs = [run_joins(options) for _ in range(options.runs)]
    one, many, first, second = map(min, zip(*runs, strict=True))
    label = f"Resident MB, {options.joins} joins on a table of {options.rows:,} rows"
    print_row([label, f"{one:.0f}", f"{many:.0f}", f"{many / one:.2f}x"])
    label = "Milliseconds until the first join is ready, and the second"
    times = [f"{seconds * 1000:.1f}" for seconds in (first, second)]
    print_row([label, *times, f"{first / second:.0f}x sooner"])


def write_orders(path: Path, records: int, shops: int) -> None:
    with path.open("w") as file:
        for n in range(records):
            shop = n * 7919 % shops
            file.write(
                f'{{"id":{n},"shop":{shop},"item":"item {n % 9973}","price":{n % 499}}}\n'
            )


def filters(options: Namespace) -> None:
    """Both runs write every record once, to one file or to a file for each filter."""
    conditions = [["shop >= 0"], [f"shop = {n}" for n in range(options.filters)]]
    with tempfile.TemporaryDirectory(prefix="millrace-bench-") as name:
        orders, costs = Path(name, "orders.jsonl"), []
        write_orders(orders, options.records, options.filters)
        for number, wheres in enumerate(conditions):
            script, output = Path(name, f"{number}.sql"), Path(name, str(number))
            script.write_text(ORDERS + "".join(FILTER % it for it in enumerate(wheres)))
            command: Command = [options.bin, "run", script, "--workers", "2"]
            command += ["--input", f"orders={orders}", "--output", output]
            costs.append(best([measure(command) for _ in range(options.runs)]))
            written = sum(file.read_bytes().count(b"\n") for file in output.iterdir())
            assert written == options.records
    one, many = (cost.cpu_seconds for cost in costs)
    label = f"CPU s, {options.filters:,} filters on {options.records:,} records"
    print_row([label, f"{one:.2f}", f"{many:.2f}", f"{many / one:.2f}x"])


def main() -> None:
    parts = {part.__name__: part for part in (joins, filters)}
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    add("--rows", type=positive, default=1_000_000, help="of the joined table")
    add("--joins", type=positive, default=20)
    add("--records", type=positive, default=5_000_000, help="of the filtered stream")
    add("--filters", type=positive, default=1_000)
    options = parser.parse_args()
    if options.joins < 2:
        parser.error("--joins must be at least 2")
    print_header(["", "One query", "Shared", "Ratio"])
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
