"""Opens DuckDB so that it downloads nothing."""

import os
import sysconfig

import duckdb


def connect(threads: int, *, iceberg: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    for name in ("avro", "iceberg") if iceberg else ():
        load_extension(connection, name)
    return connection


def load_extension(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    folder = os.path.join(sysconfig.get_path("platlib"), f"duckdb_extension_{name}", "extensions")
    connection.load_extension(os.path.join(folder, f"v{duckdb.__version__}", f"{name}.duckdb_extension"))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
