"""Opens DuckDB so that it downloads nothing."""

import os
import sysconfig

import duckdb


def connect(threads: int, *, iceberg: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    for name in ("avro", "iceberg") if iceberg else ():
        folder = os.path.join(sysconfig.get_path("platlib"), f"duckdb_extension_{name}", "extensions")
        connection.load_extension(os.path.join(folder, f"v{duckdb.__version__}", f"{name}.duckdb_extension"))
    return connection


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
