"""What a run lists and records."""

from pathlib import Path

import pyarrow as pa
import pytest

from bench import rest_catalog
from tests.registered.api import Api, Catalog, changes, started
from tests.registered.clock import moment
from tests.registered.upstream import BROKEN, FORBIDDEN, IN_REPAIR, Upstream
from tests.server.callers import Caller
from tests.server.wire import PROTOCOLS
from tests.support.connection import Connection
from tests.support.fake_rest import error
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, eventually
from tests.support.server import Reply


def test_a_run_records_what_was_added_dropped_and_changed(c: Catalog, upstream: Upstream) -> None:
    upstream.add("s.dropped", "s.wider", "s.retyped", "old.a")
    c.refresh()
    upstream.add("s.added", "new.b")
    upstream.add_column("s.wider", "note")
    for table in ("s.dropped", "old.a", "s.retyped"):
        upstream.catalog.drop_table(table)
    upstream.catalog.drop_namespace("old")
    upstream.catalog.create_table("s.retyped", pa.schema([("id", pa.string())]))
    upstream.table.append(ids([3]))

    run = c.refresh()
    assert changes(run) == {
        "added": ["new.b", "s.added"],
        "dropped": ["old.a", "s.dropped"],
        "changed": ["s.retyped", "s.wider"],
        "added_schemas": ["new"],
        "dropped_schemas": ["old"],
    }
    assert run["counts"] == {"added": 2, "dropped": 2, "changed": 2}
    assert (run["trigger"], run["user"], run["warnings"], run["error"]) == ("manual", "admin", [], None)
    assert (c.schemas(), c.tables()) == (["new", "s"], ["added", "retyped", "t", "wider"])
    assert c.columns("wider") == ["id", "note"]
    assert changes(c.refresh()) == {}


def test_chosen_schemas_and_those_within_them_are_refreshed(c: Catalog, upstream: Upstream) -> None:
    upstream.add("eu.a", "eu.north.b", "europe.c", "gone.d")
    c.refresh()
    upstream.add("eu.a2", "eu.north.b2", "europe.c2", "s.t2", "fresh.e")
    upstream.catalog.drop_table("gone.d")
    upstream.catalog.drop_namespace("gone")
    upstream.requests.clear()

    run = c.refresh("eu")
    assert (run["schemas"], changes(run)) == (["eu"], {"added": ["eu.a2", "eu.north.b2"]})
    assert all("/namespaces/eu" in request.path for request in upstream.received("load_table"))
    assert (c.tables("europe"), c.tables(), c.tables("gone")) == (["c"], ["t"], ["d"])

    c.api.run(f"REFRESH CATALOG {c} SCHEMAS (fresh, gone)")
    expected = {"added": ["fresh.e"], "dropped": ["gone.d"], "added_schemas": ["fresh"], "dropped_schemas": ["gone"]}
    assert changes(c.runs()[0]) == expected


def test_a_misspelt_schema_is_reported(c: Catalog) -> None:
    reply = c.api.send(f"POST {c.path}/refresh", {"schemas": ["absent"]})
    run = c.settle(2) if reply.ok else {}
    assert "absent" in (f"{run['warnings']} {run['error']}" if run else reply.text)
    assert c.schemas() == ["s"]


def test_a_refresh_does_not_reach_beyond_the_catalogs_schemas(api: Api, upstream: Upstream) -> None:
    upstream.add("hidden.a")
    catalog = api.register(upstream.definition(), schemas=["s"])
    api.http.post(f"REFRESH CATALOG {catalog} SCHEMAS (hidden)")
    assert catalog.schemas() == ["s"]
    assert [request.path for _, request in upstream.requests if "/hidden/" in request.path] == []


def test_progress_shows_while_it_runs(c: Catalog, upstream: Upstream) -> None:
    upstream.add("eu.a", "eu.slow")
    with upstream.holding("load_table", "/slow") as until_reached:
        assert c.start_refresh()["status"] == "refreshing"
        until_reached()
        eventually(lambda: c.runs()[0]["progress"]["tables_done"] == 2)
        run, shown = c.runs()[0], c.get()
        assert (run["status"], run["finished_at"]) == ("running", None)
        assert (run["progress"]["schemas"], run["progress"]["tables"]) == (2, 3)
        assert (shown["status"], shown["last_refresh"]["progress"]) == ("refreshing", run["progress"])
        assert shown["snapshot"]["tables"] == 1
    assert c.settle(2)["progress"] == {"schemas": 2, "schemas_done": 2, "tables": 3, "tables_done": 3}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_statement_waits_for_its_run(c: Catalog, upstream: Upstream, protocol: str) -> None:
    session = Caller(c.api.server, protocol, "admin", ADMIN)
    upstream.add("s.u")
    assert session.column(f"REFRESH CATALOG {c}", f"SHOW TABLES FROM {c}.s") == ["t", "u"]
    upstream.go_down()
    session.fails(f"REFRESH CATALOG {c}", "in repair")
    runs = [(run["trigger"], run["user"], run["status"]) for run in c.runs()[:-1]]
    assert runs == [("manual", "admin", "failed"), ("manual", "admin", "succeeded")]


