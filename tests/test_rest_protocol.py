"""Listing, naming and caching in the REST protocol, and the requests that statements make."""

import pytest

from tests.support.fake_rest import FakeRest, refuse
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, cells
from tests.support.server import Reply


def test_every_page_is_listed_past_empty_ones(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.paged = True
    for name in "abc":
        fake.catalog.create_namespace(f"schema_{name}")
        write(fake.catalog, f"s.table_{name}", ids([1]))
    _, schemas, tables = (
        lakemoor.run(fake.attach(), "SHOW SCHEMAS FROM fake", "SHOW TABLES FROM fake.s").succeeded().results
    )
    assert cells(schemas) >= {"s", "schema_a", "schema_b", "schema_c"}
    assert cells(tables) >= {"table_a", "table_b", "table_c"}
    assert fake.counts()["list_tables"] == 6


def test_a_repeated_page_token_is_an_error(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("list_tables", lambda *_: Reply.json({"identifiers": [], "next-page-token": "again"}))
    lakemoor.run(fake.attach(), "SHOW TABLES FROM fake.s").failed("fake", "page token")


@pytest.mark.parametrize("separator", ["%1F", "%7C"])
def test_nested_namespaces(lakemoor: Lakemoor, fake: FakeRest, separator: str) -> None:
    if separator != "%1F":
        fake.separator, fake.config["overrides"] = "|", {"namespace-separator": separator}
    for namespace in ("a", "a.b", "a.b.c"):
        fake.catalog.create_namespace(namespace)
    write(fake.catalog, "a.b.c.t", ids([7]))
    with lakemoor.session(fake.attach()) as session:
        assert cells(session.rows("SHOW SCHEMAS FROM fake")) >= {"a", "a.b", "a.b.c"}
        assert "t" in cells(session.rows("SHOW TABLES FROM fake.a.b.c"))
        for name in ("fake.a.b.c.t", 'fake."a.b.c".t', "FAKE.A.B.C.T"):
            assert session.rows(f"SELECT id FROM {name}") == [{"id": 7}]
        session.rows("CREATE SCHEMA fake.a.new")
        session.rows("CREATE TABLE fake.a.new.copy (id BIGINT)")
        session.rows("INSERT INTO fake.a.new.copy SELECT * FROM fake.a.b.c.t")
    assert ids_in(fake.catalog.load_table("a.new.copy")) == [7]


@pytest.mark.parametrize("name", ["a b", "a+b", "a/b", "a%20b", "a?b#c", "übung"])
def test_names_are_percent_encoded(lakemoor: Lakemoor, fake: FakeRest, name: str) -> None:
    fake.catalog.create_namespace(name)
    write(fake.catalog, f"{name}.{name}", ids([7]), location=f"{fake.catalog.properties['warehouse']}/t")
    assert lakemoor.column(fake.attach(), f'SELECT id FROM fake."{name}"."{name}"') == [7]


@pytest.mark.parametrize("prefix", ["main", "catalogs/main", "a%2Fb%20c"])
def test_the_servers_prefix_is_used_as_it_is(lakemoor: Lakemoor, fake: FakeRest, prefix: str) -> None:
    fake.prefix, fake.config["overrides"] = prefix, {"prefix": prefix}
    write(fake.catalog, "s.t", ids([7]))
    assert lakemoor.column(fake.attach("WAREHOUSE = 'my lake&co'", "PREFIX 'ours'"), "SELECT id FROM fake.s.t") == [7]
    assert [request.query for request in fake.received("get_config")] == [{"warehouse": "my lake&co"}]


def test_our_prefix_beats_the_servers_default(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.prefix, fake.config["defaults"] = "ours", {"prefix": "theirs"}
    assert "s" in cells(lakemoor.rows(fake.attach("PREFIX 'ours'"), "SHOW SCHEMAS FROM fake"))


def test_an_etag_spares_the_body_and_hides_no_change(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.etags = True
    table = write(fake.catalog, "s.t", ids([1]))
    statuses = []
    fake.intercept("load_table", lambda _, proceed: statuses.append((reply := proceed()).status) or reply)
    with lakemoor.session(fake.attach()) as session:
        for _ in range(2):
            assert session.rows("SELECT sum(id) AS total FROM fake.s.t") == [{"total": 1}]
        table.append(ids([2]))
        assert session.rows("SELECT sum(id) AS total FROM fake.s.t") == [{"total": 3}]
    assert statuses == [200, 304, 200]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("SELECT * FROM fake.s.t", {"load_table": 1}),
        ("SELECT * FROM fake.s.t AS a JOIN fake.s.t AS b USING (id)", {"load_table": 1}),
        ("SELECT * FROM fake.s.t JOIN fake.s.u USING (id)", {"load_table": 2}),
        ("DESCRIBE fake.s.t", {"load_table": 1}),
        ("INSERT INTO fake.s.t VALUES (2)", {"load_table": 1, "commit": 1}),
        ("SHOW TABLES FROM fake.s", {"list_namespaces": 1, "list_tables": 1}),
        ("SELECT 1", {}),
        ("SELECT * FROM information_schema.columns WHERE table_catalog = 'home'", {}),
    ],
)
def test_the_requests_of_a_statement(
    lakemoor: Lakemoor, fake: FakeRest, statement: str, expected: dict[str, int]
) -> None:
    write(fake.catalog, "s.t", ids([1]))
    write(fake.catalog, "s.u", ids([1]))
    with lakemoor.session(fake.attach()) as session:
        fake.requests.clear()
        session.rows(statement)
    assert dict(fake.counts()) == expected


def test_max_staleness_spares_loads_but_not_after_a_refresh_or_our_own_write(
    lakemoor: Lakemoor, fake: FakeRest
) -> None:
    table = write(fake.catalog, "s.t", ids([1]))
    total = "SELECT sum(id) AS total FROM fake.s.t"
    with lakemoor.session(fake.attach("MAX_STALENESS '1h'"), total) as session:
        table.append(ids([2]))
        assert session.rows(total) == [{"total": 1}]
        assert fake.counts()["load_table"] == 1
        session.rows("REFRESH CATALOG fake")
        assert session.rows(total) == [{"total": 3}]
        session.rows("INSERT INTO fake.s.t VALUES (4)")
        assert session.rows(total) == [{"total": 7}]


@pytest.mark.parametrize("status", [429, 503])
def test_a_passing_failure_of_a_read_is_retried(lakemoor: Lakemoor, fake: FakeRest, status: int) -> None:
    write(fake.catalog, "s.t", ids([7]))
    fake.intercept("load_table", refuse(status, "SlowDownException", "later", **{"Retry-After": "0"}), times=2)
    assert lakemoor.column(fake.attach(), "SELECT id FROM fake.s.t") == [7]
