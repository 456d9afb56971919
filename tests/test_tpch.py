"""TPC-H, written by pyiceberg into a real REST catalog, gives DuckDB's answers."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pytest
from duckdb import DuckDBPyConnection
from pyiceberg.catalog.rest import RestCatalog

from bench.answer import Answer
from bench.compare import difference
from bench.peers.duckdb_connection import connect
from bench.tpch.load import TABLES, load
from bench.tpch.queries import NUMBERS, Query, variants
from tests.support.lake import Lake, write
from tests.support.lakemoor import Lakemoor
from tests.support.testbed import S3, setting, unique

SCALE = float(os.environ.get("LAKEMOOR_TPCH_SCALE", "0.1"))


@dataclass(frozen=True)
class Workload:
    setup: list[str]
    duckdb: DuckDBPyConnection

    def check(self, lakemoor: Lakemoor, query: Query, *more_setup: str) -> str | None:
        rows = lakemoor.rows(*self.setup, *more_setup, query.sql)
        actual = Answer(list(rows[0]) if rows else [], [tuple(row.values()) for row in rows], 0)
        reference = self.duckdb.sql(query.unlimited_sql)
        return difference(actual, Answer(reference.columns, reference.fetchall(), 0), query.order_by, query.limit)


@pytest.fixture(scope="module")
def workload() -> Iterator[Workload]:
    s3, schema = S3.of("REST_S3"), unique("tpch")
    catalog = RestCatalog("rest", uri=setting("REST"), **s3.pyiceberg)
    load(catalog, SCALE, schema, f"s3://lake/{schema}")
    with connect(2, iceberg=False) as duckdb:
        for name in TABLES:
            duckdb.from_arrow(catalog.load_table((schema, name)).scan().to_arrow()).create(name)
        attach = f"ATTACH '{setting('REST')}' AS rest (TYPE iceberg_rest, {s3.attach_options})"
        yield Workload([attach, f"USE rest.{schema}"], duckdb)


@pytest.mark.parametrize("number", NUMBERS)
def test_query(lakemoor: Lakemoor, workload: Workload, number: int) -> None:
    assert workload.check(lakemoor, variants(number, SCALE)[0]) is None


def test_join_with_a_sqlite_catalog(lakemoor: Lakemoor, workload: Workload, lake: Lake) -> None:
    teams = pa.table({"nation": [1, 7, 7, 24, 99], "team": ["south", "north", "east", "north", "none"]})
    write(lake.catalog, "s.teams", teams)
    workload.duckdb.execute("ATTACH ':memory:' AS lake; CREATE SCHEMA lake.s; CREATE TABLE lake.s.teams AS FROM teams")
    sql = """SELECT team, count(*) AS customers, sum(c_acctbal) AS balance
FROM customer JOIN lake.s.teams ON c_nationkey = nation GROUP BY team
ORDER BY team"""
    assert workload.check(lakemoor, Query(0, sql), lake.attach) is None
