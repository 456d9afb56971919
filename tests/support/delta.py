"""Delta tables that `deltalake` writes, and what it cannot write, from the protocol."""

import base64
import json
import os
import string
import struct
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap

from bench.peers.duckdb_connection import literal

Action = dict[str, Any]

_VECTOR_MAGIC = 1681511377
_Z85 = str.maketrans(
    string.digits + string.ascii_uppercase + string.ascii_lowercase + "!#$%&()*+-;<=>?@^_`{|}~",
    string.digits + string.ascii_lowercase + string.ascii_uppercase + ".-:+=^!/*?&<>()[]{}@%$#",
)


class Delta:
    """A local table with a version for each of `appends`."""

    def __init__(self, folder: Path, *appends: pa.Table, **options: object) -> None:
        self.folder = folder
        self.log = folder / "_delta_log"
        self.scan = f"delta_scan({literal(str(folder))})"
        for rows in appends:
            self.write(rows, **options)

    @property
    def peer(self) -> DeltaTable:
        return DeltaTable(self.folder)

    def write(self, rows: pa.Table, mode: str = "append", **options: object) -> None:
        write_deltalake(self.folder, rows, mode=mode, **options)

    def commit_file(self, version: int) -> Path:
        return self.log / f"{version:020}.json"

    def actions(self, version: int) -> list[Action]:
        return [json.loads(line) for line in self.commit_file(version).read_text().splitlines()]

    def action(self, version: int, kind: str) -> dict[str, Any]:
        (found,) = (action[kind] for action in self.actions(version) if kind in action)
        return found

    def data_file(self, version: int) -> Path:
        return self.folder / self.action(version, "add")["path"]

    def commit(self, *actions: Action, version: int | None = None) -> None:
        """A new version, unless one is named."""
        number = len(list(self.log.glob("*.json"))) if version is None else version
        self.commit_file(number).write_text("".join(f"{json.dumps(action)}\n" for action in actions))

    def amend(self, version: int, kind: str, **fields: object) -> None:
        actions = [{kind: each[kind] | fields} if kind in each else each for each in self.actions(version)]
        self.commit(*actions, version=version)

    def date(self, version: int, seconds: int) -> None:
        """Makes the version as old as that, both in its file and by the file's time."""
        self.amend(version, "commitInfo", timestamp=seconds * 1000)
        os.utime(self.commit_file(version), (seconds, seconds))

    def use_in_commit_timestamps(self, *seconds: int, features: Iterable[str] = ()) -> None:
        """As if it had from the start, with one of `seconds` for each version. `features` are for readers too."""
        readers = list(features)
        self.amend(0, "protocol", **protocol(readers, ["inCommitTimestamp"])["protocol"])
        self.amend(0, "metaData", configuration={"delta.enableInCommitTimestamps": "true"})
        for version, moment in enumerate(seconds):
            information = {"commitInfo": {"inCommitTimestamp": moment * 1000, "txnId": str(uuid.uuid4())}}
            self.commit(information, *(a for a in self.actions(version) if "commitInfo" not in a), version=version)

    def delete_rows(self, version: int, positions: Iterable[int], storage: str = "u") -> Path:
        """Commits a deletion vector for the file that `version` added. Gives its file, which `i` does not use."""
        bitmap, name = BitMap(positions), uuid.uuid4()
        bitmap.run_optimize()
        vector = struct.pack("<IQI", _VECTOR_MAGIC, 1, 0) + bitmap.serialize()
        file = self.folder / f"deletion_vector_{name}.bin"
        file.write_bytes(struct.pack(">BI", 1, len(vector)) + vector + struct.pack(">I", zlib.crc32(vector)))
        place = {"u": _z85(name.bytes), "p": file.as_uri(), "i": _z85(vector)}[storage]
        descriptor = {"storageType": storage, "pathOrInlineDv": place, "sizeInBytes": len(vector)}
        descriptor |= {"cardinality": len(bitmap)} | ({} if storage == "i" else {"offset": 1})
        added = self.action(version, "add")
        statistics = json.dumps(json.loads(added["stats"]) | {"tightBounds": False})
        self.commit(
            protocol(["deletionVectors"]),
            {"remove": {"path": added["path"], "dataChange": True, "deletionVector": added.get("deletionVector")}},
            {"add": added | {"deletionVector": descriptor, "stats": statistics}},
        )
        return file


def protocol(readers: list[str], writers: Iterable[str] = ()) -> Action:
    features = {"readerFeatures": readers, "writerFeatures": [*readers, *writers]}
    return {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}


def _z85(content: bytes) -> str:
    return base64.b85encode(content, pad=True).decode().translate(_Z85)
