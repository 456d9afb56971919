"""The least and greatest values of a table of many files come from a few of them."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.table import Table

from bench.delete_files import delete_equal, delete_positions
from tests.shortcuts.engines import tuples
from tests.support.lake import Lake, data_files, ids, local
from tests.support.lakemoor import Lakemoor

FILES, ROWS = 80, 100
LAST = FILES * ROWS - 1
FILES_READ = "SELECT files_read FROM system.queries WHERE state = 'finished' ORDER BY id DESC LIMIT 1"
DELETED = {"nothing": [], "both ends": [0, LAST], "whole files": [*range(ROWS + 1), *range(LAST - 2 * ROWS, LAST + 1)]}


@pytest.fixture
def table(lake: Lake) -> Table:
    """File `n` starts at the id `n * ROWS`. The files are listed out of order."""
    table, files = lake.catalog.create_table("s.t", ids([]).schema), []
    local(f"{table.location()}/data").mkdir()
    for number in (n * 7 % FILES for n in range(3, FILES + 3)):
        files.append(f"{table.location()}/data/{number}.parquet")
        pq.write_table(ids(range(number * ROWS, (number + 1) * ROWS)), local(files[-1]))
    table.add_files(files)
    return table


@pytest.mark.parametrize(
    ("deleted", "by"), [("nothing", ""), *((name, by) for name in list(DELETED)[1:] for by in ("position", "equality"))]
)
def test_few_files_are_read(lakemoor: Lakemoor, lake: Lake, table: Table, deleted: str, by: str) -> None:
    gone = DELETED[deleted]
    if by == "position":
        rows = {file: [n % ROWS for n in gone if str(n // ROWS) == local(file).stem] for file in data_files(table)}
        delete_positions(table, {file: own for file, own in rows.items() if own})
    if by == "equality":
        delete_equal(table, ids(gone))
    live = sorted(set(range(LAST + 1)) - set(gone))
    expected = {
        "SELECT min(id), max(id) FROM t": [(live[0], live[-1])],
        "SELECT max(id) FROM t": [(live[-1],)],
        "SELECT id FROM t ORDER BY id DESC LIMIT 3": [(n,) for n in live[:-4:-1]],
        "SELECT id FROM t ORDER BY id LIMIT 3 OFFSET 99": [(n,) for n in live[99:102]],
    }
    for sql, rows in expected.items():
        statements = [lake.attach, "USE lake.s", sql, FILES_READ]
        *_, actual, (read,) = (
            lakemoor.command("--threads", "2", "--format", "json", "-c", ";".join(statements)).succeeded().results
        )
        assert tuples(actual) == rows, sql
        assert read["files_read"] <= FILES * 3 // 4, sql


def test_other_aggregates_beside_them_see_every_file(lakemoor: Lakemoor, lake: Lake, table: Table) -> None:
    table.append(ids([None]))
    expected = {
        "SELECT min(id), max(id), sum(id) FROM t": [(0, LAST, sum(range(LAST + 1)))],
        "SELECT max(id), min(-id), max(id % 1000 - id // 1000) FROM t": [(LAST, -LAST, 999)],
        "SELECT min(id), max(id) FILTER (WHERE id < 250) FROM t": [(0, 249)],
        "SELECT min(id), max(id) FROM t WHERE id % 1000 = 555": [(555, 7555)],
        "SELECT max(id) FROM t WHERE id >= 0 GROUP BY id // 4000 ORDER BY 1": [(3999,), (LAST,)],
        "SELECT id FROM t ORDER BY id DESC NULLS FIRST LIMIT 2": [(None,), (LAST,)],
    }
    results = lakemoor.run(lake.attach, "USE lake.s", *expected).succeeded().results[2:]
    assert dict(zip(expected, map(tuples, results), strict=True)) == expected
