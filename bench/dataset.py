"""The local copy of the data that every engine reads."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.table import Table

NAMESPACE = "tpch"
BUCKET = "lake"


@dataclass(frozen=True)
class Dataset:
    folder: Path
    """Holds `catalog.db` and `warehouse/`."""
    tables: dict[str, Table]

    @property
    def metadata_files(self) -> dict[str, str]:
        return {name: _path(table.metadata_location) for name, table in self.tables.items()}

    @cached_property
    def data_files(self) -> dict[str, list[str]]:
        scans = {name: table.scan() for name, table in self.tables.items()}
        return {name: [_path(task.file.file_path) for task in scan.plan_files()] for name, scan in scans.items()}


class BucketInFolder(PyArrowFileIO):  # type: ignore[misc]
    """Keeps files with locations in S3 in the folder from which `remote.py` serves them."""

    def new_input(self, location: str) -> PyArrowFile:
        path = self.properties["folder"] + location.removeprefix(f"s3://{BUCKET}")
        return PyArrowFile(location, path, self.fs_by_scheme("file", None))

    new_output = new_input


def fill_os_cache(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass


def prepare(folder: Path, namespace: str, write: Callable[[Catalog], None], *, remote: bool) -> Dataset:
    """Writes the tables, unless an earlier run finished doing so."""
    complete = folder / "complete"
    if not complete.exists():
        print(f"writing {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "warehouse").mkdir(parents=True)
        catalog = _catalog(folder, remote)
        catalog.create_namespace(namespace)
        write(catalog)
        complete.touch()
    catalog = _catalog(folder, remote)
    return Dataset(folder, {name[-1]: catalog.load_table(name) for name in catalog.list_tables(namespace)})


def one_row_table(home: Path) -> str:
    """Its metadata file."""
    row = pa.table({"n": [1]})
    dataset = prepare(
        home / "one-row", "s", lambda lake: lake.create_table("s.t", row.schema).append(row), remote=False
    )
    return dataset.metadata_files["t"]


def _catalog(folder: Path, remote: bool) -> SqlCatalog:
    properties = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}/warehouse"}
    if remote:
        io = f"{__name__}.{BucketInFolder.__name__}"
        properties |= {"warehouse": f"s3://{BUCKET}", "py-io-impl": io, "folder": f"{folder}/warehouse"}
    return SqlCatalog("default", **properties)


def _path(location: str) -> str:
    return location.removeprefix("file://")
