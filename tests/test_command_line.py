"""Arguments, input, output formats and exit codes."""

import csv
import io
import json
import re
import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import TIMEOUT, Lakemoor, Outcome

SOURCES = ["-c", "-f", "stdin"]


def feed(lakemoor: Lakemoor, folder: Path, source: str, script: str) -> Outcome:
    file = folder / "script.sql"
    file.write_text(script)
    arguments = {"-c": ["-c", script], "-f": ["-f", file], "stdin": []}[source]
    return lakemoor.command("--format", "json", *arguments, stdin=script if source == "stdin" else "")


@pytest.mark.parametrize("source", SOURCES)
def test_statements_are_split_at_real_semicolons(lakemoor: Lakemoor, tmp_path: Path, source: str) -> None:
    script = """SELECT 'a;b' AS "c;d"; -- it's; a comment\n;; /* ; */ SELECT\n'x\n;y' AS e;\nSELECT 3 AS f"""
    outcome = feed(lakemoor, tmp_path, source, script).succeeded()
    assert outcome.results == [[{"c;d": "a;b"}], [{"e": "x\n;y"}], [{"f": 3}]]
    assert outcome.stderr == ""


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("mistake", ["SELECT * FROM nowhere", "SELEC 2", "SELECT 'unclosed"])
def test_the_first_error_stops_the_run(lakemoor: Lakemoor, tmp_path: Path, source: str, mistake: str) -> None:
    outcome = feed(lakemoor, tmp_path, source, f"SELECT 1 AS a; {mistake}; SELECT 3 AS c;").failed()
    assert outcome.results == [[{"a": 1}]]
    assert outcome.stderr


def test_piped_statements_are_answered_as_each_semicolon_arrives(lakemoor: Lakemoor) -> None:
    with lakemoor.session() as session:
        session.write("SELECT 1 AS a; SELECT\n")
        assert session.next_result() == [{"a": 1}]
        assert session.rows("2 AS b") == [{"b": 2}]


def test_a_semicolon_needs_no_line_break_after_it(lakemoor: Lakemoor) -> None:
    with lakemoor.session() as session:
        session.write("SELECT 1 AS a;")
        assert session.next_result() == [{"a": 1}]


def test_json_keeps_every_column_and_every_digit(lakemoor: Lakemoor) -> None:
    digits = "1234567890123456789012345678.0123456789"
    columns = f"1 AS z, NULL AS a, 2 AS z, CAST('{digits}' AS DECIMAL(38,10)) AS d, 9223372036854775807 AS n"
    line = lakemoor.run(f"SELECT {columns}, 'é\"\n' AS s").succeeded().stdout
    assert line.count("\n") == 1
    assert json.loads(line, parse_float=Decimal, object_pairs_hook=list) == [
        [("z", 1), ("a", None), ("z", 2), ("d", Decimal(digits)), ("n", 2**63 - 1), ("s", 'é"\n')]
    ]


def test_json_has_iso_dates_and_times(lakemoor: Lakemoor) -> None:
    moment = "'2024-02-29 01:02:03.000004'"
    sql = f"SELECT DATE '2024-02-29' AS d, TIME '01:02:03' AS t, TIMESTAMP {moment} AS ts, TIMESTAMPTZ {moment} AS tz"
    (row,) = lakemoor.rows(sql)
    assert (row["d"], row["t"], row["ts"]) == ("2024-02-29", "01:02:03", "2024-02-29T01:02:03.000004")
    assert datetime.fromisoformat(row["tz"]) == datetime(2024, 2, 29, 1, 2, 3, 4, UTC)


def test_json_stays_valid_with_nan_and_nested_values(lakemoor: Lakemoor) -> None:
    line = (
        lakemoor.run("SELECT CAST('NaN' AS DOUBLE) AS n, [1, NULL] AS l, {'a': NULL, 'b': 2} AS s").succeeded().stdout
    )
    (row,) = json.loads(line, parse_constant=pytest.fail)
    assert (row["l"], row["s"]) == ([1, None], {"a": None, "b": 2})


