"""New plans on a data directory whose output is in Kafka."""

from application import Application
from kafka_broker import row

TOTALS = """
    CREATE STREAM clicks (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@clicks', VALUE_FORMAT='JSON');
    CREATE STREAM copy WITH (KAFKA_TOPIC='@copy', PARTITIONS=1) AS SELECT * FROM clicks;
    CREATE TABLE totals WITH (KAFKA_TOPIC='@totals', PARTITIONS=1) AS
      SELECT k, SUM(n) AS n FROM copy GROUP BY k;
"""


def numbers(app: Application, topic: str) -> list[int | None]:
    return [it.json()["N"] if it.value else None for it in app.read(topic)]


def test_a_changed_filter_keeps_the_state(app: Application) -> None:
    app.define(TOTALS, clicks=2)
    app.send("clicks", row("ann", n=1))
    app.run()
    app.define(TOTALS.replace("GROUP BY", "WHERE n > 5 GROUP BY"))
    app.send("clicks", row("ann", n=2), row("ann", n=10))
    app.run()
    assert numbers(app, "totals") == [1, 11]


def test_a_rebuild_reads_up_to_the_offsets_and_repeats_nothing(
    app: Application,
) -> None:
    app.define(TOTALS, clicks=1)
    app.send("clicks", row("ann", n=5), row("ann", n=6), row("bob", n=1))
    app.run()
    app.define(TOTALS.replace("SUM", "MAX").replace("GROUP BY", "WHERE n > 1 GROUP BY"))
    app.send("clicks", row("ann", n=7))
    app.start("--stop-at-end").fails("needs --rebuild CTAS_TOTALS")
    for _ in range(2):
        app.run("--rebuild", "totals")
    assert numbers(app, "copy") == [5, 6, 1, 7]
    assert numbers(app, "totals") == [5, 11, 1, None, 6, 7]
