#!/usr/bin/env python3
"""Measures millrace beside DuckDB, Flink and Kafka Streams, once its answers are checked.

It saves each measurement, and takes only those that it lacks. So it goes on where it
was stopped, and a new build of millrace is compared with the peers' saved runs.
"""

import argparse
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Any

import chart
import tables
from common import REPOSITORY, Failure, argument_parser, positive
from lab import QUERIES, Lab, Results
from parts import PARTS, Parts


def main() -> None:
    args = parse_arguments()
    # Leaving by an exception stops the broker, and removes what is temporary.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    lab = Lab(
        binary=args.bin.resolve(),
        work=work,
        events=args.events,
        checked_events=min(args.checked_events, args.events),
        seed=args.seed,
        cores=args.cores,
        runs=args.runs,
        timeout=args.timeout,
    )
    saved = args.results or work / f"results-{lab.events}-seed-{lab.seed}.json"
    results = Results(saved, setup(lab))
    results.measures_again = args.again
    parts = Parts(lab, results, args.queries, args.flink_heap, args.profile)
    try:
        parts.measure([] if args.report else args.only)
    except Failure as failure:
        sys.exit(f"{failure}\nWhat was measured before that is in {saved}.")
    except KeyboardInterrupt:
        sys.exit(f"Stopped. What was measured is in {saved}.")

    sections = tables.sections(results)
    print("\n\n".join(f"## {it.title}\n\n{it.text}" for it in sections))
    folder = REPOSITORY / "docs" if args.publish else work
    tables.write(sections, folder / "performance.md")
    if drawing := chart.draw(results):
        (folder / "performance.svg").write_text(drawing)
    print(f"\nThe tables and the chart are in {folder}.", file=sys.stderr)
    if stale := parts.of_other_builds():
        print(f"warning: another build gave {', '.join(stale)}", file=sys.stderr)
    for peer in ["duckdb", "flink"]:
        if results.failures(peer) and not results.get(peer):
            sys.exit(f"error: {peer} failed on every query; see to it, and add --again")


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add(
        "--only",
        type=names(PARTS),
        default=PARTS,
        metavar="PARTS",
        help=",".join(PARTS),
    )
    add("--queries", type=names(QUERIES), default=QUERIES, help="such as q0,q5")
    add("--again", action="store_true", help="also repeat what is saved of these")
    add("--report", action="store_true", help="measure nothing")
    add(
        "--publish", action="store_true", help="write the tables and the chart to docs/"
    )
    add("--events", type=positive, default=8_000_000, help="default: %(default)s")
    add(
        "--checked-events",
        type=positive,
        default=1_000_000,
        help="check the answers on so many of them (default: %(default)s)",
    )
    add("--seed", type=positive, default=1)
    add("--cores", type=positive, default=2, help="default: %(default)s")
    add(
        "--work",
        type=Path,
        default=REPOSITORY / "target/bench",
        help="where the peers, the data and the results go (default: target/bench)",
    )
    add("--results", type=Path, help="the file of measurements to use and add to")
    add("--timeout", type=positive, default=1800, help="seconds for one run of a peer")
    add("--flink-heap", default="6g", help="default: %(default)s")
    add("--profile", default="release", help="cargo's, for the exchange benchmark")
    args = parser.parse_args()
    if not args.bin.is_file():
        parser.error(f"there is no {args.bin}; run `cargo build --release`")
    if args.cores > len(os.sched_getaffinity(0)):
        parser.error(f"this machine has fewer than {args.cores} cores")
    if args.events < 1000:
        parser.error("--events must be at least 1000")
    return args


def names(known: list[str]) -> Any:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(
                f"{unknown[0]} is none of {' '.join(known)}"
            )
        return [name for name in known if name in text.split(",")]

    return parse


def setup(lab: Lab) -> dict[str, Any]:
    """What measurements must have in common to be compared."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (it.split(":")[1].strip() for it in lines if it.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "events": lab.events,
        "seed": lab.seed,
        "cores": lab.cores,
        "processor": next(models, platform.machine()),
        "memory_gib": round(memory / 2**30),
    }


if __name__ == "__main__":
    main()
