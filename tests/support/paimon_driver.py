"""Runs in pypaimon's environment. A line in is a method of `Table`, a folder and arguments; a line out is `ok`."""

import json
import sys
from pathlib import Path

import pyarrow as pa
from pypaimon import CatalogFactory, Schema
from pypaimon.schema.data_types import AtomicType
from pypaimon.schema.schema_change import SchemaChange


class Table:
    def __init__(self, folder: Path) -> None:
        self._catalog = CatalogFactory.create({"warehouse": str(folder.parents[1])})
        self._catalog.create_database(folder.parent.stem, True)
        self._name = f"{folder.parent.stem}.{folder.name}"

    def create(self, file: str, partitions: list[str], keys: list[str], options: dict[str, str]) -> None:
        schema = Schema.from_pyarrow_schema(_load(file).schema, partitions, keys, options)
        self._catalog.create_table(self._name, schema, False)

    def write(self, file: str, overwrite: bool) -> None:
        builder = self._catalog.get_table(self._name).new_batch_write_builder()
        builder = builder.overwrite() if overwrite else builder
        writer = builder.new_write()
        writer.write_arrow(_load(file))
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()

    def alter(self, change: str, *arguments: str) -> None:
        if change in ("add_column", "update_column_type"):
            arguments = (arguments[0], AtomicType(arguments[1]))
        self._catalog.alter_table(self._name, [getattr(SchemaChange, change)(*arguments)], False)

    def tag(self, name: str) -> None:
        self._catalog.get_table(self._name).create_tag(name)

    def read(self, file: str) -> None:
        builder = self._catalog.get_table(self._name).new_read_builder()
        rows = builder.new_read().to_arrow(builder.new_scan().plan().splits())
        with pa.ipc.new_stream(file, rows.schema) as output:
            output.write_table(rows)


def _load(file: str) -> pa.Table:
    return pa.ipc.open_stream(Path(file).read_bytes()).read_all()


if __name__ == "__main__":
    for line in sys.stdin:
        method, folder, *arguments = json.loads(line)
        try:
            getattr(Table(Path(folder)), method)(*arguments)
            print("ok", flush=True)
        except Exception as failure:  # noqa: BLE001  (the test that asked fails with it)
            print(repr(failure), flush=True)
