"""Which files `read_parquet` and its like find, and how they put them together."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import boto3
import pyarrow as pa
import pytest

from tests.support.files import WRITERS, assert_as_duckdb, save
from tests.support.lakemoor import Lakemoor
from tests.support.testbed import S3, unique

every_format = pytest.mark.parametrize("kind", WRITERS)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return tmp_path / "files"


def ids(source: str, kind: str = "parquet") -> str:
    return f"SELECT id FROM read_{kind}({source}) ORDER BY id"


@every_format
def test_a_path_a_list_a_glob_and_a_folder(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    a, b, _ = (save(folder / f"{name}.{kind}", id=[n]) for n, name in enumerate(["a1", "a2", "deep/er/b"]))
    assert lakemoor.column(ids(f"'{a}'", kind)) == [0]
    assert lakemoor.column(ids(f"['{a}', 'file://{b}']", kind)) == [0, 1]
    assert lakemoor.column(ids(f"'{folder}/*.{kind}'", kind)) == [0, 1]
    assert lakemoor.column(ids(f"'{folder}'", kind)) == [0, 1, 2]
    assert lakemoor.column(f"SELECT count(*) FROM read_{kind}('{folder}/')") == [3]


@pytest.mark.parametrize("pattern", ["*", "a?", "a[12]", "a[!1]", "**/*", "*/b", "*/*/c", "x*/**/*"])
def test_globs_match_as_in_duckdb(lakemoor: Lakemoor, folder: Path, pattern: str) -> None:
    for n, name in enumerate(["a1", "a2", "a33", "x/b", "y/b", "x/z/c"]):
        save(folder / f"{name}.parquet", id=[n])
    assert_as_duckdb(lakemoor, ids(f"'{folder}/{pattern}.parquet'"))


def test_a_relative_path(lakemoor: Lakemoor, folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    save(folder / "a.parquet", id=[1])
    monkeypatch.chdir(folder)
    assert lakemoor.column(ids("['a.parquet', './a.parquet', '*.parquet', '../files/a.parquet']")) == [1] * 4


@pytest.mark.parametrize("name", ["sales 2024 (final)", "a+b", "100%", "a%20b", "żółć#1", "_first", "report [1]"])
def test_a_name_is_taken_literally(lakemoor: Lakemoor, folder: Path, name: str) -> None:
    file = save(folder / f"{name}.csv", id=[1])
    assert lakemoor.column(ids(f"'{file}'", "csv")) == [1]


def test_a_folder_is_read_without_markers_and_unfinished_files(lakemoor: Lakemoor, folder: Path) -> None:
    save(folder / "part-0.parquet", id=[1])
    save(folder / "_temporary/0/part-1.parquet", id=[2])
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_bytes(b"crc")
    assert lakemoor.column(ids(f"'{folder}'")) == [1]


@pytest.mark.parametrize("missing", ["b.parquet", "*.orc", "nowhere/"])
def test_a_path_that_matches_nothing_is_an_error(lakemoor: Lakemoor, folder: Path, missing: str) -> None:
    file = save(folder / "a.parquet", id=[1])
    lakemoor.run(ids(f"['{file}', '{folder}/{missing}']")).failed(missing.rstrip("/"))


@every_format
def test_the_next_statement_sees_replaced_and_added_files(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"a.{kind}", id=[1])
    with lakemoor.session(ids(f"'{folder}'", kind)) as session:
        save(folder / f"a.{kind}", id=[2])
        save(folder / f"b.{kind}", id=[3])
        assert session.rows(ids(f"'{folder}'", kind)) == [{"id": 2}, {"id": 3}]


@every_format
def test_partition_folders_are_typed_columns(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"day=2024-02-29/n=1/city=S%C3%A3o Paulo%2FSP/a.{kind}", id=[1])
    save(folder / f"day=2024-03-01/n=10/city=a+b/a.{kind}", id=[2])
    save(folder / f"day=2024-03-01/n=__HIVE_DEFAULT_PARTITION__/city=c/a.{kind}", id=[3])
    result = lakemoor.arrow(f"SELECT id, day, n, city FROM read_{kind}('{folder}') ORDER BY id")
    assert result.to_pydict() == {
        "id": [1, 2, 3],
        "day": [date(2024, 2, 29), date(2024, 3, 1), date(2024, 3, 1)],
        "n": [1, 10, None],
        "city": ["São Paulo/SP", "a+b", "c"],
    }


@pytest.mark.parametrize("where", ["n > 2", "n IS NULL", "n <> 2", "code = '007'", "n + id = 3", "n = 99"])
def test_filters_on_partitions(lakemoor: Lakemoor, folder: Path, where: str) -> None:
    for index, path in enumerate(["n=10/code=007", "n=2/code=7", "n=NULL/code=x"]):
        save(folder / path / "a.parquet", id=[index])
    assert_as_duckdb(lakemoor, f"SELECT id FROM read_parquet('{folder}/**/*.parquet') WHERE {where}")


@every_format
def test_a_pruned_partition_is_not_read(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    for n in range(3):
        save(folder / f"n={n}/a.{kind}", id=[n])
    statements = [f"SELECT id FROM read_{kind}('{folder}') WHERE n = 1", "SELECT files_read FROM system.queries"]
    selected, queries = lakemoor.run(*statements).succeeded().results
    assert (selected, queries[0]) == ([{"id": 1}], {"files_read": 1})


def test_partitions_need_the_same_keys_and_can_be_turned_off(lakemoor: Lakemoor, folder: Path) -> None:
    save(folder / "n=1/a.parquet", id=[1])
    assert lakemoor.rows(f"FROM read_parquet('{folder}', hive_partitioning = false)") == [{"id": 1}]
    save(folder / "other/b.parquet", id=[1])
    assert lakemoor.rows(f"FROM read_parquet('{folder}')") == [{"id": 1}] * 2
    lakemoor.run(f"FROM read_parquet('{folder}', hive_partitioning => true)").failed("b.parquet")


def test_a_partition_that_the_file_also_holds_has_the_files_value(lakemoor: Lakemoor, folder: Path) -> None:
    save(folder / "n=1/a.parquet", id=[1], n=[7])
    assert lakemoor.rows(f"SELECT * FROM read_parquet('{folder}') WHERE n = 7") == [{"id": 1, "n": 7}]


@every_format
def test_columns_match_by_name(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"a.{kind}", id=[1], n=[10])
    save(folder / f"b.{kind}", n=[20], id=[2])
    assert lakemoor.rows(f"FROM read_{kind}('{folder}') ORDER BY id") == [{"id": 1, "n": 10}, {"id": 2, "n": 20}]


@every_format
def test_union_by_name_adds_columns_and_widens_types(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"a.{kind}", id=pa.array([1], pa.int32()), old=["x"], price=[1])
    save(folder / f"b.{kind}", new=["y"], ID=[2**40], price=[2.5])
    assert lakemoor.arrow(f"FROM read_{kind}('{folder}', union_by_name => true) ORDER BY id").to_pydict() == {
        "id": [1, 2**40],
        "old": ["x", None],
        "price": [1, 2.5],
        "new": [None, "y"],
    }


@pytest.mark.parametrize("kind", ["parquet", "orc", "avro", "csv"])
def test_a_file_that_lacks_a_column_is_named(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"a.{kind}", id=[1], price=[5])
    save(folder / f"b.{kind}", id=[2], cost=[6])
    lakemoor.run(f"FROM read_{kind}('{folder}')").failed(f"b.{kind}", "price", "union_by_name")


@every_format
def test_a_later_files_values_are_never_narrowed(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    save(folder / f"a.{kind}", id=[1])
    save(folder / f"b.{kind}", id=[2.5])
    outcome = lakemoor.run(f"SELECT max(id) AS id FROM read_{kind}('{folder}')")
    assert outcome.results == [[{"id": 2.5}]] if outcome.status == 0 else outcome.failed(f"b.{kind}")


def test_union_by_name_keeps_every_digit_and_member(lakemoor: Lakemoor, folder: Path) -> None:
    rows = [{"v": Decimal("12345678901234567890.12"), "s": {"x": 1}}, {"v": 2**53 + 1, "s": {"x": 2, "y": 3}}]
    for name, row in zip("ab", rows, strict=True):
        save(folder / f"{name}.parquet", v=[row["v"]], s=[row["s"]])
    rows[0]["s"]["y"] = None
    assert lakemoor.rows(f"FROM read_parquet('{folder}', union_by_name = true) ORDER BY v DESC") == rows


@pytest.mark.parametrize(("marker", "phrase"), [("_delta_log", "delta_scan"), ("_spark_metadata", "Spark stream")])
def test_a_folder_with_a_log_is_refused(lakemoor: Lakemoor, folder: Path, marker: str, phrase: str) -> None:
    save(folder / "a.parquet", id=[1])
    save(folder / marker / "0.json", id=[1])
    lakemoor.run(ids(f"'{folder}'")).failed(phrase)


def test_filename(lakemoor: Lakemoor, folder: Path) -> None:
    for n in range(2):
        save(folder / f"{n} a.parquet", id=[n])
    source = f"read_parquet('{folder}/*.parquet', filename = true)"
    assert_as_duckdb(lakemoor, f"FROM {source}")
    assert_as_duckdb(lakemoor, f"SELECT id FROM {source} WHERE filename LIKE '%1 a.parquet'")


def test_an_unknown_option_suggests_the_nearest(lakemoor: Lakemoor, folder: Path) -> None:
    file = save(folder / "a.parquet", id=[1])
    lakemoor.run(f"FROM read_parquet('{file}', union_by_nam => true)").failed("union_by_name")


def test_one_query_joins_every_format(lakemoor: Lakemoor, folder: Path) -> None:
    sources = [f"read_{kind}('{save(folder / f'a.{kind}', id=[1, n + 2])}') t{n}" for n, kind in enumerate(WRITERS)]
    joins = "".join(f" JOIN {source} USING (id)" for source in sources[1:])
    assert lakemoor.column(f"SELECT t0.id FROM {sources[0]}{joins}") == [1]


@every_format
def test_paths_globs_and_partitions_on_s3(lakemoor: Lakemoor, folder: Path, kind: str) -> None:
    s3, prefix = S3.of("S3"), unique("files")
    client = boto3.client(
        "s3", s3.region, endpoint_url=s3.endpoint, aws_access_key_id=s3.key, aws_secret_access_key=s3.secret
    )
    for n, key in enumerate(["t/city=a%2Fb/x y", "t/city=c+d/z", "t2/city=e/z"]):
        client.upload_file(save(folder / f"a.{kind}", id=[n]), "lake", f"{prefix}/{key}.{kind}")
    client.put_object(Bucket="lake", Key=f"{prefix}/t/_SUCCESS")
    root = f"s3://lake/{prefix}"
    secret = f"CREATE SECRET files (TYPE s3, {s3.secret_options}, SCOPE '{root}')"
    cities = lakemoor.column(secret, f"SELECT city FROM read_{kind}('{root}/t') ORDER BY id")
    assert cities == ["a/b", "c+d"]
    assert lakemoor.column(secret, ids(f"'{root}/t*/*/z.{kind}'", kind)) == [1, 2]
    assert lakemoor.column(secret, ids(f"'{root}/t/city=a%2Fb/x y.{kind}'", kind)) == [0]
    lakemoor.run(secret, ids(f"'{root}/t/gone.{kind}'", kind)).failed(f"{root}/t/gone.{kind}")
