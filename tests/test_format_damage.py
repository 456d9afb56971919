"""A damaged Delta, Paimon or Hudi table gives an error that names the file, and never a partial answer."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from bench.formats.hudi import HudiTable
from tests.support.avro import AvroFile, block_ends
from tests.support.delta import Delta
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor
from tests.support.paimon import Paimon

DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "empty": lambda _: b"",
    # A Delta commit that is cut at the end of a line is a valid one.
    "half": lambda content: content[: len(content) // 2].rstrip(b"}\n"),
    "last-bytes": lambda content: content.rstrip()[:-2],
    "noise": lambda content: bytes(byte ^ 0xA5 for byte in content),
}
KINDS = {
    "delta": ["data", "commit", "last-commit", "checkpoint", "deletion-vector"],
    "paimon": ["data", "schema", "snapshot", "base-list", "delta-list", "manifest"],
    "paimon-orc": ["data"],
    "paimon-avro": ["data"],
    "paimon-merged": ["data"],
    "hudi": ["data", "replacement"],
}
FILES = [f"{table}/{kind}" for table, kinds in KINDS.items() for kind in kinds]


@dataclass(frozen=True)
class Sample:
    """A table of the ids 1, 2 and 3, with a file of each kind that reading them needs."""

    function: str
    folder: Path
    files: dict[str, Path]

    def copy_to(self, folder: Path) -> "Sample":
        shutil.copytree(self.folder, folder)
        return Sample(self.function, folder, {k: folder / v.relative_to(self.folder) for k, v in self.files.items()})

    def select(self, columns: str = "id") -> str:
        return f"SELECT {columns} FROM {self.function}('{self.folder}')"

    def assert_refused(self, lakemoor: Lakemoor, phrase: str) -> None:
        lakemoor.run(self.select()).failed(phrase)
        # A count may come from intact metadata above the damage, but never from what is left of the file.
        count = lakemoor.run(self.select("count(*) AS n"))
        assert count.status == 1 or count.results == [[{"n": 3}]]


def delta(root: Path) -> Sample:
    table = Delta(root / "delta", ids([1]), ids([2, 9]))
    table.peer.create_checkpoint()
    table.write(ids([3]))
    files = {"data": table.data_file(0), "deletion-vector": table.delete_rows(1, [1])}
    files |= {"commit": table.commit_file(2), "last-commit": table.commit_file(3)}
    for version in (0, 1):
        table.commit_file(version).unlink()
    return Sample("delta_scan", table.folder, files | {"checkpoint": next(table.log.glob("*.checkpoint.parquet"))})


def paimon(root: Path, name: str, file_format: str = "parquet", merged: bool = False) -> Sample:
    writes = [ids([1]), ids([2]), ids([2, 3] if merged else [3])]
    table = Paimon(root, *writes, name=name, keys=["id"] if merged else [], options={"file.format": file_format})
    lists = {
        f"{kind}-list": table.folder / "manifest" / table.snapshot(3)[f"{kind}ManifestList"]
        for kind in ("base", "delta")
    }
    manifest = table.folder / "manifest" / AvroFile.read(lists["base-list"]).records[0]["_FILE_NAME"]
    files = {"data": max(table.data_files(), key=os.path.getmtime), "manifest": manifest}
    files |= {"schema": table.folder / "schema" / "schema-0", "snapshot": table.snapshot_file(3)}
    return Sample("paimon_scan", table.folder, files | lists)


def hudi(root: Path) -> Sample:
    table, (first, second, third) = HudiTable(root / "hudi"), (f"2026010{day}000000000" for day in (1, 2, 3))
    table.commit(first, old := table.write(first, "a-0", ids([9])), table.write(first, "b-0", ids([8])))
    replacement = table.commit(second, table.write(second, "c-0", ids([1])), replaces=[old])
    table.commit(third, newest := table.write(third, "b-0", ids([2, 3])))
    return Sample("hudi_scan", table.folder, {"data": newest.path, "replacement": replacement})


@pytest.fixture(scope="module")
def samples(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Sample]:
    root = tmp_path_factory.mktemp("samples")
    return {
        "delta": delta(root),
        "paimon": paimon(root, "append"),
        "paimon-orc": paimon(root, "orc", "orc"),
        "paimon-avro": paimon(root, "avro", "avro"),
        "paimon-merged": paimon(root, "merged", merged=True),
        "hudi": hudi(root),
    }


@pytest.fixture
def copy(samples: dict[str, Sample], tmp_path: Path) -> Callable[[str], tuple[Sample, Path]]:
    """Takes one of `FILES`. Gives a copy of that table, and that file in it."""

    def make(name: str) -> tuple[Sample, Path]:
        table, kind = name.split("/")
        sample = samples[table].copy_to(tmp_path / "clicks")
        return sample, sample.files[kind]

    return make


@pytest.mark.parametrize("table", KINDS)
def test_the_undamaged_table_reads(lakemoor: Lakemoor, copy: Callable, table: str) -> None:
    assert sorted(lakemoor.column(copy(f"{table}/data")[0].select())) == [1, 2, 3]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file(lakemoor: Lakemoor, copy: Callable, name: str, damage: str) -> None:
    sample, file = copy(name)
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    # An empty checkpoint counts as a missing one.
    sample.assert_refused(lakemoor, "Checkpoint" if (name, damage) == ("delta/checkpoint", "empty") else file.name)


# Without its newest commit, a table is whole and only older.
@pytest.mark.parametrize("name", sorted(set(FILES) - {"delta/last-commit", "paimon/snapshot", "hudi/replacement"}))
def test_a_missing_file(lakemoor: Lakemoor, copy: Callable, name: str) -> None:
    sample, file = copy(name)
    file.unlink()
    by_version = name in ("delta/commit", "delta/checkpoint", "paimon/schema")
    sample.assert_refused(lakemoor, "clicks" if by_version else file.name)


@pytest.mark.parametrize("name", ["paimon/base-list", "paimon/delta-list", "paimon/manifest", "paimon-avro/data"])
def test_an_avro_file_cut_between_blocks(lakemoor: Lakemoor, copy: Callable, name: str) -> None:
    sample, file = copy(name)
    os.truncate(file, block_ends(file.read_bytes())[-2])
    sample.assert_refused(lakemoor, file.name)


def test_a_manifest_list_of_unrecorded_size_cut_between_blocks(lakemoor: Lakemoor, copy: Callable) -> None:
    sample, file = copy("paimon/base-list")
    snapshot = json.loads(sample.files["snapshot"].read_text())
    sample.files["snapshot"].write_text(json.dumps({k: v for k, v in snapshot.items() if not k.endswith("ListSize")}))
    assert sorted(lakemoor.column(sample.select())) == [1, 2, 3]
    os.truncate(file, block_ends(file.read_bytes())[0])
    sample.assert_refused(lakemoor, "clicks")


def test_a_deletion_vector_with_a_changed_bit(lakemoor: Lakemoor, copy: Callable) -> None:
    sample, file = copy("delta/deletion-vector")
    content = bytearray(file.read_bytes())
    assert content[-6] == 1  # before the checksum comes the one 16-bit position
    content[-6] = 0
    file.write_bytes(content)
    sample.assert_refused(lakemoor, file.name)


@pytest.mark.parametrize("content", ["", '{"version":', '{"version":0,"size":1}'])
def test_a_bad_checkpoint_hint_gives_the_rows_or_an_error(lakemoor: Lakemoor, copy: Callable, content: str) -> None:
    sample, checkpoint = copy("delta/checkpoint")
    checkpoint.with_name("_last_checkpoint").write_text(content)
    outcome = lakemoor.run(sample.select("sum(id) AS total"))
    assert outcome.results == [[{"total": 6}]] or (outcome.status == 1 and "checkpoint" in outcome.stderr)
