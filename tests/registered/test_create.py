"""The connection test, and registering a catalog."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registered.api import Api, Catalog, changes, started
from tests.registered.clock import distant, moment, now
from tests.registered.upstream import FORBIDDEN, IN_REPAIR, Upstream
from tests.support.connection import toml_table
from tests.support.fake_rest import error
from tests.support.lake import local
from tests.support.lakemoor import Lakemoor

# The end of the path that fails, its reply, the step that then fails, and the service's words.
FAULTS = {
    "outage": ("", IN_REPAIR, "reach", "in repair"),
    "no-login": ("", error(401, "NotAuthorized", "who are you"), "authenticate", "who are you"),
    "no-grant": ("/namespaces", FORBIDDEN, "list schemas", "ask the owner"),
}


def test_a_test_lists_every_schema_and_saves_nothing(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a", "eu.north.b")
    test = api.call("POST /catalogs/test", upstream.definition())
    assert (test["ok"], sorted(test["schemas"])) == (True, ["eu", "eu.north", "s"])
    assert all(step["ok"] and step["message"] for step in test["steps"])
    assert {request.method for _, request in upstream.requests} == {"GET"}
    assert api.ids() == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_test_gives_its_cause_and_nothing_is_created(api: Api, upstream: Upstream, fault: str) -> None:
    path, reply, step, words = FAULTS[fault]
    upstream.override(path, reply)
    test = api.call("POST /catalogs/test", upstream.definition())
    *passed, last = test["steps"]
    assert (test["ok"], test["schemas"], last["name"], last["ok"]) == (False, [], step, False)
    assert words in last["message"] and all(each["ok"] for each in passed)

    api.refused("POST /catalogs", upstream.definition() | {"name": "lake"}, 422, step, words)
    assert api.ids() == []
    api.http.fails("SHOW SCHEMAS FROM lake", "unknown catalog")


def test_a_metastore_that_is_not_there(api: Api, dead_url: str) -> None:
    address = dead_url.removeprefix("http://")
    (step,) = api.call("POST /catalogs/test", {"type": "hms", "location": address})["steps"]
    assert (step["name"], step["ok"], address in step["message"]) == ("reach", False, True)


def test_files_that_cannot_be_read_fail_the_test(api: Api, upstream: Upstream) -> None:
    local(upstream.table.metadata_location).unlink()
    folder = str(local(upstream.table.location()).parents[2])
    api.refused("POST /catalogs", {"name": "lake", "type": "sqlite", "location": folder}, 422, "read table metadata")


def test_a_new_catalog_has_every_field_and_a_first_run(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a", "us.b")
    upstream.tokens, start, schedule = {"my-token"}, now().replace(microsecond=0), distant()
    definition = upstream.definition(warehouse="sales", token="my-token")
    catalog = api.register(definition, name="Partner Lake", schemas=["eu", "s"], refresh=schedule)

    shown, (run,) = catalog.get(), catalog.runs()
    expected = {
        "id": "partner-lake",
        "name": "Partner Lake",
        "type": "iceberg_rest",
        "origin": "registered",
        "location": upstream.url,
        "options": {"warehouse": "sales"},
        "credentials": ["token"],
        "schemas": ["eu", "s"],
        "status": "ready",
        "error": None,
    }
    assert {key: shown[key] for key in expected} == expected
    assert api.call("GET /catalogs") == [shown]
    assert shown["refresh"]["cron"] == schedule["cron"]
    assert (shown["snapshot"]["schemas"], shown["snapshot"]["tables"]) == (2, 2)
    assert start <= moment(shown["snapshot"]["taken_at"]) <= now() < moment(shown["next_refresh"])

    assert (run["trigger"], run["user"], run["schemas"], run["error"]) == ("create", "admin", None, None)
    assert start <= moment(run["started_at"]) <= moment(run["finished_at"]) <= now()
    assert changes(run) == {"added": ["eu.a", "s.t"], "added_schemas": ["eu", "s"]}
    assert {key: shown["last_refresh"][key] for key in ("id", "counts")} == {"id": run["id"], "counts": run["counts"]}
    assert changes(shown["last_refresh"]) == {}


def test_what_is_left_out_is_null(c: Catalog) -> None:
    shown = c.get()
    assert [shown[key] for key in ("schemas", "refresh", "next_refresh", "credentials")] == [None, None, None, []]


def test_open_sessions_read_it_before_its_first_refresh_ends(api: Api, ana: Api, upstream: Upstream) -> None:
    upstream.add("z.late")
    ana.run("SELECT 1")
    with upstream.holding("list_tables", "/z/tables") as until_reached:
        catalog = api.create(upstream.definition())
        until_reached()
        assert (catalog.get()["status"], catalog.get()["snapshot"]) == ("refreshing", None)
        assert ana.column(catalog.query()) == [1, 2]
        listing = ana.run(f"SHOW TABLES FROM {catalog}.s")
        assert (listing.values, listing.from_snapshot) == (["t"], False)
    (row,) = (row for row in ana.http.rows("SHOW CATALOGS") if row["origin"] == "registered")
    assert (row["name"], row["type"]) == (catalog.get()["name"], "iceberg_rest")


def test_schemas_that_were_not_chosen_are_out_of_reach(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a", "eu.north.b")
    catalog = api.register(upstream.definition(), schemas=["eu"])
    assert catalog.schemas() == ["eu", "eu.north"]
    assert catalog.unreadable()["kind"] == "not_found"


def test_a_chosen_schema_must_exist(api: Api, upstream: Upstream) -> None:
    api.refused("POST /catalogs", upstream.definition() | {"name": "lake", "schemas": ["s", "absent"]}, 400, "absent")


def test_read_only_is_kept(api: Api, upstream: Upstream) -> None:
    catalog = api.register(upstream.definition(read_only=True))
    api.http.fails(f"INSERT INTO {catalog}.s.t VALUES (3)", "read-only")


def test_keys_ignore_case_and_hyphens(api: Api, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    catalog = api.register(upstream.definition(**{"TOKEN": "my-token", "Read-Only": "true"}))
    assert (catalog.get()["credentials"], list(catalog.get()["options"])) == (["token"], ["read_only"])


def test_of_two_that_race_for_a_name_one_wins(api: Api, upstream: Upstream, elsewhere: Upstream) -> None:
    with ThreadPoolExecutor(1) as pool:
        with upstream.holding("list_namespaces") as until_reached:
            first = pool.submit(Api(api.server).send, "POST /catalogs", upstream.definition() | {"name": "My Lake"})
            until_reached()
            second = api.send("POST /catalogs", elsewhere.definition() | {"name": "my_lake"})
        replies = {reply.status_code: reply.json() for reply in (first.result(), second)}
    assert sorted(replies) == [201, 409]
    assert [each["location"] for each in api.call("GET /catalogs")] == [replies[201]["location"]]


def test_a_shared_secret_serves_within_its_scope(lakemoor: Lakemoor, upstream: Upstream, elsewhere: Upstream) -> None:
    upstream.tokens = {"shared-token"}
    secret = toml_table("secrets.login", {"type": "bearer", "token": "shared-token", "scope": f"{upstream.url}/"})
    with started(lakemoor, secret) as api:
        catalog = api.register(upstream.definition(secret="login"))
        assert (catalog.get()["options"], catalog.read().values) == ({"secret": "login"}, [1, 2])
        for reply in (
            api.send("POST /catalogs", elsewhere.definition(secret="login") | {"name": "other"}),
            api.send(f"PATCH {catalog.path}", {"location": elsewhere.url}),
        ):
            assert (reply.ok, "scope" in reply.text) == (False, True), reply.text
    assert "shared-token" not in elsewhere.bearers()


def test_a_sessions_own_secret_cannot_be_named(api: Api, upstream: Upstream) -> None:
    api.run("CREATE SECRET mine (TYPE bearer, TOKEN 'my-token')")
    reply = api.send("POST /catalogs", upstream.definition(secret="mine") | {"name": "lake"})
    assert (reply.status_code in (400, 422), "not found" in reply.text) == (True, True), reply.text
