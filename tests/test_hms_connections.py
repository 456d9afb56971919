"""Connections to a Hive Metastore: transports, failover, the pool, and servers that are something else."""

import struct
from collections.abc import Iterator
from pathlib import Path

import pytest
from thrift.Thrift import TMessageType, TType

from tests.support.fake_hms import Call, Database, HangUp, HmsProxy, Impostor, Proceed, throw
from tests.support.lakemoor import Lakemoor, first_column

SUM = "SELECT sum(id) FROM orders"


@pytest.fixture(scope="module")
def database(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Database]:
    with Database(tmp_path_factory.mktemp("hms")) as created:
        created.write("orders", 1, 2)
        yield created


@pytest.fixture
def proxy() -> Iterator[HmsProxy]:
    with HmsProxy() as server:
        yield server


def test_a_framed_server_is_read_and_written(lakemoor: Lakemoor, tmp_path: Path) -> None:
    with Database(tmp_path) as database, HmsProxy(framed=True) as framed:
        statements = ["CREATE TABLE orders AS SELECT 1 AS id", "INSERT INTO orders VALUES (2)", SUM]
        assert lakemoor.column(database.attach(framed.address, transport="framed"), *statements) == [3]


def test_a_framed_server_that_hangs_up_on_us_suggests_the_option(lakemoor: Lakemoor, database: Database) -> None:
    with HmsProxy(framed=True) as framed:
        lakemoor.run(database.attach(framed.address)).failed(framed.address, "TRANSPORT", "framed")


def test_an_unknown_transport_is_refused(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    lakemoor.run(database.attach(proxy.address, transport="compact")).failed("buffered", "framed")
    assert proxy.connections == []


@pytest.mark.parametrize("transport", ["buffered", "framed"])
def test_a_server_that_wants_sasl_is_named_as_such(lakemoor: Lakemoor, database: Database, transport: str) -> None:
    # Thrift's SASL transport takes our first byte for a status, and answers with the status ERROR.
    complaint = b"Invalid status -128"
    with Impostor(struct.pack(">bi", 4, len(complaint)) + complaint) as server:
        outcome = lakemoor.run(database.attach(server.address, transport=transport))
    outcome.failed(server.address, "SASL", "Kerberos", "not supported")


def test_a_server_that_hangs_up_may_want_sasl(lakemoor: Lakemoor, database: Database) -> None:
    with Impostor(b"") as server:
        lakemoor.run(database.attach(server.address)).failed(server.address, "Kerberos")


def test_a_dead_first_address_is_passed_over(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy, dead_url: str
) -> None:
    dead = dead_url.replace("http://", "thrift://")
    assert lakemoor.column(database.attach(dead, f" {proxy.address}"), SUM) == [3]


def test_every_address_is_named_when_none_answers(lakemoor: Lakemoor, database: Database, dead_url: str) -> None:
    dead = dead_url.removeprefix("http://")
    with Impostor(b"") as rude:
        outcome = lakemoor.run(database.attach(dead, rude.address))
    outcome.failed("Failed to list namespaces", 'step "reach" failed', dead, rude.address, "Hint:")


def test_a_session_moves_on_when_its_server_dies(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    with HmsProxy() as second, lakemoor.session(*database.attach(proxy.address, second.address).split(";")) as session:
        assert first_column(session.rows(SUM)) == [3]
        assert second.calls == []
        proxy.stop()
        assert first_column(session.rows(SUM)) == [3]
        assert "get_table_req" in second.names()


def test_a_read_moves_on_when_its_server_dies_during_the_call(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy
) -> None:
    proxy.intercept("get_table_req", lambda *_: proxy.stop())
    with HmsProxy() as second:
        assert lakemoor.column(database.attach(proxy.address, second.address), SUM) == [3]


def test_one_connection_serves_statement_after_statement(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy
) -> None:
    lakemoor.run(database.attach(proxy.address), *[SUM, "SHOW TABLES"] * 5).succeeded()
    assert len(proxy.connections) == 1
    assert (proxy.names()[0], proxy.names().count("set_ugi")) == ("set_ugi", 1)


def test_connections_that_the_server_closed_while_idle_are_replaced(
    lakemoor: Lakemoor, proxy: HmsProxy, tmp_path: Path
) -> None:
    statements = ["CREATE TABLE orders AS SELECT 1 AS id", "INSERT INTO orders VALUES (2)", "SHOW TABLES", SUM]
    with Database(tmp_path) as database, lakemoor.session(*database.attach(proxy.address).split(";")) as session:
        for statement in statements:
            proxy.close_connections()
            rows = session.rows(statement)
    assert first_column(rows) == [3]
    first_calls = {call.connection: call.name for call in reversed(proxy.calls)}
    assert list(first_calls.values()) == ["set_ugi"] * 5


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("get_all_tables", "SHOW TABLES"),
        ("get_table_objects_by_name_req", "SHOW TABLES"),
        ("get_all_tables", "SELECT * FROM information_schema.tables"),
        ("get_table_objects_by_name_req", "SELECT * FROM information_schema.columns"),
    ],
)
def test_an_outage_is_never_an_empty_list(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy, name: str, statement: str
) -> None:
    proxy.intercept(name, lambda *_: proxy.stop())
    assert len(lakemoor.run(database.attach(proxy.address), statement).failed(proxy.address).results) == 2


