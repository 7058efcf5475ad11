"""The results of compare.py as Markdown, each section between two markers of a page."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from lab import Results
from targets import speed_ups, targets

PEERS = {"duckdb": "DuckDB", "flink": "Flink"}
MIB = 2**20

# A heading, a figure for each row that has one, and the figures' format.
Column = tuple[str, dict[str, float], str]


@dataclass(frozen=True)
class Section:
    marker: str
    title: str
    text: str


def sections(results: Results) -> list[Section]:
    """Those for which something is measured."""
    writers: list[tuple[str, Callable[[Results], str]]] = [
        ("Nexmark", nexmark),
        ("Memory and latency", memory),
        ("Where a peer wins", losses),
        ("Where a peer fails", failures),
        ("Ten times the events", growth),
        ("More cores", scaling),
        ("Kafka to Kafka", kafka),
        ("Start-up", start_up),
        ("The exchange", exchange),
        ("Setup", setup),
        ("Targets", verdicts),
    ]
    written = [Section(it.__name__, title, it(results)) for title, it in writers]
    return [section for section in written if section.text]


def write(sections: list[Section], page: Path) -> None:
    """Leaves the rest of the page as it is. A section without markers goes at the end."""
    text = page.read_text() if page.exists() else "# Performance\n"
    for section in sections:
        start, end = (
            f"<!-- bench:{section.marker} -->",
            f"<!-- /bench:{section.marker} -->",
        )
        if start not in text and end not in text:
            text += f"\n## {section.title}\n\n{start}\n{end}\n"
        found = re.search(f"{start}.*?{end}", text, re.DOTALL)
        if not found:
            raise SystemExit(f"{page} must have {start}, and then {end}")
        block = f"{start}\n\n{section.text}\n\n{end}"
        text = text[: found.start()] + block + text[found.end() :]
    page.write_text(text)


def markdown(titles: list[str], rows: Iterable[list[str]], align: str = "--:") -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [titles, *rows]]
    rule = "|---|" + f"{align}|" * (len(titles) - 1)
    return "\n".join([lines[0], rule, *lines[1:]]) if lines[1:] else ""


def by_query(columns: list[Column]) -> str:
    """Columns of ratios end in their geometric mean. Empty columns are left out."""
    columns = [column for column in columns if column[1]]
    rows = [
        [
            name,
            *(form.format(it[name]) if name in it else "" for _, it, form in columns),
        ]
        for name in dict.fromkeys(name for _, it, _ in columns for name in it)
    ]
    means = [
        f"**{form.format(geometric_mean(it.values()))}**" if form.endswith("x") else ""
        for _, it, form in columns
    ]
    if len(rows) > 1 and any(means):
        rows.append(["Geometric mean", *means])
    return markdown(["Query", *(title for title, _, _ in columns)], rows)


def figure(results: Results, series: str, name: str, unit: int = 1) -> dict[str, float]:
    return {query: it[name] / unit for query, it in results.get(series).items()}


def nexmark(results: Results) -> str:
    def rates(series: str, time: str) -> dict[str, float]:
        times = figure(results, series, time).items()
        return {query: results.setup["events"] / 1e6 / it for query, it in times}

    columns = [
        ("Million events a second", rates("millrace", "wall_seconds"), "{:.2f}"),
        ("Million events per CPU-second", rates("millrace", "cpu_seconds"), "{:.2f}"),
    ]
    for peer, name in PEERS.items():
        columns.append((f"{name}'s", rates(peer, "cpu_seconds"), "{:.2f}"))
        ratios = results.ratios(peer, "millrace", "cpu_seconds")
        columns.append((f"Over {name}'s", ratios, "{:.2f}x"))
    return by_query(columns)


def memory(results: Results) -> str:
    columns = [("Peak MiB", figure(results, "millrace", "peak_bytes", MIB), "{:,.0f}")]
    for peer, name in PEERS.items():
        columns.append(
            (f"{name}'s", figure(results, peer, "peak_bytes", MIB), "{:,.0f}")
        )
        ratios = results.ratios("millrace", peer, "peak_bytes")
        columns.append((f"Over {name}'s", ratios, "{:.2f}x"))
    latencies = {query: it["latency"] for query, it in results.get("millrace").items()}
    for name in ["p50", "p99"]:
        times = {query: it[f"{name}_ms"] for query, it in latencies.items()}
        columns.append((f"{name} ms", times, "{:.2f}"))
    rates = {
        f"\n\nLatency is at {it['rate']:,} records a second."
        for it in latencies.values()
    }
    return by_query(columns) + "".join(rates)


def losses(results: Results) -> str:
    rows, is_compared = [], False
    contests = [("millrace", peer, name) for peer, name in PEERS.items()]
    for own, peer, name in [*contests, ("kafka", "kafka-streams", "Kafka Streams")]:
        measures = {"CPU": "cpu_seconds", "Wall time": "wall_seconds"}
        measures |= {"Memory": "peak_bytes"} if own == "millrace" else {}
        for title, key in measures.items():
            ratios = results.ratios(own, peer, key)
            is_compared |= bool(ratios)
            if lost := [
                f"{query} ({it:.2f}x)" for query, it in ratios.items() if it > 1
            ]:
                rows.append([name, title, ", ".join(lost)])
    table = markdown(
        ["Peer", "Needs less", "On, with what millrace needs"], rows, "---"
    )
    return table or (
        "No peer wins on any query that was measured." if is_compared else ""
    )


def failures(results: Results) -> str:
    rows = [
        [name, query, cause]
        for peer, name in PEERS.items()
        for query, cause in results.failures(peer).items()
    ]
    if rows:
        table = markdown(["Peer", "Query", "What happened"], rows, "---")
        return f"{table}\n\nThese queries are left out of the means against that peer."
    is_measured = any(map(results.get, PEERS))
    return "No peer failed a query that was measured." if is_measured else ""


def growth(results: Results) -> str:
    def columns(series: str) -> tuple[Column, Column]:
        size = "".join({f"{it['events']:,}" for it in results.get(series).values()})
        rates = figure(results, series, "events_per_cpu_second").items()
        peaks = figure(results, series, "peak_bytes", MIB)
        cpu = {query: 1e9 / rate for query, rate in rates}
        return (f"Peak MiB, {size}", peaks, "{:,.0f}"), (
            f"CPU ns an event, {size}",
            cpu,
            "{:,.0f}",
        )

    peaks, cpu = zip(columns("small"), columns("large"))
    more_memory = results.ratios("large", "small", "peak_bytes")
    more_cpu = results.ratios("small", "large", "events_per_cpu_second")
    return by_query(
        [
            *peaks,
            ("Growth", more_memory, "{:.2f}x"),
            *cpu,
            ("Growth", more_cpu, "{:.2f}x"),
        ]
    )


def scaling(results: Results) -> str:
    cores = results.setup["cores"]
    runs = results.get("scaling").items()
    apart = {q: cores * it["one"] / it["apart"] for q, it in runs if "apart" in it}
    return by_query(
        [
            (
                "Wall s, one worker on one core",
                figure(results, "scaling", "one"),
                "{:.2f}",
            ),
            (f"{cores} on {cores}", figure(results, "scaling", "all"), "{:.2f}"),
            ("Speed-up", speed_ups(results), "{:.2f}x"),
            (f"That of {cores} separate runs", apart, "{:.2f}x"),
        ]
    )


def kafka(results: Results) -> str:
    columns = []
    for title, key in [("CPU s", "cpu_seconds"), ("Wall s", "wall_seconds")]:
        columns += [
            (title, figure(results, "kafka", key), "{:.2f}"),
            ("Kafka Streams'", figure(results, "kafka-streams", key), "{:.2f}"),
            ("Ratio", results.ratios("kafka", "kafka-streams", key), "{:.2f}x"),
        ]
    return by_query(columns)


def start_up(results: Results) -> str:
    titles = {
        "example": "millrace compiles and runs the README's example",
        "flink-start": "Flink starts, and accepts q0",
    }
    rows = [
        [title, f"{it['wall_seconds'] * 1000:,.1f}"]
        for series, title in titles.items()
        for it in results.get(series).values()
    ]
    return markdown(["", "Wall ms"], rows)


def exchange(results: Results) -> str:
    rows = []
    for case in results.get("exchange").get("frames", {}).get("cases", []):
        sides = [case["frames"], case["abomonation"]]
        ours, theirs = (it["encode_ns"] + it["decode_ns"] for it in sides)
        rows.append(
            [
                f"{case['rows']:,} rows of {case['shape']}",
                *(f"{it['encode_ns']:.1f} + {it['decode_ns']:.1f}" for it in sides),
                f"{ours / theirs:.2f}x",
                *(f"{it['bytes']:.0f}" for it in sides),
            ]
        )
    times = ["ns a row to encode + decode", "abomonation's", "Ratio"]
    return markdown(["Batch", *times, "Bytes a row", "abomonation's"], rows)


def setup(results: Results) -> str:
    def each(name: str, *series: str) -> str:
        found = {it[name] for one in series for it in results.get(one).values()}
        return ", ".join(
            f"{it:,}" if isinstance(it, int) else it for it in sorted(found)
        )

    it, answers = results.setup, len(results.get("answers"))
    rows = [
        [
            "Machine",
            f"{it['cores']} cores of {it['processor']}, {it['memory_gib']} GiB",
        ],
        ["Data", f"{it['events']:,} events of seed {it['seed']}, in the page cache"],
        ["Peers", each("stamp", "duckdb", "flink", "kafka-streams")],
        ["Best of", each("runs", "millrace")],
    ]
    if answers:
        checked = (
            f"{answers} are right, on the first {each('events', 'answers')} events"
        )
        rows.append(["Answers", checked])
    return markdown(["", ""], [row for row in rows if row[1]], "---")


def verdicts(results: Results) -> str:
    rows = (target.cells() for target in targets(results))
    return markdown(["Ratio", "Aim", "Measured", "Verdict"], rows, "---")
