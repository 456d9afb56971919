"""The grid and its downloads keep every value as it is, and never pass a part off as the whole."""

import csv
import io
import json
from decimal import Decimal
from pathlib import Path

from playwright.sync_api import expect

from tests.console.driver import Console
from tests.server.probes import NOTICE, audit
from tests.support.served import Served
from tests.support.testbed import unique

BIG, EXACT = "9223372036854775807", "12345678901234567890.123456789012345670"


def test_numbers_keep_every_digit(workbench: Console) -> None:
    workbench.run(f"SELECT {BIG} AS n, '{EXACT}'::DECIMAL(38, 18) AS n, {{'a': [-{BIG}]}} AS nested")
    expect(workbench.cells).to_have_text([BIG, EXACT, f'{{"a":[-{BIG}]}}'])
    assert workbench.downloaded_text("Download as CSV") == f'n,n,nested\r\n{BIG},{EXACT},"{{""a"":[-{BIG}]}}"\r\n'
    rows = json.loads(workbench.downloaded_text("Download as JSON"), parse_float=Decimal)
    assert rows == [{"n": int(BIG), "n_2": Decimal(EXACT), "nested": {"a": [-int(BIG)]}}]
    workbench.cells.last.dblclick()
    assert workbench.dialog.locator("pre").text_content() == f'{{\n  "a":[\n    -{BIG}\n  ]\n}}'


def test_null_is_not_text(workbench: Console) -> None:
    workbench.run("SELECT NULL AS a, 'NULL' AS b, '' AS c")
    expect(workbench.cells).to_have_text(["NULL", "NULL", ""])
    assert [cell.locator(".null").count() for cell in workbench.cells.all()] == [1, 0, 0]
    assert workbench.downloaded_text("Download as CSV") == 'a,b,c\r\n,NULL,""\r\n'


def test_a_csv_runs_no_formula(workbench: Console) -> None:
    workbench.run("""SELECT unnest(['=1+1', '+1', '-1', '@A1', chr(9) || '1', chr(13) || '1', ' =1', 'a,"=1"', 'a-b'])
        AS "=name", -1.5 AS n""")
    text = workbench.downloaded_text("Download as CSV")
    texts, numbers = zip(*csv.reader(io.StringIO(text, newline="")), strict=True)
    assert texts == ("'=name", "'=1+1", "'+1", "'-1", "'@A1", "'\t1", "'\r1", "' =1", 'a,"=1"', "a-b")
    assert set(numbers) == {"n", "-1.5"}


def test_text_that_looks_like_the_reply_survives_its_pieces(workbench: Console) -> None:
    text = '"],[{"error":\\"🚲}\\'
    workbench.run(f"""SELECT repeat('{text}', n % 40) AS "rows" FROM range(20000) AS t (n) ORDER BY n""")
    assert json.loads(workbench.downloaded_text("Download as JSON")) == [
        {"rows": text * (n % 40)} for n in range(20000)
    ]


def test_a_million_rows_are_whole_and_only_those_in_view_are_drawn(workbench: Console) -> None:
    workbench.run("SELECT n FROM range(1000000) AS t (n) ORDER BY n")
    expect(workbench.output).to_contain_text("1,000,000 rows")
    expect(workbench.output).not_to_contain_text("not the whole result")
    workbench.page.get_by_role("grid").press("ControlOrMeta+End")
    expect(workbench.cells.filter(has_text="999999")).to_be_in_viewport(ratio=0.9)
    assert workbench.cells.count() < 50
    assert workbench.downloaded_text("Download as CSV").split() == ["n", *map(str, range(1000000))]


def test_only_the_columns_in_view_are_drawn(workbench: Console) -> None:
    workbench.run(f"SELECT {', '.join(f'{n} AS c{n}' for n in range(500))}")
    workbench.page.get_by_role("grid").press("End")
    expect(workbench.cells.filter(has_text="499")).to_be_in_viewport(ratio=0.9)
    assert workbench.cells.count() < 50


def test_a_result_beyond_the_cap_is_stopped_and_says_so(workbench: Console, server: Served, tmp_path: Path) -> None:
    name, file = unique("c"), tmp_path / "titled.csv"
    file.write_text("Sales report\nExported on Monday, by Ana\n\nid,name,price\n1,a,2.5\n2,b,3.5\n")
    workbench.run(f"SELECT id AS {name} FROM read_csv('{file}') UNION ALL FROM range(1000000000000)")
    expect(workbench.output).to_contain_text("This is not the whole result")
    expect(workbench.output).to_contain_text(NOTICE)
    assert audit(server, name)["state"] == "cancelled"
    workbench.button("Download as CSV").click()
    download = workbench.download("Download the first 1,000,000 rows")
    assert download.suggested_filename == "result-first-1000000-rows.csv"


def test_an_error_after_the_first_rows_leaves_no_result(workbench: Console) -> None:
    late = "CAST(CASE WHEN n < 50000 THEN '1' ELSE 'fifty' END AS INT)"
    workbench.run(f"SELECT repeat('x', 100), {late} FROM range(60000) AS t (n)")
    expect(workbench.alert).to_contain_text("fifty")
    expect(workbench.cells.or_(workbench.button("Download as CSV"))).to_have_count(0)
