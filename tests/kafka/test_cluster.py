"""Several processes share the partitions, and write what one would."""

import random
import re

from application import Application, Process
from kafka_broker import Record, free_ports, row
from test_recovery import COUNT, SHOP, USERS, wait_for_count


def start_cluster(app: Application, processes: int, *flags: str) -> list[Process]:
    port = free_ports(processes)
    hosts = ",".join(f"127.0.0.1:{port + number}" for number in range(processes))
    cluster = ["--cluster", hosts, "--cluster-timeout", "3m", "--workers", "1"]
    return [
        app.start(*cluster, "--process", str(number), *flags)
        for number in range(processes)
    ]


def test_a_backlog_has_one_order_through_a_kill_and_other_numbers_of_processes(
    app: Application,
) -> None:
    generator = random.Random(1)
    app.define(SHOP.format(run=""), users=2, orders=5)

    def send(start: int) -> None:
        """Times tie across partitions and topics, and go back within them."""
        times = [start + index // 9 + generator.randrange(4) for index in range(1500)]
        moves = [
            row(
                name, start + 8 * number, number % 2, city=f"city{(start + number) % 3}"
            )
            for number, name in enumerate(USERS)
        ]
        app.send("users", *moves)
        orders = [
            row(generator.choice(USERS), time, generator.randrange(5), amount=time % 97)
            for time in times
        ]
        app.send("orders", *orders, Record(b"user1", b"{", start + 500, partition=4))

    send(1000)
    first, *others = start_cluster(app, 3, "--stop-at-end")
    assert "partition 4, offset " in first.succeeds().messages()
    for process in others:
        assert re.search("rows: [1-9][0-9,]* read", process.succeeds().messages())

    send(2000)
    written = len(app.read("windows"))
    first, second = start_cluster(app, 2, "--batch-size", "10")
    first.wait_until(lambda: len(app.read("windows")) > written)
    second.kill()
    first.fails("was lost")

    send(3000)
    app.run()

    app.define(SHOP.format(run="calm-"))
    kafka = ["--kafka", app.broker.address, "--stop-at-end"]
    app.millrace("run", "app.sql", *kafka, "--emit", "every-change").succeeds()
    assert len(app.read("located")) > 3000
    for sink in ("located", "windows", "best"):
        assert app.read(sink) == app.read(f"calm-{sink}")


def test_a_quiet_share_holds_up_no_other(app: Application) -> None:
    app.define(COUNT, clicks=2)
    first, second = start_cluster(app, 2)
    for count, partition in enumerate([1, 0, 0, 1], start=1):
        app.send("clicks", row("ann", 100 * count, partition, n=1))
        wait_for_count(app, first, count)
    assert "rows: 2 read" in second.terminate().messages()
    first.succeeds()
