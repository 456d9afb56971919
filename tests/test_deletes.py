"""Position deletes and deletion vectors over files of many row groups."""

from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

from tests.support.deletes import with_deletion_vectors, with_position_deletes
from tests.support.lake import Lake, data_files, ids, local
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows

ROWS = 100_000
FILTERS: dict[str, Callable[[int], bool]] = {
    "true": lambda _: True,
    "id = 0": lambda n: n == 0,
    "id BETWEEN 29990 AND 50010": lambda n: 29_990 <= n <= 50_010,
    "id > 95000": lambda n: n > 95_000,
    "id % 7 = 3": lambda n: n % 7 == 3,
}


@pytest.mark.parametrize("delete", [with_position_deletes, with_deletion_vectors])
def test_deleted_rows_are_gone(lakemoor: Lakemoor, lake: Lake, delete: Callable[..., tuple[str, Path]]) -> None:
    layout = {"write.parquet.row-group-limit": "10000", "write.parquet.page-row-limit": "1000"}
    table = lake.catalog.create_table("s.t", ids([]).schema, properties=layout)
    starts = range(0, 3 * ROWS, ROWS)
    for start in starts:
        table.append(ids(range(start, start + ROWS)))
    files = {pq.read_table(local(file))["id"][0].as_py(): file for file in data_files(table)}
    # Both ends, whole row groups, and a scatter past the first 16 bits. The second file loses nothing, the third all.
    some = {0, ROWS - 1, *range(30_000, 50_000), *range(60_000, ROWS, 3)}
    metadata, _ = delete(table, {files[0]: some, files[2 * ROWS]: range(ROWS)})
    live = [n for n in range(2 * ROWS) if n not in some]
    # pyiceberg vouches for the files. DuckDB 1.5 misreads this Puffin file of two vectors.
    assert_same_rows(StaticTable.from_metadata(metadata).scan().to_arrow(), ids(live))

    scan = f"iceberg_scan('{metadata}')"
    assert_same_rows(lakemoor.arrow(f"SELECT * FROM {scan}"), ids(live))
    expected = {f"SELECT count(*) FROM {scan} WHERE {sql}": [sum(map(keep, live))] for sql, keep in FILTERS.items()}
    expected |= {
        f"SELECT count(*) FROM {scan}": [len(live)],
        f"SELECT min(id) FROM {scan}": [live[0]],
        f"SELECT max(id) FROM {scan}": [live[-1]],
        f"SELECT id FROM {scan} ORDER BY id DESC LIMIT 2": live[:-3:-1],
        f"SELECT count(*) FROM (SELECT id FROM {scan} LIMIT 150000)": [150_000],
    }
    results = lakemoor.run(*expected).succeeded().results
    assert dict(zip(expected, map(first_column, results), strict=True)) == expected
