"""One wide table of web requests: text filters, groups of high cardinality, and top-k."""

import tomllib
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from pyiceberg.catalog import Catalog

from bench.engine import Setup
from bench.peers.duckdb_connection import connect
from bench.query import Query

_ROWS, _ROWS_PER_APPEND = 5_000_000, 1_000_000
_FOLDER = Path(__file__).parent
_QUERIES = tomllib.loads((_FOLDER / "weblog.toml").read_text())
NUMBERS = range(1, len(_QUERIES) + 1)


def write(catalog: Catalog, setup: Setup) -> None:
    count, name = ceil(_ROWS * setup.scale), (setup.namespace, "hits")
    with connect(setup.threads, iceberg=False) as duckdb:
        for start in range(0, count, _ROWS_PER_APPEND):
            sql = (_FOLDER / "weblog.sql").read_text()
            rows = duckdb.sql(
                sql.format(start=start, end=min(count, start + _ROWS_PER_APPEND), rows=count)
            ).to_arrow_table()
            catalog.create_table_if_not_exists(name, rows.schema).append(rows)


def queries(numbers: Sequence[int], _: Setup) -> dict[str, list[Query]]:
    return {
        f"{number} {name}": [Query(number, query["sql"].format(value).strip()) for value in query["values"]]
        for number, (name, query) in enumerate(_QUERIES.items(), 1)
        if number in numbers
    }