def test_json_has_a_line_for_every_statement(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.run("CREATE TABLE t (id INT)", "SELECT * FROM t", "INSERT INTO t VALUES (1), (2)")
    assert outcome.succeeded().stdout == '[]\n[]\n[{"count":2}]\n'


def test_csv_quotes_what_needs_it(lakemoor: Lakemoor) -> None:
    sql = """SELECT 1 AS "a,b", 'say "hi",\nthen go' AS s, NULL AS n, 1.50 AS d"""
    text = lakemoor.command("--format", "csv", "-c", sql).succeeded().stdout
    assert list(csv.reader(io.StringIO(text))) == [["a,b", "s", "n", "d"], ["1", 'say "hi",\nthen go', "", "1.50"]]


def test_an_empty_result_keeps_its_columns(lakemoor: Lakemoor) -> None:
    sql = "SELECT 1 AS a, 'x' AS b WHERE false"
    assert lakemoor.command("--format", "csv", "-c", sql).succeeded().stdout.splitlines() == ["a,b"]
    assert lakemoor.arrow(sql).to_pydict() == {"a": [], "b": []}


def test_arrow_is_one_stream_of_the_last_result(lakemoor: Lakemoor) -> None:
    sql = "SELECT 1 AS first; SELECT CAST(2 AS SMALLINT) AS last"
    stream = io.BytesIO(lakemoor.command("--format", "arrow", "-c", sql).succeeded().output)
    assert pa.ipc.open_stream(stream).read_all() == pa.table({"last": pa.array([2], pa.int16())})
    assert stream.read() == b""


def test_the_default_format_is_an_aligned_table(lakemoor: Lakemoor) -> None:
    sql = "SELECT * FROM (VALUES ('x', 'first'), ('much longer', 'again')) AS t(a, title)"
    text = lakemoor.command("-c", sql).succeeded().stdout
    assert text == lakemoor.command("--format", "table", "-c", sql).stdout
    starts = [found.start() for line in text.splitlines() if (found := re.search("title|first|again", line))]
    assert len(starts) == 3 and len(set(starts)) == 1, text


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_a_pipe_gets_every_row(lakemoor: Lakemoor, lake: Lake, output_format: str) -> None:
    values = range(100_000, 120_000)
    write(lake.catalog, "s.t", ids(values))
    outcome = lakemoor.command("--format", output_format, "-c", f"{lake.attach}; SELECT * FROM lake.s.t ORDER BY id")
    assert list(map(int, re.findall(r"\d{6}", outcome.succeeded().stdout))) == list(values)


def test_a_reader_that_leaves_early_causes_no_panic(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids(range(200_000)))
    command = [lakemoor.binary, "--format", "csv", "-c", f"{lake.attach}; SELECT * FROM lake.s.t"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=lakemoor.environment) as process:
        assert process.stdout.readline() == b"id\n"
        process.stdout.close()
        assert b"panicked" not in process.communicate(timeout=TIMEOUT)[1]


def test_timing_goes_to_standard_error(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.command("--format", "json", "--timing", "-c", "SELECT 1 AS a").succeeded()
    assert outcome.results == [[{"a": 1}]]
    assert re.search(r"\d ?(s|ms|µs)\b", outcome.stderr)


def test_limits_are_accepted(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.command("--format", "json", "--memory-limit", "4GB", "--threads", "1", "-c", "SELECT 1 AS a")
    assert outcome.succeeded().results == [[{"a": 1}]]


@pytest.mark.parametrize(
    "arguments",
    ["--no-such-option", "--format yaml", "--threads many", "--threads 0", "--memory-limit lots", "-c", "-c x -f y"],
)
def test_a_usage_error_exits_with_2(lakemoor: Lakemoor, arguments: str) -> None:
    outcome = lakemoor.command(*arguments.split())
    assert (outcome.status, outcome.stdout) == (2, "")
    assert arguments.split()[0] in outcome.stderr


def test_help(lakemoor: Lakemoor) -> None:
    text = lakemoor.command("--help").succeeded().stdout
    assert {"demo", "--config", "--format", "--timing", "--memory-limit", "--threads"} <= set(text.split())


def test_a_missing_script_is_named(lakemoor: Lakemoor, tmp_path: Path) -> None:
    lakemoor.command("-f", tmp_path / "absent.sql").failed("absent.sql")


def test_an_error_points_at_the_place_and_suggests_a_name(lakemoor: Lakemoor) -> None:
    lakemoor.run("CREATE TABLE orders (amount INT)").succeeded()
    lakemoor.run("SELECT * FROM ordrs").failed("ordrs", "orders")
    lines = lakemoor.run("SELECT 1,\n  amuont FROM orders").failed("amount").stderr.splitlines()
    (marker,) = (number for number, line in enumerate(lines) if "^" in line)
    assert lines[marker].index("^") == lines[marker - 1].index("amuont")


def test_the_demo_loads_tables_and_can_be_repeated(lakemoor: Lakemoor) -> None:
    def sizes() -> dict[str, int]:
        where = "table_catalog = 'home' AND table_schema <> 'information_schema'"
        tables = lakemoor.rows(
            f"SELECT table_schema AS s, table_name AS t FROM information_schema.tables WHERE {where}"
        )
        names = [f'home."{row["s"]}"."{row["t"]}"' for row in tables]
        return {name: lakemoor.column(f"SELECT count(*) FROM {name}")[0] for name in names}

    assert lakemoor.command("demo").succeeded().stdout
    first = sizes()
    assert first and all(first.values())
    lakemoor.command("demo").succeeded()
    assert sizes() == first
