"""Random aggregates over a large table and small ones around it, and over joins of many tables."""

from random import Random

from duckdb import DuckDBPyConnection

from tests.shortcuts.expressions import Column, aggregate, condition, measure
from tests.shortcuts.inputs import Input
from tests.shortcuts.results import select
from tests.shortcuts.tables import KINDS

_MOST_ROWS = 200_000
# A column of the large side that has few values, and one of the small side, where all but `id` repeat.
_LINKS = [(name, name) for name in ("k", "skew", "late", "part", "step", "tag", "dated", "flag")]
_LINKS += [(name, "id") for name in ("k", "skew", "late", "part")]


def star(random: Random, duckdb: DuckDBPyConnection) -> str:
    while True:
        rows, dimensions = _star_rows(random)
        (count,) = duckdb.sql(f"SELECT count(*) FROM (SELECT 1 {rows} LIMIT {_MOST_ROWS})").fetchone()
        if count < _MOST_ROWS and (count or random.random() < 0.1):
            break
    facts = _columns("f")
    few = [column for column in facts if column.name in ("part", "tag", "flag")]
    keys = random.sample(dimensions + few * 2, random.choice([0, 1, 1, 2, 3]))
    values = [measure(random, column) for column in random.sample(facts, random.randint(1, 3))]
    # These cannot simply be computed below the joins.
    only = f" FILTER (WHERE {condition(random, dimensions + facts)})"
    awkward = [measure(random, random.choice(dimensions)), measure(random, random.choice(facts), only)]
    values += [each for each in (*awkward, aggregate(random, random.choice(facts))) if random.random() < 0.1]
    names = ", ".join(dict.fromkeys(column.sql for column in keys))
    grouping = f"\nGROUP BY {random.choice([names] * 4 + [f'ROLLUP ({names})'])}" if keys else ""
    return select(random, keys + values, rows + grouping)


def _star_rows(random: Random) -> tuple[str, list[Column]]:
    rows, dimensions = f"FROM {random.choice(['parted', 'by_position', 'by_equality', 'large'])} AS f", []
    for alias in ("d0", "d1", "d2")[: random.choice([1, 1, 2, 3])]:
        equals = random.choice(["="] * 7 + ["IS NOT DISTINCT FROM"])
        terms = [f"(f.{a} {equals} {alias}.{b})" for a, b in random.sample(_LINKS, random.choice([1, 1, 1, 2]))]
        extras = [condition(random, _columns(alias)), condition(random, _columns("f")), f"f.ref > {alias}.ref"]
        terms += [term for term in extras if random.random() < 0.12]
        join = random.choice(["JOIN"] * 10 + ["LEFT JOIN", "RIGHT JOIN"])
        rows += f"\n{join} {random.choice(['tiny', 'small', 'small'])} AS {alias} ON {' AND '.join(terms)}"
        dimensions += _columns(alias)
    return rows, dimensions


def snowflake(random: Random, size: int) -> str:
    """Each table is joined by its `id` to an earlier one, so that no order of the joins gives many rows."""
    rows = f"FROM {random.choice(['evolved', 'parted'])} AS t0"
    for number in range(1, size):
        link = f"t{random.randrange(number)}.{random.choice(['id', 'id', 'k', 'skew'])}"
        join = random.choice(["JOIN"] * 19 + ["LEFT JOIN"])
        table = random.choice(["small", "evolved", "evolved", "parted", "by_position"])
        rows += f"\n{join} {table} AS t{number} ON t{number}.id = {link}"
        if random.random() < 0.15:
            rows += f" AND t{number}.ref <> t{random.randrange(number)}.k"
    inputs = [_columns(f"t{number}") for number in range(size)]
    key, values = random.choice(random.choice(inputs)), [measure(random, random.choice(each)) for each in inputs]
    return select(
        random, [key, *values], f"{rows}\nWHERE {condition(random, random.choice(inputs))} GROUP BY {key.sql}"
    )


def _columns(alias: str) -> list[Column]:
    return Input(alias, KINDS).columns(alias)
