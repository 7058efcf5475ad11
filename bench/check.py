#!/usr/bin/env python3
"""Compares a query's final rows with DuckDB's answer to answers/QUERY.sql.

The result is JSON Lines with exactly the answer's columns, in any order and case.
Duplicates count. Integers and strings must match exactly, JSON type included.

Exit status: 0 equal, 1 different or malformed, 2 the comparison could not be made.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb

ANSWERS = Path(__file__).resolve().parent / "answers"
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-6, 1e-12
SHOWN = 5

TABLES = {
    "person": "id name email_address credit_card city state date_time extra",
    "auction": "id item_name description initial_bid reserve date_time expires seller category"
    " extra",
    "bid": "auction bidder price channel url date_time extra",
    "side_input": "key value",
}
INTEGERS = (
    "id date_time initial_bid reserve expires seller category auction bidder price key"
)


class Malformed(Exception):
    """The result file is not JSON Lines of objects with the query's columns."""


def quote(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def connect(data_dir: Path, spill_dir: str) -> duckdb.DuckDBPyConnection:
    """An in-memory database with a view over each input file."""
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "preserve_insertion_order": False,
            "temp_directory": spill_dir,
        }
    )
    db.execute("SET enable_progress_bar = false")
    for table, names in TABLES.items():
        types = {
            n: "BIGINT" if n in INTEGERS.split() else "VARCHAR" for n in names.split()
        }
        path = quote(data_dir / f"{table}.jsonl")
        db.execute(
            f"CREATE VIEW {table} AS FROM read_ndjson({path}, columns = {types})"
        )
    return db


def load_result(db: duckdb.DuckDBPyConnection, path: Path, columns: list[str]) -> None:
    """Define the view `result`. Values stay JSON, so 7, 7.2 and "7" remain distinct."""
    lines = f"read_ndjson_objects({quote(path)})"
    try:
        shapes = db.execute(f"SELECT DISTINCT json_keys(json) FROM {lines}").fetchall()
    except duckdb.InvalidInputException as error:
        raise Malformed(str(error).splitlines()[0]) from error
    for (keys,) in shapes:
        if sorted(key.lower() for key in keys or []) != sorted(columns):
            raise Malformed(f"a row has the columns {keys}, expected {columns}")
    spellings = sorted({key for (keys,) in shapes for key in keys} | set(columns))
    picks = []
    for column in columns:
        slots = [
            f"v[{i}]" for i, key in enumerate(spellings, 1) if key.lower() == column
        ]
        picks.append(f'coalesce({", ".join(slots)}) AS "{column}"')
    db.execute(
        f"CREATE VIEW result AS SELECT {', '.join(picks)}"
        f" FROM (SELECT json_extract(json, {spellings}) AS v FROM {lines})"
    )


def compare(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> bool:
    db.execute(f"CREATE VIEW answer AS {(ANSWERS / f'{query}.sql').read_text()}")
    types = {row[0]: row[1] for row in db.execute("DESCRIBE answer").fetchall()}
    load_result(db, path, list(types))

    # Rows are grouped by their exact columns. Within a group, the values of the
    # fractional column (no query has two) are sorted and compared in pairs.
    fractional = [
        n for n, kind in types.items() if kind.startswith(("DOUBLE", "DECIMAL"))
    ]
    assert len(fractional) <= 1
    exact = ", ".join(f'{quote(n)}, "{n}"' for n in types if n not in fractional)
    number = f'try_cast("{fractional[0]}"::VARCHAR AS DOUBLE)' if fractional else "0"
    db.execute(f"""
        CREATE TABLE groups AS
        SELECT exact,
               list_sort(coalesce(list(number) FILTER (expected), [])) AS want,
               list_sort(coalesce(list(number) FILTER (NOT expected), [])) AS got
        FROM (SELECT true AS expected, json_object({exact})::VARCHAR AS exact, {number} AS number
              FROM answer
              UNION ALL
              SELECT false, json_object({exact})::VARCHAR, {number} FROM result)
        GROUP BY exact""")
    wrong = db.execute(f"""
        SELECT exact, want, got, count(*) OVER () FROM groups
        WHERE len(want) <> len(got) OR list_contains(list_transform(
            list_zip(want, got),
            lambda p: (abs(p[1] - p[2])
                       <= {ABSOLUTE_TOLERANCE} + {RELATIVE_TOLERANCE} * abs(p[1])) IS TRUE), false)
        ORDER BY exact LIMIT {SHOWN}""").fetchall()
    [(wanted, found)] = db.execute(
        "SELECT coalesce(sum(len(want)), 0), coalesce(sum(len(got)), 0) FROM groups"
    ).fetchall()

    if not wrong:
        print(f"{query}: ok, {found} rows")
        return True
    print(
        f"{query}: MISMATCH, expected {wanted} rows, got {found}; {wrong[0][3]} differ, first:"
    )
    for row, want, got, _ in wrong:
        values = (
            f", {fractional[0]} expected {want[:3]}, got {got[:3]}"
            if fractional
            else ""
        )
        print(f"  expected {len(want)}x, got {len(got)}x{values}: {row}")
    return False


def main() -> int:
    queries = sorted(path.stem for path in ANSWERS.glob("*.sql"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("query", choices=queries, metavar="QUERY")
    parser.add_argument("result", type=Path)
    args = parser.parse_args()
    for path in [args.result, *(args.data_dir / f"{table}.jsonl" for table in TABLES)]:
        if not path.is_file():
            parser.error(f"{path} is not a file")
    try:
        with (
            tempfile.TemporaryDirectory() as spill,
            connect(args.data_dir, spill) as db,
        ):
            return 0 if compare(db, args.query, args.result) else 1
    except Malformed as error:
        print(f"{args.query}: MISMATCH, {error}")
        return 1
    except duckdb.Error as error:
        print(f"check: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
