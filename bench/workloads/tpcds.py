"""A workload derived from TPC-DS. Its rows and its queries come from DuckDB's extension."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import TIMEOUT_MAX

import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog

from bench.answer import Answer
from bench.compare import difference
from bench.engine import Setup
from bench.peer import DUCKDB_1, PeerSession, Program
from bench.peers.duckdb_connection import literal
from bench.query import Query

NUMBERS = range(1, 100)
_RUNS = 4
_EMPTY = 17
"""This query finds no row at scale 1."""
_BRACKETS = re.compile(r"\([^()]*\)")


@dataclass(frozen=True)
class _Query(Query):
    def difference(self, actual: Answer, expected: Answer) -> str | None:
        if self.number == _EMPTY and not expected.rows and not actual.rows:
            return None
        # Names repeat, and each engine has its own for a column without an alias.
        places = [str(place) for place in range(1, len(expected.columns) + 1)]
        by_name = dict(zip(map(str.lower, expected.columns), places, strict=True))
        keys = [by_name.get(term, term) for term in self._sort_terms()]
        return difference(
            replace(actual, columns=places),
            replace(expected, columns=places),
            [key for key in keys if key in places],
            self.limit,
        )

    def _sort_terms(self) -> list[str]:
        """The first word of each term of the outermost ORDER BY, without its table."""
        sql = self.sql.lower()
        while _BRACKETS.search(sql):
            sql = _BRACKETS.sub("[]", sql)
        return [term.split()[0].rpartition(".")[2] for term in sql.partition("order by")[2].split(",") if term]


def write(catalog: Catalog, setup: Setup) -> None:
    with tempfile.TemporaryDirectory(dir=setup.home) as folder:
        with _generator(replace(setup, timeout=TIMEOUT_MAX)) as duckdb:
            duckdb.run(f"CALL dsdgen(sf = {setup.scale})")
            duckdb.run(f"EXPORT DATABASE {literal(folder)} (FORMAT parquet)")
        for file in Path(folder).glob("*.parquet"):
            rows = pq.read_table(file)
            catalog.create_table((setup.namespace, file.stem), rows.schema).append(rows)


def queries(numbers: Sequence[int], setup: Setup) -> dict[str, list[Query]]:
    with _generator(setup) as duckdb:
        texts = dict(enumerate(duckdb.run("SELECT query FROM tpcds_queries() ORDER BY query_nr").rows, 1))
    return {f"Q{number}": [_Query(number, str(texts[number][0]).rstrip("; \n"))] * _RUNS for number in numbers}


def _generator(setup: Setup) -> AbstractContextManager[PeerSession]:
    return Program(setup, DUCKDB_1, ["duckdb_queries", str(setup.threads), "tpcds", "{}"]).start()
