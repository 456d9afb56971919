"""What is particular to Apache Polaris, against a fake."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import READS, Proceed, error, refuse
from tests.support.fake_services import FakePolaris
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply, Request

DELEGATION = "X-Iceberg-Access-Delegation"
SELECT = "SELECT id FROM fake.s.t"


@pytest.fixture
def polaris(tmp_path: Path) -> Iterator[FakePolaris]:
    with FakePolaris(tmp_path) as server:
        write(server.catalog, "s.t", ids([7]))
        yield server


@pytest.mark.parametrize("path", ["", "/", "/api/catalog", "/api/catalog/"])
def test_the_usual_path_may_be_left_out(lakemoor: Lakemoor, polaris: FakePolaris, path: str) -> None:
    polaris.location += path
    assert lakemoor.column(*polaris.statements(), SELECT) == [7]


def test_another_path_is_kept(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.base = "/polaris/api/catalog"
    polaris.location += polaris.base
    assert lakemoor.column(*polaris.statements(), SELECT) == [7]


def test_the_realm_is_on_every_request(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.access = lambda _: {"config": {"token": "granted-token-1"}}
    lakemoor.run(*polaris.statements(), "SHOW TABLES FROM fake.s", "INSERT INTO fake.s.t VALUES (8)").succeeded()
    assert set(polaris.counts()) >= {"grant_token", "get_config", "list_generic_tables", "commit"}
    assert {request.headers["Polaris-Realm"] for _, request in polaris.requests} == {"north"}


@pytest.mark.parametrize("realm", ["south", None])
def test_a_wrong_or_missing_realm_is_named(lakemoor: Lakemoor, polaris: FakePolaris, realm: str | None) -> None:
    polaris.options["REALM"] = realm
    lakemoor.run(*polaris.statements()).failed("Failed to list namespaces", "MissingOrInvalidRealm", "REALM")


@pytest.mark.parametrize("warehouse", ["absent", None])
def test_a_wrong_or_missing_warehouse_is_named(lakemoor: Lakemoor, polaris: FakePolaris, warehouse: str | None) -> None:
    polaris.options["WAREHOUSE"] = warehouse
    lakemoor.run(*polaris.statements()).failed("fake", "WAREHOUSE")


@pytest.mark.parametrize("scope", [None, "PRINCIPAL_ROLE:reader PRINCIPAL_ROLE:auditor"])
def test_the_scope_is_every_role_unless_given(lakemoor: Lakemoor, polaris: FakePolaris, scope: str | None) -> None:
    polaris.secret["OAUTH2_SCOPE"] = scope
    assert lakemoor.column(*polaris.statements(), SELECT) == [7]
    assert [request.form["scope"] for request in polaris.received("grant_token")] == [scope or "PRINCIPAL_ROLE:ALL"]


def test_a_scope_that_is_no_role_is_refused(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.secret["OAUTH2_SCOPE"] = "catalog"
    lakemoor.run(*polaris.statements()).failed('step "authenticate" failed', "invalid_scope").hides("client-secret")


def test_only_reading_data_asks_for_credentials(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    columns = "SELECT * FROM information_schema.columns WHERE table_catalog = 'fake'"
    lakemoor.run(*polaris.statements(), "DESCRIBE fake.s.t", columns, SELECT).succeeded()
    assert [DELEGATION in request.headers for request in polaris.received("load_table")] == [False, False, True]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "IllegalArgumentException", "Credential vending was requested, but none is available"),
        error(403, "ForbiddenException", "Access Delegation is not enabled for this catalog."),
    ],
    ids=["400", "403"],
)
def test_a_catalog_that_cannot_vend_is_asked_again_without(
    lakemoor: Lakemoor, polaris: FakePolaris, refusal: Reply
) -> None:
    def cannot_vend(request: Request, proceed: Proceed) -> Reply:
        return refusal if DELEGATION in request.headers else proceed()

    polaris.intercept("load_table", cannot_vend)
    polaris.intercept("create_table", cannot_vend)
    copy = f"CREATE TABLE fake.s.copy AS {SELECT}"
    assert lakemoor.column(*polaris.statements(), copy, "SELECT id FROM fake.s.copy") == [7]


def test_a_denied_load_is_not_tried_without_credentials(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.intercept("load_table", refuse(403, "ForbiddenException", "no TABLE_READ_DATA"))
    lakemoor.run(*polaris.statements(), SELECT).failed("fake.s.t", "no TABLE_READ_DATA")
    assert all(DELEGATION in request.headers for request in polaris.received("load_table"))


def test_a_404_about_storage_is_not_a_missing_table(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.intercept("load_table", refuse(404, "UnknownHostException", "cannot resolve the storage host"))
    lakemoor.run(*polaris.statements(), SELECT).failed("fake.s.t", "cannot resolve the storage host")


def test_generic_tables_are_listed_with_their_format(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.paged = True
    polaris.generic_tables = {("s", "clicks"): "delta", ("s", "vectors"): "Lance"}
    shown = lakemoor.rows(*polaris.statements(), "SHOW TABLES FROM fake.s")
    assert [tuple(row.values()) for row in shown] == [("clicks", "delta"), ("t", "iceberg"), ("vectors", "lance")]


@pytest.mark.parametrize("statement", ["SELECT * FROM fake.s.clicks", "DROP TABLE fake.s.clicks"])
def test_a_generic_table_is_refused_by_its_format(lakemoor: Lakemoor, polaris: FakePolaris, statement: str) -> None:
    polaris.generic_tables = {("s", "clicks"): "delta"}
    assert "delta" in lakemoor.run(*polaris.statements(), statement).failed("clicks").stderr.lower()


def test_generic_tables_are_not_asked_for_unless_offered(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.offer(*READS)
    polaris.generic_tables = {("s", "clicks"): "delta"}
    assert lakemoor.column(*polaris.statements(), "SHOW TABLES FROM fake.s") == ["t"]
    assert polaris.counts()["list_generic_tables"] == 0


def test_a_denied_generic_table_does_not_hide_the_rest(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.generic_tables = {("s", "clicks"): "delta"}
    polaris.intercept("load_generic_table", refuse(403, "ForbiddenException", "not for you"))
    assert "t" in lakemoor.column(*polaris.statements(), "SHOW TABLES FROM fake.s")


def test_an_outage_of_generic_tables_is_an_error(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.intercept("list_generic_tables", refuse(503, "ServiceUnavailable", "repairs", **{"Retry-After": "0"}))
    lakemoor.run(*polaris.statements(), "SHOW TABLES FROM fake.s").failed("fake", "repairs")


def test_a_purge_that_is_turned_off_keeps_the_table(lakemoor: Lakemoor, polaris: FakePolaris) -> None:
    polaris.intercept("drop_table", refuse(403, "ForbiddenException", "Unable to purge entity"))
    lakemoor.run(*polaris.statements(), "DROP TABLE fake.s.t PURGE").failed("fake.s.t", "Unable to purge entity")
    assert [request.query for request in polaris.received("drop_table")] == [{"purgeRequested": "true"}]
