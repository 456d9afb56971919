"""Flight SQL, through the ADBC driver, and through pyarrow for what that driver does not show."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from tests.server.probes import HASTY, NOTICE, audit, computing, flowing, until_running
from tests.server.tables import COLUMNS, EVERY, PLAIN, SCHEMAS, SELECT_EVERY, TABLES, VIEWS, uuids_as_text
from tests.server.wire import (
    PATIENCE,
    bearer,
    dial,
    flight_client,
    flight_command,
    flight_query,
    proto_field,
    until_closed,
)
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, Served, serve
from tests.support.testbed import unique

FAILURES = (flight.FlightError, pa.ArrowException)


@pytest.fixture
def connection(server: Served) -> Iterator[dbapi.Connection]:
    with server.flight(ANA) as opened:
        yield opened


@pytest.fixture
def cursor(connection: dbapi.Connection) -> Iterator[dbapi.Cursor]:
    with connection.cursor() as opened:
        yield opened


@pytest.fixture
def remote(server: Served) -> Iterator[flight.FlightClient]:
    with closing(flight_client(server.flight_url)) as opened:
        yield opened


def fetch(cursor: dbapi.Cursor, sql: str, parameters: object = None) -> pa.Table:
    cursor.execute(sql, parameters)
    return cursor.fetch_arrow_table()


def test_every_type(cursor: dbapi.Cursor) -> None:
    assert fetch(cursor, SELECT_EVERY).to_pydict() == EVERY | {"c_uuid": uuids_as_text(EVERY["c_uuid"])}


@pytest.mark.parametrize(
    "sql", [SELECT_EVERY, "FROM lake.s.rare", "FROM lake.s.every LIMIT 0", "DESCRIBE lake.s.every"]
)
def test_results_and_their_schemas_are_as_embedded(cursor: dbapi.Cursor, embedded: Lakemoor, sql: str) -> None:
    expected = embedded.arrow(sql)
    # Many clients do not know view types.
    fields = [field.with_type(pa.string()) if field.type == pa.string_view() else field for field in expected.schema]
    expected = expected.cast(pa.schema(fields))
    assert cursor.adbc_execute_schema(sql) == expected.schema
    assert fetch(cursor, sql) == expected


def test_asking_for_a_schema_runs_nothing(server: Served) -> None:
    with server.flight(ANA).cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE t (id INT)")
        cursor.adbc_execute_schema("INSERT INTO t VALUES (1)")
        assert len(cursor.adbc_execute_schema(computing())) == 1
        assert fetch(cursor, "SELECT * FROM t").num_rows == 0


@pytest.mark.parametrize("column", PLAIN)
def test_parameters_of_each_type(cursor: dbapi.Cursor, column: str) -> None:
    values = PLAIN[column].rows()["v"].combine_chunks()
    marks = ", ".join("?" * len(values))
    parameters = pa.record_batch({str(at): values.slice(at, 1) for at in range(len(values))})
    (echoed,) = zip(*(each.to_pylist() for each in fetch(cursor, f"SELECT {marks}", parameters).columns), strict=True)
    assert list(echoed) == [*uuids_as_text(PLAIN[column].values), None]
    found = fetch(cursor, f"SELECT id FROM lake.s.every WHERE {column} IN ({marks}) ORDER BY id", parameters)
    assert found["id"].to_pylist() == list(range(len(values) - 1))


def test_a_prepared_statement_takes_new_parameters(cursor: dbapi.Cursor) -> None:
    sql = "SELECT name FROM lake.s.parts WHERE id = ?"
    assert len(cursor.adbc_prepare(sql)) == 1
    assert [fetch(cursor, sql, (n,))["name"].to_pylist() for n in (1, 3, 4)] == [["a"], ["c"], []]


def test_writes(server: Served) -> None:
    table = unique("t")
    with server.flight(ADMIN).cursor() as cursor:
        cursor.execute(f"CREATE TABLE {table} (id INT, name VARCHAR)")
        assert fetch(cursor, f"INSERT INTO {table} VALUES (1, 'a'), (2, 'b')").to_pylist() == [{"count": 2}]
        cursor.execute(f"INSERT INTO {table} VALUES (?, ?)", (3, "not fetched"))
        cursor.executemany(f"INSERT INTO {table} VALUES (?, ?)", [(4, "d"), (5, None)])
        assert cursor.rowcount == 2
        names = fetch(cursor, f"SELECT name FROM {table} ORDER BY id")["name"].to_pylist()
        assert names == ["a", "b", "not fetched", "d", None]


def test_get_objects(connection: dbapi.Connection) -> None:
    (lake,) = connection.adbc_get_objects(catalog_filter="lake").read_all().to_pylist()
    schemas = {each["db_schema_name"]: each["db_schema_tables"] for each in lake["catalog_db_schemas"]}
    assert sorted(schemas) == SCHEMAS
    tables = {each["table_name"]: each for each in schemas["s"]}
    kinds = dict.fromkeys(TABLES, "TABLE") | dict.fromkeys(VIEWS, "VIEW")
    assert {name: table["table_type"] for name, table in tables.items()} == kinds
    assert [each["column_name"] for each in tables["every"]["table_columns"]] == list(COLUMNS)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"db_schema_filter": "O%"}, ["Mixed Case"]),
        ({"table_name_filter": "_ar%"}, ["parts", "rare"]),
        ({"table_types_filter": ["VIEW"]}, VIEWS),
        ({"table_name_filter": "nothing"}, []),
    ],
    ids=["schema", "table", "type", "none"],
)
def test_get_objects_filters(connection: dbapi.Connection, filters: dict[str, object], expected: list[str]) -> None:
    (lake,) = connection.adbc_get_objects(depth="tables", catalog_filter="lake", **filters).read_all().to_pylist()
    tables = (table for schema in lake["catalog_db_schemas"] for table in schema["db_schema_tables"])
    assert [table["table_name"] for table in tables] == expected


def test_catalogs_table_types_and_info(connection: dbapi.Connection, cursor: dbapi.Cursor, embedded: Lakemoor) -> None:
    catalogs = connection.adbc_get_objects(depth="catalogs").read_all()["catalog_name"].to_pylist()
    assert sorted(catalogs) == sorted(fetch(cursor, "SHOW CATALOGS")["name"].to_pylist())
    assert {"TABLE", "VIEW"} <= set(connection.adbc_get_table_types())
    info = connection.adbc_get_info()
    assert (info["vendor_name"], info["vendor_version"]) == (
        "Lakemoor",
        embedded.command("--version").stdout.split()[1],
    )


def test_get_table_schema(connection: dbapi.Connection) -> None:
    schema = connection.adbc_get_table_schema("every", catalog_filter="lake", db_schema_filter="s")
    types = {name: sample.arrow_type for name, sample in COLUMNS.items()} | {"c_uuid": pa.string()}
    assert schema == pa.schema(pa.field(name, kind, nullable=name != "id") for name, kind in types.items())
    with pytest.raises(dbapi.Error, match="NOT_FOUND"):
        connection.adbc_get_table_schema("nowhere", catalog_filter="lake", db_schema_filter="s")


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELEC 1", "INVALID_ARGUMENT"),
        ("SELECT * FROM nowhere", "NOT_FOUND"),
        ("CREATE TABLE lake.s.t (id INT)", "UNAUTHORIZED"),
        ("CREATE VIEW v AS SELECT 1", "INVALID_ARGUMENT"),
    ],
)
def test_an_error_has_its_status(cursor: dbapi.Cursor, sql: str, status: str) -> None:
    with pytest.raises(dbapi.Error) as raised:
        fetch(cursor, sql)
    assert raised.value.status_code.name == status


def test_a_password_logs_in_and_a_cookie_keeps_the_session(lakemoor: Lakemoor) -> None:
    hashed = lakemoor.command("hash-password", stdin="pass: wörd\n").succeeded().stdout.strip()
    with serve(lakemoor, f"[[auth.users]]\nname = 'cy'\npassword_hash = '{hashed}'\n{HASTY}") as server:
        for cookies in ("false", "true"):
            options = {
                "username": "cy",
                "password": "pass: wörd",
                "adbc.flight.sql.rpc.with_cookie_middleware": cookies,
            }
            with server.flight(None, **options).cursor() as cursor:
                cursor.execute("CREATE TEMP TABLE t AS SELECT 1 AS a")
                assert fetch(cursor, "FROM t").to_pylist() == [{"a": 1}]
        with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"):
            server.flight(None, username="cy", password="wrong")


def test_the_driver_cancels(server: Served, cursor: dbapi.Cursor) -> None:
    sql = computing()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(fetch, cursor, sql)
        until_running(server, sql)
        while not result.done():  # the driver ignores a cancel that falls between two of its calls
            cursor.adbc_cancel()
            with suppress(TimeoutError):
                result.exception(0.2)
    assert "cancel" in str(result.exception()).lower()
    assert audit(server, sql)["state"] == "cancelled"
    assert fetch(cursor, "SELECT 1 AS a").to_pylist() == [{"a": 1}]


def test_closing_a_cursor_ends_its_statement(server: Served, connection: dbapi.Connection) -> None:
    """The driver has seldom asked for the rows by then, so there is no call for it to cancel."""
    statements = [flowing() for _ in range(3)]
    for sql in statements:
        with connection.cursor() as cursor:
            cursor.execute(sql)
    assert [audit(server, sql)["state"] for sql in statements] == ["cancelled"] * 3


def test_cancel_flight_info(server: Served, remote: flight.FlightClient) -> None:
    sql = computing()
    info = remote.get_flight_info(flight_query(sql), bearer())
    with ThreadPoolExecutor(1) as pool:
        # `read_all` would turn the cancel into a KeyboardInterrupt.
        result = pool.submit(lambda: remote.do_get(info.endpoints[0].ticket, bearer()).read_chunk())
        until_running(server, sql)
        (reply,) = remote.do_action(("CancelFlightInfo", proto_field(1, info.serialize())), bearer())
        assert reply.body.to_pybytes() in (b"\x08\x01", b"\x08\x02")  # cancelled, or cancelling
        assert isinstance(result.exception(PATIENCE), flight.FlightCancelledError | pa.ArrowCancelled)
    assert audit(server, sql)["state"] == "cancelled"


def test_notices_are_metadata(remote: flight.FlightClient, noticed: str) -> None:
    info = remote.get_flight_info(flight_query(noticed), bearer(ADMIN))
    chunks = list(remote.do_get(info.endpoints[0].ticket, bearer(ADMIN)))
    metadata = [info.app_metadata, *(chunk.app_metadata for chunk in chunks)]
    (notice,) = (notice for each in metadata if each for notice in json.loads(bytes(each))["notices"])
    assert NOTICE in notice
    assert [row for chunk in chunks if chunk.data for row in chunk.data.to_pylist()] == [{"id": 2}]


@pytest.mark.parametrize("name", ["PrimaryKeys", "ImportedKeys", "ExportedKeys"])
def test_there_are_no_keys(remote: flight.FlightClient, name: str) -> None:
    table = proto_field(1, b"lake") + proto_field(2, b"s") + proto_field(3, b"every")
    command = flight.FlightDescriptor.for_command(flight_command(f"CommandGet{name}", table))
    info = remote.get_flight_info(command, bearer())
    keys = remote.do_get(info.endpoints[0].ticket, bearer()).read_all()
    assert (keys.num_rows, keys.schema) == (0, info.schema)
    assert "key_sequence" in keys.schema.names


MALFORMED = {
    "empty": b"",
    "not-a-message": b"\xff" * 20,
    "unknown-command": flight_command("CommandNothing"),
    "cut": flight_command("CommandStatementQuery", b"\x0a\x7fSELECT"),
    "not-utf-8": flight_command("CommandStatementQuery", proto_field(1, b"SELECT '\xff'")),
    "unknown-statement": flight_command("CommandPreparedStatementQuery", proto_field(1, b"nothing")),
    "unknown-ticket": flight_command("TicketStatementQuery", proto_field(1, b"nothing")),
    "substrait": flight_command("CommandStatementSubstraitPlan"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_message_is_refused(remote: flight.FlightClient, case: str) -> None:
    message = MALFORMED[case]
    for call in (
        lambda: remote.get_flight_info(flight.FlightDescriptor.for_command(message), bearer()),
        lambda: remote.do_get(flight.Ticket(message), bearer()).read_all(),
        lambda: list(remote.do_action(("CreatePreparedStatement", message), bearer())),
    ):
        with pytest.raises(FAILURES) as raised:
            call()
        assert not isinstance(raised.value, flight.FlightUnavailableError | flight.FlightTimedOutError)
    assert remote.get_schema(flight_query("SELECT 1 AS a"), bearer()).schema.names == ["a"]


def test_what_is_not_grpc_is_dropped(server: Served) -> None:
    with dial(server, "flight") as connection:
        connection.sendall(b"\xff" * 100)
        until_closed(connection)


def test_one_long_value_for_many_rows_of_parameters_is_refused(cursor: dbapi.Cursor) -> None:
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * 2000, pa.int8()), ["x" * 100_000])
    cursor.execute("CREATE TEMP TABLE long (text VARCHAR)")
    with pytest.raises(dbapi.Error, match="the parameters are too large"):
        cursor.executemany("INSERT INTO long VALUES (?)", pa.record_batch({"text": repeated}))
