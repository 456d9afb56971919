"""What every kind of catalog does, through TOML and ATTACH alike. `support/kinds.py` states the exceptions."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from pyiceberg.table import Table

from tests.support.connection import Connection, Value
from tests.support.kinds import KINDS, Kind, Service
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, Outcome, Rows, Session, first_column
from tests.support.relay import Relay
from tests.support.testbed import unique

STEPS = ["reach", "authenticate", "list schemas", "read table metadata"]

one_way = pytest.mark.parametrize("way", ["attach"])


@dataclass(frozen=True)
class Subject:
    """The catalog `c`, with a new schema that holds the table `t` of the ids 1, 2 and 3."""

    lakemoor: Lakemoor
    kind: Kind
    service: Service
    schema: str
    way: str
    opening: list[str]

    def through(self, connection: Connection) -> "Subject":
        return replace(self, opening=connection.set_up(self.lakemoor, "c", self.way))

    def having(self, **options: Value) -> "Subject":
        return self.through(self.service.connection.having(**options))

    def moved_to(self, address: str) -> "Subject":
        return self.through(self.service.connection.moved(self.service.address, address))

    def run(self, *statements: str) -> Outcome:
        return self.lakemoor.run(*self.opening, f"USE c.{self.schema}", *statements)

    def rows(self, *statements: str) -> Rows:
        return self.run(*statements).succeeded().results[-1]

    def column(self, *statements: str) -> list[object]:
        return first_column(self.rows(*statements))

    def session(self) -> AbstractContextManager[Session]:
        return self.lakemoor.session(*self.opening, f"USE c.{self.schema}")

    def changes(self, *statements: str) -> bool:
        """Whether they took effect. A kind that is read-only must refuse them, and any other must not."""
        outcome = self.run(*statements)
        if self.kind.read_only:
            outcome.failed("read-only")
            assert (self.tables(), ids_in(self.table("t"))) == (["t"], [1, 2, 3])
        else:
            outcome.succeeded()
        return not self.kind.read_only

    def drop(self, table: str) -> str:
        return f"DROP TABLE {table}" + (" PURGE" if self.kind.must_purge else "")

    def create_schema(self, name: str) -> str:
        location = f" LOCATION '{self.service.root}/{unique('s')}'" if self.service.root else ""
        return f"CREATE SCHEMA c.{name}{location}"

    def write(self, name: str, values: list[int], schema: str | None = None) -> Table:
        """As another client."""
        schema = schema or self.schema
        location = self.service.location_of(schema, name)
        return write(self.service.peer, f"{schema}.{name}", ids(values), location=location)

    def table(self, name: str) -> Table:
        return self.service.peer.load_table((self.schema, name))

    def tables(self) -> list[str]:
        return sorted(name[-1] for name in self.service.peer.list_tables(self.schema))


@pytest.fixture(scope="module", params=KINDS)
def kind(request: pytest.FixtureRequest) -> Kind:
    return KINDS[request.param]


@pytest.fixture(params=["attach", "toml"])
def way(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def c(lakemoor: Lakemoor, kind: Kind, way: str, tmp_path: Path) -> Iterator[Subject]:
    with kind.start(tmp_path) as service:
        subject = Subject(lakemoor, kind, service, service.new_schema(), way, []).having()
        subject.write("t", [1, 2, 3])
        yield subject


def test_what_another_client_wrote_is_listed_and_read(c: Subject) -> None:
    with c.session() as session:
        catalogs = {row["name"]: row["type"] for row in session.rows("SHOW CATALOGS")}
        assert catalogs["c"] == c.service.connection.kind
        assert c.schema in first_column(session.rows("SHOW SCHEMAS FROM c"))
        assert session.rows(f"SHOW TABLES FROM c.{c.schema}") == [{"name": "t", "format": "iceberg"}]
        assert first_column(session.rows("DESCRIBE t")) == ["id"]
        assert first_column(session.rows(f"SELECT id FROM c.{c.schema}.t WHERE id > 1 ORDER BY id")) == [2, 3]
        assert first_column(session.rows('SELECT count(*) FROM "t$snapshots"')) == [1]


@one_way
def test_what_is_missing_is_named(c: Subject) -> None:
    c.run("SELECT * FROM absent_table").failed("absent_table", "not found")
    c.run("SELECT * FROM c.absent_schema.t").failed("absent_schema", "not found")
    c.run("SHOW TABLES FROM c.absent_schema").failed("absent_schema", "not found")


@one_way
def test_a_schema_is_created_and_dropped(c: Subject) -> None:
    name = unique("s")
    if c.changes(c.create_schema(name), f"CREATE SCHEMA IF NOT EXISTS c.{name}"):
        assert (name,) in c.service.peer.list_namespaces()
        c.run(c.create_schema(name)).failed(name, "already exists")
        assert name not in c.column(f"DROP SCHEMA c.{name}", f"DROP SCHEMA IF EXISTS c.{name}", "SHOW SCHEMAS FROM c")
    assert (name,) not in c.service.peer.list_namespaces()


@one_way
def test_a_schema_with_tables_is_not_dropped(c: Subject) -> None:
    c.run(f"DROP SCHEMA c.{c.schema}").failed("read-only" if c.kind.read_only else "not empty")
    assert ids_in(c.table("t")) == [1, 2, 3]


@one_way
def test_a_nested_schema(c: Subject) -> None:
    create = c.create_schema(f"{c.schema}.inner_one")
    if c.kind.flat:
        c.run(create).failed("read-only" if c.kind.read_only else "one level")
        return
    table = f"c.{c.schema}.inner_one.u"
    c.run(create, f"CREATE TABLE {table} (id BIGINT)", f"INSERT INTO {table} VALUES (7)").succeeded()
    assert c.column(f'SELECT id FROM c."{c.schema}.inner_one".u') == [7]
    assert ids_in(c.service.peer.load_table((c.schema, "inner_one", "u"))) == [7]
    assert c.column("SHOW TABLES") == ["t"]


def test_create_and_insert(c: Subject) -> None:
    create = "CREATE TABLE u (id BIGINT, ts TIMESTAMP, tags VARCHAR[]) PARTITIONED BY (day(ts), bucket(8, id))"
    inserts = ["INSERT INTO u VALUES (1, NOW(), ['a']), (2, NULL, NULL)", "INSERT INTO u (id) SELECT id + 2 FROM t"]
    if c.changes(create, *inserts):
        assert c.column("SELECT id FROM u ORDER BY id") == ids_in(c.table("u")) == [1, 2, 3, 4, 5]
        assert [str(field.transform) for field in c.table("u").spec().fields] == ["day", "bucket[8]"]


@one_way
def test_both_clients_append_to_one_table(c: Subject) -> None:
    if c.changes("INSERT INTO t VALUES (4)"):
        c.table("t").append(ids([5]))
        assert c.column("INSERT INTO t VALUES (6)", "SELECT id FROM t ORDER BY id") == [1, 2, 3, 4, 5, 6]
        assert ids_in(c.table("t")) == [1, 2, 3, 4, 5, 6]


@one_way
def test_create_table_as(c: Subject) -> None:
    if c.changes("CREATE TABLE u AS SELECT id FROM t WHERE id > 1"):
        assert ids_in(c.table("u")) == [2, 3]


@one_way
def test_a_failed_create_table_as_leaves_no_table(c: Subject) -> None:
    outcome = c.run("CREATE TABLE u AS SELECT CAST(id || 'x' AS INT) AS id FROM t")
    outcome.failed("read-only" if c.kind.read_only else "1x")
    assert c.tables() == ["t"]


@one_way
def test_a_taken_name_is_refused(c: Subject) -> None:
    for statement in ("CREATE TABLE t (other INT)", "CREATE TABLE t AS SELECT 9 AS id"):
        c.run(statement).failed("already exists")
    c.run("CREATE TABLE IF NOT EXISTS t (other INT)").succeeded()
    assert ids_in(c.table("t")) == [1, 2, 3]


@one_way
def test_appends_at_once_lose_nothing(c: Subject) -> None:
    writers = [range(4, 7), range(7, 10), range(10, 13)]
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        if c.kind.referee:
            referee = stack.enter_context(c.kind.referee(f"http://{c.service.address}"))
            c = c.moved_to(referee.url.removeprefix("http://"))
        written = list(pool.map(lambda mine: c.changes(*(f"INSERT INTO t VALUES ({n})" for n in mine)), writers))
    assert ids_in(c.table("t")) == list(range(1, 13 if all(written) else 4))


@one_way
def test_drop_keeps_the_data(c: Subject) -> None:
    table = c.table("t")
    if c.kind.must_purge:
        c.run("DROP TABLE t").failed("PURGE")
        assert c.tables() == ["t"]
    elif c.changes("DROP TABLE t", "DROP TABLE IF EXISTS t"):
        assert c.tables() == []
    assert table.io.new_input(table.metadata_location).exists()
    assert table.scan().to_arrow().num_rows == 3


@one_way
def test_drop_with_purge(c: Subject) -> None:
    outcome = c.run("DROP TABLE t PURGE")
    if c.kind.purges:
        outcome.succeeded()
        assert c.tables() == []
    else:
        outcome.failed("read-only" if c.kind.read_only else "PURGE")
        assert ids_in(c.table("t")) == [1, 2, 3]


@one_way
def test_a_table_that_we_drop_and_create_again_is_new(c: Subject) -> None:
    first = c.table("t")
    if c.changes("SELECT * FROM t", c.drop("t"), "CREATE TABLE t (id BIGINT)", "INSERT INTO t VALUES (9)"):
        assert c.column("SELECT id FROM t") == ids_in(c.table("t")) == [9]
        assert c.table("t").location() != first.location()


@one_way
def test_each_statement_sees_the_changes_of_another_client(c: Subject) -> None:
    with c.session() as session:
        assert session.rows("SELECT sum(id) AS total FROM t") == [{"total": 6}]
        c.table("t").append(ids([4]))
        assert session.rows("SELECT sum(id) AS total FROM t") == [{"total": 10}]
        c.service.peer.drop_table((c.schema, "t"))
        assert session.rows("SHOW TABLES") == []
        c.write("t", [9])
        assert session.rows("SELECT id FROM t") == [{"id": 9}]


@one_way
def test_names_are_found_in_any_case(c: Subject) -> None:
    name = "orders" if c.kind.lower_case or c.kind.refuses_capitals else "Orders"
    c.write(name, [7])
    assert c.column(f"SELECT ID FROM C.{c.schema.upper()}.ORDERS") == c.column("SELECT id FROM orders") == [7]
    assert sorted(c.column("SHOW TABLES")) == [name, "t"]


@one_way
def test_new_names_keep_their_case(c: Subject) -> None:
    schema = unique("Sales")
    if c.kind.refuses_capitals:
        c.run(c.create_schema(schema)).failed(schema, "name must")
    elif c.changes(c.create_schema(schema), f"CREATE TABLE c.{schema}.Orders AS SELECT 7 AS OrderId"):
        stored = (schema.lower(), "orders") if c.kind.lower_case else (schema, "Orders")
        assert c.service.peer.list_tables(stored[0]) == [stored]
        assert c.rows(f"SELECT * FROM c.{schema}.Orders") == [{"OrderId": 7}]


@one_way
def test_two_names_that_differ_by_case(c: Subject) -> None:
    if c.kind.lower_case or c.kind.refuses_capitals or c.kind.case_blind:
        c.run('CREATE TABLE "T" (id BIGINT)').failed("already exists")
        assert (c.tables(), ids_in(c.table("t"))) == (["t"], [1, 2, 3])
        return
    c.write("Orders", [1])
    c.write("ORDERS", [2])
    assert c.column("SELECT id FROM Orders UNION ALL SELECT id * 10 FROM ORDERS ORDER BY 1") == [1, 20]
    c.run("SELECT id FROM orders").failed("Orders", "ORDERS")


def test_a_schema_that_is_not_exposed_is_out_of_reach(c: Subject) -> None:
    hidden = c.service.new_schema("hidden")
    c.write("t", [7], hidden)
    narrow = c.having(SCHEMAS=[c.schema])
    with narrow.session() as session:
        assert set(first_column(session.rows("SHOW SCHEMAS FROM c"))) - {"information_schema"} == {c.schema}
        for view in ("tables", "columns"):
            listing = f"SELECT table_schema FROM c.information_schema.{view}"
            assert first_column(session.rows(listing)) == [c.schema]
            assert session.rows(f"{listing} WHERE table_schema = '{hidden}' AND table_name = 't'") == []
    for statement in ("SHOW TABLES FROM {}", "SELECT * FROM {}.t", "INSERT INTO {}.t VALUES (8)", c.drop("{}.t")):
        narrow.run(statement.format(f"c.{hidden}")).failed()
    assert ids_in(c.service.peer.load_table((hidden, "t"))) == [7]


def test_read_only_refuses_every_change(c: Subject) -> None:
    guarded, schema = c.having(READ_ONLY=True), unique("s")
    changes = ["INSERT INTO t VALUES (4)", "CREATE TABLE u (a INT)", "DROP TABLE t PURGE", f"CREATE SCHEMA c.{schema}"]
    for statement in changes:
        guarded.run(statement).failed("read-only")
    assert guarded.column("SELECT id FROM t ORDER BY id") == [1, 2, 3]
    assert c.tables() == ["t"]
    assert (schema,) not in c.service.peer.list_namespaces()


def test_max_staleness_lasts_until_a_refresh(c: Subject) -> None:
    count = "SELECT count(*) AS n FROM t"
    with c.having(MAX_STALENESS="1h").session() as session:
        assert session.rows(count) == [{"n": 3}]
        c.table("t").append(ids([4]))
        assert session.rows(count) == [{"n": 3}]
        session.rows("REFRESH CATALOG c")
        assert session.rows(count) == [{"n": 4}]


@one_way
def test_a_write_from_a_stale_table_loses_nothing(c: Subject) -> None:
    with c.having(MAX_STALENESS="1h").session() as session:
        session.rows("SELECT * FROM t")
        c.table("t").append(ids([4]))
        if c.kind.read_only:
            session.fails("INSERT INTO t VALUES (5)")
        else:
            session.rows("INSERT INTO t VALUES (5)")
            assert first_column(session.rows("SELECT id FROM t ORDER BY id")) == [1, 2, 3, 4, 5]


@one_way
def test_information_schema(c: Subject) -> None:
    c.write("u", [7])
    ours = f"table_catalog = 'c' AND table_schema = '{c.schema}'"
    with c.session() as session:
        schemas = f"SELECT catalog_name FROM information_schema.schemata WHERE schema_name = '{c.schema}'"
        assert first_column(session.rows(schemas)) == ["c"]
        tables = session.rows(f"SELECT table_name, table_format FROM information_schema.tables WHERE {ours} ORDER BY 1")
        assert [tuple(row.values()) for row in tables] == [("t", "iceberg"), ("u", "iceberg")]
        columns = f"SELECT table_name || '.' || column_name FROM information_schema.columns WHERE {ours}"
        assert sorted(first_column(session.rows(columns))) == ["t.id", "u.id"]
        assert first_column(session.rows(f"{columns} AND table_name = 'u'")) == ["u.id"]
        assert session.rows(f"{columns} AND table_name = 'absent'") == []


def test_the_connection_test_passes_every_step(c: Subject) -> None:
    steps = c.having(SCHEMAS=[c.schema]).rows("TEST CATALOG c")
    assert [(row["step"], row["ok"]) for row in steps] == [(step, True) for step in STEPS], steps


@one_way
def test_an_outage_is_an_error_and_never_an_empty_list(c: Subject, capfd: pytest.CaptureFixture[str]) -> None:
    statements = [
        "SHOW SCHEMAS FROM c",
        f"SHOW TABLES FROM c.{c.schema}",
        "SELECT * FROM t",
        f"SELECT * FROM c.information_schema.columns WHERE table_schema = '{c.schema}' AND table_name = 't'",
    ]
    # The sessions wait out their retries side by side.
    with ExitStack() as stack, ThreadPoolExecutor(len(statements) + 1) as pool:
        if c.service.address:
            relay = stack.enter_context(Relay(c.service.address))
            c = c.moved_to(relay.address)
        tester, *sessions = (stack.enter_context(c.session()) for _ in range(len(statements) + 1))
        if c.service.address:
            relay.go_down()
        else:
            (Path(c.service.connection.location) / "catalog.db").write_bytes(b"not a database" * 1000)
        steps = pool.submit(tester.rows, "TEST CATALOG c")
        list(pool.map(Session.fails, sessions, statements))
        assert steps.result()[-1]["ok"] is False
    assert "not found" not in capfd.readouterr().err
