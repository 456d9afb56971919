"""Gives one query to DuckDB, and to Lakemoor with each shortcut on and off."""

import json
import os
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from math import isfinite

from duckdb import DuckDBPyConnection

from tests.shortcuts.tables import UNDELETED
from tests.support.lake import Lake
from tests.support.lakemoor import Lakemoor, Rows

SHORTCUTS = (
    *("pruning", "column_cache", "join_order", "runtime_filters"),
    *("operators", "shared_subqueries", "early_aggregation"),
)
# With all on, the first two runs fill the cache, and the third is served from it.
_SWITCHED_OFF = [(), (), (), *((name,) for name in SHORTCUTS), SHORTCUTS]


def seeds(count: int) -> range:
    """The first `count`, unless LAKEMOOR_SEEDS chooses others: `100-500`, or `137` for one."""
    ends = [int(end) for end in os.environ.get("LAKEMOOR_SEEDS", f"1-{count}").split("-")]
    return range(ends[0], ends[-1] + 1)


@dataclass(frozen=True)
class Engines:
    lake: Lake
    duckdb: DuckDBPyConnection

    def check(self, lakemoor: Lakemoor, sql: str) -> None:
        print(sql)
        expected, wrong = answer(self.duckdb, sql), {}
        with lakemoor.session(self.lake.attach, "USE lake.s") as session:
            for run, off in enumerate(_SWITCHED_OFF, 1):
                for name in SHORTCUTS:
                    session.rows(f"SET {name} = {name not in off}")
                actual = tuples(session.rows(sql))
                if actual != expected:
                    wrong[f"run {run}, off: {', '.join(off) or 'none'}"] = actual
        assert next(iter(wrong.values()), expected) == expected, list(wrong)


def answer(duckdb: DuckDBPyConnection, sql: str) -> list[tuple[object, ...]]:
    """Spelled as Lakemoor's JSON spells it."""
    return [tuple(map(_as_in_json, row)) for row in duckdb.sql(sql.replace(UNDELETED, "_undeleted")).fetchall()]


def tuples(rows: Rows) -> list[tuple[object, ...]]:
    return [tuple(row.values()) for row in rows]


def _as_in_json(value: object) -> object:
    if isinstance(value, float):
        return Decimal(repr(value)) if isfinite(value) else json.dumps(value)
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("000")
    return value.isoformat() if isinstance(value, date) else value
