"""Our decoder of Parquet pages gives pyarrow's values, and survives damaged pages."""

from collections.abc import Callable
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.shortcuts.engines import seeds, tuples
from tests.shortcuts.parquet_files import KINDS, table, write_with_duckdb, write_with_pyarrow
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, serve

OPERATORS = {"=": pc.equal, "<>": pc.not_equal, "<": pc.less, ">=": pc.greater_equal}


def some_filter(random: Random, rows: pa.Table, name: str) -> tuple[str, pa.Table]:
    """A condition on the column, and the rows that meet it."""
    column = rows[name]
    value = random.choice([pc.min(column), pc.max(column), *(random.choice(column) for _ in range(3))])
    if not value.is_valid:
        return f"{name} IS NULL", rows.filter(column.is_null())
    operator = random.choice(list(OPERATORS))
    # pyarrow needs a database of time zones to print one.
    text = (value.cast("timestamp[us]") if name == "zoned" else value).cast("string")
    if pa.types.is_decimal(value.type):
        text = f"{value.as_py():f}"
    return f"{name} {operator} '{text}'::{KINDS[name].sql}", rows.filter(OPERATORS[operator](column, value))


def check(lakemoor: Lakemoor, random: Random, file: Path) -> None:
    rows, scan = pq.read_table(file), f"read_parquet('{file}')"
    names = rows.column_names[1:]
    for where, expected in [("true", rows), some_filter(random, rows, random.choice(names))]:
        for reads in (1, 3):
            actual = lakemoor.arrow(*[f"SELECT * FROM {scan} WHERE {where}"] * reads)
            actual = actual.cast(pa.schema(field.with_nullable(True) for field in rows.schema)).sort_by("id")
            wrong = [name for name in rows.column_names if actual[name] != expected[name]]
            assert not wrong, f"read {reads}, where {where}"

    filters = [some_filter(random, rows, name) for name in names * 2]
    totals = {f"SELECT count(*), sum(id) FROM {scan} WHERE {where}": kept["id"] for where, kept in filters}
    actual = dict(zip(totals, map(tuples, lakemoor.run(*totals).succeeded().results), strict=True))
    assert actual == {sql: [(len(ids), pc.sum(ids).as_py())] for sql, ids in totals.items()}


@pytest.mark.parametrize("seed", seeds(6))
def test_values(lakemoor: Lakemoor, tmp_path: Path, seed: int) -> None:
    random, write = Random(seed), write_with_pyarrow if seed % 3 else write_with_duckdb
    write(random, table(random, random.choice([9, 1025, 5000, 9000]), list(KINDS)), tmp_path / "t.parquet")
    check(lakemoor, random, tmp_path / "t.parquet")


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("write", [write_with_pyarrow, write_with_duckdb])
def test_a_long_row_group(lakemoor: Lakemoor, tmp_path: Path, write: Callable[..., None], seed: int) -> None:
    random, file = Random(f"{write.__name__} {seed}"), tmp_path / "t.parquet"
    write(random, table(random, 140_000, [*random.sample(list(KINDS)[:-1], 2), "words"]), file)
    assert pq.read_metadata(file).row_group(0).num_rows > 131_072
    check(lakemoor, random, file)


@pytest.mark.parametrize("seed", seeds(2))
def test_a_damaged_page_gives_an_error_that_names_the_file_or_some_result(
    lakemoor: Lakemoor, tmp_path: Path, seed: int
) -> None:
    random, intact = Random(seed), tmp_path / "intact.parquet"
    rows = table(random, 300, list(KINDS))
    write_with_pyarrow(random, rows, intact, compression="none", data_page_version=f"{seed % 2 + 1}.0")
    group, wrong = pq.read_metadata(intact).row_group(0), []
    with serve(lakemoor) as server:
        http = server.http(ADMIN)
        for number, name in enumerate([*KINDS] * 3):
            chunk, content = group.column(rows.column_names.index(name)), bytearray(intact.read_bytes())
            end = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
            # Lengths, widths and levels are at the start of a page.
            places = range(chunk.data_page_offset, end)[: random.choice([30, 100, None])]
            for place in random.sample(places, random.choice([1, 1, 4])):
                content[place] ^= random.choice([1, 0x80, 0xFF, random.randrange(1, 256)])
            (file := tmp_path / f"damaged-{number}.parquet").write_bytes(content)
            where = random.choice(["true", some_filter(random, rows, name)[0]])
            sql = f"SELECT count(DISTINCT {name}), sum(id) FROM read_parquet('{file}') WHERE {where}"
            for reply in (http.post(sql), http.post(sql)):
                if not reply.ok and (file.name not in reply.text or "internal" in reply.text.lower()):
                    wrong.append((sql, reply.text))
    assert not wrong
