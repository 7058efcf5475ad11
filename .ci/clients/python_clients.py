"""Create, insert, pull, push and close through PyPI's `ksqldb` and `pykSQL`."""

import asyncio
import json
import sys
from importlib import import_module
from typing import Any

# Neither has type hints, nor is installed where mypy runs.
ksql: Any = import_module("ksql")
ksqldb: Any = import_module("ksqldb")


def create(name: str) -> str:
    return f"""
        CREATE STREAM {name} (id INT KEY, item STRING)
          WITH (KAFKA_TOPIC='{name}', FORMAT='JSON', PARTITIONS=1);
        CREATE TABLE {name}_counts AS
          SELECT item, COUNT(*) AS n FROM {name} GROUP BY item;"""


def check_ksqldb(url: str) -> None:
    client = ksqldb.KSQLdbClient(url)
    assert client.ksql(create("a"))[1]["commandStatus"]["status"] == "SUCCESS"
    assert client.get_properties()
    acks = client.inserts_stream("a", [{"id": n, "item": "tea"} for n in range(2)])
    assert acks == [{"status": "ok", "seq": 0}, {"status": "ok", "seq": 1}]
    header, *rows = client.query_sync("SELECT * FROM a_counts WHERE item = 'tea';")
    assert (header["columnNames"], rows) == (["ITEM", "N"], [["tea", 2]])

    async def push() -> None:
        lines = client.query_async("SELECT * FROM a EMIT CHANGES;", timeout=60)
        query_id = (await anext(lines))["queryId"]
        client.inserts_stream("a", [{"id": 3, "item": "jam"}])
        assert await anext(lines) == [3, "jam"]
        assert client.close_query(query_id)
        assert [line async for line in lines] == []

    asyncio.run(push())


def check_pyksql(url: str) -> None:
    client = ksql.KSQLAPI(url, timeout=60)
    assert client.ksql(create("b"))[1]["commandStatus"]["status"] == "SUCCESS"
    client.ksql("INSERT INTO b VALUES (1, 'tea');")
    rows = client.query("SELECT * FROM b_counts;", return_objects=True)
    assert list(rows) == [{"ITEM": "tea", "N": 1}]

    lines = client.query("SELECT * FROM b EMIT CHANGES;")
    query_id = json.loads(next(lines).strip("[,\n"))["header"]["queryId"]
    client.ksql("INSERT INTO b VALUES (2, 'jam');")
    assert next(lines) == '{"row":{"columns":[2,"jam"]}},\n'
    assert client.close_query(query_id)
    assert list(lines) == ['{"finalMessage":"Query Completed"}]\n']
    assert not client.close_query(query_id)


if __name__ == "__main__":
    for check in (check_ksqldb, check_pyksql):
        check(sys.argv[1])
        print(f"{check.__name__}: ok")
