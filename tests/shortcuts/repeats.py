"""Random queries that use one aggregate two or three times, or aggregates that differ in one detail."""

from random import Random

from tests.shortcuts.expressions import Column, condition, total_order
from tests.shortcuts.results import select
from tests.shortcuts.tables import UNDELETED

_TABLES = [
    ("small", "evolved"),
    ("evolved", "parted"),
    *((name, name + UNDELETED) for name in ("by_position", "by_equality")),
]
_DETAILS = {
    "key": ["k", "skew", "late", "ref % 900"],
    "function": ["sum", "min", "max", "count"],
    "argument": ["id", "ref", "k + 1", "k + 2"],
    "filter": ["true", "id < 250", "id < 251", "id <= 251", "tag = 'a'", "tag = 'A'", "k IN (1, 3)", "k IN (1, 7)"],
    "having": ["", " HAVING count(*) > 1", " HAVING count(*) > 2"],
}
_BODY = "SELECT {key} AS g, count(*) AS n, {function}({argument}) AS v FROM {table} WHERE {filter} GROUP BY 1{having}"
_NAMES = ["g", "n", "v"]
# Each has the columns `a.g`, `a.n` and `a.v`. A join of `b` to a table must not filter what `a` reads.
_FORMS = [
    "{0} AS a {join} {1} AS b ON a.g = b.g + 1",
    "{0} AS a {join} {1} AS b ON a.g = b.g {join} {2} AS c ON c.g = b.g - 1",
    "{0} AS a {join} (SELECT b.* FROM tiny JOIN {1} AS b ON b.g = tiny.id) AS b ON a.g % 12 = b.g",
    "(SELECT * FROM {0} UNION ALL SELECT * FROM {1}) AS a",
    "(SELECT * FROM {0} UNION ALL SELECT * FROM {1} UNION ALL SELECT * FROM {2}) AS a",
    "(SELECT * FROM {0} UNION SELECT * FROM {1}) AS a",
    "(SELECT * FROM {0} EXCEPT ALL SELECT * FROM {1}) AS a",
    "(SELECT count(*) AS g, 0 AS n, 0 AS v FROM (SELECT * FROM {0} LIMIT 3) UNION ALL SELECT * FROM {1}) AS a",
    "(SELECT g, n, (SELECT sum(v)::BIGINT FROM {1}) - v AS v FROM {0}) AS a",
    "{0} AS a WHERE a.v < (SELECT max(v) FROM {1}) AND a.n >= (SELECT min(n) FROM {2})",
    "{0} AS a WHERE a.v >= (SELECT avg(s.v) FROM {1} AS s WHERE s.n = a.n)",
    "{0} AS a WHERE a.g + 1 IN (SELECT g FROM {1})",
    "{0} AS a WHERE NOT EXISTS (SELECT 1 FROM {1} AS s WHERE s.g = a.g + 1)",
]


def query(random: Random) -> str:
    choices = _DETAILS | {"table": random.choice(_TABLES)}
    details = {name: random.choice(values) for name, values in choices.items()}
    changed = random.choice([*choices, "table", "table", "filter"])
    other = random.choice([value for value in choices[changed] if value != details[changed]])
    body, twin = _BODY.format(**details), _BODY.format(**details | {changed: other})
    sources = random.choice([["w"] * 3] * 3 + [[f"({body})"] * 3, ["w", "twin", "w"], [f"({twin})", f"({body})", "w"]])
    same = _use(random)
    uses = [(same if random.random() < 0.6 else _use(random)).format(source) for source in sources]
    form, join = random.choice(_FORMS), random.choice(["JOIN", "JOIN", "LEFT JOIN", "FULL JOIN"])
    outputs = [Column(f"{alias}.{name}", "int") for alias in "abc" if f" AS {alias}" in form for name in _NAMES]
    return f"WITH w AS ({body}),\ntwin AS ({twin})\n" + select(random, outputs, f"FROM {form.format(*uses, join=join)}")


def _use(random: Random) -> str:
    where = condition(random, [Column(name, "int") for name in _NAMES])
    limited = f"(SELECT * FROM {{}} ORDER BY {total_order(random, _NAMES)} LIMIT {random.choice([1, 20])})"
    regrouped = "(SELECT g % 10 AS g, count(*) AS n, max(v) AS v FROM {} GROUP BY 1)"
    return random.choice(["{}"] * 4 + [f"(SELECT * FROM {{}} WHERE {where})"] * 2 + [limited, regrouped])
