"""Which of several credentials reaches a store, and that none lends its access to another."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import kinds
from tests.support.azurite import Azurite, EntraGateway
from tests.support.connection import Connection
from tests.support.fake_gcs import FakeGcs
from tests.support.fake_rest import FakeRest
from tests.support.lake import Lake, ids, open_catalog, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import S3Proxy
from tests.support.stores import WRONG, storage_secret
from tests.support.testbed import S3, setting, unique

SOURCES = ["vended", "block", "secret", "chain"]


@pytest.fixture
def s3() -> S3:
    return S3.of("S3")


@pytest.fixture
def gateway(lakemoor: Lakemoor) -> Iterator[EntraGateway]:
    with EntraGateway(Azurite.ready()) as server:
        lakemoor.environment |= {"AZURE_AUTHORITY_HOST": server.url, "IDENTITY_ENDPOINT": f"{server.url}/identity"}
        yield server


def round_trip(catalog: Connection, location: str) -> list[str]:
    """Statements that end by reading 7 back from a new table."""
    create = f"CREATE TABLE c.s.t (id BIGINT) WITH (location = '{location}')"
    return [*catalog.attach("c"), create, "INSERT INTO c.s.t VALUES (7)", "SELECT id FROM c.s.t"]


@pytest.mark.parametrize("first", SOURCES)
def test_the_order_of_s3_credentials(lakemoor: Lakemoor, tmp_path: Path, s3: S3, first: str) -> None:
    location = f"s3://lake/{unique('t')}"
    keys = {source: s3.confined_to(location) for source in SOURCES[SOURCES.index(first) :]}
    with FakeRest(tmp_path, **s3.pyiceberg) as fake, S3Proxy(s3.endpoint) as proxy:
        write(fake.catalog, "s.t", ids([7]), location=location)
        catalog = Connection("iceberg_rest", fake.url, {"S3_ENDPOINT": proxy.url})
        if vended := keys.get("vended"):
            config = {"access-key-id": vended.key, "secret-access-key": vended.secret, "session-token": vended.token}
            fake.access = lambda _: {"config": {f"s3.{name}": value for name, value in config.items()}}
        if block := keys.get("block"):
            catalog = catalog.having(**replace(block, endpoint=proxy.url).options)
        if secret := keys.get("secret"):
            catalog = replace(catalog, secret=kinds.aws_secret(secret))
        chain = kinds.aws_secret(keys["chain"])
        lakemoor.environment |= {f"AWS_{name}": value for name, value in chain.items() if name != "TYPE"}
        assert lakemoor.column(*catalog.attach("c"), "SELECT id FROM c.s.t") == [7]
    assert proxy.keys_for("/lake/") == {keys[first].key}


def test_refused_keys_do_not_give_way_to_the_next_source(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret}
    catalog = Connection("sqlite", str(lake.folder), replace(s3, secret=WRONG).options)
    lakemoor.run(*round_trip(catalog, f"s3://lake/{unique('t')}")).failed("SignatureDoesNotMatch")


def test_oss_has_its_own_default_chain_and_is_never_sent_aws_keys(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret}
    with S3Proxy(s3.endpoint) as proxy:
        catalog = Connection("sqlite", str(lake.folder), {"OSS_ENDPOINT": proxy.url, **s3.options})
        statements = round_trip(catalog, f"oss://lake/{unique('t')}")
        lakemoor.run(*statements).failed("OSS", "credentials")
        assert proxy.accesses == []
        lakemoor.environment |= {"OSS_ACCESS_KEY_ID": s3.key, "OSS_ACCESS_KEY_SECRET": s3.secret}
        assert lakemoor.column(*statements) == [7]


@pytest.mark.parametrize(("first", "token"), [("block", "principal"), ("secret", "principal"), ("chain", "machine")])
def test_the_order_of_azure_credentials(
    lakemoor: Lakemoor, lake: Lake, gateway: EntraGateway, first: str, token: str
) -> None:
    warehouse = f"az://lake/{unique('warehouse')}"
    place = {"AZURE_ENDPOINT": gateway.endpoint, "AZURE_ACCOUNT": setting("KEY")}
    block = {f"AZURE_{key}": value for key, value in gateway.principal.items()}
    writer = Connection("sqlite", str(lake.folder), place | block)
    lakemoor.run(*round_trip(writer, f"{warehouse}/s/t")).succeeded()
    gateway.bearers.clear()
    secret = {"TYPE": "azure", **gateway.principal}
    reader = {
        "block": Connection("hadoop", warehouse, place | block, secret | {"CLIENT_SECRET": WRONG}),
        "secret": Connection("hadoop", warehouse, place, secret),
        "chain": Connection("hadoop", warehouse, place),
    }[first]
    assert lakemoor.column(*reader.attach("h"), "SELECT id FROM h.s.t") == [7]
    assert gateway.bearers == {f"token-of-the-{token}"}


def test_a_wrong_azure_client_secret(lakemoor: Lakemoor, lake: Lake, gateway: EntraGateway) -> None:
    principal = {f"AZURE_{key}": value for key, value in gateway.principal.items()} | {"AZURE_CLIENT_SECRET": WRONG}
    catalog = Connection("sqlite", str(lake.folder), {"AZURE_ENDPOINT": gateway.endpoint, **principal})
    statements = round_trip(catalog, f"abfss://lake@testbed.dfs.core.windows.net/{unique('t')}")
    lakemoor.run(*statements).failed("AADSTS7000215").hides(WRONG)
    assert gateway.bearers == set()


def test_a_sas_that_only_reads(lakemoor: Lakemoor, lake: Lake) -> None:
    azurite = Azurite.ready()
    place = {"AZURE_ENDPOINT": azurite.endpoint, "AZURE_ACCOUNT": azurite.account}
    writer = Connection("sqlite", str(lake.folder), place | {"AZURE_SAS_TOKEN": azurite.sas()})
    assert lakemoor.column(*round_trip(writer, f"az://lake/{unique('t')}")) == [7]
    reader = writer.having(AZURE_SAS_TOKEN=f"?{azurite.sas('rl')}").attach("c")  # as the portal shows it
    lakemoor.run(*reader, "INSERT INTO c.s.t VALUES (8)").failed("AuthorizationPermissionMismatch").hides("sig=")
    assert lakemoor.column(*reader, "SELECT id FROM c.s.t") == [7]


@pytest.mark.parametrize("source", ["key file", "machine"])
def test_the_default_chain_of_gcs(lakemoor: Lakemoor, lake: Lake, tmp_path: Path, source: str) -> None:
    with FakeGcs() as gcs:
        key_file = {"GOOGLE_APPLICATION_CREDENTIALS": gcs.service_account(tmp_path / "account.json")}
        lakemoor.environment |= gcs.machine if source == "machine" else key_file
        catalog = Connection("sqlite", str(lake.folder), {"GCS_ENDPOINT": gcs.url})
        assert lakemoor.column(*round_trip(catalog, "gs://lake/t")) == [7]


def test_one_table_with_files_in_two_stores(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    azurite, folder = Azurite.ready(), unique("t")
    azure = {"AZURE_ENDPOINT": azurite.endpoint, "AZURE_ACCOUNT": azurite.account, "AZURE_ACCESS_KEY": azurite.key}
    attach = Connection("sqlite", str(lake.folder), s3.options | azure).attach("c")
    places = f"location = 's3://lake/{folder}', 'write.data.path' = 'az://lake/{folder}'"
    lakemoor.run(*attach, f"CREATE TABLE c.s.t (id BIGINT) WITH ({places})", "INSERT INTO c.s.t VALUES (7)").succeeded()
    assert lakemoor.column(*attach, "SELECT id FROM c.s.t") == [7]
    assert [name.endswith(".parquet") for name in azurite.files(folder)] == [True]


QUESTIONS = [
    "SELECT sum(id) FROM {}.s.t",
    "SELECT count(*) FROM {}.s.t",
    "DESCRIBE {}.s.t",
    'SELECT * FROM {}.s."t$snapshots"',
    'SELECT * FROM {}.s."t$files"',
]


@pytest.mark.parametrize("way", ["attach", "toml"])
@pytest.mark.parametrize("question", QUESTIONS)
def test_two_catalogs_on_one_bucket_share_no_answer(
    lakemoor: Lakemoor, lake: Lake, s3: S3, question: str, way: str
) -> None:
    location = f"s3://lake/{unique('t')}"
    write(open_catalog(lake.folder, **s3.pyiceberg), "s.t", ids([7]), location=location)
    folders = {"allowed": location, "denied": f"{location}_other"}
    catalogs = {
        name: Connection("sqlite", str(lake.folder), {**s3.confined_to(folder).options, "MAX_STALENESS": "1h"})
        for name, folder in folders.items()
    }
    lakemoor.configure("".join(catalog.toml(name) for name, catalog in catalogs.items() if way == "toml"))
    attach = [step for name, catalog in catalogs.items() for step in catalog.attach(name) if way == "attach"]
    outcome = lakemoor.run(*attach, question.format("allowed"), question.format("denied"))
    assert len(outcome.failed("AccessDenied", location).results) == len(attach) + 1


def test_metadata_from_a_catalog_does_not_open_files_that_another_has_read(
    lakemoor: Lakemoor, tmp_path: Path, s3: S3
) -> None:
    location = f"s3://lake/{unique('t')}"
    with FakeRest(tmp_path, **s3.pyiceberg) as fake:
        write(fake.catalog, "s.t", ids([7]), location=location)
        allowed = Connection("iceberg_rest", fake.url, s3.options).attach("allowed")
        denied = Connection("iceberg_rest", fake.url, s3.confined_to(f"{location}/metadata").options).attach("denied")
        outcome = lakemoor.run(*allowed, *denied, "SELECT id FROM allowed.s.t", "SELECT id FROM denied.s.t")
    assert outcome.failed("AccessDenied", ".parquet").results[-1] == [{"id": 7}]


def test_a_path_does_not_borrow_a_catalogs_keys(lakemoor: Lakemoor, lake: Lake, s3: S3) -> None:
    table = write(open_catalog(lake.folder, **s3.pyiceberg), "s.t", ids([7]), location=f"s3://lake/{unique('t')}")
    other = storage_secret("other", s3.confined_to("s3://lake/other").options, "s3://lake/")
    attach = Connection("sqlite", str(lake.folder), s3.options).attach("c")
    scan = f"SELECT count(*) FROM iceberg_scan('{table.metadata_location}')"
    assert lakemoor.run(*attach, other, "SELECT id FROM c.s.t", scan).failed("AccessDenied").results[-1] == [{"id": 7}]
