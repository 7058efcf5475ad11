"""`serve --kafka` when records, brokers, topics or the server itself go away."""

import os
import random
import shutil
import time

from application import Application
from kafka_broker import TIMEOUT, row
from serving import EARLIEST, Server, launch
from test_server import CLICKS, COPY, TOTALS, numbers


def test_kill_9_loses_and_doubles_nothing(app: Application) -> None:
    """Whatever RANDOM() gives in a replay, the next query sums what Kafka has."""
    chance = random.Random(int(os.environ.get("SEED", "1")))
    app.define("", clicks=2)
    flags = ["--checkpoint-interval", "700ms"]
    server, producer, sent = Server(app, *flags), app.broker.producer(), 0
    some = "CREATE STREAM sample WITH (KAFKA_TOPIC='@sample') AS SELECT * FROM clicks WHERE RANDOM() < 0.5;"
    counts = "CREATE TABLE counts WITH (KAFKA_TOPIC='@counts') AS SELECT k, COUNT(*) AS n FROM clicks GROUP BY k;"
    server.execute(CLICKS + some + counts + TOTALS.replace("clicks", "sample"))
    kills = int(os.environ.get("KILLS", "8"))
    for kill in range(kills):
        if kill == kills // 2:
            server.execute(COPY, EARLIEST)
        for _ in range(chance.randrange(1, 30)):
            records = [row("k", 1 + n, n % 2, n=n) for n in range(sent, sent + 50)]
            app.broker.send(app.topic("clicks"), records, producer)
            sent += len(records)
            time.sleep(chance.random() / 20)
        server.process.kill()
        if chance.random() < 0.3:
            starting = launch(app, *flags)
            time.sleep(chance.random())
            starting.kill()
        server = Server(app, *flags)

    server.wait_for_rows("SELECT n FROM counts;", [[sent]])
    server.wait_for_rows("SELECT COUNT(*) FROM copy;", [[sent]])
    server.execute("INSERT INTO sample VALUES ('k', -1);")
    assert numbers(app, "counts") == list(range(1, sent + 1))
    assert sorted(numbers(app, "copy")) == list(range(sent))
    sample = numbers(app, "sample")
    assert len(set(sample)) == len(sample) > sent / 3
    assert server.rows("SELECT total FROM totals;") == [[sum(sample)]]
    assert len(app.read("totals")) == len(sample)


def test_a_second_server_is_refused_or_takes_over(app: Application) -> None:
    app.define("", clicks=1)
    first = Server(app)
    first.execute(CLICKS + COPY + "INSERT INTO clicks VALUES ('ann', 1);")
    launch(app, data="empty").fails("could write them twice")
    first.execute("INSERT INTO clicks VALUES ('ann', 2);")
    first.process.terminate()
    launch(app, "--service-id", "other").fails("belongs to service")
    app.millrace("serve", "--listen", "127.0.0.1:0", "--data-dir", "data").fails(
        "give --kafka"
    )

    first = Server(app, "--checkpoint-interval", "1h")
    shutil.copytree(app.directory / "data", app.directory / "twin")
    second = Server(app, data="twin")
    first.process.wait_until(lambda: not first.health()["isHealthy"])
    first.refuses("INSERT INTO clicks VALUES ('ann', 0);", 500, "fenced off")
    second.execute("INSERT INTO clicks VALUES ('ann', 3);")
    assert numbers(app, "copy") == [1, 2, 3]


def test_lost_offsets_fail_only_their_queries(app: Application) -> None:
    app.define("", clicks=1, other=1)
    server = Server(app)
    other = (CLICKS + COPY).replace("clicks", "other").replace("copy", "kept")
    server.execute(CLICKS + COPY + TOTALS + other + "PAUSE CTAS_TOTALS;")
    server.execute("INSERT INTO clicks VALUES ('ann', 1);")
    app.broker.delete_before(app.topic("clicks"), 1)
    server.execute("RESUME CTAS_TOTALS;")
    server.wait_for_failure("CTAS_TOTALS", "lost offsets 0 to 0")
    assert server.state("CSAS_COPY") == "RUNNING"

    server.process.terminate()
    app.send("clicks", row("ann", n=2), row("ann", n=3))
    app.broker.delete_before(app.topic("clicks"), 2)
    server = Server(app)
    server.wait_for_failure("CSAS_COPY", "lost offsets 1 to 1")
    server.execute("INSERT INTO other VALUES ('ann', 4);")
    assert numbers(app, "kept") == [4]


def test_what_kafka_refuses_fails_only_its_writer(app: Application) -> None:
    app.define("", clicks=1)
    server = Server(app)
    big = "CREATE STREAM big WITH (KAFKA_TOPIC='@big') AS SELECT k, LPAD(k, n, 'x') AS text FROM clicks;"
    server.execute(CLICKS + COPY + TOTALS + big)
    server.refuses(
        f"INSERT INTO big VALUES ('ann', '{'x' * 1_100_000}');", 400, "too large"
    )
    server.execute("INSERT INTO clicks VALUES ('ann', 1100000);")
    server.wait_for_failure("CSAS_BIG", "too large")
    assert numbers(app, "copy") == [1_100_000]

    topic = app.topic("totals")
    app.broker.admin.delete_topics([topic])[topic].result(TIMEOUT)
    server.process.wait_for_message("was deleted")
    app.send("clicks", row("ann", n=1))
    server.wait_for_failure("CTAS_TOTALS", "was deleted")
    server.process.wait_until(lambda: numbers(app, "copy") == [1_100_000, 1])


def test_an_outage_is_shown_and_waited_out(app: Application) -> None:
    app.define("", clicks=1)
    app.variables["MILLRACE_CONNECT_TIMEOUT_MS"] = "15000"
    server = Server(app)
    server.execute(CLICKS + TOTALS + "INSERT INTO clicks VALUES ('ann', 1);")
    total = "SELECT total FROM totals WHERE k = 'ann';"
    assert server.rows(total) == [[1]]
    app.send("clicks", *(row("ann", n=1) for _ in range(30_000)))
    app.broker.stop()
    try:
        server.process.wait_until(lambda: not server.health()["isHealthy"])
        assert app.broker.address in server.health()["details"]["kafka"]["message"]
        server.refuses(COPY, 503, app.broker.address)
        server.refuses("INSERT INTO clicks VALUES ('ann', 10);", 503, "cannot")
        assert len(server.rows(total)) == 1
    finally:
        app.broker.start()
    server.process.wait_until(lambda: server.health()["isHealthy"])
    app.send("clicks", row("ann", n=1))
    server.wait_for_rows(total, [[30_002]])
    totals = [record.json()["TOTAL"] for record in app.read("totals")]
    assert totals == list(range(1, 30_003))
