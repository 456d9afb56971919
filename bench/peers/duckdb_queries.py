"""Answers queries with DuckDB. Arguments: THREADS, `iceberg` or `parquet`, and each table's files as JSON."""

import json
import sys
import time

from bench.answer import Answer
from bench.peers.duckdb_connection import connect, literal
from bench.peers.serve import serve


def main(threads: str, source: str, tables: str) -> None:
    iceberg = source == "iceberg"
    connection = connect(int(threads), iceberg=iceberg)
    # A progress bar would be written into the pipe.
    connection.execute("SET enable_progress_bar = false")
    for name, files in json.loads(tables).items():
        scan = f"iceberg_scan({literal(files)})" if iceberg else f"read_parquet([{', '.join(map(literal, files))}])"
        connection.execute(f"CREATE VIEW {name} AS FROM {scan}")

    def run(sql: str) -> Answer:
        start = time.perf_counter()
        rows = connection.execute(sql).fetchall()
        seconds = time.perf_counter() - start
        return Answer([column[0] for column in connection.description], rows, seconds)

    serve(run)


if __name__ == "__main__":
    main(*sys.argv[1:])
