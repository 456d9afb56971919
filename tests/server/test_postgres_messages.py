"""The PostgreSQL protocol by hand: messages that are rare, and ones that are wrong."""

import struct

import pytest

from tests.server.probes import computing, until_running
from tests.server.wire import PG_STARTUP, ask, dial, pg_login, pg_message, pg_replies, until_closed
from tests.support.served import ANA, Served

SYNC, PASSWORD = pg_message(b"S"), pg_message(b"p", f"{ANA}\0".encode())
INT4, DATE, NUMERIC, INT4_ARRAY = 23, 1082, 1700, 1007


def parse(sql: str, *types: int, name: str = "") -> bytes:
    return pg_message(b"P", f"{name}\0{sql}\0".encode() + struct.pack(f"!h{len(types)}i", len(types), *types))


def bind(*values: bytes, binary: int = 1) -> bytes:
    encoded = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return pg_message(b"B", b"\0\0" + struct.pack("!hhh", 1, binary, len(values)) + encoded + b"\0\0")


def execute(limit: int = 0) -> bytes:
    return pg_message(b"E", b"\0" + struct.pack("!i", limit))


def with_parameter(kind: int, value: bytes, binary: int = 1) -> bytes:
    return parse("SELECT $1", kind) + bind(value, binary=binary) + execute()


def kinds(replies: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(kind for kind, _ in replies)


def test_a_portal_is_read_in_parts(server: Served) -> None:
    with pg_login(server) as connection:
        connection.sendall(parse("FROM range(5)") + bind() + execute(2) + execute(2) + pg_message(b"H"))
        assert kinds(pg_replies(connection, b"s") + pg_replies(connection, b"s")) == b"12DDsDDs"
        connection.sendall(execute() + SYNC)
        assert kinds(pg_replies(connection)) == b"DCZ"


def test_a_statement_is_described_before_it_has_parameters(server: Served) -> None:
    with pg_login(server) as connection:
        connection.sendall(
            parse("SELECT name FROM lake.s.parts WHERE day = $1", DATE) + pg_message(b"D", b"S\0") + SYNC
        )
        replies = pg_replies(connection)
    assert kinds(replies) == b"1tTZ"
    assert replies[1][1] == struct.pack("!hi", 1, DATE)
    assert replies[2][1].startswith(b"\0\1name\0")


def test_a_session_holds_a_thousand_statements(server: Served) -> None:
    with pg_login(server) as connection:
        connection.sendall(b"".join(parse("SELECT 1", name=f"s{n}") for n in range(1001)) + SYNC)
        assert kinds(pg_replies(connection)) == b"1" * 1000 + b"EZ"
        connection.sendall(pg_message(b"C", b"Ss0\0") + parse("SELECT 1", name="again") + SYNC)
        assert kinds(pg_replies(connection)) == b"31Z"


def test_a_cancel_needs_the_key(server: Served) -> None:
    sql = computing()
    with server.postgres("ana", ANA) as connection, dial(server, "postgres") as other:
        connection.pgconn.send_query(sql.encode())
        until_running(server, sql)
        other.sendall(struct.pack("!iiii", 16, 80877102, connection.info.backend_pid, 12345))
        assert until_closed(other) == b""
        until_running(server, sql)
        connection.close()


BEFORE_LOGIN = {
    "http": b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
    "no-length": b"\0" * 8,
    "negative-length": b"\xff" * 8,
    "announced-as-huge": struct.pack("!ii", 1 << 30, 3 << 16),
    "version-2": pg_message(b"", b"\0\2\0\0user\0ana\0\0"),
    "no-user": pg_message(b"", b"\0\3\0\0\0") + PASSWORD,
    "unterminated": pg_message(b"", b"\0\3\0\0user\0ana") + PASSWORD,
    "query-for-password": PG_STARTUP + pg_message(b"Q", b"SELECT 1\0"),
    "huge-password": PG_STARTUP + b"p" + struct.pack("!i", 1 << 30),
}


@pytest.mark.parametrize("case", BEFORE_LOGIN)
def test_a_malformed_login_is_dropped(server: Served, case: str) -> None:
    with dial(server, "postgres") as connection:
        connection.sendall(BEFORE_LOGIN[case])
        assert b"Z" not in kinds(pg_replies(connection))


AFTER_LOGIN = {
    "unknown-kind": pg_message(b"?"),
    "short-length": b"Q\0\0\0\1",
    "negative-length": b"Q\xff\xff\xff\xff",
    "announced-as-huge": b"Q" + struct.pack("!i", 1 << 29),
    "unterminated": pg_message(b"Q", b"SELECT 1"),
    "not-utf-8": pg_message(b"Q", b"SELECT '\xff'\0"),
    **{f"empty-{kind}": pg_message(kind.encode()) for kind in "PBDEC"},
    "types-cut": pg_message(b"P", b"\0SELECT 1\0\x7f\xff"),
    "value-cut": parse("SELECT $1") + pg_message(b"B", b"\0\0\0\0\0\1\x7f\xff\xff\xff"),
    "no-statement": bind(),
    "no-portal": execute(),
    "two-statements": parse("SELECT 1; SELECT 2") + bind() + execute(),
    "huge-number": parse("SELECT $4000000000") + pg_message(b"D", b"S\0"),
    "too-few-values": parse("SELECT $1, $2") + bind(b"a") + execute(),
    "too-many-formats": parse("SELECT 1") + pg_message(b"B", b"\0\0\0\0\0\0\0\2\0\0\0\0") + execute(),
    "short-integer": with_parameter(INT4, b"\1"),
    "not-an-integer": with_parameter(INT4, b"1 + 1", binary=0),
    "numeric-cut": with_parameter(NUMERIC, struct.pack("!hhhh", 30_000, 0, 0, 0)),
    "numeric-huge": with_parameter(NUMERIC, struct.pack("!hhhhh", 1, 32_767, 0, 0, 1)),
    "array-cut": with_parameter(INT4_ARRAY, struct.pack("!iiiii", 1, 0, INT4, 2**31 - 1, 1)),
    "array-deep": with_parameter(INT4_ARRAY, b"{" * 100_000, binary=0),
}


@pytest.mark.parametrize("case", AFTER_LOGIN)
def test_a_malformed_message_is_an_error(server: Served, case: str) -> None:
    with pg_login(server) as connection:
        connection.sendall(AFTER_LOGIN[case] + SYNC)
        replies = kinds(pg_replies(connection))
    assert b"E" in replies and b"D" not in replies, replies
    assert ask(server, "postgres", "SELECT 1", user="bob") == [(1,)]
    assert "panicked" not in server.log_file.read_text()
