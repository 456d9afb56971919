"""Answers queries with Polars. POLARS_MAX_THREADS sets the threads.

Arguments: the metadata file of any small table; then `iceberg` and each table's metadata file as JSON,
or `rest` and JSON that describes a catalog.
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from bench.answer import Answer
from bench.peers.serve import named_in, serve
from bench.peers.store import KEY, REGION

_Context = Callable[[str], pl.SQLContext]
"""Gives the tables for a statement."""


def main(starter: str, source: str, tables: str) -> None:
    # Polars imports its Iceberg support on first use, which should not count against a query.
    pl.scan_iceberg(starter).collect()
    context = _through_rest(**json.loads(tables)) if source == "rest" else _local(json.loads(tables))

    def run(sql: str) -> Answer:
        start = time.perf_counter()
        frame = context(sql).execute(sql).collect()
        seconds = time.perf_counter() - start
        return Answer(frame.columns, frame.rows(), seconds)

    serve(run)


def _local(metadata_files: dict[str, str]) -> _Context:
    frames = {name: pl.scan_iceberg(file) for name, file in metadata_files.items()}
    for frame in frames.values():
        frame.collect_schema()
    context = pl.SQLContext(frames)
    return lambda _: context


def _through_rest(url: str, namespace: str, tables: list[str]) -> _Context:
    """Like the other engines, it asks the catalog about each statement's tables."""
    from pyiceberg.catalog.rest import RestCatalog  # here, so that it adds nothing to the memory of a local run

    store = {"s3.endpoint": url, "s3.region": REGION, "s3.access-key-id": KEY, "s3.secret-access-key": KEY}
    catalog, pool = RestCatalog("lake", uri=url, **store), ThreadPoolExecutor(len(tables))

    def scan(name: str) -> tuple[str, pl.LazyFrame]:
        return name, pl.scan_iceberg(catalog.load_table((namespace, name)), storage_options=store)

    return lambda sql: pl.SQLContext(dict(pool.map(scan, named_in(sql, tables))))


if __name__ == "__main__":
    main(*sys.argv[1:])
