"""One server for the tests that need neither settings of their own nor a restart."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.registered.api import Api, Catalog, started
from tests.registered.clock import distant
from tests.registered.upstream import Upstream
from tests.support.lakemoor import Lakemoor
from tests.support.served import ANA, Served


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Served]:
    with started(Lakemoor(tmp_path_factory.mktemp("server"), dead_url)) as api:
        yield api.server


@pytest.fixture
def api(server: Served) -> Iterator[Api]:
    """The admin. What a test registers is deleted after it."""
    api = Api(server)
    before = api.ids()
    yield api
    for added in set(api.ids()) - set(before):
        Catalog(api, added).delete()


@pytest.fixture
def ana(server: Served) -> Api:
    return Api(server, ANA)


@pytest.fixture
def upstream(tmp_path: Path) -> Iterator[Upstream]:
    with Upstream(tmp_path / "upstream") as service:
        yield service


@pytest.fixture
def elsewhere(tmp_path: Path) -> Iterator[Upstream]:
    with Upstream(tmp_path / "elsewhere") as service:
        yield service


@pytest.fixture
def c(api: Api, upstream: Upstream) -> Catalog:
    """`upstream` with its first snapshot, and without a schedule."""
    return api.register(upstream.definition())


@pytest.fixture
def scheduled(api: Api, upstream: Upstream) -> Catalog:
    """The same with a schedule, which is not due during a test."""
    return api.register(upstream.definition(), refresh=distant())
