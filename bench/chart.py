"""Draws the README's chart. It has no background, and its colours suit light and dark pages."""

from dataclasses import dataclass
from statistics import geometric_mean
from xml.sax.saxutils import escape

from lab import Results

WIDTH, LABELS, LONGEST_BAR = 720, 130, 500
HEADING, ROW, BAR, GAP = 46, 26, 18, 18
TEXT, OWN, PEER = "#737d8a", "#2f81f7", "#8b949e"
FONT = "-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    # The first is millrace's.
    bars: dict[str, float]
    form: str


def draw(results: Results) -> str | None:
    """None, unless millrace and a peer have a query in common."""
    drawn = panels(results)
    if not drawn:
        return None
    shapes, top = [], 0
    for panel in drawn:
        shapes.append(
            text(0, top + 16, panel.title, 'font-size="15" font-weight="600"')
        )
        shapes.append(text(0, top + 34, panel.note, 'font-size="12"'))
        top += HEADING
        for index, (name, value) in enumerate(panel.bars.items()):
            length = max(2, round(LONGEST_BAR * value / max(panel.bars.values())))
            paint = f'fill="{PEER}" fill-opacity="0.6"' if index else f'fill="{OWN}"'
            style = "" if index else f'fill="{OWN}" font-weight="600"'
            size = f'width="{length}" height="{BAR}" rx="2"'
            shapes += [
                text(LABELS - 10, top + 14, name, f'text-anchor="end" {style}'),
                f'<rect x="{LABELS}" y="{top}" {size} {paint}/>',
                text(LABELS + length + 8, top + 14, panel.form.format(value), style),
            ]
            top += ROW
        top += GAP
    summary = " ".join(
        f"{it.title}: {', '.join(f'{n} {it.form.format(v)}' for n, v in it.bars.items())}."
        for it in drawn
    )
    height = top - GAP
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" '
        f'font-family="{FONT}" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([svg, f"<title>{escape(summary)}</title>", *shapes, "</svg>\n"])


def text(x: int, y: int, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}'.rstrip() + f">{escape(words)}</text>"


def panels(results: Results) -> list[Panel]:
    events, cores = results.setup["events"], results.setup["cores"]
    engines = {
        "millrace": "millrace",
        "duckdb": "DuckDB (batch)",
        "flink": "Flink (warm)",
    }
    drawn = []
    count, cpu = means(results, engines, "cpu_seconds")
    if count:
        scope = f"Geometric mean of {count} queries, {events:,} events, {cores} cores."
        rates = {name: events / 1e6 / seconds for name, seconds in cpu.items()}
        title = "Nexmark: events per CPU-second"
        drawn.append(Panel(title, f"{scope} More is better.", rates, "{:.2f} million"))
        _, peaks = means(results, engines, "peak_bytes")
        peaks = {name: size / 2**20 for name, size in peaks.items()}
        note = "The same runs. Less is better."
        drawn.append(Panel("Nexmark: peak memory", note, peaks, "{:,.0f} MiB"))
    engines = {"kafka": "millrace", "kafka-streams": "Kafka Streams"}
    count, cpu = means(results, engines, "cpu_seconds")
    if count:
        note = f"Geometric mean of {count} queries, exactly once. Less is better."
        drawn.append(Panel("Kafka to Kafka: CPU time", note, cpu, "{:.1f} s"))
    return drawn


def means(
    results: Results, engines: dict[str, str], figure: str
) -> tuple[int, dict[str, float]]:
    """Each engine's geometric mean over the queries that all have, and their number."""
    series = {name: results.get(it) for it, name in engines.items() if results.get(it)}
    own = series.get("millrace", {})
    shared = [query for query in own if all(query in it for it in series.values())]
    if len(series) < 2 or not shared:
        return 0, {}
    return len(shared), {
        name: geometric_mean(it[query][figure] for query in shared)
        for name, it in series.items()
    }
