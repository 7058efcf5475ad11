"""Nothing is lost or doubled, whatever stops."""

import os
import random
import shutil
import signal
import time
from collections.abc import Callable

import pytest
from application import Application, Process
from kafka_broker import Record, row

KILLS = int(os.environ.get("KILLS", "8"))
SEED = int(os.environ.get("SEED", "1"))

COUNT = """
    CREATE STREAM clicks (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@clicks', VALUE_FORMAT='JSON');
    CREATE TABLE counts WITH (KAFKA_TOPIC='@counts') AS SELECT k, COUNT(*) AS n FROM clicks GROUP BY k;
"""

SHOP = """
    CREATE TABLE users (name STRING PRIMARY KEY, city STRING)
      WITH (KAFKA_TOPIC='@users', VALUE_FORMAT='JSON');
    CREATE STREAM orders (name STRING KEY, amount INT)
      WITH (KAFKA_TOPIC='@orders', VALUE_FORMAT='JSON');
    CREATE STREAM located WITH (KAFKA_TOPIC='@{run}located', PARTITIONS=2) AS
      SELECT o.name AS name, city, amount FROM orders o JOIN users u ON o.name = u.name;
    CREATE TABLE windows WITH (KAFKA_TOPIC='@{run}windows', PARTITIONS=2) AS
      SELECT city, COUNT(*) AS n, SUM(amount) AS total FROM located
      WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 1 HOUR) GROUP BY city;
    CREATE TABLE best WITH (KAFKA_TOPIC='@{run}best', PARTITIONS=2) AS
      SELECT name, SUM(amount) AS total FROM orders GROUP BY name ORDER BY total DESC, name LIMIT 3;
"""
USERS = [f"user{number}" for number in range(20)]
ORDERS_PER_ROUND = 500
SLOW = 2000


def click(app: Application, times: int = 1) -> None:
    app.send("clicks", *[row("ann", n=1)] * times)


def counts(app: Application) -> list[int]:
    return [record.json()["N"] for record in app.read("counts")]


def wait_for_count(app: Application, process: Process, count: int) -> None:
    process.wait_until(lambda: count in counts(app), pause=0.5)


def final_table(changes: list[Record]) -> dict[bytes | None, bytes]:
    latest = {change.key: change.value for change in changes}
    return {key: value for key, value in latest.items() if value is not None}


def wait_for_a_random_moment(
    app: Application, process: Process, generator: random.Random
) -> None:
    """Picks a stage of the run first, so that short ones are hit on a machine of any speed."""
    files = app.directory / "data/checkpoints"
    before = set(files.glob("*"))

    def has_new_file(is_staged: bool) -> bool:
        new = set(files.glob("*")) - before
        return any((file.suffix == ".staged") == is_staged for file in new)

    stage = generator.choice(["start", "restore", "checkpoint", "checkpoint", "commit"])
    stages: dict[str, Callable[[], bool]] = {
        "start": lambda: True,
        "restore": lambda: "resuming" in process.messages() or has_new_file(True),
        "checkpoint": lambda: has_new_file(True),
        "commit": lambda: has_new_file(False),
    }
    reached = stages[stage]
    deadline = time.monotonic() + 5
    process.wait_until(lambda: reached() or time.monotonic() > deadline, pause=0.001)
    time.sleep(generator.uniform(0, generator.choice([0.002, 0.03, 0.3])))


