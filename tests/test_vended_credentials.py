"""Storage keys that a REST catalog hands out. They are real ones from STS, watched by a proxy."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from pyiceberg.table import Table

from tests.support.fake_rest import FakeRest, error
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.planner import PLAN_ID, Planner, completed
from tests.support.s3_proxy import Access, S3Proxy, refusal
from tests.support.server import Reply, Request, Server
from tests.support.testbed import S3, unique

KEY = "s3.access-key-id"
SUM = "SELECT sum(id) FROM fake.s.t"
LOGIN = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client-secret')"


@pytest.fixture
def s3() -> S3:
    return S3.of("S3")


@pytest.fixture
def proxy(s3: S3) -> Iterator[S3Proxy]:
    with S3Proxy(s3.endpoint) as server:
        yield server


@pytest.fixture
def fake(tmp_path: Path, s3: S3) -> Iterator[FakeRest]:
    with FakeRest(tmp_path, **s3.pyiceberg) as server:
        yield server


@pytest.fixture
def table(fake: FakeRest) -> Table:
    return write(fake.catalog, "s.t", *(ids([n]) for n in range(1, 7)), location=f"s3://lake/{unique('t')}")


class Vendor:
    """Gives new keys for one table to each request that asks for them."""

    def __init__(self, s3: S3, proxy: S3Proxy, table: Table) -> None:
        self._s3, self._table = s3, table
        self.config = {"s3.endpoint": proxy.url, "s3.path-style-access": "true", "client.region": s3.region}
        self.issued: list[dict[str, str]] = []
        self.first_lease_seconds = 3600
        self.first_expiry = 0.0

    def __call__(self, request: Request) -> dict[str, Any]:
        if "vended-credentials" not in request.headers.get("X-Iceberg-Access-Delegation", ""):
            return {"config": self.config}
        return {"config": self.config, "storage-credentials": self.grants()}

    def grants(self) -> list[dict[str, Any]]:
        keys = self._s3.temporary_keys()
        if not self.issued:
            self.first_expiry = time.time() + self.first_lease_seconds
            keys["s3.session-token-expires-at-ms"] = str(int(self.first_expiry * 1000))
        self.issued.append(keys)
        return [{"prefix": self._table.location(), "config": keys}]

    def refuse_first_keys(self, access: Access) -> Reply | None:
        """A gate at which the first keys lapse when the scan has got as far as the data."""
        lapsed = "/data/" in access.path and access.key == self.issued[0][KEY]
        return refusal(400, "ExpiredToken") if lapsed else None


@pytest.fixture
def vendor(fake: FakeRest, s3: S3, proxy: S3Proxy, table: Table) -> Vendor:
    fake.access = vendor = Vendor(s3, proxy, table)
    return vendor


def test_vended_keys_come_before_configured_ones(
    lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, vendor: Vendor
) -> None:
    assert lakemoor.column(fake.attach(replace(s3, endpoint=proxy.url).attach_options), SUM) == [21]
    assert [proxy.keys_for("/")] == [{keys[KEY]} for keys in vendor.issued]


def test_vending_can_be_turned_off(lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, vendor: Vendor) -> None:
    attach = fake.attach("VENDED_CREDENTIALS false", replace(s3, endpoint=proxy.url).attach_options)
    assert lakemoor.column(attach, SUM) == [21]
    assert (vendor.issued, proxy.keys_for("/")) == ([], {s3.key})


@pytest.mark.usefixtures("vendor")
def test_vended_keys_serve_a_write(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    lakemoor.run(fake.attach(), "INSERT INTO fake.s.t VALUES (7)").succeeded()
    assert ids_in(table) == [1, 2, 3, 4, 5, 6, 7]


def test_keys_in_the_tables_config_are_used(lakemoor: Lakemoor, fake: FakeRest, s3: S3, vendor: Vendor) -> None:
    fake.access = lambda _: {"config": vendor.config | s3.temporary_keys()}
    assert lakemoor.column(fake.attach(), SUM) == [21]


def test_the_longest_prefix_wins(
    lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, table: Table, vendor: Vendor
) -> None:
    folder = table.location()
    keys = {prefix: s3.temporary_keys() for prefix in (folder, f"{folder}/data", "s3://lake", f"{folder}/data/other")}
    grants = [{"prefix": prefix, "config": config} for prefix, config in keys.items()]
    fake.access = lambda _: {"config": vendor.config | s3.temporary_keys(), "storage-credentials": grants}
    assert lakemoor.column(fake.attach(), SUM) == [21]
    assert proxy.keys_for("/data/") == {keys[f"{folder}/data"][KEY]}
    assert proxy.keys_for("/metadata/") == {keys[folder][KEY]}


def test_two_tables_in_one_bucket_keep_their_own_keys(
    lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, table: Table, vendor: Vendor
) -> None:
    other = write(fake.catalog, "s.u", ids([2, 3]), location=f"s3://lake/{unique('u')}")
    keys = {"t": s3.temporary_keys(), "u": s3.temporary_keys()}
    fake.access = lambda request: {"config": vendor.config | keys[request.path[-1]]}
    assert lakemoor.column(fake.attach(), f"{SUM} JOIN fake.s.u USING (id)") == [5]
    for name, each in (("t", table), ("u", other)):
        assert proxy.keys_for(each.location().removeprefix("s3:/")) == {keys[name][KEY]}


def test_keys_that_expire_during_a_scan_are_renewed_unasked(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor
) -> None:
    vendor.first_lease_seconds = 2
    # The scan's first request is held until the keys have expired.
    proxy.gate = lambda _: time.sleep(max(0, vendor.first_expiry - time.time()))
    assert lakemoor.column(fake.attach(), SUM) == [21]
    _, second = vendor.issued
    assert proxy.keys_for("/data/") == {second[KEY]}


@pytest.mark.parametrize("by_endpoint", [True, False], ids=["credentials-endpoint", "reload"])
@pytest.mark.parametrize("reply", [refusal(400, "ExpiredToken"), refusal(403, "AccessDenied")], ids=["400", "403"])
def test_keys_refused_during_a_scan_are_renewed_once_and_the_snapshot_is_kept(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, table: Table, vendor: Vendor, reply: Reply, by_endpoint: bool
) -> None:
    def vend(request: Request) -> dict[str, Any]:
        if not vendor.issued:
            fake.catalog.load_table(table.name()).append(ids([100]))  # too late for the reply that is under way
        return vendor(request)

    fake.access = vend
    if by_endpoint:
        fake.offer_credentials_endpoint()
    proxy.gate = lambda access: reply if "/data/" in access.path and access.key == vendor.issued[0][KEY] else None
    assert lakemoor.column(fake.attach(), SUM) == [21]
    assert len(vendor.issued) == 2
    assert fake.counts()["load_credentials"] == int(by_endpoint)


def test_keys_that_stay_refused_are_explained_and_not_shown(
    lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, table: Table, vendor: Vendor
) -> None:
    def echo_token(access: Access) -> Reply:
        (token,) = (keys["s3.session-token"] for keys in vendor.issued if keys[KEY] == access.key)
        return refusal(403, "AccessDenied", f"bad token {token}")

    proxy.gate = echo_token
    outcome = lakemoor.run(fake.attach(), SUM).failed(table.location(), "AccessDenied", "vended", s3.region)
    outcome.hides(*(keys[name] for keys in vendor.issued for name in ("s3.secret-access-key", "s3.session-token")))


@pytest.mark.parametrize("absolute", [False, True], ids=["relative", "absolute"])
def test_keys_are_renewed_at_the_endpoint_that_the_table_names(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor, absolute: bool
) -> None:
    vendor.config["client.refresh-credentials-endpoint"] = f"{fake.url}/" * absolute + "v1/keys?of=t"
    fake.intercept("unknown", lambda *_: Reply.json({"storage-credentials": vendor.grants()}))
    proxy.gate = vendor.refuse_first_keys
    assert lakemoor.column(LOGIN, fake.attach("SECRET login"), SUM) == [21]
    assert [request.target for request in fake.received("unknown")] == ["/v1/keys?of=t"]
    assert fake.counts()["load_table"] == 1


def test_a_shared_token_does_not_follow_a_renewal_out_of_its_scope(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor
) -> None:
    lakemoor.configure(f'[secrets.login]\ntype = "bearer"\ntoken = "shared-token"\nscope = "{fake.url}"')
    proxy.gate, seen = vendor.refuse_first_keys, []
    with Server() as other:
        other.answer = lambda request: seen.append(request.headers["Authorization"]) or Reply(401)
        vendor.config["client.refresh-credentials-endpoint"] = f"{other.url}/keys"
        lakemoor.run(fake.attach("SECRET login"), SUM).hides("shared-token")
    assert not any(seen)


def test_a_table_that_has_not_changed_gets_new_keys_all_the_same(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor
) -> None:
    fake.etags = True
    with lakemoor.session(fake.attach(), SUM) as session:
        proxy.gate = vendor.refuse_first_keys
        assert session.rows("INSERT INTO fake.s.t VALUES (7)") == [{"count": 1}]
    assert len(vendor.issued) == 2


def test_a_renewal_that_is_denied_is_explained(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor
) -> None:
    fake.offer_credentials_endpoint()
    fake.intercept("load_credentials", lambda *_: error(403, "ForbiddenException", "the grant was revoked"))
    proxy.gate = vendor.refuse_first_keys
    lakemoor.run(fake.attach(), SUM).failed("vended", "the grant was revoked")


@pytest.mark.parametrize("own_token", [False, True], ids=["catalog-token", "table-token"])
@pytest.mark.parametrize("announced", [True, False], ids=["announced", "unannounced"])
def test_a_scan_outlives_its_keys_and_its_token(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor, announced: bool, own_token: bool
) -> None:
    first_tokens = {"short-lived", "of-the-table"}
    grant = {"access_token": "short-lived", "token_type": "bearer"} | ({"expires_in": 2} if announced else {})
    fake.tokens = set(first_tokens)
    fake.intercept("grant_token", lambda *_: Reply.json(grant), times=1)
    fake.offer_credentials_endpoint()
    vendor.first_lease_seconds = 2 if announced else 3600
    if own_token:
        vendor.config["token"] = "of-the-table"

    def lapse(access: Access) -> Reply | None:
        if announced:
            time.sleep(max(0, vendor.first_expiry - time.time()))
        fake.tokens -= first_tokens
        return vendor.refuse_first_keys(access)

    proxy.gate = lapse
    assert lakemoor.column(LOGIN, fake.attach("SECRET login"), SUM) == [21]
    assert (fake.counts()["grant_token"], len(vendor.issued)) == (2, 2)


def test_a_plans_keys_come_before_the_tables_and_are_renewed_for_that_plan(
    lakemoor: Lakemoor, fake: FakeRest, s3: S3, proxy: S3Proxy, table: Table, vendor: Vendor
) -> None:
    fake.access = lambda _: {"config": vendor.config | s3.temporary_keys()}
    Planner(fake, table).reply = lambda tasks: completed(file_scan_tasks=tasks, storage_credentials=vendor.grants())
    fake.intercept("load_credentials", lambda *_: Reply.json({"storage-credentials": vendor.grants()}))
    proxy.gate = vendor.refuse_first_keys
    assert lakemoor.column(fake.attach(), SUM) == [21]
    assert proxy.keys_for("/") == {keys[KEY] for keys in vendor.issued}
    assert [request.query for request in fake.received("load_credentials")] == [{"planId": PLAN_ID}]
    assert proxy.keys_for("/metadata/") == set()


@pytest.mark.usefixtures("vendor")
def test_a_plan_without_keys_is_read_with_the_tables(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    Planner(fake, table)
    assert lakemoor.column(fake.attach(), SUM) == [21]


@pytest.mark.parametrize(("status", "code"), [(301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")])
@pytest.mark.parametrize("statement", [SUM, "INSERT INTO fake.s.t VALUES (7)"], ids=["read", "write"])
def test_keys_without_a_region_follow_the_bucket_to_its_own(
    lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy, vendor: Vendor, status: int, code: str, statement: str
) -> None:
    del vendor.config["client.region"]
    moved = replace(refusal(status, code), headers={"x-amz-bucket-region": "eu-north-1"})
    proxy.gate = lambda access: None if access.region == "eu-north-1" else moved
    assert lakemoor.column(fake.attach(), statement) == [21 if statement == SUM else 1]
    assert sum(access.region != "eu-north-1" for access in proxy.accesses) <= 2


@pytest.mark.usefixtures("vendor")
def test_a_bucket_that_is_always_elsewhere_is_an_error(lakemoor: Lakemoor, fake: FakeRest, proxy: S3Proxy) -> None:
    def elsewhere(access: Access) -> Reply:
        region = "eu-west-1" if access.region == "eu-north-1" else "eu-north-1"
        return replace(refusal(301, "PermanentRedirect"), headers={"x-amz-bucket-region": region})

    proxy.gate = elsewhere
    lakemoor.run(fake.attach(), SUM).failed("s3://lake/", "region")
    assert len(proxy.accesses) < 10
