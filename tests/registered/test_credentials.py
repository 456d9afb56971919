"""Credentials are stored encrypted, and shown nowhere."""

import base64
import sqlite3
import stat
from contextlib import closing

import pytest

from tests.registered.api import Catalog, started
from tests.registered.clock import distant
from tests.registered.leaks import assert_nowhere
from tests.registered.upstream import Upstream
from tests.support.fake_rest import READS, error
from tests.support.lakemoor import Lakemoor
from tests.support.served import FREE_PORTS
from tests.support.server import Reply, Request

SECRET = "s3cr3t/7d41+c09e"
KEY, OTHER_KEY = "0f3a9c51e7b24d68a1c5f09b3e7d2a46", "b8d2e6f04a1c9357d0e4a8b2c6f1937e"

LOGINS = {
    "token": {"token": SECRET},
    "password": {"username": "etl", "password": SECRET},
    "client_secret": {"client_id": "app", "client_secret": SECRET},
    "session_token": {
        "auth": "sigv4",
        "region": "eu-west-1",
        "access_key_id": "AKIAEXAMPLE",
        "secret_access_key": f"key-{SECRET}",
        "session_token": SECRET,
    },
}
STORAGE = {
    "s3": {"s3_access_key": "id", "s3_secret_key": f"a-{SECRET}", "s3_session_token": f"b-{SECRET}"},
    "oss": {"oss_endpoint": "http://127.0.0.1:1", "oss_access_key": "id", "oss_secret_key": f"c-{SECRET}"},
    "azure-key": {"azure_account": "ours", "azure_access_key": base64.b64encode(SECRET.encode()).decode()},
    "azure-signature": {"azure_account": "ours", "azure_sas_token": f"sig={SECRET}"},
    "azure-client": {"azure_tenant_id": "t", "azure_client_id": "c", "azure_client_secret": SECRET},
}


def echo(request: Request, _: object) -> Reply:
    return error(403, "ForbiddenException", f"not with {request.headers.items()} {request.body.decode()}")


@pytest.mark.parametrize("login", LOGINS)
def test_a_login_is_nowhere_although_the_service_echoes_it(lakemoor: Lakemoor, upstream: Upstream, login: str) -> None:
    definition = upstream.definition(**LOGINS[login])
    with started(lakemoor) as api:
        catalog = api.register(definition)
        assert login in catalog.get()["credentials"]
        upstream.intercept("load_table", echo)
        assert "not with" in catalog.refresh()["warnings"][0]
        catalog.unreadable("not with")
        for operation in ("get_config", "grant_token", *READS):
            upstream.intercept(operation, echo)
        assert "not with" in catalog.refresh(outcome="failed")["error"]
        assert not api.call("POST /catalogs/test", definition)["ok"]
        assert not api.call(f"POST {catalog.path}/test")["ok"]
        api.refused("POST /catalogs", definition | {"name": "other"}, 422, "not with")
        api.refused(f"PATCH {catalog.path}", {"options": {"warehouse": "other"}}, 422, "not with")
        assert_nowhere(api, lakemoor, SECRET, f"etl:{SECRET}", "granted-token-")


