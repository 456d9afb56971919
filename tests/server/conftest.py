"""One server for the tests that need no settings of their own."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.server.probes import HASTY, Gate
from tests.server.tables import make_lake
from tests.support.lakemoor import Lakemoor
from tests.support.served import USERS, Served, serve


@pytest.fixture(scope="session")
def lake_toml(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> str:
    folder = tmp_path_factory.mktemp("lake")
    return make_lake(folder / "lake", Lakemoor(folder, dead_url))


@pytest.fixture(scope="session")
def embedded(tmp_path_factory: pytest.TempPathFactory, dead_url: str, lake_toml: str) -> Lakemoor:
    """The shell, with the same `lake` as `server`."""
    lakemoor = Lakemoor(tmp_path_factory.mktemp("embedded"), dead_url)
    lakemoor.configure(lake_toml)
    return lakemoor


@pytest.fixture(scope="package")
def server(tmp_path_factory: pytest.TempPathFactory, dead_url: str, lake_toml: str) -> Iterator[Served]:
    with serve(Lakemoor(tmp_path_factory.mktemp("server"), dead_url), USERS + lake_toml + HASTY) as served:
        yield served


@pytest.fixture
def gate(tmp_path: Path) -> Iterator[Gate]:
    with Gate(tmp_path) as catalog:
        yield catalog


@pytest.fixture
def noticed(tmp_path: Path) -> str:
    """A query for an admin, which gives one row and a notice that the text above the header is left out."""
    file = tmp_path / "titled.csv"
    file.write_text("Sales report\nExported on Monday, by Ana\n\nid,name,price\n1,a,2.5\n2,b,3.5\n")
    return f"SELECT max(id) AS id FROM read_csv('{file}')"
