"""A damaged table gives an error that names the file, and never a partial answer."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.table import Table

from tests.support.avro import AvroFile, block_ends
from tests.support.deletes import with_deletion_vectors, with_position_deletes
from tests.support.lake import Lake, data_files, ids, local, write
from tests.support.lakemoor import Lakemoor

SELECT = "SELECT * FROM lake.s.t"

Cut = Callable[[bytes], int]
AVRO_CUTS: dict[str, Cut] = {
    "empty": lambda _: 0,
    "in-the-header": lambda content: block_ends(content)[0] // 2,
    "after-the-header": lambda content: block_ends(content)[0],
    "in-a-block": lambda content: block_ends(content)[1] + 10,
    "after-the-first-block": lambda content: block_ends(content)[1],
    "before-the-last-block": lambda content: block_ends(content)[-2],
    "last-byte": lambda content: len(content) - 1,
}
CUTS: dict[str, Cut] = {
    "empty": lambda _: 0,
    "half": lambda content: len(content) // 2,
    "last-byte": lambda content: len(content) - 1,
}


def truncate(file: Path, cut: Cut) -> None:
    content = file.read_bytes()
    file.write_bytes(content[: cut(content)])


@pytest.fixture
def table(lake: Lake) -> Table:
    """Three manifests of three files each. Every entry of a manifest, or of their list, is a block."""
    rows = pa.table({"id": range(9), "part": [0, 1, 2] * 3})
    table = lake.catalog.create_table("s.t", rows.schema)
    table.update_spec().add_identity("part").commit()
    for start in (0, 3, 6):
        table.append(rows.slice(start, 3))
    AvroFile.read(manifest_list(table)).write(manifest_list(table))
    return table


def manifest_list(table: Table) -> Path:
    return local(table.current_snapshot().manifest_list)


def manifest(table: Table) -> Path:
    return local(table.current_snapshot().manifests(table.io)[1].manifest_path)


def data_file(table: Table) -> Path:
    return local(data_files(table)[4])


def metadata_file(table: Table) -> Path:
    return local(table.metadata_location)


@pytest.mark.usefixtures("table")
def test_the_undamaged_table_reads(lakemoor: Lakemoor, lake: Lake) -> None:
    assert sorted(lakemoor.column(lake.attach, SELECT)) == list(range(9))


@pytest.mark.parametrize("cut", AVRO_CUTS)
@pytest.mark.parametrize("find", [manifest, manifest_list])
def test_a_truncated_avro_file(
    lakemoor: Lakemoor, lake: Lake, table: Table, find: Callable[[Table], Path], cut: str
) -> None:
    file = find(table)
    truncate(file, AVRO_CUTS[cut])
    lakemoor.run(lake.attach, SELECT).failed(file.name)
    # A count may come from intact metadata above the damage, but never from what is left of the file.
    count = lakemoor.run(lake.attach, "SELECT count(*) AS n FROM lake.s.t")
    assert count.status == 1 or count.results[-1] == [{"n": 9}]


@pytest.mark.parametrize("cut", CUTS)
def test_a_truncated_data_file(lakemoor: Lakemoor, lake: Lake, table: Table, cut: str) -> None:
    file = data_file(table)
    truncate(file, CUTS[cut])
    lakemoor.run(lake.attach, SELECT).failed(file.name)


def test_a_truncated_metadata_file(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    truncate(metadata_file(table), CUTS["half"])
    lakemoor.run(lake.attach, SELECT).failed(metadata_file(table).name)


@pytest.mark.parametrize("find", [metadata_file, manifest_list, manifest, data_file])
def test_a_missing_file(lakemoor: Lakemoor, lake: Lake, table: Table, find: Callable[[Table], Path]) -> None:
    file = find(table)
    file.unlink()
    lakemoor.run(lake.attach, SELECT).failed(file.name, "does not exist")


@pytest.mark.parametrize("output_format", ["table", "csv", "json", "arrow"])
def test_no_format_hides_a_failure(lakemoor: Lakemoor, lake: Lake, table: Table, output_format: str) -> None:
    file = data_file(table)
    file.unlink()
    outcome = lakemoor.command("--format", output_format, "-c", f"{lake.attach}; {SELECT}")
    assert outcome.status == 1
    assert file.name in outcome.stderr


def test_an_insert_does_not_build_on_a_truncated_manifest_list(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    file, before = manifest_list(table), table.metadata_location
    truncate(file, AVRO_CUTS["before-the-last-block"])
    lakemoor.run(lake.attach, "INSERT INTO lake.s.t VALUES (9, 0)").failed(file.name)
    assert table.refresh().metadata_location == before


@pytest.mark.parametrize("delete", [with_position_deletes, with_deletion_vectors])
def test_a_missing_delete_file(lakemoor: Lakemoor, lake: Lake, delete: Callable[..., tuple[str, Path]]) -> None:
    table = write(lake.catalog, "s.t", ids(range(10)))
    metadata, file = delete(table, {data_files(table)[0]: [3]})
    file.unlink()
    lakemoor.run(f"SELECT * FROM iceberg_scan('{metadata}')").failed(file.name)


def test_a_deletion_vector_with_a_changed_bit(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", ids(range(10)))
    metadata, file = with_deletion_vectors(table, {data_files(table)[0]: [3]})
    content = bytearray(file.read_bytes())
    position = content.index(b"PFA1", 4) - 6  # before the footer come the checksum and the one 16-bit position
    assert content[position] == 3
    content[position] = 2
    file.write_bytes(content)
    lakemoor.run(f"SELECT * FROM iceberg_scan('{metadata}')").failed(file.name)
