"""A damaged loose file gives an error that names it, and never a partial answer."""

import bz2
import gzip
import zlib
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pytest
import zstandard

from tests.support.files import WRITERS, save
from tests.support.lakemoor import Lakemoor

COLUMNS = {"id": range(5000), "name": [f"name {n}" for n in range(5000)]}
DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "half": lambda content: content[: len(content) // 2],
    "last-bytes": lambda content: content[:-3],
    "four-bytes": lambda content: content[:4],
    "hole": lambda content: content[:300] + content[len(content) // 2 :],
    "overwritten": lambda content: content[:300] + b"\xff" * (len(content) // 2) + content[300 + len(content) // 2 :],
    "a-web-page": lambda _: b"<html><body>403 Forbidden</body></html>",
}
CODECS = {"gz": gzip.compress, "zst": zstandard.ZstdCompressor(write_checksum=True).compress, "bz2": bz2.compress}


def summary(kind: str, path: Path) -> str:
    return f"SELECT sum(id) AS total, max(name) AS name FROM read_{kind}('{path}')"


@pytest.mark.parametrize("damaged", ["a", "b"])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["parquet", "orc", "avro"])
def test_a_damaged_file_is_named(lakemoor: Lakemoor, tmp_path: Path, kind: str, damage: str, damaged: str) -> None:
    file = {name: save(tmp_path / f"t/{name}.{kind}", **COLUMNS) for name in "ab"}[damaged]
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    lakemoor.run(summary(kind, file.parent)).failed(file.name)


@pytest.mark.parametrize("kind", ["parquet", "orc", "avro"])
def test_a_named_file_of_no_bytes_is_an_error(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    file, empty = save(tmp_path / f"a.{kind}", **COLUMNS), tmp_path / f"b.{kind}"
    empty.touch()
    lakemoor.run(f"SELECT count(*) FROM read_{kind}(['{file}', '{empty}'])").failed(empty.name)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_of_no_rows_adds_none(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    save(tmp_path / f"t/a.{kind}", id=pa.array([], pa.int64()))
    save(tmp_path / f"t/b.{kind}", id=[7])
    assert lakemoor.column(f"FROM read_{kind}('{tmp_path}/t')") == [7]


@pytest.mark.parametrize("damage", ["half", "last-bytes", "hole"])
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("kind", ["csv", "json"])
def test_damaged_compressed_text(lakemoor: Lakemoor, tmp_path: Path, kind: str, codec: str, damage: str) -> None:
    file = tmp_path / f"a.{kind}.{codec}"
    file.write_bytes(DAMAGE[damage](CODECS[codec](save(tmp_path / f"a.{kind}", **COLUMNS).read_bytes())))
    lakemoor.run(summary(kind, file)).failed(file.name)


def test_an_lz4_frame_without_its_end(lakemoor: Lakemoor, tmp_path: Path) -> None:
    file, frame = tmp_path / "a.csv.lz4", pa.compress(b"id,name\n1,a\n", "lz4", asbytes=True)
    file.write_bytes(frame)
    assert lakemoor.rows(summary("csv", file)) == [{"total": 1, "name": "a"}]
    file.write_bytes(frame[:-4])
    lakemoor.run(summary("csv", file)).failed(file.name)


def test_a_second_deflate_stream_is_read_or_named(lakemoor: Lakemoor, tmp_path: Path) -> None:
    file = tmp_path / "a.csv.deflate"
    file.write_bytes(zlib.compress(b"id,name\n1,a\n") + zlib.compress(b"2,b\n"))
    outcome = lakemoor.run(summary("csv", file))
    assert outcome.results == [[{"total": 3, "name": "b"}]] if outcome.status == 0 else outcome.failed(file.name)


@pytest.mark.parametrize("rows_before", [2, 200_000])
@pytest.mark.parametrize("ending", ['7,"cut in a quo', "7", "7,a,b\n", '7,"never closed\n8,b\n9,c\n'])
def test_a_broken_csv_row(lakemoor: Lakemoor, tmp_path: Path, ending: str, rows_before: int) -> None:
    file = tmp_path / "a.csv"
    file.write_text("id,name\n" + '1,"name"\n' * rows_before + ending)
    lakemoor.run(summary("csv", file)).failed(file.name)


@pytest.mark.parametrize("rows_before", [2, 100_000])
@pytest.mark.parametrize(
    ("start", "between", "ending"),
    [("", "\n", '{"id": 7, "na'), ("", "\n", 'oops\n{"id": 8}\n'), ("[", ",", '{"id": 7}'), ("[", ",", "")],
)
def test_broken_json(
    lakemoor: Lakemoor, tmp_path: Path, start: str, between: str, ending: str, rows_before: int
) -> None:
    file = tmp_path / "a.json"
    file.write_text(start + ('{"id": 1, "name": "a"}' + between) * rows_before + ending)
    lakemoor.run(summary("json", file)).failed(file.name)


@pytest.mark.parametrize(("kind", "actual"), [("csv", "parquet"), ("json", "csv"), ("parquet", "orc"), ("orc", "avro")])
def test_a_file_of_another_format(lakemoor: Lakemoor, tmp_path: Path, kind: str, actual: str) -> None:
    file = save(tmp_path / f"a.{actual}", **COLUMNS)
    lakemoor.run(f"FROM read_{kind}('{file}')").failed(file.name)
