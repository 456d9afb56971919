"""Every workload, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pyiceberg.catalog import Catalog

from bench import peer
from bench.dataset import NAMESPACE
from bench.engine import Setup
from bench.query import Query
from bench.tpch.load import load
from bench.tpch.queries import NUMBERS, labelled
from bench.workloads import deletes, files, tpcds, weblog

TPCH = "tpch"

_ALL = (peer.POLARS, peer.DUCKDB_2, peer.DUCKDB_1, peer.DUCKDB_MEMORY)
# DuckDB 2.0 has neither the `iceberg` nor the `httpfs` extension on PyPI.
_ICEBERG_READERS = (peer.POLARS, peer.DUCKDB_1)


@dataclass(frozen=True)
class Workload:
    title: str
    namespace: str
    write: Callable[[Catalog, Setup], None]
    numbers: Sequence[int]
    queries: Callable[[Sequence[int], Setup], dict[str, list[Query]]]
    """The variants of each of these numbers, under its label."""
    engines: Sequence[str] = _ALL
    """Those that can read the tables, besides Lakemoor."""
    excused: Sequence[str] = ()
    """Those that cannot run every query."""
    halves: bool = False
    remote: bool = False


def _write_tpch(catalog: Catalog, setup: Setup) -> None:
    load(catalog, setup.scale, setup.namespace)


def _tpch_queries(numbers: Sequence[int], setup: Setup) -> dict[str, list[Query]]:
    return labelled(numbers, setup.scale)


_TPCH = Workload("TPC-H", NAMESPACE, _write_tpch, NUMBERS, _tpch_queries)
_FILES = Workload("Many files", "files", files.write, files.NUMBERS, files.queries, (*_ALL, peer.CHDB))

WORKLOADS = {
    TPCH: _TPCH,
    "tpch-remote": replace(_TPCH, engines=_ICEBERG_READERS, remote=True),
    "tpcds": Workload("TPC-DS", "tpcds", tpcds.write, tpcds.NUMBERS, tpcds.queries, excused=_ALL, halves=True),
    "weblog": Workload("Web log", "weblog", weblog.write, weblog.NUMBERS, weblog.queries),
    "deletes": Workload(
        "TPC-H with deletes", "deletes", deletes.write, deletes.NUMBERS, _tpch_queries, _ICEBERG_READERS, [peer.POLARS]
    ),
    "files": _FILES,
    "files-remote": replace(_FILES, engines=(*_ICEBERG_READERS, peer.CHDB), remote=True),
}
