"""An outage never brings back what the catalog has denied, or said to be gone."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.registered.api import Api, Catalog, started, tells_age
from tests.registered.clock import distant
from tests.registered.upstream import FORBIDDEN, IN_REPAIR, SLOW, Upstream, after
from tests.support.fake_rest import error
from tests.support.lakemoor import Lakemoor
from tests.support.served import eventually
from tests.support.server import Reply, Request

DENIALS = {"403": FORBIDDEN, "401": error(401, "NotAuthorizedException", "ask the owner")}


@pytest.mark.parametrize("denial", DENIALS)
def test_a_denial_is_no_outage_and_outlasts_one(scheduled: Catalog, upstream: Upstream, denial: str) -> None:
    upstream.override("/tables/t", DENIALS[denial])
    scheduled.unreadable("ask the owner")
    scheduled.api.http.fails(f"DESCRIBE {scheduled}.s.t", "ask the owner")
    upstream.go_down()
    scheduled.unreadable("in repair")
    upstream.recover()
    scheduled.refresh()
    upstream.go_down()
    scheduled.serves_snapshot([1, 2])


def test_a_denial_outlasts_a_restart_and_covers_one_table(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.add("s.open")
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(), refresh=distant())
        upstream.override("/tables/t", FORBIDDEN)
        catalog.unreadable("ask the owner")
    upstream.go_down()
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        catalog.unreadable("in repair")
        catalog.serves_snapshot([], "s.open")


def test_nothing_is_served_after_a_refresh_was_denied(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.override("", FORBIDDEN)
    scheduled.refresh(outcome="failed")
    upstream.go_down()
    scheduled.refresh(outcome="failed")
    scheduled.unreadable("in repair")


@pytest.mark.parametrize("by", ["another-client", "this-server"])
def test_a_table_that_is_known_to_be_gone_stays_gone(scheduled: Catalog, upstream: Upstream, by: str) -> None:
    if by == "this-server":
        scheduled.api.run(f"DROP TABLE {scheduled}.s.t")
    else:
        upstream.catalog.drop_table("s.t")
        assert scheduled.unreadable()["kind"] == "not_found"
    upstream.go_down()
    scheduled.unreadable("in repair")


def test_a_table_that_was_made_anew_does_not_give_its_old_rows(scheduled: Catalog, upstream: Upstream) -> None:
    scheduled.api.run(f"DROP TABLE {scheduled}.s.t")
    scheduled.api.run(f"CREATE TABLE {scheduled}.s.t AS SELECT 7 AS id")
    upstream.go_down()
    reply = scheduled.api.http.post(scheduled.query())
    assert reply.json()["rows"] == [[7]] if reply.ok else "in repair" in reply.text


def test_a_denial_during_a_run_is_not_forgotten_when_that_ends(scheduled: Catalog, upstream: Upstream) -> None:
    with upstream.holding("load_table") as until_reached:
        scheduled.start_refresh()
        until_reached()
        upstream.override("/tables/t", FORBIDDEN)
        scheduled.unreadable("ask the owner")
    scheduled.settle(2)
    upstream.go_down()
    scheduled.unreadable("in repair")


@pytest.mark.parametrize("path", ["/tables/t", "/s/tables"], ids=["table", "schema"])
def test_what_a_run_was_denied_is_not_served(scheduled: Catalog, upstream: Upstream, path: str) -> None:
    upstream.override(path, FORBIDDEN)
    assert scheduled.refresh()["warnings"]
    upstream.go_down()
    scheduled.unreadable("in repair")


def test_a_denial_in_a_run_that_then_fails_is_remembered(scheduled: Catalog, upstream: Upstream) -> None:
    def deny_one_and_go_down(request: Request, _: object) -> Reply:
        if request.path.endswith("/t"):
            return FORBIDDEN
        eventually(lambda: "ask the owner" in Catalog(watcher, scheduled.id).log())
        upstream.go_down()
        return IN_REPAIR

    watcher = Api(scheduled.api.server)
    upstream.add("s.u")
    upstream.intercept("load_table", deny_one_and_go_down)
    scheduled.refresh(outcome="failed")
    scheduled.unreadable("in repair")


def test_a_table_that_is_denied_before_its_first_snapshot_is_not_served(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.add("s.new")
    with upstream.holding("load_table", "/tables/new") as until_reached:
        scheduled.start_refresh()
        until_reached()
        upstream.override("/tables/new", FORBIDDEN)
        scheduled.unreadable("ask the owner", table="s.new")
    scheduled.settle(2)
    upstream.go_down()
    scheduled.unreadable("in repair", table="s.new")


def test_a_denied_schema_needs_no_metastore_to_be_left_out(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.add("eu.a")
    scheduled.refresh()
    upstream.override("/eu/tables", FORBIDDEN)
    scheduled.refresh()
    upstream.go_down()
    upstream.requests.clear()
    listing = scheduled.api.run(f"SELECT table_name FROM {scheduled}.information_schema.tables")
    found = scheduled.api.call("POST /search", {"catalog": scheduled.id, "text": "."})["items"]
    assert (listing.values, [item["name"] for item in found], upstream.requests) == (["t"], ["t"], [])
    assert any("eu" in notice and not tells_age(notice) for notice in listing.notices)


def test_a_metastore_that_comes_back_slowly_is_heard(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    scheduled.serves_snapshot([1, 2])
    upstream.intercept("load_table", after(SLOW, FORBIDDEN))
    upstream.recover()
    eventually(lambda: not scheduled.api.http.post(scheduled.query()).ok)
    upstream.go_down()
    scheduled.unreadable("in repair")


def test_a_drop_that_ends_after_an_edit_is_remembered(scheduled: Catalog, upstream: Upstream) -> None:
    with ThreadPoolExecutor(1) as pool:
        with upstream.holding("drop_table") as until_reached:
            dropping = pool.submit(Api(scheduled.api.server).run, f"DROP TABLE {scheduled}.s.t")
            until_reached()
            scheduled.edit(refresh=distant(max_snapshot_age="1h"))
        dropping.result()
    upstream.go_down()
    assert scheduled.tables() == []
    scheduled.unreadable("in repair")


def test_a_schema_that_was_made_anew_has_none_of_its_old_tables(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.catalog.drop_table("s.t")
    upstream.catalog.drop_namespace("s")
    scheduled.api.run(f"CREATE SCHEMA {scheduled}.s")
    upstream.go_down()
    assert scheduled.tables() == []
    scheduled.unreadable("in repair")
