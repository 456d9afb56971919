"""Cached columns are never stale, and never reach someone whose own keys could not read them."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs
from pyiceberg.table import Table

from bench.delete_files import delete_equal, delete_positions
from tests.support.fake_rest import FakeRest
from tests.support.hive_catalogs import HiveGlue
from tests.support.hive_tables import ORC, PARQUET, Storage, encode, put
from tests.support.lake import Lake, data_files, ids, write
from tests.support.lakemoor import Lakemoor, Session, first_column
from tests.support.served import ADMIN, ANA, BOB, USERS, Http, serve
from tests.support.testbed import S3, unique

HITS = "SELECT hits FROM system.caches WHERE name = 'columns'"
BEFORE, AFTER = [1, 2, 9], [1, 5, 9]
"""The same count, bounds and file size, so that only the values tell them apart."""


def read(client: Session | Http, table: str) -> list[int]:
    return first_column(client.rows(f"SELECT id FROM {table} ORDER BY id"))


def warm(client: Session | Http, table: str, expected: list[int], admin: Http | None = None) -> None:
    """Reads twice. The second answer comes from the cache."""
    assert read(client, table) == expected
    (before,) = first_column((admin or client).rows(HITS))
    assert read(client, table) == expected
    assert first_column((admin or client).rows(HITS))[0] > before


def recreate(table: Table) -> None:
    table.catalog.purge_table(table.name())
    write(table.catalog, "s.t", ids(AFTER), location=table.location())


def replace_column(table: Table) -> None:
    table.update_schema().add_column("kept", table.schema().find_type("id")).commit()
    table.update_schema().delete_column("id").commit()
    table.update_schema().add_column("id", table.schema().find_type("kept")).commit()


COMMITS: dict[str, tuple[Callable[[Table], object], list[int | None]]] = {
    "append": (lambda table: table.append(ids([5])), [1, 2, 5, 9]),
    "overwrite": (lambda table: table.overwrite(ids(AFTER)), AFTER),
    "position delete": (lambda table: delete_positions(table, {data_files(table)[0]: [1]}), [1, 9]),
    "equality delete": (lambda table: delete_equal(table, ids([9])), [1, 2]),
    "new column of the same name": (replace_column, [None] * 3),
    "new table of the same name": (recreate, AFTER),
}


def test_columns_that_we_decode_enter_on_the_first_read_and_others_on_the_second(
    lakemoor: Lakemoor, tmp_path: Path
) -> None:
    numbers, file = pa.array([1, 2, None, 2] * 50, pa.int32()), tmp_path / "t.parquet"
    first = {"int32": numbers, "int64": numbers.cast("int64"), "dated": numbers.cast("date32")}
    first |= {"stamp": first["int64"].cast("timestamp[us]"), "price": numbers.cast(pa.decimal128(12, 2))}
    first |= {"coded": numbers.cast("string")}
    second = {"ratio": numbers.cast("double"), "plain": numbers.cast("string")}
    pq.write_table(pa.table(first | second), file, use_dictionary=["int32", "coded"])

    def is_a_hit(column: str) -> bool:
        before = session.rows(HITS)
        session.rows(f"SELECT {column} FROM read_parquet('{file}')")
        return session.rows(HITS) != before

    with lakemoor.session() as session:
        hits = {column: [is_a_hit(column) for _ in range(3)] for column in first | second}
    assert hits == {column: [False, column in first, True] for column in first | second}


@pytest.mark.parametrize("commit", COMMITS)
def test_another_writers_commit_is_seen(lakemoor: Lakemoor, lake: Lake, commit: str) -> None:
    table, (change, expected) = write(lake.catalog, "s.t", ids(BEFORE)), COMMITS[commit]
    with lakemoor.session(lake.attach) as session:
        warm(session, "lake.s.t", BEFORE)
        change(table)
        assert [read(session, "lake.s.t") for _ in range(3)] == [expected] * 3


def test_rows_with_equality_deletes_are_cached_and_a_further_delete_is_seen(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", pa.table({"id": [1, 2, 3, 4, 5], "tag": ["a", "b", "a", None, "c"]}))
    steps = [(ids([2]), [1, 3, 4, 5]), (ids([5]), [1, 3, 4]), (pa.table({"tag": ["c", None]}), [1, 3])]
    with lakemoor.session(lake.attach) as session:
        for keys, left in steps:
            delete_equal(table, keys)
            warm(session, "lake.s.t", left)
        table.append(pa.table({"id": [2], "tag": ["c"]}))
        warm(session, "lake.s.t", [1, 2, 3])
        warm(session, f"lake.s.t FOR VERSION AS OF {table.snapshots()[0].snapshot_id}", [1, 2, 3, 4, 5])


def test_a_delete_does_not_reach_an_earlier_snapshot(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", ids(BEFORE))
    earlier = f"iceberg_scan('{table.metadata_location}')"
    delete_positions(table, {data_files(table)[0]: [1]})
    with lakemoor.session(lake.attach) as session:
        warm(session, "lake.s.t", [1, 9])
        assert read(session, earlier) == BEFORE
        snapshot = table.snapshots()[0].snapshot_id
        assert read(session, f"lake.s.t FOR VERSION AS OF {snapshot}") == BEFORE


def test_a_new_table_may_reuse_the_name_of_a_file(lakemoor: Lakemoor, lake: Lake, tmp_path: Path) -> None:
    with lakemoor.session(lake.attach) as session:
        for values in (BEFORE, AFTER):
            file = put(tmp_path / "data.parquet", encode("parquet", *values))
            lake.catalog.create_table("s.t", ids([]).schema).add_files([f"file://{file}"])
            warm(session, "lake.s.t", values)
            lake.catalog.drop_table("s.t")


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_replaced_hive_file_is_seen(lakemoor: Lakemoor, tmp_path: Path, kind: str) -> None:
    with HiveGlue(tmp_path) as glue, lakemoor.session(*glue.use.split("; ")) as session:
        glue.add_table("t", Storage(tmp_path / "t", "id bigint", {"parquet": PARQUET, "orc": ORC}[kind]))
        for values in (BEFORE, AFTER):
            put(tmp_path / "t" / "000000_0", encode(kind, *values))
            assert [read(session, "t") for _ in range(3)] == [values] * 3


@pytest.mark.parametrize("store", ["local", "s3"])
def test_a_replaced_loose_file_is_seen(lakemoor: Lakemoor, tmp_path: Path, store: str) -> None:
    s3 = S3.of("S3")
    remote = fs.S3FileSystem(access_key=s3.key, secret_key=s3.secret, region=s3.region, endpoint_override=s3.endpoint)
    files, file = (remote, f"s3://lake/{unique('t')}") if store == "s3" else (fs.LocalFileSystem(), f"{tmp_path}/t")
    with lakemoor.session(f"CREATE SECRET keys (TYPE s3, {s3.secret_options})") as session:
        for values in (BEFORE, AFTER):
            with files.open_output_stream(file.removeprefix("s3://")) as stream:
                stream.write(encode("parquet", *values))
            assert [read(session, f"read_parquet('{file}')") for _ in range(3)] == [values] * 3


@pytest.mark.parametrize("token", [ANA, BOB], ids=["another catalog", "another user"])
def test_other_keys_get_no_cached_column(lakemoor: Lakemoor, tmp_path: Path, token: str) -> None:
    s3, folder = S3.of("S3"), f"s3://lake/{unique('t')}"
    with (
        FakeRest(tmp_path, **s3.pyiceberg) as rest,
        serve(lakemoor, USERS + '[attach]\nallow_hosts = ["127.0.0.1"]\n') as server,
    ):
        write(rest.catalog, "s.t", ids(BEFORE), location=folder)
        ana = server.http(ANA)
        ana.rows(rest.attach(s3.attach_options))
        warm(ana, "fake.s.t", BEFORE, server.http(ADMIN))

        # These keys read the manifests, so that nothing but the data file is refused.
        keys = s3.confined_to(f"{folder}/metadata")
        other, name = (ana, "second") if token == ANA else (server.http(token), "fake")
        other.rows(f"ATTACH '{rest.url}' AS {name} (TYPE iceberg_rest, {keys.attach_options})")
        other.fails(f"SELECT id FROM {name}.s.t", f"{folder}/data/")
        assert read(ana, "fake.s.t") == BEFORE
