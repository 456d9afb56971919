"""What listing a catalog costs, and what it does when parts of the catalog fail or are hidden."""

import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import FakeRest, Interceptor, Proceed, error, refuse
from tests.support.fake_services import FakeFabric, FakePolaris, FakeS3Tables, FakeService, FakeUnity
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, cells
from tests.support.server import Reply, Request

NAMES = "SELECT DISTINCT table_schema || '.' || table_name AS name FROM information_schema.{} WHERE {} ORDER BY 1"
OURS = "table_catalog = 'fake'"
COLUMNS = NAMES.format("columns", OURS)
AT_ONCE = {"Retry-After": "0"}
ALL = ["s.a", "s.b", "s.c", "u.a", "u.b", "u.c"]


def fill(fake: FakeRest) -> None:
    fake.catalog.create_namespace("u")
    for name in ALL:
        fake.catalog.create_table(name, ids([]).schema)


@pytest.fixture
def fake(tmp_path: Path) -> Iterator[FakeRest]:
    with FakeRest(tmp_path) as server:
        fill(server)
        yield server


def only_for(part_of_path: str, reply: Reply) -> Interceptor:
    return lambda request, proceed: reply if part_of_path in request.path else proceed()


def asked(fake: FakeRest, operation: str) -> list[str]:
    """The schemas or the tables."""
    paths = (request.path.partition("/namespaces/")[2] for request in fake.received(operation))
    return sorted(path.replace("/tables/", ".").removesuffix("/tables") for path in paths)


def test_names_load_no_table(lakemoor: Lakemoor, fake: FakeRest) -> None:
    statements = ["SHOW SCHEMAS FROM fake", "SHOW TABLES FROM fake.s", "SELECT * FROM information_schema.tables"]
    assert lakemoor.column(fake.attach(), *statements, NAMES.format("tables", OURS)) == ALL
    assert fake.counts()["load_table"] == 0


@pytest.mark.parametrize("service", [FakeRest, FakePolaris, FakeS3Tables, FakeUnity, FakeFabric])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT column_name FROM information_schema.columns WHERE table_schema = 'u' AND table_name = 'c'",
        "DESCRIBE fake.u.c",
    ],
    ids=["information-schema", "describe"],
)
def test_one_tables_columns_take_five_requests_at_most(
    lakemoor: Lakemoor, tmp_path: Path, service: type[FakeRest], query: str
) -> None:
    with service(tmp_path) as fake:
        fill(fake)
        for number in range(20):
            fake.catalog.create_namespace(f"schema_{number}")
        fake.intercept("list_tables", refuse(400, "BadRequestException", "no listing is needed"))
        if isinstance(fake, FakeService):
            lakemoor.environment |= fake.environment
        opening = fake.statements() if isinstance(fake, FakeService) else [fake.attach()]
        assert lakemoor.column(*opening, query) == ["id"]
    assert len(fake.requests) <= 5, fake.counts()


