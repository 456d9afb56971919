"""A catalog that each caller reaches as themselves shares no listing and no rows."""

from collections.abc import Iterator

import pytest

from tests.registered.api import Api, Catalog, Result, changes, started
from tests.registered.clock import distant
from tests.registered.leaks import assert_nowhere
from tests.registered.upstream import Upstream
from tests.support.connection import toml_table
from tests.support.fake_warehouses import bearer
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply, Request

ROLES = {"root": ["admin"], "eve": []}
LOGINS = {name: f"{name}-login-5c1e9a7d30b2f648" for name in ROLES}
TOKENS = {name: f"{name}-catalog-token" for name in ROLES}


@pytest.fixture
def root(lakemoor: Lakemoor, upstream: Upstream) -> Iterator[Api]:
    """An admin, for whom alone the metastore lists `s.payroll`."""

    def list_for_caller(request: Request, _: object) -> Reply:
        names = ["payroll", "t"] if bearer(request) == TOKENS["root"] else ["t"]
        return Reply.json({"identifiers": [{"namespace": ["s"], "name": name} for name in names]})

    upstream.add("s.payroll")
    upstream.tokens = set(TOKENS.values())
    upstream.intercept("list_tables", list_for_caller)
    users = "".join(
        toml_table("[auth.users]", {"name": name, "token": LOGINS[name], "roles": roles, "catalog_token": TOKENS[name]})
        for name, roles in ROLES.items()
    )
    with started(lakemoor, users) as api:
        yield Api(api.server, LOGINS["root"])


def assert_eve_sees_only_hers(catalog: Catalog) -> None:
    eve = Api(catalog.api.server, LOGINS["eve"])
    assert eve.run(f"SHOW TABLES FROM {catalog}.s") == Result(["t"], [])
    assert eve.column(f"SELECT table_name FROM {catalog}.information_schema.columns") == ["t"]
    assert not eve.call("POST /browse", {"catalog": catalog.id, "schema": "s"}).get("snapshot_at")
    eve.call("POST /search", {"catalog": catalog.id, "text": "pay"})
    eve.call("POST /complete", {"before": f"SELECT * FROM {catalog}.s.", "after": ""})
    assert "payroll" not in "".join(eve.heard)


def test_each_caller_has_their_own_listing(root: Api, lakemoor: Lakemoor, upstream: Upstream) -> None:
    catalog = root.register(upstream.definition(auth="session_bearer"))
    root.run(f"REFRESH CATALOG {catalog}")
    assert (changes(catalog.refresh()), catalog.get()["snapshot"]) == ({}, None)
    assert catalog.tables() == ["payroll", "t"]
    root.call("POST /complete", {"before": f"SELECT * FROM {catalog}.s.", "after": ""})
    assert_eve_sees_only_hers(catalog)
    assert upstream.bearers() - {""} == set(TOKENS.values())
    assert_nowhere(root, lakemoor, *TOKENS.values())


def test_a_catalog_that_becomes_per_user_loses_its_snapshot(root: Api, upstream: Upstream) -> None:
    catalog = root.register(upstream.definition(token=TOKENS["root"]))
    assert catalog.edit(options={"token": None, "auth": "session_bearer"})["snapshot"] is None
    assert_eve_sees_only_hers(catalog)


def test_nothing_is_served_in_an_outage(root: Api, upstream: Upstream) -> None:
    catalog = root.register(upstream.definition(auth="session_bearer"))
    # It may refuse the schedule, since nobody's token could run it.
    assert root.send(f"PATCH {catalog.path}", {"refresh": distant()}).status_code in (200, 400)
    catalog.refresh(), catalog.read(), catalog.tables()
    upstream.go_down()
    for sql in (catalog.query(), f"SHOW TABLES FROM {catalog}.s", f"DESCRIBE {catalog}.s.t"):
        root.http.fails(sql, "in repair")
    assert "in repair" in catalog.refresh(outcome="failed")["error"]


def test_one_callers_refusal_is_not_the_catalogs_error(root: Api, upstream: Upstream) -> None:
    catalog = root.register(upstream.definition(auth="session_bearer"))
    upstream.tokens = {TOKENS["root"]}
    Catalog(Api(root.server, LOGINS["eve"]), catalog.id).unreadable("401")
    assert catalog.get()["status"] == "ready"
