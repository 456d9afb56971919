"""The tables that the generated queries read."""

from collections.abc import Iterator

import pytest

from bench.peers.duckdb_connection import connect
from tests.shortcuts import tables
from tests.support.lake import Lake

pytest.register_assert_rewrite("tests.shortcuts.engines")

from tests.shortcuts.engines import Engines  # noqa: E402


@pytest.fixture(scope="session")
def engines(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Engines]:
    lake = Lake(tmp_path_factory.mktemp("shortcuts"))
    with connect(1, iceberg=False) as duckdb:
        tables.create(lake.catalog, duckdb)
        yield Engines(lake, duckdb)
