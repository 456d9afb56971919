"""Random filters, join conditions and aggregates. None can overflow, and none depends on the order of rows."""

from random import Random
from typing import NamedTuple


class Column(NamedTuple):
    sql: str
    kind: str
    """As in `tables.KINDS`."""

    @property
    def name(self) -> str:
        return self.sql.rpartition(".")[2]


_LITERALS = {
    "int": ["-20", "0", "1", "3", "7", "40", "255", "379", "999", "5000", "11999", "19999", "2.5", "3000000000"],
    "long": ["-9223372036854775807", "-2147483648", "-3", "0", "150", "252", "2147483647", "9223372036854775807"],
    "date": [f"DATE '{day}'" for day in ("0001-01-01", "2020-01-01", "2020-02-29", "2021-06-01", "9999-12-31")],
    "time": [f"TIMESTAMP '{at}'" for at in ("1970-01-01 00:00:00", "2020-01-01 07:00:00", "2020-01-20 00:00:00.5")],
    "text": ["''", "'a'", "'red'", "'é'", "'n3'", "'a longer name 5'", "'a longer tag, one'"],
    "decimal": ["-125", "0", "0.25", "0.251", "99.5", "874.75"],
    "huge": ["0", "0.000001", "250", "9223372036854.775808", "-9223372036854.775809"],
    "float": ["0e0", "2.5e0", "1e2", "'NaN'::DOUBLE", "'Infinity'::DOUBLE"],
    "flag": ["true", "false"],
}
_FILTERS = {
    "int": ["{} % 7 = 3", "{} + 1 < 50", "coalesce({}, 7) = 7"],
    "date": ["extract(year FROM {}) = 2020"],
    "text": ["{} LIKE 'a%'", "{} LIKE '%1%'", "{} NOT LIKE '%e_'", "length({}) < 4", "coalesce({}, 'a') = 'a'"],
    "decimal": ["{} * 2 > 100"],
    "float": ["isnan({})", "NOT isnan({})"],
    "flag": ["{}", "{} IS NOT TRUE"],
}
_KEYS = {
    "int": ["{} + 1", "{} % 100", "-{}", "coalesce({}, 7)", "{}::INTEGER", "{}::BIGINT", "({} % 99)::SMALLINT"],
    "long": ["coalesce({}, 0)", "{}::DECIMAL(20, 0)", "nullif({}, 7)"],
    "date": ["coalesce({}, DATE '2020-01-01')"],
    "text": ["substr({}, 1, 15)", "coalesce({}, '')", "{} || ''"],
    "decimal": ["{} + 1", "{}::DECIMAL(20, 4)"],
}
_SUMS = {"int": "sum({})", "decimal": "sum({})", "long": "sum({}::DECIMAL(38, 0))", "text": "sum(length({}))"}
_ORDERINGS = ["<", "<=", ">", ">="]


def whole(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.kind in ("int", "long")]


def condition(random: Random, columns: list[Column]) -> str:
    one, other = (_comparison(random, random.choice(columns)) for _ in range(2))
    return random.choice([one, one, one, f"({one} OR {other})", f"{one} AND {other}", f"NOT ({one} AND {other})"])


def _comparison(random: Random, column: Column) -> str:
    a, b = random.sample(_LITERALS[column.kind], 2)
    forms = [f"{{}} {operator} {a}" for operator in ("=", "<>", "IS DISTINCT FROM", *_ORDERINGS)]
    forms += [f"{{}} IN ({a}, {b})", f"{{}} NOT IN ({a}, {b})", f"{{}} IN ({a}, NULL)", f"{{}} BETWEEN {a} AND {b}"]
    forms += ["{} IS NULL", "{} IS NOT NULL", *_FILTERS.get(column.kind, [])]
    return f"({random.choice(forms).format(column.sql)})"


def comparable(random: Random, left: list[Column], right: list[Column]) -> tuple[str, str]:
    """An expression from each side. Most are whole numbers, and those of one name match most often."""
    pairs, weights = [], []
    for one in left:
        for other in right:
            if one.kind == other.kind or len(whole([one, other])) == 2:
                pairs.append((one, other))
                weights.append((8 if one.name == other.name else 1) * (4 if "id" in (one.name, other.name) else 1))
    one, other = random.choices(pairs, weights)[0]
    return key(random, one), key(random, other)


def key(random: Random, column: Column) -> str:
    forms = _KEYS.get(column.kind)
    return f"({random.choice(forms).format(column.sql)})" if forms and random.random() < 0.15 else column.sql


def equality(random: Random, left: list[Column], right: list[Column]) -> str:
    one, other = random.sample(comparable(random, left, right), 2)
    return f"({one} {'IS NOT DISTINCT FROM' if random.random() < 0.15 else '='} {other})"


def inequality(random: Random, left: list[Column], right: list[Column]) -> str:
    one, other = comparable(random, left, right)
    return f"{one} {random.choice(['<>', *_ORDERINGS])} {other}"


def aggregate(random: Random, column: Column) -> Column:
    forms = [("count({})", "int"), ("count(DISTINCT {})", "int")]
    if column.kind != "flag":
        forms += [("min({})", column.kind), ("max({})", column.kind)]
    if column.kind in _SUMS:
        forms += [(_SUMS[column.kind], "huge")] * 3
    form, kind = random.choice(forms)
    return Column(form.format(column.sql), kind)


def measure(random: Random, column: Column, clause: str = "") -> Column:
    """A count, sum, average or extreme, followed by `clause`: a FILTER, an OVER or both."""
    forms = [("count(*)", "int"), ("count({})", "int")]
    if column.kind != "flag":
        forms += [("min({})", column.kind), ("max({})", column.kind)]
    if column.kind in _SUMS:
        forms += [(_SUMS[column.kind], "huge")] * 2
    if column.kind in ("int", "decimal"):
        forms += [("avg({})", "mean")] * 2
    form, kind = random.choice(forms)
    sql = form.format(column.sql) + clause
    # The engines may round the last bit of an average differently.
    return Column(f"floor({sql} * 997 + 0.1234567e0)::BIGINT", "long") if kind == "mean" else Column(sql, kind)


def total_order(random: Random, names: list[str]) -> str:
    directions = ["", " DESC", " NULLS FIRST", " DESC NULLS FIRST"]
    return ", ".join(name + random.choice(directions) for name in random.sample(names, len(names)))
