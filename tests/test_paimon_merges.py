"""Paimon's primary-key tables, whose rows are merged as they are read."""

import random
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.lakemoor import Lakemoor, first_column
from tests.support.paimon import Paimon
from tests.support.rows import assert_same_rows

Row = tuple[object, ...]


def commits(columns: str, *each: list[Row]) -> list[pa.Table]:
    """`op` holds text, and every other column integers."""
    schema = pa.schema({name: pa.string() if name == "op" else pa.int64() for name in columns.split()})
    return [pa.table(list(zip(*rows, strict=True)), schema=schema) for rows in each]


def rows_of(lakemoor: Lakemoor, table: Paimon, columns: str = "*", where: str = "true") -> list[Row]:
    return [
        tuple(row.values()) for row in lakemoor.rows(f"SELECT {columns} FROM {table.scan} WHERE {where} ORDER BY id")
    ]


@pytest.mark.parametrize(
    ("file_format", "buckets", "keys"),
    [("parquet", 1, 30_000), ("parquet", 3, 900), ("parquet", -1, 900), ("orc", 2, 900), ("avro", 2, 900)],
)
def test_the_last_write_of_each_key_wins(
    lakemoor: Lakemoor, tmp_path: Path, file_format: str, buckets: int, keys: int
) -> None:
    """One table has more keys than a batch holds. With -1 buckets, the writer assigns them as keys arrive."""
    chance, sizes = random.Random(1), [keys * 2 // 3, keys // 3, 50]
    writes = [[(key, key % 2, n) for key in chance.sample(range(keys), size)] for n, size in enumerate(sizes)]
    options = {"file.format": file_format, "bucket": str(buckets)}
    table = Paimon(tmp_path, *commits("id p v", *writes), keys=["id", "p"], partitions=["p"], options=options)
    latest = sorted({row[0]: row for rows in writes for row in rows}.values())
    assert rows_of(lakemoor, table) == latest
    expected = {
        f"SELECT count(*) FROM {table.scan}": len(latest),
        f"SELECT sum(v) FROM {table.scan}": sum(v for *_, v in latest),
        f"SELECT count(*) FROM {table.scan} WHERE v = 0": sum(v == 0 for *_, v in latest),
        f"SELECT count(*) FROM {table.scan} WHERE id < 99 AND p = 1": sum(key < 99 and p for key, p, _ in latest),
        f"SELECT count(*) FROM {table.scan} FOR VERSION AS OF 1": sizes[0],
    }
    for pruning in ("true", "false"):
        results = lakemoor.run(f"SET pruning = {pruning}", *expected).succeeded().results[1:]
        assert [first_column(rows)[0] for rows in results] == list(expected.values())


def test_a_filter_does_not_bring_an_older_value_back(lakemoor: Lakemoor, tmp_path: Path) -> None:
    writes = commits("id v", [(1, 10), (2, 10)], [(1, 99)], [(5, 10)])
    table = Paimon(tmp_path, *writes, keys=["id"], options={"metadata.stats-mode": "full"})
    assert rows_of(lakemoor, table, where="v = 10") == [(2, 10), (5, 10)]
    assert lakemoor.column(f"SELECT min(v) FROM {table.scan} WHERE id = 1") == [99]
    assert lakemoor.column(f"SELECT id FROM {table.scan} ORDER BY v, id LIMIT 1") == [2]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["", "Z", "a", "a long key of many bytes", "é", "\uffff", "\U0001f600"]),
        pa.array([b"", b"\x00", b"\x7f", b"\x80", b"\xff" * 9]),
        pa.array([date(1600, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(9999, 1, 1)]),
        pa.array(map(Decimal, ["-1e20", "-0.5", "0", "1.25", "1e20"]), pa.decimal128(30, 2)),
        pa.array([-(2**31), -1, 0, 255, 256], pa.int32()),
    ],
    ids=lambda keys: str(keys.type),
)
def test_a_key_of_two_columns(lakemoor: Lakemoor, tmp_path: Path, keys: pa.Array) -> None:
    """The key's columns are in another order than the table's."""

    def rows(value: int) -> pa.Table:
        return pa.table({"v": [value] * len(keys), "id": range(len(keys), 0, -1), "k": keys})

    table = Paimon(tmp_path, rows(1), rows(2).slice(0, 2), rows(2).slice(3), keys=["k", "id"])
    expected = pa.concat_tables([rows(2).slice(0, 2), rows(1).slice(2, 1), rows(2).slice(3)])
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), expected)


