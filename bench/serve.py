#!/usr/bin/env python3
"""Measures `millrace serve` on loopback: lookups, latency, many clients and memory."""

import json
import re
import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from threading import Event, Thread

from common import argument_parser, positive, print_header, print_row

TIMEOUT = 120
EVENTS = """
    CREATE STREAM events (id BIGINT KEY, v BIGINT)
      WITH (KAFKA_TOPIC='events', FORMAT='JSON', PARTITIONS=1);"""
TOTALS = "CREATE TABLE totals AS SELECT id, SUM(v) AS total FROM events GROUP BY id;"

# A script for wrk: each request asks for a random key.
LOOKUPS = """
request = function()
  local sql = "SELECT * FROM totals WHERE id = " .. math.random(0, %d) .. ";"
  return wrk.format("POST", "/query-stream", nil, '{"sql": "' .. sql .. '"}')
end
"""


@dataclass
class Server:
    pid: int
    port: int
    connection: HTTPConnection

    def post(self, path: str, body: str) -> bytes:
        self.connection.request("POST", path, body)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise SystemExit(f"{path}: {answer!r}")
        return answer

    def execute(self, sql: str) -> bytes:
        properties = {"auto.offset.reset": "earliest"}
        body = {"ksql": sql, "streamsProperties": properties}
        return self.post("/ksql", json.dumps(body))

    def append(self, ids: range) -> None:
        lines = (f'{{"key":{n},"value":{{"v":1}}}}\n' for n in ids)
        self.post("/topics/events/records", "".join(lines))

    def load(self, rows: int, batch: int) -> None:
        for start in range(0, rows, batch):
            self.append(range(start, min(start + batch, rows)))

    def subscribe(self, sql: str) -> socket.socket:
        """Starts a push query. HTTP/1.0 gets its lines without chunks around them."""
        client = socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        body = json.dumps({"sql": sql})
        head = f"POST /query-stream HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        # Rows may follow the header at once, and are the caller's to read.
        answer = b""
        while not answer.endswith(b"}\n") and (byte := client.recv(1)):
            answer += byte
        if b"columnNames" not in answer:
            raise SystemExit(f"{sql}: {answer!r}")
        return client

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * 4096 / 1e6


@contextmanager
def serve(binary: Path) -> Iterator[Server]:
    with tempfile.TemporaryDirectory(prefix="millrace-bench-") as data:
        command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data-dir", data]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                port = int(process.stdout.readline().rsplit(b":", 1)[1])
                connection = HTTPConnection("127.0.0.1", port, TIMEOUT)
                server = Server(process.pid, port, connection)
                server.execute(EVENTS)
                yield server
            finally:
                process.kill()


def requests_per_second(server: Server, script: str, seconds: int) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script)
        file.flush()
        url = f"http://127.0.0.1:{server.port}/info"
        command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "-s", file.name, url]
        report = subprocess.check_output(command, text=True)
    rate = re.search(r"Requests/sec: +([\d.]+)", report)
    if not rate or "Non-2xx" in report:
        raise SystemExit(report)
    return float(rate[1])


def lookups(options: Namespace) -> None:
    print_header(["Rows", "`/info` a second", "Lookups a second", "Ratio"])
    for rows in options.rows:
        with serve(options.bin) as server:
            server.execute(TOTALS)
            server.load(rows, 50_000)
            last = {"sql": f"SELECT * FROM totals WHERE id = {rows - 1};"}
            answer = server.post("/query-stream", json.dumps(last))
            assert json.loads(answer.splitlines()[1]) == [rows - 1, 1]
            scripts = ["", LOOKUPS % (rows - 1)]
            runs = [
                [requests_per_second(server, it, options.seconds) for it in scripts]
                for _ in range(options.runs)
            ]
        info, found = map(max, zip(*runs, strict=True))
        print_row([f"{rows:,}", f"{info:,.0f}", f"{found:,.0f}", f"{found / info:.2f}"])