@pytest.mark.parametrize("partitions", [1, 3])
def test_kill_9_at_random_moments(app: Application, partitions: int) -> None:
    """With several partitions, orders arrive during the run, and so in no fixed order."""
    generator = random.Random(SEED)
    app.define(SHOP.format(run=""), users=1, orders=partitions)
    app.send(
        "users", *(row(name, city="Oslo" if "1" in name else "Lima") for name in USERS)
    )
    for number in range(KILLS):
        start = 10_000 * (number + 1)
        orders = [
            row(
                generator.choice(USERS),
                start + 10 * index + generator.randrange(2000),
                generator.randrange(partitions),
                amount=generator.randrange(-50, 100),
            )
            for index in range(ORDERS_PER_ROUND)
        ]
        flags = ["--workers", str(generator.randint(1, 3)), "--batch-size", "50"]
        if partitions == 1:
            app.send(
                "users",
                row(generator.choice(USERS), start + 3000, city=f"city{number}"),
            )
            app.send("orders", *orders)
            process = app.start(*flags)
        else:
            process = app.start(*flags)
            app.send("orders", *orders)
        wait_for_a_random_moment(app, process, generator)
        process.kill()
    app.run()

    app.define(SHOP.format(run="calm-"))
    app.millrace(
        "run",
        "app.sql",
        "--kafka",
        app.broker.address,
        "--emit",
        "every-change",
        "--stop-at-end",
    ).succeeds()
    located, windows, best = (
        (app.read(it), app.read(f"calm-{it}")) for it in ("located", "windows", "best")
    )
    assert len(located[0]) == len(windows[0]) == KILLS * ORDERS_PER_ROUND
    for disturbed, calm in (located, windows, best):
        assert partitions > 1 or disturbed == calm
    for disturbed, calm in (windows, best):
        assert final_table(disturbed) == final_table(calm)
    assert sorted(map(repr, located[0])) == sorted(map(repr, located[1]))


def test_a_checkpoint_restores_on_other_worker_counts(app: Application) -> None:
    app.define(COUNT, clicks=1)
    for workers in ("1", "3", "1"):
        app.send("clicks", *(row(name, n=1) for name in USERS))
        app.run("--workers", workers)
    assert counts(app) == [count for count in (1, 2, 3) for _ in USERS]


def start_a_slow_transaction(app: Application) -> Process:
    """Gives a process that is paused inside a transaction that counts on to `SLOW`."""
    app.define(COUNT, clicks=1)
    click(app)
    app.run()
    app.variables["MILLRACE_KAFKA_BATCH_NUM_MESSAGES"] = "1"
    app.variables["MILLRACE_KAFKA_TRANSACTION_TIMEOUT_MS"] = "15000"
    click(app, SLOW - 1)
    before = app.broker.end(app.topic("counts"))
    process = app.start()
    process.wait_until(lambda: app.broker.end(app.topic("counts")) > before, pause=0.01)
    process.child.send_signal(signal.SIGSTOP)
    assert app.broker.end(app.topic("counts")) < SLOW
    return process


def test_a_broker_restart_is_waited_out(
    app: Application, tmp_path_factory: pytest.TempPathFactory
) -> None:
    """One restart serves both guarantees, since it is slow."""
    other = Application(app.broker, tmp_path_factory.mktemp("other"))
    other.processes = app.processes
    other.variables["MILLRACE_KAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS"] = "500"
    other.define(COUNT, clicks=1)
    click(other, SLOW)
    runs = [(other, other.start("--guarantee", "at-least-once"))]
    wait_for_count(*runs[0], SLOW)
    runs.append((app, start_a_slow_transaction(app)))
    app.broker.stop()
    try:
        runs[1][1].child.send_signal(signal.SIGCONT)
        other.variables["MILLRACE_CONNECT_TIMEOUT_MS"] = "0"
        other.start("--dry-run").fails("Connection refused")
        for _, process in runs:
            process.wait_for_message("waiting and trying again")
    finally:
        app.broker.start()
    for each, process in runs:
        click(each)
        wait_for_count(each, process, SLOW + 1)
        process.terminate()
        assert counts(each) == list(range(1, SLOW + 2))


def test_a_transaction_that_times_out_is_sent_again(app: Application) -> None:
    process = start_a_slow_transaction(app)
    time.sleep(1)
    # The broker's abort is the next record.
    end = app.broker.end(app.topic("counts"))
    process.wait_until(lambda: app.broker.end(app.topic("counts")) > end)
    process.child.send_signal(signal.SIGCONT)
    click(app)
    wait_for_count(app, process, SLOW + 1)
    assert counts(app) == list(range(1, SLOW + 2))