def test_storage_keys_are_nowhere(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        for options in STORAGE.values():
            shown = api.register(upstream.definition(**options)).get()
            assert shown["credentials"] and sorted([*shown["credentials"], *shown["options"]]) == sorted(options)
        assert_nowhere(api, lakemoor, SECRET)


def test_a_login_in_a_url_is_nowhere(lakemoor: Lakemoor, upstream: Upstream) -> None:
    url = upstream.url.replace("://", "://etl:in-a-url-7d41@")
    with started(lakemoor) as api:
        api.register(upstream.definition())
        for number, definition in enumerate(
            [upstream.definition() | {"location": url}, upstream.definition(s3_endpoint=url)]
        ):
            assert api.send("POST /catalogs", definition | {"name": f"c{number}"}).status_code in (201, 400, 422)
        assert_nowhere(api, lakemoor, "in-a-url-7d41")


def test_credentials_in_a_tables_properties_are_nowhere(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.table.transaction().set_properties({"s3.secret-access-key": SECRET}).commit_transaction()
    upstream.access = lambda _: {"config": {"token": f"table-{SECRET}"}}
    with started(lakemoor) as api:
        api.register(upstream.definition(), refresh=distant())
        assert_nowhere(api, lakemoor, SECRET)


def test_the_key_is_made_when_first_needed_and_only_its_owner_reads_it(lakemoor: Lakemoor, upstream: Upstream) -> None:
    key_file = lakemoor.home / "state.key"
    with started(lakemoor) as api:
        api.register(upstream.definition())
        assert not key_file.exists()
        api.register(upstream.definition(token=SECRET))
        assert stat.S_IMODE(key_file.stat().st_mode) & 0o077 == 0
    assert key_file.read_bytes().strip() not in (lakemoor.home / "state.db").read_bytes()


def test_the_key_may_come_from_the_environment(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.tokens = {SECRET}
    with started(lakemoor, LAKEMOOR_STATE_KEY=KEY) as api:
        catalog = api.register(upstream.definition(token=SECRET))
    with started(lakemoor, LAKEMOOR_STATE_KEY=OTHER_KEY) as api:
        locked = Catalog(api, catalog.id)
        assert (locked.get()["status"], "key" in locked.get()["error"]) == ("error", True)
        locked.unreadable("key")
        # A change that does not touch the credentials must not lose them.
        api.send(f"PATCH {locked.path}", {"refresh": distant()})
    with started(lakemoor, LAKEMOOR_STATE_KEY=KEY) as api:
        catalog = Catalog(api, catalog.id)
        assert (catalog.read().values, catalog.get()["status"]) == ([1, 2], "ready")
        assert_nowhere(api, lakemoor, SECRET, KEY, OTHER_KEY)
    assert not (lakemoor.home / "state.key").exists()


def test_a_short_key_is_refused(lakemoor: Lakemoor) -> None:
    lakemoor.environment["LAKEMOOR_STATE_KEY"] = "too-short-7d41"
    lakemoor.command("serve", *FREE_PORTS, timeout=10).failed("LAKEMOOR_STATE_KEY", "32").hides("too-short-7d41")


def test_after_the_key_is_lost_credentials_are_entered_again(
    lakemoor: Lakemoor, upstream: Upstream, elsewhere: Upstream
) -> None:
    with started(lakemoor) as api:
        api.register(upstream.definition(token=SECRET), name="locked")
        api.register(upstream.definition(token=SECRET), name="unwanted")
        api.register(elsewhere.definition(), name="open")
    (lakemoor.home / "state.key").unlink()
    upstream.requests.clear()
    with started(lakemoor) as api:
        locked = Catalog(api, "locked")
        assert Catalog(api, "open").read().values == [1, 2]
        assert (locked.get()["status"], locked.get()["credentials"]) == ("error", ["token"])
        locked.unreadable("key")
        assert "key" in api.http.fails("REFRESH CATALOG locked")["message"]
        assert upstream.requests == []
        Catalog(api, "unwanted").delete()
        locked.edit(options={"token": "new-token"})
        assert (locked.read().values, locked.get()["status"]) == ([1, 2], "ready")
    with started(lakemoor) as api:
        assert (Catalog(api, "locked").read().values, upstream.bearers()) == ([1, 2], {"new-token"})


def test_a_credential_is_tied_to_its_address(lakemoor: Lakemoor, upstream: Upstream, elsewhere: Upstream) -> None:
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(token=SECRET))
    with closing(sqlite3.connect(lakemoor.home / "state.db")) as state, state:
        texts = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        for table, column in state.execute(texts).fetchall():
            change = f'UPDATE "{table}" SET "{column}" = replace("{column}", ?1, ?2) WHERE instr("{column}", ?1)'
            state.execute(f"""{change} AND typeof("{column}") = 'text'""", (upstream.url, elsewhere.url))
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        assert (catalog.get()["location"], catalog.get()["status"]) == (elsewhere.url, "error")
        catalog.unreadable()
    assert elsewhere.requests == []
