"""Hive tables and partitions as a metastore describes them, and the files in their folders."""

import bz2
import gzip
import io
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
from hive_metastore import ttypes
from pyarrow import orc, parquet

from tests.support.lake import ids

DEFAULT_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_HIVE, _TEXT_INPUT = "org.apache.hadoop.hive", "org.apache.hadoop.mapred.TextInputFormat"


@dataclass(frozen=True)
class Format:
    serde: str
    input: str = _TEXT_INPUT
    options: dict[str, str] = field(default_factory=dict)

    def having(self, options: dict[str, str]) -> "Format":
        return Format(self.serde, self.input, self.options | options)


TEXT = Format(f"{_HIVE}.serde2.lazy.LazySimpleSerDe")
COMMAS = TEXT.having({"field.delim": ","})
OPEN_CSV = Format(f"{_HIVE}.serde2.OpenCSVSerde")
JSON = Format("org.apache.hive.hcatalog.data.JsonSerDe")
OPENX_JSON = Format("org.openx.data.jsonserde.JsonSerDe")
PARQUET = Format(f"{_HIVE}.ql.io.parquet.serde.ParquetHiveSerDe", f"{_HIVE}.ql.io.parquet.MapredParquetInputFormat")
ORC = Format(f"{_HIVE}.ql.io.orc.OrcSerde", f"{_HIVE}.ql.io.orc.OrcInputFormat")
AVRO = Format(f"{_HIVE}.serde2.avro.AvroSerDe", f"{_HIVE}.ql.io.avro.AvroContainerInputFormat")


@dataclass(frozen=True)
class Storage:
    folder: Path
    columns: str = "id int"
    """Names and Hive types, with a comma and a space between columns only."""
    format: Format = COMMAS

    def for_glue(self) -> dict[str, Any]:
        return {
            "Location": f"file://{self.folder}",
            "Columns": glue_columns(self.columns),
            "InputFormat": self.format.input,
            "SerdeInfo": {"SerializationLibrary": self.format.serde, "Parameters": self.format.options},
        }

    def for_hms(self) -> ttypes.StorageDescriptor:
        serde = ttypes.SerDeInfo(serializationLib=self.format.serde, parameters=self.format.options)
        location, columns = f"file://{self.folder}", hms_columns(self.columns)
        return ttypes.StorageDescriptor(columns, location, self.format.input, numBuckets=-1, serdeInfo=serde)


def _pairs(columns: str) -> list[list[str]]:
    return [column.split(" ", 1) for column in columns.split(", ") if column]


def glue_columns(columns: str) -> list[dict[str, str]]:
    return [{"Name": name, "Type": kind} for name, kind in _pairs(columns)]


def hms_columns(columns: str) -> list[ttypes.FieldSchema]:
    return [ttypes.FieldSchema(name, kind) for name, kind in _pairs(columns)]


def put(file: Path, content: str | bytes) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def encode(kind: str, *values: int) -> bytes:
    """A file with the column `id`: `parquet`, `orc`, `avro`, `json`, or else text."""
    file = io.BytesIO()
    match kind:
        case "parquet":
            parquet.write_table(ids(values), file, compression="none")
        case "orc":
            orc.write_table(ids(values), file)
        case "avro":
            schema = {"type": "record", "name": "t", "fields": [{"name": "id", "type": "long"}]}
            fastavro.writer(file, schema, ids(values).to_pylist(), sync_interval=500)
        case _:
            file.write("".join(f'{{"id": {n}}}\n' if kind == "json" else f"{n}\n" for n in values).encode())
    return file.getvalue()


def _hadoop_blocks(codec: str) -> Callable[[bytes], bytes]:
    """A block is its plain length and then compressed chunks, each after its own length."""

    def pieces(content: bytes, size: int) -> list[bytes]:
        return [content[start : start + size] for start in range(0, len(content), size)]

    def block(content: bytes) -> bytes:
        chunks = (pa.compress(chunk, codec, asbytes=True) for chunk in pieces(content, 20_000))
        return struct.pack(">I", len(content)) + b"".join(struct.pack(">I", len(each)) + each for each in chunks)

    return lambda content: b"".join(map(block, pieces(content, 50_000)))


CODECS: dict[str, Callable[[bytes], bytes]] = {
    "gz": gzip.compress,
    "deflate": zlib.compress,
    "bz2": bz2.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "snappy": _hadoop_blocks("snappy"),
    "lz4": _hadoop_blocks("lz4_raw"),
}
"""By file extension."""
