"""Iceberg tables on S3 in an outage, with the catalog's own keys and with vended ones."""

import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.registered.api import Api, Catalog, started
from tests.registered.clock import distant
from tests.registered.leaks import assert_nowhere
from tests.registered.upstream import Upstream
from tests.support import kinds
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.relay import Relay
from tests.support.server import Request
from tests.support.testbed import S3, unique


@pytest.fixture
def upstream(tmp_path: Path) -> Iterator[Upstream]:
    with Upstream(tmp_path / "upstream", f"s3://lake/{unique('t')}", **S3.of("S3").pyiceberg) as service:
        yield service


def vend(upstream: Upstream, **more: str) -> dict[str, str]:
    """Gives the keys that it hands out from now on."""
    s3 = S3.of("S3")
    keys, config = s3.temporary_keys(), {"s3.endpoint": s3.endpoint, "client.region": s3.region}

    def access(request: Request) -> dict[str, object]:
        asked = "vended-credentials" in request.headers.get("X-Iceberg-Access-Delegation", "")
        grants = [{"prefix": upstream.table.location(), "config": keys | more}]
        return {"config": config} | ({"storage-credentials": grants} if asked else {})

    upstream.access = access
    return keys


def test_the_real_catalog_is_cut_off(lakemoor: Lakemoor) -> None:
    service = kinds.rest()
    schema = service.new_schema()
    write(service.peer, f"{schema}.t", ids([1, 2]), location=service.location_of(schema, "t"))
    with Relay(service.address) as relay:
        definition = service.connection.moved(service.address, relay.address).definition()
        with started(lakemoor) as api:
            catalog = api.register(definition, schemas=[schema], refresh=distant())
        relay.go_down()
        with started(lakemoor) as api:
            result = api.run(catalog.query(f"{schema}.t"))
    assert (result.values, result.from_snapshot) == ([1, 2], True)


def test_vended_keys_serve_until_a_restart_and_are_never_stored(lakemoor: Lakemoor, upstream: Upstream) -> None:
    keys = vend(upstream)
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(), refresh=distant())
        upstream.go_down()
        catalog.serves_snapshot([1, 2])
        assert_nowhere(api, lakemoor, keys["s3.secret-access-key"], keys["s3.session-token"])
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        catalog.unreadable("in repair")
        assert (catalog.tables(), catalog.columns()) == (["t"], ["id"])


def test_the_catalogs_own_keys_serve_once_vended_ones_are_gone(lakemoor: Lakemoor, upstream: Upstream) -> None:
    vend(upstream)
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(**S3.of("S3").options), refresh=distant())
    upstream.go_down()
    with started(lakemoor) as api:
        Catalog(api, catalog.id).serves_snapshot([1, 2])


def test_vended_keys_that_have_lapsed_do_not_serve(api: Api, upstream: Upstream) -> None:
    vend(upstream)
    catalog, expiry = api.register(upstream.definition(), refresh=distant()), time.time() + 1
    vend(upstream, **{"s3.session-token-expires-at-ms": str(int(expiry * 1000))})
    catalog.refresh()
    upstream.go_down()
    time.sleep(max(0, expiry - time.time()))
    catalog.unreadable("in repair")
