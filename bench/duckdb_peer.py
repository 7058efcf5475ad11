#!/usr/bin/env python3
"""Prints what DuckDB needs to compute one of the answers once, JSON parsing included.

Every value of the result is hashed, so none can be optimised away. The times leave
out DuckDB's start-up.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from check import ANSWERS, connect


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("query")
    parser.add_argument("threads", type=int)
    args = parser.parse_args()
    sql = (ANSWERS / f"{args.query}.sql").read_text()
    with tempfile.TemporaryDirectory() as spill, connect(args.data, spill) as db:
        db.execute(f"SET threads = {args.threads}")
        wall, cpu = time.perf_counter(), time.process_time()
        db.execute(
            f"SELECT count(*), bit_xor(hash(COLUMNS(*))) FROM ({sql})"
        ).fetchall()
        cost = {
            "wall_seconds": time.perf_counter() - wall,
            "cpu_seconds": time.process_time() - cpu,
            "peak_bytes": peak_bytes(),
        }
    print(json.dumps(cost))


def peak_bytes() -> int:
    """Unlike `ru_maxrss`, this leaves out the peak of the parent process."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


if __name__ == "__main__":
    main()
