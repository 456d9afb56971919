"""ATTACH, DETACH and secrets, and the phrases that people search for when they fail."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.fake_rest import FakeRest
from tests.support.lake import Lake, ids, ids_in, open_catalog, write
from tests.support.lakemoor import Lakemoor, cells

SECRET = "CREATE SECRET tok (TYPE bearer, TOKEN 'hunter2')"


def test_a_taken_name(lakemoor: Lakemoor, lake: Lake) -> None:
    lakemoor.run(lake.attach, lake.attach).failed("already attached", "lake", "DETACH")
    lakemoor.run(lake.attach, lake.attach.replace("ATTACH", "ATTACH IF NOT EXISTS")).succeeded()


@pytest.mark.parametrize("name", ["home", "System"])
def test_a_built_in_name(lakemoor: Lakemoor, lake: Lake, name: str) -> None:
    assert name.lower() in lakemoor.run(f"ATTACH '{lake.folder}' AS {name} (TYPE sqlite)").failed().stderr.lower()


def test_detach_of_an_unknown_name(lakemoor: Lakemoor) -> None:
    lakemoor.run("DETACH partner").failed("not attached", "partner")
    lakemoor.run("DETACH IF EXISTS partner").succeeded()


def test_dropping_a_secret_in_use(lakemoor: Lakemoor, fake: FakeRest) -> None:
    attach = [f"ATTACH '{fake.url}' AS {name} (TYPE iceberg_rest, SECRET tok)" for name in ("north", "south")]
    lakemoor.run(SECRET, *attach, "DROP SECRET tok").failed("referenced by attached catalogs", "tok", "north", "south")
    assert lakemoor.rows(SECRET, *attach, "DETACH north", "DETACH south", "DROP SECRET tok", "SHOW SECRETS") == []


def test_an_unknown_secret(lakemoor: Lakemoor, fake: FakeRest) -> None:
    lakemoor.run("DROP SECRET absent").failed("not found", "absent")
    lakemoor.run(SECRET, fake.attach("SECRET TOK")).failed("not found", "TOK")
    lakemoor.run("DROP SECRET IF EXISTS absent").succeeded()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT * FROM lake.s.t",
        "USE CATALOG lake",
        "SHOW SCHEMAS FROM lake",
        "SHOW TABLES FROM lake.s",
        "REFRESH CATALOG lake",
    ],
)
def test_an_unknown_catalog(lakemoor: Lakemoor, lake: Lake, statement: str) -> None:
    lakemoor.run(lake.attach, "DETACH lake", statement).failed("unknown catalog", "lake")


def test_an_unknown_option_suggests_the_nearest(lakemoor: Lakemoor, fake: FakeRest) -> None:
    assert "warehouse" in lakemoor.run(fake.attach("WAREHOSE 'x'")).failed().stderr.lower()


def test_secrets_are_listed_without_values(lakemoor: Lakemoor) -> None:
    assert lakemoor.rows(SECRET, "SHOW SECRETS") == [{"name": "tok", "type": "bearer"}]
    lakemoor.run(SECRET, SECRET).failed("tok", "already exists").hides("hunter2")


def test_a_replaced_secret_is_the_one_sent(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = {"new"}
    replace = "CREATE OR REPLACE SECRET tok (TYPE = bearer, TOKEN = 'new')"
    assert "s" in cells(lakemoor.rows(SECRET, replace, fake.attach("SECRET = tok"), "SHOW SCHEMAS FROM fake"))


def test_nothing_of_a_session_reaches_the_disk(lakemoor: Lakemoor, fake: FakeRest) -> None:
    shown = lakemoor.rows(SECRET, fake.attach("SECRET tok"), "CREATE TABLE t (id INT)", "SHOW CATALOGS")
    assert list(shown[0]) == ["name", "type", "origin", "status"]
    assert {row["name"] for row in shown} == {"home", "system", "datafusion", "fake"}
    assert "fake" not in cells(lakemoor.rows("SHOW CATALOGS"))
    assert [file for file in lakemoor.home.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()] == []


def test_read_only_refuses_every_write(lakemoor: Lakemoor, fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([1]))
    for statement in ("INSERT INTO t VALUES (2)", "DROP TABLE t", "CREATE TABLE u (a INT)", "CREATE SCHEMA new"):
        lakemoor.run(fake.attach("READ_ONLY true"), "USE fake.s", statement).failed("fake", "read-only")
    assert {request.method for _, request in fake.requests} == {"GET"}


def test_names_match_exactly_or_else_ignoring_case(lakemoor: Lakemoor, lake: Lake) -> None:
    for number, name in enumerate(["Orders", "ORDERS", "Items"]):
        write(lake.catalog, f"s.{name}", ids([number]))
    assert lakemoor.column(lake.attach, "SELECT ID FROM lake.s.ORDERS") == [1]
    assert lakemoor.column(lake.attach, "SELECT id FROM LAKE.S.items") == [2]
    lakemoor.run(lake.attach, "SELECT id FROM lake.s.orders").failed("Orders", "ORDERS")


def test_a_sqlite_file_keeps_its_own_catalog_name(lakemoor: Lakemoor, tmp_path: Path) -> None:
    catalog = open_catalog(tmp_path, "theirs")
    catalog.create_namespace("s")
    write(catalog, "s.t", ids([7]))
    attach = f"ATTACH '{tmp_path}' AS alias (TYPE sqlite)"
    lakemoor.run(attach, "CREATE TABLE alias.s.u AS SELECT * FROM alias.s.t").succeeded()
    assert ids_in(catalog.load_table("s.u")) == [7]


def test_a_sqlite_file_of_the_older_layout(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids([7]))
    with closing(sqlite3.connect(lake.folder / "catalog.db")) as database:
        if "iceberg_type" in [column[1] for column in database.execute("PRAGMA table_info(iceberg_tables)")]:
            database.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    assert lakemoor.column(lake.attach, "INSERT INTO lake.s.t VALUES (8)", "SELECT sum(id) FROM lake.s.t") == [15]
