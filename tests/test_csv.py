"""`read_csv` on files as programs, spreadsheets and people save them."""

import bz2
import gzip
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path

import pytest
import zstandard

from tests.support.files import assert_as_duckdb
from tests.support.lakemoor import Lakemoor

Reader = Callable[..., str]

PLAIN = "id,name,price,day\n1,Zoë,1.5,2024-02-29\n2,Bo,-20.25,2024-12-01\n"
ROWS = {"id": [1, 2], "name": ["Zoë", "Bo"], "price": [1.5, -20.25], "day": [date(2024, 2, 29), date(2024, 12, 1)]}
SEMICOLONS = PLAIN.replace(",", ";")
SPELLINGS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": "\ufeff" + PLAIN,
    "no-last-newline": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal-comma": SEMICOLONS.replace(".", ","),
    "sep-line": "\ufeffsep=;\r\n" + SEMICOLONS,
    "title": "Sales report\nExported on Monday, by Ana\n\n" + PLAIN,
    "padded-title": "Sales report,,,\n,,,\n" + PLAIN,
    "empty-lines": "\n" + PLAIN.replace("\n", "\n\n"),
    "spaces-only-line": PLAIN + "   \n",
    "empty-rows": PLAIN + ",,,\n,,,\n",
    "all-quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "day-first": PLAIN.replace("2024-02-29", "29/02/2024").replace("2024-12-01", "01/12/2024"),
    "month-first": PLAIN.replace("2024-02-29", "2/29/2024").replace("2024-12-01", "12/1/2024"),
    "dotted-dates": SEMICOLONS.replace("2024-02-29", "29.02.2024").replace("2024-12-01", "01.12.2024"),
}
AS_DUCKDB = {
    "quotes": ('a,b\n"x, ""y""","two\nlines"\nplain,"crlf\r\ninside"\n', ""),
    "inches": ('id,size\n1,5" disk\n2,3" disk\n', ""),
    "backslashes": ('id,path\n1,"C:\\new\\"\n2,\\N\n', ""),
    "nulls": ("a,b,c\n1,,x\n,2.5,\n", ""),
    "booleans": ("a,b\ntrue,FALSE\nFalse,\n", ""),
    "leading-zeros": ("zip,n\n01234,0\n99999,10\n", ""),
    "numbers": ("a,b,c\n1e3,-0.5,9223372036854775807\n2,.5,-9223372036854775808\n", ""),
    "mixed": ("a,b\n1,2024-01-01\nx,soon\n", ""),
    "timestamps": (
        "a,b\n2024-02-29 13:05:09.123456,2024-02-29T13:05:09\n9999-12-31 00:00:00,1500-01-01T00:00:00\n",
        "",
    ),
    "offsets": ("id,at\n1,2024-02-29T13:05:09+02:00\n2,2024-02-29T13:05:09Z\n", ""),
    "spaces-after-separators": ("id, n, day\n1, 2.5, 2024-02-29\n", ""),
    "no-header": ("1,a\n2,b\n", ""),
    "only-text": ("name,city\nAna,Porto\n", ""),
    "only-header": ("name,city\n", ""),
    "one-column": ("name\nAna Maria\nBo\n", ""),
    "unnamed-and-repeated": (",a,a\n0,1,2\n", ""),
    "unnamed-last": ("name,\nAna,x\nBo,y\n", ""),
    "header": ("2023,2024\n1,2\n", ", header = true"),
    "header-off": ("a,b\n1,2\n", ", header = false"),
    "delim": ("a:b\nx,y:2\n", ", delim = ':'"),
    "sep-tab": ("a\tb\n1\t2\n", r", sep = '\t'"),
    "quote": ("a,b\n'x,y',2\n", ", quote = ''''"),
    "escape": ('a,b\n"x\\"y",2\n', r", escape = '\'"),
    "skip": ("x,y\na,b\n1,2\n", ", skip = 1"),
    "nullstr": ("a,b\nNA,x\n2,NA\n", ", nullstr = 'NA'"),
    "all_varchar": ("a,b\n1.50,2024-01-01\n", ", all_varchar = true"),
    "dateformat": ("id,day\n1,01/02/2024\n", ", dateformat = '%m/%d/%Y'"),
    "timestampformat": ("id,at\n1,01.02.2024 13:05\n", ", timestampformat = '%d.%m.%Y %H:%M'"),
    "decimal_separator": ("a;b\n1,234;2\n", ", decimal_separator = ','"),
    "columns": ("1,2.50\n", ", columns = {'n': 'VARCHAR', 'price': 'DECIMAL(9,2)'}"),
    "columns-and-header": ("a,b\n1,2\n", ", header = true, columns = {'x': 'INTEGER', 'y': 'DOUBLE'}"),
    "types": ("a,b\n1,007\n", ", types = {'a': 'VARCHAR', 'b': 'INTEGER'}"),
}


@pytest.fixture
def read(tmp_path: Path) -> Reader:
    """Saves a file, and gives the query that reads it."""

    def query(content: str | bytes, options: str = "", name: str = "sales.csv") -> str:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return f"FROM read_csv('{tmp_path / name}'{options})"

    return query


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows(lakemoor: Lakemoor, read: Reader, spelling: str) -> None:
    assert lakemoor.arrow(read(SPELLINGS[spelling])).to_pydict() == ROWS


