"""The shortcuts are taken where they may be and nowhere else, and EXPLAIN shows it."""

import re

import pytest

from tests.shortcuts.engines import SHORTCUTS, Engines, answer, tuples
from tests.shortcuts.tables import UNDELETED
from tests.support.lakemoor import Lakemoor, first_column

TOTALS = "SELECT late, sum(k) AS v FROM by_position WHERE id < 900 OR id > 23000 GROUP BY late"


def plan(lakemoor: Lakemoor, engines: Engines, *statements: str) -> str:
    return lakemoor.rows(engines.lake.attach, "USE lake.s", *statements)[-1]["plan"]


def uses(text: str) -> tuple[int, int]:
    return text.count("SharedExec"), text.count("ReuseExec")


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_is_on_unless_it_is_switched_off(lakemoor: Lakemoor, name: str) -> None:
    show = f"SHOW {name}"
    results = lakemoor.run(show, f"SET {name} = false", show, f"RESET {name}", show).succeeded().results
    assert [str(tuples(rows)[0][-1]).lower() for rows in results[::2]] == ["true", "false", "true"]


@pytest.mark.parametrize(
    ("sql", "reuses"),
    [
        (f"WITH w AS ({TOTALS}) SELECT * FROM w AS a JOIN w AS b ON a.late = b.late + 1", 1),
        (f"WITH w AS ({TOTALS}) SELECT * FROM w UNION ALL SELECT * FROM w UNION ALL SELECT * FROM w", 2),
        (f"WITH w AS ({TOTALS}) SELECT * FROM w WHERE v = (SELECT max(v) FROM w)", 1),
        (f"{TOTALS} UNION ALL {TOTALS}", 1),
    ],
    ids=["join", "union", "scalar subquery", "spelled twice"],
)
def test_a_repeated_aggregate_is_computed_once(lakemoor: Lakemoor, engines: Engines, sql: str, reuses: int) -> None:
    assert uses(plan(lakemoor, engines, f"EXPLAIN {sql}")) == (1, reuses)
    assert uses(plan(lakemoor, engines, "SET shared_subqueries = false", f"EXPLAIN {sql}")) == (0, 0)


@pytest.mark.parametrize(
    ("old", "new"),
    [("900", "950"), ("sum", "max"), ("(k)", "(skew)"), ("by_position", "parted"), (" WHERE", f"{UNDELETED} WHERE")],
    ids=["literal", "function", "argument", "table", "version"],
)
def test_aggregates_that_differ_are_not_shared(lakemoor: Lakemoor, engines: Engines, old: str, new: str) -> None:
    sql = f"{TOTALS} UNION ALL {TOTALS.replace(old, new)} ORDER BY 1, 2"
    *_, explained, rows = lakemoor.run(engines.lake.attach, "USE lake.s", f"EXPLAIN {sql}", sql).succeeded().results
    assert uses(explained[-1]["plan"]) == (0, 0)
    assert tuples(rows) == answer(engines.duckdb, sql)


@pytest.mark.parametrize(
    "body",
    [
        "SELECT sum(random()) AS v FROM small",
        "SELECT count(*) + random() AS v FROM small WHERE random() < 0.5",
        "SELECT max(uuid()::VARCHAR) AS v FROM small",
    ],
)
def test_a_volatile_aggregate_is_not_shared(lakemoor: Lakemoor, engines: Engines, body: str) -> None:
    sql = f"SELECT count(DISTINCT v) FROM (({body}) UNION ALL ({body}))"
    *_, explained, rows = lakemoor.run(engines.lake.attach, "USE lake.s", f"EXPLAIN {sql}", sql).succeeded().results
    assert (uses(explained[-1]["plan"]), first_column(rows)) == ((0, 0), [2])


def test_an_aggregate_is_begun_below_a_join_on_few_keys(lakemoor: Lakemoor, engines: Engines) -> None:
    sql = "EXPLAIN SELECT d.tag, sum(f.price - f.price * 2) FROM large AS f JOIN small AS d ON f.k = d.k GROUP BY d.tag"
    for on in (True, False):
        below = plan(lakemoor, engines, f"SET early_aggregation = {on}", sql).partition("HashJoinExec")[2]
        assert ("Aggregate" in below) == on, below


def test_explain_analyze_shows_estimates_and_requests(lakemoor: Lakemoor, engines: Engines) -> None:
    sql = "EXPLAIN ANALYZE SELECT a.tag, count(*) FROM evolved AS a JOIN small AS b USING (id) GROUP BY a.tag"
    lines = plan(lakemoor, engines, sql).splitlines()
    scans, joins, aggregates = (
        [line for line in lines if name in line.partition(":")[0]] for name in ("Scan", "HashJoin", "Aggregate")
    )
    assert len(scans) == 2 and joins and aggregates
    assert [line for line in scans + joins + aggregates if not re.search(r"estimated_rows=\d", line)] == []
    assert [line for line in scans if not re.search(r"storage_requests=[1-9]", line)] == []
    assert any(re.search(r"small.*estimated_rows=300\b", line) for line in scans)
