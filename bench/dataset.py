"""The local copy of the data that every engine reads."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog

from bench.tpch.load import TABLES, load

NAMESPACE = "tpch"


@dataclass(frozen=True)
class Dataset:
    folder: Path
    """Holds `catalog.db` and `warehouse/`."""
    metadata_files: dict[str, str]
    data_files: dict[str, list[str]]


def fill_os_cache(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass


def prepare(home: Path, scale: float) -> Dataset:
    """Writes the tables, unless an earlier run finished doing so."""
    folder = home / f"tpch-sf{scale:g}"
    complete = folder / "complete"
    if not complete.exists():
        print(f"writing TPC-H at scale {scale:g} to {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "warehouse").mkdir(parents=True)
        load(_catalog(folder), scale, NAMESPACE)
        complete.touch()
    catalog = _catalog(folder)
    tables = {name: catalog.load_table((NAMESPACE, name)) for name in TABLES}
    return Dataset(
        folder,
        {name: _path(table.metadata_location) for name, table in tables.items()},
        {name: [_path(task.file.file_path) for task in table.scan().plan_files()] for name, table in tables.items()},
    )


def _catalog(folder: Path) -> SqlCatalog:
    return SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse")


def _path(location: str) -> str:
    return location.removeprefix("file://")