@pytest.mark.parametrize("case", AS_DUCKDB)
def test_as_duckdb_reads_it(lakemoor: Lakemoor, read: Reader, case: str) -> None:
    assert_as_duckdb(lakemoor, read(*AS_DUCKDB[case]))


@pytest.mark.parametrize(
    ("extension", "compress"), [("gz", gzip.compress), ("zst", zstandard.compress), ("bz2", bz2.compress)]
)
def test_compressed_files_of_several_members(
    lakemoor: Lakemoor, read: Reader, extension: str, compress: Callable[[bytes], bytes]
) -> None:
    content = b"".join(map(compress, PLAIN.encode().splitlines(keepends=True)))
    assert lakemoor.arrow(read(content, name=f"sales.csv.{extension}")).to_pydict() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(lakemoor: Lakemoor, read: Reader, encoding: str) -> None:
    lakemoor.run(read(PLAIN.encode(encoding))).failed("sales.csv", "UTF-8")


def test_ambiguous_dates_ask_for_the_format(lakemoor: Lakemoor, read: Reader) -> None:
    lakemoor.run(read("id,day\n1,01/02/2024\n2,03/04/2024\n")).failed("sales.csv", "dateformat")


def test_commas_in_text_are_not_the_separator(lakemoor: Lakemoor, read: Reader) -> None:
    assert lakemoor.arrow(read("id;tags\n1;a,b,c\n2;d,e,f\n")).to_pydict() == {"id": [1, 2], "tags": ["a,b,c", "d,e,f"]}
    assert lakemoor.arrow(read("1;2,5\n2;3,5\n")).to_pydict() == {"column0": [1, 2], "column1": [2.5, 3.5]}


def test_one_files_decimal_comma_holds_for_all(lakemoor: Lakemoor, read: Reader) -> None:
    read("v;id\n1,5;1\n", name="a.csv")
    rows = read("v;id\n2.000;2\n", name="b.csv").replace("b.csv", "*.csv")
    assert lakemoor.column(f"{rows} ORDER BY id") == [1.5, 2000]


def test_a_first_row_that_fits_the_given_columns_is_data(lakemoor: Lakemoor, read: Reader) -> None:
    assert lakemoor.column(read("N/A,c\n4,d\n", ", columns => {'x': 'VARCHAR', 'y': 'VARCHAR'}")) == ["N/A", "4"]


def test_long_identifiers_keep_every_digit(lakemoor: Lakemoor, read: Reader) -> None:
    assert str(lakemoor.column(read("card,n\n89014103211118510720,1\n"))[0]) == "89014103211118510720"


def test_dates_among_timestamps_are_midnight(lakemoor: Lakemoor, read: Reader) -> None:
    result = lakemoor.arrow(read("at,n\n2024-01-01,1\n2024-01-01 13:05:00,2\n"))
    assert result["at"].to_pylist() == [datetime(2024, 1, 1), datetime(2024, 1, 1, 13, 5)]


@pytest.mark.parametrize("late", ["2.5", "n/a", "007"])
def test_a_late_value_of_another_type_is_kept_or_named(lakemoor: Lakemoor, read: Reader, late: str) -> None:
    rows = read("id,amount\n" + "1,1\n" * 600_000 + f"2,{late}\n")
    outcome = lakemoor.run(f"SELECT amount::VARCHAR AS v {rows} WHERE id = 2")
    assert outcome.results == [[{"v": late}]] if outcome.status == 0 else outcome.failed("sales.csv", late, "types")


def test_a_value_that_does_not_fit_its_given_type_is_named(lakemoor: Lakemoor, read: Reader) -> None:
    lakemoor.run(read(PLAIN, ", types => {'name': 'INTEGER'}")).failed("sales.csv", "name", "Zoë")


def test_a_type_for_an_unknown_column_is_an_error(lakemoor: Lakemoor, read: Reader) -> None:
    lakemoor.run(read(PLAIN, ", types => {'cost': 'INTEGER'}")).failed("cost")


def test_a_large_file_with_line_breaks_in_its_fields(lakemoor: Lakemoor, read: Reader) -> None:
    note = '"' + "7,looks like a row\n" * 20 + '"'
    rows = read("id,note\n" + "".join(f"{n},{note}\n" for n in range(60_000)))
    summary = lakemoor.rows(f"SELECT count(*) AS n, sum(id) AS total, count(DISTINCT note) AS notes {rows}")
    assert summary == [{"n": 60_000, "total": sum(range(60_000)), "notes": 1}]


@pytest.mark.parametrize("value", ["1,250.50", "$3", "(3.25)", "3.25-", "\u22123", "n/a", "Total"])
def test_a_notice_names_what_keeps_numbers_as_text(lakemoor: Lakemoor, tmp_path: Path, value: str) -> None:
    (file := tmp_path / "f.csv").write_text(f'price,zip,name\n1.5,01234,Ana\n"{value}",00501,Bo\n')
    outcome = lakemoor.run(f"SELECT price FROM read_csv('{file}')").succeeded()
    assert outcome.results == [[{"price": "1.5"}, {"price": value}]]
    assert outcome.stderr == f'Notice: {file}: column "price" is read as text, since "{value}" is not a plain number\n'