def test_deleted_keys_are_gone_until_they_come_again(lakemoor: Lakemoor, tmp_path: Path) -> None:
    first = [(key, 0, "+I") for key in range(1, 5)]
    writes = commits("id v op", first, [(1, 0, "-D"), (2, 0, "-U"), (3, 0, "-D"), (9, 0, "-D")], [(3, 1, "+U")])
    table = Paimon(tmp_path, *writes, keys=["id"], options={"rowkind.field": "op"})
    assert rows_of(lakemoor, table, "id, v") == [(3, 1), (4, 0)]
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [2]


def test_a_lone_file_may_hold_deletes(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Paimon(tmp_path, *commits("id op", [(1, "+I"), (2, "-D")]), keys=["id"], options={"rowkind.field": "op"})
    assert rows_of(lakemoor, table, "id") == [(1,)]
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan}") == [1]


@pytest.mark.parametrize(("order", "winners"), [("ascending", [1, 2, 2, 1]), ("descending", [2, 1, 2, 1])])
def test_a_sequence_field_decides_before_the_order_of_writes(
    lakemoor: Lakemoor, tmp_path: Path, order: str, winners: list[int]
) -> None:
    writes = commits("id seq v", [(n, 5, 1) for n in range(4)], [(0, 4, 2), (1, 6, 2), (2, 5, 2), (3, None, 2)])
    table = Paimon(
        tmp_path, *writes, keys=["id"], options={"sequence.field": "seq", "sequence.field.sort-order": order}
    )
    assert table.read().sort_by("id")["v"].to_pylist() == winners
    assert lakemoor.column(f"SELECT v FROM {table.scan} ORDER BY id") == winners


def test_first_row_shows_only_compacted_files(lakemoor: Lakemoor, tmp_path: Path) -> None:
    first, second = commits("id v", [(1, None), (2, 1)], [(1, 2), (2, 2), (3, 2)])
    table = Paimon(tmp_path, first, keys=["id"], options={"merge-engine": "first-row"})
    table.promote(1, level=5)
    table.write(second)
    assert_same_rows(table.read(), first)
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), first)


def test_compacted_files_are_merged_with_newer_ones(lakemoor: Lakemoor, tmp_path: Path) -> None:
    writes = commits("id v", [(1, 1), (2, 1), (3, 1)], [(2, 2), (3, 2)], [(3, 3)])
    table = Paimon(tmp_path, keys=["id"], schema=writes[0].schema)
    for number, (rows, level) in enumerate(zip(writes, [5, 4, 0], strict=True), 1):
        table.write(rows)
        table.promote(number, level)
    assert rows_of(lakemoor, table) == [(1, 1), (2, 2), (3, 3)]
    assert lakemoor.column(f"SELECT count(*) FROM {table.scan} WHERE v = 1") == [1]


def test_partial_update(lakemoor: Lakemoor, tmp_path: Path) -> None:
    writes = commits(
        "id a b", [(1, 1, None), (2, None, None)], [(1, None, 2), (3, 2, 2)], [(1, 3, None), (3, None, None)]
    )
    table = Paimon(tmp_path, *writes, keys=["id"], options={"merge-engine": "partial-update"})
    assert rows_of(lakemoor, table) == [(1, 3, 2), (2, None, None), (3, 2, 2)]
    assert rows_of(lakemoor, table, "id", "a = 3 AND b = 2") == [(1,)]


