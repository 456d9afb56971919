"""`COPY ... TO`, read back by Lakemoor and by DuckDB."""

import csv
import gzip
import json
from itertools import product
from pathlib import Path

import pytest
from pyarrow import parquet

from tests.support.files import ask_duckdb
from tests.support.lake import Lake, write
from tests.support.lakemoor import Lakemoor
from tests.support.rows import assert_same_rows
from tests.support.samples import NESTED, PRIMITIVES
from tests.support.testbed import S3, unique

SAMPLES = PRIMITIVES | NESTED
KINDS = ["parquet", "csv", "json"]
# Bytes are written as hex. A CSV file's empty text is read as NULL, and its maps are JSON.
ONE_WAY = {("csv", "binary"), ("json", "binary"), ("csv", "string"), ("csv", "map")}
AWKWARD = """SELECT * FROM (VALUES
    (1, 'a,b;"c"', 1.5::DOUBLE, DATE '2024-02-29', true),
    (2, 'two' || chr(10) || 'lines ż🙂 ', NULL, NULL, false),
    (3, NULL, 1e300, DATE '9999-12-31', NULL)) t(id, "the, text", x, day, ok)"""


@pytest.fixture
def out(tmp_path: Path) -> Path:
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize(("kind", "name"), [pair for pair in product(KINDS, SAMPLES) if pair not in ONE_WAY])
def test_every_type_comes_back(lakemoor: Lakemoor, lake: Lake, out: Path, kind: str, name: str) -> None:
    sample, file = SAMPLES[name], out / f"a.{kind}"
    write(lake.catalog, "s.t", sample.rows())
    assert lakemoor.rows(lake.attach, f"COPY lake.s.t TO '{file}'") == [{"count": len(sample.rows())}]
    columns = "" if kind == "parquet" else f", columns = {{'id': 'BIGINT', 'v': '{sample.sql_type}'}}"
    read = f"FROM read_{kind}('{file}'{columns})"
    if kind != "json" or not name.startswith("decimal"):  # DuckDB reads JSON's numbers as doubles
        assert_same_rows(ask_duckdb(read), sample.rows())
    if kind != "csv" or name not in NESTED:
        assert_same_rows(lakemoor.arrow(read), sample.rows())


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.csv.gz", "a.csv.zst", "a.json", "a.json.gz", "a.json.zst"])
def test_each_engine_reads_the_others_file(lakemoor: Lakemoor, out: Path, name: str) -> None:
    copy, read = f"COPY ({AWKWARD}) TO '{out / name}'", f"FROM read_{name.split('.')[1]}('{out / name}')"
    expected = ask_duckdb(AWKWARD)
    lakemoor.rows(copy)
    assert_same_rows(ask_duckdb(read), expected)
    ask_duckdb(copy)
    assert_same_rows(lakemoor.arrow(read), expected)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("FORMAT csv", "a,b\n1,x;y\n"),
        ("FORMAT CSV, HEADER false", "1,x;y\n"),
        ("FORMAT 'csv', HEADER, DELIMITER ';'", 'a;b\n1;"x;y"\n'),
        (r"FORMAT csv, DELIMITER '\t'", "a\tb\n1\tx;y\n"),
        ("FORMAT json", '{"a":1,"b":"x;y"}\n'),
    ],
)
def test_text_options(lakemoor: Lakemoor, out: Path, options: str, text: str) -> None:
    lakemoor.rows(f"COPY (SELECT 1 AS a, 'x;y' AS b) TO '{out}/a.txt' ({options})")
    assert (out / "a.txt").read_text() == text


@pytest.mark.parametrize("count", [0, 1, 20_000])
def test_a_json_array(lakemoor: Lakemoor, out: Path, count: int) -> None:
    lakemoor.rows(f"COPY (FROM range({count}) t(id) ORDER BY id) TO '{out}/a.json' (ARRAY true)")
    assert json.loads((out / "a.json").read_text()) == [{"id": n} for n in range(count)]


@pytest.mark.parametrize(("row", "options"), [("v", ""), ("v, v AS w", ", skip_empty_rows => false")])
def test_rows_of_nulls_come_back(lakemoor: Lakemoor, out: Path, row: str, options: str) -> None:
    copy = f"COPY (SELECT {row} FROM (VALUES (1), (NULL), (2)) t(v)) TO '{out}/a.csv'"
    assert lakemoor.column(copy, f"FROM read_csv('{out}/a.csv'{options})") == [1, None, 2]


