"""Iceberg views: their versions and dialects, and how the names in them resolve."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import READS, refuse
from tests.support.iceberg_views import RestViews, SqliteViews, view_metadata
from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import Lakemoor, first_column

Views = RestViews | SqliteViews

ID = {"id": "long"}
READ = "SELECT * FROM c.s.v"


@pytest.fixture
def rest(tmp_path: Path) -> Iterator[RestViews]:
    with RestViews(tmp_path) as server:
        write(server.catalog, "s.t", ids([7]))
        yield server


@pytest.fixture
def sqlite(tmp_path: Path) -> SqliteViews:
    views = SqliteViews(tmp_path / "views")
    write(views.catalog, "s.t", ids([7]))
    return views


@pytest.fixture(params=["rest", "sqlite"])
def views(request: pytest.FixtureRequest) -> Views:
    return request.getfixturevalue(request.param)


def spark(views: Views, name: str, sql: str, catalog: str | None = None, schema: str = "s") -> None:
    views.put_view(name, view_metadata({"spark": sql}, ID, catalog, schema))


def test_a_view_is_listed_described_and_read(lakemoor: Lakemoor, views: Views) -> None:
    views.put_view("v", view_metadata({"spark": "SELECT id + 1, 'a' FROM t"}, {"Next": "long", "word": "string"}))
    columns = "SELECT column_name FROM c.information_schema.columns WHERE table_name = 'v' ORDER BY ordinal_position"
    outcome = lakemoor.run(views.use, "SHOW TABLES FROM c.s", "DESCRIBE c.s.v", columns, READ).succeeded()
    _, tables, described, listed, rows = outcome.results
    assert tables == [{"name": "t", "format": "iceberg"}, {"name": "v", "format": "view"}]
    assert first_column(described) == first_column(listed) == ["Next", "word"]
    assert rows == [{"Next": 8, "word": "a"}]


@pytest.mark.parametrize("dialect, half", [("spark", 3.5), ("trino", 3), ("Trino", 3)])
def test_the_dialect_gives_the_meaning(lakemoor: Lakemoor, views: Views, dialect: str, half: float) -> None:
    texts = {"unheard-of": "TAKE id", dialect: "SELECT id / 2 FROM t"}
    views.put_view("v", view_metadata(texts, {"half": "double"}))
    assert lakemoor.column(views.use, READ) == [half]


def test_an_unknown_dialect_is_refused(lakemoor: Lakemoor, views: Views) -> None:
    views.put_view("report", view_metadata({"snowflake": "SELECT id FROM t"}, ID))
    lakemoor.run(views.use, "SELECT * FROM c.s.report").failed("report", "snowflake")


def test_names_resolve_in_the_views_own_schema(lakemoor: Lakemoor, views: Views) -> None:
    views.catalog.create_namespace("other")
    write(views.catalog, "other.t", ids([8]))
    spark(views, "v", "SELECT id FROM t UNION ALL SELECT id FROM s.t", schema="other")
    decoys = ["CREATE TABLE t AS SELECT -1 AS id", "CREATE SCHEMA s", "CREATE TABLE s.t AS SELECT -2 AS id"]
    query = f"WITH t AS (SELECT -3 AS id) {READ} ORDER BY id"
    assert lakemoor.column(views.use, *decoys, query) == [7, 8]


@pytest.mark.parametrize("table", ["t", "prod.s.t", "spark_catalog.s.t"])
def test_the_writers_name_for_the_catalog_means_ours(lakemoor: Lakemoor, views: Views, table: str) -> None:
    spark(views, "v", f"SELECT id FROM {table}", catalog="prod")
    assert lakemoor.column(views.use, READ) == [7]


def test_another_catalog_must_be_attached(lakemoor: Lakemoor, views: Views, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids([9]))
    spark(views, "v", "SELECT id FROM lake.s.t")
    lakemoor.run(views.use, READ).failed("lake", "s.v")
    assert lakemoor.column(views.use, lake.attach, READ) == [9]


def test_the_next_statement_sees_a_new_version_and_new_rows(lakemoor: Lakemoor, views: Views) -> None:
    spark(views, "v", "SELECT sum(id) FROM t")
    with lakemoor.session(views.use) as session:
        assert session.rows(READ) == [{"id": 7}]
        views.catalog.load_table("s.t").append(ids([1]))
        assert session.rows(READ) == [{"id": 8}]
        spark(views, "v", "SELECT min(id) FROM t")
        assert session.rows(READ) == [{"id": 1}]


def test_a_view_that_is_used_twice_is_not_a_cycle(lakemoor: Lakemoor, views: Views) -> None:
    spark(views, "base", "SELECT id FROM t")
    spark(views, "doubled", "SELECT a.id + b.id FROM base a CROSS JOIN base b")
    spark(views, "v", "SELECT a.id + b.id FROM doubled a CROSS JOIN base b")
    assert lakemoor.column(views.use, READ) == [21]


@pytest.mark.parametrize("length", [1, 3])
def test_a_cycle_is_an_error(lakemoor: Lakemoor, views: Views, length: int) -> None:
    for number in range(length):
        spark(views, f"ring{number}", f"SELECT id FROM ring{(number + 1) % length}")
    lakemoor.run(views.use, "SELECT * FROM c.s.ring0").failed("ring0")


@pytest.mark.parametrize(
    "text",
    [
        "SELECT id FROM dropped",
        "SELECT dropped FROM t",
        "SELECT id, id + 1 FROM t",
        "SELECT my_udf(id) FROM t",
        "SELECT FROM WHERE",
        "SELECT id FROM t; SELECT 1",
        "INSERT INTO t VALUES (1)",
    ],
)
def test_a_broken_view_is_named(lakemoor: Lakemoor, sqlite: SqliteViews, text: str) -> None:
    spark(sqlite, "report", text)
    lakemoor.run(sqlite.use, "SELECT * FROM c.s.report").failed("report")
    assert lakemoor.column(sqlite.use, "SELECT id FROM c.s.t") == [7]


def test_a_view_cannot_read_files(lakemoor: Lakemoor, sqlite: SqliteViews, tmp_path: Path) -> None:
    (tmp_path / "private.csv").write_text("id\n1\n")
    spark(sqlite, "report", f"SELECT id FROM read_csv('{tmp_path}/private.csv')")
    lakemoor.run(sqlite.use, "SELECT * FROM c.s.report").failed("report")


@pytest.mark.parametrize("statement", ["INSERT INTO {} VALUES (1)", "DROP TABLE {}", "FROM {} FOR VERSION AS OF 1"])
def test_a_view_is_read_only_and_has_no_past(lakemoor: Lakemoor, views: Views, statement: str) -> None:
    spark(views, "report", "SELECT id FROM t")
    lakemoor.run(views.use, statement.format("c.s.report")).failed("report")
    assert lakemoor.column(views.use, "SELECT id FROM c.s.report") == [7]


def test_every_page_of_views_is_listed(lakemoor: Lakemoor, rest: RestViews) -> None:
    rest.paged = True
    for name in "uvw":
        spark(rest, name, "SELECT id FROM t")
    assert lakemoor.column(rest.use, "SHOW TABLES FROM c.s") == list("tuvw")


def test_a_server_that_offers_no_views_is_not_asked(lakemoor: Lakemoor, rest: RestViews) -> None:
    rest.offer(*READS)
    spark(rest, "v", "SELECT id FROM t")
    assert lakemoor.run(rest.use, "SHOW TABLES FROM c.s", READ).failed().results[-1] == [
        {"name": "t", "format": "iceberg"}
    ]
    assert not {"list_views", "load_view"} & set(rest.counts())


def test_tables_are_listed_for_one_who_may_not_list_views(lakemoor: Lakemoor, rest: RestViews) -> None:
    rest.intercept("list_views", refuse(403, "ForbiddenException", "no VIEW_LIST privilege"))
    assert lakemoor.column(rest.use, "SHOW TABLES FROM c.s") == ["t"]
