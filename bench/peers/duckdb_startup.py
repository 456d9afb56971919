"""Prints DuckDB's time to a first Iceberg row. Arguments: THREADS, a metadata file, and SQL with `{table}` in it."""

import pickle
import sys
import sysconfig
import time

from bench.answer import Answer


def main(threads: str, metadata_file: str, sql: str) -> None:
    sysconfig.get_paths()  # its first call is slow, and is no part of DuckDB
    start = time.perf_counter()
    # Imported here because loading the library is part of starting.
    from bench.peers.duckdb_connection import connect, literal

    connection = connect(int(threads), iceberg=True)
    rows = connection.execute(sql.format(table=f"iceberg_scan({literal(metadata_file)})")).fetchall()
    seconds = time.perf_counter() - start
    pickle.dump(Answer([column[0] for column in connection.description], rows, seconds), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