def test_compression_by_name(lakemoor: Lakemoor, out: Path) -> None:
    lakemoor.rows(
        f"COPY (SELECT 1 AS a) TO '{out}/a.parquet' (COMPRESSION gzip)",
        f"COPY (SELECT 1 AS a) TO '{out}/a.gz' (FORMAT csv, COMPRESSION 'gzip')",
    )
    assert parquet.read_metadata(out / "a.parquet").row_group(0).column(0).compression == "GZIP"
    assert gzip.decompress((out / "a.gz").read_bytes()) == b"a\n1\n"


def test_formulas_are_escaped_on_request(lakemoor: Lakemoor, out: Path) -> None:
    query = "SELECT '=1+1' AS a, '@x' AS b, -1 AS c, 'plain' AS d"
    for options, row in [("", ["=1+1", "@x"]), ("(ESCAPE_FORMULAS true)", ["'=1+1", "'@x"])]:
        lakemoor.rows(f"COPY ({query}) TO '{out}/a.csv' {options}")
        assert list(csv.reader((out / "a.csv").read_text().splitlines()))[1] == [*row, "-1", "plain"]


@pytest.mark.parametrize("kind", KINDS)
def test_order_is_kept(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    lakemoor.rows(f"COPY (FROM range(100000) t(id) ORDER BY id DESC) TO '{out}/a.{kind}'")
    assert ask_duckdb(f"FROM '{out}/a.{kind}'")["id"].to_pylist() == list(reversed(range(100_000)))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_no_rows_keep_their_columns(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    assert lakemoor.rows(f"COPY (SELECT 1 AS a, 2 AS b WHERE false) TO '{out}/a.{kind}'") == [{"count": 0}]
    assert ask_duckdb(f"FROM '{out}/a.{kind}'").to_pydict() == {"a": [], "b": []}


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_repeated_names_lose_no_column(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    outcome = lakemoor.run(f"COPY (SELECT 1 AS id, 2 AS id) TO '{out}/a.{kind}'", f"FROM read_{kind}('{out}/a.{kind}')")
    assert list(outcome.results[1][0].values()) == [1, 2] if outcome.status == 0 else outcome.failed("id")


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_query_leaves_the_old_file(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    file = out / f"a.{kind}"
    file.write_text("old")
    query = "SELECT (CASE WHEN id < 299999 THEN id::VARCHAR ELSE 'oops' END)::BIGINT AS id FROM range(300000) t(id)"
    lakemoor.run(f"COPY ({query}) TO '{file}'").failed("oops")
    assert (list(out.iterdir()), file.read_text()) == ([file], "old")


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_can_be_rewritten_from_itself(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    file = out / f"a b%20.{kind}"
    source = f"read_{kind}('{file}')"
    statements = [f"COPY (SELECT 1 AS id) TO '{file}'", f"COPY (SELECT id + 1 AS id FROM {source}) TO '{file}'"]
    assert lakemoor.column(*statements, f"FROM {source}") == [2]
    assert list(out.iterdir()) == [file]


@pytest.mark.parametrize(
    ("target", "phrase"),
    [
        ("a.csv' (COMPRESSION gzip)", ".gz"),
        ("a.csv.bz2'", ".gz"),
        ("a' (FORMAT orc)", "parquet, csv and json"),
        ("a.csv' (DELIMETER ';')", "delimiter"),
        ("a.parquet' (COMPRESSION rar)", "compression"),
        ("a.parquet' (PARTITION_BY (a))", "partition_by"),
    ],
)
def test_what_cannot_be_written_is_refused(lakemoor: Lakemoor, out: Path, target: str, phrase: str) -> None:
    assert phrase.lower() in lakemoor.run(f"COPY (SELECT 1 AS a) TO '{out}/{target}").failed().stderr.lower()
    assert not list(out.iterdir())


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_file_on_s3(lakemoor: Lakemoor, out: Path, kind: str) -> None:
    s3, folder = S3.of("S3"), f"s3://lake/{unique('copy')}"
    file, total = f"{folder}/a.{kind}", "SELECT count(DISTINCT hash) AS n FROM read_{}('{}')"
    assert lakemoor.column(
        f"CREATE SECRET files (TYPE s3, {s3.secret_options}, SCOPE '{folder}')",
        f"COPY (SELECT id, md5(id::VARCHAR) AS hash FROM range(400000) t(id)) TO '{file}'",
        total.format(kind, file),
    ) == [400_000]
    assert s3.files(folder) == {file}
    (out / "a").write_bytes(s3.read(file))
    assert ask_duckdb(total.format(kind, out / "a"))["n"].to_pylist() == [400_000]