def test_a_copy_that_wakes_inside_its_transaction_does_not_disturb_its_successor(
    app: Application,
) -> None:
    first = start_a_slow_transaction(app)
    shutil.copytree(app.directory / "data", app.directory / "copy")
    second = app.start(data="copy")
    second.wait_for_message("resuming")
    first.child.send_signal(signal.SIGCONT)
    first.fails("fenced off")
    wait_for_count(app, second, SLOW)
    assert counts(app) == list(range(1, SLOW + 1))


def test_a_second_copy_fences_off_the_first(app: Application) -> None:
    app.define(COUNT, clicks=1)
    click(app)
    app.run()
    shutil.copytree(app.directory / "data", app.directory / "copy")
    first = app.start()
    first.wait_for_message("resuming")
    second = app.start(data="copy")
    second.wait_for_message("resuming")
    click(app)
    first.fails("fenced off")
    second.wait_until(lambda: counts(app) == [1, 2])
    second.terminate()
    assert counts(app) == [1, 2]


def test_a_lost_or_stale_data_directory_is_refused_and_fences_nobody(
    app: Application,
) -> None:
    app.define(COUNT, clicks=1)
    click(app)
    app.run()
    shutil.copytree(app.directory / "data", app.directory / "stale")
    click(app)
    healthy = app.start()
    healthy.wait_until(lambda: counts(app) == [1, 2])
    for data in ("empty", "stale"):
        app.start(data=data).fails("would write them twice")
    app.millrace(
        "run", "app.sql", "--kafka", app.broker.address, "--application-id", app.id
    ).fails("needs --data-dir")
    click(app)
    healthy.wait_until(lambda: counts(app) == [1, 2, 3])
    healthy.terminate()
    app.millrace(
        "run", "app.sql", "--kafka", app.broker.address, "--data-dir", "data"
    ).fails(f"belongs to application `{app.id}`")


def test_lost_offsets_are_an_error_unless_skipped(app: Application) -> None:
    app.define(COUNT, clicks=1)
    click(app, 2)
    app.run()
    click(app, 4)
    app.broker.delete_before(app.topic("clicks"), 5)
    app.start().fails("has lost offsets 2 to 4")
    assert "has lost offsets 2 to 4" in app.run("--skip-lost-offsets").messages()
    assert counts(app) == [1, 2, 3]


def test_offsets_lost_during_a_run_are_an_error(app: Application) -> None:
    """A transaction that is open keeps the run from reading on, while records are deleted."""
    app.define(COUNT, clicks=1)
    click(app)
    process = app.start()
    process.wait_until(lambda: counts(app) == [1])
    producer = app.broker.producer(transactional_id=app.topic("upstream"))
    producer.init_transactions(60)
    producer.begin_transaction()
    app.broker.send(app.topic("clicks"), [row("ann", n=1)] * 3, producer)
    app.broker.delete_before(app.topic("clicks"), 3)
    process.fails("has lost offsets 1 to 2")


def test_at_least_once_shows_results_before_any_checkpoint_and_loses_none(
    app: Application,
) -> None:
    app.define(COUNT, clicks=1)
    click(app, 2)
    flags = [
        "--kafka",
        app.broker.address,
        "--emit",
        "every-change",
        "--data-dir",
        "data",
        "--guarantee",
        "at-least-once",
    ]
    process = app.millrace("run", "app.sql", *flags, "--checkpoint-interval", "1h")
    process.wait_until(lambda: counts(app) == [1, 2])
    process.kill()
    for _ in range(2):
        click(app)
        app.millrace("run", "app.sql", *flags, "--stop-at-end").succeeds()
    assert counts(app) == [1, 2, 1, 2, 3, 4]
