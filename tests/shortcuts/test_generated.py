"""Random queries give DuckDB's answers, whichever shortcuts are on."""

from random import Random

import pytest

from tests.shortcuts import groupings, queries, repeats, stars, tables, windows
from tests.shortcuts.engines import Engines, seeds
from tests.support.lakemoor import Lakemoor


@pytest.mark.parametrize("table", tables.LAYOUTS)
def test_every_column_of(lakemoor: Lakemoor, engines: Engines, table: str) -> None:
    engines.check(lakemoor, f"SELECT {', '.join(tables.KINDS)} FROM {table} WHERE id < 12 OR id % 4999 = 0 ORDER BY id")


@pytest.mark.parametrize("seed", seeds(20))
def test_query(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, queries.query(seed, engines.duckdb))


@pytest.mark.parametrize("seed", seeds(8))
def test_grouping(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, groupings.plain(Random(seed)))


@pytest.mark.parametrize("seed", seeds(6))
def test_sets(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, groupings.sets(Random(seed)))


@pytest.mark.parametrize("seed", seeds(6))
def test_window(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, windows.query(Random(seed)))


@pytest.mark.parametrize("seed", seeds(8))
def test_repeat(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, repeats.query(Random(seed)))


@pytest.mark.parametrize("seed", seeds(4))
def test_star(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, stars.star(Random(seed), engines.duckdb))


@pytest.mark.parametrize("seed", seeds(2))
def test_snowflake(lakemoor: Lakemoor, engines: Engines, seed: int) -> None:
    engines.check(lakemoor, stars.snowflake(Random(seed), size=13 - (seed - 1) % 7))


RARE = {
    "a key that a filter makes constant": "SELECT count(*) FROM (SELECT a, c FROM (SELECT range % 12000 AS a, "
    "range % 7 AS c FROM range(140000)) WHERE c = 1 GROUP BY ROLLUP (a, c))",
    "both zeros in a partition": "SELECT id, row_number() OVER (PARTITION BY ratio ORDER BY id) AS n FROM evolved "
    "WHERE abs(ratio) < 1 ORDER BY id",
    "sets of no rows": "SELECT k, grouping(k), count(*), sum(id) FROM small WHERE id % 2 = 5 "
    "GROUP BY GROUPING SETS ((), (k), ())",
}


@pytest.mark.parametrize("case", RARE)
def test_what_few_seeds_reach(lakemoor: Lakemoor, engines: Engines, case: str) -> None:
    engines.check(lakemoor, RARE[case])
