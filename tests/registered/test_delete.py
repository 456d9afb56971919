"""Deleting a catalog."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.registered.api import Api, Catalog, changes
from tests.registered.upstream import Upstream
from tests.server.callers import Caller
from tests.server.wire import PROTOCOLS
from tests.support.served import ANA


def files_in(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_open_sessions_find_it_gone(api: Api, upstream: Upstream, protocol: str) -> None:
    catalog = api.register(upstream.definition(max_staleness="1h"))
    session = Caller(api.server, protocol, "ana", ANA)
    assert session.column(f"USE {catalog}.s", "FROM t") == [1, 2]
    catalog.delete()
    for sql in (catalog.query(), f"SHOW SCHEMAS FROM {catalog}"):
        session.fails(sql, "unknown catalog")
    session.fails("FROM t")
    assert session.column("SELECT name FROM system.catalogs WHERE origin = 'registered'") == []
    assert session.column("USE home.default", "SELECT 1") == [1]


def test_a_prepared_statement_finds_it_gone(c: Catalog) -> None:
    connection = c.api.server.postgres("ana", ANA)
    assert connection.execute(c.query(), prepare=True).fetchall() == [(1,), (2,)]
    c.delete()
    with pytest.raises(psycopg.Error, match="unknown catalog"):
        connection.execute(c.query(), prepare=True)


@pytest.mark.parametrize("kind", ["iceberg_rest", "sqlite"])
def test_the_metastore_and_the_data_are_left_alone(api: Api, upstream: Upstream, tmp_path: Path, kind: str) -> None:
    folder = tmp_path / "upstream"
    catalog = api.register({"type": kind, "location": str(folder) if kind == "sqlite" else upstream.url})
    before = files_in(folder)
    upstream.requests.clear()
    catalog.delete()
    assert (files_in(folder), upstream.requests, api.ids()) == (before, [], [])
    api.refused(f"DELETE {catalog.path}", None, 404)


def test_a_running_statement_finishes(c: Catalog, ana: Api, upstream: Upstream) -> None:
    with ThreadPoolExecutor(1) as pool:
        with upstream.holding("load_table") as until_reached:
            running = pool.submit(ana.column, c.query())
            until_reached()
            c.delete()
        assert running.result() == [1, 2]


def test_a_successor_inherits_nothing_even_from_a_running_refresh(
    api: Api, upstream: Upstream, elsewhere: Upstream
) -> None:
    upstream.add("s.old")
    first = api.register(upstream.definition(token="old-token"), name="lake")
    with upstream.holding("load_table") as until_reached:
        first.start_refresh()
        until_reached()
        first.delete()
        second = api.register(elsewhere.definition(), name="lake")
    assert changes(second.refresh()) == {}
    assert (second.tables(), second.triggers(), second.get()["credentials"]) == (["t"], ["create", "manual"], [])
    assert (elsewhere.bearers(), upstream.url in second.log()) == ({""}, False)
