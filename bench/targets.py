"""The ratios that millrace aims for, and whether the results reach them."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from lab import KAFKA_QUERIES, QUERIES, Results

# Windows bound the state of these, or ought to.
FLAT_QUERIES = ["q5", "q7", "q8", "q11", "q12"]
FLAT = 1.25


@dataclass(frozen=True)
class Target:
    title: str
    # By query, or by whatever else was measured.
    ratios: dict[str, float]
    # How many there would be, were all measured. A peer's failures are not among them.
    expected: int
    bound: float
    is_floor: bool
    # Every ratio must keep the bound, and not just their geometric mean.
    binds_each: bool

    def cells(self) -> list[str]:
        aim = f"{'at least' if self.is_floor else 'at most'} {self.bound:.3g}x"
        if not self.ratios:
            return [self.title, aim, "", "not measured"]
        ratio, place = geometric_mean(self.ratios.values()), ""
        if self.binds_each:
            pick = min if self.is_floor else max
            ratio, name = pick((ratio, name) for name, ratio in self.ratios.items())
            place = f" ({name})" if self.expected > 1 else ""
        verdict = "pass" if self.keeps(ratio) else "FAIL"
        misses = [name for name, it in self.ratios.items() if not self.keeps(it)]
        if self.binds_each and len(misses) > 1:
            verdict += f": {', '.join(misses)}"
        if len(self.ratios) < self.expected:
            verdict += f" (only {len(self.ratios)} of {self.expected} measured)"
        return [self.title, aim, f"{ratio:.3g}x{place}", verdict]

    def keeps(self, ratio: float) -> bool:
        return ratio >= self.bound if self.is_floor else ratio <= self.bound


def targets(results: Results) -> Iterator[Target]:
    floor, ceiling, each, mean = True, False, True, False
    for peer, name, for_mean, for_each in [
        ("duckdb", "DuckDB's", 1, 0.4),
        ("flink", "warm Flink's", 5, 2),
    ]:
        speed = results.ratios(peer, "millrace", "cpu_seconds")
        count = len(QUERIES) - len(results.failures(peer))
        title = f"Events per CPU-second over {name}"
        yield Target(f"{title}, geometric mean", speed, count, for_mean, floor, mean)
        yield Target(f"{title}, worst query", speed, count, for_each, floor, each)

    memory = results.ratios("millrace", "flink", "peak_bytes")
    count = len(QUERIES) - len(results.failures("flink"))
    title = "Peak memory over Flink's, geometric mean"
    yield Target(title, memory, count, 1 / 3, ceiling, mean)

    peaks = results.ratios("large", "small", "peak_bytes")
    flat = {query: peaks[query] for query in FLAT_QUERIES if query in peaks}
    title = f"Peak memory at ten times the events, worst of {', '.join(FLAT_QUERIES)}"
    yield Target(title, flat, len(FLAT_QUERIES), FLAT, ceiling, each)

    growth = results.ratios("small", "large", "events_per_cpu_second")
    title = "CPU per event at ten times the events, worst query"
    yield Target(title, growth, len(QUERIES), 1.5, ceiling, each)

    cores = results.setup["cores"]
    title = f"Speed on {cores} cores over that on one, geometric mean"
    yield Target(title, speed_ups(results), len(QUERIES), 0.8 * cores, floor, mean)

    kafka = results.ratios("kafka", "kafka-streams", "cpu_seconds")
    title = "CPU from Kafka to Kafka over Kafka Streams', worst query"
    yield Target(title, kafka, len(KAFKA_QUERIES), 1 / 3, ceiling, each)

    start = results.ratios("example", "flink-start", "wall_seconds")
    title = "The README's example over Flink's start-up"
    yield Target(title, start, 1, 0.01, ceiling, each)


def speed_ups(results: Results) -> dict[str, float]:
    return {
        query: it["one"] / it["all"] for query, it in results.get("scaling").items()
    }
