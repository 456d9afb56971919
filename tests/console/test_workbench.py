"""The editor, the tree, the plan and the recent queries."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from bench import rest_catalog
from tests.console.driver import Console
from tests.server.probes import audit, computing, until_running
from tests.support.fake_rest import FakeRest, refuse
from tests.support.lake import ids, write
from tests.support.served import ADMIN, BOB, Served


def test_the_statement_at_the_cursor_runs_or_else_the_selection(workbench: Console) -> None:
    workbench.write("SELECT 'a;''b' /* ; */;\n-- the second; and last\nSELECT 20 + 2")
    workbench.editor.press("ControlOrMeta+Enter")
    expect(workbench.cells).to_have_text(["22"])
    for key in ["ControlOrMeta+Home", "ControlOrMeta+Enter"]:
        workbench.editor.press(key)
    expect(workbench.cells).to_have_text(["a;'b"])
    for key in ["ControlOrMeta+End", *["ArrowLeft"] * 4, "Shift+Home", "ControlOrMeta+Enter"]:
        workbench.editor.press(key)
    expect(workbench.cells).to_have_text(["20"])


def test_all_statements_run_in_one_session_up_to_the_first_error(workbench: Console) -> None:
    workbench.run("USE home.city;\nSELECT id FROM stations;\nSELECT 1; SELECT '🚲', nothing FROM stations;\nSELECT 4")
    expect(workbench.alert).to_contain_text("nothing")
    expect(workbench.editor.locator(".cm-mistake")).to_have_text("nothing")
    expect(workbench.output.get_by_role("button", name="Line 3")).to_be_visible()
    expect(workbench.field("Statement").get_by_role("option")).to_have_count(4)
    workbench.field("Statement").select_option(index=1)
    expect(workbench.cells).to_have_text(["1"])


def test_names_are_completed(workbench: Console) -> None:
    workbench.write("SELECT 1;\nSELECT  FROM home.city.")
    workbench.editor.press_sequentially("st")
    workbench.page.get_by_role("option", name="stations").click()
    for key in ["Home", *["ArrowRight"] * 7]:
        workbench.editor.press(key)
    workbench.editor.press_sequentially("station_")
    workbench.page.get_by_role("option", name="station_name").click()
    workbench.editor.press("ControlOrMeta+Enter")
    expect(workbench.cells).to_have_text(["Harbour"])


def test_cancel_stops_the_statement_on_the_server(workbench: Console, server: Served) -> None:
    sql = computing()
    workbench.run(f"{sql}; SELECT 2")
    until_running(server, sql, ADMIN)
    workbench.button("Cancel").click()
    expect(workbench.output).to_contain_text("The statement was cancelled")
    assert audit(server, sql)["state"] == "cancelled"


def test_the_plan_is_a_tree(workbench: Console) -> None:
    workbench.write("SELECT * FROM home.city.stations AS s JOIN range(5) AS r (id) USING (id)")
    workbench.button("Explain").click()
    join = workbench.page.get_by_role("button", name="HashJoin")
    expect(join.locator("+ ul > li")).to_have_count(2)
    workbench.button("Explain analyze").click()
    expect(join).to_contain_text("1 row")
    workbench.page.get_by_role("button", name="table=home.city.stations").click()
    expect(workbench.dialog).to_contain_text("files_read = 1")

    workbench.page.keyboard.press("Escape")
    workbench.write("EXPLAIN SELECT nothing")
    workbench.button("Explain").click()
    expect(workbench.editor.locator(".cm-mistake")).to_have_text("nothing")


def test_recent_queries_hide_credentials_and_the_consoles_own(console: Console, server: Served) -> None:
    console.open(server, BOB)
    console.run("CREATE SECRET login (TYPE bearer, TOKEN 'hush-hush'); SELECT 31")
    expect(console.cells).to_have_text(["31"])
    console.write("SELECT 1")
    console.page.get_by_role("tab", name="Recent queries").click()
    statements = console.page.get_by_role("table", name="Recent queries").get_by_role("button")
    expect(statements).to_have_text(["SELECT 31", re.compile("CREATE SECRET login")])
    expect(console.output).not_to_contain_text("hush-hush")
    assert "hush-hush" not in console.page.evaluate("JSON.stringify(sessionStorage)")
    statements.first.click()
    expect(console.editor).to_have_text("SELECT 1;SELECT 31")


def test_the_tree_follows_statements_and_recovers_from_errors(workbench: Console, fake: FakeRest) -> None:
    write(fake.catalog, "s.first", ids([1]))
    workbench.run(f"ATTACH '{fake.url}' AS mine (TYPE iceberg_rest)")
    workbench.node("mine").click()
    fake.intercept("list_tables", refuse(403, "ForbiddenException", "not today"), times=1)
    workbench.node("s").click()
    workbench.tree.get_by_text("not today").click()
    workbench.button("Try again").click()
    expect(workbench.node("first")).to_be_visible()
    workbench.run("CREATE TABLE mine.s.second (id INT); DROP TABLE mine.s.first")
    expect(workbench.node("second")).to_be_visible()
    expect(workbench.node("first")).to_have_count(0)


@pytest.fixture
def large_catalog() -> Iterator[str]:
    """The URL of a catalog with one schema of 5,000 tables. Its event loop cannot share a thread with Playwright's."""
    stack, serving = ExitStack(), rest_catalog.serve(rest_catalog.make_tables(5000, in_a_schema=5000), latency=0)
    with ThreadPoolExecutor(1) as thread:
        yield thread.submit(stack.enter_context, serving).result().url
        thread.submit(stack.close).result()


def test_a_large_schema_is_drawn_only_in_part_and_can_be_searched(workbench: Console, large_catalog: str) -> None:
    workbench.run(f"ATTACH '{large_catalog}' AS large (TYPE iceberg_rest)")
    workbench.node("large").click()
    workbench.node("schema_00000").click()
    expect(workbench.node("table_0000000")).to_be_visible()
    workbench.tree.press("End")
    expect(workbench.node("table_0004999")).to_be_in_viewport()
    assert workbench.tree.get_by_role("treeitem").count() < 50

    workbench.field("Search tables and columns").fill("4321")
    expect(workbench.tree.get_by_role("treeitem")).to_have_text([re.compile("large"), re.compile("table_0004321")])
    workbench.field("Search tables and columns").fill("4321x")
    expect(workbench.tree).to_have_text("Nothing matches")
