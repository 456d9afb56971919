"""The PostgreSQL protocol, through psycopg 3 and psycopg2."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import psycopg2
import psycopg2.extras
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

from tests.server.probes import NOTICE, audit, computing, until_running
from tests.server.tables import PLAIN, POSTGRES_EVERY, POSTGRES_TYPES, SELECT_EVERY, by_column, uuids_as_text
from tests.server.wire import PATIENCE
from tests.support.served import ADMIN, ANA, Served
from tests.support.testbed import unique

FORMATS = pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])


@pytest.fixture
def connection(server: Served) -> Iterator[psycopg.Connection]:
    with closing(server.postgres("ana", ANA, dbname="lake.s")) as opened:
        yield opened


@pytest.fixture
def admin(server: Served) -> Iterator[psycopg.Connection]:
    with closing(server.postgres("admin", ADMIN)) as opened:
        yield opened


@pytest.fixture
def table(admin: psycopg.Connection) -> str:
    name = unique("t")
    admin.execute(f"CREATE TABLE {name} (id INT)")
    return name


@pytest.fixture
def old(server: Served) -> Iterator[psycopg2.extensions.cursor]:
    address = {"host": "127.0.0.1", "port": server.pg_port, "gssencmode": "disable"}
    with closing(psycopg2.connect(**address, user="ana", password=ANA, dbname="lake.s")) as opened:
        psycopg2.extras.register_uuid(conn_or_curs=opened)
        yield opened.cursor()


@FORMATS
def test_every_type(connection: psycopg.Connection, binary: bool) -> None:
    cursor = connection.execute(SELECT_EVERY, binary=binary)
    assert by_column(cursor.fetchall()) == POSTGRES_EVERY
    types = connection.adapters.types
    assert {column.name: column.type_code for column in cursor.description} == {
        name: getattr(types[kind.partition("(")[0].removesuffix("[]")], "array_oid" if "[" in kind else "oid")
        for name, kind in POSTGRES_TYPES.items()
    }
    assert [(column.precision, column.scale) for column in cursor.description[6:9]] == [(9, 2), (18, 4), (38, 10)]


@FORMATS
def test_nanoseconds_are_cut(connection: psycopg.Connection, binary: bool) -> None:
    moment = datetime(1969, 12, 31, 23, 59, 59, 123456)
    assert connection.execute("FROM rare", binary=binary).fetchall() == [(b"ab", moment, moment.replace(tzinfo=UTC))]


EXPRESSIONS = {
    "CAST(-128 AS TINYINT)": -128,
    "CAST(32767 AS SMALLINT)": 32767,
    "NULL": None,
    "CAST('-inf' AS DOUBLE)": -math.inf,
    "CAST('inf' AS FLOAT)": math.inf,
    "CAST(10000 AS DECIMAL(9, 0))": Decimal(10000),
    "0.00001": Decimal("0.00001"),
    "DATE '0001-01-01'": date(1, 1, 1),
    "INTERVAL '3 days 4 hours 0.5 seconds'": timedelta(3, hours=4, seconds=0.5),
    "-INTERVAL '90 minutes'": timedelta(minutes=-90),
    "['a,b', 'NULL', NULL, '', ' ', '\"{\\}']": ["a,b", "NULL", None, "", " ", '"{\\}'],
    "[1.50, NULL]": [Decimal("1.50"), None],
    "[true, false]": [True, False],
    "[TIMESTAMP '2024-02-29 01:02:03']": [datetime(2024, 2, 29, 1, 2, 3)],
    "[CAST('a' AS BLOB)]": [b"a"],
    "[{'a': 1}]": [{"a": 1}],
}


@FORMATS
def test_values_that_only_queries_have(connection: psycopg.Connection, binary: bool) -> None:
    *row, nan = connection.execute(f"SELECT {', '.join(EXPRESSIONS)}, 'NaN'::DOUBLE", binary=binary).fetchone()
    assert dict(zip(EXPRESSIONS, row, strict=True)) == EXPRESSIONS
    assert math.isnan(nan)


@FORMATS
@pytest.mark.parametrize("column", PLAIN)
def test_parameters_of_each_type(connection: psycopg.Connection, column: str, binary: bool) -> None:
    values = PLAIN[column].values
    marks = ", ".join(["%b" if binary else "%t"] * len(values))
    echoed = connection.execute(f"SELECT {marks}", values, binary=binary).fetchone()
    assert uuids_as_text(echoed) == uuids_as_text(values)
    found = connection.execute(f"SELECT id FROM every WHERE {column} IN ({marks}) ORDER BY id", values).fetchall()
    assert found == [(n,) for n in range(len(values))]


@FORMATS
@pytest.mark.parametrize(
    "value", [None, -math.inf, 10**30, timedelta(-3, 5, 7), [1, None], [date(2024, 2, 29)]], ids=str
)
def test_other_parameters(connection: psycopg.Connection, value: object, binary: bool) -> None:
    assert connection.execute("SELECT %b" if binary else "SELECT %t", [value]).fetchone() == (value,)


@FORMATS
@pytest.mark.parametrize(("column", "values"), [("id", [1, 3]), ("name", ["a", "c", "b,", '"\\', None])], ids=str)
def test_any_of_a_list(connection: psycopg.Connection, column: str, values: list[object], binary: bool) -> None:
    sql = f"SELECT id FROM parts WHERE {column} = ANY({'%b' if binary else '%t'}) ORDER BY id"
    assert connection.execute(sql, [values]).fetchall() == [(1,), (3,)]


def test_text_takes_the_type_of_its_place(connection: psycopg.Connection) -> None:
    sql = "SELECT name FROM parts WHERE id = %s AND day = %s AND seen > %s"
    assert connection.execute(sql, ["2", "2024-02-29", "2024-01-01 00:00:00"]).fetchall() == [("b",)]


def test_a_prepared_statement_sees_new_parameters_and_new_rows(admin: psycopg.Connection, table: str) -> None:
    for n in range(3):
        assert admin.execute(f"INSERT INTO {table} VALUES (%s)", [n], prepare=True).statusmessage == "INSERT 0 1"
        assert admin.execute(f"SELECT count(*) + %s FROM {table}", [n], prepare=True).fetchone() == (2 * n + 1,)


def test_prepared_statements_are_deallocated(connection: psycopg.Connection) -> None:
    connection.prepared_max = 1
    assert [connection.execute(f"SELECT {n}", prepare=True).fetchone() for n in range(3)] == [(0,), (1,), (2,)]
    connection.execute("DEALLOCATE ALL")


def test_a_pipeline_stops_at_an_error(connection: psycopg.Connection) -> None:
    connection.execute("CREATE TEMP TABLE t (id INT)")
    connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[1], [2]])
    with connection.pipeline():
        cursors = [connection.execute("SELECT %s", [n]) for n in range(3)]
    assert [cursor.fetchall() for cursor in cursors] == [[(0,)], [(1,)], [(2,)]]
    with pytest.raises(errors.UndefinedTable), connection.pipeline():
        connection.execute("SELECT * FROM nowhere")
        connection.execute("INSERT INTO t VALUES (3)")
    assert connection.execute("SELECT id FROM t ORDER BY id").fetchall() == [(1,), (2,)]


def test_a_simple_query_holds_any_number_of_statements(connection: psycopg.Connection) -> None:
    cursor = connection.execute("SELECT 'a;b'; -- ;\n; SELECT 2 UNION ALL SELECT 2;")
    assert [(each.statusmessage, each.fetchall()) for each in cursor.results()] == [
        ("SELECT 1", [("a;b",)]),
        ("SELECT 2", [(2,), (2,)]),
    ]
    assert connection.execute("-- nothing").description is None


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELEC 1", errors.ProgrammingError),
        ("SELECT * FROM nowhere", errors.UndefinedTable),
        ("CREATE TABLE t (id INT)", errors.InsufficientPrivilege),
        ("COPY parts TO STDOUT", errors.FeatureNotSupported),
        ("DECLARE c CURSOR FOR SELECT 1", errors.FeatureNotSupported),
        ("LISTEN news", errors.FeatureNotSupported),
        ("BEGIN ISOLATION LEVEL SERIALIZABLE", errors.FeatureNotSupported),
        ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", errors.FeatureNotSupported),
        ("SELECT * FROM pg_catalog.pg_class, lake.s.parts", errors.DatabaseError),
        ('SET search_path = s, "Other"', errors.DatabaseError),
    ],
)
def test_an_error_has_its_class(connection: psycopg.Connection, sql: str, error: type[Exception]) -> None:
    with pytest.raises(error):
        connection.execute(sql)
    assert connection.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("before", ["", "SELECT 'ż';\n "], ids=["alone", "second"])
def test_an_error_has_its_hint_and_position(connection: psycopg.Connection, before: str) -> None:
    sql = f"{before}SELECT 'é',\n  nmae FROM parts"
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(sql)
    found = raised.value.diag
    assert (found.message_hint, found.statement_position) == ('Did you mean "name"?', str(sql.index("nmae") + 1))


@FORMATS
def test_a_notice_comes_once(admin: psycopg.Connection, noticed: str, binary: bool) -> None:
    notices = []
    admin.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert admin.execute(noticed, binary=binary).fetchall() == [(2,)]
    assert [NOTICE in notice for notice in notices] == [True]


def test_cancel(server: Served, connection: psycopg.Connection) -> None:
    connection.cancel_safe()  # with nothing to cancel, it must not touch the next statement
    sql = computing()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(connection.execute, sql)
        until_running(server, sql)
        connection.cancel_safe()
        assert isinstance(result.exception(PATIENCE), errors.QueryCanceled)
    assert audit(server, sql)["state"] == "cancelled"
    assert connection.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("value", ["200", "'200ms'"])
def test_a_session_sets_its_own_timeout(connection: psycopg.Connection, value: str) -> None:
    connection.execute(f"SET statement_timeout = {value}")
    with pytest.raises(errors.QueryCanceled, match="statement_timeout"):
        connection.execute(computing())


@pytest.mark.parametrize(
    ("database", "place"),
    [
        ("lake.Other", ("lake", "Other")),
        *((name, ("home", "default")) for name in ("home", "postgres", "lakemoor", "ana")),
    ],
)
def test_the_database_is_where_a_session_starts(server: Served, database: str, place: tuple[str, str]) -> None:
    with server.postgres("ana", ANA, dbname=database) as connection:
        assert connection.execute("SELECT current_database(), current_schema()").fetchone() == place


def test_an_unknown_database_is_refused(server: Served) -> None:
    with pytest.raises(psycopg.OperationalError, match="unknown catalog"):
        server.postgres("ana", ANA, dbname="nowhere")


def test_settings(server: Served) -> None:
    with server.postgres("ana", ANA, dbname="lake", options="-c search_path=s", application_name="x") as connection:
        assert connection.execute("SELECT count(*) FROM parts").fetchone() == (3,)
        connection.execute('SET search_path TO "Other"')
        assert connection.execute('SELECT "A b" FROM "Mixed Case"').fetchone() == (1,)
        connection.execute("SET TimeZone = 'Asia/Kolkata'")
        assert connection.info.parameter_status("TimeZone") == "Asia/Kolkata"
        assert connection.execute("SHOW TimeZone").fetchone() == ("Asia/Kolkata",)
        for binary in (False, True):
            (moment,) = connection.execute("SELECT TIMESTAMPTZ '2024-02-29 12:00:00Z'", binary=binary).fetchone()
            assert moment.isoformat() == "2024-02-29T17:30:00+05:30"


def test_a_statement_commits_by_itself(admin: psycopg.Connection, connection: psycopg.Connection, table: str) -> None:
    admin.autocommit, admin.isolation_level = False, psycopg.IsolationLevel.READ_COMMITTED
    admin.execute(f"INSERT INTO {table} VALUES (1)")
    assert admin.info.transaction_status == TransactionStatus.INTRANS
    assert connection.execute(f"FROM home.default.{table}").fetchall() == [(1,)]
    admin.commit()
    assert admin.info.transaction_status == TransactionStatus.IDLE


def test_only_a_rollback_of_a_write_is_an_error(admin: psycopg.Connection, table: str) -> None:
    admin.autocommit = False
    with pytest.raises(errors.UndefinedTable):
        admin.execute("INSERT INTO nowhere VALUES (1)")
    admin.rollback()
    admin.execute(f"INSERT INTO {table} VALUES (1)")
    with pytest.raises(errors.FeatureNotSupported):
        admin.rollback()
    assert admin.execute(f"FROM {table}").fetchall() == [(1,)]
    admin.rollback()


def test_savepoints(admin: psycopg.Connection, table: str) -> None:
    admin.execute(f"BEGIN; INSERT INTO {table} VALUES (1); SAVEPOINT a; FROM {table}; ROLLBACK TO a; RELEASE a")
    with pytest.raises(errors.FeatureNotSupported):
        admin.execute(f"SAVEPOINT b; INSERT INTO {table} VALUES (2); ROLLBACK TO SAVEPOINT b")


def test_psycopg2_reads_every_type(old: psycopg2.extensions.cursor) -> None:
    old.execute(SELECT_EVERY)
    assert by_column(old.fetchall()) == POSTGRES_EVERY
    old.connection.rollback()


@pytest.mark.parametrize("column", PLAIN)
def test_psycopg2_writes_parameters_as_literals(old: psycopg2.extensions.cursor, column: str) -> None:
    values = tuple(PLAIN[column].values)
    old.execute(f"SELECT id FROM every WHERE {column} IN %s ORDER BY id", [values])
    assert old.fetchall() == [(n,) for n in range(len(values))]


def test_psycopg2_escapes(old: psycopg2.extensions.cursor) -> None:
    values = ("a\\b'c\n", [1, 2], timedelta(1, 2), -math.inf)
    old.execute("SELECT %s, %s, %s, %s", values)
    assert old.fetchone() == values


def test_pg_catalog_answers_as_postgresql_does_or_refuses(connection: psycopg.Connection) -> None:
    tests = """'a,b' = ANY('{"a,b"}'), 'a' = ANY('{"a,b"}'), oid IS DISTINCT FROM 16"""
    row = connection.execute(f"SELECT {tests} FROM pg_type WHERE typname = 'bool'").fetchone()
    assert repr(row) == "(True, False, False)"
    with pytest.raises(errors.FeatureNotSupported, match="cast to int"):
        connection.execute("SELECT 'abc'::int FROM pg_type")


def test_a_parameter_without_a_type_takes_that_of_its_cast_or_limit(connection: psycopg.Connection) -> None:
    sql = "SELECT $1::int + 1, CAST($2 AS date), $3::timestamp with time zone, 2 = ANY($4::int8[]) LIMIT $5"
    connection.pgconn.prepare(b"typed", sql.encode())
    described = connection.pgconn.describe_prepared(b"typed")
    assert [described.param_type(at) for at in (0, 1, 3, 4)] == [23, 1082, 1016, 20]
    result = connection.pgconn.exec_prepared(
        b"typed", [b"41", b"2024-02-29", b"2024-01-01 12:00:00+02", b"{1,2}", b"1"]
    )
    assert [result.get_value(0, at) for at in range(4)] == [b"42", b"2024-02-29", b"2024-01-01 10:00:00+00", b"t"]
