"""Athena's partition projection: the table's parameters give its partitions."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.hive_catalogs import HiveGlue
from tests.support.hive_tables import Storage, put
from tests.support.lakemoor import Lakemoor

Rules = dict[str, str]

DAYS = {"type": "date", "format": "yyyy-MM-dd", "range": "2024-02-28,2024-03-01"}
CASES: dict[str, tuple[str, Rules, list[str], list[str]]] = {
    "enum": ("string", {"type": "enum", "values": "a,b c,absent"}, ["a", "b c"], ["other"]),
    "integer": ("int", {"type": "integer", "range": "-1,2"}, ["-1", "0", "2"], ["-2", "3", "01"]),
    "interval": ("int", {"type": "INTEGER", "range": "1, 10", "interval": "4"}, ["1", "5", "9"], ["2", "10"]),
    "digits": ("string", {"type": "integer", "range": "0,100", "digits": "2"}, ["00", "07", "100"], ["7"]),
    "days": ("date", DAYS, ["2024-02-28", "2024-02-29", "2024-03-01"], ["2024-02-27", "2024-03-02"]),
    "weeks": (
        "string",
        DAYS | {"range": "2024-01-01,2024-01-20", "interval": "1", "interval.unit": "WEEKS"},
        ["2024-01-01", "2024-01-15"],
        ["2024-01-02"],
    ),
    "months": (
        "string",
        {"type": "date", "format": "yyyyMM", "range": "202311,202401"},
        ["202312", "202401"],
        ["202313"],
    ),
    "hours": (
        "string",
        {"type": "date", "format": "yyyy-MM-dd'T'HH", "range": "2024-01-01T22,2024-01-02T02"}
        | {"interval": "2", "interval.unit": "hours"},
        ["2024-01-01T22", "2024-01-02T02"],
        ["2024-01-01T23"],
    ),
}
"""The key's type and rules, folders that are read, and folders that are not."""


def project(glue: HiveGlue, folder: Path, keys: str, template: str = "", **rules: Rules) -> None:
    parameters = {f"projection.{key}.{name}": value for key, each in rules.items() for name, value in each.items()}
    parameters |= {"storage.location.template": f"file://{folder}/{template}"} if template else {}
    glue.add_table("events", Storage(folder), keys, parameters | {"projection.enabled": "true"})


def fill(folder: Path, *partitions: str) -> None:
    for number, partition in enumerate(partitions):
        put(folder / partition / "a", f"{number}\n")


@pytest.mark.parametrize("case", CASES)
def test_a_projected_key(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, case: str) -> None:
    kind, rules, inside, outside = CASES[case]
    fill(folder, *(f"k={value}" for value in inside + outside))
    project(glue, folder, f"k {kind}", k=rules)
    assert lakemoor.column(glue.use, "SELECT CAST(k AS VARCHAR) FROM events ORDER BY id") == inside
    assert lakemoor.column(glue.use, f"SELECT id FROM events WHERE k = '{inside[1]}'") == [1]
    assert glue.received("GetPartitions") == []


def test_a_template_with_several_keys(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    fill(folder, "eu/2024/02/28/03", "eu/2024/02/29/03", "us/2024/02/29/03", "eu/2024/02/29/04")
    project(
        glue,
        folder,
        "day string, region string, hour int",
        "${region}/${day}/${hour}/",
        day=DAYS | {"format": "yyyy/MM/dd", "range": "2024/02/01,2024/03/01"},
        region={"type": "enum", "values": "eu,us"},
        hour={"type": "integer", "range": "0,23", "digits": "2"},
    )
    found = lakemoor.rows(glue.use, "SELECT * FROM events WHERE day > '2024/02/28' AND region = 'eu' AND hour < 4")
    assert found == [{"id": 1, "day": "2024/02/29", "region": "eu", "hour": 3}]


def test_a_range_that_is_relative_to_now(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    fill(folder, *(f"k={datetime.now(UTC).date() + timedelta(days)}" for days in (-400, -300, 0, 5, 20)))
    project(glue, folder, "k date", k=DAYS | {"range": "NOW-1YEAR, NOW + 10 DAYS"})
    assert lakemoor.column(glue.use, "SELECT id FROM events ORDER BY id") == [1, 2, 3]


def test_a_filter_narrows_a_vast_product_before_it_is_made(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    fill(folder, "a=7/b=8/c=9")
    project(glue, folder, "a int, b int, c int", **{key: {"type": "integer", "range": "0,9999"} for key in "abc"})
    assert lakemoor.column(glue.use, "SELECT id FROM events WHERE a = 7 AND b IN (1, 8) AND c < 10") == [0]
    lakemoor.run(glue.use, "SELECT id FROM events").failed("events")


def test_an_injected_key_takes_its_values_from_the_query(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    fill(folder, "device=a", "device=b", "device=c")
    project(glue, folder, "device string", device={"type": "injected"})
    assert lakemoor.column(glue.use, "SELECT id FROM events WHERE device = 'b'") == [1]
    assert lakemoor.column(glue.use, "SELECT id FROM events WHERE device IN ('a', 'c', 'a', 'x') ORDER BY id") == [0, 2]
    for where in ("true", "device > 'a'", "device = 'a' OR id = 1"):
        lakemoor.run(glue.use, f"SELECT id FROM events WHERE {where}").failed("events", "device")


@pytest.mark.parametrize("enabled, expected", [("TRUE", 0), ("false", 1)])
def test_registered_partitions_count_only_without_projection(
    lakemoor: Lakemoor, glue: HiveGlue, folder: Path, enabled: str, expected: int
) -> None:
    fill(folder, "k=projected", "registered")
    project(glue, folder, "k string", k={"type": "enum", "values": "projected"})
    glue.tables()["events"]["Parameters"]["projection.enabled"] = enabled
    glue.add_partitions("events", {("registered",): Storage(folder / "registered")})
    assert lakemoor.column(glue.use, "SELECT id FROM events") == [expected]


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"type": "random"},
        {"type": "enum"},
        {"type": "integer", "range": "1"},
        {"type": "integer", "range": "1,5", "interval": "0"},
        DAYS | {"range": "yesterday,NOW"},
        DAYS | {"interval": "0", "interval.unit": "DAYS"},
    ],
    ids=str,
)
def test_bad_rules_name_the_key(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, rules: Rules) -> None:
    project(glue, folder, "shard string", shard=rules)
    lakemoor.run(glue.use, "SELECT * FROM events").failed("events", "shard")


def test_a_template_must_hold_every_key(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    fill(folder, "fixed")
    project(glue, folder, "shard string", "fixed/", shard={"type": "enum", "values": "a,b"})
    lakemoor.run(glue.use, "SELECT * FROM events").failed("events", "shard")
