"""Prints the columns that DuckDB finds in a REST catalog. Arguments: THREADS, a URL, and perhaps SCHEMA and TABLE."""

import pickle
import sys
import time

from bench.answer import Answer
from bench.peers.duckdb_connection import connect, literal, load_extension

_TABLES = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'lake' ORDER BY ALL"


def main(threads: str, url: str, *only: str) -> None:
    connection = connect(int(threads), iceberg=True)
    load_extension(connection, "httpfs")
    connection.execute("SET enable_progress_bar = false")
    start = time.perf_counter()
    connection.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT {literal(url)}, AUTHORIZATION_TYPE 'none')")
    # Until it has loaded a table, its information_schema shows one column named `__`.
    rows = [
        (schema, table, column, data_type)
        for schema, table in ([only] if only else connection.execute(_TABLES).fetchall())
        for column, data_type, *_ in connection.execute(f"DESCRIBE lake.{schema}.{table}").fetchall()
    ]
    seconds = time.perf_counter() - start
    pickle.dump(Answer(["table_schema", "table_name", "column_name", "data_type"], [*rows], seconds), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
