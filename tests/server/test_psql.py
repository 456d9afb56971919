"""psql, whose commands are queries on `pg_catalog` that change from version to version."""

import csv
import io
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.server.tables import COMMENT, POSTGRES_TYPES, SCHEMAS, TABLES, VIEWS
from tests.support.lakemoor import TIMEOUT
from tests.support.served import ANA, Served

_TESTBED = Path(os.environ.get("TESTBED_HOME", Path.home() / ".cache/lakemoor/testbed"))
PROGRAMS = {"debian": Path("/usr/bin/psql"), "18": _TESTBED / "pkg/postgres/env/bin/psql"}

Psql = Callable[..., list[tuple[str, ...]]]


@pytest.fixture(params=PROGRAMS)
def psql(request: pytest.FixtureRequest, server: Served) -> Psql:
    """Runs a command, and gives the named columns of what it prints, or all of them."""

    def run(command: str, *columns: str) -> list[tuple[str, ...]]:
        address = ["-h", "127.0.0.1", "-p", str(server.pg_port), "-U", "ana", "-d", "lake.s"]
        done = subprocess.run(
            [PROGRAMS[request.param], "-X", "--csv", "-P", "null=NULL", *address, "-c", command],
            env={"PGPASSWORD": ANA, "LANG": "C.UTF-8", "PGGSSENCMODE": "disable"},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return [tuple(row[name] for name in columns or row) for row in csv.DictReader(io.StringIO(done.stdout))]

    return run


TABLE_LINES, VIEW_LINES = [("s", name, "table") for name in TABLES], [("s", name, "view") for name in VIEWS]
LISTINGS = {
    r"\dt": TABLE_LINES,
    r"\dt+": TABLE_LINES,
    r"\dv": VIEW_LINES,
    r"\d": TABLE_LINES + VIEW_LINES,
    r"\dt par*": [("s", "parts", "table")],
    r'\dt "Other".*': [("Other", "Mixed Case", "table")],
}


@pytest.mark.parametrize("command", LISTINGS)
def test_tables_and_views_are_listed(psql: Psql, command: str) -> None:
    assert psql(command, "Schema", "Name", "Type") == LISTINGS[command]


def test_schemas_and_catalogs_are_listed(psql: Psql) -> None:
    assert psql(r"\dn", "Name") == [(name,) for name in SCHEMAS]
    assert psql(r"\l", "Name") == sorted(psql("SHOW CATALOGS", "name"))


def test_there_are_no_functions(psql: Psql) -> None:
    assert psql(r"\df") == []


def test_a_table_is_described(psql: Psql) -> None:
    expected = [(name, kind, "not null" if name == "id" else "") for name, kind in POSTGRES_TYPES.items()]
    assert psql(r"\d every", "Column", "Type", "Nullable") == expected
    assert psql(r"\d+ every", "Column", "Description")[:2] == [("id", COMMENT), ("c_boolean", "")]


def test_other_names_are_described(psql: Psql) -> None:
    assert psql(r"\d recent", "Column", "Type") == psql(r"\d+ recent", "Column", "Type") == [("id", "bigint")]
    assert psql(r'\d "Other"."Mixed Case"', "Column", "Type") == [("A b", "bigint")]
    stamps = [("timestamp without time zone",), ("timestamp with time zone",)]
    assert psql(r"\d s.rare", "Type") == [("bytea",), *stamps]


def test_values_are_spelled_as_postgresql_spells_them(psql: Psql) -> None:
    first, last = psql("SELECT * FROM every WHERE id IN (0, 7) ORDER BY id")
    assert first == (
        *("0", "t", "-2000000000", "-4611686018427387904", "-1.5", "-1e+30"),
        *("-1.29", "-12345678901234.5678", "-0.0000000001"),
        *("1969-12-31", "00:00:00", "1969-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999+00"),
        *("", "00000000-0000-0000-0000-000000000000", "\\x", "{1,NULL,3}"),
        *('{"a":1,"b":null}', '{"x":1,"tags":["a"]}', '[["2024-02-29"],[],null]'),
    )
    assert last == ("7", *["NULL"] * 19)
