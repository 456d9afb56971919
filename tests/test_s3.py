"""Where S3 credentials come from, against a real S3."""

from dataclasses import replace

import pytest
from pyiceberg.table import Table

from tests.support.lake import Lake, ids, ids_in, open_catalog, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import S3Proxy
from tests.support.testbed import S3, unique

WRONG = "not-the-secret-key"


@pytest.fixture
def s3() -> S3:
    return S3.of("S3")


@pytest.fixture
def table(lake: Lake, s3: S3) -> Table:
    catalog = open_catalog(lake.folder, **s3.pyiceberg)
    return write(catalog, "s.t", ids([1, 2]), ids([3]), location=f"s3://lake/{unique('t')}")


def attach(lake: Lake, options: str) -> str:
    return f"ATTACH '{lake.folder}' AS lake (TYPE sqlite, {options})"


def secret(name: str, s3: S3, scope: str) -> str:
    return f"CREATE SECRET {name} (TYPE s3, {s3.secret_options}, SCOPE '{scope}')"


def scan(table: Table) -> str:
    return f"SELECT sum(id) FROM iceberg_scan('{table.metadata_location}')"


def test_keys_in_attach_read_and_write(lakemoor: Lakemoor, lake: Lake, s3: S3, table: Table) -> None:
    statements = ["INSERT INTO lake.s.t VALUES (4)", "SELECT sum(id) FROM lake.s.t"]
    assert lakemoor.column(attach(lake, s3.attach_options), *statements) == [10]
    assert ids_in(table) == [1, 2, 3, 4]


def test_wrong_keys_name_the_file_the_cause_and_the_region(
    lakemoor: Lakemoor, lake: Lake, s3: S3, table: Table
) -> None:
    outcome = lakemoor.run(attach(lake, replace(s3, secret=WRONG).attach_options), "SELECT * FROM lake.s.t")
    outcome.failed(table.metadata_location, "SignatureDoesNotMatch", s3.region).hides(WRONG)


@pytest.mark.usefixtures("table")
def test_a_role_is_assumed_once_and_its_keys_are_used(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    with S3Proxy(s3.endpoint) as proxy:
        options = f"{replace(s3, endpoint=proxy.url).attach_options}, S3_ROLE_ARN 'arn:aws:iam::000000000000:role/lake'"
        assert lakemoor.column(attach(lake, options), "SELECT sum(id) FROM lake.s.t") == [6]
    assert [access.key for access in proxy.accesses if access.method == "POST"] == [s3.key]
    (role_key,) = proxy.keys_for("/lake/")
    assert role_key != s3.key


@pytest.mark.usefixtures("table")
def test_half_a_key_pair_gives_way_to_the_default_chain(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret}
    options = f"S3_ENDPOINT '{s3.endpoint}', S3_ACCESS_KEY 'half-a-pair'"
    outcome = lakemoor.run(attach(lake, options), "SELECT sum(id) AS total FROM lake.s.t").succeeded()
    assert outcome.results[-1] == [{"total": 6}]
    assert "default chain" in outcome.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_the_secret_with_the_longest_scope_is_used(lakemoor: Lakemoor, s3: S3, table: Table, order: int) -> None:
    secrets = [secret("wide", replace(s3, secret=WRONG), "s3://lake/"), secret("narrow", s3, table.location())]
    assert lakemoor.column(*secrets[::order], scan(table)) == [6]


def test_a_secret_is_not_used_outside_its_scope(lakemoor: Lakemoor, s3: S3, table: Table) -> None:
    with S3Proxy(s3.endpoint) as proxy:
        elsewhere = secret("elsewhere", replace(s3, endpoint=proxy.url), "s3://lake/elsewhere/")
        lakemoor.run(elsewhere, scan(table)).failed(table.metadata_location)
    assert proxy.accesses == []


def test_a_dropped_secret_is_no_longer_used(lakemoor: Lakemoor, s3: S3, table: Table) -> None:
    outcome = lakemoor.run(secret("keys", s3, "s3://lake/"), scan(table), "DROP SECRET keys", scan(table))
    assert len(outcome.failed(table.metadata_location).results) == 3


def test_the_storage_section_serves_paths_outside_catalogs(lakemoor: Lakemoor, s3: S3, table: Table) -> None:
    lakemoor.configure(f"[storage]\n{s3.toml}")
    assert lakemoor.column(scan(table)) == [6]


def test_a_secret_comes_before_the_storage_section(lakemoor: Lakemoor, s3: S3, table: Table) -> None:
    lakemoor.configure(f"[storage]\n{replace(s3, secret=WRONG).toml}")
    lakemoor.run(scan(table)).failed("SignatureDoesNotMatch").hides(WRONG)
    assert lakemoor.column(secret("keys", s3, "s3://lake/"), scan(table)) == [6]


@pytest.mark.usefixtures("table")
def test_a_storage_block_in_a_catalog(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    lakemoor.configure(f'[[catalog.sqlite]]\nname = "lake"\nuri = "{lake.folder}"\n{s3.toml}')
    assert lakemoor.column("SELECT sum(id) FROM lake.s.t") == [6]
