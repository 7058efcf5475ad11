"""A `millrace serve` on the broker, as its clients see it. In SQL, `@` makes a topic's name unique."""

import json
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from application import Application, Process
from kafka_broker import TIMEOUT

EARLIEST = {"auto.offset.reset": "earliest"}


def launch(app: Application, *flags: str, data: str = "data") -> Process:
    if not {"--kafka", "--kafka-config"} & set(flags):
        flags += ("--kafka", app.broker.address)
    if "--service-id" not in flags:
        flags += ("--service-id", app.id)
    own = ["--listen", "127.0.0.1:0", "--data-dir", data, "--emit", "every-change"]
    return app.millrace("serve", *own, *flags)


class Server:
    def __init__(self, app: Application, *flags: str, data: str = "data") -> None:
        self.app = app
        self.process = launch(app, *flags, data=data)
        self.process.wait_until(lambda: self.process.stdout.read_text().endswith("\n"))
        self.port = int(self.process.stdout.read_text().rpartition(":")[2])

    def request(self, path: str, body: str | None = None) -> HTTPResponse:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, body.replace("@", self.app.topic("")))
        return connection.getresponse()

    def attempt(self, sql: str, properties: dict[str, str]) -> tuple[int, Any]:
        body = json.dumps({"ksql": sql, "streamsProperties": properties})
        response = self.request("/ksql", body)
        return response.status, json.load(response)

    def execute(self, sql: str, properties: dict[str, str] | None = None) -> Any:
        status, answer = self.attempt(sql, properties or {})
        assert status == 200, answer
        return answer

    def refuses(self, sql: str, status: int, text: str) -> None:
        actual, answer = self.attempt(sql, {})
        assert actual == status and text in answer["message"], answer

    def push(self, sql: str, properties: dict[str, str] | None = None) -> Iterator[Any]:
        """The rows, once the query has started."""
        body = json.dumps({"sql": sql, "properties": properties or {}})
        response = self.request("/query-stream", body)
        header = json.loads(response.readline())
        assert "queryId" in header, header
        return (json.loads(line) for line in response if line.strip())

    def rows(self, sql: str, properties: dict[str, str] | None = None) -> list[Any]:
        return list(self.push(sql, properties))

    def state(self, query: str) -> str:
        queries = self.execute("SHOW QUERIES;")[0]["queries"]
        return str(next(it["state"] for it in queries if it["id"] == query))

    def wait_for_failure(self, query: str, cause: str) -> None:
        self.process.wait_until(lambda: self.state(query) == "ERROR")
        assert cause in json.dumps(self.execute(f"EXPLAIN {query};"))

    def wait_for_rows(self, sql: str, expected: list[Any]) -> None:
        self.process.wait_until(lambda: self.rows(sql) == expected)

    def health(self) -> Any:
        return json.load(self.request("/healthcheck"))
