"""Data skipping in Delta tables leaves files out, and never a matching row."""

import json
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.delta import Delta
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor
from tests.support.pruning import TYPES, assert_pruning_keeps_rows, batches


@pytest.mark.parametrize("kind", TYPES)
def test_by_statistics(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    assert_pruning_keeps_rows(lakemoor, Delta(tmp_path / "t", *batches(kind)).scan, kind)


@pytest.mark.parametrize("kind", TYPES)
def test_by_partition(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    table = Delta(tmp_path / "t", pa.concat_tables(batches(kind)), partition_by=["v"])
    assert_pruning_keeps_rows(lakemoor, table.scan, kind)


@pytest.mark.parametrize("kind", ["BIGINT", "TIMESTAMPTZ", "VARCHAR"])
def test_by_a_checkpoints_statistics(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    table = Delta(tmp_path / "t", *batches(kind), configuration={"delta.checkpoint.writeStatsAsStruct": "true"})
    table.peer.create_checkpoint()
    assert_pruning_keeps_rows(lakemoor, table.scan, kind)


def test_a_column_without_statistics(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Delta(tmp_path / "t", *batches("BIGINT"), configuration={"delta.dataSkippingNumIndexedCols": "1"})
    assert_pruning_keeps_rows(lakemoor, table.scan, "BIGINT")


def test_a_string_bound_that_was_cut_short_is_no_answer(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Delta(tmp_path / "t", pa.table({"v": ["abc", "abd"]}))
    bounds = {"numRecords": 2, "minValues": {"v": "ab"}, "maxValues": {"v": "ab\x7f"}, "nullCount": {"v": 0}}
    table.amend(0, "add", stats=json.dumps(bounds))
    assert lakemoor.rows(f"SELECT min(v) AS low, max(v) AS high FROM {table.scan}") == [{"low": "abc", "high": "abd"}]


@pytest.mark.parametrize("checkpoint", [False, True])
@pytest.mark.parametrize(
    "condition", ["id = 11", "id > 10", "id IN (11, 50)", "part = 'b'", "upper(part) = 'B' AND id > 10"]
)
def test_a_file_that_cannot_match_is_not_opened(
    lakemoor: Lakemoor, tmp_path: Path, condition: str, checkpoint: bool
) -> None:
    appends = [ids([1, 2]).append_column("part", [["a", "a"]]), ids([11]).append_column("part", [["b"]])]
    table = Delta(tmp_path / "t", *appends, partition_by=["part"])
    if checkpoint:
        table.peer.create_checkpoint()
    table.data_file(0).unlink()
    select = f"SELECT id FROM {table.scan} WHERE {condition}"
    assert lakemoor.column(select) == [11]
    if "part" not in condition:
        lakemoor.run("SET pruning = false", select).failed(table.data_file(0).name)


def test_a_count_opens_no_data_file(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Delta(tmp_path / "t", ids([1, 2]))
    table.data_file(0).unlink()
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [2]
