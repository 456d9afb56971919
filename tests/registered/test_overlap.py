"""What happens while a run is under way."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psycopg
import pytest

from tests.registered.api import Api, Catalog, changes
from tests.registered.clock import moment
from tests.registered.upstream import Upstream
from tests.server.probes import until_running
from tests.support.served import ADMIN, ANA


def test_requests_during_a_run_become_one_that_follows(c: Catalog, upstream: Upstream) -> None:
    with upstream.holding("load_table") as until_reached:
        c.start_refresh()
        until_reached()
        upstream.add("eu.a", "us.b", "other.c")
        for schema in ("eu", "us", "eu"):
            c.start_refresh(schema)
        assert [run["status"] for run in c.runs()].count("running") == 1
    last = c.settle(3)
    assert (sorted(last["schemas"]), changes(last)["added"], len(c.runs())) == (["eu", "us"], ["eu.a", "us.b"], 3)
    for later, earlier in pairwise(c.runs()):
        assert moment(earlier["finished_at"]) <= moment(later["started_at"])


def test_a_waiting_request_for_all_schemas_covers_those_for_some(c: Catalog, upstream: Upstream) -> None:
    with upstream.holding("load_table") as until_reached:
        c.start_refresh()
        until_reached()
        upstream.add("eu.a")
        for schemas in (["s"], [], ["s"]):
            c.start_refresh(*schemas)
    assert (c.settle(3)["schemas"], c.schemas()) == (None, ["eu", "s"])


def test_the_statement_waits_for_a_run_that_starts_after_it(c: Catalog, upstream: Upstream) -> None:
    with ThreadPoolExecutor(1) as pool:
        with upstream.holding("load_table") as until_reached:
            c.start_refresh()
            until_reached()
            upstream.add("s.u")
            waiting = pool.submit(Api(c.api.server).run, f"REFRESH CATALOG {c}")
            until_running(c.api.server, f"REFRESH CATALOG {c}", ADMIN)
        waiting.result()
    assert c.tables() == ["t", "u"]


def test_cancelling_the_statement_leaves_the_run_going(c: Catalog, upstream: Upstream) -> None:
    connection = c.api.server.postgres("admin", ADMIN)
    upstream.add("s.u")
    with ThreadPoolExecutor(1) as pool, upstream.holding("load_table") as until_reached:
        waiting = pool.submit(connection.execute, f"REFRESH CATALOG {c}")
        until_reached()
        connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            waiting.result(30)
        assert c.get()["status"] == "refreshing"
    assert (c.settle(2)["status"], c.tables()) == ("succeeded", ["t", "u"])


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
def test_the_statement_ends_when_its_catalog_is_changed(c: Catalog, upstream: Upstream, method: str) -> None:
    with ThreadPoolExecutor(1) as pool:
        with upstream.holding("load_table") as until_reached:
            waiting = pool.submit(Api(c.api.server).http.post, f"REFRESH CATALOG {c}")
            until_reached()
            assert c.api.send(f"{method} {c.path}", {"options": {"warehouse": "other"}}).ok
        assert waiting.result().status_code < 500, waiting.result().text


def test_a_stuck_run_holds_up_nothing_else(c: Catalog, upstream: Upstream, elsewhere: Upstream) -> None:
    upstream.add("a.new", "z.slow")
    with upstream.holding("load_table", "/slow") as until_reached:
        c.start_refresh()
        until_reached()
        assert (c.schemas(), c.read().values, c.read("a.new").values) == (["s"], [1, 2], [])
        assert c.api.register(elsewhere.definition()).tables() == ["t"]
        c.id = c.api.call(f"PATCH {c.path}", {"name": "renamed"})["id"]
    assert (c.settle(2)["status"], c.schemas()) == ("succeeded", ["a", "s", "z"])


def test_no_listing_sees_half_of_a_snapshot_and_no_query_is_disturbed(c: Catalog, upstream: Upstream) -> None:
    schemas, done = ["a", "b", "c", "d"], threading.Event()
    upstream.add(*(f"{schema}.v0" for schema in schemas))
    c.refresh()

    def watch(sql: str) -> set[tuple[object, ...]]:
        session, seen = Api(c.api.server, ANA), set()
        while not done.is_set():
            seen.add(tuple(session.column(sql)))
        return seen | {tuple(session.column(sql))}

    listed = f"SELECT table_name FROM {c}.information_schema.{{}} WHERE table_schema <> 's'"
    with ThreadPoolExecutor(2) as pool:
        listings = pool.submit(watch, f"{listed.format('tables')} UNION ALL {listed.format('columns')}")
        queries = pool.submit(watch, c.query())
        try:
            for version in range(6):
                for schema in schemas:
                    upstream.catalog.rename_table(f"{schema}.v{version}", f"{schema}.v{version + 1}")
                c.refresh()
        finally:
            done.set()
    assert {("v6",) * 8} <= listings.result() <= {(f"v{version}",) * 8 for version in range(7)}
    assert queries.result() == {(1, 2)}
