"""Views as Hive, Athena and Iceberg store them in a metastore."""

import base64
import json
from pathlib import Path

import pytest

from tests.support.hive_catalogs import HiveGlue, Metastore
from tests.support.hive_tables import Storage, glue_columns, put
from tests.support.iceberg_views import view_file, view_metadata
from tests.support.lakemoor import Lakemoor

PRESTO = {"presto_view": "true", "comment": "Presto View"}
READ = "SELECT * FROM report"


def add_numbers(metastore: Metastore, folder: Path) -> None:
    put(folder / "a", "7,10\x0220,a\n\\N,\\N,\\N\n")
    metastore.add_table("t", Storage(folder, "id int, items array<int>, word string"))


def add_hive_view(metastore: Metastore, columns: str, query: str) -> None:
    """Hive expands the text: it quotes and qualifies every name."""
    expanded = query.replace("<t>", f"`{metastore.schema}`.`t`")
    metastore.add_view("report", columns, "SELECT * FROM not_expanded", expanded, {})


def add_athena_view(metastore: Metastore, columns: dict[str, str], query: str) -> None:
    described = [{"name": name, "type": kind} for name, kind in columns.items()]
    view = {"originalSql": query, "catalog": "awsdatacatalog", "schema": metastore.schema, "columns": described}
    text = f"/* Presto View: {base64.b64encode(json.dumps(view).encode()).decode()} */"
    metastore.add_view("report", "dummy string", text, "/* Presto View */", PRESTO)


HIVE = {
    "`t`.`id` / 2": ("double", [3.5, None]),
    "`t`.`id` / 0": ("double", [None, None]),
    "`t`.`id` % 0": ("int", [None, None]),
    "`t`.`items`[1]": ("int", [20, None]),
    "`t`.`items`[2]": ("int", [None, None]),
    'concat(`t`.`word`, "\\tb")': ("string", ["a\tb", None]),
    "cast(`t`.`id` / 2 as int)": ("int", [3, None]),
    "rank() over (order by `t`.`id` nulls first)": ("int", [2, 1]),
}
"""The type and the values that Hive's language manual gives, for the rows 7 and NULL."""


@pytest.mark.parametrize("expression", HIVE)
def test_hives_meaning(lakemoor: Lakemoor, glue: HiveGlue, folder: Path, expression: str) -> None:
    kind, expected = HIVE[expression]
    add_numbers(glue, folder)
    add_hive_view(glue, f"id int, x {kind}", f"select `t`.`id`, {expression} from <t>")
    assert lakemoor.column(glue.use, "SELECT x FROM report ORDER BY id") == expected


@pytest.mark.parametrize(
    "expression, construct",
    [("size(`items`)", "size"), ("greatest(`id`, 1)", "greatest"), ("rank() over (order by `id`)", "NULLS")],
)
def test_what_depends_on_hives_version_is_refused(
    lakemoor: Lakemoor, glue: HiveGlue, folder: Path, expression: str, construct: str
) -> None:
    add_numbers(glue, folder)
    add_hive_view(glue, "x int", f"select {expression} from <t>")
    lakemoor.run(glue.use, READ).failed("report", construct)


def test_hives_deviation_is_that_of_the_population(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    put(folder / "a", "1\n5\n")
    glue.add_table("t", Storage(folder))
    add_hive_view(glue, "d double, v double", "select stddev(`id`), variance(`id`) from <t>")
    assert lakemoor.rows(glue.use, READ) == [{"d": 2, "v": 4}]


def test_a_timestamp_as_a_number_is_refused(lakemoor: Lakemoor, glue: HiveGlue, folder: Path) -> None:
    glue.add_table("t", Storage(folder, "moment timestamp"))
    add_hive_view(glue, "seconds double", "select cast(`moment` as double) from <t>")
    lakemoor.run(glue.use, READ).failed("report", "not supported")


def test_a_hive_view_with_a_column_list(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    add_numbers(metastore, folder)
    inner = "select `t`.`word`, `t`.`id` + 1 from <t> where `t`.`id` > 0"
    add_hive_view(metastore, "a string, b int", f"SELECT `word` AS `a`, `_c1` AS `b` FROM ({inner}) `report`")
    assert lakemoor.rows(metastore.use, READ) == [{"a": "a", "b": 8}]


def test_an_athena_view(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    add_numbers(metastore, folder)
    table = f'"AwsDataCatalog".{metastore.schema}.t'
    query = f'SELECT\n  (id / 2) half\n, "items"[1] "first"\nFROM\n  {table}\nWHERE (id > 0)\n'
    add_athena_view(metastore, {"half": "integer", "first": "integer"}, query)
    assert lakemoor.rows(metastore.use, READ) == [{"half": 3, "first": 10}]
    assert lakemoor.column(metastore.use, "DESCRIBE report") == ["half", "first"]


@pytest.mark.parametrize("text", ["/* Presto View: not base64 */", "/* Presto View: e30= */", ""])
def test_an_undecodable_view_is_named(lakemoor: Lakemoor, glue: HiveGlue, text: str) -> None:
    glue.add_view("report", "id int", text, "/* Presto View */", PRESTO)
    lakemoor.run(glue.use, READ).failed("report")


def test_an_iceberg_view(lakemoor: Lakemoor, metastore: Metastore, folder: Path) -> None:
    add_numbers(metastore, folder)
    metadata = view_metadata({"trino": "SELECT max(id) / 2 FROM t"}, {"half": "int"}, schema=metastore.schema)
    marks = {"table_type": "ICEBERG-VIEW", "metadata_location": view_file(folder.parent, metadata)}
    metastore.add_view("report", "half int", "SELECT 0", "SELECT 0", marks)
    assert lakemoor.rows(metastore.use, READ) == [{"half": 3}]


def add_multi_dialect_view(glue: HiveGlue, *representations: tuple[str, str, bool]) -> None:
    texts = [
        {"Dialect": dialect, "ViewOriginalText": text, "ViewExpandedText": text, "IsStale": stale}
        for dialect, text, stale in representations
    ]
    entry = {"Name": "report", "TableType": "VIRTUAL_VIEW", "StorageDescriptor": {"Columns": glue_columns("x int")}}
    glue.put_table("s", entry | {"IsMultiDialectView": True, "ViewDefinition": {"Representations": texts}})


@pytest.mark.parametrize("fresh, stale, first", [("ATHENA", "SPARK", 10), ("SPARK", "ATHENA", 20)])
def test_a_multi_dialect_view_is_read_in_a_dialect_that_is_fresh(
    lakemoor: Lakemoor, glue: HiveGlue, folder: Path, fresh: str, stale: str, first: int
) -> None:
    add_numbers(glue, folder)
    query = "SELECT items[1] AS x FROM s.t WHERE id = 7"
    add_multi_dialect_view(glue, ("REDSHIFT", "SELECT 0", False), (stale, "SELECT 0", True), (fresh, query, False))
    assert lakemoor.column(glue.use, READ) == [first]


def test_a_multi_dialect_view_with_no_text_for_us_is_refused(lakemoor: Lakemoor, glue: HiveGlue) -> None:
    add_multi_dialect_view(glue, ("REDSHIFT", "SELECT 0", False), ("ATHENA", "SELECT 0", True))
    lakemoor.run(glue.use, READ).failed("report")
