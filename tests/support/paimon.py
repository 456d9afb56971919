"""Paimon tables that pypaimon writes. It needs an older pyarrow, so it runs in an environment of its own."""

import atexit
import json
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pyarrow as pa

from bench.peers.duckdb_connection import literal
from tests.support.avro import AvroFile


class Paimon:
    """The table `s.NAME` of a local warehouse, with a snapshot for each of `writes`."""

    def __init__(
        self,
        warehouse: Path,
        *writes: pa.Table,
        name: str = "t",
        keys: Sequence[str] = (),
        partitions: Sequence[str] = (),
        options: dict[str, str] | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        warehouse.mkdir(exist_ok=True)
        self.folder = warehouse / "s.db" / name
        self.scan = f"paimon_scan({literal(str(self.folder))})"
        self._exchange = warehouse / "rows.arrow"
        self._keys = keys
        empty = (schema or writes[0].schema).empty_table()
        self._call(
            "create", self._hand_over(empty), partitions, keys, ({"bucket": "1"} if keys else {}) | (options or {})
        )
        for rows in writes:
            self.write(rows)

    def write(self, rows: pa.Table, overwrite: bool = False) -> None:
        self._call("write", self._hand_over(rows), overwrite)

    def alter(self, change: str, *arguments: str) -> None:
        """`change` is a method of pypaimon's `SchemaChange`. Types are given as SQL."""
        self._call("alter", change, *arguments)

    def tag(self, name: str) -> None:
        self._call("tag", name)

    def read(self) -> pa.Table:
        self._call("read", str(self._exchange))
        return pa.ipc.open_stream(self._exchange.read_bytes()).read_all()

    def set_options(self, options: dict[str, str]) -> None:
        """As if the table had always had them. For those that pypaimon refuses and that change no file."""
        for file in self.folder.glob("schema/schema-*"):
            schema = json.loads(file.read_text())
            file.write_text(json.dumps(schema | {"options": schema["options"] | options}))

    def promote(self, number: int, level: int) -> None:
        """Moves the files of the newest snapshot, `number`, out of level 0, as only Java's compaction does."""
        snapshot = self.snapshot(number)
        list_file = self.folder / "manifest" / snapshot["deltaManifestList"]
        manifests = AvroFile.read(list_file)
        for record in manifests.records:
            manifest = AvroFile.read(file := list_file.with_name(record["_FILE_NAME"]))
            for entry in manifest.records:
                entry["_FILE"]["_LEVEL"] = level
            manifest.write(file)
            record |= {"_FILE_SIZE": file.stat().st_size, "_MIN_LEVEL": level, "_MAX_LEVEL": level}
        manifests.write(list_file)
        self.snapshot_file(number).write_text(
            json.dumps(snapshot | {"deltaManifestListSize": list_file.stat().st_size})
        )

    def snapshot_file(self, number: int) -> Path:
        return self.folder / "snapshot" / f"snapshot-{number}"

    def snapshot(self, number: int) -> dict[str, object]:
        return json.loads(self.snapshot_file(number).read_text())

    def data_files(self) -> list[Path]:
        return sorted(self.folder.rglob("data-*"))

    def _hand_over(self, rows: pa.Table) -> str:
        schema = pa.schema([field.with_nullable(field.name not in self._keys) for field in rows.schema])
        with pa.ipc.new_stream(str(self._exchange), schema) as output:
            output.write_table(rows.cast(schema))
        return str(self._exchange)

    def _call(self, method: str, *arguments: object) -> None:
        print(json.dumps([method, str(self.folder), *arguments]), file=_driver().stdin, flush=True)
        reply = _driver().stdout.readline()
        assert reply == "ok\n", f"pypaimon: {reply}"


@cache
def _driver() -> subprocess.Popen[str]:
    python = Path(sys.prefix).with_name("venv-paimon") / "bin" / "python"
    command = [python, "-P", Path(__file__).with_name("paimon_driver.py")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process
