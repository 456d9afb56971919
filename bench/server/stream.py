"""Times a large result into pyarrow: over Flight SQL, and from the shell's `--format arrow` through a pipe."""

import time
from collections.abc import Callable
from functools import partial

import polars as pl
import pyarrow as pa

from bench.answer import EngineError
from bench.dataset import Dataset
from bench.lakemoor import Lakemoor
from bench.server.clients import ADBC, FLIGHT, Login, connect_arrow
from bench.server.latency import EMBEDDED
from bench.server.process import USERS, serve
from bench.server.statements import SCHEMA

ROWS = 10_000_000

_COLUMNS = ["l_orderkey", "l_linenumber", "l_quantity", "l_extendedprice", "l_shipdate", "l_shipmode", "l_comment"]
_POSITION = "l_orderkey * 8 + l_linenumber"  # unique, since an order has at most seven lines
_RUNS = 3
_START_UP_SECONDS = 1


def measure_stream(ours: Lakemoor) -> dict[str, list[float]]:
    """Seconds of each run, by client. Each run has a fresh process."""
    sql, schema, expected = _plan(ours.setup.dataset)
    readers: dict[str, Callable[[], tuple[pa.Table, float]]] = {EMBEDDED: partial(_from_shell, ours, sql)}
    readers |= {kind: partial(_from_server, ours, kind, sql) for kind in (ADBC, FLIGHT)}
    times: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(_RUNS):
        for name, read in readers.items():
            table, seconds = read()
            if len(table) != ROWS:
                raise EngineError(f"{name}: {len(table)} rows, expected {ROWS}")
            rows = pl.DataFrame(table)
            if rows.schema != schema:
                raise EngineError(f"{name}: {rows.schema}, expected {schema}")
            if _checksum(rows) != expected:
                raise EngineError(f"{name}: the checksum differs from that of the data files")
            times[name].append(seconds)
            del table, rows
    return times


def _plan(dataset: Dataset) -> tuple[str, pl.Schema, int]:
    """A statement for whole copies of `lineitem` and the start of one more, with its schema and checksum."""
    lines = pl.read_parquet(dataset.data_files["lineitem"], columns=_COLUMNS).sort(pl.sql_expr(_POSITION))
    copies, rest = divmod(ROWS, len(lines))
    end = lines[rest].select(pl.sql_expr(_POSITION)).item()
    select = f"SELECT {', '.join(_COLUMNS)} FROM {SCHEMA}.lineitem"
    sql = " UNION ALL ".join([*[select] * copies, f"{select} WHERE {_POSITION} < {end}"])
    return sql, lines.schema, copies * _checksum(lines) + _checksum(lines.head(rest))


def _checksum(rows: pl.DataFrame) -> int:
    """Covers every value, in any order of rows. Hashes are shortened so that their sum cannot overflow."""
    return int((rows.hash_rows() % (1 << 32)).sum())


def _from_shell(ours: Lakemoor, sql: str) -> tuple[pa.Table, float]:
    with ours.start_arrow() as child, child.exchange():
        # In this format the shell writes nothing until its input ends, so nothing says that it is ready.
        time.sleep(_START_UP_SECONDS)
        start = time.perf_counter()
        child.send(f"{sql};")
        child.end_input()
        try:
            table = pa.ipc.open_stream(child.output).read_all()
        except (pa.ArrowInvalid, OSError) as error:
            raise EngineError(f"{EMBEDDED}: {error}") from error
        return table, time.perf_counter() - start


def _from_server(ours: Lakemoor, kind: str, sql: str) -> tuple[pa.Table, float]:
    with serve(ours) as server, connect_arrow(kind, Login(server, USERS[0])) as fetch:
        fetch("SELECT 1")  # so that it has connected
        start = time.perf_counter()
        table = fetch(sql)
        return table, time.perf_counter() - start
