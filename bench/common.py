"""What the benchmarks share: their options, and how they print results."""

import argparse
from collections.abc import Iterable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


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


def print_header(titles: list[str]) -> None:
    """Starts a Markdown table of a label and some numbers."""
    print_row(titles)
    print("|---|" + "--:|" * (len(titles) - 1), flush=True)


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
