"""Storage keys that a REST catalog hands out. They are real ones from STS, watched by a proxy."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from pyiceberg.table import Table

from tests.support.fake_rest import FakeRest
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import Access, S3Proxy, refusal
from tests.support.server import Reply, Request
from tests.support.testbed import S3, unique

KEY = "s3.access-key-id"
SUM = "SELECT sum(id) FROM fake.s.t"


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
        keys = self._s3.temporary_keys()
        if not self.issued:
            self.first_expiry = time.time() + self.first_lease_seconds
            keys["s3.session-token-expires-at-ms"] = str(int(self.first_expiry * 1000))
        self.issued.append(keys)
        return {"config": self.config, "storage-credentials": [{"prefix": self._table.location(), "config": keys}]}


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