def test_each_sequence_group_follows_its_own_field(lakemoor: Lakemoor, tmp_path: Path) -> None:
    """A newer row sets its group's columns even to NULL, and a row without a sequence leaves them."""
    writes = commits(
        "id a ga b gb free",
        [(1, 1, 5, 1, 5, 1), (2, 1, 5, 1, 5, 1)],
        [(1, 2, 6, 2, 4, None), (2, None, 6, 2, None, 2)],
        [(1, 3, 6, 3, 3, None)],
    )
    table = Paimon(tmp_path, *writes, keys=["id"], options={"merge-engine": "partial-update"})
    table.set_options({"fields.ga.sequence-group": "a", "fields.gb.sequence-group": "b"})
    assert rows_of(lakemoor, table) == [(1, 3, 6, 1, 5, 1), (2, None, 6, 1, 5, 2)]
    assert rows_of(lakemoor, table, "b") == [(1,), (1,)]


def test_aggregation(lakemoor: Lakemoor, tmp_path: Path) -> None:
    numeric = ["sum", "min", "max", "first_value", "last_value", "first_non_null_value", "last_non_null_value"]
    functions = {f"of_{name}": name for name in [*numeric, "bool_and", "bool_or"]} | {"money": "sum", "word": "max"}

    def rows(*values: int | None) -> pa.Table:
        numbers = pa.array(values, pa.int32())
        flags = pa.array([None if value is None else value > 2 for value in values], pa.bool_())
        others = {"of_bool_and": flags, "of_bool_or": flags, "unnamed": numbers, "word": numbers.cast(pa.string())}
        columns = {f"of_{name}": numbers for name in numeric} | {"money": numbers.cast(pa.decimal128(12, 2))}
        return pa.table({"id": range(len(values))} | columns | others)

    options = {f"fields.{column}.aggregate-function": name for column, name in functions.items()}
    writes = [rows(3, None, None, 4, 7), rows(1, 2, None, 5), rows(10, None, None)]
    table = Paimon(tmp_path, *writes, keys=["id"], options={"merge-engine": "aggregation"} | options)
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {table.scan}"), table.read())
    assert rows_of(lakemoor, table, "id, of_sum", "of_sum > 8") == [(0, 14), (3, 9)]


def test_a_default_aggregate_function(lakemoor: Lakemoor, tmp_path: Path) -> None:
    options = {"merge-engine": "aggregation", "fields.default-aggregate-function": "sum"}
    table = Paimon(tmp_path, *commits("id v", [(1, 1)], [(1, 2)]), keys=["id"], options=options)
    assert rows_of(lakemoor, table) == [(1, 3)]


def test_a_sum_takes_a_retracted_row_away_or_refuses(lakemoor: Lakemoor, tmp_path: Path) -> None:
    table = Paimon(
        tmp_path,
        *commits("id v op", [(1, 5, "+I")], [(1, 2, "-U")], [(1, 1, "+U")]),
        keys=["id"],
        options={"rowkind.field": "op"},
    )
    table.set_options({"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"})
    outcome = lakemoor.run(f"SELECT v FROM {table.scan}")
    assert outcome.results == [[{"v": 4}]] or (outcome.status == 1 and "retract" in outcome.stderr)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"merge-engine": "not-invented-yet"}, "not-invented-yet"),
        ({"merge-engine": "aggregation", "fields.v.aggregate-function": "theta_sketch"}, "theta_sketch"),
        ({"merge-engine": "aggregation", "fields.default-aggregate-function": "rbm32"}, "rbm32"),
        (
            {"merge-engine": "partial-update", "fields.g.sequence-group": "v", "fields.v.aggregate-function": "rbm64"},
            "rbm64",
        ),
    ],
)
def test_other_merges_are_refused_by_name(
    lakemoor: Lakemoor, tmp_path: Path, options: dict[str, str], word: str
) -> None:
    table = Paimon(tmp_path, *commits("id v g", [(1, 1, 1)], [(1, 2, 2)]), name="clicks", keys=["id"])
    table.set_options(options)
    lakemoor.run(f"SELECT * FROM {table.scan}").failed("clicks", word)
