"""Commits delete files to a local, unpartitioned Iceberg table. pyiceberg itself only rewrites data files."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles
from pyiceberg.typedef import Record

_FILE_PATH_ID, _POSITION_ID = 2147483546, 2147483545


def delete_positions(table: Table, positions: Mapping[str, Iterable[int]]) -> None:
    """`positions` has row numbers by the location of their data file. Each gets a delete file, as from Spark."""
    files = []
    for location, numbers in positions.items():
        ordered = sorted(numbers)
        rows = pa.table({"file_path": [location] * len(ordered), "pos": ordered})
        bounds = {_FILE_PATH_ID: location.encode()}
        entry = {"content": DataFileContent.POSITION_DELETES, "lower_bounds": bounds, "upper_bounds": bounds}
        files.append(_write(table, rows, [_FILE_PATH_ID, _POSITION_ID], entry))
    _commit(table, files)


def delete_equal(table: Table, rows: pa.Table) -> None:
    """Deletes the table's rows that equal one of `rows` in its columns."""
    ids = [table.schema().find_field(name).field_id for name in rows.column_names]
    _commit(table, [_write(table, rows, ids, {"content": DataFileContent.EQUALITY_DELETES, "equality_ids": ids})])


def _write(table: Table, rows: pa.Table, ids: list[int], entry: Mapping[str, object]) -> DataFile:
    location = f"{table.location()}/data/{uuid.uuid4()}-deletes.parquet"
    file = Path(location.removeprefix("file://"))
    fields = [field.with_metadata({"PARQUET:field_id": str(id_)}) for field, id_ in zip(rows.schema, ids, strict=True)]
    pq.write_table(rows.cast(pa.schema(fields)), file, compression="zstd")
    return DataFile.from_args(
        file_path=location,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=file.stat().st_size,
        **entry,
    )


def _commit(table: Table, files: list[DataFile]) -> None:
    with table.transaction() as transaction, _AddDeletes(Operation.DELETE, transaction, table.io) as snapshot:
        for file in files:
            snapshot.append_data_file(file)


class _DeleteManifest(ManifestWriterV2):  # type: ignore[misc]
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


class _AddDeletes(_FastAppendFiles):  # type: ignore[misc]
    def new_manifest_writer(self, spec: PartitionSpec) -> _DeleteManifest:
        return _DeleteManifest(spec, self.schema(), self.new_manifest_output(), self.snapshot_id, self._compression)
