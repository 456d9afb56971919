"""Listings come from the snapshot, and rows from the metastore's current version."""

from collections.abc import Iterator

import pytest

from tests.registered.api import Api, Catalog, Result, tells_age
from tests.registered.upstream import Upstream
from tests.support.iceberg_views import view_metadata
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.served import ANA

LISTINGS = {
    "SHOW SCHEMAS FROM {c}": ["s"],
    "SHOW TABLES FROM {c}.s": ["t"],
    "SELECT schema_name FROM {c}.information_schema.schemata": ["s"],
    "SELECT table_name FROM {c}.information_schema.tables": ["t"],
    "SELECT column_name FROM {c}.information_schema.columns": ["id"],
    "SELECT column_name FROM {c}.information_schema.columns WHERE table_schema = 's' AND table_name = 't'": ["id"],
    "SELECT column_name FROM information_schema.columns WHERE table_schema = 's'": ["id"],
}


@pytest.fixture
def stale(c: Catalog, upstream: Upstream) -> Iterator[Catalog]:
    """Its metastore has moved on since the snapshot, and must not be asked."""
    upstream.add("s.u", "eu.a")
    upstream.add_column("s.t", "note")
    upstream.requests.clear()
    yield c
    assert upstream.counts() == {}


def test_statements_list_the_snapshot_and_give_its_age(stale: Catalog, ana: Api) -> None:
    for sql, expected in LISTINGS.items():
        result = ana.run(sql.format(c=stale))
        assert (result.values, [tells_age(notice) for notice in result.notices]) == (expected, [True]), sql


def test_a_listing_of_another_catalog_has_no_notice(stale: Catalog, ana: Api) -> None:
    assert ana.run("SELECT table_name FROM information_schema.tables WHERE table_catalog = 'home'").notices == []
    assert ana.run("SHOW CATALOGS").notices == []


def test_postgres_lists_the_snapshot(stale: Catalog) -> None:
    connection, notices = stale.api.server.postgres("ana", ANA, dbname=str(stale)), []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert connection.execute("SHOW TABLES FROM s").fetchall() == [("t", "iceberg")]
    assert [tells_age(notice) for notice in notices] == [True]
    columns = """
        SELECT nspname, relname, attname FROM pg_catalog.pg_attribute
        JOIN pg_catalog.pg_class c ON c.oid = attrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE nspname IN ('s', 'eu')"""
    assert connection.execute(columns).fetchall() == [("s", "t", "id")]


def test_flight_lists_the_snapshot(stale: Catalog) -> None:
    objects = stale.api.server.flight(ANA).adbc_get_objects(catalog_filter=stale.get()["name"])
    ((schema,),) = (catalog["catalog_db_schemas"] for catalog in objects.read_all().to_pylist())
    (table,) = schema["db_schema_tables"]
    columns = [column["column_name"] for column in table["table_columns"]]
    assert (schema["db_schema_name"], table["table_name"], columns) == ("s", "t", ["id"])


def test_the_remote_shell_shows_the_notice(stale: Catalog, lakemoor: Lakemoor) -> None:
    lakemoor.environment["LAKEMOOR_TOKEN"] = ANA
    connect = ["--connect", stale.api.server.flight_url, "--format", "json"]
    outcome = lakemoor.command(*connect, "-c", f"SHOW TABLES FROM {stale}.s").succeeded()
    assert (outcome.results, tells_age(outcome.stderr)) == ([[{"name": "t", "format": "iceberg"}]], True)


def test_the_console_lists_the_snapshot(stale: Catalog, ana: Api) -> None:
    columns = ana.call("POST /browse", {"catalog": stale.id, "schema": "s", "table": "t"})
    assert [item["name"] for item in columns["items"]] == ["id"]
    assert ana.call("POST /search", {"catalog": stale.id, "text": "note"})["items"] == []
    for before in (f"SELECT * FROM {stale}.", f"SELECT * FROM {stale}.s.", f"SELECT * FROM {stale}.s.t WHERE i"):
        assert ana.call("POST /complete", {"before": before, "after": ""})["candidates"]


def test_queries_see_the_current_version(c: Catalog, upstream: Upstream) -> None:
    c.read()
    upstream.table.append(ids([3]))
    upstream.add_column("s.t", "note")
    write(upstream.catalog, "s.unlisted", ids([7]))
    upstream.add("eu.a")
    assert (c.read().values, c.read().notices) == ([1, 2, 3], [])
    assert c.api.column(f"DESCRIBE {c}.s.t") == ["id", "note"]
    for table, expected in {"s.unlisted": [7], "S.UNLISTED": [7], "eu.a": [], "EU.A": []}.items():
        assert c.read(table).values == expected
    assert c.api.column(f"USE {c}.eu") == []
    upstream.catalog.drop_table("s.t")
    assert c.unreadable()["kind"] == "not_found"


def test_the_snapshot_lists_what_the_metastore_would(c: Catalog, upstream: Upstream) -> None:
    c.api.run(f"ATTACH '{upstream.url}' AS live (TYPE iceberg_rest)")
    c.api.run('CREATE SCHEMA live."Ünï <b>"')
    c.api.run(
        'CREATE TABLE live."Ünï <b>"."Mixed Case" (id BIGINT NOT NULL, "a.b" DECIMAL(38, 10), at TIMESTAMPTZ, u UUID,'
        " items INT[], point STRUCT(x DOUBLE, y DOUBLE), tags MAP(VARCHAR, DATE))"
    )
    with upstream.catalog.load_table("s.t").update_schema() as update:
        update.update_column("id", doc="<i>the key</i>")
    upstream.add("eu.north.a")
    upstream.put_view("v", view_metadata({"spark": "SELECT id FROM t"}, {"id": "long"}))
    assert c.refresh()["warnings"] == []
    for sql in (
        "SHOW SCHEMAS FROM {}",
        "SHOW TABLES FROM {}.s",
        "SHOW TABLES FROM {}.EU.north",
        "SELECT * EXCLUDE (table_catalog) FROM {}.information_schema.tables ORDER BY 1, 2",
        "SELECT * EXCLUDE (table_catalog) FROM {}.information_schema.columns ORDER BY 1, 2, 3",
    ):
        assert c.api.http.rows(sql.format(c)) == c.api.http.rows(sql.format("live")) != []


def test_an_unknown_schema_is_not_an_empty_one(c: Catalog) -> None:
    assert c.api.http.fails(f"SHOW TABLES FROM {c}.absent", "absent")["kind"] == "not_found"


def test_home_and_attached_catalogs_are_listed_live(api: Api, upstream: Upstream) -> None:
    for sql in (upstream.attach(), "REFRESH CATALOG fake", "REFRESH CATALOG home"):
        api.run(sql)
    upstream.add("s.u")
    assert api.run("SHOW TABLES FROM fake.s") == Result(["t", "u"], [])
    assert api.run("SHOW SCHEMAS FROM home") == Result(["default"], [])
    assert api.ids() == []
    upstream.go_down()
    api.http.fails("REFRESH CATALOG fake", "in repair")
