"""A random query for each seed. DuckDB counts the rows as it grows, so that few are empty and none explodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from duckdb import DuckDBPyConnection

from tests.shortcuts.expressions import (
    Column,
    aggregate,
    comparable,
    condition,
    equality,
    inequality,
    total_order,
    whole,
)
from tests.shortcuts.inputs import any_input

_MOST_ROWS = 160_000
_JOINS = ["JOIN"] * 7 + ["LEFT JOIN"] * 2 + ["RIGHT JOIN", "FULL JOIN"]


@dataclass(frozen=True)
class _Rows:
    joins: str
    inputs: tuple[list[Column], ...]
    filters: tuple[str, ...] = ()

    @property
    def columns(self) -> list[Column]:
        return [column for columns in self.inputs for column in columns]

    @property
    def sql(self) -> str:
        return self.joins + (f"\nWHERE {' AND '.join(self.filters)}" if self.filters else "")

    def where(self, condition: str) -> "_Rows":
        return replace(self, filters=(*self.filters, condition))


def query(seed: int, duckdb: DuckDBPyConnection) -> str:
    """Its result is short, and in a total order."""
    return _Generator(Random(seed), duckdb).query()


@dataclass(frozen=True)
class _Generator:
    random: Random
    duckdb: DuckDBPyConnection

    def query(self) -> str:
        shape = self.random.choice(["chain", "star", "cycle"])
        rows = self._grow(self._first)
        for _ in range(self.random.choice([1, 1, 1, 2, 2, 3, 4, 5, 6])):
            rows = self._grow(self._join, rows, shape)
        for _ in range(self.random.randrange(4)):
            rows = self._grow(self.random.choice([self._filter, self._subquery]), rows)
        return self._select(rows)

    def _count(self, source: str) -> int:
        return self.duckdb.sql(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT {_MOST_ROWS + 1})").fetchone()[0]

    def _grow(self, step: Callable[..., _Rows | None], *arguments: object) -> _Rows:
        while True:
            if not (rows := step(*arguments)):
                continue
            count = self._count(rows.sql)
            if count <= _MOST_ROWS and self.random.random() < (1 if count > 5 else 0.2 if count else 0.03):
                return rows

    def _first(self) -> _Rows:
        first = any_input(self.random)
        return _Rows(f"{first.sql} AS t0", (first.columns("t0"),))

    def _join(self, rows: _Rows, shape: str) -> _Rows | None:
        random, alias = self.random, f"t{len(rows.inputs)}"
        added, kind = any_input(random), random.choice(_JOINS)
        source, right = f"{added.sql} AS {alias}", added.columns(alias)
        left = rows.inputs[0 if shape == "star" else -1]
        terms = [equality(random, left, right) for _ in range(random.choice([1, 1, 1, 2]))]
        if shape == "cycle" and len(rows.inputs) > 1 and random.random() < 0.6:
            terms.append(equality(random, rows.inputs[0], right))
        if any(self._explodes(rows, source, term) for term in terms):
            return None
        if random.random() < 0.3 and not self._explodes(rows, source, "true"):
            either = f"({terms[0]} OR {equality(random, left, right)})"
            terms = [random.choice([inequality(random, left, right), either, "true"])]
        extras = [inequality(random, rows.columns, right), condition(random, right), condition(random, left)]
        terms += [term for term in extras if random.random() < 0.15]
        return _Rows(f"{rows.joins}\n{kind} {source} ON {' AND '.join(terms)}", (*rows.inputs, right))

    def _explodes(self, rows: _Rows, source: str, term: str) -> bool:
        """An engine may match rows on any one term, before it tries the others."""
        return self._count(f"{rows.joins} JOIN {source} ON {term}") > _MOST_ROWS

    def _filter(self, rows: _Rows) -> _Rows:
        columns = self.random.choice([*rows.inputs, rows.columns])
        return rows.where(condition(self.random, columns))

    def _subquery(self, rows: _Rows) -> _Rows | None:
        random, added = self.random, any_input(self.random, totals=False)
        source, outer, inner = f"{added.sql} AS s", random.choice(rows.inputs), added.columns("s")
        own, theirs = comparable(random, outer, inner)
        if self._explodes(rows, source, f"{own} = {theirs}"):
            return None
        some = f"FROM {source} WHERE {condition(random, inner) if random.random() < 0.6 else 'true'}"
        correlated = f"{some} AND {own} = {theirs}"
        number, other = (random.choice(whole(side)).sql for side in (outer, inner))
        forms = [
            f"{own} IN (SELECT {theirs} {some})",
            f"{own} NOT IN (SELECT {theirs} {some})",
            f"{own} NOT IN (SELECT {theirs} {some} AND {theirs} IS NOT NULL)",
            f"({own} IN (SELECT {theirs} {some}) OR {condition(random, outer)})",
            f"EXISTS (SELECT 1 {correlated})",
            f"EXISTS (SELECT 1 {correlated} AND {number} <> {other})",
            f"NOT EXISTS (SELECT 1 {correlated})",
            f"(NOT EXISTS (SELECT 1 {correlated}) OR {condition(random, outer)})",
            f"{number} {random.choice(['=', '<'])} (SELECT max({other}) {some})",
            f"{number} >= (SELECT min({other}) {some} AND {random.choice(whole(outer)).sql} = {whole(inner)[0].sql})",
            f"(SELECT count(*) {some} AND {number} = {other}) < 2",
        ]
        return rows.where(random.choice(forms))

    def _select(self, rows: _Rows) -> str:
        random = self.random
        keys = random.sample(rows.columns, random.choice([0, 0, 1, 1, 2]))
        # A value from each input, so that a wrong row of any of them shows.
        values = [random.choice(columns) for columns in rows.inputs]
        if random.random() < 0.25:
            outputs, grouping = [column.sql for column in keys + values], ""
        else:
            outputs = [column.sql for column in keys] + ["count(*)", *(aggregate(random, each).sql for each in values)]
            grouping = f"\nGROUP BY {', '.join(column.sql for column in keys)}" if keys else ""
        names = [f"c{number}" for number in range(len(outputs))]
        selected = ", ".join(map("{} AS {}".format, outputs, names))
        return f"SELECT {selected}\nFROM {rows.sql}{grouping}\nORDER BY {total_order(random, names)} LIMIT 50"
