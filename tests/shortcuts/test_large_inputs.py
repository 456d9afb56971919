"""Groups and windows that outgrow a batch, a table's first size, or the memory limit."""

import re
from collections.abc import Iterator

import pytest
from duckdb import DuckDBPyConnection

from bench.peers.duckdb_connection import connect
from tests.shortcuts.engines import answer, tuples
from tests.support.lakemoor import Lakemoor, first_column

# `rising` and `mixed` have 240,000 values each. `part` has one of 200,000 rows, and each `peer` has 20,000.
ROWS = """
SELECT i AS id, i * 4 // 5 AS rising, i * 7919 % 240000 * 1000003 AS mixed, 'a longer name ' || mixed AS label,
  nullif(greatest(i // 25000 - 7, 0), 2) AS part, nullif(i // 20000, 3) AS peer, nullif(i % 1000, 7) AS v
FROM range(300000) AS numbers(i)
"""
GROUPS = "SELECT {key} AS g, count(*) AS n, sum(v) AS total, min(id) AS least FROM {t} GROUP BY g"
SUMMARY = "SELECT count(*), sum(n * n), sum(total * (least % 97)), min(g), max(g) FROM ({})"


@pytest.fixture(scope="module")
def duckdb() -> Iterator[DuckDBPyConnection]:
    with connect(1, iceberg=False) as connection:
        yield connection


@pytest.fixture(scope="module")
def t(duckdb: DuckDBPyConnection, tmp_path_factory: pytest.TempPathFactory) -> str:
    file = tmp_path_factory.mktemp("large") / "t.parquet"
    duckdb.execute(f"COPY ({ROWS}) TO '{file}' (ROW_GROUP_SIZE 50000)")
    return f"read_parquet('{file}')"


@pytest.mark.parametrize("key", ["rising", "mixed", "label"])
def test_many_groups(lakemoor: Lakemoor, duckdb: DuckDBPyConnection, t: str, key: str) -> None:
    sql = SUMMARY.format(GROUPS.format(key=key, t=t))
    assert tuples(lakemoor.rows(sql)) == answer(duckdb, sql)


@pytest.mark.parametrize(
    ("window", "functions"),
    [
        ("PARTITION BY part ORDER BY peer", ["rank()", "dense_rank()", "sum(v)", "count(v)", "max(id)"]),
        ("ORDER BY peer DESC NULLS FIRST", ["rank()", "count(*)", "min(id)", "floor(avg(v) * 997 + 0.1)::BIGINT"]),
        ("PARTITION BY part ORDER BY id DESC ROWS UNBOUNDED PRECEDING", ["row_number()", "sum(v)", "min(mixed)"]),
    ],
)
def test_long_partitions_and_peer_groups(
    lakemoor: Lakemoor, duckdb: DuckDBPyConnection, t: str, window: str, functions: list[str]
) -> None:
    calls = [re.sub(r"\)", f") OVER ({window})", each, count=1) + f" AS c{n}" for n, each in enumerate(functions)]
    sums = [f"sum(c{n} % 1000003 * (id % 97))" for n in range(len(calls))]
    sql = f"SELECT {', '.join(sums)} FROM (SELECT id, {', '.join(calls)} FROM {t})"
    assert tuples(lakemoor.rows(sql)) == answer(duckdb, sql)


@pytest.mark.parametrize("limit", ["8GB", "128MB"])
@pytest.mark.parametrize(
    "order",
    ["peer DESC NULLS FIRST, v, id", "label DESC, part NULLS FIRST, id", "v % 2 = 0, mixed * 9999991, -mixed, id"],
)
def test_sorts(lakemoor: Lakemoor, duckdb: DuckDBPyConnection, t: str, order: str, limit: str) -> None:
    sql = f"SELECT sum(n * id) FROM (SELECT id, row_number() OVER (ORDER BY {order}) AS n FROM {t})"
    (rows,) = (
        lakemoor.command("--memory-limit", limit, "--threads", "2", "--format", "json", "-c", sql).succeeded().results
    )
    assert tuples(rows) == answer(duckdb, sql)


@pytest.mark.parametrize("uses", [1, 2], ids=["grouping", "shared subquery"])
def test_groups_spill(lakemoor: Lakemoor, duckdb: DuckDBPyConnection, t: str, uses: int) -> None:
    where = " WHERE least > (SELECT avg(least + total + n + length(g)) FROM w)" * (uses - 1)
    sql = f"WITH w AS ({GROUPS.format(key='label', t=t)}) {SUMMARY.format(f'SELECT * FROM w{where}')}"
    options = ["--memory-limit", "64MB", "--threads", "2", "--format", "json"]
    rows, (explained,) = lakemoor.command(*options, "-c", f"{sql}; EXPLAIN ANALYZE {sql}").succeeded().results
    assert tuples(rows) == answer(duckdb, sql)
    assert re.search(r"spill_count=[1-9]", explained["plan"])
    assert explained["plan"].count("ReuseExec") == uses - 1


def test_the_column_cache_gives_way_to_a_query(lakemoor: Lakemoor, duckdb: DuckDBPyConnection, t: str) -> None:
    held = "SELECT bytes FROM system.caches WHERE name = 'columns'"
    fill, sql = f"SELECT sum(id + rising + mixed + v) FROM {t}", SUMMARY.format(GROUPS.format(key="label", t=t))
    statements = f"{fill}; {held}; {sql}; {held}; {fill}"
    outcome = lakemoor.command("--memory-limit", "32MB", "--threads", "2", "--format", "json", "-c", statements)
    first, before, rows, after, again = outcome.succeeded().results
    assert tuples(first) == tuples(again) == answer(duckdb, fill)
    assert tuples(rows) == answer(duckdb, sql)
    assert first_column(after)[0] < first_column(before)[0]
