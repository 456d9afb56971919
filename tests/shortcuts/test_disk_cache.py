"""Remote bytes on disk save requests, are never stale or wrong, and reach nobody whose keys could not read them."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import pytest
from pyiceberg.table import Table

from bench.delete_files import delete_equal, delete_positions
from tests.support.connection import toml_table
from tests.support.fake_rest import FakeRest
from tests.support.hive_tables import encode
from tests.support.lake import Lake, data_files, ids, open_catalog, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.s3_proxy import S3Proxy
from tests.support.served import ANA, USERS, serve
from tests.support.testbed import S3, unique

READ = "SELECT id FROM lake.s.t ORDER BY id"
BEFORE, AFTER, OTHERS = [1, 2, 9], [1, 5, 9], [11, 12, 19]
"""The files have one size. The first two have the same bounds too."""


@dataclass(frozen=True)
class Remote:
    """The table `lake.s.t` in S3, with two data files. Each read is by a new process."""

    lakemoor: Lakemoor
    lake: Lake
    table: Table
    proxy: S3Proxy
    s3: S3

    def attach(self, s3: S3 | None = None) -> str:
        return f"ATTACH '{self.lake.folder}' AS lake (TYPE sqlite, {(s3 or self.s3).attach_options})"

    def read(self) -> list[int]:
        self.proxy.accesses.clear()
        return self.lakemoor.column(self.attach(), READ)

    def fetched(self) -> set[str]:
        """The data files, delete files and manifests that the last read asked for."""
        return {access.path for access in self.proxy.accesses if access.path.endswith((".parquet", "-m0.avro"))}

    def put(self, location: str, content: bytes) -> str:
        with self.table.io.new_output(location).create(overwrite=True) as stream:
            stream.write(content)
        return location


@pytest.fixture
def remote(lakemoor: Lakemoor, lake: Lake) -> Iterator[Remote]:
    s3 = S3.of("S3")
    catalog = open_catalog(lake.folder, **s3.pyiceberg)
    table = write(catalog, "s.t", ids(BEFORE), ids(OTHERS), location=f"s3://lake/{unique('t')}")
    with S3Proxy(s3.endpoint) as proxy:
        yield Remote(lakemoor, lake, table, proxy, replace(s3, endpoint=proxy.url))


@pytest.fixture
def filled(remote: Remote) -> Remote:
    assert remote.read() == BEFORE + OTHERS
    assert len(entries(remote.lakemoor)) >= 4
    return remote


def folder(lakemoor: Lakemoor) -> Path:
    return lakemoor.home / "cache" / "v1"


def entries(lakemoor: Lakemoor) -> list[Path]:
    return sorted(path for path in folder(lakemoor).rglob("*") if path.is_file())


def test_a_second_process_makes_fewer_requests(remote: Remote) -> None:
    requests = f"SELECT storage_requests FROM system.queries WHERE sql = '{READ}'"
    statements = [remote.attach(), READ, requests, "SELECT * FROM system.caches WHERE name = 'disk'"]
    first, second = (remote.lakemoor.run(*statements).succeeded().results[1:] for _ in range(2))
    assert first_column(first[0]) == first_column(second[0]) == BEFORE + OTHERS
    assert first_column(second[1])[0] < first_column(first[1])[0]
    (cold,), (warm,) = first[2], second[2]
    assert cold["misses"] > 0 and warm["hits"] > 0 and warm["misses"] == 0
    assert warm["entries"] == len(entries(remote.lakemoor))
    assert 0 < warm["bytes"] <= warm["capacity_bytes"]


def test_only_the_metadata_file_and_the_manifest_list_are_fetched_again(
    remote: Remote, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # The writer of delete files knows only local ones, so they are uploaded afterwards.
    monkeypatch.setattr("bench.delete_files.Path", lambda location: tmp_path / Path(location).name)
    table = remote.table
    delete_positions(table, {file: [0] for file in data_files(table)})
    delete_equal(table, ids([12]))
    for file in tmp_path.glob("*-deletes.parquet"):
        remote.put(f"{table.location()}/data/{file.name}", file.read_bytes())
    assert [remote.read(), remote.read()] == [[2, 9, 19]] * 2
    always = {table.metadata_location, table.current_snapshot().manifest_list}
    assert {f"s3:/{access.path}" for access in remote.proxy.accesses} == always


def rewrite(change: Callable[[bytes], bytes]) -> Callable[[list[Path]], object]:
    return lambda files: [file.write_bytes(change(file.read_bytes())) for file in files]


def flip(share: float) -> Callable[[list[Path]], object]:
    def change(content: bytes) -> bytes:
        at = int((len(content) - 1) * share)
        return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]

    return rewrite(change)


def swap(files: list[Path]) -> None:
    """Each with its neighbour in size."""
    files = sorted(files, key=lambda file: file.stat().st_size)
    for one, other in zip(files[::2], files[1::2], strict=False):
        content = one.read_bytes()
        one.write_bytes(other.read_bytes())
        other.write_bytes(content)


DAMAGE: dict[str, Callable[[list[Path]], object]] = {
    "halved": rewrite(lambda content: content[: len(content) // 2]),
    "a byte short": rewrite(lambda content: content[:-1]),
    "emptied": rewrite(lambda _: b""),
    "first byte flipped": flip(0),
    "middle byte flipped": flip(0.5),
    "last byte flipped": flip(1),
    "swapped": swap,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss_and_is_replaced(filled: Remote, damage: str) -> None:
    everything = filled.fetched()
    DAMAGE[damage](entries(filled.lakemoor))
    assert (filled.read(), filled.fetched()) == (BEFORE + OTHERS, everything)
    assert (filled.read(), filled.fetched()) == (BEFORE + OTHERS, set())


@pytest.mark.parametrize("obstacle", ["a file", "a link to nothing", "read only", "folders for entries"])
def test_a_folder_that_cannot_be_written_is_a_miss(filled: Remote, obstacle: str) -> None:
    """Permissions do not stop root, but the other obstacles do."""
    everything, cache, files = filled.fetched(), folder(filled.lakemoor), entries(filled.lakemoor)
    shutil.rmtree(cache)
    {
        "a file": cache.touch,
        "a link to nothing": lambda: cache.symlink_to(cache.parent / "no" / "such"),
        "read only": lambda: cache.mkdir(0o500),
        "folders for entries": lambda: [(file / "inner").mkdir(0o700, parents=True) for file in files],
    }[obstacle]()
    assert (filled.read(), filled.fetched()) == (BEFORE + OTHERS, everything)


def test_a_commit_is_seen(filled: Remote) -> None:
    filled.table.append(ids([20]))
    assert filled.read() == [*BEFORE, *OTHERS, 20]
    filled.table.overwrite(ids(AFTER))
    assert filled.read() == AFTER


def test_a_new_table_may_reuse_the_name_of_a_file(remote: Remote) -> None:
    catalog, location = remote.table.catalog, remote.table.location()
    for values in (BEFORE, AFTER):
        catalog.drop_table("s.t")
        file = remote.put(f"{location}/data/same.parquet", encode("parquet", *values))
        catalog.create_table("s.t", ids([]).schema, location=location).add_files([file])
        assert [remote.read(), remote.read()] == [values] * 2


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_table_may_reuse_the_name_of_a_file(remote: Remote, version: str) -> None:
    catalog, location = remote.table.catalog, remote.table.location()
    catalog.drop_table("s.t")
    table = catalog.create_table("s.t", ids([]).schema, location=location, properties={"format-version": version})
    for values in (BEFORE, AFTER):
        table.add_files([remote.put(f"{location}/data/same.parquet", encode("parquet", *values))])
        assert [remote.read(), remote.read()] == [values] * 2
        table.delete()


@pytest.mark.parametrize("path", ["t.parquet", "*.parquet"])
def test_a_replaced_loose_file_is_seen(lakemoor: Lakemoor, remote: Remote, path: str) -> None:
    secret, loose = f"CREATE SECRET keys (TYPE s3, {remote.s3.secret_options})", f"{remote.table.location()}/loose"
    for values in (BEFORE, AFTER):
        remote.put(f"{loose}/t.parquet", encode("parquet", *values))
        assert [lakemoor.column(secret, f"FROM read_parquet('{loose}/{path}')") for _ in range(2)] == [values] * 2


def test_other_keys_are_refused(lakemoor: Lakemoor, filled: Remote) -> None:
    lakemoor.run(filled.attach(replace(filled.s3, secret="not-the-secret")), READ).failed("SignatureDoesNotMatch")
    # These read what is always fetched, so that nothing but the data files is refused.
    keys = S3.of("S3").confined_to(f"{filled.table.location()}/metadata")
    lakemoor.run(filled.attach(replace(keys, endpoint=filled.proxy.url)), READ).failed("/data/")


def test_other_keys_from_the_environment_are_refused(lakemoor: Lakemoor, remote: Remote) -> None:
    attach = f"ATTACH '{remote.lake.folder}' AS lake (TYPE sqlite, S3_ENDPOINT '{remote.s3.endpoint}')"
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": remote.s3.key, "AWS_SECRET_ACCESS_KEY": remote.s3.secret}
    assert lakemoor.column(attach, READ) == BEFORE + OTHERS
    lakemoor.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    lakemoor.run(attach, READ).failed("SignatureDoesNotMatch")


def test_the_folder_is_private_and_holds_no_credential(lakemoor: Lakemoor, remote: Remote) -> None:
    keys, umask = S3.of("S3").confined_to(remote.table.location()), os.umask(0)
    try:
        assert lakemoor.column(remote.attach(keys), READ) == BEFORE + OTHERS
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o077 for path in (folder(lakemoor), *folder(lakemoor).rglob("*"))} == {0}
    held = b"".join(bytes(file) + file.read_bytes() for file in entries(lakemoor))
    assert held and not [each for each in (keys.key, keys.secret, keys.token) if each.encode() in held]


def test_the_folder_stays_near_its_size(lakemoor: Lakemoor, remote: Remote) -> None:
    lakemoor.configure('[cache]\ndisk_size = "1MiB"')
    random, total = Random(1), "SELECT count(*) FROM lake.s.t WHERE id % 2 = 0"
    parts = [[random.getrandbits(62) * 2 for _ in range(8000)] for _ in range(40)]  # 64 kB each
    location = remote.table.location()
    remote.table.add_files([remote.put(f"{location}/{n}.parquet", encode("parquet", *p)) for n, p in enumerate(parts)])
    for _ in range(2):
        assert lakemoor.column(remote.attach(), total) == [320_002]
        assert 2**18 < sum(file.stat().st_size for file in entries(lakemoor)) < 1.25 * 2**20


def test_a_size_of_zero_turns_it_off(lakemoor: Lakemoor, filled: Remote) -> None:
    everything = filled.fetched()
    lakemoor.configure('[cache]\ndisk_size = "0"')
    assert (filled.read(), filled.fetched()) == (BEFORE + OTHERS, everything)
    shutil.rmtree(folder(lakemoor), ignore_errors=True)
    assert (filled.read(), entries(lakemoor)) == (BEFORE + OTHERS, [])


def test_the_size_is_shown(lakemoor: Lakemoor) -> None:
    lakemoor.configure('[cache]\ndisk_size = "64MiB"')
    assert lakemoor.column("SELECT capacity_bytes FROM system.caches WHERE name = 'disk'") == [64 * 2**20]


@pytest.mark.parametrize(("line", "named"), [('disk_sise = "1MiB"', "disk_sise"), ('disk_size = "lots"', "a size")])
def test_a_mistake_in_the_section_is_named(lakemoor: Lakemoor, line: str, named: str) -> None:
    lakemoor.configure(f"[cache]\n{line}")
    lakemoor.run("SELECT 1").failed(named)


def test_local_files_are_not_kept(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids(BEFORE))
    assert (lakemoor.column(lake.attach, READ), entries(lakemoor)) == (BEFORE, [])


@pytest.mark.parametrize("reader", ["a shared catalog", "session_bearer", "a user's attachment"])
def test_what_is_read_in_one_users_name_is_not_kept(lakemoor: Lakemoor, tmp_path: Path, reader: str) -> None:
    s3, read = S3.of("S3"), "SELECT id FROM fake.s.t ORDER BY id"
    with FakeRest(tmp_path, **s3.pyiceberg) as rest:
        write(rest.catalog, "s.t", ids(BEFORE), location=f"s3://lake/{unique('t')}")
        if reader == "a user's attachment":
            with serve(lakemoor, USERS + '[attach]\nallow_hosts = ["127.0.0.1"]\n') as server:
                ana = server.http(ANA)
                ana.rows(rest.attach(s3.attach_options))
                assert first_column(ana.rows(read)) == BEFORE
        else:
            login = {"auth": reader} if reader == "session_bearer" else {}
            lakemoor.configure(toml_table("catalogs.fake", {"type": "iceberg_rest", "uri": rest.url} | login) + s3.toml)
            lakemoor.environment["LAKEMOOR_TOKEN"] = "a-token"
            assert lakemoor.column(read) == BEFORE
    assert bool(entries(lakemoor)) == (reader == "a shared catalog")
