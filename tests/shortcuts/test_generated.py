"""Random queries give DuckDB's answers, whichever shortcuts are on.

LAKEMOOR_SEEDS chooses the queries: `100-500`, or `137` for one.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from math import isfinite

import pytest
from duckdb import DuckDBPyConnection

from bench.peers.duckdb_connection import connect
from tests.shortcuts import tables
from tests.shortcuts.queries import query
from tests.support.lake import Lake
from tests.support.lakemoor import Lakemoor

SHORTCUTS = ("pruning", "column_cache", "join_order", "runtime_filters")
# With all on, the first run reads the files, the second fills the cache, and the third is served from it.
SWITCHED_OFF = [(), (), (), *((name,) for name in SHORTCUTS), SHORTCUTS]
SEEDS = [int(end) for end in os.environ.get("LAKEMOOR_SEEDS", "1-20").split("-")]


@dataclass(frozen=True)
class Engines:
    lake: Lake
    duckdb: DuckDBPyConnection

    def check(self, lakemoor: Lakemoor, sql: str) -> None:
        print(sql)
        expected = [tuple(map(as_in_json, row)) for row in self.duckdb.sql(sql).fetchall()]
        wrong = {}
        with lakemoor.session(self.lake.attach, "USE lake.s") as session:
            for run, off in enumerate(SWITCHED_OFF, 1):
                for name in SHORTCUTS:
                    session.rows(f"SET {name} = {name not in off}")
                actual = [tuple(row.values()) for row in session.rows(sql)]
                if actual != expected:
                    wrong[f"run {run}, off: {', '.join(off) or 'none'}"] = actual
        assert next(iter(wrong.values()), expected) == expected, list(wrong)


def as_in_json(value: object) -> object:
    if isinstance(value, float):
        return Decimal(repr(value)) if isfinite(value) else json.dumps(value)
    return value.isoformat() if isinstance(value, date) else value


@pytest.fixture(scope="module")
def engines(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Engines]:
    lake = Lake(tmp_path_factory.mktemp("shortcuts"))
    with connect(1, iceberg=False) as duckdb:
        tables.create(lake.catalog, duckdb)
        yield Engines(lake, duckdb)


@pytest.mark.parametrize("table", tables.LAYOUTS)
def test_every_column_of(lakemoor: Lakemoor, engines: Engines, table: str) -> None:
    engines.check(lakemoor, f"SELECT {', '.join(tables.KINDS)} FROM {table} WHERE id < 12 OR id % 4999 = 0 ORDER BY id")


@pytest.mark.parametrize("seed", range(SEEDS[0], SEEDS[-1] + 1))
def test_query(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, query(seed, engines.duckdb))
