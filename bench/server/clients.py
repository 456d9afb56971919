"""The server's clients behind one interface. Each keeps its connection, and sends statements as plain text."""

import http.client
import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

import adbc_driver_manager
import psycopg
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from bench.answer import Answer, EngineError, Row
from bench.server.process import Server

Run = Callable[[str], Answer]
Fetch = Callable[[str], pa.Table]

ADBC = "flight, ADBC"
FLIGHT = "flight, pyarrow"
POSTGRES = "postgres"
HTTP = "http"
HTTP_WITHOUT_SESSION = "http, no session"

_ERRORS = (OSError, ValueError, http.client.HTTPException, psycopg.Error, adbc_driver_manager.Error, pa.ArrowException)
_Result = tuple[list[str], list[Row]]


@dataclass(frozen=True)
class Login:
    server: Server
    user: str

    @property
    def token(self) -> str:
        return self.server.tokens[self.user]


@contextmanager
def connect(kind: str, login: Login) -> Iterator[Run]:
    """The clock stops when the rows are Python values. Whatever the client raises becomes an `EngineError`."""
    with _reported(kind), _CLIENTS[kind](login) as execute:

        def run(sql: str) -> Answer:
            with _reported(kind):
                start = time.perf_counter()
                columns, rows = execute(sql)
                return Answer(columns, rows, time.perf_counter() - start)

        yield run


@contextmanager
def connect_arrow(kind: str, login: Login) -> Iterator[Fetch]:
    """`kind` is `ADBC` or `FLIGHT`."""
    with _reported(kind), {ADBC: _adbc, FLIGHT: _flight}[kind](login) as fetch:
        yield fetch


@contextmanager
def _reported(kind: str) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        raise EngineError(f"{kind}: {type(error).__name__}: {error}") from error


@contextmanager
def _adbc(login: Login) -> Iterator[Fetch]:
    header = {"adbc.flight.sql.authorization_header": f"Bearer {login.token}"}
    with (
        dbapi.connect(login.server.urls["flight"], db_kwargs=header, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):

        def fetch(sql: str) -> pa.Table:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

        yield fetch


@contextmanager
def _flight(login: Login) -> Iterator[Fetch]:
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {login.token}".encode())])
    with flight.connect(login.server.urls["flight"]) as client:

        def fetch(sql: str) -> pa.Table:
            name = b"type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery"
            command = _field(1, name) + _field(2, _field(1, sql.encode()))
            info = client.get_flight_info(flight.FlightDescriptor.for_command(command), options)
            return pa.concat_tables(client.do_get(each.ticket, options).read_all() for each in info.endpoints)

        yield fetch


def _field(number: int, content: bytes) -> bytes:
    """A Protocol Buffers field of bytes. pyarrow has no Flight SQL messages."""
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content


@contextmanager
def _arrow_rows(kind: str, login: Login) -> Iterator[Callable[[str], _Result]]:
    with connect_arrow(kind, login) as fetch:

        def execute(sql: str) -> _Result:
            table = fetch(sql)
            return table.column_names, list(zip(*(column.to_pylist() for column in table.columns), strict=True))

        yield execute


@contextmanager
def _postgres(login: Login) -> Iterator[Callable[[str], _Result]]:
    url = f"{login.server.urls['postgres']}/lake"
    # psycopg would prepare a statement that it sees often, which the shell cannot.
    with psycopg.connect(url, user=login.user, password=login.token, autocommit=True, prepare_threshold=None) as link:

        def execute(sql: str) -> _Result:
            cursor = link.execute(sql)
            return (
                ([column.name for column in cursor.description], cursor.fetchall()) if cursor.description else ([], [])
            )

        yield execute


@contextmanager
def _http(login: Login, *, keep_session: bool) -> Iterator[Callable[[str], _Result]]:
    headers = {"Authorization": f"Bearer {login.token}", "Content-Type": "application/json"}
    state: dict[str, str] = {}
    with closing(http.client.HTTPConnection(login.server.urls["http"].removeprefix("http://"))) as connection:

        def execute(sql: str) -> _Result:
            connection.request("POST", "/api/v1/sql", json.dumps({"sql": sql} | state).encode(), headers)
            response = connection.getresponse()
            body = response.read()
            if response.status != http.client.OK:
                raise http.client.HTTPException(f"{response.status} {body[:300].decode(errors='replace')}")
            reply = json.loads(body, parse_float=Decimal)
            if keep_session:
                state["session"] = reply["session"]
            return [column["name"] for column in reply["columns"]], [tuple(row) for row in reply["rows"]]

        yield execute


_CLIENTS: dict[str, Callable[[Login], AbstractContextManager[Callable[[str], _Result]]]] = {
    ADBC: partial(_arrow_rows, ADBC),
    FLIGHT: partial(_arrow_rows, FLIGHT),
    POSTGRES: _postgres,
    HTTP: partial(_http, keep_session=True),
    HTTP_WITHOUT_SESSION: partial(_http, keep_session=False),
}
KINDS = list(_CLIENTS)
