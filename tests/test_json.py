"""`read_json` on files as programs and APIs write them."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.files import assert_as_duckdb
from tests.support.lakemoor import Lakemoor

ROWS = [
    {"id": 1, "name": 'Zoë 🙂 "},{" ]\\', "tags": ["a"], "place": {"x": 1.5, "ok": True}},
    {"id": 2, "name": None, "tags": [], "place": None},
]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)
SPELLINGS = {
    "lines": LINES,
    "crlf": LINES.replace("\n", "\r\n"),
    "bom": "\ufeff" + LINES,
    "empty-lines": "\n" + LINES.replace("\n", "\n \n"),
    "concatenated": LINES.replace("\n", ""),
    "indented-objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "array": json.dumps(ROWS),
    "indented-array": "\ufeff\r\n" + json.dumps(ROWS, indent="\t") + "\n",
}
AS_DUCKDB = {
    "missing-and-reordered-keys": ('{"b": 1, "a": "x"}\n{"c": true, "b": 2}\n{}', ""),
    "integers-and-fractions": ('{"a": 1}\n{"a": 2.5}\n{"a": 1e3}', ""),
    "extremes": ('{"a": 9223372036854775807}\n{"a": -9223372036854775808}', ""),
    "digits-in-text": ('{"zip": "01234", "n": "12"}', ""),
    "only-null": ('{"a": null, "b": [], "c": 1}', ""),
    "nested": ('{"a": [{"x": 1}, {"y": [[1], []]}, null]}\n{"a": [{"x": 2.5}]}', ""),
    "dates": ('{"day": "2024-02-29", "at": "2024-02-29 13:05:09"}', ""),
    "odd-keys": ('{"a.b": 1, "two words": 2, "Größe": 3}', ""),
    "columns": ('{"a": 1, "b": 2.25, "c": 3}', ", columns = {'b': 'DECIMAL(9,2)', 'a': 'VARCHAR', 'z': 'DATE'}"),
    "nested-columns": ('{"a": [1], "b": {"x": 2}}', ", columns = {'a': 'INTEGER[]', 'b': 'STRUCT(x DOUBLE)'}"),
    "map-column": ('{"a": {"x": 1, "y": 2}}', ", columns = {'a': 'MAP(VARCHAR, INTEGER)'}"),
    "list-column": ('{"a": [1], "b": {"x": 2}}', ", columns = {'a': 'DOUBLE[]'}"),
    "object-as-text": ('{"a": {"x":[1,2]}}', ", columns = {'a': 'VARCHAR'}"),
}


@pytest.fixture
def file(tmp_path: Path) -> Path:
    return tmp_path / "events.json"


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows(lakemoor: Lakemoor, file: Path, spelling: str) -> None:
    file.write_bytes(SPELLINGS[spelling].encode())
    assert lakemoor.arrow(f"FROM read_json('{file}')").to_pylist() == ROWS


@pytest.mark.parametrize("case", AS_DUCKDB)
def test_as_duckdb_reads_it(lakemoor: Lakemoor, file: Path, case: str) -> None:
    content, options = AS_DUCKDB[case]
    file.write_text(content)
    assert_as_duckdb(lakemoor, f"FROM read_json('{file}'{options})")


def test_a_compressed_array(lakemoor: Lakemoor, tmp_path: Path) -> None:
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(SPELLINGS["array"].encode()))
    assert lakemoor.arrow(f"FROM read_json('{tmp_path}/a.json.gz')").to_pylist() == ROWS


def test_types_replace_some_of_the_detected_ones(lakemoor: Lakemoor, file: Path) -> None:
    file.write_text('{"a": 1, "b": 2}')
    assert lakemoor.rows(f"FROM read_json('{file}', types => {{'b': 'VARCHAR'}})") == [{"a": 1, "b": "2"}]


def test_a_key_of_several_types_is_text(lakemoor: Lakemoor, file: Path) -> None:
    file.write_text('{"a": 1}\n{"a": "x"}\n{"a": {"b":2}}\n{"a": [3]}')
    assert lakemoor.column(f"FROM read_json('{file}')") == ["1", "x", '{"b":2}', "[3]"]


def test_long_identifiers_keep_every_digit(lakemoor: Lakemoor, file: Path) -> None:
    file.write_text('{"id": 18446744073709551615}')
    assert str(lakemoor.column(f"FROM read_json('{file}')")[0]) == "18446744073709551615"


@pytest.mark.parametrize("late", [{"id": 2, "n": 2.5}, {"id": 2, "n": 1, "extra": 7}], ids=["fraction", "key"])
def test_a_late_surprise_is_kept_or_named(lakemoor: Lakemoor, file: Path, late: dict[str, float]) -> None:
    file.write_text('{"id": 1, "n": 1}\n' * 200_000 + json.dumps(late))
    outcome = lakemoor.run(f"SELECT * FROM read_json('{file}') WHERE id = 2")
    assert outcome.results == [[late]] if outcome.status == 0 else outcome.failed(file.name)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_array(lakemoor: Lakemoor, file: Path, indent: int | None) -> None:
    file.write_text(json.dumps([{"id": n, "parts": [{"note": "x" * 300}]} for n in range(60_000)], indent=indent))
    assert_as_duckdb(lakemoor, f"SELECT count(*) AS n, sum(id) AS total FROM read_json('{file}')")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(lakemoor: Lakemoor, file: Path, encoding: str) -> None:
    file.write_text('{"name": "Zoë"}', encoding)
    lakemoor.run(f"FROM read_json('{file}')").failed(file.name, "UTF-8")
