"""The three protocols behind one face, and by hand for what no driver would send."""

import json
import socket
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import psycopg
import pyarrow as pa
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from tests.support.relay import Relay
from tests.support.served import ADMIN, ANA, BOB, Served

PROTOCOLS = ["http", "flight", "postgres"]
TOKENS = {"admin": ADMIN, "ana": ANA, "bob": BOB}
PATIENCE = 20

Ask = Callable[..., list[tuple[Any, ...]]]


class Refused(Exception):
    """An error from the server, through any client."""


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, dbapi.Error, pa.ArrowException, OSError) as error:
        raise Refused(str(error)) from error


def close_quietly(cursor: dbapi.Cursor | psycopg.Cursor) -> None:
    """The ADBC driver closes a statement with a call, which a server that is shutting down may not answer."""
    with suppress(dbapi.Error):
        cursor.close()


@contextmanager
def client(server: Served, protocol: str, user: str = "ana") -> Iterator[Ask]:
    """One session, as a function from a statement and its parameters to rows."""

    def by_http(sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with _refusals():
            reply = connection.post(sql, parameters)
        if not reply.ok:
            raise Refused(reply.text)
        return list(map(tuple, reply.json()["rows"]))

    def by_cursor(sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with _refusals(), ExitStack() as stack:
            cursor = connection.cursor()
            stack.callback(close_quietly, cursor)
            cursor.execute(sql, parameters or None)
            return cursor.fetchall() if cursor.description else []

    with _refusals():
        if protocol == "postgres":
            connection = server.postgres(user, TOKENS[user], cursor_factory=psycopg.RawCursor)
        else:
            connection = getattr(server, protocol)(TOKENS[user])
    try:
        yield by_http if protocol == "http" else by_cursor
    finally:
        with suppress(dbapi.Error, OSError):
            if protocol == "http":
                connection.request("DELETE", f"/api/v1/sessions/{connection.session}")
            else:
                connection.close()


def ask(server: Served, protocol: str, sql: str, *parameters: object, user: str = "ana") -> list[tuple[Any, ...]]:
    with client(server, protocol, user) as session:
        return session(sql, *parameters)


def dial(server: Served, protocol: str) -> socket.socket:
    port = {"http": server.http_port, "flight": server.flight_port, "postgres": server.pg_port}[protocol]
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def until_closed(connection: socket.socket) -> bytes:
    """What the server sends before it hangs up."""
    received = b""
    with suppress(ConnectionError):
        while data := connection.recv(1 << 20):
            received += data
    return received


def http_request(body: bytes, length: int | None = None) -> bytes:
    head = f"Host: 127.0.0.1\r\nAuthorization: Bearer {ANA}\r\nContent-Length: {length or len(body)}"
    return f"POST /api/v1/sql HTTP/1.1\r\n{head}\r\n\r\n".encode() + body


def pg_message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


PG_STARTUP = pg_message(b"", b"\0\3\0\0user\0ana\0database\0home\0\0")


def pg_replies(connection: socket.socket, last: bytes = b"Z") -> list[tuple[bytes, bytes]]:
    """The kind and body of each message, up to one of the kind `last` or the end of the connection."""

    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := connection.recv(size - len(data))):
                raise ConnectionError
            data += more
        return data

    replies = []
    with suppress(ConnectionError):
        while not replies or replies[-1][0] != last:
            kind, length = struct.unpack("!ci", read(5))
            replies.append((kind, read(length - 4)))
    return replies


def pg_login(server: Served) -> socket.socket:
    connection = dial(server, "postgres")
    connection.sendall(PG_STARTUP)
    assert pg_replies(connection, b"R") == [(b"R", b"\0\0\0\3")]
    connection.sendall(pg_message(b"p", f"{ANA}\0".encode()))
    assert pg_replies(connection)[-1] == (b"Z", b"I")
    return connection


def proto_field(number: int, value: bytes) -> bytes:
    """A field of a protocol buffer that holds bytes, text or a message."""
    size, length = len(value), bytearray()
    while size >= 128:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + value


def flight_command(name: str, body: bytes = b"") -> bytes:
    return proto_field(1, f"type.googleapis.com/arrow.flight.protocol.sql.{name}".encode()) + proto_field(2, body)


def flight_query(sql: str) -> flight.FlightDescriptor:
    return flight.FlightDescriptor.for_command(flight_command("CommandStatementQuery", proto_field(1, sql.encode())))


def bearer(token: str = ANA) -> flight.FlightCallOptions:
    return flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {token}".encode())], timeout=3 * PATIENCE)


def flight_client(url: str) -> flight.FlightClient:
    """With a connection of its own, where gRPC would share one among clients."""
    return flight.connect(url, generic_options=[("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)])


@contextmanager
def unread(server: Served, protocol: str, sql: str) -> Iterator[Callable[[], int]]:
    """Sends a query as ana, and cuts the connection on leaving.

    Nothing is read but by the function given, which says how many bytes it got, and 0 once the server has given up.
    """
    if protocol == "flight":
        with (
            ThreadPoolExecutor(1) as pool,
            Relay(f"127.0.0.1:{server.flight_port}") as relay,
            closing(flight_client(f"grpc://{relay.address}")) as remote,
        ):
            ticket = remote.get_flight_info(flight_query(sql), bearer()).endpoints[0].ticket
            reader = pool.submit(remote.do_get, ticket, bearer())
            try:
                yield lambda: _or_zero(lambda: reader.result().read_chunk().data.nbytes)
            finally:
                relay.go_down()
    else:
        with pg_login(server) if protocol == "postgres" else dial(server, protocol) as connection:
            query, post = pg_message(b"Q", f"{sql}\0".encode()), http_request(json.dumps({"sql": sql}).encode())
            connection.sendall(query if protocol == "postgres" else post)
            yield lambda: _or_zero(lambda: len(connection.recv(1 << 20)))


def _or_zero(read: Callable[[], int]) -> int:
    try:
        return read()
    except (ConnectionError, flight.FlightError, pa.ArrowException):
        return 0
