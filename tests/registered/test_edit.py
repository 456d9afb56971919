"""`PATCH`: what is merged, what is tested first, and what becomes of the snapshot."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from tests.registered.api import Api, Catalog
from tests.registered.clock import distant
from tests.registered.upstream import Upstream
from tests.support.lake import ids


def test_options_are_merged_key_by_key(api: Api, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    catalog = api.register(upstream.definition(token="my-token", warehouse="a", s3_region="eu-west-1"))
    assert catalog.edit(options={"WAREHOUSE": "b"})["options"] == {"warehouse": "b", "s3_region": "eu-west-1"}
    assert upstream.received("get_config")[-1].query["warehouse"] == "b"
    edited = catalog.edit(options={"s3-region": None, "prefix": None})
    assert (edited["options"], edited["credentials"]) == ({"warehouse": "b"}, ["token"])
    assert catalog.read().values == [1, 2]


def test_what_is_not_named_stays_and_null_removes(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a")
    catalog = api.register(upstream.definition(), schemas=["s"], refresh=distant())
    before = catalog.get()
    assert catalog.edit() == before
    edited = catalog.edit(refresh=None)
    assert (edited["refresh"], edited["next_refresh"], edited["schemas"]) == (None, None, ["s"])
    assert catalog.edit(schemas=None)["schemas"] is None
    assert catalog.schemas() == ["eu", "s"]


def test_sending_a_catalog_back_changes_nothing(api: Api, upstream: Upstream) -> None:
    definition = upstream.definition(token="my-token", warehouse="a", read_only=True, max_staleness="5m")
    catalog = api.register(definition, schemas=["s"], refresh=distant(time_zone="Asia/Tokyo", max_snapshot_age="2days"))
    shown = catalog.get()
    upstream.requests.clear()
    assert catalog.edit(**{key: shown[key] for key in [*definition, "name", "schemas", "refresh"]}) == shown
    assert upstream.requests == []


def test_a_new_choice_of_schemas_holds_at_once(c: Catalog, upstream: Upstream) -> None:
    upstream.add("eu.a")
    c.refresh()
    upstream.go_down()
    c.edit(schemas=["eu"])
    assert c.schemas() == ["eu"]
    assert c.api.column(f"SELECT table_name FROM {c}.information_schema.columns") == ["a"]
    assert c.api.call("POST /search", {"catalog": c.id, "text": "s.t"})["items"] == []
    upstream.recover()
    assert c.unreadable()["kind"] == "not_found"
    c.edit(schemas=["eu", "s"])
    assert (c.schemas(), c.tables()) == (["eu", "s"], ["t"])


def test_some_changes_need_no_metastore(c: Catalog, upstream: Upstream) -> None:
    snapshot = c.get()["snapshot"]
    upstream.go_down()
    upstream.requests.clear()
    for change in ({"name": "renamed"}, {"options": {"read_only": True}}, {"options": {"max_staleness": "1m"}}):
        assert c.edit(**change)["snapshot"] == snapshot
    assert upstream.requests == []
    assert (c.edit(refresh=distant())["snapshot"], c.tables()) == (snapshot, ["t"])


def test_a_first_schedule_starts_a_run_that_serves_outages(c: Catalog, upstream: Upstream) -> None:
    c.edit(refresh=distant())
    c.edit(refresh=distant(time_zone="Asia/Tokyo"))
    upstream.go_down()
    assert (c.triggers(), c.read().values) == (["create", "edit"], [1, 2])


def test_read_only_and_staleness_reach_open_sessions(c: Catalog, upstream: Upstream) -> None:
    insert = f"INSERT INTO {c}.s.t VALUES (3)"
    c.edit(options={"read_only": True, "max_staleness": "1h"})
    c.api.http.fails(insert, "read-only")
    c.read()
    upstream.table.append(ids([4]))
    assert c.read().values == [1, 2]
    c.edit(options={"read_only": None, "max_staleness": None})
    assert c.read().values == [1, 2, 4]
    assert c.api.column(insert) == [1]


def test_a_failed_test_saves_nothing(api: Api, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    catalog = api.register(upstream.definition(token="my-token"))
    catalog.refuses({"name": "renamed", "refresh": distant(), "options": {"token": "wrong"}}, 422, "authenticate")
    catalog.refuses({"options": {"token": None}}, 422, "authenticate")
    assert (catalog.read().values, len(catalog.runs())) == ([1, 2], 1)


def test_a_catalog_is_tested_as_it_is_or_with_changes(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a")
    upstream.tokens = {"my-token"}
    catalog = api.register(upstream.definition(token="my-token"), schemas=["s"])
    before, route = catalog.get(), f"POST {catalog.path}/test"
    for body in (None, {}, {"options": {"warehouse": "other"}}):
        test = api.call(route, body)
        assert (test["ok"], test["schemas"]) == (True, ["eu", "s"])
    test = api.call(route, {"options": {"token": "wrong"}})
    assert (test["ok"], test["steps"][-1]["name"]) == (False, "authenticate")
    assert catalog.get() == before
    assert all(row["ok"] for row in api.http.rows(f"TEST CATALOG {catalog}"))


def test_a_new_credential_reaches_open_sessions(api: Api, ana: Api, upstream: Upstream) -> None:
    catalog = api.register(upstream.definition(token="old-token"))
    ana.run(catalog.query())
    upstream.tokens = {"new-token"}
    catalog.edit(options={"token": "new-token"})
    assert ana.column(catalog.query()) == [1, 2]


def test_a_new_connection_discards_the_snapshot(c: Catalog, upstream: Upstream, elsewhere: Upstream) -> None:
    elsewhere.add("s.other", "z.late")
    elsewhere.table.append(ids([3]))
    c.read()
    with elsewhere.holding("list_tables", "/z/tables") as until_reached:
        assert c.api.call(f"PATCH {c.path}", {"location": elsewhere.url})["snapshot"] is None
        until_reached()
        assert (c.tables(), c.read().values) == (["other", "t"], [1, 2, 3])
    assert c.settle(2)["status"] == "succeeded"
    assert (c.triggers(), c.get()["snapshot"]["tables"]) == (["create", "edit"], 3)


def test_a_run_on_the_old_connection_does_not_become_the_snapshot(
    c: Catalog, upstream: Upstream, elsewhere: Upstream
) -> None:
    elsewhere.add("s.other")
    with upstream.holding("load_table") as until_reached:
        c.start_refresh()
        until_reached()
        c.api.call(f"PATCH {c.path}", {"location": elsewhere.url})
    assert (c.settle(3)["trigger"], c.tables()) == ("edit", ["other", "t"])
    assert "running" not in [run["status"] for run in c.runs()]


def test_a_new_type_starts_from_no_options(api: Api, upstream: Upstream, tmp_path: Path) -> None:
    catalog = api.register(upstream.definition(token="my-token", warehouse="a"))
    edited = catalog.edit(type="sqlite", location=str(tmp_path / "upstream"))
    assert (edited["type"], edited["options"], edited["credentials"]) == ("sqlite", {}, [])
    assert catalog.read().values == [1, 2]


def test_an_edit_that_is_being_tested_does_not_undo_another(c: Catalog, upstream: Upstream) -> None:
    with ThreadPoolExecutor(2) as pool:
        with upstream.holding("list_namespaces") as until_reached:
            slow = pool.submit(Api(c.api.server).send, f"PATCH {c.path}", {"options": {"warehouse": "a"}})
            until_reached()
            quick = pool.submit(Api(c.api.server).send, f"PATCH {c.path}", {"options": {"read_only": True}})
            wait([quick], 0.5)
        replies = {"warehouse": slow.result(), "read_only": quick.result()}
    assert {reply.status_code for reply in replies.values()} in ({200}, {200, 409})
    assert set(c.get()["options"]) == {key for key, reply in replies.items() if reply.ok}
