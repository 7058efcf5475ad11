"""The console in headless Chromium, against a real server."""

import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from random import Random

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("MILLRACE_BIN", str(REPOSITORY / "target/debug/millrace"))
MARKUP = "<img src=x onerror=alert(1)></script><b>&amp;"

SHOP = """
CREATE TABLE customers (id INT PRIMARY KEY, name STRING, country STRING);
CREATE STREAM orders (id INT KEY, customer INT, item STRING, amount DECIMAL(9, 2));
CREATE TABLE revenue AS
  SELECT country, COUNT(*) AS orders, SUM(amount) AS total
  FROM orders o JOIN customers c ON o.customer = c.id GROUP BY country;
CREATE STREAM receipts AS
  SELECT o.customer, name, item, amount
  FROM orders o JOIN customers c ON o.customer = c.id;
CREATE STREAM tea_orders AS SELECT * FROM orders WHERE item = 'tea';
CREATE STREAM rice_orders AS SELECT * FROM orders WHERE item = 'rice';
"""

expect.set_options(timeout=60_000)


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def post(self, path: str, body: str) -> None:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", path, body.encode())
        response = connection.getresponse()
        assert response.status == 200, response.read()
        connection.close()

    def execute(self, sql: str) -> None:
        self.post("/ksql", json.dumps({"ksql": sql}))

    def append(self, topic: str, records: dict[int, dict[str, object]]) -> None:
        lines = (json.dumps({"key": k, "value": v}) for k, v in records.items())
        self.post(f"/topics/{topic}/records", "\n".join(lines))


@pytest.fixture
def server(tmp_path: Path) -> Iterator[Server]:
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield Server(process, int(process.stdout.readline().rsplit(b":", 1)[1]))
        process.kill()


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser: Browser, server: Server) -> Iterator[Page]:
    """The console. It must not fail, open a dialog, or ask anyone but its server."""
    origin, faults = f"http://127.0.0.1:{server.port}/", list[str]()
    page = browser.new_page(viewport={"width": 1280, "height": 760})
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda it: None if origin in it.url else faults.append(it.url))
    page.goto(origin)
    expect(page.locator("#connection")).to_contain_text("Connected")
    yield page
    page.close()
    assert faults == []


def run(page: Page, sql: str) -> None:
    page.locator("#sql").fill(sql)
    page.keyboard.press("Control+Enter")


@contextmanager
def trading(server: Server) -> Iterator[None]:
    """Runs the shop, with orders coming in."""
    server.execute(SHOP)
    countries = ["Japan", "Kenya", "Mexico", "Norway", "Peru"]
    customers = range(20_000)
    server.append(
        "CUSTOMERS",
        {n: {"name": f"No. {n}", "country": countries[n % 5]} for n in customers},
    )
    random, done = Random(1), threading.Event()

    def order() -> dict[str, object]:
        return {
            "customer": random.choice(customers),
            "item": random.choice(["tea", "rice", "rice", "salt", "oil"]),
            "amount": random.randrange(100, 9_000) / 100,
        }

    def trade() -> None:
        while not done.wait(0.1):
            server.append("ORDERS", {n: order() for n in range(250)})

    trader = threading.Thread(target=trade)
    trader.start()
    try:
        yield
    finally:
        done.set()
        trader.join()


def test_a_push_query_shows_rows_as_they_come(server: Server, page: Page) -> None:
    run(
        page,
        """CREATE TABLE notes (id INT PRIMARY KEY, n BIGINT, text STRING); -- it's; so
        DEFINE big = '9007199254740993';
        INSERT INTO notes VALUES (1, ${big}, 'a;b');
        SELECT id, n, text, ${big} AS big FROM notes EMIT CHANGES""",
    )
    cells = page.locator("#results td")
    expect(cells).to_have_text(["1", "9007199254740993", "a;b", "9007199254740993"])
    server.post("/topics/NOTES/records", '{"key": 1, "value": null}')
    expect(page.locator("#results tr.deleted")).to_have_count(1)
    expect(page.locator("#progress")).to_have_text("Running · 2 rows")
    expect(page.locator("#queries button")).to_have_count(1)

    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#progress")).to_have_text("Stopped · 2 rows")
    expect(page.locator("#queries")).to_contain_text("No query is running")


