"""A catalog's status, and its support log."""

from pathlib import Path

from tests.registered.api import Api, Catalog
from tests.registered.upstream import Upstream
from tests.support.fake_hms import Database
from tests.support.relay import Relay
from tests.support.testbed import setting


def test_a_failed_run_is_an_error_until_a_retry_succeeds(c: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    c.refresh(outcome="failed")
    shown = c.get()
    assert (shown["status"], "in repair" in shown["error"]) == ("error", True)
    assert shown["last_refresh"]["status"] == "failed"
    assert c.api.column("SELECT status FROM system.catalogs WHERE origin = 'registered'") == ["error"]
    upstream.recover()
    c.read()
    assert c.get()["status"] == "error"
    c.refresh()
    assert (c.get()["status"], c.get()["error"]) == ("ready", None)
    assert [run["status"] for run in c.runs()] == ["succeeded", "failed", "succeeded"]


def test_a_catalog_that_did_not_answer_is_in_error_until_it_does(c: Catalog, ana: Api, upstream: Upstream) -> None:
    upstream.go_down()
    ana.http.fails(c.query())
    c.tables()
    assert (c.get()["status"], "in repair" in c.get()["error"]) == ("error", True)
    upstream.recover()
    ana.run(c.query())
    assert (c.get()["status"], c.get()["error"]) == ("ready", None)


def test_a_users_mistake_is_not_the_catalogs_error(c: Catalog) -> None:
    c.unreadable(table="s.absent")
    c.api.http.fails(f"SELECT absent FROM {c}.s.t")
    assert c.get()["status"] == "ready"


def test_looking_calls_no_metastore(c: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    upstream.requests.clear()
    c.runs(), c.log(), c.api.run("SHOW CATALOGS"), c.api.call("POST /browse")
    assert ([each["status"] for each in c.api.call("GET /catalogs")], upstream.requests) == (["ready"], [])


def test_the_log_has_settings_runs_and_requests_but_no_header_or_body(api: Api, upstream: Upstream) -> None:
    upstream.add("s.orders", columns=("only_in_a_body",))
    catalog = api.register(upstream.definition(warehouse="sales_warehouse", token="my-token"), name="Partner Lake")
    upstream.go_down()
    catalog.refresh(outcome="failed")
    reply = api.send(f"GET {catalog.path}/log")
    assert reply.headers["Content-Type"].startswith("text/plain")
    settings = ["Partner Lake", "iceberg_rest", upstream.url, "sales_warehouse"]
    for words in [*settings, "succeeded", "failed", "orders", "503", "in repair"]:
        assert words in reply.text
    for words in ("my-token", "Authorization", "Bearer", "only_in_a_body"):
        assert words not in reply.text


def test_the_log_has_only_its_own_catalogs_latest_requests(c: Catalog, upstream: Upstream, elsewhere: Upstream) -> None:
    elsewhere.add("s.foreign")
    c.api.register(elsewhere.definition()).read("s.foreign")
    c.unreadable(table="s.mistyped")
    assert ("mistyped" in c.log(), "foreign" in c.log(), elsewhere.url in c.log()) == (True, False, False)


def test_the_log_of_a_hive_metastore(api: Api, tmp_path: Path) -> None:
    with Database(tmp_path) as database, Relay(setting("HMS")) as relay:
        database.write("orders", 1)
        catalog = api.register({"type": "hms", "location": relay.address}, schemas=[database.name])
        relay.go_down()
        error = catalog.refresh(outcome="failed")["error"]
    assert relay.address in error
    assert all(words in catalog.log() for words in (database.name, error.splitlines()[0]))
