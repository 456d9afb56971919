"""Compares what we read with what the engine that wrote it reads."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from bench.peers.duckdb_connection import literal
from tests.support import kinds
from tests.support.answers import Answer, plain
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows

_PROBED = {"k", "part", "key", "mixedkey", "number", "price", "flag", "code", "moment", "early_day", "early_moment"}
_PROBED |= {"day", "late_moment", "instant", "renamed", "b"}
"""Columns that partition a table, or whose statistics in a file are easily misread."""


@dataclass(frozen=True)
class Refused:
    """We do not translate the view, and name this in it."""

    construct: str


@dataclass(frozen=True)
class Fails:
    """We give an error, where the engine gives values."""

    phrase: str


def attach() -> str:
    (statement,) = kinds.hms().connection.attach("c")
    return statement


def assert_same_table(lakemoor: Lakemoor, name: str, answer: Answer) -> None:
    """The same types and rows, and the same counts where files or partitions can be skipped."""
    table, expected = f"c.{answer.schema}.{name}", answer.table
    actual = plain(lakemoor.arrow(attach(), f"SELECT * FROM {table}"))
    assert actual.schema == expected.schema
    assert_same_rows(actual, expected)
    counts = _counts(expected)
    queries = (f"SELECT count(*) FROM {table} WHERE {where}" for where in counts)
    _, *results = lakemoor.run(attach(), *queries).succeeded().results
    assert dict(zip(counts, (first_column(rows)[0] for rows in results), strict=True)) == counts


def assert_view(lakemoor: Lakemoor, name: str, answer: Answer, exception: Refused | Fails | None) -> None:
    """The same rows, or an error where the engine gives one, but for the `exception`."""
    # The current schema has tables of the same names as the view's own.
    decoys = [f"CREATE TABLE datafusion.public.{table} AS SELECT -1 AS id" for table in "nm"]
    setup, query = [attach(), *decoys, "USE datafusion.public"], f"SELECT * FROM c.{answer.schema}.{name}"
    match exception:
        case Refused(construct):
            lakemoor.run(*setup, query).failed(f"{answer.schema}.{name}", construct, "supported")
        case Fails(phrase):
            assert not answer.error
            lakemoor.run(*setup, query).failed(phrase)
        case None if answer.error:
            outcome = lakemoor.run(*setup, f"EXPLAIN {query}", query).failed()
            assert len(outcome.results) == len(setup) + 1, "it should fail only when it runs"
        case None:
            actual = plain(lakemoor.arrow(*setup, query))
            assert_same_rows(actual, answer.table)
            assert actual.schema == answer.table.schema


def _counts(table: pa.Table) -> dict[str, int]:
    counts = {"true": len(table)}
    for name in (name for name in table.column_names if name.lower() in _PROBED):
        values = table[name].to_pylist()
        counts[f'"{name}" IS NULL'] = values.count(None)
        counts |= {f'"{name}" = {_literal(value)}': values.count(value) for value in values if value is not None}
    return counts


def _literal(value: object) -> str:
    match value:
        case datetime():
            return f"TIMESTAMP '{value}'"
        case date():
            return f"DATE '{value}'"
        case int() | Decimal():
            return str(value)
    return literal(value)