NOT_THRIFT = {
    "http": b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n",
    "tls-alert": b"\x15\x03\x03\x00\x02\x02\x50",
    "compact-protocol": b"\x82\x41\x01\x07set_ugi\x00",
    "huge-length": b"\x7f\xff\xff\xff",
    "negative-length": b"\xff\xff\xff\xff",
    "zeros": bytes(64),
    "huge-name": b"\x80\x01\x00\x02\x7f\xff\xff\xff",
    "negative-name": b"\x80\x01\x00\x02\xff\xff\xff\xff",
}


@pytest.mark.parametrize("transport", ["buffered", "framed"])
@pytest.mark.parametrize("words", NOT_THRIFT)
def test_a_server_that_is_no_metastore_is_an_error(
    lakemoor: Lakemoor, database: Database, words: str, transport: str
) -> None:
    with Impostor(NOT_THRIFT[words]) as server:
        lakemoor.run(database.attach(server.address, transport=transport)).failed(server.address)


def list_of_strings(count: int) -> bytes:
    """The start of a result that holds such a list."""
    return struct.pack(">bhbi", TType.LIST, 0, TType.STRING, count)


BAD_RESULTS = {
    "huge-list": list_of_strings(2**31 - 1),
    "negative-list": list_of_strings(-1) + b"\0",
    "huge-string": list_of_strings(1) + struct.pack(">i", 2**31 - 1),
    "negative-string": list_of_strings(1) + struct.pack(">i", -1) + b"\0",
    "cut-short": list_of_strings(2) + struct.pack(">i", 1) + b"a",
    "not-utf-8": list_of_strings(1) + struct.pack(">i", 2) + b"\xff\xfe\0",
    "no-result": b"\0",
    "result-of-another-type": struct.pack(">bhi", TType.I32, 0, 7) + b"\0",
    "unknown-type": struct.pack(">bh", 99, 0) + b"\0",
    "endless-nesting": struct.pack(">bh", TType.STRUCT, 9) * 100_000,
}


def reply_header(name: str, sequence: int) -> bytes:
    return struct.pack(f">HHi{len(name)}si", 0x8001, TMessageType.REPLY, len(name), name.encode(), sequence)


@pytest.mark.parametrize("result", BAD_RESULTS)
def test_a_malformed_result_is_an_error(lakemoor: Lakemoor, proxy: HmsProxy, result: str) -> None:
    def garble(call: Call, _: Proceed) -> None:
        raise HangUp(reply_header(call.name, call.sequence) + BAD_RESULTS[result])

    proxy.intercept("get_all_databases", garble)
    lakemoor.run(f"ATTACH '{proxy.address}' AS hms (TYPE hms)").failed("hms")


def test_the_reply_to_another_call_is_not_believed(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    stray = reply_header("get_all_databases", 9999) + list_of_strings(0) + b"\0"
    proxy.intercept("get_all_tables", throw(HangUp(stray)))
    lakemoor.run(database.attach(proxy.address), "SHOW TABLES").failed("hms")
