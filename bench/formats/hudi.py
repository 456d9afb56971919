"""Lays out Hudi tables from the specification, because only Java writes them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

_AVRO_TYPES: dict[pa.DataType, object] = {
    pa.int32(): "int",
    pa.int64(): "long",
    pa.string(): "string",
    pa.date32(): {"type": "int", "logicalType": "date"},
}


@dataclass(frozen=True)
class BaseFile:
    path: Path
    partition: str
    group: str
    rows: pa.Table


class HudiTable:
    """Table version 6. The first column is the record key."""

    def __init__(self, folder: Path, partitioned_by: Sequence[str] = (), more: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.timeline = folder / ".hoodie"
        self.timeline.mkdir(parents=True)
        generator = {0: "Nonpartitioned", 1: "Simple"}.get(len(partitioned_by), "Complex")
        properties = {
            "hoodie.table.name": folder.name,
            "hoodie.table.type": "COPY_ON_WRITE",
            "hoodie.table.version": "6",
            "hoodie.timeline.layout.version": "1",
            "hoodie.archivelog.folder": "archived",
            "hoodie.table.keygenerator.class": f"org.apache.hudi.keygen.{generator}KeyGenerator",
            "hoodie.datasource.write.drop.partition.columns": "false",
            **({"hoodie.table.partition.fields": ",".join(partitioned_by)} if partitioned_by else {}),
            **(more or {}),
        }
        (self.timeline / "hoodie.properties").write_text("".join(f"{key}={properties[key]}\n" for key in properties))

    def write(self, instant: str, group: str, rows: pa.Table, partition: str = "") -> BaseFile:
        """A new slice of a file group. It is no part of the table until `instant` is complete."""
        folder = self.folder / partition
        folder.mkdir(parents=True, exist_ok=True)
        if not (marker := folder / ".hoodie_partition_metadata").exists():
            marker.write_text(f"commitTime={instant}\npartitionDepth={len(Path(partition).parts)}\n")
        path = folder / f"{group}_0-1-1_{instant}.parquet"
        meta = {
            "_hoodie_commit_time": pa.repeat(instant, len(rows)),
            "_hoodie_commit_seqno": pa.array((f"{instant}_0_{row}" for row in range(len(rows))), pa.string()),
            "_hoodie_record_key": rows.column(0).cast(pa.string()),
            "_hoodie_partition_path": pa.repeat(partition, len(rows)),
            "_hoodie_file_name": pa.repeat(path.name, len(rows)),
        }
        pq.write_table(pa.table(meta | {name: rows[name] for name in rows.column_names}), path, compression="zstd")
        return BaseFile(path, partition, group, rows)

    def begin(self, instant: str, action: str = "commit") -> None:
        (self.timeline / f"{instant}.{action}.requested").touch()
        (self.timeline / (f"{instant}.inflight" if action == "commit" else f"{instant}.{action}.inflight")).touch()

    def commit(self, instant: str, *files: BaseFile, replaces: Sequence[BaseFile] = (), action: str = "commit") -> Path:
        """With `replaces`, it is a replace commit that ends the groups of those files."""
        written: dict[str, list[object]] = {}
        for file in files:
            written.setdefault(file.partition, []).append(self._statistics(file))
        schema = {"schema": _avro_schema(files[0].rows.schema)} if files else {}
        metadata = {"partitionToWriteStats": written, "compacted": False, "extraMetadata": schema}
        if replaces:
            ended = {old.partition: [f.group for f in replaces if f.partition == old.partition] for old in replaces}
            metadata |= {"partitionToReplaceFileIds": ended, "operationType": "INSERT_OVERWRITE"}
            return self._complete(instant, "replacecommit", metadata)
        return self._complete(instant, action, metadata | {"operationType": "UPSERT"})

    def _complete(self, instant: str, action: str, metadata: Mapping[str, object]) -> Path:
        self.begin(instant, action)
        file = self.timeline / f"{instant}.{action}"
        file.write_text(json.dumps(metadata))
        return file

    def _statistics(self, file: BaseFile) -> dict[str, object]:
        size = file.path.stat().st_size
        return {
            "fileId": file.group,
            "path": str(file.path.relative_to(self.folder)),
            "partitionPath": file.partition,
            "numWrites": len(file.rows),
            "totalWriteBytes": size,
            "fileSizeInBytes": size,
        }


def _avro_schema(schema: pa.Schema) -> str:
    fields = [{"name": field.name, "type": ["null", _avro_type(field.type)], "default": None} for field in schema]
    return json.dumps({"type": "record", "name": "row", "namespace": "hoodie", "fields": fields})


def _avro_type(kind: pa.DataType) -> object:
    if pa.types.is_decimal(kind):
        return {"type": "bytes", "logicalType": "decimal", "precision": kind.precision, "scale": kind.scale}
    return _AVRO_TYPES[kind]
