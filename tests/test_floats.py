"""NaN and -0.0 are left out of bounds or ordered oddly in them, and must still filter as in DuckDB."""

import math

import pyarrow as pa
import pytest

from bench.peers.duckdb_connection import connect
from tests.support.lake import Lake, write
from tests.support.lakemoor import Lakemoor

FILES = [[1.0, math.nan, 2.0], [math.nan], [-0.0], [0.0], [-0.0, -3.0], [None, math.inf, -math.inf], [5.0, 5.0]]
LITERALS = ["0", "CAST('-0.0' AS {type})", "CAST('NaN' AS {type})", "2", "5", "CAST('inf' AS {type})"]
CONDITIONS = [
    *(f"v {operator} {literal}" for operator in ("=", "<>", "<", "<=", ">", ">=") for literal in LITERALS),
    *("isnan(v)", "NOT (v < 3)", "v IN (0, 5)", "v NOT IN (1, 2)", "v BETWEEN 0 AND 1", "v IS NULL"),
]


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE"])
@pytest.mark.parametrize("writer", ["pyiceberg", "lakemoor", "lakemoor-partitioned"])
def test_filters_agree_with_duckdb(lakemoor: Lakemoor, lake: Lake, writer: str, kind: str) -> None:
    arrow_type = pa.float32() if kind == "FLOAT" else pa.float64()
    files = [
        pa.table({"id": [10 * number + n for n in range(len(values))], "v": pa.array(values, arrow_type)})
        for number, values in enumerate(FILES)
    ]
    write(lake.catalog, "s.t" if writer == "pyiceberg" else "s.source", *files)
    if writer != "pyiceberg":
        clause = "PARTITIONED BY (v)" if writer == "lakemoor-partitioned" else ""
        copy = "INSERT INTO t SELECT * FROM source WHERE id >= {0}0 AND id <= {0}9"
        create = f"CREATE TABLE t (id BIGINT, v {kind}) {clause}"
        lakemoor.run(lake.attach, "USE lake.s", create, *map(copy.format, range(len(files)))).succeeded()

    queries = [f"SELECT id FROM t WHERE {condition.format(type=kind)} ORDER BY id" for condition in CONDITIONS]
    queries += [
        "SELECT isnan(max(v)) AS answer FROM t",
        "SELECT isnan(max(v)) AS answer FROM t WHERE id < 10",
        "SELECT id FROM t ORDER BY v DESC, id LIMIT 3",
    ]
    results = lakemoor.run(lake.attach, "USE lake.s", *queries).succeeded().results[2:]
    with connect(1, iceberg=False) as duckdb:
        # A table of DuckDB's own, because it hands filters on an Arrow one to Arrow.
        duckdb.from_arrow(pa.concat_tables(files)).create("t")
        expected = [duckdb.sql(sql).to_arrow_table().to_pylist() for sql in queries]
    wrong = {sql: (got, wanted) for sql, got, wanted in zip(queries, results, expected, strict=True) if got != wanted}
    assert wrong == {}
