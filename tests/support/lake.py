"""A SQLite catalog as pyiceberg and DuckDB see it."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table

from bench.peers.duckdb_connection import connect, literal


class Lake:
    """Holds the empty schema `s`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.catalog = open_catalog(folder)
        self.catalog.create_namespace("s")
        self.attach = f"ATTACH {literal(str(folder))} AS lake (TYPE sqlite)"


def open_catalog(folder: Path, name: str = "default", **properties: str) -> SqlCatalog:
    return SqlCatalog(name, uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse", **properties)


def ids(values: Iterable[int]) -> pa.Table:
    return pa.table({"id": pa.array(values, pa.int64())})


def write(catalog: Catalog, name: str, *appends: pa.Table, location: str | None = None) -> Table:
    """A new table with one snapshot for each of `appends`."""
    table = catalog.create_table(name, appends[0].schema, location=location)
    for rows in appends:
        table.append(rows)
    return table


def ids_in(table: Table) -> list[int]:
    return sorted(table.refresh().scan().to_arrow()["id"].to_pylist())


def data_files(table: Table) -> list[str]:
    return [task.file.file_path for task in table.scan().plan_files()]


def local(location: str) -> Path:
    return Path(location.removeprefix("file://"))


def read_with_duckdb(metadata_location: str, where: str = "true") -> pa.Table:
    with connect(1, iceberg=True) as duckdb:
        duckdb.execute("SET TimeZone = 'UTC'")
        return duckdb.sql(f"FROM iceberg_scan({literal(metadata_location)}) WHERE {where}").to_arrow_table()
