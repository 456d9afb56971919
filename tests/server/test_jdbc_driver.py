"""PostgreSQL's JDBC driver. `Jdbc.java` makes the calls, and these tests read what it prints."""

import json
import subprocess
from collections import defaultdict
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

from tests.server.tables import COLUMNS, COMMENT, POSTGRES_EVERY, SCHEMAS, TABLES, VIEWS, by_column
from tests.support.lakemoor import TIMEOUT
from tests.support.served import ANA, Served

DRIVER = "/usr/share/java/postgresql.jar"  # Debian's libpostgresql-jdbc-java
TYPES = [
    *("int8", "bool", "int4", "int8", "float4", "float8", "numeric", "numeric", "numeric"),
    *("date", "time", "timestamp", "timestamptz", "text", "uuid", "bytea", "_int4", "json", "json", "json"),
]
READERS = {"float4": float, "numeric": Decimal, "text": str, "uuid": UUID, "bytea": bytes.fromhex}
READERS |= {"date": date.fromisoformat, "time": time.fromisoformat}
READERS |= dict.fromkeys(["timestamp", "timestamptz"], datetime.fromisoformat)

Steps = dict[str, list[list[str | None]]]


@pytest.fixture(scope="module")
def steps(server: Served) -> Steps:
    url = f"jdbc:postgresql://127.0.0.1:{server.pg_port}/lake?user=ana&password={ANA}&currentSchema=s"
    options = ["-XX:TieredStopAtLevel=1", "-Xmx256m", "-Duser.timezone=Asia/Kolkata", "-Dfile.encoding=UTF-8"]
    command = ["java", *options, "-cp", DRIVER, Path(__file__).with_name("Jdbc.java"), url]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=TIMEOUT, check=False)
    assert done.returncode == 0, done.stderr
    rows = defaultdict(list)
    for step, *values in (line.split("\t") for line in done.stdout.splitlines()):
        rows[step].append([None if value == r"\N" else value for value in values])
    return rows


def test_catalogs_and_schemas(steps: Steps) -> None:
    assert ["lake"] in steps["catalogs"]  # Debian 12's driver names only the current one
    assert [name for (name,) in steps["schemas"] if name not in ("information_schema", "pg_catalog")] == SCHEMAS


EXPECTED = {
    "tables": [[name, "TABLE"] for name in TABLES] + [[name, "VIEW"] for name in VIEWS],
    "columns": [
        [name, kind, str(place), *(["NO", COMMENT] if name == "id" else ["YES", None])]
        for place, (name, kind) in enumerate(zip(COLUMNS, TYPES, strict=True), 1)
    ],
    "decimals": [["9", "2"], ["18", "4"], ["38", "10"]],
    "primary keys": [],
    "foreign keys": [],
    "indexes": [],
    "settings": [["s", "true", "true"]],
    "batch": [[f"2024-03-0{day}", f"2024-03-0{day}T01:02:03.000004", "[1, 1]"] for day in (1, 2)],
    "fetch size": [[str(n)] for n in range(17)],
}


@pytest.mark.parametrize("step", EXPECTED)
def test_step(steps: Steps, step: str) -> None:
    assert steps[step] == EXPECTED[step]


def test_type_info(steps: Steps) -> None:
    assert set(TYPES) <= {name for (name,) in steps["types"]}, steps["types"]


@pytest.mark.parametrize("run", range(7))
def test_every_type_is_read(steps: Steps, run: int) -> None:
    printed = steps[f"every {run}"]
    assert all(len(row) == len(TYPES) for row in printed), printed
    rows = [
        [None if text is None else READERS.get(kind, json.loads)(text) for kind, text in zip(TYPES, row, strict=True)]
        for row in printed
    ]
    assert by_column(rows) == POSTGRES_EVERY


def test_every_type_is_a_parameter(steps: Steps) -> None:
    assert [steps[f"parameters {run}"] for run in range(7)] == [[["1"]]] * 7
