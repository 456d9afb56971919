"""What a random query joins: tables, and subqueries that a shortcut must stop at or pass through with care."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from tests.shortcuts.expressions import Column, aggregate, condition, total_order, whole
from tests.shortcuts.tables import KINDS, LAYOUTS

_WEIGHTS = {"vacant": 1, "single": 1, "large": 2}
COLUMNS = [Column(name, kind) for name, kind in KINDS.items()]
_WHOLE = whole(COLUMNS)


@dataclass(frozen=True)
class Input:
    sql: str
    kinds: dict[str, str]
    """By column. One at least is a whole number, so that any two inputs can be joined."""

    def columns(self, alias: str) -> list[Column]:
        return [Column(f"{alias}.{name}", kind) for name, kind in self.kinds.items()]


def any_input(random: Random, *, totals: bool = True) -> Input:
    """Lakemoor refuses a correlated filter on `totals`: an aggregate without GROUP BY."""
    return _table(random) if random.random() < 0.6 else random.choice(_SUBQUERIES + [_total] * totals)(random)


def _table(random: Random) -> Input:
    return Input(random.choices(list(LAYOUTS), [_WEIGHTS.get(name, 4) for name in LAYOUTS])[0], KINDS)


def any_rows(random: Random) -> str:
    return _table(random).sql + (f" WHERE {condition(random, COLUMNS)}" if random.random() < 0.5 else "")


def _some(random: Random, most: int) -> dict[str, str]:
    return dict([random.choice(_WHOLE), *random.sample(COLUMNS, random.randrange(most))])


def _filtered(random: Random) -> Input:
    return Input(f"(SELECT * FROM {_table(random).sql} WHERE {condition(random, COLUMNS)})", KINDS)


def _computed(random: Random) -> Input:
    """The names are those of the table, but not the values."""
    columns = "k AS id, id AS k, ref + 1 AS ref, 7 AS skew, coalesce(late, 0) AS late, tag"
    sql = f"(SELECT {columns} FROM {any_rows(random)})"
    return Input(sql, {name: KINDS[name] for name in ("id", "k", "ref", "skew", "late", "tag")})


def _distinct(random: Random) -> Input:
    kinds = _some(random, 3)
    return Input(f"(SELECT DISTINCT {', '.join(kinds)} FROM {any_rows(random)})", kinds)


def _grouped(random: Random) -> Input:
    kinds, value = _some(random, 3), aggregate(random, random.choice(COLUMNS))
    keys = ", ".join(kinds)
    sets = f"GROUPING SETS (({keys}), ({random.choice(list(kinds))}), ())"
    grouping = random.choice([keys, keys, keys, f"ROLLUP ({keys})", f"CUBE ({keys})", sets if len(kinds) > 1 else keys])
    having = random.choice(["", " HAVING count(*) > 1", " HAVING min(id) < 200"])
    sql = f"(SELECT {keys}, count(*) AS n, {value.sql} AS v FROM {any_rows(random)} GROUP BY {grouping}{having})"
    return Input(sql, kinds | {"n": "int", "v": value.kind})


def _total(random: Random) -> Input:
    return Input(f"(SELECT count(*) AS n, max(k) AS k FROM {any_rows(random)})", {"n": "int", "k": "int"})


def _union(random: Random) -> Input:
    kinds = _some(random, 4)
    names, operator = ", ".join(kinds), random.choice(["UNION ALL"] * 3 + ["UNION", "EXCEPT", "INTERSECT"])
    second = random.choice(["id", "k", "NULL::BIGINT", "7::BIGINT"])
    left, right = any_rows(random), any_rows(random)
    sql = f"(SELECT {names}, ref AS n FROM {left} {operator} SELECT {names}, {second} FROM {right})"
    return Input(sql, kinds | {"n": "int"})


def _limited(random: Random) -> Input:
    kinds = _some(random, 3) | {"id": "int"}
    limit = f"LIMIT {random.choice([1, 10, 500])}{random.choice(['', ' OFFSET 3'])}"
    order = total_order(random, list(kinds))
    return Input(f"(SELECT {', '.join(kinds)} FROM {any_rows(random)} ORDER BY {order} {limit})", kinds)


def _windowed(random: Random) -> Input:
    kinds = _some(random, 3) | {"id": "int"}
    function = random.choice(["row_number()", "rank()", "count(*)", "lag(k)", "min(ref)"])
    partition = random.choice(["", f"PARTITION BY {random.choice(list(kinds))} "])
    sql = f"(SELECT {', '.join(kinds)}, {function} OVER ({partition}ORDER BY id) AS n FROM {any_rows(random)})"
    return Input(sql, kinds | {"n": "int"})


def _recursive(random: Random) -> Input:
    """Each step runs the same join again, with other keys."""
    start = f"SELECT id, 0::BIGINT AS n FROM {_table(random).sql} WHERE id < 40"
    link = f"JOIN {_table(random).sql} AS link ON link.id = walk.id"
    step = f"SELECT link.{random.choice(['k', 'skew', 'ref'])}::BIGINT, n + 1 FROM walk {link} WHERE n < 3"
    return Input(f"(WITH RECURSIVE walk AS ({start} UNION ALL {step}) SELECT * FROM walk)", {"id": "int", "n": "int"})


_SUBQUERIES: list[Callable[[Random], Input]] = [
    *(_filtered, _grouped, _union) * 2,
    *(_computed, _distinct, _limited, _windowed, _recursive),
]
