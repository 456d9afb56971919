"""Copies of the Iceberg tables in the other formats, kept beside them."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import convert_to_deltalake
from pyarrow import csv, orc

from bench.engine import Setup
from bench.formats.hudi import HudiTable
from bench.tpch.load import TABLES

LINEITEM = "lineitem"

_ROWS_PER_FILE = 1_000_000


def prepare(setup: Setup, form: str) -> dict[str, Path]:
    """The folder of each table. Writes them, unless an earlier run finished doing so."""
    folder = setup.dataset.folder / form
    complete = folder / "complete"
    tables = {name: folder / "tpch.db" / name for name in (TABLES if form in ("delta", "hive") else [LINEITEM])}
    if not complete.exists():
        print(f"writing {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        for table in tables.values():
            _WRITERS[form](setup, table)
        complete.touch()
    return tables


def schema_of(setup: Setup, table: str) -> pa.Schema:
    """Without field ids and constraints."""
    return pa.schema([(field.name, field.type) for field in pq.read_schema(setup.dataset.data_files[table][0])])


def _link(setup: Setup, table: Path) -> None:
    table.mkdir(parents=True)
    for file in map(Path, setup.dataset.data_files[table.name]):
        (table / file.name).hardlink_to(file)


def _write_delta(setup: Setup, table: Path) -> None:
    _link(setup, table)
    convert_to_deltalake(table)


def _write_orc(setup: Setup, table: Path) -> None:
    for name, rows in _parts(setup, table):
        orc.write_table(rows, table / f"{name}.orc", compression="zlib")


def _write_avro(setup: Setup, table: Path) -> None:
    for name, rows in _parts(setup, table):
        # Each chunk becomes a block, and Hive's blocks are about this small.
        blocks = pl.concat(pl.DataFrame(rows).iter_slices(500), rechunk=False)
        blocks.write_avro(table / f"{name}.avro", compression="snappy", name=table.name)


def _write_text(setup: Setup, table: Path) -> None:
    options = csv.WriteOptions(include_header=False, delimiter="|", quoting_style="none")
    for name, rows in _parts(setup, table):
        csv.write_csv(rows, table / f"{name}.txt", options)


def _write_paimon(setup: Setup, table: Path) -> None:
    program: list[str | Path] = [setup.python("venv-paimon"), "-P", "-m", "bench.formats.paimon_writer"]
    files = setup.dataset.data_files[table.name]
    subprocess.run([*program, table.parents[1], table.parent.stem, table.name, *files], check=True)


def _write_hudi(setup: Setup, table: Path) -> None:
    hudi, instant = HudiTable(table), "20260101000000000"
    hudi.commit(instant, *(hudi.write(instant, name, rows) for name, rows in _parts(setup, table)))


def _parts(setup: Setup, table: Path) -> Iterator[tuple[str, pa.Table]]:
    table.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(setup.dataset.data_files[table.name]):
        rows = pq.read_table(file).cast(schema_of(setup, table.name))
        for start in range(0, len(rows), _ROWS_PER_FILE):
            yield f"part-{number}-{start}", rows.slice(start, _ROWS_PER_FILE)


_WRITERS: dict[str, Callable[[Setup, Path], None]] = {
    "delta": _write_delta,
    "hive": _link,
    "orc": _write_orc,
    "avro": _write_avro,
    "text": _write_text,
    "paimon": _write_paimon,
    "hudi": _write_hudi,
}