def latency(options: Namespace) -> None:
    print_header(["Insert to push client", "p50 ms", "p99 ms"])
    queries = {
        "Through a persistent aggregate": "SELECT * FROM totals EMIT CHANGES;",
        "Through the query's own aggregate": (
            "SELECT id, SUM(v) FROM events GROUP BY id EMIT CHANGES;"
        ),
    }
    for label, sql in queries.items():
        with serve(options.bin) as server:
            server.execute(TOTALS)
            lines, delays = server.subscribe(sql).makefile("rb"), []
            for n in range(options.inserts):
                record = json.dumps({"key": n, "value": {"v": 1}}).encode()
                start = time.perf_counter()
                server.connection.request("POST", "/topics/events/records", record)
                line = lines.readline()
                delays.append((time.perf_counter() - start) * 1000)
                server.connection.getresponse().read()
                assert json.loads(line) == [n, 1]
        percentiles = statistics.quantiles(delays, n=100)
        print_row([label, f"{percentiles[49]:.2f}", f"{percentiles[98]:.2f}"])


def count_lines(counts: dict[socket.socket, int], each: int, stop: Event) -> None:
    """Reads from every client until it has had `each` rows or is cut off."""
    with selectors.DefaultSelector() as selector:
        for client in counts:
            selector.register(client, selectors.EVENT_READ, client)
        while selector.get_map() and not stop.is_set():
            for key, _ in selector.select(0.1):
                data = key.data.recv(1 << 20)
                counts[key.data] += data.count(b"]\n")
                if not data or counts[key.data] >= each:
                    selector.unregister(key.data)


def clients(options: Namespace) -> None:
    """Each reader selects one row in 100. The one that is stuck selects all, and wide."""
    titles = ["Records a second", "Readers with every row", "Stuck client is cut off"]
    print_header(["Push clients", *titles])
    rows = options.records // 100 * 100
    for count in (1, options.clients):
        with serve(options.bin) as server:
            server.execute("CREATE STREAM copy AS SELECT * FROM events;")
            share = "SELECT * FROM copy WHERE id %% 100 = %d EMIT CHANGES;"
            readers = range(max(count - 1, 1))
            counts = {server.subscribe(share % (n % 100)): 0 for n in readers}
            wide = "SELECT id, RPAD('x', 200, 'x') AS stuck FROM copy EMIT CHANGES;"
            stuck = server.subscribe(wide) if count > 1 else None
            stop = Event()
            reader = Thread(target=count_lines, args=(counts, rows // 100, stop))
            reader.start()
            start = time.perf_counter()
            try:
                server.load(rows, 5_000)
                rate = rows / (time.perf_counter() - start)
                reader.join(TIMEOUT)
            finally:
                stop.set()
            is_open = b"stuck" in server.execute("SHOW QUERIES;").lower()
        whole = sum(lines == rows // 100 for lines in counts.values())
        cut = "" if stuck is None else "no" if is_open else "yes"
        print_row([str(count), f"{rate:,.0f}", f"{whole} of {len(counts)}", cut])


def memory(options: Namespace) -> None:
    """A cycle creates a table over 1,000 records, queries it both ways, and drops it."""
    print_header(["Cycles", "Resident MB before", "After", "Growth"])
    with serve(options.bin) as server:
        server.load(1_000, 1_000)

        def after_cycles(count: int) -> float:
            for _ in range(count):
                server.execute(TOTALS)
                server.post("/query-stream", '{"sql": "SELECT * FROM totals;"}')
                server.subscribe("SELECT * FROM totals EMIT CHANGES;").close()
                server.execute("DROP TABLE totals DELETE TOPIC;")
            time.sleep(3)  # The allocator gives pages back after a delay.
            return server.resident_megabytes()

        # The first cycles fill the allocator's pools and the list of recent commands.
        before = after_cycles(options.cycles // 10)
        after = after_cycles(options.cycles)
    growth = f"{after / before - 1:+.1%}"
    print_row([f"{options.cycles:,}", f"{before:.1f}", f"{after:.1f}", growth])


def main() -> None:
    parts = {part.__name__: part for part in (lookups, latency, clients, memory)}
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    add("--rows", nargs="+", type=positive, default=[1_000_000, 10_000_000])
    add("--seconds", type=positive, default=5, help="the length of one run of wrk")
    add("--inserts", type=positive, default=2_000, help="timed for the latency")
    add("--clients", type=positive, default=500)
    add("--records", type=positive, default=500_000, help="written past the clients")
    add("--cycles", type=positive, default=2_000)
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)
        print()


if __name__ == "__main__":
    main()
