"""Generates the TPC-H tables and writes them into an Iceberg catalog."""

import math
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")

# An append holds its rows in memory, so larger scales are written in several.
_SCALE_PER_APPEND = 4


def load(catalog: Catalog, scale: float, namespace: str = "tpch", location: str | None = None) -> None:
    """Creates the eight tables with pyiceberg's defaults; none of them may exist yet.

    Each goes to `location`/NAME if that is given, else where the catalog chooses.
    """
    catalog.create_namespace_if_not_exists(namespace)
    for name in TABLES:
        table = None
        for rows in _generate(name, scale):
            if table is None:
                table = catalog.create_table(
                    f"{namespace}.{name}",
                    rows.schema,
                    location=f"{location.rstrip('/')}/{name}" if location else None,
                )
            table.append(rows)


def _generate(name: str, scale: float) -> Iterator[pa.Table]:
    generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
    parts = 1 if name in ("region", "nation") else math.ceil(scale / _SCALE_PER_APPEND)
    for part in range(1, parts + 1):
        with tempfile.TemporaryDirectory(prefix="lakemoor-tpch-") as folder:
            options = [f"--scale-factor={scale}", f"--tables={name}", f"--parts={parts}", f"--part={part}"]
            subprocess.run(
                [generator, "parquet", *options, "--field-ids=false", "--quiet", f"--output-dir={folder}"],
                check=True,
            )
            (file,) = Path(folder).rglob("*.parquet")
            yield _without_views(pq.read_table(file))


def _without_views(rows: pa.Table) -> pa.Table:
    fields = [field.with_type(pa.string()) if field.type == pa.string_view() else field for field in rows.schema]
    return rows.cast(pa.schema(fields))
