"""Random GROUP BY and DISTINCT queries, on keys of every type."""

from random import Random

from tests.shortcuts.expressions import Column, aggregate, condition, key, measure
from tests.shortcuts.inputs import COLUMNS, any_rows
from tests.shortcuts.results import select

_CONSTANTS = [
    Column("7::INTEGER", "int"),
    Column("NULL::BIGINT", "long"),
    Column("''::VARCHAR", "text"),
    Column("'a constant of many bytes'::VARCHAR", "text"),
]


def plain(random: Random) -> str:
    keys, rows = _keys(random, random.randint(1, 9)), f"FROM {any_rows(random)}"
    if random.random() < 0.15:
        return select(random, _aliases(keys), f"FROM (SELECT DISTINCT {_aliased(keys)} {rows})")
    having = random.choice(["", "", " HAVING count(*) > 1"])
    return select(random, keys + _values(random), f"{rows}\nGROUP BY {_listed(keys)}{having}")


def sets(random: Random) -> str:
    form = random.choice(["ROLLUP", "CUBE", "GROUPING SETS", "mixed"])
    computed = _keys(random, random.randint(1, 3 if form == "CUBE" else 9))
    keys = _aliases(computed)
    if form == "GROUPING SETS":
        chosen = [keys, *(random.sample(keys, random.randrange(len(keys))) for _ in range(random.randint(1, 3)))]
        chosen += random.sample(chosen, random.randrange(2))
        grouping = f"GROUPING SETS ({', '.join(f'({_listed(each)})' for each in random.sample(chosen, len(chosen)))})"
    elif form == "mixed":
        grouping = f"g0, ROLLUP ({_listed(keys[1:] or keys)})"
    else:
        grouping = f"{form} ({_listed(keys)})"
    asked = [random.sample(keys, random.randint(1, len(keys))) for _ in range(random.randrange(3))]
    flags = [Column(f"grouping({_listed(each)})", "int") for each in asked]
    # No statistics show that the second is empty.
    rows = random.choice([any_rows(random)] * 4 + ["vacant", "small WHERE id % 2 = 5"])
    rest = f"FROM (SELECT {_aliased(computed)}, * FROM {rows})\nGROUP BY {grouping}"
    return select(random, keys + flags + _values(random), rest)


def _keys(random: Random, count: int) -> list[Column]:
    """Some lists have only columns of few values, so that many rows share a group."""
    few = [column for column in COLUMNS if column.name in ("part", "step", "tag", "flag", "skew")]
    columns = random.sample(few if count <= len(few) and random.random() < 0.3 else COLUMNS[1:], count)
    keys = [random.choice(_CONSTANTS) if random.random() < 0.1 else Column(key(random, c), c.kind) for c in columns]
    return list(dict.fromkeys(keys))


def _values(random: Random) -> list[Column]:
    values = []
    for column in random.sample(COLUMNS, random.randrange(5)):
        clause = f" FILTER (WHERE {condition(random, COLUMNS)})" if random.random() < 0.25 else ""
        values.append(aggregate(random, column) if random.random() < 0.2 else measure(random, column, clause))
    if random.random() < 0.1:
        values.append(Column(f"sum(DISTINCT {random.choice(['k', 'price'])})", "huge"))
    return values


def _aliases(keys: list[Column]) -> list[Column]:
    return [Column(f"g{number}", column.kind) for number, column in enumerate(keys)]


def _aliased(keys: list[Column]) -> str:
    return ", ".join(f"{column.sql} AS g{number}" for number, column in enumerate(keys))


def _listed(columns: list[Column]) -> str:
    return ", ".join(column.sql for column in columns)
