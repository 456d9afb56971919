"""A stored credential goes only to the address that it was given for."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.registered.api import Api, Catalog, Json, started
from tests.registered.upstream import Upstream
from tests.support.certificates import Authority
from tests.support.connection import toml_table
from tests.support.database import new_database
from tests.support.fake_services import FakeFabric, FakeS3Tables
from tests.support.kinds import faked
from tests.support.lakemoor import Lakemoor
from tests.support.relay import Relay
from tests.support.server import Reply
from tests.support.testbed import S3, unique
from tests.support.trap import Trap

LOGIN = {"client_id": "app", "client_secret": "old-client-secret"}
S3_KEYS = {"s3_access_key": "old-key", "s3_secret_key": "old-secret-key"}


@pytest.fixture
def trap() -> Iterator[Trap]:
    with Trap() as listener:
        yield listener
        assert listener.take() == []


def assert_asks_again(catalog: Catalog, change: Json, *keys: str) -> None:
    catalog.refuses(change, 400, *keys)
    catalog.api.refused(f"POST {catalog.path}/test", change, 400, *keys)


def test_a_new_location_needs_every_credential(api: Api, upstream: Upstream, trap: Trap) -> None:
    catalog = api.register(upstream.definition(token="old-token", **S3_KEYS))
    assert_asks_again(catalog, {"location": trap.url}, "token", "s3_secret_key")
    assert_asks_again(catalog, {"location": f"{upstream.url}/other"}, "token")
    assert_asks_again(catalog, {"location": trap.url, "options": {"token": "new-token"}}, "s3_secret_key")
    assert_asks_again(catalog, {"location": trap.url, "options": catalog.get()["options"]}, "token")


@pytest.mark.parametrize("key", ["token_url", "s3_endpoint", "S3-Endpoint", "oss_endpoint", "azure_endpoint"])
def test_an_endpoint_is_an_address(api: Api, upstream: Upstream, trap: Trap, key: str) -> None:
    catalog = api.register(upstream.definition(**LOGIN, **S3_KEYS))
    assert_asks_again(catalog, {"options": {key: trap.url}}, "client_secret", "s3_secret_key")


def test_removing_an_endpoint_changes_the_address(api: Api, upstream: Upstream) -> None:
    catalog = api.register(upstream.definition(token_url=f"{upstream.url}/v1/oauth/tokens", **LOGIN))
    assert_asks_again(catalog, {"options": {"token_url": None}}, "client_secret")


def test_an_azure_account_and_an_authority_are_addresses(api: Api, upstream: Upstream, tmp_path: Path) -> None:
    catalog = api.register(upstream.definition(azure_account="ours", azure_sas_token="sig=old-signature"))
    assert_asks_again(catalog, {"options": {"azure_account": "theirs"}}, "azure_sas_token")
    assert_asks_again(catalog, {"options": {"ca_cert": str(Authority(tmp_path).certificate)}}, "azure_sas_token")


def test_a_services_endpoint_is_an_address(api: Api, tmp_path: Path, trap: Trap) -> None:
    with faked(FakeS3Tables, tmp_path) as service:
        catalog = api.register(service.connection.definition())
        assert_asks_again(catalog, {"options": {"endpoint_url": trap.url}}, "secret_access_key")


def test_a_shared_secret_goes_to_no_endpoint_outside_its_scope(lakemoor: Lakemoor, trap: Trap) -> None:
    s3 = S3.of("S3")
    keys = {"access_key": s3.key, "secret_key": s3.secret, "region": s3.region, "endpoint": s3.endpoint}
    secret = toml_table("secrets.files", {"type": "s3", "scope": ["s3://lake/", s3.endpoint]} | keys)
    warehouse = f"s3://lake/{unique('hadoop')}"
    definition = {"type": "hadoop", "location": warehouse, "options": {"secret": "files", "s3_endpoint": trap.url}}
    with started(lakemoor, secret) as api:
        api.refused("POST /catalogs/test", definition, 403, "scope")
        api.refused("POST /catalogs", definition | {"name": "lake"}, 403, "scope")


def test_a_tenant_is_an_address(lakemoor: Lakemoor, tmp_path: Path) -> None:
    with faked(FakeFabric, tmp_path) as service, started(lakemoor, **service.connection.environment) as api:
        catalog = api.register(service.connection.definition())
        assert_asks_again(catalog, {"options": {"tenant_id": "theirs"}}, "client_secret")


@pytest.mark.parametrize("token", ["new-token", None], ids=["given-again", "removed"])
def test_the_new_address_gets_only_what_was_given(
    api: Api, upstream: Upstream, elsewhere: Upstream, token: str | None
) -> None:
    catalog = api.register(upstream.definition(token="old-token"))
    catalog.read()
    edited = catalog.edit(location=elsewhere.url, options={"token": token})
    assert (edited["credentials"], catalog.read().values) == (["token"] if token else [], [1, 2])
    assert (elsewhere.bearers(), upstream.bearers()) == ({token or ""}, {"old-token"})


def test_a_granted_token_stays_with_the_old_address(api: Api, upstream: Upstream, elsewhere: Upstream) -> None:
    catalog = api.register(upstream.definition(**LOGIN))
    elsewhere.override("/oauth/tokens", Reply.json({"access_token": "its-own", "token_type": "bearer"}))
    catalog.edit(location=elsewhere.url, options=LOGIN | {"client_secret": "new-client-secret"})
    assert catalog.read().values == [1, 2]
    assert {request.form["client_secret"] for request in elsewhere.received("grant_token")} == {"new-client-secret"}
    assert elsewhere.bearers() == {"", "its-own"}


@pytest.mark.parametrize("place", ["before-the-host", "parameter"])
def test_a_password_in_a_jdbc_location(api: Api, place: str) -> None:
    with new_database("postgres") as database, Relay(database.address) as relay:
        parameters = f"jdbc:{database.bare_url}?user={database.user}&password={database.password}"
        location = parameters if place == "parameter" else database.url
        catalog = api.register({"type": "jdbc", "location": location})
        shown = catalog.get()
        assert (shown["credentials"], database.address in shown["location"]) == (["location"], True)

        catalog.edit(location=shown["location"], options={"warehouse": "s3://lake/unused"})
        assert (catalog.get()["credentials"], catalog.refresh()["error"]) == (["location"], None)

        # Without its password, the same location elsewhere is refused, by us or by the database.
        moved = {"location": shown["location"].replace(database.address, relay.address)}
        assert api.send(f"PATCH {catalog.path}", moved).status_code in (400, 422)
        assert relay.address in catalog.edit(location=location.replace(database.address, relay.address))["location"]
        assert database.password not in "".join([*api.heard, catalog.log()])
        catalog.delete()
