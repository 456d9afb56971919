"""What a Glue catalog lists: every format, and the rest when one table cannot be read."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_glue import Call, FakeGlue, Proceed, error, refuse
from tests.support.hive_markers import MARKED
from tests.support.lake import ids, local, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.server import Reply

TABLES = "SELECT table_name, table_format FROM information_schema.tables WHERE table_catalog = 'glue'"
COLUMNS = "SELECT table_name FROM information_schema.columns WHERE table_catalog = 'glue'"
FORMATS = {name: marked.format for name, marked in MARKED.items()} | {"multi_dialect": "view", "orders": "iceberg"}


@pytest.fixture
def glue(tmp_path: Path) -> Iterator[FakeGlue]:
    with FakeGlue(tmp_path) as server:
        write(server.catalog, "s.orders", ids([1, 2]))
        yield server


@pytest.fixture
def _every_format(glue: FakeGlue) -> None:
    glue.put_table("s", {"Name": "multi_dialect", "IsMultiDialectView": True})
    for name, marked in MARKED.items():
        storage = {"InputFormat": marked.input_format, "Columns": [{"Name": "id", "Type": "bigint"}]}
        entry = {"TableType": marked.table_type, "Parameters": marked.parameters, "StorageDescriptor": storage}
        glue.put_table("s", {"Name": name} | entry)


@pytest.mark.usefixtures("_every_format")
def test_every_table_is_listed_with_its_format(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    *_, shown, selected = lakemoor.run(glue.attach(), "SHOW TABLES FROM glue.s", TABLES).succeeded().results
    assert {row["name"]: row["format"] for row in shown} == FORMATS
    assert {row["table_name"]: row["table_format"] for row in selected} == FORMATS
    assert glue.received("GetTable") == []


@pytest.mark.usefixtures("_every_format")
@pytest.mark.parametrize("statement", ["INSERT INTO {} VALUES (1)", "DROP TABLE {}"])
def test_changes_to_other_formats_are_refused_by_name(lakemoor: Lakemoor, glue: FakeGlue, statement: str) -> None:
    for name in ("hive_view", "spark_delta", "paimon_by_input", "hudi_merge_on_read", "acid", "symlink"):
        glue.put_table("s", glue.tables()[name] | {"Name": "other"})
        outcome = lakemoor.run(glue.attach(), statement.format("glue.s.other")).failed("other")
        assert FORMATS[name] in outcome.stderr.lower()
    assert glue.received("UpdateTable") + glue.received("DeleteTable") == []


@pytest.mark.usefixtures("_every_format")
def test_refused_tables_have_no_columns_and_are_named(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    outcome = lakemoor.run(glue.attach(), COLUMNS).succeeded()
    assert {"orders", "plain", "acid"} & set(first_column(outcome.results[-1])) == {"orders", "plain"}
    assert "glue.s.acid" in outcome.stderr


def test_an_iceberg_table_is_read_from_its_metadata_whatever_else_glue_says(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    entry = glue.tables()["orders"]
    entry["Parameters"] |= {"table_type": "iceberg", "transactional": "true", "spark.sql.sources.provider": "delta"}
    entry["StorageDescriptor"] = {"Columns": [{"Name": "stale", "Type": "string"}], "Location": "file:///nowhere"}
    assert lakemoor.rows(glue.attach(), "SELECT * FROM glue.s.orders ORDER BY id") == [{"id": 1}, {"id": 2}]


def test_one_tables_columns_need_no_listing(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    with lakemoor.session(glue.attach()) as session:
        glue.calls.clear()
        assert len(session.rows(f"{COLUMNS} AND table_schema = 's' AND table_name = 'orders'")) == 1
    assert {call.operation for call in glue.calls} <= {"GetDatabase", "GetTable"}


@pytest.mark.parametrize("damage", ["no-pointer", "no-file", "not-json"])
def test_a_broken_table_is_a_notice_until_it_is_queried(lakemoor: Lakemoor, glue: FakeGlue, damage: str) -> None:
    file = local(glue.catalog.create_table("s.broken", ids([]).schema).metadata_location)
    match damage:
        case "no-pointer":
            del glue.tables()["broken"]["Parameters"]["metadata_location"]
        case "no-file":
            file.unlink()
        case "not-json":
            file.write_text("{")
    assert lakemoor.column(glue.attach(), "SHOW TABLES FROM glue.s") == ["broken", "orders"]
    outcome = lakemoor.run(glue.attach(), COLUMNS).succeeded()
    assert first_column(outcome.results[-1]) == ["orders"]
    assert "broken" in outcome.stderr
    lakemoor.run(glue.attach(), "SELECT * FROM glue.s.broken").failed("broken")


def test_a_denied_table_does_not_fail_the_columns_of_the_rest(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    def deny(call: Call, proceed: Proceed) -> Reply:
        denied = call.body["DatabaseName"] == "payroll"
        return error("AccessDeniedException", "Insufficient Lake Formation permission(s)") if denied else proceed()

    # Glue lists only the tables that we may get, but a link is listed whoever owns its target.
    target = {"CatalogId": "222222222222", "DatabaseName": "payroll", "Name": "all"}
    glue.put_table("s", {"Name": "salaries", "TargetTable": target})
    glue.intercept("GetTable", deny)
    outcome = lakemoor.run(glue.attach(), COLUMNS).succeeded()
    assert first_column(outcome.results[-1]) == ["orders"]
    assert "salaries" in outcome.stderr
    lakemoor.run(glue.attach(), "SELECT * FROM glue.s.salaries").failed("salaries", "Lake Formation")


def test_a_denied_database_is_a_notice_until_it_is_named(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    def deny(call: Call, proceed: Proceed) -> Reply:
        denied = call.body["DatabaseName"] == "payroll"
        return error("AccessDeniedException", "not authorized to perform: glue:GetTables") if denied else proceed()

    glue.put_database({"Name": "payroll"})
    glue.intercept("GetTables", deny)
    outcome = lakemoor.run(glue.attach(), TABLES).succeeded()
    assert first_column(outcome.results[-1]) == ["orders"]
    assert "payroll" in outcome.stderr
    lakemoor.run(glue.attach(), "SHOW TABLES FROM glue.payroll").failed("payroll", "glue:GetTables")


@pytest.mark.parametrize(
    ("operation", "statement"),
    [
        ("GetTables", "SHOW TABLES FROM glue.s"),
        ("GetTables", COLUMNS),
        ("GetTable", f"{COLUMNS} AND table_schema = 's' AND table_name = 'orders'"),
    ],
    ids=["show", "columns", "one-table"],
)
def test_an_outage_is_never_an_empty_list(lakemoor: Lakemoor, glue: FakeGlue, operation: str, statement: str) -> None:
    glue.intercept(operation, refuse("InternalServiceException", "out of order", 500))
    assert len(lakemoor.run(glue.attach(), statement).failed("glue", "out of order").results) == 1


def test_a_failure_on_a_later_page_is_not_a_short_list(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    def fail_late(call: Call, proceed: Proceed) -> Reply:
        return error("InvalidInputException", "the token expired") if call.body.get("NextToken") == "2" else proceed()

    glue.put_table("s", {"Name": "z"})
    glue.paged = True
    glue.intercept("GetTables", fail_late)
    assert len(lakemoor.run(glue.attach(), "SHOW TABLES FROM glue.s").failed("the token expired").results) == 1
