"""Glue's resource links: databases and tables that stand for ones in another catalog or region."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from pyiceberg.table import Table

from tests.support.fake_glue import ACCOUNT, REGION, FakeGlue
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, first_column

PARTNER = "222222222222"
TABLES = "SELECT table_name FROM information_schema.tables WHERE table_catalog = 'glue'"

each_link = pytest.mark.parametrize("name", ["glue.linked.orders", "glue.s.link"], ids=["database", "table"])


@pytest.fixture
def glue(tmp_path: Path) -> Iterator[FakeGlue]:
    with FakeGlue(tmp_path) as server:
        yield server


@pytest.fixture(params=[REGION, "ap-south-1"], ids=["same-region", "other-region"])
def region(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def target(glue: FakeGlue, region: str) -> Table:
    """The partner's `sales.orders`, behind the database link `linked` and the table link `s.link`."""
    glue.put_database({"Name": "sales"}, PARTNER, region)
    sales = {"CatalogId": PARTNER, "DatabaseName": "sales"} | ({} if region == REGION else {"Region": region})
    glue.put_database({"Name": "linked", "TargetDatabase": sales})
    glue.put_table("s", {"Name": "link", "TargetTable": sales | {"Name": "orders"}})
    return write(glue.catalog_of(PARTNER, region), "sales.orders", ids([1, 2]))


def link_table(glue: FakeGlue, name: str, to: str) -> None:
    glue.put_table("s", {"Name": name, "TargetTable": {"CatalogId": ACCOUNT, "DatabaseName": "s", "Name": to}})


@each_link
def test_a_link_is_read_and_written_at_its_target(
    lakemoor: Lakemoor, glue: FakeGlue, target: Table, region: str, name: str
) -> None:
    assert lakemoor.column(glue.attach(), f"INSERT INTO {name} VALUES (3)", f"SELECT sum(id) FROM {name}") == [6]
    assert ids_in(target) == [1, 2, 3]
    (update,) = glue.received("UpdateTable")
    assert (update.catalog, update.body["TableInput"]["Name"]) == ((PARTNER, region), "orders")


@pytest.mark.usefixtures("target")
def test_links_are_listed_under_their_own_names_with_the_targets_format(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    assert lakemoor.rows(glue.attach(), "SHOW TABLES FROM glue.linked") == [{"name": "orders", "format": "iceberg"}]
    assert lakemoor.rows(glue.attach(), "SHOW TABLES FROM glue.s") == [{"name": "link", "format": "iceberg"}]


def test_a_table_is_created_in_the_linked_database(lakemoor: Lakemoor, glue: FakeGlue, target: Table) -> None:
    attach = glue.attach(f"WAREHOUSE '{glue.warehouse}'")
    lakemoor.run(attach, "CREATE TABLE glue.linked.fresh AS SELECT 5 AS id").succeeded()
    assert ids_in(target.catalog.load_table("sales.fresh")) == [5]


def test_dropping_a_table_link_leaves_its_target(lakemoor: Lakemoor, glue: FakeGlue, target: Table) -> None:
    lakemoor.run(glue.attach(), "DROP TABLE glue.s.link").succeeded()
    assert (glue.tables(), ids_in(target)) == ({}, [1, 2])


@pytest.mark.parametrize("how", ["", "CASCADE"])
def test_dropping_a_database_link_leaves_its_target(
    lakemoor: Lakemoor, glue: FakeGlue, target: Table, how: str
) -> None:
    assert "linked" not in lakemoor.column(glue.attach(), f"DROP SCHEMA glue.linked {how}", "SHOW SCHEMAS FROM glue")
    assert ids_in(target) == [1, 2]


@pytest.mark.usefixtures("target")
def test_a_link_may_lead_to_a_link(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    link_table(glue, "second", to="link")
    assert lakemoor.column(glue.attach(), "SELECT sum(id) FROM glue.s.second") == [3]


def test_a_loop_of_table_links_is_an_error_only_for_them(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    write(glue.catalog, "s.orders", ids([1]))
    link_table(glue, "ping", to="pong")
    link_table(glue, "pong", to="ping")
    lakemoor.run(glue.attach(), "SELECT * FROM glue.s.ping").failed("ping", "link")
    assert "orders" in lakemoor.column(glue.attach(), "SHOW TABLES FROM glue.s")


def test_a_loop_of_database_links_is_an_error_only_for_them(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    write(glue.catalog, "s.orders", ids([1]))
    for name, to in (("ping", "pong"), ("pong", "ping")):
        glue.put_database({"Name": name, "TargetDatabase": {"CatalogId": ACCOUNT, "DatabaseName": to}})
    lakemoor.run(glue.attach(), "SHOW TABLES FROM glue.ping").failed("ping", "link")
    outcome = lakemoor.run(glue.attach(), TABLES).succeeded()
    assert first_column(outcome.results[-1]) == ["orders"]
    assert "ping" in outcome.stderr


def test_a_link_to_nothing_does_not_break_a_listing(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    write(glue.catalog, "s.orders", ids([1]))
    link_table(glue, "dangling", to="gone")
    glue.put_database({"Name": "unshared", "TargetDatabase": {"CatalogId": PARTNER, "DatabaseName": "gone"}})
    assert "orders" in lakemoor.column(glue.attach(), TABLES)
    lakemoor.run(glue.attach(), "SELECT * FROM glue.s.dangling").failed("dangling")