def test_a_long_result_keeps_its_latest_rows(server: Server, page: Page) -> None:
    server.execute("CREATE STREAM s (id INT KEY, n INT);")
    server.append("S", {n: {"n": n} for n in range(3_000)})
    run(page, "SELECT n FROM s;")
    expect(page.locator("#progress")).to_have_text(
        "Done · 3,000 rows, the last 500 shown"
    )
    expect(page.locator("#results td")).to_have_text(
        [str(n) for n in range(2_500, 3_000)]
    )


def test_a_script_that_fails_says_why_and_changes_nothing(page: Page) -> None:
    run(page, "CREATE STREAM s (n INT);\nCREATE STREAM t AS SELECT m FROM s;")
    expect(page.get_by_role("alert")).to_contain_text("`M`")
    run(page, "CREATE STREAM u (n ARRAY<INT>); SHOW STREAMS; DESCRIBE u;")
    expect(page.locator("#results")).to_contain_text("ARRAY<INTEGER>")
    names = page.locator("#results table").first.locator("td:first-child")
    assert "U" in names.all_inner_texts() and "S" not in names.all_inner_texts()


def test_markup_is_shown_as_text(server: Server, page: Page) -> None:
    # The name of a stream may hold less than that of a column.
    server.execute(
        f"""CREATE STREAM s (`{MARKUP}` STRING);
        CREATE STREAM t AS SELECT * FROM s WHERE `{MARKUP}` = '{MARKUP}';
        INSERT INTO s VALUES ('{MARKUP}');"""
    )
    run(page, f"SELECT `{MARKUP}`, STRUCT(`{MARKUP}` := 1) AS x FROM t;")
    expect(page.locator("#results th")).to_have_text([MARKUP, "X"])
    expect(page.locator("#results td")).to_have_text([MARKUP, f"{{{MARKUP}: 1}}"])
    expect(page.locator("#coloured")).to_contain_text(MARKUP)
    expect(page.locator("#graph")).to_contain_text(MARKUP)
    page.get_by_role("button", name="CSAS_T").click()
    expect(page.locator("#detail")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0

    run(page, f"SELECT `{MARKUP}!` FROM s;")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    assert page.locator("img, b").count() == 0


def test_the_graph_shows_rates_state_and_sharing(server: Server, page: Page) -> None:
    with trading(server):
        expect(page.locator("#queries button")).to_have_count(4)
        table = page.locator("#graph .node.shared.stateful").first
        expect(table).to_contain_text("×2")
        expect(table.locator(".size")).to_have_text(re.compile(r"\d [kM]B"))
        result = page.locator("#graph .node.result", has_text="TEA_ORDERS")
        expect(result.locator(".figures")).to_have_text(re.compile(r"^[1-9].* rows/s"))
        # Each join has two inputs, a scan has none, and every other operator has one.
        expect(page.locator("#graph .node")).to_have_count(13)
        expect(page.locator("#graph .edge")).to_have_count(13)
        if picture := os.environ.get("SCREENSHOT"):
            page.locator("#offset").select_option("latest")
            run(page, "SELECT country, orders, total\nFROM revenue\nEMIT CHANGES;")
            time.sleep(4)
            page.screenshot(path=picture)
            page.get_by_role("button", name="Stop").click()

    table.click()
    expect(page.locator("#detail")).to_contain_text("20,000 rows")
    page.get_by_role("button", name="CSAS_TEA_ORDERS").click()
    expect(table).to_have_class(re.compile("aside"))
    expect(result).not_to_have_class(re.compile("aside"))

    server.execute("DROP STREAM receipts; PAUSE CSAS_TEA_ORDERS;")
    expect(page.locator("#graph .node.shared.stateful")).to_have_count(0)
    expect(page.locator("#queries .chosen .status")).to_have_text("paused")


def test_a_lost_server_is_not_shown_as_current(server: Server, page: Page) -> None:
    server.process.kill()
    expect(page.locator("#connection")).to_contain_text("Not current")
