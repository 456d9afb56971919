"""One session in any of the server's protocols, and single attempts to log in."""

import base64
import http.client
import itertools
import json
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Self

import psycopg
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from tests.server.wire import flight_command, proto_field
from tests.support.lakemoor import TIMEOUT, Rows, first_column
from tests.support.served import Served

_addresses = itertools.cycle(f"127.0.{high}.{low}" for high in range(1, 9) for low in range(1, 255))


class Caller:
    def __init__(self, server: Served, protocol: str, user: str, token: str) -> None:
        connect = {"http": server.http, "flight": server.flight, "postgres": lambda key: server.postgres(user, key)}
        self._protocol, self._client = protocol, connect[protocol](token)

    def rows(self, *statements: str) -> Rows:
        """The last statement's result."""
        return [self._run(sql) for sql in statements][-1]

    def column(self, *statements: str) -> list[object]:
        return first_column(self.rows(*statements))

    def fails(self, sql: str, *phrases: str) -> str:
        """The error's text."""
        if self._protocol == "http":
            return json.dumps(self._client.fails(sql, *phrases))
        with pytest.raises((psycopg.Error, dbapi.Error)) as failure:
            self._run(sql)
        for phrase in phrases:
            assert phrase in str(failure.value)
        return str(failure.value)

    def _run(self, sql: str) -> Rows:
        if self._protocol == "http":
            return self._client.rows(sql)
        with self._client.cursor() as cursor:
            cursor.execute(sql)
            if self._protocol == "flight":
                return cursor.fetch_arrow_table().to_pylist()
            names = [column[0] for column in cursor.description or []]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def new_address() -> str:
    """A loopback address from which no login has failed yet."""
    return next(_addresses)


def log_in(server: Served, authorization: str | None, source: str | None = None) -> tuple[int, dict[str, object]]:
    """The status and body of `SELECT 1` over HTTP, from a new address unless one is given."""
    origin = (source or new_address(), 0)
    with closing(http.client.HTTPConnection("127.0.0.1", server.http_port, TIMEOUT, origin)) as connection:
        headers = {"Content-Type": "application/json"} | ({"Authorization": authorization} if authorization else {})
        connection.request("POST", "/api/v1/sql", json.dumps({"sql": "SELECT 1"}), headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


def refusal(server: Served, protocol: str, user: str, password: str, scheme: str = "Bearer") -> str:
    """The text with which one login is refused. Drivers would try several times, and be slowed for each."""
    authorization = basic(user, password) if scheme == "Basic" else f"Bearer {password}"
    if protocol == "http":
        status, body = log_in(server, authorization)
        assert (status, body["error"]["kind"]) == (401, "unauthenticated")
        return json.dumps(body)
    if protocol == "postgres":
        with pytest.raises(psycopg.OperationalError, match="FATAL") as failure:
            server.postgres(user, password)
    else:
        with FlightCalls(server) as calls, pytest.raises(flight.FlightUnauthenticatedError) as failure:
            calls.rows({"authorization": authorization}, "SELECT 1")
    return str(failure.value).partition(". gRPC client debug context")[0]


Headers = Mapping[str, str]


class FlightCalls:
    """One Flight SQL connection, on which each call has headers of its own."""

    def __init__(self, server: Served) -> None:
        self.cookies: list[str] = []
        """Each `name=value` that the server has set. None is sent back unasked."""
        alone = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._client = flight.connect(
            server.flight_url, generic_options=alone, middleware=[_Cookies(self.cookies.append)]
        )

    def plan(self, headers: Headers, sql: str) -> flight.FlightInfo:
        return self._info(headers, _message("CommandStatementQuery", sql.encode()))

    def fetch(self, headers: Headers, info: flight.FlightInfo) -> Rows:
        return self._client.do_get(info.endpoints[0].ticket, _options(headers)).read_all().to_pylist()

    def rows(self, headers: Headers, sql: str) -> Rows:
        return self.fetch(headers, self.plan(headers, sql))

    def cancel(self, headers: Headers, info: flight.FlightInfo) -> None:
        self._act(headers, "CancelFlightInfo", proto_field(1, info.serialize()))

    def prepare(self, headers: Headers, sql: str) -> bytes:
        request = _message("ActionCreatePreparedStatementRequest", sql.encode())
        (result,) = self._act(headers, "CreatePreparedStatement", request)
        return _read(_read(result, 2), 1)

    def plan_prepared(self, headers: Headers, handle: bytes) -> flight.FlightInfo:
        return self._info(headers, _message("CommandPreparedStatementQuery", handle))

    def close_prepared(self, headers: Headers, handle: bytes) -> None:
        self._act(headers, "ClosePreparedStatement", _message("ActionClosePreparedStatementRequest", handle))

    def _info(self, headers: Headers, command: bytes) -> flight.FlightInfo:
        return self._client.get_flight_info(flight.FlightDescriptor.for_command(command), _options(headers))

    def _act(self, headers: Headers, action: str, body: bytes) -> list[bytes]:
        return [result.body.to_pybytes() for result in self._client.do_action((action, body), _options(headers))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()


def holding(token: str, **headers: str) -> Headers:
    return {"authorization": f"Bearer {token}", **headers}


class _Cookies(flight.ClientMiddlewareFactory):
    def __init__(self, keep: Callable[[str], None]) -> None:
        self._keep = keep

    def start_call(self, _: object) -> flight.ClientMiddleware:
        keep = self._keep

        class Reader(flight.ClientMiddleware):
            def received_headers(self, headers: dict[str, list[str]]) -> None:
                for cookie in headers.get("set-cookie", []):
                    keep(cookie.partition(";")[0])

        return Reader()


def _options(headers: Headers) -> flight.FlightCallOptions:
    return flight.FlightCallOptions(TIMEOUT, headers=[(key.encode(), value.encode()) for key, value in headers.items()])


def _message(name: str, first_field: bytes) -> bytes:
    return flight_command(name, proto_field(1, first_field))


def _read(message: bytes, number: int) -> bytes:
    """A field of a message whose fields up to there all have a length."""
    end = next(place for place in range(1, len(message)) if message[place] < 128) + 1
    size = sum((byte & 127) << 7 * place for place, byte in enumerate(message[1:end]))
    return message[end : end + size] if message[0] >> 3 == number else _read(message[end + size :], number)