def test_one_tables_columns_need_no_page_of_any_listing(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.paged = True
    lakemoor.configure(f'[catalogs.fake]\ntype = "iceberg_rest"\nuri = "{fake.url}"')
    assert lakemoor.column(NAMES.format("columns", "table_name = 'c' AND 'u' = table_schema")) == ["u.c"]
    assert fake.counts() == {"get_config": 1, "load_table": 1}


@pytest.mark.parametrize(
    ("where", "listed", "loaded"),
    [
        ("table_schema = 'u'", ["u"], ["u.a", "u.b", "u.c"]),
        ("table_schema LIKE 'u%' AND table_name > 'a'", ["u"], ["u.b", "u.c"]),
        ("upper(table_schema) = 'S' AND table_name IN ('a', 'c')", ["s"], ["s.a", "s.c"]),
        ("table_name = 'b' AND column_name = 'id'", ["s", "u"], ["s.b", "u.b"]),
        ("table_schema || table_name = 'ua'", ["s", "u"], ["u.a"]),
        ("(table_schema = 's' AND table_name = 'a' OR table_schema = 'u' AND table_name = 'b')", None, ["s.a", "u.b"]),
    ],
)
def test_a_filter_leaves_other_schemas_and_tables_alone(
    lakemoor: Lakemoor, fake: FakeRest, where: str, listed: list[str] | None, loaded: list[str]
) -> None:
    assert lakemoor.column(fake.attach(), NAMES.format("columns", f"{OURS} AND {where}")) == loaded
    assert asked(fake, "load_table") == loaded
    assert set(asked(fake, "list_tables")) <= set(listed or ["s", "u"])


@pytest.mark.parametrize(("schema", "table"), [("s", "absent"), ("absent", "a"), ("S", "a"), ("s", "A"), ("s", "..")])
def test_a_filter_for_a_table_that_is_not_there(lakemoor: Lakemoor, fake: FakeRest, schema: str, table: str) -> None:
    query = NAMES.format("columns", f"table_schema = '{schema}' AND table_name = '{table}'")
    assert lakemoor.rows(fake.attach(), query) == []


def test_a_filter_finds_a_nested_schema(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.catalog.create_namespace("s.below")
    write(fake.catalog, "s.below.t", ids([1]))
    for view, more in (("columns", " AND table_name = 't'"), ("columns", ""), ("tables", "")):
        assert lakemoor.column(fake.attach(), NAMES.format(view, f"table_schema = 's.below'{more}")) == ["s.below.t"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM information_schema.schemata WHERE catalog_name = 'home'",
        "SELECT * FROM information_schema.tables WHERE table_catalog IN ('home', 'system')",
        "SELECT * FROM information_schema.columns WHERE table_catalog <> 'fake' AND table_schema = 's'",
        "SELECT * FROM home.information_schema.columns WHERE table_schema = 's' AND table_name = 'a'",
    ],
)
def test_a_filter_leaves_other_catalogs_alone(lakemoor: Lakemoor, fake: FakeRest, query: str) -> None:
    lakemoor.configure(f'[catalogs.fake]\ntype = "iceberg_rest"\nuri = "{fake.url}"')
    lakemoor.run(query).succeeded()
    assert fake.requests == []


@pytest.mark.parametrize(("operation", "together"), [("list_tables", 2), ("load_table", len(ALL))])
def test_requests_are_under_way_together(lakemoor: Lakemoor, fake: FakeRest, operation: str, together: int) -> None:
    arrived = threading.Barrier(together, timeout=10)

    def wait_for_the_others(_: Request, proceed: Proceed) -> Reply:
        arrived.wait()
        return proceed()

    fake.intercept(operation, wait_for_the_others)
    assert lakemoor.column(fake.attach(), COLUMNS) == ALL
    assert not arrived.broken


def test_columns_need_neither_credentials_nor_files(lakemoor: Lakemoor, fake: FakeRest) -> None:
    assert lakemoor.column(fake.attach(), COLUMNS) == ALL
    assert [request for _, request in fake.requests if "X-Iceberg-Access-Delegation" in request.headers] == []


@pytest.mark.parametrize(
    "reply",
    [
        error(403, "ForbiddenException", "not for you"),
        error(404, "NotFoundException", "its metadata file is gone"),
        error(500, "RuntimeException", "cannot parse its metadata", **AT_ONCE),
        Reply.json({"metadata": {"format-version": 2}}),
    ],
    ids=["denied", "file-gone", "server-error", "malformed"],
)
def test_one_broken_table_is_a_notice(lakemoor: Lakemoor, fake: FakeRest, reply: Reply) -> None:
    fake.intercept("load_table", only_for("/s/tables/b", reply))
    outcome = lakemoor.run(fake.attach(), COLUMNS).succeeded()
    assert cells(outcome.results[-1]) == set(ALL) - {"s.b"}
    assert "fake.s.b" in outcome.stderr
    assert lakemoor.column(fake.attach(), "SHOW TABLES FROM fake.s") == ["a", "b", "c"]
    lakemoor.run(fake.attach(), "SELECT * FROM fake.s.b").failed("fake.s.b")


def test_a_table_that_is_dropped_meanwhile_is_left_out(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("load_table", only_for("/s/tables/b", error(404, "NoSuchTableException", "gone")))
    assert cells(lakemoor.rows(fake.attach(), COLUMNS)) == set(ALL) - {"s.b"}


def test_one_denied_schema_is_a_notice(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("list_tables", only_for("/s/", error(403, "ForbiddenException", "not for you")))
    outcome = lakemoor.run(fake.attach(), COLUMNS).succeeded()
    assert cells(outcome.results[-1]) == {"u.a", "u.b", "u.c"}
    assert "not for you" in outcome.stderr
    lakemoor.run(fake.attach(), "SHOW TABLES FROM fake.s").failed("fake.s", "not for you")
    assert lakemoor.rows(fake.attach(), "SELECT * FROM fake.s.a") == []


def test_a_table_without_a_location_is_listed_and_its_columns_are_a_notice(lakemoor: Lakemoor, tmp_path: Path) -> None:
    with FakeUnity(tmp_path) as unity:
        write(unity.catalog, "s.t", ids([1]))
        unity.details = {("s", name): {"data_source_format": "DELTA"} for name in "abc"}
        formats = f"SELECT table_format FROM information_schema.tables WHERE {OURS} ORDER BY table_name"
        outcome = lakemoor.run(*unity.statements(), formats, COLUMNS).succeeded()
    assert [[*row.values()] for rows in outcome.results[2:] for row in rows] == [*[["delta"]] * 3, ["iceberg"], ["s.t"]]
    assert [f"fake.s.{name}" in line for name, line in zip("abc", outcome.stderr.splitlines(), strict=True)] == [
        True
    ] * 3


@pytest.mark.parametrize(
    ("operation", "statement"),
    [
        ("list_namespaces", "SHOW SCHEMAS FROM fake"),
        ("list_namespaces", COLUMNS),
        ("list_tables", "SHOW TABLES FROM fake.s"),
        ("list_tables", COLUMNS),
        ("load_table", COLUMNS),
        ("load_table", NAMES.format("columns", "table_schema = 's' AND table_name = 'a'")),
    ],
    ids=["schemas", "schemas-for-columns", "tables", "tables-for-columns", "every-load", "one-load"],
)
@pytest.mark.parametrize("status", [401, 429, 503])
def test_an_outage_is_not_an_empty_list(
    lakemoor: Lakemoor, fake: FakeRest, operation: str, statement: str, status: int
) -> None:
    lakemoor.configure(f'[catalogs.fake]\ntype = "iceberg_rest"\nuri = "{fake.url}"')
    fake.intercept(operation, refuse(status, "ServiceException", "not today", **AT_ONCE))
    lakemoor.run(statement).failed("fake", str(status), "not today")


def test_a_failure_of_a_later_page_is_not_a_shorter_list(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.paged, gone = True, error(404, "NoSuchNamespaceException", "the page is gone")
    fake.intercept("list_tables", lambda request, proceed: gone if "=3" in request.query["pageToken"] else proceed())
    lakemoor.run(fake.attach(), "SHOW TABLES FROM fake.s").failed("the page is gone")


@pytest.mark.parametrize("reply", [Reply(200, b"<html>Sign in</html>"), Reply(404, b"<html>No route</html>")])
def test_a_proxys_page_is_not_an_empty_list(lakemoor: Lakemoor, fake: FakeRest, reply: Reply) -> None:
    fake.intercept("list_tables", lambda *_: reply)
    lakemoor.run(fake.attach(), NAMES.format("tables", OURS)).failed("fake")


def test_a_hidden_schema_is_neither_listed_nor_asked_about(lakemoor: Lakemoor, fake: FakeRest) -> None:
    for namespace in ("s.below", "s2", "u.s"):
        fake.catalog.create_namespace(namespace)
    with lakemoor.session(fake.attach("SCHEMAS 's'")) as session:
        assert cells(session.rows("SHOW SCHEMAS FROM fake")) == {"s", "s.below"}
        assert cells(session.rows("SELECT schema_name FROM fake.information_schema.schemata")) == {"s", "s.below"}
        assert cells(session.rows(COLUMNS)) == {"s.a", "s.b", "s.c"}
        assert session.rows(NAMES.format("columns", "table_schema = 'u' AND table_name = 'a'")) == []
        assert session.rows(NAMES.format("tables", "table_schema = 'u'")) == []
        session.rows("TEST CATALOG fake")
    assert [request.path for _, request in fake.requests if "/namespaces/u" in request.path] == []


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM fake.u.a",
        "SELECT * FROM fake.U.A",
        "SELECT * FROM fake.u.a FOR VERSION AS OF 'main'",
        'SELECT * FROM fake.u."a$snapshots"',
        'SELECT * FROM fake."s/../u".a',
        'SELECT * FROM fake.s."../../u/tables/a"',
        'SELECT * FROM fake.s."..".u.a',
        "SELECT * FROM fake.s.a WHERE id IN (SELECT id FROM fake.u.a)",
        "EXPLAIN SELECT * FROM fake.u.a",
        "DESCRIBE fake.u.a",
        "SHOW CREATE TABLE fake.u.a",
        "SHOW TABLES FROM fake.u",
        "USE fake.u",
        "INSERT INTO fake.u.a VALUES (1)",
        "CREATE TABLE fake.u.new (id INT)",
        "CREATE TABLE fake.s.copy AS SELECT * FROM fake.u.a",
        "DROP TABLE fake.u.a PURGE",
        "CREATE SCHEMA fake.u.below",
        "DROP SCHEMA fake.u",
    ],
)
def test_a_hidden_schema_is_out_of_every_statements_reach(lakemoor: Lakemoor, fake: FakeRest, statement: str) -> None:
    lakemoor.run(fake.attach("SCHEMAS 's'"), statement).failed()
    assert [request.path for _, request in fake.requests if "/namespaces/u" in request.path] == []
    assert {request.method for _, request in fake.requests} == {"GET"}


def test_if_exists_and_suggestions_do_not_reveal_a_hidden_schema(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.catalog.create_namespace("salaries")
    table = write(fake.catalog, "salaries.t", ids([1]))
    attach = fake.attach("SCHEMAS 's'")
    lakemoor.run(attach, "SELECT * FROM fake.salarie.t").failed("salarie").hides("salaries")
    hidden, absent = (lakemoor.run(attach, f"DROP TABLE IF EXISTS fake.{name}.t") for name in ("salaries", "salarium"))
    assert (hidden.status, hidden.stderr) == (absent.status, absent.stderr.replace("salarium", "salaries"))
    assert ids_in(table) == [1]


def test_a_dot_in_a_schemas_name_does_not_nest_it(lakemoor: Lakemoor, fake: FakeRest) -> None:
    # pyiceberg stores both spellings alike, so the fake is told which one exists.
    fake.catalog.create_namespace("s.private")
    write(fake.catalog, "s.private.t", ids([7]))
    top = [["s"], ["s.private"]]
    fake.intercept(
        "list_namespaces", lambda request, _: Reply.json({"namespaces": top * ("parent" not in request.query)})
    )
    for operation in ("load_namespace", "list_tables", "load_table"):
        fake.intercept(operation, only_for("%1F", error(404, "NoSuchNamespaceException", "no such namespace")))
    select = 'SELECT id FROM fake."s.private".t'
    assert lakemoor.column(fake.attach(), select) == [7]

    narrow = fake.attach("SCHEMAS ('s')")
    assert lakemoor.column(narrow, "SHOW SCHEMAS FROM fake") == ["s"]
    assert lakemoor.column(narrow, COLUMNS) == ["s.a", "s.b", "s.c"]
    assert lakemoor.rows(narrow, NAMES.format("columns", "table_schema = 's.private' AND table_name = 't'")) == []
    lakemoor.run(narrow, select).failed("private")
