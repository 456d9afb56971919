"""Answers queries with DuckDB. Arguments: THREADS, a key of `_SCANS`, and each table's files as JSON."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from bench.answer import Answer
from bench.peers.duckdb_connection import connect, literal, load_extension
from bench.peers.serve import serve

_SCANS: dict[str, Callable[[Any], str]] = {
    "iceberg": lambda metadata_file: f"iceberg_scan({literal(metadata_file)})",
    "parquet": lambda files: f"read_parquet([{', '.join(map(literal, files))}])",
    "delta": lambda folder: f"delta_scan({literal(folder)})",
    "text": lambda table: (
        f"read_csv({literal(table['folder'] + '/*')}, columns = {table['columns']}, "
        "auto_detect = false, header = false, delim = '|', quote = '')"
    ),
}


def main(threads: str, source: str, tables: str) -> None:
    connection = connect(int(threads), iceberg=source == "iceberg")
    if source == "delta":
        load_extension(connection, "delta")
    # A progress bar would be written into the pipe.
    connection.execute("SET enable_progress_bar = false")
    for name, files in json.loads(tables).items():
        connection.execute(f"CREATE VIEW {name} AS FROM {_SCANS[source](files)}")

    def run(sql: str) -> Answer:
        start = time.perf_counter()
        rows = connection.execute(sql).fetchall()
        seconds = time.perf_counter() - start
        return Answer([column[0] for column in connection.description], rows, seconds)

    serve(run)


if __name__ == "__main__":
    main(*sys.argv[1:])
