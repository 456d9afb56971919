"""Writes the delete files of the Iceberg specification, which pyiceberg cannot."""

import json
import struct
import uuid
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table
from pyroaring import BitMap

from tests.support.avro import AvroFile
from tests.support.lake import local

Positions = Mapping[str, Iterable[int]]
"""Row numbers, by the location of their data file."""

_PUFFIN_MAGIC = b"PFA1"
_VECTOR_MAGIC = bytes.fromhex("d1d33964")
_FILE_PATH_ID, _POSITION_ID, _ROW_POSITION_ID = 2147483546, 2147483545, 2147483645
_VECTOR_FIELDS = [
    {"name": "referenced_data_file", "type": ["null", "string"], "default": None, "field-id": 143},
    {"name": "content_offset", "type": ["null", "long"], "default": None, "field-id": 144},
    {"name": "content_size_in_bytes", "type": ["null", "long"], "default": None, "field-id": 145},
]


def with_position_deletes(table: Table, positions: Positions) -> tuple[str, Path]:
    """Returns a new metadata file for the unpartitioned `table`, and the delete file."""
    pairs = sorted((file, row) for file, rows in positions.items() for row in rows)
    fields = [_field("file_path", pa.string(), _FILE_PATH_ID), _field("pos", pa.int64(), _POSITION_ID)]
    file = _new_file(table, "data", "-deletes.parquet")
    pq.write_table(pa.table(list(zip(*pairs, strict=True)), schema=pa.schema(fields)), file)
    return _commit(table, 2, [_describe(file, "PARQUET", len(pairs))]), file


def with_deletion_vectors(table: Table, positions: Positions) -> tuple[str, Path]:
    """Returns a new version 3 metadata file for the unpartitioned `table`, and the one Puffin file."""
    content, blobs = _PUFFIN_MAGIC, []
    for data_file, rows in positions.items():
        bitmap = BitMap(rows)
        bitmap.run_optimize()
        # One 32-bit bitmap, for the positions whose upper half is 0.
        vector = _VECTOR_MAGIC + struct.pack("<QI", 1, 0) + bitmap.serialize()
        blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
        blobs.append(
            {
                "type": "deletion-vector-v1",
                "fields": [_ROW_POSITION_ID],
                "snapshot-id": -1,
                "sequence-number": -1,
                "offset": len(content),
                "length": len(blob),
                "properties": {"referenced-data-file": data_file, "cardinality": str(len(bitmap))},
            }
        )
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    file = _new_file(table, "data", "-deletes.puffin")
    file.write_bytes(content + _PUFFIN_MAGIC + footer + struct.pack("<II", len(footer), 0) + _PUFFIN_MAGIC)
    described = [
        _describe(file, "PUFFIN", int(blob["properties"]["cardinality"]))
        | {
            "referenced_data_file": blob["properties"]["referenced-data-file"],
            "content_offset": blob["offset"],
            "content_size_in_bytes": blob["length"],
        }
        for blob in blobs
    ]
    return _commit(table, 3, described), file


def _field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})


def _new_file(table: Table, folder: str, suffix: str) -> Path:
    return local(table.location()) / folder / f"{uuid.uuid4()}{suffix}"


def _describe(file: Path, file_format: str, rows: int) -> dict[str, Any]:
    return {
        "content": 1,
        "file_path": f"file://{file}",
        "file_format": file_format,
        "partition": {},
        "record_count": rows,
        "file_size_in_bytes": file.stat().st_size,
    }


def _commit(table: Table, version: int, delete_files: list[dict[str, Any]]) -> str:
    parent = table.current_snapshot()
    snapshot_id, sequence = parent.snapshot_id + 1, parent.sequence_number + 1
    manifests = AvroFile.read(local(parent.manifest_list))

    manifest = AvroFile.read(local(manifests.records[0]["manifest_path"]))
    manifest.metadata |= {"content": "deletes", "format-version": str(version)}
    manifest.records = [{"status": 1, "snapshot_id": snapshot_id, "data_file": file} for file in delete_files]
    if version == 3:
        (data_file,) = (field for field in manifest.schema["fields"] if field["name"] == "data_file")
        data_file["type"]["fields"] += _VECTOR_FIELDS
    manifest_file = _new_file(table, "metadata", "-m0.avro")
    manifest.write(manifest_file)

    listed = {
        "manifest_path": f"file://{manifest_file}",
        "manifest_length": manifest_file.stat().st_size,
        "content": 1,
        "sequence_number": sequence,
        "min_sequence_number": sequence,
        "added_snapshot_id": snapshot_id,
        "added_files_count": len(delete_files),
        "added_rows_count": sum(file["record_count"] for file in delete_files),
    }
    manifests.records.append(manifests.records[0] | listed)
    manifests.metadata |= {"snapshot-id": str(snapshot_id), "sequence-number": str(sequence)}
    list_file = _new_file(table, "metadata", "-list.avro")
    manifests.write(list_file)

    metadata = json.loads(local(table.metadata_location).read_text())
    snapshot = {
        "snapshot-id": snapshot_id,
        "parent-snapshot-id": parent.snapshot_id,
        "sequence-number": sequence,
        "timestamp-ms": parent.timestamp_ms,
        "manifest-list": f"file://{list_file}",
        "summary": {"operation": "delete"},
        "schema-id": parent.schema_id,
    }
    if version == 3:
        snapshot |= {"first-row-id": 0, "added-rows": 0}
        metadata["next-row-id"] = 0
    metadata["snapshots"].append(snapshot)
    metadata["snapshot-log"].append({"snapshot-id": snapshot_id, "timestamp-ms": parent.timestamp_ms})
    metadata["refs"]["main"]["snapshot-id"] = snapshot_id
    metadata |= {"format-version": version, "current-snapshot-id": snapshot_id, "last-sequence-number": sequence}
    metadata_file = _new_file(table, "metadata", ".metadata.json")
    metadata_file.write_text(json.dumps(metadata))
    return str(metadata_file)
