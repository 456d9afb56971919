"""Statements that take as long as a test likes, and ways to see what the server does with them."""

import threading
from pathlib import Path
from typing import Any

from tests.support.fake_rest import FakeRest, Proceed
from tests.support.lake import ids, write
from tests.support.lakemoor import TIMEOUT
from tests.support.served import ANA, Served, eventually
from tests.support.server import Reply, Request
from tests.support.testbed import unique

NOTICE = "the text above the header is left out"
HASTY = "[server]\nshutdown_timeout = '1s'\n"  # so that what a test leaves running does not hold up the next
_FOR_EVER = "range(1000000000000000) AS t(n)"


def computing() -> str:
    """A query that never has an answer. Each has a text of its own, by which its records are found."""
    return f"SELECT max(n % 7) AS {unique('c')} FROM {_FOR_EVER}"


def flowing() -> str:
    """A query whose rows never end."""
    return f"SELECT n, repeat('x', 100) AS {unique('c')} FROM {_FOR_EVER}"


class Gate(FakeRest):
    """The catalog `gate`, at which a statement waits without using a core. `gate.s.t` holds the id 1."""

    QUERY = "SELECT id FROM gate.s.t"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        write(self.catalog, "s.t", ids([1]))
        self.toml = f'[catalogs.gate]\ntype = "iceberg_rest"\nuri = "{self.url}"\n'
        self._reached, self._opened = threading.Event(), threading.Event()

    def hold(self, operation: str = "load_table") -> None:
        def wait(_: Request, proceed: Proceed) -> Reply:
            self._reached.set()
            self._opened.wait(TIMEOUT)
            return proceed()

        self.intercept(operation, wait)

    def until_reached(self) -> None:
        assert self._reached.wait(30)

    def open(self) -> None:
        self._opened.set()

    def __exit__(self, *details: object) -> None:
        self.open()
        super().__exit__(*details)


def until_running(server: Served, sql: str, token: str = ANA) -> None:
    http = server.http(token)
    eventually(lambda: {"sql": sql} in http.rows("SELECT sql FROM system.queries WHERE state = 'running'"))


def audit(server: Served, text: str) -> dict[str, Any]:
    """Waits for the record of the one statement that holds `text`."""
    (record,) = eventually(
        lambda: [each for each in server.log() if each["target"] == "audit" and text in each.get("sql", "")]
    )
    return record


def metric(server: Served, name: str, **labels: str) -> float:
    """The sum of the series that have these labels."""
    reply = server.http(server.admin_token).request("GET", "/metrics", headers={"Connection": "close"})
    assert reply.status_code == 200, reply.text
    samples = (line.rsplit(" ", 1) for line in reply.text.splitlines() if not line.startswith("#"))
    return sum(
        float(value)
        for series, value in samples
        if series.partition("{")[0] == name and all(f'{key}="{label}"' in series for key, label in labels.items())
    )


def until_metric(server: Served, name: str, value: int) -> None:
    eventually(lambda: metric(server, name) == value)