def test_a_denied_schema_is_a_warning(c: Catalog, upstream: Upstream) -> None:
    upstream.add("closed.a", "s.u")
    upstream.override("/closed/tables", FORBIDDEN)
    run = c.refresh()
    assert [("closed" in warning, "ask the owner" in warning) for warning in run["warnings"]] == [(True, True)]
    assert (run["changes"]["added"], c.get()["status"]) == (["s.u"], "ready")
    assert c.api.column(f"SELECT table_name FROM {c}.information_schema.tables ORDER BY 1") == ["t", "u"]


@pytest.mark.parametrize(
    "reply",
    [BROKEN, FORBIDDEN, error(500, "RuntimeIOException", "cannot read its metadata", **{"Retry-After": "0"})],
    ids=["unreadable", "denied", "server-error"],
)
def test_a_broken_table_is_a_warning(c: Catalog, upstream: Upstream, reply: Reply) -> None:
    upstream.add("s.broken", "s.u")
    upstream.override("/tables/broken", reply)
    assert ["broken" in warning for warning in c.refresh()["warnings"]] == [True]
    assert (c.tables(), c.columns("broken"), c.columns("u")) == (["broken", "t", "u"], [], ["id"])
    assert c.get()["status"] == "ready"
    upstream.recover()
    assert (c.refresh()["warnings"], c.columns("broken")) == ([], ["id"])


def test_a_table_that_is_dropped_during_the_run_does_not_fail_it(c: Catalog, upstream: Upstream) -> None:
    upstream.add("s.brief")
    with upstream.holding("list_tables") as until_reached:
        c.start_refresh()
        until_reached()
        upstream.catalog.drop_table("s.brief")
    assert (c.settle(2)["status"], c.tables()) == ("succeeded", ["t"])


@pytest.mark.parametrize("operation", ["list_namespaces", "list_tables", "load_table"])
def test_an_outage_fails_the_run_and_the_snapshot_stays(c: Catalog, upstream: Upstream, operation: str) -> None:
    snapshot = c.get()["snapshot"]
    upstream.add("eu.a", "s.u")
    upstream.intercept(operation, lambda *_: upstream.go_down() or IN_REPAIR, times=1)
    run = c.refresh(outcome="failed")
    assert "in repair" in run["error"] and moment(run["started_at"]) <= moment(run["finished_at"])
    assert (c.get()["snapshot"], c.schemas(), c.tables()) == (snapshot, ["s"], ["t"])
    upstream.recover()
    assert c.refresh()["changes"]["added"] == ["eu.a", "s.u"]


def test_a_large_catalog_is_counted_in_full_but_named_in_part(lakemoor: Lakemoor) -> None:
    with (
        rest_catalog.serve(rest_catalog.make_tables(1100), latency=0) as crowded,
        started(lakemoor, Connection("iceberg_rest", crowded.url).toml("lake")) as api,
    ):
        run = Catalog(api, "lake").refresh()
        assert (len(run["changes"]["added"]), run["counts"]["added"]) == (1000, 1100)
        assert api.column("SELECT count(*) FROM lake.information_schema.columns") == [1100 * 12]
        search = {"catalog": "lake", "text": "table"}
        for limit, expected in (({}, 100), ({"limit": 1000}, 1000)):
            found = api.call("POST /search", search | limit)
            assert (len(found["items"]), found["has_more"]) == (expected, True)
        reply = api.send("POST /search", search | {"limit": 1001})
        assert reply.status_code == 400 or len(reply.json()["items"]) == 1000


def test_the_last_hundred_runs_are_kept(api: Api, tmp_path: Path) -> None:
    catalog = api.register({"type": "sqlite", "location": str(tmp_path)})
    for _ in range(101):
        api.run(f"REFRESH CATALOG {catalog}")
    runs = catalog.runs()
    starts = [moment(run["started_at"]) for run in runs]
    assert (len({run["id"] for run in runs}), starts) == (100, sorted(starts, reverse=True))
    assert catalog.triggers() == ["manual"] * 100
