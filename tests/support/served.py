"""Runs `lakemoor serve` on free ports, and connects clients to it."""

import json
import select
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psycopg
import requests
from adbc_driver_flightsql import dbapi

from tests.support.lakemoor import TIMEOUT, Lakemoor, Rows

ADMIN = "admin-token-6f1d0c52a97e4b38"
ANA = "ana-token-3b8e5d1f7c2a9046"
BOB = "bob-token-9a4c7e20d5b1f863"
USERS = f"""
[[auth.users]]
name = "ana"
token = "{ANA}"
roles = ["analyst"]

[[auth.users]]
name = "bob"
token = "{BOB}"
"""
FREE_PORTS = ["--http-port", "0", "--flight-port", "0", "--pg-port", "0"]

T = TypeVar("T")


class Http:
    """Sends its `session` back with each statement."""

    def __init__(self, url: str, token: str | None) -> None:
        self.url = url
        self.session: str | None = None
        self.client = requests.Session()
        self.client.trust_env = False
        if token is not None:
            self.client.headers["Authorization"] = f"Bearer {token}"

    def request(self, method: str, path: str, **options: object) -> requests.Response:
        return self.client.request(method, self.url + path, timeout=TIMEOUT, **options)

    def post(self, sql: str, parameters: Sequence[object] | None = None, **fields: object) -> requests.Response:
        """The reply to a statement, whatever its status. `fields` join the body, or replace what it has."""
        body = {"sql": sql, "parameters": parameters, "session": self.session} | fields
        reply = self.request("POST", "/api/v1/sql", json={key: body[key] for key in body if body[key] is not None})
        if reply.ok:
            self.session = reply.json()["session"]
        return reply

    def rows(self, sql: str, parameters: Sequence[object] | None = None) -> Rows:
        reply = self.post(sql, parameters)
        assert reply.status_code == 200, reply.text
        body = reply.json(parse_float=Decimal)
        names = [column["name"] for column in body["columns"]]
        return [dict(zip(names, row, strict=True)) for row in body["rows"]]

    def fails(self, sql: str, *phrases: str) -> dict[str, Any]:
        """The reply's `error`, whose message or hint must hold each phrase."""
        reply = self.post(sql)
        assert reply.status_code >= 400, reply.text[:1000]
        error = reply.json()["error"]
        for phrase in phrases:
            assert phrase in f"{error['message']}\n{error.get('hint', '')}", error
        return error


class Served:
    """Closes the clients that it made before the server stops."""

    def __init__(self, process: subprocess.Popen[bytes], log_file: Path, token: str | None, clients: ExitStack) -> None:
        self.process, self.log_file, self.admin_token, self._clients = process, log_file, token, clients
        self.console_url: str | None = None
        line = self._next_line()
        if line.startswith("Console: "):
            self.console_url = line.removeprefix("Console: ")
            self.admin_token = self.console_url.partition("#token=")[2]
            line = self._next_line()
        urls = dict(each.split(" ") for each in (line, self._next_line(), self._next_line()))
        assert list(urls) == ["http", "flight", "postgres"]
        self.http_url, self.flight_url, self.pg_url = urls.values()
        self.http_port, self.flight_port, self.pg_port = (urlsplit(url).port for url in urls.values())

    def _next_line(self) -> str:
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the server did not start"
        line = self.process.stdout.readline().decode()
        assert line, self.log_file.read_text()
        return line.removesuffix("\n")

    def log(self) -> list[dict[str, Any]]:
        """The records so far. One that is still being written is left out."""
        return [json.loads(line) for line in self.log_file.read_bytes().split(b"\n")[:-1]]

    def http(self, token: str | None) -> Http:
        http = Http(self.http_url, token)
        self._clients.enter_context(http.client)
        return http

    def postgres(self, user: str, password: str, **options: object) -> psycopg.Connection:
        """In the catalog `home` and with `autocommit`, unless the options say otherwise."""
        options = {"dbname": "home", "autocommit": True, "connect_timeout": TIMEOUT, "gssencmode": "disable"} | options
        connection = psycopg.connect(host="127.0.0.1", port=self.pg_port, user=user, password=password, **options)
        return self._clients.enter_context(closing(connection))

    def flight(self, token: str | None, **options: str) -> dbapi.Connection:
        """The options are the driver's, such as `username` and `password`."""
        if token is not None:
            options["adbc.flight.sql.authorization_header"] = f"Bearer {token}"
        connection = dbapi.connect(self.flight_url, db_kwargs=options, autocommit=True)
        self._clients.callback(_close_flight, connection)
        return connection


def _close_flight(connection: dbapi.Connection) -> None:
    """The driver reports a session that has already ended, which is what some tests bring about."""
    with suppress(dbapi.Error):
        connection.close()


@contextmanager
def serve(
    lakemoor: Lakemoor, toml: str = "", *arguments: str | Path, environment: Mapping[str, str | None] = {}
) -> Iterator[Served]:
    """`None` in `environment` leaves a variable out."""
    lakemoor.configure(toml)
    given = lakemoor.environment | {"LAKEMOOR_ADMIN_TOKEN": ADMIN, **environment}
    variables = {name: value for name, value in given.items() if value is not None}
    log_file = lakemoor.home.parent / f"server-{uuid.uuid4()}.log"
    command = [lakemoor.binary, "serve", *FREE_PORTS, *arguments]
    with (
        log_file.open("wb") as log,
        subprocess.Popen(
            command, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=variables
        ) as process,
    ):
        try:
            with ExitStack() as clients:
                yield Served(process, log_file, variables.get("LAKEMOOR_ADMIN_TOKEN"), clients)
            process.terminate()
            process.wait(TIMEOUT)
        finally:
            process.kill()
    assert "panicked" not in log_file.read_text(), log_file.read_text()[-4000:]


def eventually(look: Callable[[], T], seconds: float = 30) -> T:
    """The first result of `look` that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found
