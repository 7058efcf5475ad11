"""Connecting, checking and creating topics."""

import json

from application import Application
from kafka_broker import row
from stand_in_registry import Registry

SQL = """
    CREATE STREAM clicks (k STRING KEY, n INT) WITH (KAFKA_TOPIC='@clicks', VALUE_FORMAT='JSON');
    CREATE STREAM copy WITH (KAFKA_TOPIC='@copy', PARTITIONS=2, RETENTION_MS=9000000000000) AS
      SELECT * FROM clicks;
    CREATE TABLE counts WITH (KAFKA_TOPIC='@counts') AS SELECT k, COUNT(*) AS n FROM clicks GROUP BY k;
    CREATE TABLE hours WITH (KAFKA_TOPIC='@hours') AS
      SELECT k, COUNT(*) AS n FROM clicks WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k;
"""


def test_a_dry_run_lists_what_a_run_then_creates(
    app: Application, registry: Registry
) -> None:
    app.define(SQL.replace("'@counts'", "'@counts', VALUE_FORMAT='AVRO'"), clicks=3)
    listed = app.start("--dry-run", "--schema-registry", registry.url).succeeds()
    assert listed.stdout.read_text().replace(app.id, "app").splitlines() == [
        "application app: new",
        "read app-clicks: partitions=3",
        "create app-copy: partitions=2 replicas=1 cleanup.policy=delete retention.ms=9000000000000",
        "create app-counts: partitions=3 replicas=1 cleanup.policy=compact",
        "create app-hours: partitions=3 replicas=1 cleanup.policy=compact,delete",
        "register app-counts-value: AVRO",
    ]
    assert app.broker.partition_count(app.topic("copy")) == 0
    assert registry.subjects == {}
    assert not (app.directory / "data").exists()

    app.run("--schema-registry", registry.url)
    topics = [app.topic(name) for name in ("copy", "counts", "hours")]
    assert [app.broker.partition_count(topic) for topic in topics] == [2, 3, 3]
    policies = [app.broker.config(topic, "cleanup.policy") for topic in topics]
    assert policies == ["delete", "compact", "compact,delete"]
    assert app.broker.config(topics[0], "retention.ms") == "9000000000000"
    assert list(registry.subjects) == [app.topic("counts-value")]


def test_a_dry_run_finds_what_the_cluster_lacks(app: Application) -> None:
    app.define(SQL)
    app.start("--dry-run").fails(
        f"reads topic `{app.topic('clicks')}`, which does not exist"
    )
    app.define(SQL.replace("PARTITIONS=2", "REPLICAS=3"), clicks=1)
    app.start("--dry-run").fails(f"cannot create topic `{app.topic('copy')}`")


def test_results_that_go_elsewhere_leave_no_trace(app: Application) -> None:
    app.define(SQL, clicks=1)
    app.send("clicks", row("ann", n=1))
    printed = app.run("--output", "-").stdout.read_text().splitlines()
    assert [json.loads(line)["value"] for line in printed] == [{"N": 1}] * 3
    assert app.broker.partition_count(app.topic("copy")) == 0
    assert app.broker.committed(app.id, app.topic("clicks"))[0] < 0


def test_sasl_over_tls(app: Application) -> None:
    app.define(SQL, clicks=1)
    app.send("clicks", row("ann", n=1))
    settings = f"""
        [kafka]
        bootstrap.servers = "{app.broker.secure_address}"
        security.protocol = "SASL_SSL"
        sasl.mechanism = "PLAIN"
        sasl.username = "alice"
    """
    file = app.directory / "kafka.toml"
    command = ["run", "app.sql", "--kafka-config", "kafka.toml", "--stop-at-end"]
    app.variables["MILLRACE_KAFKA_SASL_PASSWORD"] = "hunter2"
    file.write_text(settings)
    untrusting = app.millrace(*command)
    untrusting.fails("certificate verify failed")
    file.write_text(settings + f'ssl.ca.location = "{app.broker.directory}/broker.pem"')
    assert (
        "hunter2"
        not in app.millrace(*command).fails("Authentication failed").messages()
    )

    app.variables["MILLRACE_KAFKA_SASL_PASSWORD"] = "wonderland"
    app.variables["MILLRACE_KAFKA_DEBUG"] = "all"
    assert "wonderland" not in app.millrace(*command).succeeds().messages()
    assert [record.json() for record in app.read("counts")] == [{"N": 1}]


def test_a_wrong_property_is_named_without_its_value(app: Application) -> None:
    app.define(SQL)
    app.variables["MILLRACE_KAFKA_SASL_PASWORD"] = "hunter2"
    assert "hunter2" not in app.start().fails("`sasl.pasword`").messages()


def test_a_property_that_would_have_no_effect_is_refused(app: Application) -> None:
    app.define(SQL)
    app.variables["MILLRACE_KAFKA_LINGER_MS"] = "5"
    app.start().fails("`linger.ms` is not supported")
