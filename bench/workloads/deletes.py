"""TPC-H after many commits that deleted rows without rewriting a file."""

from random import Random

import pyarrow as pa
from pyiceberg.catalog import Catalog

from bench.delete_files import delete_equal, delete_positions
from bench.engine import Setup
from bench.tpch.load import load

NUMBERS = (1, 3, 4, 6, 12, 13, 14, 19)
_COMMITS = 20
_ROWS_TO_A_DELETED_ONE = 10


def write(catalog: Catalog, setup: Setup) -> None:
    load(catalog, setup.scale, setup.namespace)
    lineitem, orders = (catalog.load_table((setup.namespace, name)) for name in ("lineitem", "orders"))
    random = Random(0)

    def some(rows: int) -> list[int]:
        return random.sample(range(rows), rows // _ROWS_TO_A_DELETED_ONE)

    positions = {task.file.file_path: some(task.file.record_count) for task in lineitem.scan().plan_files()}
    keys = orders.scan(selected_fields=("o_orderkey",)).to_arrow().sort_by("o_orderkey")
    chosen = some(len(keys))
    for commit in range(_COMMITS):
        delete_positions(lineitem, {file: rows[commit::_COMMITS] for file, rows in positions.items()})
        delete_equal(orders, keys.take(pa.array(chosen[commit::_COMMITS])))
