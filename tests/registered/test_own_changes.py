"""What is created or dropped through the server is listed at once, for every session."""

import pytest

from tests.registered.api import Api, Catalog, started
from tests.registered.upstream import FORBIDDEN, Upstream
from tests.support.lakemoor import Lakemoor


def make_changes(catalog: Catalog) -> None:
    for sql in (
        "CREATE SCHEMA {c}.fresh",
        "CREATE TABLE {c}.fresh.made (a INT, b VARCHAR)",
        "CREATE TABLE {c}.s.copied AS SELECT id AS n FROM {c}.s.t",
        "DROP TABLE {c}.old.a",
        "DROP SCHEMA {c}.old",
        "DROP TABLE {c}.s.remade",
        "CREATE TABLE {c}.s.remade (other INT)",
    ):
        catalog.api.run(sql.format(c=catalog))


def assert_lists_the_changes(catalog: Catalog) -> None:
    assert (catalog.schemas(), catalog.tables()) == (["fresh", "s"], ["copied", "remade", "t"])
    assert [catalog.columns(table) for table in ("made", "copied", "remade", "a")] == [["a", "b"], ["n"], ["other"], []]
    found = catalog.api.call("POST /search", {"catalog": catalog.id, "text": "fresh.ma"})["items"]
    assert [item["name"] for item in found] == ["made"]


@pytest.fixture(autouse=True)
def _tables_to_drop(upstream: Upstream) -> None:
    upstream.add("old.a", "s.remade")


def test_they_show_without_a_refresh(c: Catalog, ana: Api, upstream: Upstream) -> None:
    upstream.add("s.by_another")
    make_changes(c)
    assert_lists_the_changes(Catalog(ana, c.id))
    assert len(c.runs()) == 1


@pytest.mark.parametrize(
    ("operation", "path"), [("list_namespaces", ""), ("list_tables", "/s/tables"), ("load_table", "/remade")]
)
def test_a_run_that_began_earlier_does_not_undo_them(c: Catalog, upstream: Upstream, operation: str, path: str) -> None:
    with upstream.holding(operation, path) as until_reached:
        c.start_refresh()
        until_reached()
        make_changes(c)
        assert_lists_the_changes(c)
    assert c.settle(2)["status"] == "succeeded"
    assert_lists_the_changes(c)


def test_the_first_run_does_not_undo_them(api: Api, upstream: Upstream) -> None:
    with upstream.holding("load_table", "/tables/t") as until_reached:
        catalog = api.create(upstream.definition())
        until_reached()
        make_changes(catalog)
    assert catalog.settle()["status"] == "succeeded"
    assert_lists_the_changes(catalog)


def test_they_outlast_a_restart(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        make_changes(catalog := api.register(upstream.definition()))
    with started(lakemoor) as api:
        assert_lists_the_changes(Catalog(api, catalog.id))


def test_a_later_run_overrules_them(c: Catalog, upstream: Upstream) -> None:
    c.api.run(f"CREATE TABLE {c}.s.brief (id INT)")
    c.api.run(f"DROP TABLE {c}.s.remade")
    upstream.catalog.drop_table("s.brief")
    upstream.add("s.remade")
    c.refresh()
    assert c.tables() == ["remade", "t"]


def test_a_change_that_failed_does_not_show(c: Catalog, upstream: Upstream) -> None:
    for operation in ("create_table", "drop_table"):
        upstream.intercept(operation, lambda *_: FORBIDDEN)
    for sql in (f"CREATE TABLE {c}.s.refused (id INT)", f"DROP TABLE {c}.s.t"):
        c.api.http.fails(sql, "ask the owner")
    assert c.tables() == ["remade", "t"]
