"""Answers queries with DuckDB. Arguments: THREADS, SOURCE, and each table's files as JSON or as @FILE.

SOURCE is a key of `_SCANS`; `memory`, which copies Parquet files into tables; `rest`, whose JSON describes a catalog;
or `tpcds`, which has that extension and no tables.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from bench.answer import Answer
from bench.peers.duckdb_connection import connect, literal, load_extension
from bench.peers.serve import named_in, serve
from bench.peers.store import KEY, REGION

_SCANS: dict[str, Callable[[Any], str]] = {
    "iceberg": lambda metadata_file: f"iceberg_scan({literal(metadata_file)})",
    "parquet": lambda files: f"read_parquet([{', '.join(map(literal, files))}])",
    "delta": lambda folder: f"delta_scan({literal(folder)})",
    "text": lambda table: (
        f"read_csv({literal(table['folder'] + '/*')}, columns = {table['columns']}, "
        "auto_detect = false, header = false, delim = '|', quote = '')"
    ),
}


def main(threads: str, source: str, argument: str) -> None:
    tables = json.loads(Path(argument[1:]).read_text() if argument.startswith("@") else argument)
    connection = connect(int(threads), iceberg=source in ("iceberg", "rest"))
    if source in ("delta", "tpcds"):
        load_extension(connection, source)
    # A progress bar would be written into the pipe.
    connection.execute("SET enable_progress_bar = false")
    if source == "rest":
        _attach(connection, tables["url"], tables["namespace"])
    elif source != "memory":
        for name, files in tables.items():
            connection.execute(f"CREATE VIEW {name} AS FROM {_SCANS[source](files)}")

    def run(sql: str) -> Answer:
        for name in named_in(sql, tables) if source == "memory" else ():
            connection.execute(f"CREATE TABLE {name} AS FROM {_SCANS['parquet'](tables.pop(name))}")
        start = time.perf_counter()
        rows = connection.execute(sql).fetchall()
        seconds = time.perf_counter() - start
        return Answer([column[0] for column in connection.description], rows, seconds)

    serve(run)


def _attach(connection: DuckDBPyConnection, url: str, namespace: str) -> None:
    load_extension(connection, "httpfs")
    store = f"ENDPOINT '{url.removeprefix('http://')}', USE_SSL false, URL_STYLE 'path', REGION '{REGION}'"
    connection.execute(f"CREATE SECRET (TYPE s3, {store}, KEY_ID '{KEY}', SECRET '{KEY}')")
    options = f"ENDPOINT '{url}', AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'"
    connection.execute(f"ATTACH '' AS lake (TYPE iceberg, {options}); USE lake.{namespace}")


if __name__ == "__main__":
    main(*sys.argv[1:])
