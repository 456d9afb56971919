"""Reads, changes and writes Iceberg's Avro files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro
from pyiceberg.table import Table

from tests.support.lake import local

_SYNC_BYTES = 16


@dataclass
class AvroFile:
    schema: dict[str, Any]
    metadata: dict[str, str]
    records: list[dict[str, Any]]

    @staticmethod
    def read(path: Path) -> "AvroFile":
        with path.open("rb") as file:
            reader = fastavro.reader(file)
            metadata = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
            return AvroFile(json.loads(reader.metadata["avro.schema"]), metadata, list(reader))

    def write(self, path: Path) -> None:
        """Each record gets a block of its own."""
        with path.open("wb") as file:
            fastavro.writer(file, self.schema, self.records, metadata=self.metadata, sync_interval=1)


def manifests_of(table: Table) -> list[AvroFile]:
    return [AvroFile.read(local(each.manifest_path)) for each in table.current_snapshot().manifests(table.io)]


def block_ends(content: bytes) -> list[int]:
    """The lengths at which the file is well-formed: after the header, and after each block."""
    marker = content[-_SYNC_BYTES:]
    return [at + _SYNC_BYTES for at in range(len(content)) if content.startswith(marker, at)]
