"""What is particular to Microsoft Fabric, against a fake. Files are in Azurite."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pytest

from tests.support.azurite import Azurite, EntraGateway
from tests.support.fake_rest import READS
from tests.support.fake_services import CLIENT, FakeFabric, unity_error
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.remote_table import put_blob, write_remote
from tests.support.server import Reply, Server
from tests.support.testbed import unique

SELECT = "SELECT id FROM fake.s.Orders"
SHOW = "SHOW TABLES FROM fake.s"


@pytest.fixture
def fabric(tmp_path: Path, lakemoor: Lakemoor) -> Iterator[FakeFabric]:
    with FakeFabric(tmp_path) as server:
        write(server.catalog, "s.Orders", ids([7]))
        lakemoor.environment |= server.environment
        yield server


def log_in_with(kind: str, fabric: FakeFabric, token: str) -> None:
    """Makes `token` the one that a secret of this kind holds or is granted."""
    fabric.tokens = {token}
    grant = Reply.json({"access_token": token, "token_type": "Bearer", "expires_in": 3600})
    fabric.intercept("grant_token", lambda _, proceed: grant if (reply := proceed()).status == 200 else reply)
    if kind == "bearer":
        fabric.secret = {"TYPE": kind, "TOKEN": token}
    elif kind == "oauth2":
        fabric.secret = {"TYPE": kind, "TOKEN_URL": f"{fabric.url}/{fabric.TENANT}/oauth2/v2.0/token", **CLIENT}


def test_the_workspace_and_the_item_are_the_warehouse_and_the_prefix(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    assert lakemoor.column(*fabric.statements(), SELECT) == [7]
    assert [request.query for request in fabric.received("get_config")] == [{"warehouse": "analytics/sales.Lakehouse"}]
    paths = [request.path for request in fabric.received("load_table")]
    assert paths == ["/iceberg/v1/analytics/sales.Lakehouse/namespaces/s/tables/Orders"]


@pytest.mark.parametrize("location", ["analytics", "a/b/c", "analytics/"])
def test_a_location_is_a_workspace_and_an_item(lakemoor: Lakemoor, fabric: FakeFabric, location: str) -> None:
    fabric.location = location
    lakemoor.run(*fabric.statements()).failed("workspace", "item")
    assert fabric.requests == []


def test_tables_of_both_apis_are_listed_once(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    fabric.paged, fabric.details = True, {("s", "Clicks"): {}}
    shown = lakemoor.rows(*fabric.statements(), SHOW)
    assert [tuple(row.values()) for row in shown] == [("Clicks", "delta"), ("Orders", "iceberg")]
    assert fabric.counts()["load_table"] + fabric.counts()["unity_table"] == 0


@pytest.mark.parametrize("name", ["Clicks", "clicks"])
def test_a_delta_table_is_found_by_four_parts_and_refused(lakemoor: Lakemoor, fabric: FakeFabric, name: str) -> None:
    fabric.details = {("s", "Clicks"): {}}
    assert "delta" in lakemoor.run(*fabric.statements(), f"SELECT * FROM fake.s.{name}").failed().stderr.lower()
    assert fabric.received("unity_table")[-1].path == f"{fabric.api}/tables/sales.Lakehouse.s.Clicks"


@pytest.mark.parametrize("operation", ["unity_tables", "list_tables"])
@pytest.mark.parametrize("status", [400, 503])
def test_a_failure_of_either_api_is_not_a_shorter_list(
    lakemoor: Lakemoor, fabric: FakeFabric, operation: str, status: int
) -> None:
    fabric.intercept(operation, lambda *_: unity_error(status, "FAILURE", "not today"))
    lakemoor.run(*fabric.statements(), SHOW).failed("fake", "not today")


@pytest.mark.parametrize("kind", ["azure", "oauth2", "bearer"])
@pytest.mark.parametrize("scheme", ["abfss", "abfs"])
def test_one_token_serves_metadata_and_files(lakemoor: Lakemoor, fabric: FakeFabric, kind: str, scheme: str) -> None:
    azurite = Azurite.ready()
    folder = f"{scheme}://lake@onelake.dfs.fabric.microsoft.com/sales.Lakehouse/Tables/{unique('t')}"
    write_remote(fabric.catalog, "s.t", folder, partial(put_blob, azurite))
    log_in_with(kind, fabric, "token-of-the-principal")
    with EntraGateway(azurite) as files:
        statements = fabric.statements(f"AZURE_ENDPOINT '{files.endpoint}'")
        assert lakemoor.column(*statements, "INSERT INTO fake.s.t VALUES (4)", "SELECT sum(id) FROM fake.s.t") == [10]
    assert fabric.counts()["grant_token"] == (kind != "bearer")


def test_a_refused_token_is_renewed(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    with lakemoor.session(*fabric.statements()) as session:
        fabric.tokens.clear()
        assert session.rows(SELECT) == [{"id": 7}]
    assert fabric.counts()["grant_token"] == 2


def test_a_wrong_client_secret_is_explained_and_not_shown(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    fabric.secret["CLIENT_SECRET"] = "not-the-client-secret"
    outcome = lakemoor.run(*fabric.statements())
    outcome.failed('step "authenticate" failed', "invalid_client", "login").hides("not-the-client-secret")


def test_an_endpoint_that_offers_no_writes_gets_none(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    fabric.offer(*READS)
    writes = ["INSERT INTO Orders VALUES (8)", "CREATE TABLE u (id INT)", "DROP TABLE Orders PURGE", "DROP SCHEMA s"]
    for statement in writes:
        lakemoor.run(*fabric.statements(), "USE fake.s", statement).failed("fake", "read-only")
    assert {request.method for operation, request in fabric.requests if operation != "grant_token"} == {"GET"}


def test_a_table_is_dropped_only_with_purge(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    lakemoor.run(*fabric.statements(), "DROP TABLE fake.s.Orders").failed("Orders", "PURGE")
    assert ids_in(fabric.catalog.load_table("s.Orders")) == [7]
    lakemoor.run(*fabric.statements(), "DROP TABLE fake.s.Orders PURGE").succeeded()
    assert fabric.catalog.list_tables("s") == []


def test_a_shared_token_is_not_led_to_files_outside_its_scope(lakemoor: Lakemoor, fabric: FakeFabric) -> None:
    lakemoor.configure(f'[secrets.login]\ntype = "bearer"\ntoken = "shared-token"\nscope = "{fabric.url}"')
    fabric.tokens, seen = {"shared-token"}, []
    write_remote(fabric.catalog, "s.t", "abfss://lake@onelake.dfs.fabric.microsoft.com/t", lambda *_: None)
    with Server() as other:
        other.answer = lambda request: seen.append(request) or Reply(404)
        attach = fabric.attach(f"AZURE_ENDPOINT '{other.url}'")
        lakemoor.run(attach, "SELECT * FROM fake.s.t").failed("outside the scope of secret")
    assert seen == []
