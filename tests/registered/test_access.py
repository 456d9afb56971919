"""Who may call each route, and the description of the routes."""

import http.client
import re
import time
from collections.abc import Iterator
from contextlib import closing

from tests.registered.api import Api, Catalog
from tests.registered.upstream import Upstream
from tests.server.callers import new_address
from tests.support.lakemoor import TIMEOUT
from tests.support.served import BOB, Served

FOR_ADMINS = [
    "GET /catalog-types",
    "POST /catalogs/test",
    "POST /catalogs",
    "GET /catalogs",
    "GET /catalogs/{id}",
    "PATCH /catalogs/{id}",
    "POST /catalogs/{id}/test",
    "DELETE /catalogs/{id}",
    "POST /catalogs/{id}/refresh",
    "GET /catalogs/{id}/refreshes",
    "GET /catalogs/{id}/log",
    "POST /schedules/preview",
]
FOR_USERS = ["GET /me", "POST /browse", "POST /search", "POST /complete"]


def status_with(server: Served, route: str, headers: dict[str, str]) -> int:
    """From a new address, since each failed login slows the next from the same one."""
    method, path = route.split(" ")
    with closing(http.client.HTTPConnection("127.0.0.1", server.http_port, TIMEOUT, (new_address(), 0))) as connection:
        connection.request(method, f"/api/v1{path}", "{}", headers)
        return connection.getresponse().status


def test_every_route_needs_a_login(server: Served, c: Catalog) -> None:
    # A browser would send a cookie for any site that asks.
    cookie = {"Cookie": f"token={server.admin_token}"}
    statuses = {route: status_with(server, route.format(id=c.id), cookie) for route in FOR_ADMINS + FOR_USERS}
    assert statuses == dict.fromkeys(FOR_ADMINS + FOR_USERS, 401)
    assert status_with(server, f"DELETE {c.path}", {"Authorization": "Bearer wrong"}) == 401
    assert len(c.runs()) == 1


def test_only_admins_manage_catalogs(api: Api, ana: Api, c: Catalog, upstream: Upstream) -> None:
    before = api.call("GET /catalogs")
    upstream.requests.clear()
    for route in FOR_ADMINS:
        body = None if route.startswith("GET") else upstream.definition() | {"name": "hers"}
        for each in (c.id, "absent"):
            ana.refused(route.format(id=each), body, 403)
    for statement in ("REFRESH", "TEST"):
        assert ana.http.fails(f"{statement} CATALOG {c}")["kind"] == "denied"
    assert ana.http.fails(f"INSERT INTO {c}.s.t VALUES (3)")["kind"] == "denied"
    assert (api.call("GET /catalogs"), upstream.counts()["commit"], len(c.runs())) == (before, 0, 1)


def test_a_refusal_leaves_the_connection_usable_or_says_that_it_closes(server: Served) -> None:
    def late_body() -> Iterator[bytes]:
        time.sleep(0.2)
        yield b"{}"

    login = {"Authorization": f"Bearer {BOB}"}
    with closing(http.client.HTTPConnection("127.0.0.1", server.http_port, TIMEOUT)) as connection:
        connection.request("POST", "/api/v1/catalogs", late_body(), login | {"Content-Length": "2"})
        with connection.getresponse() as refusal:
            assert (refusal.status, b"denied" in refusal.read()) == (403, True)
        connection.request("GET", "/api/v1/me", headers=login)
        assert connection.getresponse().status == 200


def test_each_change_is_audited(api: Api, c: Catalog) -> None:
    c.edit(options={"read_only": True})
    c.refresh()
    c.delete()
    records = [record for record in api.server.log() if record["target"] == "audit" and record.get("catalog")]
    actions = [(record["user"], record["action"]) for record in records if record["catalog"] == str(c)]
    assert actions == [("admin", f"{action}_catalog") for action in ("create", "edit", "refresh", "delete")]


def test_me(api: Api, ana: Api) -> None:
    assert api.call("GET /me") == {"name": "admin", "roles": ["admin"], "is_admin": True}
    assert ana.call("GET /me") == {"name": "ana", "roles": ["analyst"], "is_admin": False}
    assert Api(api.server, BOB).call("GET /me") == {"name": "bob", "roles": [], "is_admin": False}


def test_no_cookie_is_set_and_no_other_origin_is_allowed(api: Api) -> None:
    asking = {"Origin": "https://other.example", "Access-Control-Request-Method": "POST"}
    for method in ("OPTIONS", "GET"):
        headers = api.http.request(method, "/api/v1/catalogs", headers=asking).headers
        assert [name for name in headers if name.lower().startswith(("access-control-allow", "set-cookie"))] == []


def test_the_description_has_every_route_and_no_loose_reference(server: Served) -> None:
    reply = server.http(None).request("GET", "/api/openapi.json")
    described = reply.json()
    routes = {f"{method.upper()} {path}" for path, methods in described["paths"].items() for method in methods}
    assert {route.replace(" ", " /api/v1") for route in FOR_ADMINS + FOR_USERS} <= routes
    for section, name in re.findall(r'"#/components/(\w+)/(\w+)"', reply.text):
        assert name in described["components"][section]


def test_the_description_has_every_field_of_a_catalog_and_a_run(api: Api, c: Catalog) -> None:
    described, (run,) = api.http.request("GET", "/api/openapi.json").text, c.runs()
    fields = {*c.get(), *c.get()["snapshot"], *run, *run["progress"], *run["changes"]}
    assert [field for field in fields if f'"{field}"' not in described] == []
