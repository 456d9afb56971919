"""Metastores for tables whose files are in `folder`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.hive_catalogs import HiveGlue, Metastore, metastore_of


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tmp_path / "files"


@pytest.fixture
def glue(tmp_path: Path) -> Iterator[HiveGlue]:
    with HiveGlue(tmp_path) as server:
        yield server


@pytest.fixture(params=["glue", "hms"])
def metastore(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Metastore]:
    with metastore_of(request.param, tmp_path) as server:
        yield server
